"""What holds of any import: real graphs, the tutorial, memory, disk, endings and overwriting."""

import json
import re
import resource
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest
from harness import ENV, MILLRACE, ROOT, millrace, run_script, train, wait_for
from imports import Imported, imported, refusal, stand_ins, write
from market import write_market

REAL = {
    "cora": (2708, 10556, 1433, 7),
    "cora-linqs": (2708, 5429, 1433, 7),
    "cora-npz": (2708, 5429, 1433, 7),
    "tolokers": (11758, 519000, 10, 2),
    "wiki-vote": (7115, 103689, None, None),
    "lastfm-asia": (7624, 27806, None, 18),
    "netscience": (1589, 2742, None, None),
}


@pytest.mark.parametrize("name", REAL)
def test_real_graphs_import_with_their_published_counts(real, name):
    summary = imported(real / name, "--directed").summary
    features = summary["feature_dim"] if summary["has_features"] else None
    classes = summary["classes"] if summary["has_labels"] else None
    assert (summary["nodes"], summary["import"]["edges_read"], features, classes) == REAL[name]
    millrace("dataset", "check", "out")


def test_real_graphs_in_two_formats_agree(real):
    def content(result):
        return result.edges, result.features, result.labels

    table = content(imported(real / "cora-linqs", "--undirected"))
    assert content(imported(real / "cora-npz", "--undirected")) == table
    matrix = imported(real / "netscience/netscience.mtx", "--first-id", 0)
    fingerprint = matrix.manifest["fingerprint"]
    assert matrix.counts["isolated_nodes"] == 128
    assert (
        imported(real / "netscience/netscience.csv", "--nodes", 1589).manifest["fingerprint"]
        == fingerprint
    )


def test_an_imported_cora_learns_and_a_set_of_molecules_is_refused(real):
    imported(real / "cora-linqs", "--undirected")
    flags = "--fanout 10 10 --hidden 64 --lr 0.01 --batch-size 256 --epochs 5"
    assert train("out", *flags.split())["test_accuracy"] > 0.8
    assert "1,513 graphs with graph-level labels" in refusal(real / "ogb-molbace")


def test_the_readmes_first_example_ranks_the_banned_first(real):
    Path("tolokers.npz").symlink_to(real / "tolokers/tolokers.npz")
    tables = re.search(r"```python\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.S)[1]
    subprocess.run([sys.executable, "-c", tables], check=True)
    readme = (ROOT / "README.md").read_text()
    script = "".join(re.findall(r"```sh\n(.*?)```", readme, re.S)[:2])
    assert 'positive  "banned"' in run_script(script.replace(" train ", " train --epochs 5 "))
    assert Path("suspects.csv").read_text().splitlines()[0] in readme.splitlines()
    suspects = pyarrow.csv.read_csv("suspects.csv")["id"].to_numpy()
    assert np.load("tolokers.npz")["node_labels"][suspects].mean() > 0.6  # Of all, 0.22.


def test_the_tutorials_commands_run_and_print_what_it_shows():
    text = (ROOT / "docs/tutorial.md").read_text()
    stand_ins()
    script = "".join(re.findall(r"```sh\n(.*?)```", text, re.S))
    stderr = run_script(script)
    shown = "".join(re.findall(r"```text\n(.*?)```", text, re.S)).splitlines()
    assert shown
    assert [line for line in shown if line not in stderr] == []
    assert json.loads(Path("shop-run/result.json").read_text())["test_accuracy"] > 0.8


def test_the_guide_takes_a_folder_of_tables_to_predictions_and_prints_what_it_shows():
    text = (ROOT / "docs/tables.md").read_text()
    write_market("all", payments=600)
    Path("exports").mkdir()
    for name, columns in re.findall(r"^\| `(\w+\.csv)` \| (.*) \|$", text, re.M):
        table = pyarrow.csv.read_csv(f"all/{name}").select(re.findall(r"\w+", columns))
        pyarrow.csv.write_csv(table, f"exports/{name}")
    script = "".join(re.findall(r"```sh\n(.*?)```", text, re.S))
    printed = run_script(script.replace(" train ", " train --epochs 10 "))
    printed += Path("shop.yaml").read_text().replace("  fraud:", "  # fraud:").splitlines()
    shown = "".join(re.findall(r"```(?:text|yaml)\n(.*?)```", text, re.S)).splitlines()
    assert [line for line in shown if line not in printed] == []
    payments = pyarrow.csv.read_csv("all/payments.csv").to_pydict()
    frauds = dict(zip(payments["payment"], payments["fraud"], strict=True))
    suspects = pyarrow.csv.read_csv("suspects.csv")["id"].to_pylist()
    assert np.mean([frauds[each] for each in suspects]) > 0.8


@pytest.fixture(scope="module")
def many_edges(tmp_path_factory):
    """Sorted in memory, these would take 240 MB."""
    path = tmp_path_factory.mktemp("edges") / "edges.csv"
    src, dst = np.random.default_rng(0).integers(100_000, size=(2, 10_000_000), dtype="i4")
    dst[::2] = 0  # One node has more edges than the memory holds.
    pyarrow.csv.write_csv(pa.table({"src": src, "dst": dst}), path)
    return path


def test_a_source_larger_than_the_memory_limit_finishes_within_it(many_edges):
    flags = ["--undirected", "--memory-limit", "128M", "--json"]
    done = millrace(
        "dataset",
        "import",
        many_edges,
        "out",
        *flags,
        wrapper=[sys.executable, ROOT / "bench/peak_memory.py"],
    )
    assert int(done.stderr.split()[-1]) < 128e6
    roomy = json.loads(
        millrace("dataset", "import", many_edges, "roomy", "--undirected", "--json").stdout
    )
    assert json.loads(done.stdout) == roomy
    assert Path("out/indices.bin").read_bytes() == Path("roomy/indices.bin").read_bytes()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_import_that_is_stopped_leaves_the_old_dataset_whole(many_edges, number):
    before = imported(write("edges", "1 2\n")).edges
    command = [MILLRACE, "dataset", "import", many_edges, "out", "--undirected", "--overwrite"]
    with subprocess.Popen(command, env=ENV, stderr=subprocess.DEVNULL) as process:
        wait_for(lambda: list(Path("out").glob("*.partial-*")))
        process.send_signal(number)
    assert process.returncode == (130 if number == signal.SIGINT else -number)
    assert Imported("out").edges == before
    assert number == signal.SIGKILL or not list(Path("out").glob("*.partial-*"))


def test_a_disk_that_is_too_small_or_fills_up_leaves_nothing(many_edges):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (10**6, 10**6))

    millrace("dataset", "import", many_edges, "out", status=1, preexec_fn=limit_files)
    assert list(Path().iterdir()) == []
    np.savez(
        "x.npz",
        format=b"csr",
        shape=[10**7, 10**6],
        indptr=np.zeros(10**7 + 1, "u1"),
        indices=[],
        data=[],
    )
    assert re.search(
        "needs about 40 TB, and its disk has",
        refusal(write("edges", "1 2\n"), "--features", "x.npz"),
    )


