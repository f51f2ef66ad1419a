"""Scans that meet every row, behind a *screen* that rules out most of a block of 64 in a few vector steps.

`sweep` is the loop. `grid` screens the Minkowski and Hamming distances on bytes, `bits` screens the binary
ones, and `plain` lets every row through.
"""
