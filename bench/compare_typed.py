"""Time the typed step in Millrace, DGL GraphBolt and PyG in one run, and compare their memory.

The step is the standard one with a fanout of 10 10 for each relation, on a graph with ogbn-mag's
shape. With --timed, a paper sees only the most recent papers before it, which of the peers only PyG
can do. The first run installs the peers and writes that graph.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from cases import Case, Runs, run_round, show_edges, show_ratios, show_stages
from make_typed_graph import EDGES
from standard_step import BUILD, MILLRACE, STANDARD
from tools import HERE, PEER_PACKAGES, install_peer, read_meta, run_json, run_peer, show

TYPED = STANDARD.replace("--fanout 10 10 10", "--fanout 10 10")
SCRIPT = "typed_peer.py"


def check_edges(graph: Path, dataset: Path) -> None:
    """The peers keep every edge, duplicates and self-loops too, and give each a reverse."""
    theirs = {}
    for name in EDGES:
        theirs[name] = theirs[f"rev_{name}"] = np.load(graph / f"{name}.npy", "r").shape[1]
    relations = json.loads((dataset / "manifest.json").read_text())["relations"]
    ours = {
        relation["name"]: int(read_meta(dataset / f"relations/{place}")["NUM_EDGE"])
        for place, relation in enumerate(relations)
    }
    if ours != theirs:
        raise SystemExit(f"import stored the edges {ours}, and the peers have {theirs}")


def compare_peaks(work: Path, graph: Path, case: Case, runs: Runs) -> None:
    """The ratio takes the peers with the stock allocator too, since that can make them smaller."""
    ours = [run["peak_mib"] for run in runs["millrace"]]
    show("memory while training, millrace", [run["memory_mib"] for run in runs["millrace"]], "MiB")
    show("peak memory, millrace", ours, "MiB")
    peaks = {}
    for peer in case.peers:
        flags = [*case.theirs.split(), "--stock-allocator", "--steps=5"]
        stock = run_peer(work, peer, graph, *flags, script=SCRIPT)
        peaks[peer] = [run["peak_rss_mib"] for run in runs[peer]]
        peaks[f"{peer}, stock allocator"] = [stock["peak_rss_mib"]]
    for name, values in peaks.items():
        show(f"peak memory, {name}", values, "MiB")
    least = min(map(min, peaks.values()))
    show("peak memory, the smaller peer over millrace", [least / own for own in ours], "x", 2)


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench-typed", description=__doc__)
    parser.add_argument("--work", type=Path, default=BUILD / "peers", help="for peers and graph")
    parser.add_argument("--graph", type=Path, help="another folder for the graph's arrays")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--conda", default="micromamba", help="installs the peers")
    parser.add_argument("--timed", action="store_true", help="the timed step")
    args = parser.parse_args()
    work = args.work.resolve()
    peers = ("pyg",) if args.timed else tuple(PEER_PACKAGES)
    for peer in peers:
        install_peer(work, peer, args.conda)
    graph = args.graph or work / "mag"
    if not (graph / "timed.yaml").exists():
        subprocess.run([sys.executable, HERE / "make_typed_graph.py", graph], check=True)

    runs: Runs = {}
    with tempfile.TemporaryDirectory(dir=work) as scratch:
        dataset = Path(scratch, "mag")
        schema = graph / ("timed.yaml" if args.timed else "schema.yaml")
        run_json(MILLRACE, "dataset", "import", schema, dataset, "--json")
        check_edges(graph, dataset)
        name, theirs = ("timed step", "--timed") if args.timed else ("typed step", "")
        case = Case(name, dataset, TYPED, theirs, 20, SCRIPT, graph, peers)
        for number in range(args.rounds):
            print(f"round {number + 1} of {args.rounds}", file=sys.stderr)
            run_round(work, case, runs)
    show_ratios(case.name, runs)
    show_edges(runs)
    show_stages(runs)
    compare_peaks(work, graph, case, runs)


if __name__ == "__main__":
    main()
