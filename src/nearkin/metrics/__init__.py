"""Each metric, written once.

A metric's *formula* is a NamedTuple whose methods compile into the kernels that use it. Its `distance` is the
only source of reported distances: float64, from direct differences, summed in a fixed order, and the same
for dense and sparse rows. `protocol` says what else a metric may declare so that indexes can rule rows out.
"""

from nearkin.metrics.catalog import METRICS, make_metric
from nearkin.metrics.protocol import Formula, Metric, Overlap

__all__ = ["METRICS", "Formula", "Metric", "Overlap", "make_metric"]
