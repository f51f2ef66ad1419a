"""Finds the columns that a user or a model names, however the file spells them."""

from collections.abc import Sequence

from nearkin.files.options import Reading
from nearkin.files.words import name_key
from nearkin.tables.schema import closest

_LISTED = 12


def matched(wanted: Sequence[str], present: Sequence[str]) -> dict[str, str]:
    """The file's name for each wanted one that it has, exactly or with other case and spacing."""
    found = {name: name for name in set(wanted) & set(present)}
    spare: dict[str, str | None] = {}
    for name in present:
        if name not in found:
            spare[name_key(name)] = None if name_key(name) in spare else name
    return found | {
        name: own for name in wanted if name not in found and (own := spare.pop(name_key(name), None))
    }


def listing(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names[:_LISTED])) + f" and {len(names) - _LISTED:,} more" * (
        len(names) > _LISTED
    )


def find_column(name: str, present: Sequence[str], reading: Reading) -> str:
    """By name, by position from 1, or as "first" or "last"."""
    if found := matched([name], present):
        return found[name]
    positions = {"first": 0, "last": -1, "-1": -1} | {str(place + 1): place for place in range(len(present))}
    if name in positions:
        return present[positions[name]]
    hint = closest(name, list(present)) or f" It has {listing(present)}."
    if "," in name and len(matched(name.split(","), present)) > 1:
        hint = " Name one column at a time."
    headless = " With no header, give its position from 1, or 'last'." * (not reading.headed)
    raise reading.refusal(f"has no column {name!r}.{hint}{headless}")
