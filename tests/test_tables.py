"""Reading frames: roles, blanks, and one result from every library."""

import datetime as dt
import decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from frames import houses, notes
from sklearn.feature_extraction.text import TfidfVectorizer

from nearkin.tables.frames import as_table
from nearkin.tables.schema import Schema

ROWS = 60
RANDOM = np.random.default_rng(0)


def read(schema, data, quickly=False):
    table = as_table(data, quickly=quickly)
    return schema.read(schema.match(table, "the model"), table.size)


@pytest.mark.parametrize(
    ("name", "values", "role"),
    [
        ("x", RANDOM.permutation(ROWS) + 1000, "ignore"),
        ("x", [f"C-{n}" for n in range(ROWS)], "ignore"),
        ("CustomerID", RANDOM.integers(0, 10**9, ROWS), "ignore"),
        ("x", [7] * ROWS, "ignore"),
        ("x", [None] * ROWS, "ignore"),
        ("x", [np.nan] * ROWS, "ignore"),
        ("paid", RANDOM.integers(0, 10**9, ROWS), "number"),
        ("x", [7, np.nan] * 30, "number"),
        ("x", ["1.5", "2", "?"] * 20, "number"),
        ("x", [decimal.Decimal("1.5"), decimal.Decimal(2)] * 30, "number"),
        ("x", pd.to_timedelta([1, 2] * 30, "h"), "number"),
        ("x", pd.array([1, None, 3] * 20, "Int64"), "number"),
        ("x", [True, False, None] * 20, "boolean"),
        ("x", ["2020-01-01", "2021-05-06T10:00", ""] * 20, "date"),
        ("x", [dt.date(2020, 1, 1), dt.date(2020, 2, 1)] * 30, "date"),
        ("x", ["007", "012"] * 30, "category"),
        ("x", ["007", "1.5"] * 30, "number"),
        ("x", ["1", "2", "3+"] * 20, "category"),
        ("x", ["New York", "Los Angeles"] * 30, "category"),
        ("store_id", [3, 9, 27] * 20, "category"),
        ("x", pd.Categorical([1, 2] * 30), "category"),
        ("x", pd.Categorical(["b", "a"] * 30, ["b", "a"], ordered=True), "ordered"),
        ("x", notes(RANDOM, range(ROWS)), "text"),
    ],
)
def test_roles(name, values, role):
    frame = pd.DataFrame({name: values, "other": np.linspace(0, 1, ROWS)})
    assert Schema.of(as_table(frame)).fields[0].role == role


def test_a_lone_count_is_kept():
    assert Schema.of(as_table(np.arange(100)[:, None])).fields[0].role == "number"


def test_every_library_and_batch_size_reads_alike():
    frame = houses(50)[0].assign(
        big=2**60 + 1024 * (np.arange(50) % 3),
        small=np.float32(0.1) * np.arange(50, dtype=np.float32),
        zoned=lambda own: (own.sold + pd.Timedelta(1234567, "us")).dt.tz_localize("Asia/Tokyo"),
        wait=lambda own: own.sold - own.sold.min(),
        count=pd.array([1, None] * 24 + [2, 3], "Int64"),
    )
    frame.loc[3, ["kind", "grade", "sold", "zoned", "wait"]] = None
    schema = Schema.of(as_table(frame))
    expected = read(schema, frame).matrix
    assert np.isnan(expected[3]).sum() >= 6
    for data in frame, frame[frame.columns[::-1]], pl.from_pandas(frame), pa.Table.from_pandas(frame):
        np.testing.assert_array_equal(read(schema, data).matrix, expected)
        for first, last in (0, 1), (3, 4), (2, 9):
            np.testing.assert_array_equal(read(schema, data[first:last], True).matrix, expected[first:last])
    np.testing.assert_array_equal(read(schema, frame.to_numpy()).matrix, expected)


def test_a_category_survives_a_change_of_dtype():
    schema = Schema.of(as_table(pd.DataFrame({"x": [1, 2, 3]})), {"x": "category"})
    for values in [2.0, np.nan], ["2", None], [" 2 ", ""]:
        np.testing.assert_array_equal(read(schema, pd.DataFrame({"x": values})).matrix[:, 0], [1, np.nan])


