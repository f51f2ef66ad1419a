"""A disk cache for compiled kernels. This file holds all use of Numba's private API.

Numba's own cache misses edits in other files, lets two first runs leave an index that points at the wrong
machine code, and raises for ever on a damaged file. Here each compiled signature is one checksummed file,
named after everything that could change its code, and any failure is a miss.
"""

import contextlib
import hashlib
import os
import pickle
import sys
import tempfile
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
import platformdirs

_CHECKSUM_BYTES = hashlib.sha256().digest_size


def cache_folder() -> Path:
    """Where compiled kernels are kept. It is always safe to delete."""
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        return Path(chosen, "nearkin")
    return platformdirs.user_cache_path("nearkin", appauthor=False)


def _build_id() -> str | None:
    """A hash of the package's source and of the tools and settings that compile it."""
    package = Path(__file__).parents[1]
    sources = [path.read_bytes() for path in sorted(package.rglob("[!.]*.py"))]
    if not sources:
        return None  # As in a frozen program. With nothing to key the cache on, there is none.
    tools = (sys.version, numba.__version__, llvmlite.__version__, np.__version__)
    settings = sorted(item for item in os.environ.items() if item[0].startswith("NUMBA_"))
    settings = [item for item in settings if item[0] not in ("NUMBA_CACHE_DIR", "NUMBA_NUM_THREADS")]
    return hashlib.sha256(repr((tools, settings)).encode() + b"\0".join(sources)).hexdigest()


_IMPORTED_BUILD = _build_id()


def _require_private(status: os.stat_result) -> None:
    """Loading an entry runs its code, so nobody else may have been able to write it."""
    if sys.platform != "win32" and (status.st_uid != os.geteuid() or status.st_mode & 0o022):
        raise PermissionError("other users can write to the kernel cache")


class _KernelCache:
    """Stands in for the cache object of one Numba dispatcher."""

    cache_path = None

    def __init__(self, name: str) -> None:
        self.name = name

    def _path(self, signature: Any, codegen: Any) -> Path:
        key = repr((_IMPORTED_BUILD, self.name, signature, codegen.magic_tuple()))
        return cache_folder() / f"{self.name}-{hashlib.sha256(key.encode()).hexdigest()[:32]}"

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba's cache refreshes `context` here, which takes longer than a small script's whole search.
        # Kernels allocate nothing, so their machine code needs none of what that sets up.
        with contextlib.suppress(Exception):
            from numba.core.compiler import CompileResult

            with self._path(signature, context.codegen()).open("rb") as file:
                _require_private(os.fstat(file.fileno()))
                checksum, payload = file.read(_CHECKSUM_BYTES), file.read()
            if hashlib.sha256(payload).digest() == checksum:
                return CompileResult._rebuild(context, *pickle.loads(payload))
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(Exception):
            from numba.core.serialize import dumps

            # After an upgrade under a running program, its kernels may be of either version.
            if not _IMPORTED_BUILD or _build_id() != _IMPORTED_BUILD or compiled.library.has_dynamic_globals:
                return
            path = self._path(signature, compiled.codegen)
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            _require_private(path.parent.stat())
            payload = dumps(compiled._reduce())
            handle, draft = tempfile.mkstemp(dir=path.parent)
            try:
                with open(handle, "wb") as file:
                    file.write(hashlib.sha256(payload).digest() + payload)
                os.replace(draft, path)
            finally:
                Path(draft).unlink(missing_ok=True)

    def flush(self) -> None:
        """Entries are never stale, so there is nothing to drop."""


def attach_cache(dispatcher: Any) -> None:
    """Cache `dispatcher` on disk. A Numba that no longer reads this attribute compiles in memory."""
    dispatcher._cache = _KernelCache(f"{dispatcher.__module__}.{dispatcher.__qualname__}")


with contextlib.suppress(ImportError, AttributeError):
    from numba.core.compiler_lock import global_compiler_lock as _lock

    # A child forked while another thread compiles would inherit a lock that nobody releases.
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)
