"""What could be read in two ways is a question, and every answer that it offers works."""

import re
import shlex
import subprocess
from pathlib import Path

import numpy as np
import pytest
from imports import imported, refusal, write


def pairs(edges, header="source,target\n", form="{},{}\n"):
    return header + "".join(form.format(*edge) for edge in edges)


def ring(count, first=0):
    return [(first + k, first + (k + 1) % count) for k in range(count)]


def labels(*values, first=0):
    return pairs(enumerate(values, first), "id,label\n")


RING = pairs(ring(6))
RATINGS = [(user, item, 4) for user in range(1, 11) for item in range(1, 31)]
TAGS = ["--task", "multilabel", "--label-column", "tag"]


def asked(source, *flags):
    """The message, and the dataset that each flag on its last line gives."""
    message = refusal(source, *flags)
    advice = message.strip().splitlines()[-1].replace("--src-type user --dst-type item", "")
    offers = re.findall(r'--(?:un)?directed|--[a-z-]+[ =](?:"[^"]*"|[\w./-]*\w)', advice)
    return message, {it: imported(source, *flags, *shlex.split(it)).counts for it in offers}


EDGE_DOUBTS = {
    "nameless ratings": (pairs(RATINGS, "", "{}\t{}\t{}\n"), ["--accept shared-ids"]),
    "a few ratings with times": (
        "1::1::5::978300760\n2::1::4::978301968\n",
        ["--accept shared-ids"],
    ),
    "counts above a file that is cut short": (
        "100 5\n0 1\n1 2\n2 0\n",
        ["--header yes", "--header no"],
    ),
    "counts of edges listed both ways": (
        "3 2\n1 2\n2 1\n2 3\n3 2\n",
        ["--header yes", "--header no"],
    ),
    "a direction left out": (
        "Source,Target,Type\n1,2,\n2,3,Undirected\n",
        ["--undirected", "--directed"],
    ),
    "stored once": (pairs((k, k + 7) for k in range(20)), ["--undirected", "--directed"]),
    "pandas' header": ("0,1\n5,6\n6,5\n", ["--header no", "--header yes"]),
    "the same above names": ("0\t1\na\tb\nb\tc\n", ["--header no", "--header yes"]),
    "counts": (pairs(ring(4), "4 4\n", "{} {}\n"), ["--header yes", "--header no"]),
    "sizes": ("4 4 2\n2 1 0.5\n3 4 2\n", ["--header yes", "--header no"]),
    "cut short": ("# Nodes: 3 Edges: 9\n1 2\n", ["--accept edge-count"]),
    "letter case": ("from to\nann Ann\n", ["--accept similar-names"]),
    "times": (
        "1 2 1082040961\n3 4 1082155839\n",
        ["--time-column 3", "--weight-column 3", "--weight-column none"],
    ),
    "both directions": (
        "Source,Target,Type\n1,2,Undirected\n2,3,Directed\n",
        ["--undirected", "--directed"],
    ),
}


@pytest.mark.parametrize("case", EDGE_DOUBTS)
def test_edges_that_could_be_read_in_two_ways_are_a_question(case):
    text, offers = EDGE_DOUBTS[case]
    _, results = asked(write("edges", text))
    assert list(results) == offers
    assert len(offers) == 1 or results[offers[0]] != results[offers[1]]


@pytest.mark.parametrize(
    "header",
    [
        "txId1,txId2",
        "from_account,to_account",
        "follower,followee",
        "user_id,friend_id",
        "paper_id,cited_paper_id",
        "nameOrig,nameDest",
        ":START_ID(User),:END_ID(User)",
        "i,j",
    ],
)
def test_ends_that_are_named_as_one_kind_are_no_question(header):
    assert imported(write("edges", pairs(ring(3), header + "\n"))).edges == ring(3)


def test_ids_may_show_that_the_ends_are_of_one_kind():
    everyone = [(a, b) for a in range(12) for b in range(12) if a != b]
    assert imported(write("edges", pairs(everyone, "retweeter,author\n"))).edges == everyone
    assert (
        imported(write("edges", "von,nach\nUlm,Bonn\nBonn,Ulm\n"), "--header", "yes").summary[
            "nodes"
        ]
        == 2
    )


