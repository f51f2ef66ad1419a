"""Figures from the literature. The data is not part of the project: see docs/contributing.md."""

import numpy as np
import pytest
from sklearn.preprocessing import StandardScaler

import nearkin as nk
from examples.fashion_mnist import DEBIAN_FOLDER, load


def test_vowel(outside):
    """Robinson (1989): the nearest neighbour gets 260 of 462 right."""
    data = np.load(outside("published/esl_vowel.npz"))
    model = nk.KNeighborsClassifier(1).fit(data["X_train"], data["y_train"])
    assert (model.predict(data["X_test"]) == data["y_test"]).sum() == 260


def test_mixture(outside):
    """Hastie, Tibshirani and Friedman: with k = 7, training error 0.145 and test error 0.225."""
    data = np.load(outside("published/esl_mixture.npz"))
    model = nk.KNeighborsClassifier(7).fit(data["X"], data["y"])
    wrong = np.where(model.predict(data["xnew"]) == 1, 1 - data["prob"], data["prob"])
    assert model.score(data["X"], data["y"]) == pytest.approx(1 - 0.145)
    assert (data["marginal"] * wrong).sum() == pytest.approx(0.225, abs=0.001)


@pytest.mark.skipif(not DEBIAN_FOLDER.exists(), reason="needs Debian's dataset-fashion-mnist")
def test_fashion_mnist():
    """Xiao, Rasul and Vollgraf (2017), table 3: k = 5, p = 2, on standardised pixels.

    The files were revised three days after the paper, so its figures hold only to sampling error (0.0036).
    On today's files scikit-learn 1.9 gets the exact figures below.
    """
    (rows, labels), (queries, truth) = load(DEBIAN_FOLDER, "train"), load(DEBIAN_FOLDER, "t10k")
    scaler = StandardScaler().fit(rows)
    model = nk.KNeighborsClassifier(5, ties="first").fit(scaler.transform(rows), labels)
    for weights, paper, exact in ("uniform", 0.849, 0.8533), ("distance", 0.852, 0.8535):
        score = model.set_params(weights=weights).score(scaler.transform(queries), truth)
        assert score == pytest.approx(paper, abs=0.005)
        assert score == exact
