"""The decorators that turn Python functions into machine code.

Compiled code here never allocates: Python hands it every array. That frees it from reference counting,
which would otherwise cost more than a distance. It compiles on first call, once for each set of argument
types, so callers pass C-ordered arrays of a few dtypes. Fast-math stays off: it would break the bounds.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import overload, overload_method
from numpy.typing import NDArray

from nearkin.runtime.cache import attach_cache
from nearkin.runtime.threads import run_uninterrupted

Array = NDArray[Any]
Floats = NDArray[np.floating[Any]]  # In one dimension. A model file's arrays are checked for that.
Scalar = Any  # A number in a kernel, where NumPy's scalar types and Python's are one.
# Casts for kernels. They also stop a constant from being compiled as a type of its own.
as_int: Callable[[Any], int] = cast(Any, np.int64)
as_bool: Callable[[Any], bool] = cast(Any, np.bool_)
Function = TypeVar("Function", bound=Callable[..., Any])
Class = TypeVar("Class", bound=type)

_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_INLINED = {**_OPTIONS, "forceinline": True}
_method_names: set[str] = set()


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL and is cached on disk."""
    dispatcher = numba.njit(nogil=True, **_OPTIONS)(function)
    attach_cache(dispatcher)
    # An interrupt inside Numba can leave its registries half filled for good, or be swallowed by LLVM.
    dispatcher.compile = functools.partial(run_uninterrupted, dispatcher.compile)
    return dispatcher


def bind(call: Any, *rest: object) -> Callable[..., Any]:
    """A `partial` of a kernel, which must then be called with arguments of the very types of `rest`.

    It skips Numba's look at their types, which takes microseconds on large tuples.
    """
    kinds = tuple(map(numba.typeof, (*call.args, *rest)))
    return functools.partial(call.func.compile(kinds), *call.args)


def inline(function: Function) -> Function:
    """Let kernels call a small function at no cost. Python cannot call it."""
    return numba.njit(no_cpython_wrapper=True, **_INLINED)(function)


def routine(function: Function) -> Function:
    """Like `inline`, for a function that is too long to copy into each caller."""
    return numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function)


def by_argument_types(choose: Callable[..., Any]) -> Any:
    """Let kernels call whichever plain function `choose` returns for the types of its arguments."""
    overload(choose, jit_options=_INLINED, strict=False)(choose)
    return choose


def kernel_methods(cls: Class) -> Class:
    """Let kernels call the methods of a NamedTuple, which must have at least one field.

    The method is chosen at compile time from the tuple's class. Unlike a function passed as an argument,
    that costs nothing at run time and can be cached. Methods that share a name must share their parameters.
    """
    for name, member in vars(cls).items():
        if inspect.isfunction(member) and not name.startswith("_") and name not in _method_names:
            _method_names.add(name)
            _register_method(member)
    return cls


def _register_method(member: Callable[..., Any]) -> None:
    @overload_method(numba.types.BaseNamedTuple, member.__name__, jit_options=_INLINED, strict=False)
    @functools.wraps(member)  # Numba binds a call's arguments by this signature.
    def resolve(self: Any, *arguments: Any) -> Any:
        return getattr(self.instance_class, member.__name__, None)
