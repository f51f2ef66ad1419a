"""A seeded table with every kind of column."""

import numpy as np
import pandas as pd


def houses(rows, seed=0):
    """A frame, and a price that follows its area, kind and grade."""
    rng = np.random.default_rng(seed)
    area, kind, grade = rng.lognormal(4, 0.4, rows), rng.integers(0, 3, rows), rng.integers(0, 3, rows)
    frame = pd.DataFrame(
        {
            "id": np.arange(rows) + seed * rows,
            "area": np.where(rng.random(rows) < 0.03, np.nan, area),
            "kind": np.array(["flat", "house", "barn"])[kind],
            "grade": pd.Categorical.from_codes(grade, ["low", "fair", "high"], ordered=True),
            "garden": rng.random(rows) < 0.5,
            "sold": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, rows), "D"),
            "noise": rng.normal(0, 1000, rows),
            "country": "here",
        }
    )
    return frame, area * (1 + grade / 2 + rng.normal(0, 0.1, rows)) + 40 * (kind == 1)


def bands(prices):
    return np.array(["cheap", "middling", "dear"])[np.digitize(prices, [75, 115])]


def notes(rng, topics):
    """Five common words and one that tells the topic."""
    filler = rng.integers(0, 40, (len(topics), 5))
    return [
        " ".join([f"topic{topic}", *(f"word{n}" for n in own)])
        for topic, own in zip(topics, filler, strict=True)
    ]
