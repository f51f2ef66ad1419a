"""Reads a file with a model's schema, a batch at a time."""

import dataclasses
from collections.abc import Iterator
from typing import Any, NamedTuple

import polars as pl

from nearkin.files.batch import Batch, narrowed
from nearkin.files.columns import Converter
from nearkin.files.names import find_column, listing, matched
from nearkin.files.options import Reading
from nearkin.files.source import batches
from nearkin.models.base import TableModel
from nearkin.models.learner import TableLearner
from nearkin.runtime.jit import Array
from nearkin.tables.origin import Origin
from nearkin.tables.schema import MAX_NUMBER, Field, Schema, closest
from nearkin.tasks.units import Units


class Fed(NamedTuple):
    written: Batch
    X: pl.DataFrame  # Under the schema's names.
    sources: dict[str, str]  # The file's name for each of those.
    y: pl.Series | None = None


def check_finite(frame: pl.DataFrame, lines: pl.Series, reading: Reading) -> None:
    """A model would refuse these too, but could not name the line."""
    for column in frame:
        if column.dtype.is_float() and (huge := column.abs() > MAX_NUMBER).any():
            value, found = column.filter(huge)[0], lines.filter(huge).to_list()
            raise reading.refusal(
                f"column {column.name!r} has {value}, and a distance needs numbers below {MAX_NUMBER:g}. "
                f"Pass {reading.skipping(found)}, or {reading.flag('missing', [value])} to read it as a "
                "blank.",
                found,
            )


def with_targets(targets: pl.Series, lines: pl.Series, reading: Reading) -> pl.Series:
    """Marks the rows that have one, and tells of the others."""
    present = targets.is_not_null()
    if blank := lines.filter(~present).to_list():
        count = f"{len(blank):,} row{'s' * (len(blank) > 1)}"
        reading.tell(f"left out {count} with a blank {targets.name!r}: {reading.lines(blank)}.")
    return present


def _role(field: Field) -> Any:
    return field.levels or "category" if field.role in ("category", "ordered") else field.role


def _target_role(labels: Array | None) -> Any:
    if labels is None or not isinstance(labels.tolist()[0], str):
        return "number"
    return labels.tolist()


