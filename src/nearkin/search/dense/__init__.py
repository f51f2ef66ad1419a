"""The dense scan: an 8-bit filter with a proven bound, then a float64 check of what is left.

Each row x is rounded to 8 bits at its own scale, giving x', and its rounding error e(x) = |x - x'| is kept.
Queries are rounded likewise. The dot product in |q' - x'| is one of integers, which has no error, and by the
triangle inequality

    |q' - x'| - e(q) - e(x)  <=  |q - x|  <=  |q' - x'| + e(q) + e(x).

The k-th smallest upper bound limits how far a neighbour can be, and a row whose lower bound is past that
limit is ruled out. The few that remain get the metric's own distance, so the filter decides how long a
search takes but never what it returns.

`rounding` makes the codes and `table` holds them, in the cells that `clusters` finds if they pay.
`sweep` is the loop: `visits` tells it which queries need a block, `prime` gives them a first bound, `bounds`
has the inequalities, and `shortlist` decides when to pay for a check. `scan` is the way in.
"""
