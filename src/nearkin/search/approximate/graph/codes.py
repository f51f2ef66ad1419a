"""Rows rounded to signed bytes, each in whole cache lines, with its scale and size in the last words."""

import numpy as np

from nearkin.metrics import Formula
from nearkin.runtime.arrays import CACHE_LINE, aligned_empty
from nearkin.runtime.jit import Array, Scalar, inline, kernel
from nearkin.runtime.threads import run_pieces
from nearkin.search.approximate.shortcut import Site
from nearkin.search.dense.rounding import UNBOUNDED, Frame, round_image
from nearkin.search.images import image_of, scratch_for
from nearkin.simd.machine import prefetch
from nearkin.simd.product import dot_lines

_LINE_WORDS = CACHE_LINE // 4
_FAR_SCALE = 2.0**50  # Puts a row that cannot be rounded far from all that can.
_PIECE_VALUES = 2**19


def words_for(columns: int) -> int:
    return -(-(-(-columns // 8) * 2 + 2) // _LINE_WORDS) * _LINE_WORDS


@inline
def write_code(image: Array, noise: float, origin: Array, frame: Frame, code: Array) -> None:
    """`code` must be zero between its columns and its last two words."""
    rounded = round_image(image, noise, origin, frame, frame.levels, code, 0)
    scale = rounded.scale if rounded.error < UNBOUNDED else _FAR_SCALE
    code[-2] = np.float32(scale).view(np.int32)
    code[-1] = np.int32(rounded.norm / (scale * scale) + 0.5) if rounded.error < UNBOUNDED else 1


@inline
def scale_of(code: Array) -> Scalar:
    return np.float64(np.int32(code[len(code) - 2]).view(np.float32))


@inline
def take_terms(code: Array) -> tuple[float, float]:
    """Make a scratch code ready to be a probe, and return its scale and its squared length."""
    scale, size = scale_of(code), code[-1]
    code[-2], code[-1] = 0, 0
    return scale, scale * scale * size


@inline
def squared_gap(probe: Array, terms: tuple[float, float], code: Array) -> Scalar:
    """Exactly 0 between equal codes."""
    scale = scale_of(code)
    square = terms[1] + scale * scale * code[len(code) - 1] - 2 * (terms[0] * scale * dot_lines(code, probe))
    return np.float32(max(square, 0.0))


@inline
def fetch(codes: Array, row: int) -> None:
    for byte in range(0, codes.strides[0], CACHE_LINE):
        prefetch(codes, row * codes.strides[0] + byte)


def round_rows(site: Site, origin: Array, frame: Frame) -> Array:
    metric, rows = site.metric, site.rows
    codes = aligned_empty((len(rows), words_for(site.columns)), np.int32)

    def round_piece(first: int, last: int) -> None:
        codes[first:last] = 0
        _round(metric.formula, rows[first:last], origin, frame, codes[first:last], *scratch_for(metric, rows))

    run_pieces("Indexing", len(rows), _PIECE_VALUES // rows.shape[1] + 1, round_piece, site.n_jobs)
    return codes


@kernel
def _round(
    formula: Formula, rows: Array, origin: Array, frame: Frame, codes: Array, values: Array, image: Array
) -> None:
    for row in range(len(rows)):
        noise = image_of(formula, rows[row], values, image)
        write_code(image, noise, origin, frame, codes[row])
