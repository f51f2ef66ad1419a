"""The approximate peers. Each is built in a few ways, and then searched with more and more effort."""

from collections.abc import Callable, Iterator
from functools import partial
from math import isqrt
from typing import Any, NamedTuple

import numpy as np

from nearkin.runtime.cpu import thread_count

K = 10
THREADS = thread_count(None)
EFFORTS = [1, 2, 3, 4, 6, 8, 10, 12, 14, 17, 20, 24, 28, 34, 40, 48, 64, 80, 100, 128, 192, 256]
BEAMS = EFFORTS[EFFORTS.index(K) :]

Search = Callable[[np.ndarray], np.ndarray]


class Built(NamedTuple):
    """`tuned(variant, effort)` gives a search. Each variant makes a curve."""

    tuned: Callable[[Any, Any], Search]
    efforts: list[Any]
    variants: tuple[Any, ...] = (None,)


def hnswlib_graph(rows: np.ndarray, links: int, beam: int) -> Built:
    import hnswlib

    index = hnswlib.Index("l2", rows.shape[1])
    index.init_index(len(rows), links, beam)
    index.add_items(rows, num_threads=THREADS)

    def tuned(_: None, effort: int) -> Search:
        index.set_ef(effort)
        return lambda queries: index.knn_query(queries, K, THREADS if len(queries) > 1 else 1)[0]

    return Built(tuned, BEAMS)


def _faiss(rows: np.ndarray, recipe: str) -> Any:
    import faiss

    index = faiss.index_factory(rows.shape[1], recipe)
    index.train(rows[:: len(rows) // 100_000 + 1])
    index.add(rows)
    return index


def faiss_graph(rows: np.ndarray, codes: str) -> Built:
    index = _faiss(rows, f"HNSW32,{codes}")

    def tuned(_: None, effort: int) -> Search:
        index.hnsw.efSearch = effort
        return lambda queries: index.search(queries, K)[1]

    return Built(tuned, BEAMS)


def faiss_fast_scan(rows: np.ndarray, cells: int, columns_per_code: int) -> Built:
    import faiss

    index = _faiss(rows, f"IVF{cells},PQ{rows.shape[1] // columns_per_code}x4fs,RFlat")

    def tuned(refined: int, effort: int) -> Search:
        index.k_factor, faiss.extract_index_ivf(index).nprobe = refined, effort
        return lambda queries: index.search(queries, K)[1]

    return Built(tuned, EFFORTS[:-3], (2, 4, 10, 30))


def scann_tree(rows: np.ndarray, cells: int) -> Built:
    import scann

    builder = scann.scann_ops_pybind.builder(rows, K, "squared_l2").set_n_training_threads(THREADS)
    builder = builder.tree(cells, 10, training_sample_size=100_000, quantize_centroids=True)
    searcher = builder.score_ah(2).reorder(100).build()
    searcher.set_num_threads(THREADS)

    def tuned(refined: int, effort: int) -> Search:
        return lambda queries: searcher.search_batched_parallel(queries, K, refined, effort)[0]

    return Built(tuned, EFFORTS[:-3], (20, 40, 100, 300))


def _rabitq(index: Any, rows: np.ndarray, efforts: list[int]) -> Built:
    index.add(rows, num_threads=THREADS)
    return Built(lambda _, effort: lambda Q: index.search(Q, K, effort, num_threads=THREADS)[0], efforts)


def rabitq_cells(rows: np.ndarray, cells: int, bits: int) -> Built:
    from rabitqlib import IvfIndex

    return _rabitq(IvfIndex(rows.shape[1], cells, nbits=bits, seed=0), rows, EFFORTS[:-3])


def symphony(rows: np.ndarray, links: int) -> Built:
    from rabitqlib import SymqgIndex

    return _rabitq(SymqgIndex(rows.shape[1], max_degree=links, seed=0), rows, BEAMS)


def builds(rows: np.ndarray) -> Iterator[tuple[str, Callable[[], Built]]]:
    """The first is hnswlib with its defaults. A large input gets fewer builds, since each takes minutes."""
    root, small = isqrt(len(rows)), len(rows) < 200_000
    for links, beam in [(16, 200), (12, 100), (32, 200)][: 3 if small else 1]:
        yield "hnswlib", partial(hnswlib_graph, rows, links, beam)
    for codes in ["SQ8", "Flat"][: 1 + small]:
        yield "FAISS HNSW", partial(faiss_graph, rows, codes)
    for cells in [2 * root, root][: 1 + small]:
        for columns in [2, 4][: 1 + small]:
            yield "FAISS FastScan", partial(faiss_fast_scan, rows, cells, columns)
        yield "ScaNN", partial(scann_tree, rows, cells)
        yield "rabitqlib IVF", partial(rabitq_cells, rows, cells, 7)
    for links in [32, 64][: 1 + small]:
        yield "SymphonyQG", partial(symphony, rows, links)
