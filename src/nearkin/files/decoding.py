"""Bytes to blocks of whole lines."""

import codecs
import io
import re
from collections.abc import Iterator
from typing import IO

from nearkin.files.options import Reading

BLOCK_BYTES = 2**23
MAX_LINE = 2**26
_SAMPLE_BYTES = 2**16
# What spreadsheets write. Offered more code pages, the detector takes Western text for one of them.
_ENCODINGS = (
    "utf-8",
    "utf-8-sig",
    "utf-16",
    "utf-16-le",
    "utf-16-be",
    "cp1252",
    "cp1251",
    "cp1254",
    "cp932",
    "cp949",
    "gb18030",
)


def _detected(block: bytes, reading: Reading) -> str:
    import chardet  # Slow to import, and most tables are ASCII.

    first = re.search(rb"[^\0-\x7f]|\Z", block)
    start = max(first.start() - 1000, 0) if first else 0
    sample = block[start : start + _SAMPLE_BYTES]
    encoding = chardet.detect(sample, include_encodings=_ENCODINGS, prefer_superset=True)["encoding"]
    if not encoding:
        raise reading.refusal("is not a table: it is not text, a workbook, Parquet or a NumPy array.")
    if not encoding.lower().startswith("utf"):
        word = re.search(r"\w{0,20}[^\0-\x7f]\w{0,20}|\Z", sample.decode(encoding, "replace"))
        reading.tell(
            f"read as {encoding}, which gives {word and word[0]!r}. If that is garbled, name the encoding, "
            f"as in {reading.flag('encoding', 'cp1250')}."
        )
    return encoding


def text_blocks(file: IO[bytes], reading: Reading) -> Iterator[str]:
    """Every line ends in a line feed. The encoding is left open until a byte is not ASCII."""
    encoding, rest, lines = reading.options.encoding, "", 0
    decoder = codecs.getincrementaldecoder(encoding or "ascii")()
    newlines = io.IncrementalNewlineDecoder(None, translate=True)
    while True:
        last = len(block := file.read(BLOCK_BYTES)) < BLOCK_BYTES
        if not encoding and not block.isascii():
            decoder = codecs.getincrementaldecoder(encoding := _detected(block, reading))()
        try:
            text = rest + newlines.decode(decoder.decode(block, last), last)
        except UnicodeDecodeError as error:
            raise reading.refusal(
                f"it is not valid {encoding}. Name the encoding, as in {reading.flag('encoding', 'cp1252')}.",
                [lines + 1 + error.object.count(b"\n", 0, error.start)],
            ) from None
        if not lines:
            text = text.removeprefix("\ufeff")
        whole, end, rest = (text + "\n" * (last and text[-1:] not in ("", "\n"))).rpartition("\n")
        if len(rest) > MAX_LINE:
            raise reading.refusal(f"a line may have {MAX_LINE:,} characters, and this has more.", [lines + 1])
        if end:
            lines += whole.count("\n") + 1
            yield whole + end
        if last:
            return
