"""The descent's gradient and the centred vote, against plain versions."""

import numpy as np
import pytest

from nearkin.learning import descent
from nearkin.learning.fitting import _Learner
from nearkin.learning.targets import Targets
from nearkin.search.results import Neighborhoods
from nearkin.tables.frames import as_table
from nearkin.tables.schema import Schema
from nearkin.voting.centring import as_points, centred
from nearkin.voting.weights import Ballots


def test_the_gradient_is_that_of_the_vote_in_the_resulting_space(rng):
    X = rng.normal(size=(200, 3))
    y, table = X[:, 0] * X[:, 1], as_table(X)
    schema = Schema.of(table)
    learner = _Learner(schema, schema.read(schema.match(table, ""), 200), Targets(y, 0), "auto", 0)
    model, lesson = learner._model, learner._lesson(np.arange(200), np.arange(200), 1)

    def error():
        descent.tabulate(model)
        points = learner.result().space.place(X)
        votes = np.exp(-np.abs(points[0] - points[lesson.candidates[0]]).sum(axis=1))
        return (np.average(y[lesson.candidates[0]], weights=votes) - y[0]) ** 2

    # With a step of 0, Adam's first moment is a tenth of the gradient.
    # That is the gradient of half the error, over the mean loss.
    model.running[:2], steady = (error(), 20 * descent.BATCH), error()
    asked = lesson._replace(evidence=10**12)
    descent.descend(
        model, asked, np.zeros((1, descent.BATCH), np.int64), np.zeros(1), descent.new_scratch(model, asked)
    )
    gradient = 20 * steady * model.slopes[1]
    for at in zip(*np.unravel_index(np.argsort(-np.abs(gradient), None)[:12], gradient.shape), strict=True):
        ends = []
        for step in 1e-3, -2e-3:
            model.slopes[0][at] += step
            ends.append(error())
        model.slopes[0][at] += 1e-3
        assert gradient[at] == pytest.approx((ends[0] - ends[1]) / 2e-3, rel=0.1)


def test_centred_weights_are_those_of_a_ridge_regression(rng):
    points, query, weights = (
        as_points(rng.normal(size=(30, 3))),
        as_points(np.array([[1.5, 0, 0]])),
        rng.random(30),
    )
    ballots = Ballots(Neighborhoods(np.array([0, 30]), np.zeros(30), np.arange(30)), weights)
    shares = weights / weights.sum()
    gaps, ridge = points - shares @ points, 0.05 * shares @ ((points - query) ** 2).sum(axis=1)
    slope = np.linalg.solve(gaps.T * shares @ gaps + ridge * np.eye(8), query[0] - shares @ points)
    expected = shares * np.maximum(1 + gaps @ slope, 0)
    assert (expected == 0).any()
    np.testing.assert_allclose(centred(ballots, query, points, np.arange(30)).weights, expected, atol=1e-4)
