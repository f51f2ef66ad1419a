"""When two spellings are one word."""

import contextlib
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence

import polars as pl

from nearkin.tables.values import TRUTHS

SPACES = " \t\n\r\0\x1a\xa0\u2009\u200b\u202f\u3000\ufeff"
# "None" and "-" are often real categories, and "Na" and "Nan" are names.
BLANKS = frozenset(["?", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "null", "NULL", "\\N"])
_INITIALS = ({"m", "f"}, {"y", "n"}, {"t", "f"})
_RARE = 0.1


def tidy(cells: pl.Series) -> pl.Series:
    """Trimmed, with composed accents and plain spaces, and without the apostrophe that stops a formula."""
    cells = cells.str.strip_chars(SPACES).str.normalize("NFC").str.replace_all("[\xa0\u2009\u202f]", " ")
    return cells.str.replace(r"^'([-+=@])", "$1").replace("", None)


def tidy_name(name: str) -> str:
    return re.sub(r"^'(?=[-+=@])", "", " ".join(unicodedata.normalize("NFC", name).split()))


def _key(word: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", word).casefold().split()).removesuffix(".")


def name_key(name: str) -> str:
    """The same for `bill_length`, `Bill Length` and `bill.length`."""
    return re.sub(r"[\s_.-]+", "", _key(name)) or name


def blanks_among(words: Sequence[str | None]) -> frozenset[str]:
    """Among codes of two capitals, NA is Namibia or North America."""
    others = [word for word in words[:1000] if word and word not in BLANKS]
    coded = len(others) > 2 and all(len(word) == 2 and word.isalpha() and word.isupper() for word in others)
    return BLANKS - {"NA"} if coded else BLANKS


def variants(counts: dict[str, int]) -> dict[str, str]:
    """The commonest spelling of each word that also comes in another case or with a full stop."""
    groups = defaultdict(list)
    for word in sorted(counts, key=lambda word: (-counts[word], word)):
        groups[_key(word)].append(word)
    # In short codes, such as letters and genotypes, case has a meaning unless it is a rare slip.
    coded = all(len(key) <= 2 for key in groups) and not any(groups.keys() <= pair for pair in _INITIALS)
    return {
        word: usual
        for usual, *others in groups.values()
        for word in others
        if not coded or counts[word] <= _RARE * counts[usual]
    }


class Speller:
    """Spells words as a model's categories or classes do."""

    def __init__(self, levels: Sequence[str]) -> None:
        self._levels = set(levels)
        self._by_key: dict[object, str | None] = {}
        for level in levels:
            key = self._value(level)
            self._by_key[key] = None if key in self._by_key else level

    @staticmethod
    def _value(word: str) -> object:
        """A spreadsheet turns 007 into 7, and a blank in the column turns that into 7.0. True is 1."""
        with contextlib.suppress(ValueError):
            if re.fullmatch(r"-?[\d.]{1,15}", word):
                return float(word)
        return TRUTHS.get(_key(word), _key(word))

    def spell(self, word: str | None) -> str | None:
        if word is None or word in self._levels:
            return word
        return None if word in BLANKS else self._by_key.get(self._value(word)) or word
