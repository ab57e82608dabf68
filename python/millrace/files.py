"""Folders that appear whole or not at all."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def sync(path: Path) -> None:
    if os.name == "nt" and path.is_dir():  # Windows cannot open one.
        return
    descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def new_folder(folder: Path) -> Iterator[Path]:
    """Gives a folder to fill, whose files then go to this one. Refuses one that is not empty."""
    folder = folder.resolve()
    exists = folder.exists()
    if exists and any(folder.iterdir()):
        raise FileExistsError(f"{folder} is not empty. Choose another folder, or remove it.")
    # One that exists may be a mount point, or the current folder, and so cannot be replaced.
    staged = (folder if exists else folder.parent) / f"{folder.name}.partial-{uuid.uuid4().hex[:8]}"
    staged.mkdir(parents=True)
    try:
        yield staged
        files = sorted(staged.iterdir(), key=lambda path: path.name == "meta.txt")
        for path in (*staged.rglob("*"), staged):
            sync(path)
        if exists:
            for path in files:  # It is no dataset until meta.txt is there.
                path.rename(folder / path.name)
        else:
            staged.rename(folder)
        sync(staged.parent)
    finally:
        shutil.rmtree(staged, ignore_errors=True)
