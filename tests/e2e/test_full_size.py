"""Datasets of MAG240M's and com-friendster's sizes, in files that are nearly all holes.

Each has a small graph planted at its far end. It must train to the very weights of a small dataset
that holds the same graph, which it can only do if every planted row is read rightly.
"""

from pathlib import Path

import numpy as np
import pytest
from harness import millrace, model_bytes, train
from imports import imported, write
from safetensors.numpy import load

PAPERS, WIDTH, PLANTED = 121_751_666, 768, 120
AUTHORS, INSTITUTIONS = 122_383_112, 25_721
# Nothing here draws a random number by a node's id.
STEPS = [
    "--fanout",
    "-1",
    "--slot-bytes",
    "1M",
    "--dropout",
    "0",
    "--hidden",
    "8",
    "--threads",
    "1",
]
STEPS += ["--batch-size", "4", "--max-steps", "20", "--samplers", "1"]


def weights(result):
    """Without the metadata, which record the training nodes' ids."""
    return {name: values.tobytes() for name, values in load(model_bytes(result)).items()}


def sparse_npy(path, dtype, shape):
    return np.lib.format.open_memmap(write(path, ""), "w+", dtype, shape)


def write_mag(folder, papers, rows):
    random = np.random.default_rng(0)
    features = sparse_npy(f"{folder}/processed/paper/node_feat.npy", "f2", (papers, WIDTH))
    for row in rows:
        features[row] = random.normal(size=WIDTH)
    labels = sparse_npy(f"{folder}/processed/paper/node_label.npy", "f2", (papers,))
    labels[:] = np.nan
    labels[rows] = [*random.integers(3, size=PLANTED - 10), *[-1] * 10]
    years = sparse_npy(f"{folder}/processed/paper/node_year.npy", "i2", (papers,))
    years[rows] = [2000] * 80 + [2019] * 30 + [2020] * 10
    citations = write(f"{folder}/processed/paper___cites___paper/edge_index.npy", "")
    np.save(citations, rows[random.integers(PLANTED, size=(2, 500))])


def test_mag240m_imports_in_f16_trains_from_the_mapped_file_and_is_refused_as_f32():
    write_mag("small", PLANTED, np.arange(PLANTED))
    assert [len(split) for split in imported("small").splits] == [80, 30, 10]
    expected = weights(train("out", *STEPS, "--out", "small-run"))

    # Around the 2^31st and 2^32nd values, and at the end.
    starts = [2**31 // WIDTH - 20, 2**32 // WIDTH - 20, PAPERS - 40]
    write_mag("mag", PAPERS, np.concatenate([start + np.arange(40) for start in starts]))
    summary = imported("mag").summary
    assert summary["file_bytes"]["feat.bin"] == PAPERS * WIDTH * 2
    result = train("out", *STEPS, "--memory-limit", "4G", "--cache-percentage", "0")
    assert result["steps"] == 20
    assert weights(result) == expected

    flags = ["--feature-dtype", "f32", "--feature-store", "memory", "--memory-limit", "24GiB"]
    refused = millrace("train", "out", *flags, status=2).stderr
    assert "374 GB" in refused
    assert "--feature-dtype f16 to hold them in 187 GB" in refused
    for name in ("mag/processed/paper/node_label.npy", "out/label.bin", "out/indptr.bin"):
        Path(name).unlink()  # pytest keeps its folders, and these are no holes.


def test_mag240m_imports_whole_with_its_authors_and_institutions():
    papers = PAPERS - PLANTED + np.arange(PLANTED)
    write_mag("mag", PAPERS, papers)
    writes = np.stack([AUTHORS - 1 - np.arange(PLANTED), papers[::-1]])
    np.save(write("mag/processed/author___writes___paper/edge_index.npy", ""), writes)
    affiliations = write("mag/processed/author___affiliated_with___institution/edge_index.npy", "")
    np.save(affiliations, [[AUTHORS - 2, AUTHORS - 1], [INSTITUTIONS - 1, 0]])
    # The test above has the labels, which take a gigabyte.
    whole = imported("mag", "--label-column", "none")
    Path("mag/processed/paper/node_label.npy").unlink()
    assert whole.summary["nodes"] == PAPERS + AUTHORS + INSTITUTIONS
    assert Path("out/nodes/0/feat.bin").stat().st_size == PAPERS * WIDTH * 2
    for name, senders, nodes in (("writes", writes[0], PAPERS), ("rev_writes", papers, AUTHORS)):
        relation = whole.relation(name)
        offsets = np.memmap(relation.folder / "indptr.bin", "u4", "r", shape=nodes + 1)
        assert offsets[-PLANTED - 1 :].tolist() == list(range(PLANTED + 1))
        assert relation.array("indices").tolist() == sorted(senders)


def write_graph(folder, filler):
    """Nodes 0 and 1 hold `filler` edges between them, and the planted nodes never reach those."""
    random, nodes = np.random.default_rng(0), PLANTED + 2
    offsets = np.cumsum([0, filler // 2, filler - filler // 2, *[5] * PLANTED])
    meta = f"NUM_NODE {nodes}\nNUM_EDGE {offsets[-1]}\nFEAT_DIM 8\nNUM_CLASS 3\n"
    write(f"{folder}/meta.txt", meta + f"NUM_TRAIN_SET {PLANTED}\n")
    wide = offsets[-1] >= 2**32
    offsets.astype("u8" if wide else "u4").tofile(f"{folder}/indptr{'64' * int(wide)}.bin")
    with Path(folder, "indices.bin").open("wb") as file:
        file.seek(4 * filler)
        file.write(random.integers(2, nodes, size=5 * PLANTED).astype("u4"))
    random.random((nodes, 8), "f4").tofile(f"{folder}/feat.bin")
    random.integers(3, size=nodes).tofile(f"{folder}/label.bin")
    np.arange(2, nodes, dtype="u4").tofile(f"{folder}/train_set.bin")
    return folder


@pytest.mark.parametrize("edges", [3_612_134_270, 2**32 + 300])
def test_the_last_rows_of_a_huge_graph_give_the_right_neighbours(edges):
    flags = [*STEPS, "--no-eval", "--memory-limit", "4G"]
    small = train(write_graph("small", 0), *flags)
    assert model_bytes(train(write_graph("huge", edges - 5 * PLANTED), *flags)) == model_bytes(
        small
    )
