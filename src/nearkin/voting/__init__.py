"""Pure functions from neighbours to weights, votes and means.

`places` says how much of the k places each neighbour fills, `weights` turns that into ballots, and `classes`
and `means` count them. No result depends on the order of tied rows, down to the last bit.
"""
