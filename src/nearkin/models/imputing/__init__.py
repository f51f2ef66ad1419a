"""Fills the blanks of a mixed table from similar rows, with a distance of its own for each column."""
