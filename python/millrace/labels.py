"""Reads the nodes' classes, or their targets."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, TypeAlias, get_args

import numpy as np

from millrace.arrays import Array, Data, array_of, named_columns, require
from millrace.cells import BLANK, PADDED, Cells, category_of
from millrace.columns import loses_spread_in_f32, read_column

Task: TypeAlias = Literal["classification", "multilabel", "regression"]
MOST_CLASSES = 2**20


@dataclass(frozen=True)
class Labels:
    names: list[str]
    classes: Array  # For each node, -1 if it is unlabelled. With targets, the others are all 0.
    arrays: dict[str, Array] = field(default_factory=dict)
    offsets: list[float] = field(default_factory=list)


def read_labels(labels: Data, task: Task, class_names: Sequence[str], nodes: int) -> Labels:
    require(task in get_args(Task), f"there is no task {task!r}")
    names = names_in(class_names)
    if labels is None:
        return Labels(names, np.zeros(nodes, int))
    table = named_columns("labels", labels)
    if task == "classification":
        parts = [array_of(data) for data in (table.values() if table else [labels])]
    else:
        pairs = table.items() if table else [(None, labels)]
        columns = [read_column("labels", name, data) for name, data in pairs]
        for column in columns:
            title = "labels" if column.name is None else f"the column {column.name!r} of labels"
            require(column.kind not in ("category", "date"), f"for {task}, {title} must be numbers")
        parts = [column.values for column in columns]
    for part in parts:
        require(part.shape[:1] == (nodes,), f"labels is {part.shape}, for {nodes:,} nodes")
    values = np.hstack([part.reshape(nodes, -1) for part in parts])
    if task == "classification":
        return read_classes(values, names)
    own_names = list(table) if table and len(table) == values.shape[1] else []
    return read_targets(values.astype(float), names or own_names, task)


def names_in(given: Sequence[str]) -> list[str]:
    require(not isinstance(given, dict | set), "class_names must be a list, in the classes' order")
    names = [given] if isinstance(given, str) else [str(name) for name in given]
    require(len(set(names)) == len(names), "class_names has a name twice")
    return names


def read_classes(labels: Array, names: list[str]) -> Labels:
    require(
        labels.shape[1] == 1,
        f"labels has {labels.shape[1]} values a node. If they are one-hot, pass labels.argmax(1). "
        'Otherwise pass task="multilabel" or task="regression".',
    )
    values = labels[:, 0]
    if values.dtype.kind not in "biuf":
        values, names = number_classes(Cells("labels", values), names)
    has_minus_one = (values == -1).any()
    values = np.nan_to_num(values.astype(float), nan=-1, posinf=0.5, neginf=0.5)
    require((values % 1 == 0).all(), 'labels has fractions. For values, pass task="regression".')
    known = np.unique(values)
    are_signs = has_minus_one and len(known) == 2
    require(
        known[0] >= -1 and not are_signs,
        "labels has negative classes, and -1 means no label. Number the classes from 0.",
    )
    classes, labelled = np.count_nonzero(known >= 0), np.count_nonzero(values >= 0)
    require(
        labelled < 10 or 4 * classes <= 3 * labelled,
        f"labels has {classes:,} classes for {labelled:,} nodes, so hardly any could be both "
        'learnt and tested. Are they ids? If they are amounts, pass task="regression".',
    )
    most = len(names) or MOST_CLASSES
    require(known[-1] < most, f"labels has class {known[-1]:.0f}, and there can be {most:,}")
    names = names or [str(number) for number in range(int(known[-1]) + 1)]
    return Labels(names, values.astype("<i8"), {"label": values.astype("<i8")})


def number_classes(cells: Cells, names: list[str]) -> tuple[Array, list[str]]:
    """Words are numbered in the order of `names`, or else of their bytes. Numbers stay."""
    texts = [category_of(text) for text in cells.texts]
    found = set(texts) - {""}
    if not found <= set(names):
        if not (np.isnan(cells.numbers) | cells.where(PADDED.match))[cells.present].any():
            return cells.numbers[cells.rows], names
        for text in sorted(found - set(names)):
            require(not names, f"labels has {text!r}, which class_names lacks")
            require(
                not BLANK.fullmatch(text),
                f"labels has {text!r}. If that means no label, replace it with None. If it is a "
                "class, list the classes in class_names.",
            )
        names = sorted(found)
    numbers = {name: number for number, name in enumerate(names)}
    return np.array([numbers.get(text, np.nan) for text in texts])[cells.rows], names


def read_targets(values: Array, names: list[str], task: Task) -> Labels:
    known = values[~np.isnan(values)]
    if task == "multilabel":
        require(np.isin(known, (0, 1)).all(), "each of labels must be 0 or 1, or NaN for none")
    require(
        (abs(known) <= np.finfo("f4").max).all(), "each of labels must be finite, or NaN for none"
    )
    names = names or [str(number) for number in range(values.shape[1])]
    require(
        len(names) == values.shape[1], f"there are {len(names)} names for {values.shape} labels"
    )
    offsets = [float(np.nanmin(each)) if loses_spread_in_f32(each) else 0.0 for each in values.T]
    classes = np.where(np.isnan(values).all(axis=1), -1, 0)
    targets = (values - offsets).astype("<f4")
    return Labels(names, classes, {"targets": targets}, offsets if any(offsets) else [])
