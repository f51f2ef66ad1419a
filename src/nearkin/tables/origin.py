"""What a model remembers of the table that it came from, so that later files are read in the same way."""

import dataclasses


@dataclasses.dataclass(frozen=True)
class Origin:
    """All but the `target` is known only for a model that was fitted on a file."""

    target: str | None = None
    columns: list[str] = dataclasses.field(default_factory=list)  # In the file's order, with the target.
    # Its "decimal", "dates" and "separator".
    habits: dict[str, str] = dataclasses.field(default_factory=dict)
    missing: list[str] = dataclasses.field(default_factory=list)  # The values that were said to be blanks.
    units: dict[str, str] = dataclasses.field(default_factory=dict)  # Of columns that had one in their cells.
