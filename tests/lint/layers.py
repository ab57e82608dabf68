"""Checks that dependencies point one way. Run it in the repository's root, on C++ files."""

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

# From the bottom up. A folder may include itself and those before it, so nothing forms a cycle.
FOLDERS = (
    "base",
    "engine",
    "engine/graph",
    "engine/gpu",
    "engine/tasks",
    "engine/dataset",
    "engine/sampling",
    "engine/features",
    "engine/collective",
    "engine/nn",
    "engine/ranking",
    "importers",
    "shm",
    "job",
    "artifacts",
    "plan",
    "store",
    "worker",
    "report",
    "evaluation",
    "predict",
    "scoring",
    "services/api",
    "services/rpc",
    "services/telemetry",
    "services/state",
    "services/program",
    "services/scorer",
)
# These may include all of those, and not one another.
PROGRAMS = (
    "cli",
    "loader",
    "services/coordinator",
    "services/node",
    "services/predictor",
    "services/sampler",
    "services/trainer",
)
# The only folders that may include these, by the starts of their names.
RESTRICTED = {
    "gRPC": ("services", "cli"),
    "protobuf": ("services", "cli"),
    "Prometheus": ("services/telemetry",),
    "Arrow": ("importers", "predict"),
    "libtorch": ("engine/nn",),
    "importers": ("predict", "scoring", "services", "cli"),
}
# These may include anything, and no other folder may include them.
UNCHECKED = ("tests", "bench")

LIBRARIES = {
    "gRPC": r"grpc(pp|\+\+)?/|.*\.grpc\.pb\.h$",
    "protobuf": r"google/protobuf/|.*\.pb\.h$",
    "Prometheus": r"prometheus/",
    "Arrow": r"(arrow|parquet)/",
    "libtorch": r"(torch|ATen|c10)/",
}
INCLUDE = re.compile(r'\s*#\s*include\s*[<"]([^>"]+)')


def folder_of(path: Path) -> str:
    return "/".join(path.parent.parts[: 2 if path.parts[0] in ("engine", "services") else 1])


def owner_of(header: str, includer: Path) -> str | None:
    """The folder or the library that the header belongs to, if the rule covers it."""
    for path in (includer.parent / header, Path(header)):
        if path.is_file():
            return folder_of(Path(os.path.relpath(path)))
    return next((name for name, pattern in LIBRARIES.items() if re.match(pattern, header)), None)


def may_include(folder: str, owner: str) -> bool:
    if owner in RESTRICTED and owner != folder:
        return folder.startswith(RESTRICTED[owner])
    below = FOLDERS[: FOLDERS.index(folder)] if folder in FOLDERS else FOLDERS
    return owner in (folder, *below)


def violations(file: Path) -> Iterator[str]:
    folder = folder_of(file)
    if folder in UNCHECKED:
        return
    if folder not in FOLDERS + PROGRAMS:
        yield f"{file}:1: {folder} has no line in FOLDERS"
        return
    for number, line in enumerate(file.read_text(encoding="utf-8").split("\n"), 1):
        match = INCLUDE.match(line)
        if match and (owner := owner_of(match[1], file)) and not may_include(folder, owner):
            yield f"{file}:{number}: {folder} may not include {owner} ({match[1]})"


if __name__ == "__main__":
    found = [text for name in sys.argv[1:] for text in violations(Path(os.path.relpath(name)))]
    sys.exit("\n".join(found) or 0)
