"""Search that may miss a neighbour, as often as the user allows.

A `shortcut` is an index that proposes some of the rows, and more of them the greater its effort: `cells`,
`graph` or `hashing`. Whatever it proposes gets the metric's own distance, so only the choice of rows is
approximate. `calibration` finds the least effort that gives the recall asked for, against exact search on a
sample. `planner` decides when to build and calibrate, and when exact search is the better way after all.
"""
