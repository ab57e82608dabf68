"""Checks that dependencies point one way. Run it in the repository's root, on C++ files."""

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

CORE = ("base", "shm", "engine")
PLAIN = (*CORE, "worker", "importers", "predict")
RPC = ("gRPC", "protobuf")

# What a folder may include, besides itself and the libraries that LIBRARIES does not name.
MAY_INCLUDE: dict[str, tuple[str, ...]] = {
    "base": (),
    "shm": ("base",),
    "engine": ("base", "libtorch"),
    "worker": CORE,
    "importers": (*CORE, "Arrow"),
    "predict": (*CORE, "worker", "importers", "Arrow"),
    "services/common": (*PLAIN, *RPC, "Prometheus"),
    "services/*": (*PLAIN, "services/common", *RPC, "Prometheus"),
    "cli": (*PLAIN, "services/common", *RPC),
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
    return "/".join(path.parts[: 2 if path.parts[0] == "services" else 1])


def owner_of(header: str, includer: Path) -> str | None:
    """The folder or the library that the header belongs to, if the rule covers it."""
    for path in (includer.parent / header, Path(header)):
        if path.is_file():
            return folder_of(Path(os.path.relpath(path)))
    return next((name for name, pattern in LIBRARIES.items() if re.match(pattern, header)), None)


def violations(file: Path) -> Iterator[str]:
    folder = folder_of(file)
    if folder in UNCHECKED:
        return
    allowed = MAY_INCLUDE.get(folder, MAY_INCLUDE.get(f"{file.parts[0]}/*"))
    if allowed is None:
        yield f"{file}:1: {folder} has no row in MAY_INCLUDE"
        return
    for number, line in enumerate(file.read_text(encoding="utf-8").split("\n"), 1):
        if not (match := INCLUDE.match(line)):
            continue
        owner = owner_of(match[1], file)
        if owner not in (None, folder, *allowed):
            yield (
                f"{file}:{number}: {folder} may not include {owner} ({match[1]}), "
                f"only {', '.join(('itself', *allowed))}"
            )


if __name__ == "__main__":
    found = [text for name in sys.argv[1:] for text in violations(Path(os.path.relpath(name)))]
    sys.exit("\n".join(found) or 0)
