"""One tree for `kd_tree`, `ball_tree` and `orthtree`.

A node has up to 16 children, whose bounds it stores side by side, so that one vector operation for each
column measures a query against them all. A leaf is up to 64 rows, measured the same way. The kinds differ in
how a node is split (`build`) and in what bounds a child (`bounds`): a box or a ball.

The tree holds rounded images, and like the dense scan uses them only to rule rows out. `walk` keeps the
nearest by that rough measure on a `ladder`, and then has the metric's own distance decide. `scan` is the way
in.
"""
