"""Lays features out in feat.bin and columns.bin, and describes them, as `dataset import` does."""

import warnings
from dataclasses import dataclass, replace

import numpy as np

from millrace.arrays import Array, Data, array_of, named_columns, require
from millrace.columns import Column, fits_f32, read_column

MOST_NAMED_CATEGORIES = 1000
LONGEST_CATEGORY = 500


@dataclass(frozen=True)
class Features:
    nodes: int
    arrays: dict[str, Array]  # "feat", "columns" or both.
    entries: list[dict[str, object]]  # The manifest's "features".
    raw: bool  # Whether the manifest requires "columns".


def read_features(features: Data) -> Features:
    table = named_columns("features", features)
    columns = [read_matrix(array_of(features))] if table is None else read_table(table)
    blocks = [column for column in columns if column.kind == "block"]
    others = [column for column in columns if column.kind != "block"]
    dtype = "<f2" if all(column.values.dtype == np.float16 for column in columns) else "<f4"
    arrays = {"feat": side_by_side(blocks, dtype)} if blocks else {}
    arrays |= {"columns": side_by_side(others, "<f8")} if others else {}
    raw = bool(others) or bool(np.isnan(arrays["feat"].min()))
    # Import counts only so many values of each category.
    categories = max(sum(column.kind == "category" for column in columns), 1)
    capacity = min(max(2**18 // categories, 2**10), 2**15)
    entries = [describe(column, raw, capacity) for column in columns] if table or raw else []
    if texts := [repr(entry["name"]) for entry in entries if entry.get("kind") == "text"]:
        message = f"no model learns from {', '.join(texts)}, whose values hardly repeat"
        warnings.warn(f"{message}. Bring text as a column of embeddings.", stacklevel=3)
    return Features(len(columns[0].values), arrays, entries, raw)


def read_matrix(matrix: Array) -> Column:
    require(
        matrix.ndim == 2 and matrix.size and matrix.dtype.kind in "biuf",
        f"features is {matrix.shape} of {matrix.dtype}, and must be a data frame, or have a row of "
        "numbers for each node. Make a sparse matrix dense with .toarray().",
    )
    return Column(None, "block", matrix)


def read_table(table: dict[str, Data]) -> list[Column]:
    """Its single values are blocks too, if all are numbers that f32 holds, with none missing."""
    columns = [read_column("features", name, data) for name, data in table.items()]
    lengths = sorted({len(column.values) for column in columns})
    require(len(lengths) == 1, f"features has columns of {lengths[0]:,} and {lengths[-1]:,} rows")
    if all(column.kind == "block" or is_plain(column) for column in columns):
        return [replace(column, kind="block") for column in columns]
    return columns


def is_plain(column: Column) -> bool:
    numeric = column.kind in ("number", "boolean")
    return numeric and not np.isnan(column.values).any() and fits_f32(column.values)


def side_by_side(columns: list[Column], dtype: str) -> Array:
    parts = []
    for column in columns:
        values = column.values.reshape(len(column.values), -1)
        with np.errstate(over="ignore"):
            parts.append(part := values.astype(dtype, copy=False))
        if np.isinf([np.fmin.reduce(part, None), np.fmax.reduce(part, None)]).any():
            row, place = np.argwhere(np.isinf(part))[0]
            raise ValueError(
                f"features has {values[row, place]} at row {row}, column "
                f"{place if column.name is None else repr(column.name)}, which is too large. Give "
                "it a smaller value, or NaN for none."
            )
    return parts[0] if len(parts) == 1 else np.hstack(parts)


def describe(column: Column, raw: bool, capacity: int) -> dict[str, object]:
    entry: dict[str, object] = {"name": column.name}
    if column.kind == "block":
        entry["width"] = column.values.size // len(column.values)
    else:
        entry["kind"] = column.kind
    if raw:
        entry["missing"] = int(np.isnan(column.values).sum())
    return entry | (describe_categories(column, capacity) if column.kind == "category" else {})


def describe_categories(column: Column, capacity: int) -> dict[str, object]:
    """Its commonest values, unless too few cells share theirs for a model to learn from."""
    cells = sum(column.counts)
    counted = [
        (count, spelling)
        for count, spelling in zip(column.counts, column.spellings, strict=True)
        if len(spelling.encode()) <= LONGEST_CATEGORY
    ]
    overflows = len(counted) > capacity
    threshold = 2 * cells // capacity if overflows else 0
    shared = [count for count, _ in counted if count > max(threshold, 1)]
    if overflows:
        is_text = 10 * sum(shared) < cells
    else:
        is_text = cells >= 20 and 2 * sum(shared) < cells and 5 * max(shared, default=0) < cells
    if is_text:
        return {"kind": "text"}
    commonest = sorted((-count, spelling) for count, spelling in counted if count > threshold)
    return {"categories": [spelling for _, spelling in commonest[:MOST_NAMED_CATEGORIES]]}
