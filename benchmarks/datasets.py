"""The inputs: made from a seed, or read from the folders given with `--data`."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import platformdirs
from scipy import sparse
from scipy.spatial.transform import Rotation
from sklearn.feature_extraction.text import TfidfVectorizer

from examples.fashion_mnist import DEBIAN_FOLDER
from examples.fashion_mnist import load as load_fashion
from nearkin.search.results import ranks_within

FOLDERS = [DEBIAN_FOLDER]
EMBEDDER = "Xenova/all-MiniLM-L6-v2"


class Data(NamedTuple):
    rows: np.ndarray
    queries: np.ndarray
    labels: np.ndarray


def find(name: str) -> Path:
    for folder in FOLDERS:
        for path in sorted(folder.rglob(name)):
            return path
    raise FileNotFoundError(f"no {name} in any --data folder")


def _split(table: np.ndarray, queries: int, labels: np.ndarray | None = None) -> Data:
    random = np.random.default_rng(0)
    order = random.permutation(table.shape[0])
    labels = random.integers(0, 10, table.shape[0]) if labels is None else labels
    table = table.astype(np.float32)
    return Data(table[order[queries:]], table[order[:queries]], labels[order[queries:]])


def _seeded(draw: Callable[..., np.ndarray]) -> Callable[[int, int, int], Callable[[], Data]]:
    def sized(rows: int, columns: int, queries: int) -> Callable[[], Data]:
        return lambda: _split(draw(np.random.default_rng(1), (rows + queries, columns)), queries)

    return sized


def _one_hot(random: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
    """Categories of ten unevenly common levels."""
    odds = 1 / np.arange(1, 11)
    return np.eye(10)[random.choice(10, (shape[0], shape[1] // 10), p=odds / odds.sum())].reshape(shape)


def _far_clusters(random: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
    """Ten clusters, each a hundredth as wide as the gaps: too fine for 8 bits."""
    return 100 * random.normal(size=(10, shape[1]))[random.integers(0, 10, shape[0])] + random.normal(
        size=shape
    )


def _blobs(random: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
    """A hundred clusters, some thirty times as wide as others."""
    cluster = random.integers(0, 100, shape[0])
    widths = 10 ** random.uniform(-3, -1.5, (100, 1))
    return random.random((100, shape[1]))[cluster] + widths[cluster] * random.normal(size=shape)


uniform = _seeded(lambda random, shape: random.random(shape))
blobs = _seeded(_blobs)
normal = _seeded(lambda random, shape: random.standard_normal(shape, np.float32))
student = _seeded(lambda random, shape: random.standard_t(2, shape))
lognormal = _seeded(lambda random, shape: random.lognormal(0, 1.5, shape))
one_hot = _seeded(_one_hot)
far_clusters = _seeded(_far_clusters)


def table(name: str, queries: int) -> Callable[[], Data]:
    """A table with a `target` column, one-hot encoded and standardised."""

    def load() -> Data:
        frame = pd.read_parquet(find(f"{name}.parquet"))
        values = pd.get_dummies(frame.drop(columns="target")).to_numpy(np.float64)
        return _split(
            (values - values.mean(axis=0)) / values.std(axis=0), queries, pd.factorize(frame.target)[0]
        )

    return load


def bits(rows: int, columns: int, queries: int) -> Callable[[], Data]:
    def load() -> Data:
        values = np.random.default_rng(1).integers(0, 2, (rows + queries, columns), bool)
        return Data(values[:rows], values[rows:], np.zeros(rows, int))

    return load


def own_queries(load: Callable[[], Data]) -> Callable[[], Data]:
    return lambda: (data := load())._replace(queries=data.rows)


def few_queries(load: Callable[[], Data], count: int) -> Callable[[], Data]:
    return lambda: (data := load())._replace(queries=data.queries[:count])


def bunny() -> Data:
    """The Stanford bunny, and the same points in the same order after a slight move, as in registration."""
    (points,) = np.load(find("stanford_bunny.npz")).values()
    turn = Rotation.from_rotvec([0.01, 0.02, 0.01])
    return Data(points, (turn.apply(points) + 0.0005).astype(np.float32), np.zeros(len(points), int))


def places() -> Data:
    frame = pd.read_parquet(find("geonames_cities500.parquet")).sample(frac=1, random_state=0)
    angles = np.radians(frame[["latitude", "longitude"]].to_numpy(np.float64)).copy(order="C")
    return Data(angles[20_000:], angles[:20_000], np.zeros(len(angles) - 20_000, int))


def _sentences() -> list[str]:
    return [
        text for name in ("banking77", "clinc150") for text in pd.read_parquet(find(f"{name}.parquet")).text
    ]


def text(analyzer: str, shortest: int, longest: int) -> Callable[[], Data]:
    """TF-IDF of the n-grams of Banking77 and CLINC150."""
    vectorizer = TfidfVectorizer(analyzer=analyzer, ngram_range=(shortest, longest))
    return lambda: _split(vectorizer.fit_transform(_sentences()), 5000)


def fashion_mnist() -> Data:
    folder = find("train-images-idx3-ubyte.gz").parent
    (rows, labels), (queries, _) = load_fashion(folder, "train"), load_fashion(folder, "t10k")
    return Data(rows.astype(np.float32), queries.astype(np.float32), labels)


def minilm() -> Data:
    """Sentence embeddings of Banking77 and CLINC150, made once and then kept in the user's cache folder."""
    kept = platformdirs.user_cache_path("nearkin-benchmarks", ensure_exists=True) / "minilm.npy"
    if not kept.exists():
        np.save(kept, _embed(_sentences()))
    return _split(np.load(kept), 5000)


