"""Imports as a user would, and reads the dataset back in the user's terms."""

import gzip
import json
import shutil
from functools import cached_property
from pathlib import Path

import numpy as np
from harness import millrace

ENDS = ("source", "target")


class Imported:
    def __init__(self, folder, summary=None):
        self.folder, self.summary = Path(folder), summary
        self.manifest = json.loads((self.folder / "manifest.json").read_text())

    def array(self, name):
        entry = self.manifest["arrays"][name]
        if entry["type"] == "text":
            return np.array((self.folder / entry["file"]).read_text().splitlines())
        dtype = f"<{entry['type'][0]}{int(entry['type'][1:]) // 8}"
        return np.fromfile(self.folder / entry["file"], dtype).reshape(entry["shape"])

    @cached_property
    def ids(self):
        if "first" in self.manifest["node_ids"]:
            nodes = int((self.folder / "meta.txt").read_text().split()[1])
            return np.arange(nodes) + self.manifest["node_ids"]["first"]
        return self.array("node_ids")

    @property
    def edges(self):
        """Sorted (source, target) or (source, target, weight)."""
        columns = [self.ids[self.array("indices")], self.ids.repeat(np.diff(self.array("indptr")))]
        if "edge_weight" in self.manifest["arrays"]:
            columns.append(self.array("edge_weight"))
        return sorted(zip(*(column.tolist() for column in columns), strict=True))

    @property
    def features(self):
        return dict(zip(self.ids.tolist(), self.array("feat").tolist(), strict=True))

    @property
    def kinds(self):
        return {it["name"]: it["kind"] for it in self.manifest["features"] if "kind" in it}

    @property
    def columns(self):
        """Each node's value, or None, for each column of columns.bin."""
        values = self.array("columns").T
        return dict(zip(self.kinds, np.where(np.isnan(values), None, values).tolist(), strict=True))

    @property
    def labels(self):
        names = self.manifest["class_names"]
        pairs = zip(self.ids.tolist(), self.array("label"), strict=True)
        return {node: names[label] for node, label in pairs if label >= 0}

    @property
    def splits(self):
        return [self.ids[self.array(f"{name}_set")].tolist() for name in ("train", "valid", "test")]

    @property
    def counts(self):
        return self.summary["import"]

    @property
    def stderr(self):
        lines = [f"{each['topic']}: {each['text']}" for each in self.counts["decisions"]]
        return "\n".join(lines + self.summary["warnings"])


class Typed:
    """A typed dataset. Its parts are read as plain datasets are."""

    def __init__(self, folder, summary=None):
        self.folder, self.summary = Path(folder), summary
        self.manifest = json.loads((self.folder / "manifest.json").read_text())
        self.types, self.relations, self.targets = (
            {entry["name"]: entry for entry in self.manifest[key]}
            for key in ("node_types", "relations", "targets")
        )

    counts = Imported.counts

    def part(self, folder, names, name):
        return Imported(self.folder / folder / str(list(names).index(name)))

    def table(self, name):
        if name in self.types:
            return self.part("nodes", self.types, name)
        return self.part("edges", self.relations, name)

    def relation(self, name):
        return self.part("relations", self.relations, name)

    def target(self, name):
        target = self.part("targets", self.targets, name)
        target.ids = self.table(self.targets[name]["for"]).ids
        return target

    def feature_names(self, name):
        return [column["name"] for column in self.table(name).manifest["features"]]

    def edges(self, name, *arrays):
        """Sorted (source, target), with each edge's value in any other arrays."""
        sources, targets = (self.table(self.relations[name][end]).ids for end in ENDS)
        part = self.relation(name)
        columns = [sources[part.array("indices")], targets.repeat(np.diff(part.array("indptr")))]
        columns += map(part.array, arrays)
        return sorted(zip(*(column.tolist() for column in columns), strict=True))

    def rows(self, name):
        """The (source, target) of each row of a relation's table."""
        ends = (
            self.table(self.relations[name][end]).ids[self.table(name).array(f"edge_{end}s")]
            for end in ENDS
        )
        return list(zip(*(end.tolist() for end in ends), strict=True))


def fnv1a(text):
    value = 0xCBF29CE484222325
    for byte in text.encode():
        value = (value ^ byte) * 0x100000001B3 % 2**64
    return value


def code(category):
    return fnv1a(category) >> 11


def write(name, text):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    data = text.encode() if isinstance(text, str) else text
    path.write_bytes(gzip.compress(data) if path.suffix == ".gz" else data)
    return path


def imported(source, *flags, **options):
    shutil.rmtree("out", ignore_errors=True)
    done = millrace("dataset", "import", source, "out", *flags, "--json", **options)
    return (Typed if Path("out/relations").exists() else Imported)("out", json.loads(done.stdout))


def refusal(source, *flags):
    """The message, after checking that nothing was left behind."""
    before = set(Path().iterdir())
    done = millrace("dataset", "import", source, "refused", *flags, "--json", status=2)
    assert set(Path().iterdir()) == before
    assert json.loads(done.stdout)["error"].split()[-1] in done.stderr
    return done.stderr


def stand_ins():
    """Small files with the names and layouts of those that the guides download."""
    random = np.random.default_rng(0)
    pairs, labels = random.integers(100, size=(400, 2)), random.integers(3, size=100)
    x = random.random((100, 4))

    def save(name, array, form="%d", **options):
        np.savetxt(write(name, ""), array, form, **{"delimiter": ",", **options})

    save("com-friendster.ungraph.txt.gz", pairs * 7, delimiter="\t", header="Undirected graph: x")
    save("products/raw/edge.csv.gz", pairs)
    save("products/raw/node-feat.csv.gz", x, "%f")
    save("products/raw/node-label.csv.gz", labels)
    for split, ids in zip(
        ("train", "valid", "test"), np.split(np.arange(100), [60, 80]), strict=True
    ):
        save(f"products/split/sales_ranking/{split}.csv.gz", ids)
    for name, array in {
        "paper/node_feat": x.astype("f2"),
        "paper/node_label": labels.astype(float),
        "paper/node_year": random.integers(2016, 2020, size=100),
        "paper___cites___paper/edge_index": pairs.T.copy(),
    }.items():
        np.save(write(f"mag240m_kddcup2021/processed/{name}.npy", ""), array)
