"""Random schemas with times, and tables for them whose future can be drawn again."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from market import write_table

END, VALID, TEST = 200, 130, 165
START = np.datetime64("2021-03-01")
CLOCKS = {
    "ticks": (lambda step: 1800 + step, "10"),
    "days": (lambda step: START + step * np.timedelta64(1, "D"), "10d"),
    "hours": (lambda step: START + step * np.timedelta64(3600, "s"), "10h"),
    "unix": (lambda step: 1_600_000_000_000 + 60_000 * step, "10min"),
}
COLUMNS = {
    "size": lambda rng, rows: (rng.lognormal(0, 3) * rng.normal(size=rows)).round(4),
    "colour": lambda rng, rows: rng.choice(["red", "", f"blue{rng.integers(99)}"], rows),
    "flag": lambda rng, rows: rng.choice(["true", "false"], rows),
}
LABELS = {
    "classification": lambda rng, rows: rng.choice(["cat", "dog", f"e{rng.integers(99)}"], rows),
    "regression": lambda rng, rows: rng.normal(size=rows).round(3),
    "multilabel": lambda rng, rows: rng.choice(["a", "a;b", f"b;c{rng.integers(99)}"], rows),
}
JOBS = ["nodes", "edges", "listed", "made", "links"]


@dataclass
class Entry:
    name: str
    timed: bool
    columns: list
    ends: dict  # A type for each column that names a node.
    keys: dict


class History:
    """Two to four types and two to four relations. `n1` and `e0` have times, and `n0` may."""

    def __init__(self, seed):
        rng = np.random.default_rng(seed)
        self.job = JOBS[seed % len(JOBS)]
        self.clock, self.within = list(CLOCKS.values())[seed % len(CLOCKS)]
        self.task = str(rng.choice(list(LABELS)))
        self.types, self.relations = [], []

        def some(names):
            return [name for name in names if rng.random() < 0.5]

        for k in range(rng.integers(2, 5)):
            timed = k == 1 or bool(rng.random() < 0.5)
            known = [each.name for each in self.types if timed or not each.timed]
            ends = {f"to_{name}": name for name in some(known)}
            self.types.append(Entry(f"n{k}", timed, some(COLUMNS), ends, {"references": ends}))
        for k in range(rng.integers(2, 5)):
            source, target = (f"n{end}" for end in rng.integers(len(self.types), size=2))
            ends = {"source": source, "target": "n1" if k == 0 else target}
            keys = (
                {"undirected": True} if len(set(ends.values())) == 1 and k % 2 == seed % 2 else {}
            )
            keys = keys or {"reverse": k == 0 or bool(rng.random() < 0.7)}
            timed = k == 0 or bool(rng.random() < 0.5)
            self.relations.append(Entry(f"e{k}", timed, some(COLUMNS), ends, ends | keys))
        self.labels = Entry("labels", True, [], {"node": "n1"}, {})
        self.entries = [*self.types, *self.relations, self.labels]
        self.periods = {"valid_from": self.when(VALID), "test_from": self.when(TEST)}

    def when(self, step):
        return str(self.clock(step))

    def flags(self):
        if self.job != "links":
            return []
        valid, test = self.periods.values()
        return ["--task", "link", "--relation", "e0", "--valid-from", valid, "--test-from", test]

    def draw(self, seed, tables=None, after=-1):
        """The rows of `tables` up to the step `after`, in their order, among new ones after it."""
        rng, drawn = np.random.default_rng(seed), {}
        for entry in self.entries:
            new = self._rows(entry, rng, drawn, after)
            old = {name: values[:0] for name, values in new.items()}
            if tables:
                kept = tables[entry.name]["step"] <= after
                old = {name: values[kept] for name, values in tables[entry.name].items()}
            places = np.r_[np.linspace(0, 1, len(old["id"])), rng.random(len(new["id"]))]
            drawn[entry.name] = {
                name: np.r_[old[name], new[name]][places.argsort()] for name in new
            }
        return drawn

    def _rows(self, entry, rng, drawn, after):
        is_node = entry in self.types
        count = rng.integers(150, 300) if is_node else rng.integers(400, 800)
        steps = rng.integers(after + 1, END, count)
        if is_node and after < 0:
            steps[: 20 if entry.timed else count] = 0
        ends = {}
        for column, name in entry.ends.items():
            order = drawn[name]["step"].argsort()
            born = drawn[name]["step"][order]
            chosen = rng.integers(born.searchsorted(steps, "right"))
            ends[column] = drawn[name]["id"][order][chosen], born[chosen]
        if not entry.timed:
            steps = np.max([0 * steps, *(born for _, born in ends.values())], 0)
        rows = {"id": rng.choice(10**12, count, replace=False), "step": steps}
        rows |= {column: ids for column, (ids, _) in ends.items()}
        rows |= {name: COLUMNS[name](rng, count) for name in entry.columns}
        rows["answer"] = LABELS[self.task](rng, count)
        kept = steps > after
        if entry is self.labels:
            pairs = np.stack([rows["node"], steps], 1)
            kept &= np.isin(np.arange(count), np.unique(pairs, return_index=True, axis=0)[1])
        return {name: values[kept] for name, values in rows.items()}

    def write(self, folder, tables):
        """Returns the schema's path."""
        folder = Path(folder)
        folder.mkdir()
        owner = {"nodes": "n1", "edges": "e0", "listed": "labels"}.get(self.job)
        for entry in self.entries:
            rows = tables[entry.name]
            names = ["id"] * (entry is not self.labels) + [*entry.ends, *entry.columns]
            columns = {name: rows[name] for name in names + ["answer"] * (entry.name == owner)}
            if entry.timed:
                columns["time"] = self.clock(rows["step"])
            write_table(folder / f"{entry.name}.csv", **columns)
        schema = {
            section: {
                entry.name: {"file": f"{entry.name}.csv", "id_column": "id", **entry.keys}
                for entry in entries
            }
            for section, entries in (("nodes", self.types), ("edges", self.relations))
        }
        given = {"label_column": "answer", "task": self.task}
        target = {
            "nodes": {"for": "n1", **given},
            "edges": {"for": "e0", **given},
            "listed": {"for": "n1", "file": "labels.csv", "id_column": "node", **given},
            "made": {"for": "n1", "from": "e0", "by": "target", "label": "count(*) > 0"}
            | {"within": self.within},
        }.get(self.job)
        if target:
            schema["targets"] = {"answer": target | self.periods}
        (folder / "schema.yaml").write_text(json.dumps(schema))
        return folder / "schema.yaml"
