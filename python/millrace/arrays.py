"""Makes NumPy arrays of tensors, lists and data frames, without importing their libraries."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
# A pandas, Polars or Arrow table or column, or anything that NumPy takes.
Data: TypeAlias = Any


def require(condition: object, complaint: str) -> None:
    if not condition:
        raise ValueError(complaint)


@contextmanager
def errors_in(place: str) -> Iterator[None]:
    """Has each complaint say where it arose."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"in {place}, {error}") from None


def is_pandas(value: object) -> bool:
    return hasattr(value, "iloc")


def array_of(value: Data) -> Array:
    """What is missing becomes NaN, NaT or None. Times with a zone are put in UTC."""
    if is_pandas(value):
        return array_of_series(value) if value.ndim == 1 else np.asarray(value)
    if hasattr(value, "detach"):
        value = value.detach().cpu().to_dense().numpy()
    if isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):
        numeric = value.dtype.kind in "biuf"
        return np.asarray(np.ma.filled(value.astype(float if numeric else object), np.nan))
    if hasattr(
        getattr(value, "type", None), "index_type"
    ):  # Arrow's dictionaries lose their nulls.
        value = value.cast(value.type.value_type)
    array = np.asarray(sorted(value) if isinstance(value, set) else value)
    # NumPy would spell a list's NaN as a word.
    return np.array(value, object) if isinstance(value, list) and array.dtype.kind == "U" else array


def array_of_series(series: Data) -> Array:
    dtype = series.dtype
    if isinstance(dtype, np.dtype):
        return np.asarray(series)
    if hasattr(dtype, "pyarrow_dtype"):
        return array_of(series.array.__arrow_array__())
    if dtype.kind in "biuf" and not series.hasnans:
        return np.asarray(series.to_numpy(getattr(dtype, "numpy_dtype", None)))
    if dtype.kind in "iuf":
        return np.asarray(series.to_numpy(float, na_value=np.nan))
    if dtype.kind == "M":
        return np.asarray(series.to_numpy("datetime64[us]", na_value=np.datetime64("NaT", "us")))
    return np.asarray(series.astype(object).to_numpy(object, na_value=None))


def is_categorical(column: Data) -> bool:
    dtype = getattr(column, "dtype", getattr(column, "type", ""))
    return str(dtype).lower().startswith(("categor", "enum", "dictionary"))


def named_columns(what: str, table: Data) -> dict[str, Data] | None:
    """The columns of a data frame, a mapping or a structured array. None for anything else."""
    if isinstance(table, Mapping) or (is_pandas(table) and table.ndim == 2):
        pairs = list(table.items())
    elif hasattr(table, "column_names"):
        pairs = list(zip(table.column_names, table.columns, strict=True))
    elif hasattr(table, "columns"):
        pairs = [(name, table[name]) for name in table.columns]
    elif isinstance(table, np.ndarray) and table.dtype.names:
        pairs = [(name, table[name]) for name in table.dtype.names]
    else:
        return None
    columns = {}
    for name, column in pairs:
        key = str(name).strip()
        require(key, f"{what} has a column without a name. Name it, or drop it.")
        require(key not in columns, f"{what} has two columns named {key!r}. Rename or drop one.")
        columns[key] = column
    require(columns, f"{what} has no columns")
    return columns


def check_ids(name: str, ids: Array, nodes: int) -> Array:
    require(ids.size == 0 or ids.dtype.kind in "iu", f"{name} must be integers, not {ids.dtype}")
    if ids.size and (ids.min() < 0 or ids.max() >= nodes):
        raise ValueError(
            f"{name} has ids from {ids.min()} to {ids.max()}, and the {nodes:,} nodes "
            "are numbered from 0. For ids of your own, use `millrace dataset import`."
        )
    return ids.astype(np.int64)


def check_indexes(per_node: Mapping[str, Data], edges: Array) -> None:
    """Rows go by their position. Refuses pandas' indexes where they say otherwise."""
    indexes = {name: value.index for name, value in per_node.items() if is_pandas(value)}
    for name, index in indexes.items():
        first, reference = next(iter(indexes.items()))
        require(
            index.equals(reference) or not index.isin(reference).all(),
            f"{name} has its rows in another order than {first}, going by their indexes. Pass "
            f"{name}.loc[{first}.index].",
        )
        if index.dtype.kind in "iu" and not np.array_equal(index, np.arange(len(index))):
            require(
                not (edges.size and np.isin(edges, index).all()),
                f"the index of {name} is not 0, 1, 2 and so on, and edges could refer to it or to "
                f"the rows' positions. If it is the index, pass {name}.sort_index(), with no gap "
                f"in it. If it is the positions, pass {name}.reset_index(drop=True).",
            )
