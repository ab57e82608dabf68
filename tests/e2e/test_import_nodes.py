import re

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from imports import imported, refusal, write


@pytest.fixture(autouse=True)
def edges(in_scratch_folder):
    write("edges", "10 20\n20 30\n30 40\n")


@pytest.mark.parametrize(
    "table",
    [
        "id,a,b\n30,5,6\n10,1.5,2\n99,7,8\n20,3,4\n",
        "Export;;\r\n\r\nA;B;Node ID\r\n5;6;30\r\n1,5;2;10\r\n;;\r\n7;8;99\r\n3;4;20\r\n",
        "30\t5\t6\n10\t1.5\t2\n99\t7\t8\n20\t3\t4\n",
        ",0,1\n30,5,6\n10,1.5,2\n99,7,8\n20,3,4\n",
        ",a,user_id,b\n2,5,30,6\n1,1.5,10,2\n0,7,99,8\n3,3,20,4\n",
        '"id" "a" "b"\n"1" 30 5 6\n"2" 10 1.5 2\n"3" 99 7 8\n"4" 20 3 4\n',
        'id,x\n30,"[5, 6]"\n10,"[1.5\n 2. ]"\n99,"[7,8]"\n20,[3 4]\n',
    ],
)
def test_features_are_joined_by_id(table):
    result = imported("edges", "--features", write("nodes", table), "--fill", 0)
    assert result.features == {10: [1.5, 2], 20: [3, 4], 30: [5, 6], 40: [0, 0], 99: [7, 8]}
    assert (result.counts["nodes_without_features"], result.counts["isolated_nodes"]) == (1, 1)


def test_one_table_gives_features_labels_and_splits_and_keeps_their_names():
    rows = "40,4,red,,train\n30,,blue,dog,TEST\n20,2,,cat,val\n10,NA,red,dog,train\n"
    flags = ["--features", write("nodes", "id,age,colour,label,split\n" + rows)]
    result = imported("edges", *flags, "--one-hot", "colour", "--fill", -1)
    assert result.features == {10: [-1, 0, 1], 20: [2, 0, 0], 30: [-1, 1, 0], 40: [4, 0, 1]}
    assert result.labels == {10: "dog", 20: "cat", 30: "dog"}
    assert result.splits == [[10], [20], [30]]
    assert result.counts["cells_filled"] == 2
    assert result.manifest["features"] == [
        {"name": "age", "width": 1},
        {"name": "colour", "width": 2, "one_hot": ["blue", "red"]},
    ]
    assert result.manifest["columns"]["label"] == "label"


def test_a_column_of_labels_never_becomes_a_feature():
    write("nodes", "id,a,kind\n10,1,0\n20,2,1\n")
    write("answers", "kind,id\n1,20\n0,10\n")
    result = imported("edges", "--features", "nodes", "--labels", "answers", "--fill", 0)
    assert (result.features[20], result.labels) == ([2], {10: "0", 20: "1"})


@pytest.mark.parametrize(
    ("values", "flags", "names", "numbers"),
    [
        ("0 nan 2.0 -100", [], ["0", "1", "2"], [0, -1, 2, -1]),
        ("2020 9 2020 10", [], ["9", "10", "2020"], [2, 0, 2, 1]),
        ("b N/A a b", [], ["a", "b"], [1, -1, 0, 1]),
        ("EU NA ? EU", ["--unlabelled", "?"], ["EU", "NA"], [0, 1, -1, 0]),
        ("-1 1 1 -1", ["--unlabelled", "none"], ["-1", "1"], [0, 1, 1, 0]),
    ],
)
def test_labels_become_class_numbers(values, flags, names, numbers):
    rows = [f"{10 * node},{value}\n" for node, value in enumerate(values.split(), 1)]
    result = imported("edges", "--labels", write("labels", "".join(rows)), *flags)
    assert (result.manifest["class_names"], result.array("label").tolist()) == (names, numbers)


