"""Finds neighbours. `Index` is the way in.

An index walks its rows and offers the ones it cannot rule out to a collector, which keeps the best and
answers with a bound. `batches` cuts a call into tasks that each do this for a few hundred queries.
"""
