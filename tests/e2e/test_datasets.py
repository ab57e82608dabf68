import json
import random
import subprocess
from pathlib import Path

import numpy as np
import pytest
from harness import ENV, MILLRACE, SMALL, millrace, model_bytes, train

QUICK = [*SMALL, "--epochs", "1"]


def test_info_and_check_describe_cora(cora):
    assert "2,708 nodes, 10,556 edges, 1,433 features" in millrace("dataset", "info", cora).stdout
    report = json.loads(millrace("dataset", "check", cora, "--json").stdout)
    assert (report["classes"], report["train_nodes"], report["errors"]) == (7, 140, [])
    assert list(report["file_bytes"])[:4] == ["indptr.bin", "indices.bin", "feat.bin", "label.bin"]


def test_generate_follows_its_seed_and_never_overwrites():
    def generate(name, *flags):
        millrace("dataset", "generate", name, "--nodes", 300, *flags)
        return {file.name: file.read_bytes() for file in Path(name).iterdir()}

    first = generate("a")
    assert generate("b") == first
    assert generate("c", "--seed", 1)["indices.bin"] != first["indices.bin"]
    assert "already exists" in millrace("dataset", "generate", "a", status=2).stderr
    huge = ["--nodes", 4_000_000_000, "--features", 1_000_000]
    assert "its disk has" in millrace("dataset", "generate", "d", *huge, status=2).stderr


def test_generate_fills_an_empty_working_directory():
    millrace("dataset", "generate", ".", "--nodes", 300)
    assert len(list(Path().iterdir())) == 9
    millrace("dataset", "check", ".")


def test_a_hub_repeated_among_the_seeds_trains_with_all_its_neighbours(own_graph):
    degrees = np.diff(np.fromfile(own_graph / "indptr.bin", np.uint32))
    np.array([*[degrees.argmax()] * 990, *range(10)], np.uint32).tofile(own_graph / "train_set.bin")
    flags = [own_graph, "--fanout", -1, -1, "--hidden", 4, "--epochs", 1, "--no-eval"]
    flags += ["--batch-size", 1000]
    assert train(*flags)["edges_per_batch"] > 2 * degrees.sum()
    assert "Raise --slot-bytes" in train(*flags, "--slot-bytes", "1M", status=1)["error"]


def test_a_file_of_halves_trains_as_its_f32_original_does_when_rounded():
    for dtype in ("f32", "f16"):
        millrace("dataset", "generate", dtype, "--nodes", 1000, "--feature-dtype", dtype)
    rounded = np.fromfile("f32/feat.bin", np.float32).astype(np.float16)
    assert rounded.tobytes() == Path("f16/feat.bin").read_bytes()
    expected = model_bytes(train("f32", *QUICK, "--feature-dtype", "f16"))
    assert model_bytes(train("f16", *QUICK)) == expected
    assert model_bytes(train("f16", *QUICK, "--feature-store", "mapped")) == expected


def test_a_graph_without_features_or_labels_trains_and_says_so(own_graph):
    (own_graph / "feat.bin").rename(own_graph / "features.bin")
    (own_graph / "label.bin").unlink()
    done = millrace("train", own_graph, *QUICK, "--json")
    result = json.loads(done.stdout)
    assert 'uses 20 random features a node. The folder has "features.bin"' in done.stderr
    assert "random labels" in done.stderr
    assert "%" not in next(line for line in done.stderr.splitlines() if line.startswith("epoch"))
    assert (result["steps"], result["valid_accuracy"], result["test_accuracy"]) == (8, None, None)
    assert model_bytes(train(own_graph, *QUICK)) == model_bytes(result)


def test_hidden_test_labels_give_no_test_accuracy(own_graph):
    labels = np.fromfile(own_graph / "label.bin", np.int64).astype(np.float32)
    labels[np.fromfile(own_graph / "test_set.bin", np.uint32)] = np.nan
    labels.tofile(own_graph / "label.bin")
    result = train(own_graph, *QUICK)
    assert result["valid_accuracy"] > 0
    assert result["test_accuracy"] is None
    assert "500 unlabelled nodes" in result["warnings"][0]


def test_any_folder_name_will_do(own_graph):
    odd = own_graph.rename(own_graph.with_name('my "graph" {} %s ünï $(x)'))
    assert train(odd, *QUICK)["options"]["dataset"] == str(odd)


def test_train_and_check_name_the_same_wrong_value(own_graph):
    ids = np.fromfile(own_graph / "indices.bin", np.uint32)
    ids[70_001] = 9999
    ids.tofile(own_graph / "indices.bin")
    for command in (["train"], ["dataset", "check"]):
        message = millrace(*command, own_graph, status=2).stderr
        assert "indices.bin holds node id 9,999 at position 70,001" in message
    assert not Path("millrace-runs").exists()


@pytest.mark.parametrize("store", ["memory", "mapped"])
@pytest.mark.parametrize(("value", "dtype"), [(np.nan, "f32"), (-np.inf, "f32"), (70_000, "f16")])
def test_an_unusable_feature_is_named_with_its_row(own_graph, store, value, dtype):
    row = int(np.fromfile(own_graph / "train_set.bin", np.uint32)[0])
    features = np.fromfile(own_graph / "feat.bin", np.float32).reshape(5000, 20)
    features[row, 7] = value
    features.tofile(own_graph / "feat.bin")
    flags = ["--feature-store", store, "--feature-dtype", dtype]
    assert f"at row {row:,}, column 7" in train(own_graph, *QUICK, *flags, status=2)["error"]


def damage(data, chance):
    at = chance.randrange(len(data))
    return chance.choice(
        [
            b"",
            data[:at],
            data[: len(data) // 2],
            data + data,
            data[::-1],
            data[:at] + chance.randbytes(4) + data[at + 4 :],
            chance.randbytes(len(data)),
        ]
    )


def test_train_never_crashes_on_a_damaged_file(own_graph):
    chance = random.Random(1)
    refusals = 0
    for file in sorted(own_graph.iterdir()) * 6:
        whole = file.read_bytes()
        file.write_bytes(damage(whole, chance))
        command = [MILLRACE, "train", own_graph, *QUICK]
        done = subprocess.run(command, capture_output=True, text=True, env=ENV, timeout=60)
        file.write_bytes(whole)
        assert done.returncode in (0, 2), done.stderr
        if done.returncode == 2:
            refusals += 1
            assert file.name in done.stderr.split("error: ")[1]
    assert refusals >= 30
