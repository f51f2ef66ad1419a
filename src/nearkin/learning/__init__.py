"""The distance between rows of a table.

Columns become *channels*, each one number. A *space* maps every channel through a rising broken line to a
coordinate of its own, and can add a few coordinates that mix all the channels. In a plain space the lines
only scale. `learn` bends them, so that near rows have like targets.
"""
