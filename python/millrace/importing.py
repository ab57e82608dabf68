"""`millrace dataset import`, on data frames."""

import json
import os
import warnings
from collections.abc import Mapping
from pathlib import Path

from millrace.arrays import Data
from millrace.programs import flags_of, run_millrace
from millrace.scratch import Scratch

SECTIONS = {"nodes", "edges", "targets"}
FILE_KEYS = {"file", "features", "labels", "node_ids", "times", "categories_from"}
FILE_KEYS |= {"train", "valid", "test", "valid_edges", "test_edges"}
# It marks the datasets that a later call replaces unasked.
MARK = ".import_dataset"


def with_files(entry: Mapping[str, Data], scratch: Scratch, name: str = "") -> dict[str, object]:
    def files_of(key: str, value: Data) -> object:
        title = name if key == "file" else f"{name} {key}".strip()
        if key == "features" and isinstance(value, list | tuple):
            return [scratch.file_of(title, each) for each in value]
        return scratch.file_of(title, value)

    given = {key: value for key, value in entry.items() if value is not None}
    return {
        key: files_of(key, value) if key in FILE_KEYS else value for key, value in given.items()
    }


def write_schema(schema: Mapping[str, Data], scratch: Scratch) -> str:
    def entry_of(name: str, entry: Data) -> dict[str, object]:
        return with_files(entry if isinstance(entry, Mapping) else {"file": entry}, scratch, name)

    sections = {
        section: {name: entry_of(name, entry) for name, entry in entries.items()}
        for section, entries in schema.items()
    }
    path = scratch.new_file("the schema", ".yaml")
    # JSON is YAML. Dates and paths become text.
    path.write_text(json.dumps(sections, default=str, ensure_ascii=False, indent=1), "utf-8")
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
        is_schema = isinstance(source, Mapping) and bool(source.keys() & SECTIONS)
        path = write_schema(source, scratch) if is_schema else scratch.file_of("edges", source)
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
