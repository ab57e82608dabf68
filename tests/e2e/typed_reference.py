"""The typed models from their definitions, over the whole graph, in NumPy."""

import json
from pathlib import Path

import numpy as np
from harness import millrace
from reference import layer_norm, relu
from safetensors import safe_open
from safetensors.numpy import load_file


class Edges:
    def __init__(self, folder):
        degrees = np.diff(np.fromfile(folder / "indptr.bin", "u4")).astype(int)
        self.src = np.fromfile(folder / "indices.bin", "u4")
        self.dst = np.arange(len(degrees)).repeat(degrees)
        self.degrees = degrees[:, None]
        if (folder / "edge_rows.bin").exists():
            self.rows = np.fromfile(folder / "edge_rows.bin", "u4")

    def sum(self, messages):
        sums = np.zeros((len(self.degrees), *messages.shape[1:]))
        np.add.at(sums, self.dst, messages)
        return sums

    def mean(self, messages):
        return self.sum(messages) / np.maximum(self.degrees, 1)

    def max(self, messages):
        tops = np.full((len(self.degrees), messages.shape[1]), -np.inf)
        np.maximum.at(tops, self.dst, messages)
        return np.where(self.degrees > 0, tops, 0)


class TypedReference:
    def __init__(self, model, dataset):
        self.weights = {name: array.astype(float) for name, array in load_file(model).items()}
        self.about = safe_open(model, "np").metadata()
        self.topology = json.loads(self.about["topology"])
        self.names = [table["name"] for table in self.topology["tables"]]
        self.folder = Path(dataset)
        self.inputs = []
        for name in self.names:
            flags = ["--output", "inputs", "--type", name, "--out", "x.npy", "--overwrite"]
            millrace("predict", model, *flags)
            self.inputs.append(np.load("x.npy").astype(float))

    def edges(self, relation):
        return Edges(self.folder / f"relations/{self.topology['relations'].index(relation)}")

    def sage(self, relation, x, w, _last):
        edges = self.edges(relation)
        join = getattr(edges, self.about["aggr"])
        z = join(x[relation["source"]][edges.src]) @ w["lin_l.weight"].T + w["lin_l.bias"]
        if "edge_table" in relation:
            z += join(self.inputs[relation["edge_table"]][edges.rows]) @ w["lin_edge.weight"].T
        return z + x[relation["target"]] @ w["lin_r.weight"].T

    def gat(self, relation, x, w, last):
        edges, own, heads = self.edges(relation), x[relation["target"]], int(self.about["heads"])
        theirs = (x[relation["source"]] @ w["lin_src.weight"].T)[edges.src]
        theirs = theirs.reshape(len(theirs), heads, -1)
        ours = (own @ w["lin_dst.weight"].T).reshape(len(own), heads, -1)
        scores = (theirs * w["att_src"]).sum(2) + (ours * w["att_dst"]).sum(2)[edges.dst]
        shares = np.exp(np.where(scores > 0, scores, 0.2 * scores))
        sums = edges.sum(theirs * (shares / edges.sum(shares)[edges.dst])[:, :, None])
        z = sums.mean(1) if last else sums.reshape(len(own), -1)
        if "edge_table" in relation:
            z += (
                edges.mean(self.inputs[relation["edge_table"]][edges.rows]) @ w["lin_edge.weight"].T
            )
        return z + own @ w["res.weight"].T + w["bias"]

    def layer(self, index, x, last):
        """By table, for those that the model has weights for."""
        sums = {}
        for relation in self.topology["relations"]:
            source, target = (self.names[relation[end]] for end in ("source", "target"))
            prefix = f"convs.{index}.{source}__{relation['name']}__{target}."
            w = {k.removeprefix(prefix): v for k, v in self.weights.items() if k.startswith(prefix)}
            if w:
                z = getattr(self, self.about["model"])(relation, x, w, last)
                sums[relation["target"]] = sums.get(relation["target"], 0) + z
        return sums

    def outputs(self):
        x, layers = self.inputs, int(self.about["num_layers"])
        (seeds,), has_head = self.topology["seeds"], "head.0.weight" in self.weights
        for i in range(layers):
            last = i == layers - 1 and not has_head
            z = self.layer(i, x, last)
            if last:
                return z[seeds]
            for table in z:
                if self.about["residual"] == "true" and i > 0:
                    z[table] += x[table]
                z[table] = relu(
                    layer_norm(z[table], self.weights, f"norms.{i}.{self.names[table]}")
                )
            x = z
        rows = [
            x[end["source"]][np.fromfile(self.folder / f"edges/{self.forward(seeds)}/{file}", "u4")]
            for end, file in zip(
                self.topology["relations"][-2:],
                ("edge_sources.bin", "edge_targets.bin"),
                strict=True,
            )
        ]
        w = self.weights
        hidden = relu(
            np.hstack([*rows, self.inputs[seeds]]) @ w["head.0.weight"].T + w["head.0.bias"]
        )
        return hidden @ w["head.2.weight"].T + w["head.2.bias"]

    def forward(self, table):
        return [each["name"] for each in self.topology["relations"]].index(self.names[table])
