"""Which metrics suit which algorithm, derived from what each metric declares."""

from typing import Any

from nearkin.metrics import METRICS, Metric, make_metric
from nearkin.search.approximate.kinds import Form, shortcut_for
from nearkin.search.engine import ALGORITHMS
from nearkin.search.planner import prunes

_NEEDED: dict[str, dict[str, Any]] = {
    "seuclidean": {"V": [1, 1]},
    "mahalanobis": {"VI": [[1, 0], [0, 1]]},
    "gower": {"ranges": [1, 1]},
    "pyfunc": {"func": min},
}
_EXAMPLES = {name: make_metric(name, _NEEDED.get(name), 2) for name in sorted(METRICS)}


def _suits(algorithm: str, metric: Metric, *forms: Form) -> bool:
    if algorithm in ("graph", "lsh"):
        return any(shortcut_for(algorithm, metric, form) for form in forms)
    return algorithm == "brute" or (Form.DENSE in forms and prunes(algorithm, metric))


# Any algorithm takes any metric. These are the ones for which it does not fall back on a scan.
VALID_METRICS = {
    algorithm: [name for name, metric in _EXAMPLES.items() if _suits(algorithm, metric, *Form)]
    for algorithm in ALGORITHMS[1:]
}
VALID_METRICS_SPARSE = {
    algorithm: [
        name for name, metric in _EXAMPLES.items() if metric.sparse and _suits(algorithm, metric, Form.SPARSE)
    ]
    for algorithm in ALGORITHMS[1:]
}
