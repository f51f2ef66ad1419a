"""Which character separates the fields of a text file."""

import re
import statistics

_SEPARATORS = "\t;|,"  # The later are likelier to be part of a value.
_SAMPLE_CHARACTERS = 8000
_NUMBER = r"-?\d*\.?\d+(?:[eE][-+]?\d+)?"
_SPACED_NUMBERS = re.compile(rf"(?:^|\s){_NUMBER}(?: +{_NUMBER}){{2}}(?:\s|$)")
_FIELD = re.compile(r'"[^"]*"|\S+')
ONE_COLUMN = "\x1f"  # The unit separator, which no text has.


def _are_aligned(lines: list[str], has_tabs: bool) -> bool:
    """Whether runs of spaces part the columns, as in many scientific files."""
    if statistics.mean(bool(_SPACED_NUMBERS.search(line)) for line in lines) >= 0.5:
        return True
    rows = [_FIELD.findall(line) for line in lines[len(lines) > 2 :]]
    return (
        not has_tabs
        and len(set(map(len, rows))) == 1 < len(rows[0])
        and any(re.fullmatch(_NUMBER, field) for field in rows[-1])
    )


def find_separator(lines: list[str]) -> str:
    """From some lines that are not blank. A space stands for any run of spaces and tabs."""
    candidates = [own for own in _SEPARATORS if 2 * sum(own in line for line in lines) >= len(lines)]
    if candidates in ([], ["\t"]) and _are_aligned(lines, bool(candidates)):
        return " "
    candidates = candidates or [own for own in _SEPARATORS if own in lines[0]]
    if len(candidates) < 2:
        return candidates[0] if candidates else ONE_COLUMN
    if len({line.count(candidates[0]) for line in lines}) == 1 < len(lines) and '"' not in "".join(lines):
        return candidates[0]  # The detector can prefer the commas of "Length, cm" and 1,5.
    import clevercsv  # Slow to import, and most files leave no doubt.

    count = max(2, _SAMPLE_CHARACTERS * len(lines) // sum(map(len, lines)))
    sample = "\n".join(line[:_SAMPLE_CHARACTERS] for line in lines[:count]).replace("\0", "")
    dialect = clevercsv.Detector().detect(sample, delimiters=candidates)
    return (dialect and dialect.delimiter) or candidates[0]
