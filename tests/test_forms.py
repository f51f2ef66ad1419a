"""The same answers from each instruction set that this machine can run."""

import importlib
import os
import pkgutil
import platform
import subprocess
import sys
from pathlib import Path

import pytest

import nearkin
from nearkin.runtime import jit
from nearkin.runtime.cpu import target_features
from nearkin.simd.forms import FORM, FORMS

TARGETS = {
    "avx2": {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma"},
    "portable": {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""},
}
FORM_TESTS = "ruling or radius or rounding or very_wide or large_trees or power or bits or every_distance"
SCRIPT = """
    import hashlib, numba, numpy as np, nearkin as nk
    from nearkin.simd.product import dot_lines
    dot = numba.njit(lambda a, b: dot_lines(a, b))
    a, b = np.tile(np.int8([[127, -127, 3, -90], [127, -127, -8, -1]]), 48)
    assert dot(a.view(np.int32), b.view(np.int32)) == a.astype(int) @ b
    from nearkin.simd.forms import FORM
    rows = np.random.default_rng(0).normal(size=(2000, 37))
    found = [nk.Index(rows, metric).search(None, 5) for metric in ("euclidean", "cosine")]
    print(FORM.name, hashlib.sha256(np.array(found).tobytes()).hexdigest())
"""


@pytest.fixture(params=FORMS, ids=lambda form: form.name)
def other_form(request):
    form = request.param
    if not form.needs <= target_features():
        pytest.skip(f"this {platform.machine()} processor lacks {form.name}")
    return form


def test_the_search_tests_pass_with_each_form(other_form):
    if other_form == FORM:
        pytest.skip("the main run covers this machine's own form")
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-qx",
        "-k",
        FORM_TESTS,
        str(Path(__file__).with_name("test_search.py")),
    ]
    done = subprocess.run(command, env=os.environ | TARGETS[other_form.name], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_numbas_target_picks_the_form_and_the_bits_stay_the_same(other_form, python):
    name, digest = python(SCRIPT, **TARGETS.get(other_form.name, {})).split()
    assert name == other_form.name
    assert digest == python(SCRIPT).split()[1]


def test_no_field_of_a_tuple_in_a_kernel_is_hidden_by_a_method_of_another():
    """Numba looks a name up among the methods of all named tuples first, once their modules are imported."""
    names = [
        own.name for own in pkgutil.walk_packages(nearkin.__path__, "nearkin.") if "__main__" not in own.name
    ]
    modules = [
        own for own in map(importlib.import_module, names) if {"kernel", "kernel_methods"} & vars(own).keys()
    ]
    fields = {
        field
        for module in modules
        for kind in vars(module).values()
        if isinstance(kind, type) and kind.__module__ == module.__name__
        for field in getattr(kind, "_fields", ())
    }
    assert fields & jit._method_names == set()
