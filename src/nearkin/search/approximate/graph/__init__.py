"""`graph`: each row links to a few near ones in different directions, and a query walks to its neighbours.

The walk compares the 8-bit `codes` of rows, which are a quarter of the memory that float32 would be, and only
the rows that it ends with are measured. `build` links the rows, `walk` follows the links, and `scan` is the
way in.
"""