@dataclasses.dataclass
class Feed:
    path: str
    reading: Reading
    schema: Schema
    origin: Origin = dataclasses.field(default_factory=Origin)
    target: str | None = None  # If it is wanted.
    labels: Array | None = None
    target_range: tuple[float, float] | None = None

    @classmethod
    def of(cls, model: TableLearner[Any], path: str, reading: Reading) -> "Feed":
        return cls(path, reading, model._schema(), model.origin_)

    @classmethod
    def labelled(cls, model: TableModel, path: str, reading: Reading, target: str | None) -> "Feed":
        if not (target := target or model.origin_.target):
            raise ValueError(
                f"The model does not know its target's name. Pass {reading.flag('target', 'COLUMN')}."
            )
        _, roster, labels = model._state().voters
        ends = (roster.targets.values.min(), roster.targets.values.max()) if labels is None else None
        return dataclasses.replace(
            cls.of(model, path, reading), target=target, labels=labels, target_range=ends
        )

    def _by_position(self, present: list[str], target: str | None) -> dict[str, str]:
        names, whole = [field.name for field in self.schema.fields], self.origin.columns
        present = [name for name in present if name != target]
        if not target and len(present) == len(whole):
            return dict(zip(whole, present, strict=True))
        if len(present) != len(names):
            cause = "the model's columns have no names" if self.reading.headed else "it has no header"
            raise self.reading.refusal(
                f"has {len(present):,} columns, but the model takes {len(names):,}: {listing(names)}. "
                f"They are matched by position, since {cause}."
            )
        return dict(zip(names, present, strict=True))

    def _sources(self, present: list[str]) -> tuple[dict[str, str], str | None]:
        """The file's name for each of the model's columns that it has, and for the target."""
        reading, target = self.reading, None
        if self.target and not reading.headed and self.target in self.origin.columns:
            if len(present) != len(self.origin.columns):
                raise reading.refusal(
                    f"has no header and {len(present):,} columns, but with the target {self.target!r} there "
                    f"must be {len(self.origin.columns):,}."
                )
            target = present[self.origin.columns.index(self.target)]
        elif self.target:
            target = find_column(self.target, present, reading)
        elif reading.headed and self.origin.target in present:
            target = self.origin.target
        if not (self.schema.named and reading.headed):
            return self._by_position(present, target), target
        found = matched(
            [field.name for field in self.schema.fields], [own for own in present if own != target]
        )
        for field in self.schema.fields:
            if field.role != "ignore" and field.name not in found:
                spare = [name for name in present if name not in found.values() and name != target]
                hint = closest(field.name, spare) or f" It has {listing(present)}."
                raise reading.refusal(f"has no column {field.name!r}, which the model needs.{hint}")
        return found, target

    def _converted(
        self, batch: Batch, sources: dict[str, str], converter: Converter, units: Units
    ) -> pl.DataFrame:
        roles = {field.name: _role(field) for field in self.schema.fields if field.name in sources}
        if self.target:
            roles[self.target] = _target_role(self.labels)
        frame = pl.DataFrame([batch.frame[sources[name]].alias(name) for name in roles])
        frame = converter.convert(Batch(frame, batch.lines), roles)
        check_finite(frame[[own for own in roles if roles[own] != "ignore"]], batch.lines, self.reading)
        return pl.DataFrame([units.convert(own, converter.units.get(own.name)) for own in frame])

    def _units(self) -> Units:
        known = dict(self.origin.units)
        ranges = {
            field.name: (field.low, field.high) for field in self.schema.fields if field.role == "number"
        }
        if self.target and self.target_range:
            ranges[self.target] = self.target_range
            if self.origin.target in known:
                known[self.target] = known[self.origin.target]
        return Units(known, ranges, self.reading)

    def __iter__(self) -> Iterator[Fed]:
        self.reading.expected = [field.name for field in self.schema.fields] if self.schema.named else []
        converter, units, names = Converter(self.reading, self.origin), self._units(), list[str]()
        for batch in batches(self.path, self.reading):
            if not names:
                names = batch.frame.columns
                sources, target = self._sources(names)
                sources |= {self.target: target} if self.target and target else {}
            batch = self._aligned(batch, names)
            frame = self._converted(batch, sources, converter, units)
            if not self.target:
                yield Fed(batch, frame, sources)
            elif (kept := with_targets(frame[self.target], batch.lines, self.reading)).any():
                y = frame[self.target].filter(kept)
                y = narrowed(y) if self.labels is not None and y.dtype.is_float() else y
                if self.labels is not None and (new := set(y.unique()) - set(self.labels.tolist())):
                    self.reading.tell(f"the model has no class {listing(sorted(map(str, new)))}.", "classes")
                yield Fed(batch.filter(kept), frame.filter(kept)[:, :-1], sources, y)

    def _aligned(self, batch: Batch, names: list[str]) -> Batch:
        """JSON objects need not all have the same keys."""
        if batch.frame.columns == names:
            return batch
        if new := [name for name in batch.frame.columns if name not in names]:
            self.reading.tell(f"passed over {listing(new)}, which the first rows do not have.")
        columns = [
            batch.frame.get_column(name, default=pl.Series(name, [None] * len(batch.lines))) for name in names
        ]
        return Batch(pl.DataFrame(columns), batch.lines)

    def labelled_batches(self) -> Iterator[tuple[pl.DataFrame, Any]]:
        """There is at least one."""
        fed = None
        for fed in self:
            yield fed.X, fed.y
        if fed is None:
            raise self.reading.refusal(f"has no row with a value for {self.target!r}.")

    def labelled_rows(self) -> tuple[pl.DataFrame, pl.Series]:
        frames, targets = zip(*self.labelled_batches(), strict=True)
        return pl.concat(frames, how="vertical_relaxed"), pl.concat(
            [own.to_frame() for own in targets], how="vertical_relaxed"
        ).to_series()