@pytest.mark.parametrize(
    ("flag", "table", "message"),
    [
        ("--features", "id,a\n10,1\n20,2\n10,3\n", 'line 4: node "10" has another row'),
        ("--features", "id,a\n10,1\n20,x\n30,3\n", 'line 3: "a" holds "x"'),
        ("--features", "id,a\n10,[1]\n20,[1e39]\n", 'line 3, "a": .*too large'),
        ("--features", "id,f,label\n", "has a header and no rows"),
        ("--features", "id,a\n11,1\n21,2\n", "only 0 of the 2 ids"),
        ("--features", "0.5,1\n0.25,2\n", "--id-column none"),
        ("--features", 'id,a\n10,"[1, 2]"\n20,[1]\n', "line 3: .* a list of 2"),
        ("--features", ",user,a\n20,10,0.5\n10,20,0.5\n", 'either column 1 or "user"'),
        ("--train", "0,20\n1,10\n", "index=False"),
        ("--labels", "id,a,b\n10,1,2\n", "--label-column"),
        ("--labels", "id,label\n10,0.5\n", "line 2: .*fraction"),
        ("--labels", "id,label\n10,-1\n20,1\n", "--unlabelled none"),
        ("--labels", "0\n1\n0\n1\n", "line 1: there is no node 10.*\n.*--node-ids"),
        ("--train", "10\n11\n", 'line 2: no edge, feature or label has the node id "11"'),
        ("--train", "id,train\n10,1\n20,0\n", "no plain list"),
    ],
)
def test_a_node_file_that_cannot_be_joined_safely_is_refused(flag, table, message):
    assert re.search(message, refusal("edges", flag, write("table", table)))


def test_pandas_numbered_headers_never_shift_the_rows():
    flags = [write("path", "0 1\n1 2\n"), "--labels"]
    assert "--node-header yes" in refusal(*flags, write("plain", "0\n1\n1\n0\n"))
    expected = {0: "1", 1: "1", 2: "0"}
    assert imported(*flags, "plain", "--node-header", "yes").labels == expected
    features = write("x", ",0\n0,5\n1,6\n2,7\n")
    both = imported(*flags, write("y", ",0\n0,1\n1,1\n2,0\n"), "--features", features)
    assert (both.labels, both.features[2]) == (expected, [7])


def test_splits_come_from_files_or_a_seed_and_never_hold_unlabelled_nodes():
    write("ring", "".join(f"{i} {(i + 1) % 200}\n" for i in range(200)))
    write("labels", "id,label\n" + "".join(f"{i},{i % 3}\n" for i in range(0, 200, 2)))
    graph = ["ring", "--labels", "labels"]
    drawn = imported(*graph, "--split", "0.5,0.2,0.3").splits
    assert list(map(len, drawn)) == pytest.approx([50, 20, 30], abs=10)
    assert sorted(np.concatenate(drawn)) == list(range(0, 200, 2))
    assert all(50 < np.mean(split) < 150 for split in drawn)
    assert imported(*graph, "--split", "0.5,0.2,0.3").splits == drawn
    assert imported(*graph, "--split", "0.5,0.2,0.3", "--seed", 1).splits != drawn
    np.save("mask.npy", np.arange(200) >= 196)
    given = imported(*graph, "--train", write("train", "node\n4\n3\n2\n2\n"), "--test", "mask.npy")
    assert given.splits == [[2, 4], [], [196, 198]]
    assert "3 unlabelled nodes left out" in given.stderr


def test_parquet_parts_with_lists_categories_and_nulls():
    def save(path, **columns):
        pq.write_table(pa.table(columns), write(path, ""), row_group_size=1)

    save("g/edges/day=1/0.parquet", dst=["b", "c"], src=["a", "b"], weight=[0.5, 2])
    save("g/edges/day=2/0.parquet", src=["c"], dst=["a"], weight=[4])
    kinds = pa.array(["dog", None, "cat"]).dictionary_encode()
    lists = pa.array([[5, 6], [1, 2], None], pa.list_(pa.float16()))
    odd = pa.array([{"a": 1}] * 3)
    save("g/nodes.parquet", x=lists, id=["c", "a", "b"], ok=[True, False, True], label=kinds, t=odd)
    assert re.search('"t" is of type.*--drop-columns', refusal("g"))
    result = imported("g", "--drop-columns", "t", "--fill", 0)
    assert result.edges == [("a", "b", 0.5), ("b", "c", 2), ("c", "a", 4)]
    assert result.features == {"a": [1, 2, 0], "b": [0, 0, 1], "c": [5, 6, 1]}
    assert result.labels == {"b": "cat", "c": "dog"}

    save("ragged.parquet", id=[10, 20], x=[[1, 2], [3]])
    assert 'row 1 (counting from 0): "x" holds a list of 1' in refusal(
        "edges", "--features", "ragged.parquet"
    )
    whole = write("ragged.parquet", "").with_name("cut.parquet")
    save(whole, src=[1], dst=[2])
    assert "cut short" in refusal(write(whole, whole.read_bytes()[:-9]))
