"""A pytest plugin that runs scikit-learn's own neighbours tests on nearkin's classes.

`test_sklearn_suite.py` loads it with `-p`. Tests that never touch a replaced name are dropped, so that they
are not counted. A case listed in `DIFFERENCES` must fail, and for the reason given.
"""

import inspect
import re

import pytest
import sklearn.cluster
import sklearn.impute
import sklearn.manifold
import sklearn.neighbors
from sklearn_differences import DIFFERENCES

import nearkin as nk
from nearkin.estimators.queries import KNeighborsMixin

REPLACED = [
    name for name in nk.__all__ if hasattr(sklearn.neighbors, name) and not name.startswith(("VALID", "sort"))
]
_NAMES = re.compile(rf"\b({'|'.join(REPLACED)}|KNNImputer|check_precomputed)\b")


def pytest_configure(config):
    # scikit-learn's other packages are loaded already, so they keep their own classes and take ours as input.
    for name in REPLACED:
        setattr(sklearn.neighbors, name, getattr(nk, name))
    sklearn.impute.KNNImputer = nk.KNNImputer
    sklearn.neighbors._base.KNeighborsMixin = KNeighborsMixin
    sklearn.neighbors._kd_tree.KDTree, sklearn.neighbors._ball_tree.BallTree = nk.KDTree, nk.BallTree
    config.pluginmanager.import_plugin("sklearn.conftest")  # It holds the tests' fixtures.


def _uses_nearkin(item):
    parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
    given = any(getattr(value, "__module__", "").startswith("nearkin") for value in parameters)
    body = inspect.getsource(item.function).partition("\ndef ")[2] or inspect.getsource(item.function)
    return given or (_NAMES.search(body) and "_subclass" not in item.name)


def pytest_collection_modifyitems(items):
    items[:] = filter(_uses_nearkin, items)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    known = [entry for entry in DIFFERENCES if re.match(entry.cases, item.name)]
    if call.when != "call" or not known or report.skipped:
        return report
    if report.passed:
        report.outcome, report.longrepr = "failed", "It is listed as a difference, but passes."
    elif any(re.search(entry.symptom, call.excinfo.exconly()) for entry in known):
        report.outcome, report.wasxfail = "skipped", known[0].reason
    return report
