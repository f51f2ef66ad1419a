"""Applies one small model to each part of a large Dask frame or array."""

from typing import Any

import dask
import dask.array as da
import numpy as np
import pandas as pd


def _answer(rows: Any, model: Any, method: str, options: dict[str, Any]) -> Any:
    answer = getattr(model, method)(rows, **options)
    if not isinstance(answer, np.ndarray | pd.DataFrame) or len(answer) != len(rows):
        raise ValueError(f"{method} does not give an array or a frame with one line for each row.")
    return answer


def _on_block(block: Any, model: Any, method: str, options: dict[str, Any], empty: Any = None) -> Any:
    return np.asarray(_answer(block, model, method, options)) if len(block) else empty


def _on_partition(part: Any, model: Any, method: str, options: dict[str, Any], empty: Any = None) -> Any:
    if not len(part):
        return empty
    if isinstance(answer := _answer(part, model, method, options), pd.DataFrame):
        return answer.set_axis(part.index)
    if answer.ndim == 1:
        return pd.Series(answer, part.index, name="prediction" if method == "predict" else method)
    return pd.DataFrame(answer, part.index, model.classes_ if method == "predict_proba" else None)


def _first_row(parts: Any) -> Any:
    """It is computed at once, to learn the type of the answer."""
    for part in parts:
        if len(rows := part.compute()[:1]):
            return rows
    raise ValueError("X has no rows.")


def predict(model: Any, X: Any, method: str = "predict", **options: Any) -> Any:
    """A lazy Dask series, frame or array of what a fitted model gives for each row of `X`.

    Each worker gets one copy of the model, and the rows stay where they are.

    Parameters
    ----------
    model : any fitted estimator of nearkin's that is not sharded
    X : Dask frame or array
    method : str, default="predict"
        Any that gives a line for each row, such as "predict_proba", "predict_frame" or "outlier_scores".
    **options
        For the method.
    """
    if not dask.is_dask_collection(X):
        raise TypeError(f"X must be a Dask frame or array. For a local table, call model.{method} itself.")
    shared = dask.delayed(model, traverse=False)
    if isinstance(X, da.Array):
        X = X.rechunk({1: -1})
        empty = _on_block(_first_row(X.blocks), model, method, options)[:0]
        shape = {"drop_axis": 1} if empty.ndim == 1 else {"chunks": (X.chunks[0], empty.shape[1:])}
        return da.map_blocks(_on_block, X, shared, method, options, empty=empty, meta=empty, **shape)
    empty = _on_partition(_first_row(X.partitions), model, method, options).iloc[:0]
    return X.map_partitions(_on_partition, shared, method, options, empty=empty, meta=empty)
