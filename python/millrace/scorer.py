"""A client of `millrace serve-model`."""

import math
from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np
from google.protobuf.json_format import MessageToDict, ParseDict
from google.protobuf.struct_pb2 import Struct

from millrace.arrays import Data
from millrace.connection import Connection, Service, Tls
from millrace.v1 import score_service_pb2 as api

SCORE_SERVICE = Service(
    "millrace.v1.ScoreService",
    "millrace serve-model",
    ("GetModel", api.GetModelRequest(), api.GetModelResponse),
)
# A regression's value may have one of these names too.
WHOLE_COLUMNS = ("id", "source", "target", "rank", "time")


def json_of(value: Data, key: object = None) -> Data:
    """A JSON number is a double, so a larger whole one goes as text. NaN and NaT are missing."""
    import pandas

    if isinstance(value, Mapping) or (key == "features" and isinstance(value, pandas.Series)):
        return {str(name): json_of(each, name) for name, each in value.items()}
    value = value.tolist() if hasattr(value, "detach") else value  # A tensor.
    if isinstance(value, str | bool):
        return value
    if isinstance(value, Iterable):
        return [json_of(each) for each in value]
    if pandas.isna(value):
        return None
    if isinstance(value, np.number | np.bool_):
        value = value.item()
    is_double = isinstance(value, int | float) and math.isfinite(value)
    is_exact = not isinstance(value, int) or abs(value) <= 1 << 53
    return value if is_double and is_exact else str(value)


def row_of(result: Struct, columns: Iterable[str]) -> dict[str, Any]:
    row: dict[str, Any] = {name: result[name] for name in columns}
    numbers = {name: row[name] for name in WHOLE_COLUMNS if isinstance(row.get(name), float)}
    return row | {name: int(value) for name, value in numbers.items() if value.is_integer()}


class Scorer:
    """Asks a model that is being served. A refusal is a ServerError.

    The token and TLS are as for a Client. A call waits `patience` seconds for an absent server.
    """

    def __init__(
        self,
        server: str = "127.0.0.1:7480",
        *,
        token: str | None = None,
        tls: Tls | None = None,
        plaintext: bool = False,
        patience: float = 2,
    ) -> None:
        self._connection = Connection(
            SCORE_SERVICE, server, token=token, tls=tls, plaintext=plaintext, patience=patience
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.channel.close()

    def score(
        self,
        nodes: Iterable[Data] | None = None,
        *,
        pairs: Iterable[Data] | None = None,
        top_k: int | None = None,
        type: str | None = None,
        at: Data = None,
        output: str | None = None,
        timeout: float = 30,
    ) -> list[dict[str, Any]]:
        """The rows that `millrace predict` would write. See docs/scoring.md."""
        if isinstance(nodes, str | Mapping):
            raise TypeError("nodes is a list. Put a single node into one.")
        given = {"nodes": nodes, "pairs": pairs, "top_k": top_k}
        given |= {"type": type, "at": at, "output": output}
        fields = {name: json_of(value) for name, value in given.items() if value is not None}
        request = ParseDict(fields, api.ScoreRequest())
        answer = self._connection.ask("Score", request, api.ScoreResponse, timeout)
        return [row_of(result, answer.columns) for result in answer.results]

    def model(self) -> dict[str, Any]:
        """Its files, task, classes, columns and relations."""
        answer = self._connection.ask(*SCORE_SERVICE.greeting, timeout=30)
        return dict(MessageToDict(answer.model))

    def reload(self, run: str = "", dataset: str = "") -> dict[str, Any]:
        """Loads the same paths again, or others in the server's data root. Returns `model`."""
        request = api.ReloadRequest(run=run, dataset=dataset)
        return dict(
            MessageToDict(self._connection.ask("Reload", request, api.ReloadResponse).model)
        )
