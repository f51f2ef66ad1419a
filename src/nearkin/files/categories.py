"""Reads columns of words, so that one category has one spelling."""

from collections import Counter
from collections.abc import Sequence

import polars as pl

from nearkin.files.options import Reading
from nearkin.files.spellings import Spellings
from nearkin.files.words import Speller, blanks_among, variants
from nearkin.tables.roles import FEW_VALUES, ID_NAME

_MOST_DISTINCT = 0.9


class Categories:
    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._spellers: dict[str, Speller] = {}

    def read(self, spellings: Spellings, role: str | Sequence[str] | None) -> pl.Series:
        """As they are spelled in `role`, if that is a list, or else as they most often are here."""
        if role is not None and not isinstance(role, str):
            if spellings.name not in self._spellers:
                self._spellers[spellings.name] = Speller(role)
            known = map(self._spellers[spellings.name].spell, spellings.cells.to_list())
            return spellings.spread(pl.Series(list(known), dtype=pl.String))
        spellings = spellings.blanked(
            spellings.cells.is_in(list(blanks_among(spellings.cells[:1000].to_list())))
        )
        # Ids can differ by case alone, and in free text it makes no difference.
        unique = len(spellings.cells) > max(_MOST_DISTINCT * len(spellings.codes), FEW_VALUES)
        if self._reading.options.keep_case or unique or role == "text" or ID_NAME.search(spellings.name):
            return spellings.spread(spellings.cells)
        return spellings.spread(self._merged(spellings))

    def _merged(self, spellings: Spellings) -> pl.Series:
        counts: Counter[str] = Counter()
        for word, count in zip(spellings.cells.to_list(), spellings.counts.to_list(), strict=True):
            if word is not None:
                counts[word] += count
        if not (usual := variants(counts)):
            return spellings.cells
        word, more = min(usual), f", and so for {len(usual) - 1:,} more" * (len(usual) > 1)
        self._reading.tell(
            f"in column {spellings.name!r}, read {word[:60]!r} as {usual[word][:60]!r}{more}. To keep them "
            f"apart, pass {self._reading.flag('keep_case')}."
        )
        return spellings.cells.replace(usual)
