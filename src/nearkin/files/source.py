"""Opens a file or standard input, and reads it by what it holds."""

import contextlib
import csv
import gzip
import io
import itertools
import os
import re
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import polars as pl

from nearkin.files.batch import Batch, with_plain_names
from nearkin.files.decoding import text_blocks
from nearkin.files.delimited import read_delimited
from nearkin.files.options import Reading
from nearkin.files.suspects import without_footer
from nearkin.files.typed import load_array, read_array, read_json, read_parquet
from nearkin.runtime.progress import Progress

STDIN = "-"
_GZIP, _PARQUET, _NUMPY, _WORKBOOKS = b"\x1f\x8b", b"PAR1", b"\x93NUMPY", (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_POLARS_ERRORS = pl.exceptions.PolarsError, pl.exceptions.PanicException
_JSON = re.compile(r'\s*(\[\s*)?\{\s*"')


def _by_format(raw: Any, path: Path | None, reading: Reading) -> Iterator[tuple[Batch, float]]:
    """With the share of the file that is done."""
    file: IO[bytes] = raw
    start, size = raw.peek(8), path.stat().st_size if path else 0
    if start.startswith(_GZIP):
        unpacked = gzip.GzipFile(fileobj=raw)
        file, start, path = unpacked, unpacked.peek(8), None  # type: ignore[assignment]
    if start.startswith((_PARQUET, _NUMPY)):
        reading.unit, source = "row", path or file.read()
        batches = read_parquet(source) if start.startswith(_PARQUET) else read_array(source, reading)
        skip = list(reading.options.skip)
        yield from ((own.filter(~own.lines.is_in(skip)) if skip else own, done) for own, done in batches)
        return
    if start.startswith(_WORKBOOKS):
        from nearkin.files.sheets import read_sheet  # Few files need its library.

        reading.unit, reader = "row", read_sheet(file.read(), reading)
    else:
        blocks = text_blocks(file, reading)
        first = next(blocks, "")
        is_json = _JSON.match(first) or re.search(r"(?i)\.(jsonl?|ndjson)(\.gz)?$", reading.name)
        reader = (read_json if is_json else read_delimited)(itertools.chain([first], blocks), reading)
    for batch in reader:
        yield without_footer(batch, reading), raw.tell() / size if size else 0


def batches(path: str | os.PathLike[str], reading: Reading) -> Iterator[Batch]:
    """None is empty, and there is at least one."""
    progress, rows = Progress("Reading"), 0
    try:
        with contextlib.nullcontext(sys.stdin.buffer) if path == STDIN else open(path, "rb") as raw:
            buffered = raw if hasattr(raw, "peek") else io.BufferedReader(raw)  # type: ignore[type-var]
            on_disk = Path(path).absolute() if path != STDIN and Path(path).is_file() else None
            for batch, done in _by_format(buffered, on_disk, reading):
                if batch.frame.height:
                    rows += batch.frame.height
                    yield Batch(with_plain_names(batch.frame), batch.lines)
                if done:
                    progress.show(done)
    except (EOFError, gzip.BadGzipFile, zlib.error, csv.Error, *_POLARS_ERRORS) as error:
        raise reading.refusal(f"is cut short or damaged ({str(error).splitlines()[0]}).") from None
    finally:
        progress.close()
    if not rows:
        raise reading.refusal("has no rows.")


def vectors(path: str, reading: Reading) -> Any:
    """The array in a plain .npy file, which need not go through a frame. None for any other file."""
    if path == STDIN or not Path(path).is_file() or reading.options.skip:
        return None
    with open(path, "rb") as file:
        return load_array(Path(path), reading) if file.read(len(_NUMPY)) == _NUMPY else None


def whole(path: str | os.PathLike[str], reading: Reading) -> Batch:
    frames, lines = zip(*batches(path, reading), strict=True)
    batch = Batch(pl.concat(frames, how="diagonal_relaxed", rechunk=True), pl.concat(lines))
    # Only the sums over all the batches can show a total.
    return without_footer(batch, reading) if frames[1:] and reading.separator else batch