def _embed(texts: list[str]) -> np.ndarray:
    from huggingface_hub import hf_hub_download
    from onnxruntime import InferenceSession
    from tokenizers import Tokenizer

    model = InferenceSession(hf_hub_download(EMBEDDER, "onnx/model.onnx"))
    tokenizer = Tokenizer.from_file(hf_hub_download(EMBEDDER, "tokenizer.json"))
    tokenizer.no_padding()
    tokens = [encoding.ids[:64] for encoding in tokenizer.encode_batch(texts)]
    lengths = np.array([len(ids) for ids in tokens])
    means = np.empty((len(texts), 384), np.float32)
    for length in np.unique(lengths):  # Texts of one length need no padding or mask.
        same = np.flatnonzero(lengths == length)
        for batch in np.array_split(same, len(same) // 256 + 1):
            ids = np.array([tokens[number] for number in batch])
            inputs = {
                "input_ids": ids,
                "attention_mask": np.ones_like(ids),
                "token_type_ids": np.zeros_like(ids),
            }
            means[batch] = model.run(None, inputs)[0].mean(axis=1)
    return means / np.linalg.norm(means, axis=1, keepdims=True)


def patches(rows: int, queries: int = 10_000, side: int = 12) -> Callable[[], Data]:
    """Squares cut at random from Fashion-MNIST. The queries come from its test images."""

    def cut(images: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
        windows = np.lib.stride_tricks.sliding_window_view(images.reshape(-1, 28, 28), (side, side), (1, 2))
        return windows[tuple(random.integers(0, windows.shape[:3], (count, 3)).T)].reshape(count, -1)

    def load() -> Data:
        images, random = fashion_mnist(), np.random.default_rng(0)
        return Data(cut(images.rows, rows, random), cut(images.queries, queries, random), np.zeros(rows, int))

    return load


def near_duplicates(rows: int, queries: int, letters: bool) -> Callable[[], Data]:
    """Sets of shingles, of five letters or of three words, as a sparse matrix.

    A text is two random sentences. It comes in twelve versions, each with up to 3% of its letters or 10% of
    its words replaced.
    """

    def load() -> Data:
        random, count = np.random.default_rng(0), rows + queries
        pieces = [[*text.lower()] if letters else text.lower().split() for text in _sentences()]
        tokens = pd.factorize(np.array([token for piece in pieces for token in piece], object))[0]
        sizes = np.array([len(piece) for piece in pieces])
        chosen = random.integers(0, len(pieces), (count // 12 + 1, 2)).repeat(12, axis=0)[:count]
        parts = [
            _shingles(tokens, sizes, own, *((5, 0.03) if letters else (3, 0.1)), random)
            for own in np.array_split(random.permutation(chosen), count // 50_000 + 1)
        ]
        sets = sparse.vstack(parts, "csr")
        return Data(sets[queries:], sets[:queries], np.zeros(rows, int))

    return load


def _shingles(
    tokens: np.ndarray,
    sizes: np.ndarray,
    chosen: np.ndarray,
    span: int,
    most: float,
    random: np.random.Generator,
) -> sparse.csr_array:
    own = sizes[chosen.ravel()]
    text = tokens[(sizes.cumsum() - sizes)[chosen.ravel()].repeat(own) + ranks_within(own)]
    owners = np.arange(len(chosen)).repeat(sizes[chosen].sum(axis=1))
    changed = random.random(len(text)) < random.uniform(0, most, len(chosen))[owners]
    text[changed] = random.choice(tokens, changed.sum())
    windows = np.lib.stride_tricks.sliding_window_view(text, span)
    columns = windows @ (1_000_003 ** np.arange(span)) % 16_777_213
    whole = owners[span - 1 :] == owners[: len(columns)]
    entries = np.ones(whole.sum(), bool), (owners[span - 1 :][whole], columns[whole])
    return sparse.csr_array(entries, shape=(len(chosen), 2**24))
