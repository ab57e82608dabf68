"""The models from their definitions, over the whole graph, in NumPy."""

import json
from pathlib import Path

import numpy as np
from safetensors import safe_open
from safetensors.numpy import load_file


def relu(x):
    return np.maximum(x, 0)


def layer_norm(z, weights, name):
    """Leaves `z` as it is if the model has no such norm."""
    if f"{name}.weight" not in weights:
        return z
    z = (z - z.mean(1, keepdims=True)) / np.sqrt(z.var(1, keepdims=True) + 1e-5)
    return z * weights[f"{name}.weight"] + weights[f"{name}.bias"]


class Reference:
    def __init__(self, model, dataset):
        self.weights = {name: array.astype(float) for name, array in load_file(model).items()}
        self.about = safe_open(model, "np").metadata()
        self.folder = Path(dataset)
        degrees = np.diff(self.read("indptr", "u4"))
        self.nodes = len(degrees)
        self.src, self.dst = self.read("indices", "u4"), np.arange(self.nodes).repeat(degrees)
        if self.about["model"] in ("gcn", "gat"):
            others, everyone = self.src != self.dst, np.arange(self.nodes)
            self.src, self.dst = (np.append(end[others], everyone) for end in (self.src, self.dst))
        self.degrees = np.bincount(self.dst, minlength=self.nodes)[:, None]

    def read(self, name, dtype):
        return np.fromfile(self.folder / f"{name}.bin", dtype)

    def total(self, messages):
        sums = np.zeros((self.nodes, *messages.shape[1:]))
        np.add.at(sums, self.dst, messages)
        return sums

    def mean(self, messages):
        return self.total(messages) / np.maximum(self.degrees, 1)

    def largest(self, messages):
        tops = np.full((self.nodes, messages.shape[1]), -np.inf)
        np.maximum.at(tops, self.dst, messages)
        return np.where(self.degrees > 0, tops, 0)

    def sage(self, x, w, _last):
        join = {"mean": self.mean, "sum": self.total, "max": self.largest}[self.about["aggr"]]
        return join(x[self.src]) @ w["lin_l.weight"].T + w["lin_l.bias"] + x @ w["lin_r.weight"].T

    def gcn(self, x, w, _last):
        scaled = x @ w["lin.weight"].T / np.sqrt(self.degrees)
        return self.total(scaled[self.src]) / np.sqrt(self.degrees) + w["bias"]

    def gat(self, x, w, last):
        z = (x @ w["lin.weight"].T).reshape(self.nodes, int(self.about["heads"]), -1)
        scores = (z * w["att_src"]).sum(2)[self.src] + (z * w["att_dst"]).sum(2)[self.dst]
        shares = np.exp(np.where(scores > 0, scores, 0.2 * scores))
        heads = self.total(z[self.src] * shares[:, :, None]) / self.total(shares)[:, :, None]
        return (heads.mean(1) if last else heads.reshape(self.nodes, -1)) + w["bias"]

    def pinsage(self, x, w, last):
        pooled = self.mean(relu(x @ w["Q.weight"].T + w["Q.bias"])[self.src])
        z = np.hstack([pooled, x]) @ w["W.weight"].T + w["W.bias"]
        return z if last else z / np.sqrt((relu(z) ** 2).sum(1, keepdims=True) + 1e-12)

    def gin(self, x, w, last):
        z = (x + self.total(x[self.src])) @ w["nn.lins.0.weight"].T + w["nn.lins.0.bias"]
        z = relu(layer_norm(z, w, "nn.norms.0")) @ w["nn.lins.1.weight"].T + w["nn.lins.1.bias"]
        if not last:
            return z
        z = relu(layer_norm(z, w, f"norms.{int(self.about['num_layers']) - 1}"))
        return z @ w["lin.weight"].T + w["lin.bias"]

    def outputs(self):
        x = self.read("feat", "f4").reshape(self.nodes, -1).astype(float)
        layers = int(self.about["num_layers"])
        for i in range(layers):
            own = {k.removeprefix(f"convs.{i}."): array for k, array in self.weights.items()}
            z = getattr(self, self.about["model"])(x, own, i == layers - 1)
            if i == layers - 1:
                break
            if self.about["residual"] == "true" and i > 0:
                z += x
            if self.about["layer_norm"] == "true":
                z = layer_norm(z, own, f"norms.{i}")
            x = relu(z)
        if self.about["task"] == "regression":
            z = z * json.loads(self.about["target_deviations"])
            z += json.loads(self.about["target_means"])
        return z


def cross_entropy(logits, classes):
    return np.log(np.exp(logits).sum(1)) - logits[np.arange(len(classes)), classes]


def roc_auc(scores, y_true):
    return (np.sign(scores[y_true == 1][:, None] - scores[y_true == 0]).mean() + 1) / 2
