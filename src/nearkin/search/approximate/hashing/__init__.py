"""`lsh`: hash tables in which near rows are likely to share a bucket.

One of the `families` gives each row a key for each table. A key is a string of *digits*, each of which is the
likelier to agree between two rows the nearer they are. Each table is sorted by key, so a bucket can be any
prefix of digits, and calibration picks the length. `lookup` reads the buckets, and `scan` is the way in.
"""
