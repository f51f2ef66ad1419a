"""Reads a file to fit on, and tells whether its target is classes or numbers."""

import dataclasses
import re
from typing import Any, NamedTuple

import polars as pl

from nearkin.files.batch import Batch, narrowed
from nearkin.files.columns import Converter
from nearkin.files.names import find_column, listing
from nearkin.files.numbers import whole_numbers
from nearkin.files.options import Reading
from nearkin.files.source import whole
from nearkin.files.suspects import point_out_blank_codes
from nearkin.files.table import given_roles
from nearkin.models.base import TableModel
from nearkin.models.classifier import TableClassifier
from nearkin.models.regressor import TableRegressor
from nearkin.runtime.jit import Array
from nearkin.tables.origin import Origin
from nearkin.tasks.feeding import Fed, check_finite, with_targets

_FEW_CLASSES, _MANY_CLASSES = 10, 200
_CLASS_NAME = re.compile(r"(?i)class|label|categor|type|digit|letter|species|cluster|group|code")


@dataclasses.dataclass(frozen=True)
class Training:
    X: pl.DataFrame
    y: pl.Series
    task: str
    roles: dict[str, Any]
    origin: Origin
    ids: Array  # Each row's position in the file's table, which is this.
    written: pl.DataFrame

    def fit(self, **settings: Any) -> TableModel:
        kind = TableClassifier if self.task == "classification" else TableRegressor
        return self._stamp(kind(roles=self.roles or None, **settings).fit(self.X, self.y))

    def tune(self, grid: dict[str, Any], **settings: Any) -> Any:
        from nearkin.models.auto import AutoClassifier, AutoRegressor  # They import scikit-learn.
        from nearkin.models.tuning import tune

        kind = AutoClassifier if self.task == "classification" else AutoRegressor
        tuning = tune(kind(roles=self.roles or None, **settings), self.X, self.y, **grid)
        self._stamp(tuning.best_estimator_)
        return tuning

    def _stamp(self, model: TableModel) -> TableModel:
        """Tell a model that was fitted on these rows where they came from."""
        model._renumber(self.ids, self.written.height)
        model.origin_ = self.origin
        return model


def _are_classes(targets: pl.Series) -> tuple[bool, str]:
    """With the reason."""
    present = targets.drop_nulls()
    count = present.n_unique()
    if not targets.dtype.is_numeric():
        return True, f"has {count:,} different values, and is not numbers"
    if narrowed(present.cast(pl.Float64)).dtype.is_float() and count > 2:
        return False, "holds numbers with fractions"
    most = _MANY_CLASSES if _CLASS_NAME.search(targets.name) else _FEW_CLASSES
    if count <= 2 or count <= min(most, len(present) / 2):
        return True, f"has only {count:,} different numbers"
    return False, f"has {count:,} different numbers"


def _as_labels(words: pl.Series) -> pl.Series:
    """Whole numbers if they are all written as such, and else text."""
    if words.dtype.is_float():
        words = narrowed(words)
    if words.dtype.is_integer() or words.dtype == pl.Boolean:
        return words
    numbers = whole_numbers(words := words.cast(pl.String))
    return numbers if numbers.count() == words.count() else words


def _check_targets(y: pl.Series, classifies: bool, guessed: bool, reading: Reading) -> None:
    if (count := y.n_unique()) < 2:
        has = f"is {y[0]!r} in every row" if count else "is blank in every row"
        raise reading.refusal(f"has nothing to predict: {y.name!r} {has}.")
    if classifies and guessed and count > max(len(y) / 2, 2 * _FEW_CLASSES):
        raise reading.refusal(
            f"has {count:,} different values of {y.name!r} in {len(y):,} rows, such as {y[0]!r}, and they "
            f"are not all numbers. If they really are classes, pass {reading.flag('task', 'classification')}."
        )


class Whole(NamedTuple):
    batch: Batch
    frame: pl.DataFrame
    roles: dict[str, Any]
    origin: Origin


def _check_used(frame: pl.DataFrame, roles: dict[str, Any], batch: Batch, reading: Reading) -> None:
    used = frame[[own for own in frame.columns if roles.get(own) != "ignore"]]
    check_finite(used, batch.lines, reading)
    point_out_blank_codes(used, reading)


def read_whole(path: str, reading: Reading) -> Whole:
    """A file with no target."""
    batch, converter = whole(path, reading), Converter(reading)
    roles = given_roles(batch, reading)
    frame = converter.convert(batch, roles)
    _check_used(frame, roles, batch, reading)
    return Whole(batch, frame, roles, converter.origin(None, frame.columns))


def fit_on(model: Any, path: str, reading: Reading) -> Fed:
    """Fit a detector or an imputer, and give the rows."""
    batch, frame, roles, origin = read_whole(path, reading)
    model.roles = roles or None
    model.fit(frame).origin_ = origin
    if left := [own.name for own in model._schema().fields if own.role == "ignore" and own.name not in roles]:
        reading.tell(f"passed over {listing(left)}, as ids, free text or blank. To use one, give it a role.")
    return Fed(batch, frame, {name: name for name in frame.columns})


def read_training(path: str, reading: Reading, target: str | None, task: str | None) -> Training:
    """`task` is "classification", "regression", or None to tell from the target."""
    reading.expected = [target] if target else []
    batch = whole(path, reading)
    if not target:
        names = listing(batch.frame.columns)
        raise reading.refusal(
            f"has the columns {names}. Name the one to predict: {reading.flag('target', 'COLUMN')}."
        )
    target, roles = find_column(target, batch.frame.columns, reading), given_roles(batch, reading)
    if (role := roles.pop(target, None)) is not None:
        if role == "ignore":
            raise ValueError(f"The target {target!r} cannot be ignored.")
        task = task or ("regression" if role == "number" else "classification")
    converter = Converter(reading)
    frame = converter.convert(
        batch, roles | ({target: "number" if task == "regression" else "category"} if task else {})
    )
    classifies, reason = (task == "classification", "") if task else _are_classes(frame[target])
    y = frame[target]
    if classifies and y.dtype != pl.String:  # Classes keep their spelling.
        y = converter.convert(Batch(batch.frame[[target]], batch.lines), {target: "category"})[target]
    X = frame[[own for own in frame.columns if own != target]]
    if not X.width:
        raise reading.refusal(f"has only the column {target!r}, so there is nothing to predict it from.")
    _check_used(frame, roles, batch, reading)
    kept = with_targets(y, batch.lines, reading)
    y = _as_labels(y.filter(kept)) if classifies else y.filter(kept)
    _check_targets(y, classifies, not task, reading)
    chosen, other = ("classification", "regression")[:: 1 if classifies else -1]
    if not task:
        otherwise = f" For {other}, pass {reading.flag('task', other)}." * frame[target].dtype.is_numeric()
        reading.tell(f"this is {chosen}, since {target!r} {reason}.{otherwise}")
    origin = converter.origin(target, frame.columns)
    return Training(
        X.filter(kept),
        y,
        chosen,
        roles,
        origin,
        kept.arg_true().cast(pl.Int64).to_numpy().copy(),
        batch.frame,
    )
