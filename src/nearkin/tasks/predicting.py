"""Predicts the rows of a file, a batch at a time."""

from collections.abc import Iterator, Sequence

import polars as pl

from nearkin.files.dates import as_days
from nearkin.files.names import find_column
from nearkin.files.options import Reading
from nearkin.models.base import TableModel
from nearkin.tables.frames import with_free_names
from nearkin.tasks.feeding import Fed, Feed

_ANSWER_CELLS = 2**22


def beside(written: pl.DataFrame, answers: pl.DataFrame) -> pl.DataFrame:
    """The user's columns, then ours, which keep their names."""
    columns = list(with_free_names(answers.to_dict(), written.to_dict().items()).items())
    return pl.DataFrame(dict(columns[answers.width :] + columns[: answers.width]))


def as_typed(fed: Fed) -> pl.DataFrame:
    """The rows as written, but with the numbers, dates and booleans that the model read from them."""
    columns = fed.written.frame.to_dict()
    for read in fed.X:
        own = columns[name := fed.sources[read.name]]
        if own.dtype != pl.String or read.dtype == pl.String:
            continue
        if read.dtype.is_temporal():
            columns[name] = as_days(read)
        elif not own.str.contains(":", literal=True).any():  # A time of day was read as seconds.
            columns[name] = read
    return pl.DataFrame(columns)


def predict_file(
    model: TableModel,
    path: str,
    reading: Reading,
    keep: Sequence[str] | None,
    proba: bool,
    coverage: float | None,
    explain: int,
    typed: bool,
) -> Iterator[pl.DataFrame]:
    """Each row as it was written, or its columns in `keep`, beside what `predict_frame` says of it."""
    classes = len(getattr(model, "classes_", ())) * (proba or coverage is not None)
    step, rows, flagged = _ANSWER_CELLS // (classes + 16 * explain + 1) + 1, 0, 0
    for fed in Feed.of(model, path, reading):
        written, X = as_typed(fed) if typed else fed.written.frame, fed.X
        if keep is not None:
            written = written[
                list(dict.fromkeys(find_column(name, written.columns, reading) for name in keep))
            ]
        for first in range(0, X.height, step):
            answers = model.predict_frame(
                X.slice(first, step), proba=proba, coverage=coverage, explain=explain
            )
            answers = answers.with_columns(pl.col("flag").replace("", None))
            rows, flagged = rows + answers.height, flagged + answers["flag"].count()
            yield beside(written.slice(first, step), answers)
    if flagged:
        reading.tell(
            f"{flagged:,} of {rows:,} rows are unlike the training rows. The column 'flag' says why."
        )