def test_overwriting_needs_the_flag_and_replaces_only_the_dataset():
    imported(write("old", "10 20 0.5\n"))
    write("out/cache_by_degree.bin", "stale")
    write("out/notes.txt", "mine")
    assert "--overwrite" in millrace("dataset", "import", "old", "out", status=2).stderr
    millrace("dataset", "import", write("bad", "1 2\n3\n4 5\n"), "out", "--overwrite", status=2)
    assert Imported("out").edges == [(10, 20, 0.5)]
    millrace("dataset", "import", write("new", "0 1\n"), "out", "--overwrite")
    listed = {entry["file"] for entry in Imported("out").manifest["arrays"].values()}
    assert {path.name for path in Path("out").iterdir()} == listed | {
        "meta.txt",
        "manifest.json",
        "notes.txt",
    }


def test_overwriting_never_touches_a_folder_that_holds_no_dataset():
    ids = write("mine/node_ids.txt", "2\n1\n")
    millrace("dataset", "import", write("edges", "1 2\n"), "mine", "--overwrite", status=2)
    assert list(Path("mine").iterdir()) == [ids]


@pytest.mark.parametrize("ids", [(1, 2), (-5, 70), ("#a b", "c,d")])
def test_a_dataset_that_is_imported_again_keeps_its_terms(ids):
    write("edges", "from;to;weight\n{};{};2\n".format(*ids))
    write("nodes", "id;a;label\n{};1;x\n{};2;y\n".format(*ids))
    first = imported("edges", "--features", "nodes", "--undirected", "--comments", "none").manifest
    assert imported(Path("out").rename("first")).manifest == first


def test_gnnlabs_weight_tables_survive_another_import():
    edges = [(k, 0, k % 5 + 1) for k in range(40_000)] + [(0, 1, 3), (2, 1, 1)]
    imported(
        write("edges", "u v w\n" + "".join("{} {} {}\n".format(*edge) for edge in edges)),
        "--directed",
    )
    first = Path("out").rename("first")
    (first / "edge_weight.bin").unlink()
    (first / "manifest.json").unlink()
    assert imported(first).edges == sorted(edges)
    (first / "prob_prefix_table.bin").unlink()
    np.array([1] * 40_001 + [0.5], "f4").tofile(first / "prob_table.bin")
    np.zeros(40_002, "u4").tofile(first / "alias_table.bin")
    assert [edge for edge in imported(first).edges if edge[1] == 1] == [(0, 1, 1.5), (2, 1, 0.5)]


def test_meta_txt_has_only_what_gnnlab_reads():
    imported(write("edges", "0 1\n1 2\n2 3\n3 4\n"))
    assert Path("out/meta.txt").read_text() == (
        "NUM_NODE\t5\nNUM_EDGE\t4\nFEAT_DIM\t128\nNUM_CLASS\t2\n"
        "NUM_TRAIN_SET\t3\nNUM_VALID_SET\t1\nNUM_TEST_SET\t1\n"
    )
    assert np.fromfile("out/indptr.bin", "<u4").tolist() == [0, 0, 1, 2, 3, 4]


def test_converting_changes_the_features_type_and_nothing_else():
    nodes = write("nodes", "id,a,label\na,0.1,x\nb,65519,y\n")
    full = imported(write("edges", "from to\na b\n"), "--features", nodes)
    millrace("dataset", "convert", "out", "half", "--feature-dtype", "f16")
    half = Imported("half")
    assert half.array("feat").tobytes() == full.array("feat").astype("f2").tobytes()
    assert (half.edges, half.labels, half.splits) == (full.edges, full.labels, full.splits)
    assert half.manifest["fingerprint"] != full.manifest["fingerprint"]
    millrace("dataset", "convert", "half", "wide", "--feature-dtype", "f32")
    assert Imported("wide").features == half.features
    np.array([1, 65520], "f4").tofile("out/feat.bin")
    assert "row 1, column 0" in millrace("dataset", "convert", "out", "over", status=2).stderr
    assert not list(Path().glob("over*"))
    np.array([1, np.nan], "f4").tofile("out/feat.bin")
    millrace("dataset", "convert", "out", "filled", "--fill", 3)
    assert Imported("filled").features == {"a": [1], "b": [3]}