def test_two_kinds_with_ids_of_their_own_are_no_question():
    assert imported(write("edges", "user_id,item_id\n1,11\n2,11\n")).summary["nodes"] == 3


def test_a_graph_that_states_its_direction_is_no_question():
    rising = [(k, k + 1) for k in range(30)]
    assert imported(write("a", pairs(rising, "# Directed graph\n", "{} {}\n"))).edges == rising
    assert imported(Path("out").rename("first")).edges == rising
    gephi = pairs(rising, "Source,Target,Type\n", "{},{},Directed\n")
    assert imported(write("a", gephi)).edges == rising
    assert len(imported(write("a", gephi.replace("Directed", "Undirected"))).edges) == 60


def test_a_line_of_counts_leaves_the_weights_when_it_is_passed_over():
    text = EDGE_DOUBTS["sizes"][0]
    edges = [(2, 1, 0.5), (3, 4, 2)]
    assert imported(write("edges", text), "--header", "yes").edges == edges
    assert imported(write("g.mtx", text)).edges == edges


NODE_DOUBTS = {
    "off by one": (RING, labels(*"ababab", first=1), [], "--accept unmatched-ids"),
    "few match": (RING, labels(*"ababab", first=4), [], "--accept unmatched-ids"),
    "totals": ("from,to\na,b\n", "id,label\na,1\nb,0\nTotal,1\n", [], "--accept totals-row"),
    "zeros lost": (
        "from,to\n07,10\n10,11\n",
        "id,label\n7,a\n10,b\n11,a\n",
        [],
        "--id-type integer",
    ),
    "pandas' header": (pairs(ring(3, 5)), "0,1\n5,1\n6,0\n7,1\n", [], "--node-header yes"),
    "a scale": (RING, labels(-1, 0, 1), [], "--unlabelled none"),
    "minus one": (RING, labels(-1, 1, 2, 3), [], '--unlabelled="-1"'),
    "None": (RING, labels("None", "Mild", "NaN"), [], '--unlabelled "NaN"'),
    "unknown": (RING, labels("fraud", "legit", "unknown"), [], '--unlabelled="unknown"'),
    "none": (RING, labels("none", "mild", "bad"), [], '--unlabelled="none,"'),
    "minus one beside a word": (RING, labels(-1, 0, 1, "2+"), [], "--unlabelled none"),
    "most match nothing": (RING, labels(*"ab" * 9, first=2), [], "--accept unmatched-ids"),
    "North America": (RING, labels("Europe", "NA", "Asia"), [], "--unlabelled none"),
    "one word": (RING, labels(0, 1, "pending"), [], '--unlabelled="pending"'),
    "letters": (RING, labels("a", "A"), [], "--accept similar-names"),
    "yes or no": (RING, "id,label,ok\n0,a,yes\n1,b,no\n", [], "--accept extra-column"),
    "tags that may not hold": (RING, "id,tag,p\n0,a,0.9\n0,b,0.1\n", TAGS, "--accept extra-column"),
    "lists and rows": (RING, 'id,tag\n0,"a, b"\n0,c\n', TAGS, "--accept label-lists"),
}


@pytest.mark.parametrize("case", NODE_DOUBTS)
def test_labels_that_could_be_read_in_two_ways_are_a_question(case):
    edges, table, flags, offer = NODE_DOUBTS[case]
    flags = [write("edges", edges), "--labels", write("labels", table), *flags]
    assert offer in refusal(*flags)
    assert imported(*flags, *shlex.split(offer)).summary["has_labels"]


@pytest.mark.parametrize(
    ("values", "classes"),
    [
        (["unknown", 1, 2, "?"], {1: "1", 2: "2"}),
        (["True", "None", "False"], {0: "True", 2: "False"}),
        ([0, -999, 1], {0: "0", 2: "1"}),
        (["cat", "NaN", "dog", "unlabelled"], {0: "cat", 2: "dog"}),
        (["Fraud", "fraud", "legit.", "legit", "fraud"], dict(enumerate("ffllf"))),
    ],
)
def test_labels_that_are_evident_are_no_question(values, classes):
    result = imported(write("edges", RING), "--labels", write("labels", labels(*values)))
    short = {"f": "fraud", "l": "legit"}
    assert result.labels == {node: short.get(name, name) for node, name in classes.items()}


