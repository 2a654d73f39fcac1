"""Shared parts of the `to_frame` methods. pandas is an optional dependency."""

from importlib.util import find_spec
from typing import Any

import numpy as np
lazy import pandas

from .type_aliases import Indices, Labels


def check_pandas_installed() -> None:
    """Raise `ImportError` with installation instructions if pandas is missing."""
    if not find_spec("pandas"):
        raise ImportError("to_frame requires pandas: pip install pandas")


def build_label_series(labels: Labels, indices: Indices) -> pandas.Series:
    """Return the `labels` at `indices`, keeping each tuple as a single cell."""
    series = pandas.Series(np.fromiter(labels, object, len(labels)), dtype=object)
    if len(set(map(type, labels))) == 1:  # inference would convert None to NaN, and 1 to 1.0
        series = series.infer_objects()
    return series.take(indices).reset_index(drop=True)


def build_label_columns(name: str, labels: Labels, indices: Indices) -> dict[str, pandas.Series]:
    """Return the column `name` of the `labels` at `indices`, or one column per named field."""
    rows: list[Any] = list(labels)
    field_lists = {getattr(label, "_fields", ()) for label in rows}
    if len(field_lists) > 1 or not (field_names := field_lists.pop()):
        return {name: build_label_series(rows, indices)}
    return {
        f"{name}.{field_name}": build_label_series(values, indices)
        for field_name, values in zip(field_names, zip(*rows, strict=True), strict=True)
    }
