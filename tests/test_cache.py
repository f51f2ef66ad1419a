"""The kernel cache, tried on a copy of the runtime with two tiny kernels."""

import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import nearkin

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX permissions")


@pytest.fixture
def package(tmp_path):
    package = tmp_path / "nearkin"
    shutil.copytree(Path(nearkin.__file__).parent / "runtime", package / "runtime")
    (package / "__init__.py").touch()
    (package / "inner.py").write_text("from .runtime.jit import inline\n@inline\ndef step(x): return x + 1")
    (package / "outer.py").write_text(
        "from .runtime.jit import kernel\nfrom .inner import step\n@kernel\ndef outer(x): return step(x)"
    )
    return package


@pytest.fixture
def run(python, package, tmp_path):
    """Calls the kernel in a new process, and gives its result and whether it came from the cache."""

    def run(argument=1, prelude="", cache=tmp_path / "cache"):
        script = (
            f"from nearkin.outer import outer as f\n{prelude}\nprint(f({argument}), bool(f.stats.cache_hits))"
        )
        return python(script, PYTHONPATH=tmp_path, NUMBA_CACHE_DIR=cache, PYTHONDONTWRITEBYTECODE=1)

    return run


def entries(tmp_path):
    return list((tmp_path / "cache" / "nearkin").iterdir())


def test_a_second_run_loads_until_any_source_changes(run, package):
    assert [run(), run()] == ["2 False", "2 True"]
    (package / "inner.py").write_text((package / "inner.py").read_text().replace("+ 1", "+ 5"))
    assert run() == "6 False"


@pytest.mark.parametrize(
    "damage", [lambda raw: b"", lambda raw: raw[:-9], lambda raw: raw[:900] + b"?!" + raw[902:]]
)
def test_a_damaged_entry_is_replaced(run, tmp_path, damage):
    run()
    (entry,) = entries(tmp_path)
    entry.write_bytes(damage(entry.read_bytes()))
    assert [run(), run()] == ["2 False", "2 True"]


def test_old_code_is_not_filed_under_source_that_changed_while_it_ran(run, package):
    inner = f"import pathlib; inner = pathlib.Path({str(package / 'inner.py')!r})"
    assert run(prelude=f"{inner}; inner.write_text(inner.read_text().replace('+ 1', '+ 5'))") == "2 False"
    assert run() == "6 False"


def test_first_runs_at_once_keep_their_signatures_apart(run):
    with ThreadPoolExecutor(4) as pool:
        assert [out.split()[0] for out in pool.map(run, [1, 2.5, 1, 2.5])] == ["2", "3.5", "2", "3.5"]
    assert [run(1), run(2.5)] == ["2 True", "3.5 True"]


def test_nowhere_to_write(run, package):
    assert run(cache=package / "inner.py") == "2 False"


def test_a_numba_without_the_private_api(run):
    assert run(prelude="import numba; del numba.core.compiler.CompileResult._reduce") == "2 False"


@posix_only
def test_nothing_is_written_where_others_can_write(run, tmp_path):
    (tmp_path / "cache" / "nearkin").mkdir(parents=True)
    (tmp_path / "cache" / "nearkin").chmod(0o777)
    assert run() == "2 False"
    assert not entries(tmp_path)


@posix_only
def test_an_entry_that_others_can_write_is_not_loaded(run, tmp_path):
    run()
    entries(tmp_path)[0].chmod(0o666)
    assert run() == "2 False"


def test_a_warm_start_compiles_nothing(python):
    script = """
        import numpy as np, nearkin as nk
        from numba.core import event
        with event.install_recorder("numba:compile") as compiled:
            rows, labels = np.arange(300.0)[:, None] // 100, np.arange(300) % 3
            for model in nk.KNeighborsClassifier(), nk.KNeighborsRegressor():
                model.fit(rows, labels).predict(None)
        print(len(compiled.buffer))
    """
    python(script)
    assert python(script) == "0"


def test_importing_loads_nothing_heavy(python):
    assert python("import sys, nearkin; print({'numba', 'numpy', 'sklearn'} & set(sys.modules))") == "set()"
    assert python("import sys; from nearkin import Index; print('sklearn' in sys.modules)") == "False"
