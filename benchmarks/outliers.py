"""`OutlierDetector` beside PyOD and scikit-learn."""

from functools import partial
from pathlib import Path

import numpy as np
from sklearn import ensemble, neighbors
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler

import nearkin as nk
from benchmarks import datasets, report
from benchmarks.timing import best_in_turns

# The KNN column of PyOD's benchmark (Zhao, Nasrullah and Li 2019).
PUBLISHED = {
    "arrhythmia": 0.7861,
    "cardio": 0.7236,
    "ionosphere": 0.9267,
    "letter": 0.8766,
    "mnist": 0.8481,
    "musk": 0.7986,
    "pendigits": 0.7486,
    "satellite": 0.6836,
    "satimage-2": 0.9536,
    "shuttle": 0.6537,
    "vowels": 0.9680,
    "wbc": 0.9366,
}
METHODS = ("samples", "kth", "mean", "lof")


def _read(name: str) -> tuple[np.ndarray, np.ndarray]:
    data = np.load(datasets.find(f"{name}.npz"))
    return data["X"], data["y"].ravel()


def _as_published(X: np.ndarray, y: np.ndarray, seed: int) -> float:
    known, new, _, truths = train_test_split(X, y, test_size=0.4, random_state=seed)
    return roc_auc_score(truths, nk.OutlierDetector("kth").fit(known).outlier_scores(new))


def _areas() -> str:
    areas = []
    for name, published in PUBLISHED.items():
        X, y = _read(name)
        scores = [nk.OutlierDetector(method).fit(X).scores_ for method in METHODS]
        scores.append(-ensemble.IsolationForest(random_state=0).fit(X).score_samples(X))
        reproduced = np.mean([_as_published(X, y, seed) for seed in range(10)])
        areas.append([*(roc_auc_score(y, own) for own in scores), published, reproduced])
    header = ["ROC AUC", *METHODS, "isolation forest", "PyOD's KNN, published", "`kth`, by its protocol"]
    rows = zip([*PUBLISHED, "mean"], [*areas, np.mean(areas, axis=0)], strict=True)
    return report.grid([header, *([name, *(f"{area:.4f}" for area in own)] for name, own in rows)])


def _speeds() -> str:
    from pyod.models.knn import KNN

    lines = [
        [
            "`fit`, milliseconds",
            "PyOD's KNN",
            "scikit-learn's LOF",
            "default",
            "`kth`",
            "`lof`",
            "`LocalOutlierFactor`",
        ]
    ]
    for name in "shuttle", "mnist":
        X = _read(name)[0]
        scaled = StandardScaler().fit_transform(X).astype(np.float32)
        calls = [partial(own(n_jobs=-1).fit, scaled) for own in (KNN, neighbors.LocalOutlierFactor)]
        calls += [partial(nk.OutlierDetector(method).fit, X) for method in ("samples", "kth", "lof")]
        knn, lof, *ours = best_in_turns([*calls, partial(nk.LocalOutlierFactor().fit, scaled)], 5)
        cells = [
            f"{own * 1e3:.0f} ({peer / own:.1f}x)"
            for own, peer in zip(ours, (min(knn, lof), knn, lof, lof), strict=True)
        ]
        lines.append([name, f"{knn * 1e3:,.0f}", f"{lof * 1e3:,.0f}", *cells])
    return report.grid(lines)


def measure(folders: list[str]) -> str:
    datasets.FOLDERS[:0] = map(Path, folders)
    shapes = [(rows, columns) for rows in (1000, 20_000) for columns in (1, 2, 3, 5, 10, 30, 100)]
    rng, sets = np.random.default_rng(0), list(map(_read, PUBLISHED))
    flagged = [len(nk.OutlierDetector().fit(rng.normal(size=shape)).outliers_) / shape[0] for shape in shapes]
    means = [
        np.mean([roc_auc_score(y, nk.OutlierDetector(random_state=seed).fit(X).scores_) for X, y in sets])
        for seed in range(10)
    ]
    figures = {
        "The default's mean ROC AUC, over ten seeds": f"{min(means):.3f} to {max(means):.3f}",
        "Gaussian rows flagged, 1 to 100 columns": f"{np.mean(flagged):.2%}, and at most {max(flagged):.2%}",
    }
    return "\n\n".join([_areas(), report.figures(figures), _speeds()])
