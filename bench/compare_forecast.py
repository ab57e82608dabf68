"""Time the way from Formula 1's CSV files to a tested forecast, in Millrace and in RelBench.

The target is whether a driver fails to finish a race in the next 30 days. Millrace's time is that
of `dataset import` and `train`, with no flags. The peer's is that of training and validation alone,
which take about 11 minutes on two cores.
"""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path

from quality_data import add_data_option, formula_1
from standard_step import BUILD, MILLRACE
from tools import HERE, PEER_PACKAGES, install_peer, run_json, show

PACKAGES = f"{PEER_PACKAGES['pyg']} pandas=2 scikit-learn pooch python-duckdb datasets pillow pip"
FROM_PYPI = ["relbench<3", "pytorch-frame"]


def run_millrace(data: Path, seed: int) -> tuple[float, float]:
    """The seconds, and the test's ROC AUC."""
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        source = formula_1("dnf")(data, work, seed)
        started = time.perf_counter()
        run_json(MILLRACE, "dataset", "import", *source, work / "f1", "--json")
        flags = [f"--seed={seed}", f"--out={work / 'run'}", "--json"]
        result = run_json(MILLRACE, "train", work / "f1", *flags)
        return time.perf_counter() - started, result["test_measures"]["roc_auc"]


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench-forecast", description=__doc__)
    add_data_option(parser)
    parser.add_argument("--work", type=Path, default=BUILD / "peers", help="for the peer")
    parser.add_argument("--conda", default="micromamba", help="installs the peer")
    args = parser.parse_args()
    install_peer(args.work.resolve(), "relbench", args.conda, PACKAGES)
    python = args.work / "relbench/bin/python"
    pip = ["-m", "pip", "install", "--quiet", "--root-user-action=ignore", "--no-deps"]
    subprocess.run([python, *pip, *FROM_PYPI], check=True)

    seconds, figures = zip(*(run_millrace(args.data, seed) for seed in range(3)), strict=True)
    peer = run_json(python, HERE / "f1_peer.py", args.data / "f1", args.data / "f1-targets/dnf.csv")
    show("test ROC AUC, millrace", list(figures), "", 3)
    show("test ROC AUC, relbench", [peer["test"]], "", 3)
    show("time, millrace", list(seconds), "s", 1)
    show("time, relbench", [peer["seconds"]], "s", 1)
    show("time, relbench over millrace", [peer["seconds"] / own for own in seconds], "x", 1)


if __name__ == "__main__":
    main()