def test_rows_without_ids_are_a_question_beside_ids_from_one_or_in_another_order():
    np.save("x.npy", np.arange(4.0)[:, None])
    flags = ["--features", "x.npy"]
    _, results = asked(write("edges", pairs(ring(3, 1))), *flags)
    assert list(results) == ["--first-id 1", "--first-id 0"]
    assert imported("edges", *flags, "--first-id", 1).features[1] == [0]
    flags += ["--labels", write("labels", "id,label\n3,a\n2,b\n1,a\n0,b\n")]
    _, results = asked(write("edges", pairs(ring(4))), *flags)
    assert list(results) == ["--node-ids labels", "--first-id 0"]
    assert imported("edges", *flags, "--node-ids", "labels").features[3] == [0]


def test_a_lone_list_that_starts_with_zero_is_a_question():
    flags = [write("edges", RING), "--train", write("train", "0\n4\n5\n")]
    assert list(asked(*flags)[1]) == ["--node-header no", "--node-header yes"]
    assert imported(*flags, "--test", write("test", "1\n")).splits == [[0, 4, 5], [], [1]]


def test_a_feature_that_is_named_like_the_labels_is_a_question():
    table = write("nodes", "id,tag1,tag2,tag3,a\n0,1,0,1,5\n1,0,1,0,6\n")
    flags = ["--features", table, "--task", "multilabel", "--label-column", "tag1,tag2"]
    _, results = asked(write("edges", RING), *flags)
    assert list(results) == ['--drop-columns "tag3"', "--accept label-like-feature"]


def test_two_bits_with_a_comma_are_a_question():
    flags = [write("edges", "0 1\n"), "--features", write("nodes", 'id,x\n0,"0,1"\n1,"1,0"\n')]
    assert list(asked(*flags)[1]) == ["--decimal-mark comma", "--decimal-mark point"]
    assert imported(*flags, "--decimal-mark", "point").features == {0: [0, 1], 1: [1, 0]}


def test_no_column_of_a_folders_labels_vanishes():
    write("g/edges.csv", RING)
    table = write("g/nodes_with_labels.csv", "id,a,b,label\n0,1,2,x\n1,3,4,y\n")
    result = imported("g", "--fill", 0)
    assert (result.features[1], result.labels) == ([3, 4], {0: "x", 1: "y"})
    table.rename("g/labels.csv")
    assert list(asked("g")[1]) == ["--features g/labels.csv", "--labels g/labels.csv"]


def run_advice(message, file):
    """Runs the command on the message's last line."""
    command = message.strip().splitlines()[-1].replace("FILE", file)
    subprocess.run(["bash", "-c", command], check=True)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("g.txt", "1 2 3 4\n2 1 3\n3\n4 1\n", "an adjacency list"),
        ("g.csv", "1,2,3,4\n2,1,3\n3\n4,1\n", "an adjacency list"),
        ("g.tgf", "1 a\n2 b\n#\n1 2\n1 3\n1 4\n2 1\n2 3\n4 1\n", "a TGF graph"),
        ("g.adjlist", "1: 2 3 4\n2: 1 3\n4: 1\n", "an adjacency list"),
        ("g.adjlist", "# x\n1 2 3\n2 1 3\n4 1\n1 4\n", "an adjacency list"),
        ("g.col", "c x\np edge 4 6\ne 1 2\ne 1 3\ne 1 4\ne 2 1\ne 2 3\ne 4 1\n", "a DIMACS graph"),
    ],
)
def test_the_command_that_a_refusal_advises_works(name, text, cause):
    message = refusal(write(name, text))
    assert cause in message
    run_advice(message, name)
    edges = imported(re.search(r"> (\S+)$", message.strip())[1]).edges
    assert edges == [(1, 2), (1, 3), (1, 4), (2, 1), (2, 3), (4, 1)]
