import bz2
import gzip
import pickle
import re
from pathlib import Path

import pytest
from imports import imported, refusal, write

EDGES = [(1, 20), (20, 300), (300, 1), (300, 20)]


def lines(pattern, edges=EDGES):
    return "".join(pattern.format(*edge, i=i) for i, edge in enumerate(edges))


FORMS = {
    "tabs": lines("{}\t{}\n"),
    "aligned": lines(" {:4}  {:4} \n"),
    "tabs and spaces": "1\t20\n20 300\n300\t1\n300 \t 20\n",
    "comma and space": lines("{}, {}\n"),
    "semicolons, CRLF and a mark": "\ufeffSOURCE;Target\r\n" + lines("{};{}\r\n"),
    "CR and no last one": lines("{}|{}\r")[:-1],
    "quotes": '"a","b"\n' + lines('"{}","{}"\n'),
    "columns in another order": "Target,Type,Source\n" + lines("{1},Directed,{0}\n"),
    "title and empty rows": "My graph,\n,\n\nfrom,to\n" + lines("{},{}\n,\n"),
    "title of two words": "My graph\nsrc dst\n" + lines("{} {}\n"),
    "comments": "# a, b; c\n% it's \"d\n" + lines("{} {} # why\n# more\n"),
    "header in a comment": "# target,source\n" + lines("{1},{0}\n"),
    "pandas' index": ",x,y\n" + lines("{i},{},{}\n"),
    "R's row names": '"a" "b"\n' + lines('"{i}" {} {}\n'),
    "a separator after each row": "target,source\n" + lines("{1},{0},\n"),
    "separators at both ends": lines(",{},{},\n"),
    "floats": lines("{:.18e} {:.1f}\n"),
    "NetworkX": lines("{} {} {{}}\n"),
    "two colons": lines("{}::{}\n"),
    "two bars": "src||dst\n" + lines("{}||{}\n"),
    "a space after the quotes": lines('"{}" ,"{}" \n'),
    "KONECT": "% asym unweighted\n% 4 3 3\n" + lines("{} {} 1 1234\n"),
    "joined parts": lines("src,dst\n{},{}\n"),
    "gzip in two members": gzip.compress(b"1 20\n20 3") + gzip.compress(b"00\n300 1\n300 20\n"),
    "bzip2": bz2.compress(lines("{} {}\n").encode()),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_usual_form_of_an_edge_list_gives_the_same_graph(form):
    assert imported(write("edges", FORMS[form])).edges == EDGES


def test_ids_may_be_names_or_any_64_bit_numbers():
    names = imported(write("a.csv", 'from,to\nNew York,"Zürich, CH"\n007,New York\n7,007\n'))
    assert names.edges == [("007", "New York"), ("7", "007"), ("New York", "Zürich, CH")]
    for edges in ([(-(2**63), 5), (5, 2**63 - 1)], [(0, 2**64 - 1), (2**32, 123456789)]):
        assert imported(write("b.txt", lines("{} {}\n", edges))).edges == edges


@pytest.mark.parametrize("name", ["Nan", "+14155550000", "007", "12E3", "6" * 21, '"7 "', '" 7"'])
@pytest.mark.parametrize("rows_above", [0, 1500])
def test_ids_come_out_as_they_went_in(name, rows_above):
    other = "x" if name == "Nan" else ""
    above = "".join(f"{other}{k},7\n" for k in range(rows_above))
    rows = f"from,to\n{above}{name},8\n{other}9,7\n{other}8,7\n"
    result = imported(write("edges", rows), "--directed")
    assert (name.strip('"'), "8") in result.edges
    assert imported(Path("out").rename("first")).edges == result.edges


def test_a_separator_may_be_several_characters():
    ratings = write("ratings.dat", "1::11::5::978300760\n2::11::3::978301968\n")
    assert imported(ratings).edges == [(1, 11, 5), (2, 11, 3)]
    assert imported(ratings, "--separator", "::").edges == [(1, 11, 5), (2, 11, 3)]
    assert imported(write("a", "1 -> 2\n"), "--separator=->").edges == [(1, 2)]
    addresses = write("a", "from to\nfe80::1 fe80::2\n")
    assert imported(addresses).edges == [("fe80::1", "fe80::2")]


@pytest.mark.parametrize("mark", " ,")
def test_networkxs_attributes_give_the_weights(mark):
    rows = ["a_b_{'weight': 1.5}", "b_c_{'k': 'x, y', 'weight': np.float64(2.0)}", "c_a_{}"]
    text = "".join(row.replace("_", mark) + "\n" for row in rows)
    assert imported(write("edges", text)).edges == [("a", "b", 1.5), ("b", "c", 2), ("c", "a", 1)]


def test_weights_are_kept_with_either_decimal_mark():
    for text in ("1 2 0.25\n2 3 1e1\n", "a;b;Weight\n1;2;0,25\n2;3;10\n", "1 2 0,25\n2 3 10\n"):
        assert imported(write("edges", text)).edges == [(1, 2, 0.25), (2, 3, 10)]
    assert imported("edges", "--weight-column", "none").edges == [(1, 2), (2, 3)]


def test_the_counts_reported_are_the_counts_stored():
    write("edges", "1 2\n2 1\n1 2\n3 3\n2 4\n")
    both = imported("edges", "--undirected")
    assert both.edges == [(1, 2), (2, 1), (2, 4), (3, 3), (4, 2)]
    keys = ("edges_read", "reverse_edges_added", "duplicates_dropped", "self_loops_kept")
    assert [both.summary["edges"], *map(both.counts.get, keys)] == [5, 5, 4, 4, 1]
    assert imported("edges").counts["duplicates_kept"] == 1
    bare = imported("edges", "--drop-duplicates", "--drop-self-loops")
    assert bare.edges == [(1, 2), (2, 1), (2, 4)]
    assert (bare.counts["self_loops_dropped"], bare.counts["isolated_nodes"]) == (1, 1)


def test_a_source_that_says_it_is_undirected_is_believed_unless_told_otherwise():
    for comment in ("% sym unweighted", "# Undirected graph: x.txt"):
        assert imported(write("edges", f"{comment}\n1 2\n")).edges == [(1, 2), (2, 1)]
    assert imported("edges", "--directed").edges == [(1, 2)]


MANY = lines("{},{}\n", [(i % 97, i % 89) for i in range(100_000)])
NUMBERED = lines("{i}0,{},{}\n", EDGES * 5).removeprefix("0")
REFUSED = {
    "short row": (MANY + "5\n" + MANY + "6\n", r'edges, line 100001: "5" has 1 field'),
    "word": ("# c\n\n" + MANY + "5,x\n", r'edges, line 100003: the node id "x".*\n.*--id-type'),
    "error cell": ("1,2\n#N/A,3\n", "line 2: .*spreadsheet's error"),
    "missing name": ("from,to\na,b\nb,NA\n", "line 3: .*--id-type text"),
    "GML": ('Creator "x"\ngraph\n[\n  node\n', "is GML"),
    "Pajek": ("*Network a\n*Vertices 3\n", "is a Pajek file"),
    "DOT": ("digraph G {\n  a -> b\n}\n", "is Graphviz's DOT"),
    "JSON": ('[\n  {"source": 1}\n]\n', "is JSON"),
    "APOC": ('"_id","_labels","_start","_end"\n"0",":P",,\n,,"0","0"\n', "nodes and relationships"),
    "a row of names that is no title": ("a b c\nb a\nc a\nb c\n", "line 1"),
    "empty id": ("1,2\n3,\n4,5\n", "line 2: a node id is missing"),
    "rounded id": ("1,2\n1.23457E+11,3\n", "line 2: .*\nA spreadsheet has probably rounded"),
    "thousands": ("1;2;1,234\n2;3;5\n", "line 1: .*--decimal-mark"),
    "line after a quoted one": ('src,dst,x\n1,2,"a\nb"\n3,4\n5,6,c\n', "line 4: "),
    "open quote": ('a,b\n1,2\n3,"4\n5,6\n', "line 3: a quote opens and is never closed"),
    "unnamed ends": ("a,b,c\n1,2,3\n", "--src-column and --dst-column"),
    "four columns": ("1 2 3 4\n", "--src-column and --dst-column"),
    "row numbers": (NUMBERED, "may only number the rows"),
    "header or row": ("ann,bob\ncy,di\n", "--header yes or --header no"),
    "hashtags": ("from,to\na,b\n#c,d\n", "line 3: .*--comments none"),
    "bipartite": ("% bip unweighted\n1 1\n", "bipartite"),
    "one column": ("1:2\n2:3\n", "--separator"),
    "no rows": ("src,dst\n", "holds no edges"),
    "empty": ("", "edges is empty"),
    "Latin-1": ("from,to\nZürich,a\n".encode("latin-1"), "line 2: .* is not UTF-8"),
    "UTF-16": ("1 2\n".encode("utf-16"), "UTF-16"),
    "cut gzip": (gzip.compress(MANY.encode())[:-20], "cut short"),
    "pickle": (pickle.dumps(EDGES), r"a pickle.\n.*numpy.savez"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_a_fault_or_a_doubt_is_refused_with_its_place_or_its_flag(case):
    text, message = REFUSED[case]
    assert re.search(message, refusal(write("edges", text)))


def test_the_flags_that_refusals_name_settle_them():
    def edges(case, *flags):
        return imported(write("edges", REFUSED[case][0]), *flags).edges

    assert edges("header or row", "--header", "yes") == [("cy", "di")]
    assert edges("header or row", "--header", "no") == [("ann", "bob"), ("cy", "di")]
    assert edges("hashtags", "--comments", "none") == [("#c", "d"), ("a", "b")]
    assert edges("unnamed ends", "--src-column", "C", "--dst-column", 1) == [(3, 1)]
    assert edges("one column", "--separator", ":") == [(1, 2), (2, 3)]
    assert edges("thousands", "--decimal-mark", "comma")[0][2] == pytest.approx(1.234)


def test_a_folder_of_parts_is_one_table():
    write("parts/part-2.csv.gz", "src,dst\n" + lines("{},{}\n", EDGES[:2]))
    write("parts/part-10.csv.gz", lines("{},{}\n", EDGES[2:]))
    write("parts/part-0.csv.gz", "")
    write("parts/part-1.csv.gz", "src,dst\n")
    write("parts/_SUCCESS", "")
    assert imported("parts").edges == EDGES
    write("parts/part-11.csv.gz", "dst,src\n1,2\n")
    assert "Give every part the same columns" in refusal("parts")


def test_matrix_market_keeps_its_size_symmetry_and_numbering():
    head = "%%MatrixMarket matrix coordinate {}\n% A comment\n{}\n"
    full = imported(write("a", head.format("real symmetric", "4 4 2") + "2 1 0.5\n3 3 2\n"))
    assert (full.edges, full.summary["nodes"]) == ([(1, 2, 0.5), (2, 1, 0.5), (3, 3, 2)], 4)
    assert imported(write("a.gz", head.format("PATTERN General", "2 2 1") + "2 1")).edges == [
        (2, 1)
    ]
    for kind, sizes, message in [
        ("pattern general", "3 3 2", "holds 1 edge, but its line 3 says 2"),
        ("pattern general", "3 4 1", "a graph's is square"),
        ("pattern general", "2 2 1", "line 4: there is no node 3"),
        ("complex general", "3 3 1", "scipy.io.mmread"),
    ]:
        assert message in refusal(write("a", head.format(kind, sizes) + "3 1\n"))
