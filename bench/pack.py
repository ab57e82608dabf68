"""Pack what a GPU host with only a compiler, CMake, CUDA and a PyTorch wheel lacks.

The libraries come from the build environment. Copy the checkout to that host, with the gpu-pack
folder in it, and run bench/gpu_host.sh there.
"""

import argparse
import json
import os
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

PACK = Path(__file__).resolve().parent.parent / "gpu-pack"
LIMIT_MIB = 50
TYPED_SCALE = 0.02  # Of ogbn-mag. That host cannot import, so the datasets travel.
# The last two because the others were built against a newer C++ runtime than most hosts have.
PACKAGES = [
    "libboost-headers",
    "libhwy",
    "gtest",
    "fmt",
    "nlohmann_json",
    "cli11",
    "libstdcxx",
    "libgcc",
]
# An OpenMP runtime, for one, would come before the wheel's own.
LEFT_OUT = ("libgomp", "libitm", "libquadmath", "libatomic")


def files_of(environment: Path, package: str) -> list[str]:
    for record in environment.glob(f"conda-meta/{package}-[0-9]*.json"):
        names: list[str] = json.loads(record.read_text())["files"]
        return [name for name in names if not Path(name).name.startswith(LEFT_OUT)]
    raise SystemExit(f"error: {environment} has no {package}. Run ./dev build first.")


def add_typed_datasets(archive: tarfile.TarFile) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        script = PACK.parent / "bench/make_typed_graph.py"
        subprocess.run([sys.executable, script, scratch, f"--scale={TYPED_SCALE}"], check=True)
        for name, schema in {"typed": "schema.yaml", "timed": "timed.yaml"}.items():
            command: list[str | Path] = [PACK.parent / "build/bin/millrace", "dataset", "import"]
            command += [Path(scratch, schema), Path(scratch, name), "--feature-dtype=int8"]
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
            archive.add(Path(scratch, name), name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cora", type=Path, required=True, help="Cora, in GNNLab's layout")
    args = parser.parse_args()
    if not (args.cora / "meta.txt").is_file():
        parser.error(f"{args.cora} has no meta.txt")
    environment = Path(os.environ.get("MILLRACE_ENV", PACK.parent / ".conda"))

    PACK.mkdir(exist_ok=True)
    partial = PACK / "pack.partial"
    with tarfile.open(partial, "w:gz", compresslevel=6) as archive:
        for package in PACKAGES:
            for name in files_of(environment, package):
                archive.add(environment / name, name, recursive=False)
        archive.add(args.cora.resolve(), "cora")
        add_typed_datasets(archive)
    size = partial.stat().st_size / 2**20
    if size > LIMIT_MIB:
        partial.unlink()
        raise SystemExit(f"error: the pack takes {size:.0f} MiB, and the limit is {LIMIT_MIB}.")
    print(f"{partial.replace(PACK / 'pack.tar.gz')}: {size:.1f} MiB")


if __name__ == "__main__":
    main()
