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


def shaped(name: str, graph: Path, flags: str, steps: int = 10) -> Case:
    return Case(name, graph, f"{flags} --no-eval --epochs 1000000", flags, steps)


def run_round(work: Path, case: Case, runs: Runs) -> None:
    ours = measure(case.graph, *case.ours.split(), steps=2 * case.steps)
    runs.setdefault("millrace", []).append(dict(vars(ours)))
    for peer in PEER_PACKAGES:
        flags = [*case.theirs.split(), f"--steps={case.steps}"]
        runs.setdefault(peer, []).append(run_peer(work, peer, case.graph, *flags))


def ratios_in(runs: Runs, key: str = "step_ms") -> list[float]:
    rounds = zip(*runs.values(), strict=True)
    return [min(peer[key] for peer in peers) / ours[key] for ours, *peers in rounds]


def show_ratios(title: str, runs: Runs, key: str = "step_ms") -> None:
    for name, results in runs.items():
        show(f"{title}, {name}", [result[key] for result in results], "ms", 1)
    show(f"{title}, the faster peer over millrace", ratios_in(runs, key), "x", 2)


def compare_case(work: Path, case: Case, rounds: int) -> None:
    runs: Runs = {}
    for _ in range(rounds):
        run_round(work, case, runs)
    show_ratios(case.name, runs)
