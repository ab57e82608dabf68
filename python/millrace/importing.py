"""`millrace dataset import`, on data frames."""

import json
import os
import re
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

from millrace.arrays import Data, is_pandas, require
from millrace.programs import flags_of, run_millrace
from millrace.scratch import Scratch, is_table

FILE_KEYS = {"file", "features", "labels", "node_ids", "times", "categories_from"}
FILE_KEYS |= {"train", "valid", "test", "valid_edges", "test_edges"}
YES_OR_NO = ("header", "node_header")
# It marks the datasets that a later call replaces unasked.
MARK = ".import_dataset"


def with_files(entry: Mapping[str, Data], scratch: Scratch, name: str = "") -> dict[str, object]:
    def files_of(key: str, value: Data) -> object:
        title = name if key == "file" else f"{name} {key}".strip()
        if key == "features" and isinstance(value, list | tuple):
            return [scratch.file_of(title, each) for each in value]
        return scratch.file_of(title, value)

    check_row_order(entry)
    given = {key: value for key, value in entry.items() if value is not None}
    given |= {
        key: "yes" if given[key] else "no" for key in YES_OR_NO if type(given.get(key)) is bool
    }
    at = given.get("at")
    files = FILE_KEYS | ({"at"} if isinstance(at, str | os.PathLike) or is_table(at) else set())
    return {key: files_of(key, value) if key in files else value for key, value in given.items()}


def plain(value: object) -> object:
    """For what JSON lacks."""
    if isinstance(value, Iterable):
        return list(value)
    is_number = isinstance(value, np.number | np.bool_)
    return np.asarray(value).item() if is_number else str(value)


def check_row_order(files: Mapping[str, Data]) -> None:
    """Frames without ids go by their rows' positions, so an index must not say otherwise."""
    features = files.get("features")
    frames = [
        *(features if isinstance(features, list | tuple) else [features]),
        files.get("labels"),
    ]
    for frame in filter(is_pandas, frames):
        index, names = frame.index, [frame.name] if frame.ndim == 1 else list(frame.columns)
        has_ids = any(index.names) or files.get("id_column") in names
        has_ids = has_ids or any(
            re.search(r"(?i:(^|[\W_])id$|^node$)|[a-z]Id$", str(n)) for n in names
        )
        require(
            has_ids
            or files.get("node_ids") is not None
            or np.array_equal(index, range(len(index))),
            f"the frame of the columns {names[:5]} has an index other than 0, 1, 2 and so on. If "
            'that holds the ids, name it: .rename_axis("id"). If the rows\' positions or a column '
            "do, pass .reset_index(drop=True).",
        )


def is_schema(source: Data) -> bool:
    """And not a dict of columns, such as "sources" and "targets"."""
    if not isinstance(source, Mapping) or not source.keys() & {"nodes", "edges"}:
        return False
    for section, entries in source.items():
        require(isinstance(entries, Mapping), f"a schema's {section} must be a dict, by name")
    return True


def write_schema(schema: Mapping[str, Data], scratch: Scratch) -> str:
    def entry_of(name: str, entry: Data) -> dict[str, object]:
        return with_files(entry if isinstance(entry, Mapping) else {"file": entry}, scratch, name)

    for entry in schema.get("nodes", {}).values():
        keys = entry if isinstance(entry, Mapping) else {"file": entry}
        check_row_order({**keys, "features": keys.get("file")})

    sections = {
        section: {name: entry_of(name, entry) for name, entry in entries.items()}
        for section, entries in schema.items()
    }
    path = scratch.new_file("the schema", ".yaml")
    # JSON is YAML.
    path.write_text(json.dumps(sections, default=plain, ensure_ascii=False, indent=1), "utf-8")
    return str(path)


def import_dataset(
    source: Data,
    out: str | os.PathLike[str],
    *,
    overwrite: bool | None = None,
    quiet: bool = False,
    **options: Data,
) -> Path:
    """Makes a dataset in `out`, prints what it decided, and returns the full path.

    `source` is a table of edges, a path, or a schema as a dict. The options are the flags of
    `millrace dataset import`, as in `label_column="fraud"`. Wherever those or a schema name a file,
    a data frame or an array may stand. Unless `overwrite` is given, it replaces only a dataset that
    it made itself.
    """
    folder = Path(out).resolve()
    with Scratch() as scratch:
        path = (
            write_schema(source, scratch) if is_schema(source) else scratch.file_of("edges", source)
        )
        flags = with_files(options, scratch)
        features = flags.pop("features", [])
        flags["overwrite"] = (folder / MARK).exists() if overwrite is None else overwrite
        words = [
            f"--features={each}"
            for each in (features if isinstance(features, list) else [features])
        ]
        words += flags_of({key: value for key, value in flags.items() if value is not False})
        lines: list[str] = []
        found = run_millrace(
            ["dataset", "import", path, folder, *words], lines.append, scratch.for_user
        )
    (folder / MARK).touch()
    if not quiet:
        print(scratch.for_user("".join(lines)), end="")
    for warning in found:
        warnings.warn(warning, stacklevel=2)
    return folder
