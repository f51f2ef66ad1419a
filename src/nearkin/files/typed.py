"""The formats that name their own columns and types: Parquet, JSON Lines and NumPy's."""

import io
import itertools
import json
import tokenize
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from nearkin.files.batch import Batch, made_up_name
from nearkin.files.options import Reading

BATCH_CELLS = 2**21


def read_parquet(source: Path | bytes) -> Iterator[tuple[Batch, float]]:
    """With the share of the file that is done."""
    table = pl.scan_parquet(source, glob=False, hive_partitioning=False)
    rows, step = (
        table.select(pl.len()).collect().item(),
        BATCH_CELLS // (len(table.collect_schema()) or 1) + 1,
    )
    for first in range(0, rows, step):
        yield Batch.counted(table.slice(first, step).collect(), first + 1), (first + step) / rows


def load_array(source: Path | bytes, reading: Reading) -> Any:
    try:
        array = np.load(io.BytesIO(source)) if isinstance(source, bytes) else np.load(source, "r")
    except (ValueError, TypeError, SyntaxError, OverflowError, MemoryError, tokenize.TokenError) as error:
        raise reading.refusal(f"is damaged, or holds Python objects and not numbers ({error}).") from None
    if array.ndim not in (1, 2) or array.dtype.kind not in "fiub" or not array.size:
        raise reading.refusal(f"must hold rows of numbers, but it is {array.dtype} of shape {array.shape}.")
    return np.atleast_2d(array)


def read_array(source: Path | bytes, reading: Reading) -> Iterator[tuple[Batch, float]]:
    array, reading.headed = load_array(source, reading), False
    names, step = list(map(made_up_name, range(array.shape[1]))), BATCH_CELLS // array.shape[1] + 1
    dtype = (
        np.result_type(array.dtype, np.float32) if array.dtype.kind == "f" else array.dtype.newbyteorder("=")
    )
    for first in range(0, len(array), step):
        frame = pl.DataFrame(np.array(array[first : first + step], dtype, order="F"), names, orient="row")
        yield Batch.counted(frame, first + 1), (first + step) / len(array)


def _objects(texts: list[str], lines: list[int], reading: Reading) -> pl.DataFrame:
    try:
        frame = pl.read_ndjson("\n".join(texts).encode(), infer_schema_length=None)
        if frame.height == len(texts):
            return frame
    except pl.exceptions.PolarsError:
        pass  # polars does not say which line it is, and refuses the NaN that Python writes.
    mended = []
    for line, text in zip(lines, texts, strict=True):
        try:
            value = json.loads(text, parse_constant=lambda name: None if name == "NaN" else name)
        except json.JSONDecodeError as error:
            value = f"{error.msg} at character {error.pos + 1}"
        if not isinstance(value, dict):
            cause = f" ({value})" if isinstance(value, str) else ""
            raise reading.refusal(
                f"it is not one JSON object{cause}. Pass {reading.skipping([line])}.", [line]
            )
        mended.append(json.dumps(value))
    return pl.read_ndjson("\n".join(mended).encode(), infer_schema_length=None)


def read_json(blocks: Iterator[str], reading: Reading) -> Iterator[Batch]:
    """An object on each line, or one list of objects."""
    start, first = next(blocks, ""), 1
    if start.lstrip().startswith("["):
        reading.unit = "record"
        try:
            start = "".join(json.dumps(own) + "\n" for own in json.loads(start + "".join(blocks)))
        except json.JSONDecodeError as error:
            raise reading.refusal(f"is not valid JSON: {error}.") from None
    for block in itertools.chain([start], blocks):
        texts = block.split("\n")[:-1]
        lines = [
            line
            for line, text in enumerate(texts, first)
            if text.strip() and line not in reading.options.skip
        ]
        if lines:
            frame = _objects([texts[line - first] for line in lines], lines, reading)
            if frame.height == 1 and all(own.is_nested() for own in frame.dtypes):
                raise reading.refusal("must have an object for each row, as pandas' orient='records' writes.")
            yield Batch(frame, pl.Series(lines))
        first += len(texts)
