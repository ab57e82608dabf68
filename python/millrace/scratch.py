"""Hands tables and arrays that are in memory to the `millrace` command, as files."""

import os
import re
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Self

import numpy as np

from millrace.arrays import Data, array_of, is_pandas
from millrace.programs import in_keywords


def is_table(value: Data) -> bool:
    return is_pandas(value) or isinstance(value, Mapping) or hasattr(value, "__arrow_c_stream__")


def arrow_table(value: Data) -> Data:
    """A pandas index is a column if it has a name, and is dropped otherwise."""
    import pyarrow

    if not is_pandas(value):
        return pyarrow.table(value.to_frame() if hasattr(value, "to_frame") else value)
    frame = value.to_frame(value.name or "value") if value.ndim == 1 else value
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    frame = frame.reset_index(named) if named else frame
    return pyarrow.Table.from_pandas(frame.rename(columns=str), preserve_index=False)


class Scratch:
    """A temporary folder."""

    def __init__(self) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="millrace-")
        self.folder = Path(self._folder.name).resolve()
        self.names: dict[str, str] = {}
        self._written: list[tuple[Data, str]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._folder.cleanup()

    def for_user(self, message: str) -> str:
        """With the caller's names in place of these files' paths."""
        for path, name in self.names.items():
            message = message.replace(path, name)
        return in_keywords(message)

    def new_file(self, name: str, ending: str) -> Path:
        path = self.folder / str(len(self.names)) / (re.sub(r"\W", "_", name)[:100] + ending)
        path.parent.mkdir()
        self.names[str(path)] = name
        return path

    def file_of(self, name: str, value: Data) -> str:
        """The full path of a file that holds `value`, which may be a path already."""
        if isinstance(value, str | os.PathLike):
            return os.path.abspath(value)
        if not any(value is earlier for earlier, _ in self._written):
            self._written.append((value, self._write(name, value)))
        return next(path for earlier, path in self._written if value is earlier)

    def _write(self, name: str, value: Data) -> str:
        import pyarrow.parquet

        if not is_table(value):
            array = array_of(value)
            if array.dtype.kind in "biuf":
                np.save(path := self.new_file(name, ".npy"), array)
                return str(path)
            is_pairs = array.ndim == 2 and array.shape[1] == 2
            value = (
                dict(zip(("source", "target"), array.T, strict=True)) if is_pairs else {"id": array}
            )
        try:
            table = arrow_table(value)
        except pyarrow.ArrowException as error:
            advice = "Give each column one type, as .astype(str) does."
            raise ValueError(f"{name} cannot be read as a table: {error}. {advice}") from None
        path = self.new_file(name, ".parquet")
        pyarrow.parquet.write_table(table, path)  # type: ignore[no-untyped-call]
        return str(path)
