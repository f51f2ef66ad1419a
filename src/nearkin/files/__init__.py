"""People's files to frames, and frames to files.

A format's reader gives batches of cells as they were written, with their line numbers. `layout` tells the
header and the data from the rest, and `columns` turns the cells into numbers, dates and words.
"""
