"""What the benchmarks share: the peers, the graphs, and a way to show figures."""

import json
import statistics
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

HERE = Path(__file__).resolve().parent
PEER_PACKAGES = {
    "graphbolt": "python=3.11 dgl=2.3.0=py311* pytorch=2.3.1=cpu_mkl* torchdata=0.7.1=py311* "
    "scipy pandas pydantic pyyaml numpy<2",
    "pyg": "python=3.11 pyg-lib=0.4 pytorch_geometric=2.7 pytorch=*=cpu_mkl* scipy",
}


def run_json(*command: str | Path, env: Mapping[str, str] | None = None) -> dict[str, Any]:
    done = subprocess.run(command, capture_output=True, text=True, check=False, env=env)
    if done.returncode != 0:
        raise SystemExit(f"{command[0]} failed:\n{done.stderr}")
    result: dict[str, Any] = json.loads(done.stdout[done.stdout.index("{") :])
    return result


def run_peer(
    work: Path, peer: str, dataset: Path, *flags: str, script: str = "peer.py"
) -> dict[str, Any]:
    return run_json(work / peer / "bin/python", HERE / script, peer, dataset, *flags)


def install_peer(work: Path, peer: str, conda: str, packages: str = "") -> None:
    if not (work / peer / "bin/python").exists():
        print(f"installing {peer}", file=sys.stderr)
        create = [conda, "create", "-qy", "-p", str(work / peer), "--override-channels"]
        packages = packages or PEER_PACKAGES[peer]
        subprocess.run([*create, "-c", "conda-forge", *packages.split()], check=True)


def prepare(work: Path, conda: str) -> Path:
    for peer in PEER_PACKAGES:
        install_peer(work, peer, conda)
    return standard_graph(work, conda)


def standard_graph(work: Path, conda: str, scale: float = 1) -> Path:
    graph = work / ("products" if scale == 1 else f"products-{scale}")
    if not (graph / "meta.txt").exists():
        install_peer(work, "graphbolt", conda)
        command = [work / "graphbolt/bin/python", HERE / "make_graph.py", graph]
        subprocess.run([*command, f"--scale={scale}"], check=True, stdout=sys.stderr)
    return graph


def read_meta(folder: Path) -> dict[str, str]:
    return dict(line.split() for line in (folder / "meta.txt").read_text().splitlines())


def wide_graph(graph: Path, bits: int) -> Path:
    """The same graph with 768 random features, as MAG240M has."""
    wide = graph.with_name(f"{graph.name}-768-f{bits}")
    if (wide / "meta.txt").exists():
        return wide
    meta = read_meta(graph)
    wide.mkdir(exist_ok=True)
    for file in graph.glob("*.bin"):
        (wide / file.name).unlink(missing_ok=True)
        if file.name != "feat.bin":
            (wide / file.name).hardlink_to(file)
    random, nodes, at_once = np.random.default_rng(0), int(meta["NUM_NODE"]), 50_000
    with (wide / "feat.bin").open("wb") as out:
        for first in range(0, nodes, at_once):
            rows = random.standard_normal((min(at_once, nodes - first), 768), np.float32)
            rows.astype(f"float{bits}").tofile(out)
    meta |= {"FEAT_DIM": "768", "FEAT_DATA_TYPE": f"F{bits}"}
    (wide / "meta.txt").write_text("".join(f"{key}\t{value}\n" for key, value in meta.items()))
    return wide


def show(name: str, values: list[float], unit: str, digits: int = 0) -> None:
    low, middle, high = (f"{pick(values):,.{digits}f}" for pick in (min, statistics.median, max))
    spread = f"  ({low} to {high})" if len(values) > 1 else ""
    print(f"{name:<58}{middle:>10} {unit}{spread}", flush=True)
