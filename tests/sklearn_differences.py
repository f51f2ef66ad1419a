"""The cases of scikit-learn's tests that nearkin fails on purpose. docs/scikit-learn.md lists them."""

from typing import NamedTuple


class Difference(NamedTuple):
    cases: str  # Both are regular expressions: for the test's name, and for how it fails.
    symptom: str
    reason: str


NO_ERROR = "DID NOT RAISE"
DIFFERENCES = [
    Difference(
        r"test_neighbors_metrics\[.*-(braycurtis|canberra|haversine|mahalanobis|minkowski|seuclidean|hamming)\]",
        NO_ERROR,
        "every algorithm takes every metric",
    ),
    Difference("test_neighbors_minkowski_semimetric_algo_error", NO_ERROR, "trees prune p < 1 safely"),
    Difference(
        "test_neighbors_minkowski_semimetric_algo_warn", "DID NOT WARN", "p < 1 is exact, so needs no warning"
    ),
    Difference("test_predict_sparse_ball_kd_tree", NO_ERROR, "trees take sparse queries"),
    Difference(
        "test_neighbors_validate_parameters", "only valid in 2 dimensions", "fit refuses what predict would"
    ),
    Difference(
        r"test_(kneighbors|radius_neighbors)_brute_backend\[.*mahalanobis",
        "not positive semi-definite",
        "an indefinite VI gives no distance",
    ),
    Difference("test_precomputed_sparse_invalid", NO_ERROR, "a graph need not store its diagonal"),
    Difference(
        "test_k_and_radius_neighbors_(duplicates|train_is_not_query)",
        "Arrays are not equal",
        "radius answers are always sorted by distance",
    ),
    Difference(
        "test_lof_duplicate_samples", "DID NOT WARN", "duplicates get sound scores, so need no warning"
    ),
    Difference(
        "test_lof_error_n_neighbors_too_large|test_KNeighborsClassifier_raise_on_all_zero_weights",
        "Regex pattern did not match",
        "the same error in other words",
    ),
    Difference("test_auto_algorithm", "_fit_method", "a private attribute; auto chooses from the data"),
]
