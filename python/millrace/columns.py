"""Reads one of a table's columns as numbers of some kind."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from millrace.arrays import Array, Data, array_of, is_categorical, require
from millrace.cells import Cells, category_of, spell
from millrace.hashes import category_codes

LISTS = (list, tuple, np.ndarray)


@dataclass
class Column:
    """A block has a row of numbers for each node, and other kinds one. NaN is a missing value."""

    name: str | None
    kind: str
    values: Array
    # For a category: each value's spelling, and its count of cells.
    spellings: list[str] = field(default_factory=list)
    counts: list[int] = field(default_factory=list)


def read_column(what: str, name: str | None, data: Data) -> Column:
    title = what if name is None else f"the column {name!r} of {what}"
    values = np.fromiter(data, object) if has_lists(data) else array_of(data)
    require(
        values.ndim in (1, 2) and values.size,
        f"{title} is {values.shape}, and needs a value for each node",
    )
    if has_lists(values):
        values = stack_lists(title, values)
    if values.ndim == 2:
        require(values.dtype.kind in "biuf", f"{title} has rows of {values.dtype}, not of numbers")
        return Column(name, "block", values)
    if values.dtype.kind == "M":
        values = values.astype("datetime64[us]") - np.datetime64(0, "s")
        return Column(name, "date", values / np.timedelta64(1, "s"))
    if values.dtype.kind == "m":
        return Column(name, "number", values / np.timedelta64(1, "s"))
    if values.dtype.kind in "biuf" and not is_categorical(data):
        return Column(name, "boolean" if values.dtype == bool else "number", values)
    require(
        values.dtype.kind in "biufOUST", f"{title} is of {values.dtype}. Convert it, or drop it."
    )
    cells = Cells(title, values)
    are_dates = cells.present.any() and not np.isnan(cells.dates[cells.present]).any()
    kind = "category" if is_categorical(data) and not are_dates else cells.kind()
    if kind == "category":
        return read_categories(name, cells)
    return Column(name, kind, (cells.dates if kind == "date" else cells.numbers)[cells.rows])


def has_lists(cells: Data) -> bool:
    is_objects = isinstance(cells, list) or (
        isinstance(cells, np.ndarray) and cells.dtype == object
    )
    return is_objects and any(issubclass(each, LISTS) for each in set(map(type, cells)))


def stack_lists(title: str, cells: Array) -> Array:
    is_list = np.array([isinstance(cell, LISTS) for cell in cells])
    require(not any(map(spell, cells[~is_list])), f"{title} has lists in some rows only")
    try:
        rows: Any = np.array(cells[is_list].tolist(), float)
    except (TypeError, ValueError):
        rows = np.empty(0)
    require(rows.ndim == 2 and rows.size, f"the lists in {title} must be numbers, as many in each")
    values = np.full((len(cells), rows.shape[1]), np.nan)
    values[is_list] = rows
    return values


def read_categories(name: str | None, cells: Cells) -> Column:
    """Spellings with one code are one value, which takes the first of them by its bytes."""
    kept = sorted((category_of(cells.texts[i]), i) for i in np.flatnonzero(cells.kept).tolist())
    spellings, places = [text for text, _ in kept], [place for _, place in kept]
    codes = np.full(len(cells.texts), np.nan)
    codes[places] = category_codes(spellings)
    _, firsts, groups = np.unique(codes[places], return_index=True, return_inverse=True)
    counts = np.bincount(groups, cells.counts[places]).astype(int).tolist()
    return Column(name, "category", codes[cells.rows], [spellings[i] for i in firsts], counts)


def rounds_in_f32(values: Array) -> bool:
    with np.errstate(over="ignore"):
        return not np.array_equal(values.astype("f4"), values, equal_nan=True)


def loses_spread_in_f32(values: Array) -> bool:
    """Whether rounding may move one of them by over 1/10,000 of their spread."""
    least, most = float(np.fmin.reduce(values)), float(np.fmax.reduce(values))
    error = max(max(most, -least) * 2.0**-24, 2.0**-150)
    return 0 < (most - least) * 1e-4 < error and rounds_in_f32(values)


def fits_f32(values: Array) -> bool:
    is_large = max(float(values.max()), -float(values.min())) > 2**24
    return not loses_spread_in_f32(values) and not (is_large and rounds_in_f32(values))
