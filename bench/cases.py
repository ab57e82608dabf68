"""Time one kind of step in Millrace and in each peer, in turn."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from standard_step import measure
from tools import PEER_PACKAGES, run_peer, show

Runs = dict[str, list[dict[str, Any]]]


@dataclass(frozen=True)
class Case:
    name: str
    graph: Path
    ours: str = ""
    theirs: str = ""
    steps: int = 10
    script: str = "peer.py"
    their_graph: Path | None = None  # If the peers read other files than Millrace.
    peers: tuple[str, ...] = tuple(PEER_PACKAGES)


def shaped(name: str, graph: Path, flags: str, steps: int = 10) -> Case:
    return Case(name, graph, f"{flags} --no-eval --epochs 1000000", flags, steps)


def run_round(work: Path, case: Case, runs: Runs) -> None:
    ours = measure(case.graph, *case.ours.split(), steps=2 * case.steps)
    runs.setdefault("millrace", []).append(dict(vars(ours)))
    for peer in case.peers:
        flags = [*case.theirs.split(), f"--steps={case.steps}"]
        theirs = run_peer(work, peer, case.their_graph or case.graph, *flags, script=case.script)
        runs.setdefault(peer, []).append(theirs)


def ratios_in(runs: Runs, key: str = "step_ms") -> list[float]:
    rounds = zip(*runs.values(), strict=True)
    return [min(peer[key] for peer in peers) / ours[key] for ours, *peers in rounds]


def show_ratios(title: str, runs: Runs, key: str = "step_ms") -> None:
    for name, results in runs.items():
        show(f"{title}, {name}", [result[key] for result in results], "ms", 1)
    show(f"{title}, the faster peer over millrace", ratios_in(runs, key), "x", 2)


def show_edges(runs: Runs) -> None:
    edges = {name: [run["edges_per_batch"] for run in results] for name, results in runs.items()}
    for name, counts in edges.items():
        show(f"edges per batch, {name}", counts, "edges")
    peer = list(runs)[1]
    pairs = zip(edges["millrace"], edges[peer], strict=True)
    excess = [100 * (ours / theirs - 1) for ours, theirs in pairs]
    show(f"edges per batch, millrace less {peer}", excess, "%", 2)


def show_stages(runs: Runs) -> None:
    shares = [run["stage_shares"] for run in runs["millrace"]]
    for stage in shares[0]:
        show(f"the trainer's time, {stage}", [100 * share[stage] for share in shares], "%", 2)


def compare_case(work: Path, case: Case, rounds: int) -> None:
    runs: Runs = {}
    for _ in range(rounds):
        run_round(work, case, runs)
    show_ratios(case.name, runs)
