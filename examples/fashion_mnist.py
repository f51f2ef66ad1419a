"""Classify Fashion-MNIST: python examples/fashion_mnist.py [FOLDER]

FOLDER holds the four `*-ubyte.gz` files of https://github.com/zalandoresearch/fashion-mnist (Xiao, Rasul and
Vollgraf, 2017). On Debian and Ubuntu, `apt install dataset-fashion-mnist` puts them in the default place.
"""

import gzip
import sys
import time
from pathlib import Path

import numpy as np

import nearkin as nk

DEBIAN_FOLDER = Path("/usr/share/datasets/fashion-mnist")


def _read_idx(path: Path) -> np.ndarray:
    raw = gzip.decompress(path.read_bytes())
    shape = np.frombuffer(raw, ">u4", count=raw[3], offset=4)
    return np.frombuffer(raw, np.uint8, offset=4 + shape.nbytes).reshape(shape[0], -1).squeeze()


def load(folder: Path, part: str) -> tuple[np.ndarray, np.ndarray]:
    """The images and labels of the part "train" or "t10k"."""
    return _read_idx(folder / f"{part}-images-idx3-ubyte.gz"), _read_idx(
        folder / f"{part}-labels-idx1-ubyte.gz"
    )


if __name__ == "__main__":
    folder = Path(sys.argv[1]) if len(sys.argv) > 1 else DEBIAN_FOLDER
    try:
        (images, labels), (new_images, truth) = load(folder, "train"), load(folder, "t10k")
    except FileNotFoundError as error:
        sys.exit(f"{error.filename} is missing.\n\n{__doc__}")
    model = nk.KNeighborsClassifier(5, weights="distance")
    model.fit(images[:100], labels[:100]).predict(new_images[:1])  # The first run ever compiles here.

    start = time.perf_counter()
    accuracy = model.fit(images, labels).score(new_images, truth)
    seconds = time.perf_counter() - start
    print(
        f"Classified {len(truth):,} images against {len(labels):,} in {seconds:.2f} s: {accuracy:.2%} right"
    )