def test_text_vectors_are_tf_idf(rng):
    texts = [f"{note} {note.split()[1].upper()}" for note in notes(rng, rng.integers(0, 5, 80))]
    frame = pd.DataFrame({"x": texts})
    (ours,) = read(Schema.of(as_table(frame)), frame).texts
    theirs = TfidfVectorizer(sublinear_tf=True).fit_transform(texts)
    np.testing.assert_allclose((ours @ ours.T).toarray(), (theirs @ theirs.T).toarray(), atol=1e-12)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda own: own.rename(columns={"area": "areas"}), "no column 'area'.*Did you mean 'areas'"),
        (lambda own: own.assign(area="12 m2"), "'area' must hold finite numbers, but it has '12 m2'"),
        (lambda own: own.assign(area=np.inf), "'area' must hold finite numbers"),
        (lambda own: own.assign(area=own.sold), "'area' must hold finite numbers"),
        (lambda own: own.assign(sold=5), "'sold' must hold dates"),
        (lambda own: own.assign(sold="01/02/2020"), "'sold' must hold dates"),
        (lambda own: own.assign(kind=[[1]] * len(own)), "'kind' cannot be used"),
        (lambda own: own.to_numpy()[:, 1:], "7 features, but the model is expecting 8"),
    ],
)
@pytest.mark.parametrize("rows", [1, 40])
def test_bad_rows_are_refused_by_column(change, message, rows):
    frame = houses(40)[0]
    with pytest.raises((ValueError, TypeError), match=message):
        read(Schema.of(as_table(frame)), change(frame[:rows]), True)


@pytest.mark.parametrize(
    ("roles", "message"),
    [
        ({"aera": "number"}, "Did you mean 'area'"),
        ({"area": "numeric"}, "'numeric' for column 'area'"),
        ({"kind": "number"}, "'kind' must hold finite numbers"),
        ({"kind": "ordered"}, "no order of its own"),
        ({"kind": ["flat", "house"]}, "'kind' has 'barn'"),
    ],
)
def test_bad_roles_are_refused(roles, message):
    with pytest.raises(ValueError, match=message):
        Schema.of(as_table(houses(40)[0]), roles)


@pytest.mark.parametrize("kind", [str, float])
def test_a_stray_word_does_not_turn_numbers_into_categories(kind):
    frame = pd.DataFrame({"age": [kind(n % 30) for n in range(50)] + ["unknown"]})
    with pytest.raises(ValueError, match="'age' holds numbers, but also 'unknown'"):
        Schema.of(as_table(frame))


@pytest.mark.parametrize("form", ["${},234.50", "{}.5%", "{},5", "03/{}/2020"])
def test_local_formats_are_not_taken_for_ids(form):
    with pytest.raises(ValueError, match="'x' holds numbers or dates in a local format"):
        Schema.of(as_table(pd.DataFrame({"x": [form.format(n) for n in range(1, 29)]})))


def test_numbered_columns_are_matched_by_their_numbers(rng):
    frame = pd.DataFrame(rng.normal(size=(30, 3)))
    np.testing.assert_array_equal(read(Schema.of(as_table(frame)), frame[[1, 2, 0]]).matrix, frame)


def test_a_blank_does_not_round_large_ids():
    ids = [2**60 + n % 3 for n in range(30)]
    schema = Schema.of(as_table(pl.DataFrame({"store_id": ids})))
    for frame in (
        pl.DataFrame({"store_id": [*ids, None]}),
        pd.DataFrame({"store_id": pd.array([*ids, None], "Int64")}),
    ):
        np.testing.assert_array_equal(read(schema, frame).matrix[:, 0], [0, 1, 2] * 10 + [np.nan])


def test_a_column_of_lists_can_be_ignored():
    frame = pd.DataFrame({"x": np.linspace(0, 1, 30), "tags": [[1]] * 30})
    assert read(
        Schema.of(as_table(frame), {"tags": "ignore"}), frame.assign(more=frame.tags)
    ).matrix.shape == (30, 1)
