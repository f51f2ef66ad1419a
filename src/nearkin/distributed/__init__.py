"""Search and votes over the workers of a Dask cluster. It needs the `dask` extra.

`placing` makes a `shard` on each worker from the `parts` of a table. `rounds` sends each batch of queries to
one shard and then, with the bounds that it found, to the others, and joins their `findings`.
"""

try:
    import distributed  # noqa: F401
except ImportError as error:
    raise ImportError("nearkin.distributed needs Dask: install nearkin's `dask` extra.") from error

from nearkin.distributed.estimators import ShardedClassifier, ShardedRegressor
from nearkin.distributed.index import ShardedIndex
from nearkin.distributed.mapping import predict

__all__ = ["ShardedClassifier", "ShardedIndex", "ShardedRegressor", "predict"]
