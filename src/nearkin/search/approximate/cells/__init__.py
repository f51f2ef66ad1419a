"""Approximate `kmeans`: the dense scan, over only the cells nearest to each query.

`training` sorts the rows into cells, `routing` chooses each query's cells, and `scan` visits them in turn.
"""
