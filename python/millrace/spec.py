"""A job's options, from keyword arguments."""

import difflib
import os
from collections.abc import Iterable, Mapping

import numpy as np
from google.protobuf import json_format

from millrace.v1.job_pb2 import JobSpec, PredictionSpec

FIELDS = JobSpec.DESCRIPTOR.fields_by_name
PREDICTION_FIELDS = PredictionSpec.DESCRIPTOR.fields_by_name
FLAG_NAMES = {
    "lr": "learning_rate",
    "memory_limit": "memory_limit_bytes",
    "name": "display_name",
    "presample_epoch": "presample_epochs",
}


def plain(name: str, value: object) -> object:
    """The value as the API's JSON has it."""
    field = FIELDS[name]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if field.enum_type is not None and isinstance(value, str):
        names = {each.name.rsplit("_", 1)[1]: each.name for each in field.enum_type.values}
        return names.get(value.upper().replace("AUTO", "UNSPECIFIED"), value)
    return (
        np.atleast_1d(np.asarray(value)).tolist()
        if field.is_repeated
        else np.asarray(value).tolist()
    )


def make_spec(options: Mapping[str, object], also: Iterable[str] = ()) -> JobSpec:
    spec = JobSpec()
    for given, value in options.items():
        name = FLAG_NAMES.get(given, given)
        if name not in FIELDS:
            near = difflib.get_close_matches(given, [*FIELDS, *FLAG_NAMES, *also], n=1)
            hint = f" Did you mean {near[0]}?" if near else ""
            raise TypeError(f"a job has no option {given}.{hint}")
        if name != given and name in options:
            raise TypeError(f"{given} and {name} are one option. Keep one.")
        if value is None:
            continue
        if name in ("samplers", "trainers") and value == "auto":
            spec.time_workers = True
            continue
        try:
            json_format.ParseDict({name: plain(name, value)}, spec)
        except json_format.ParseError as error:
            raise ValueError(f"{given} cannot be {value!r}: {error}") from None
    return spec


def make_prediction(options: Mapping[str, object]) -> JobSpec:
    own = {name: value for name, value in options.items() if name in PREDICTION_FIELDS}
    spec = make_spec({k: v for k, v in options.items() if k not in own}, also=PREDICTION_FIELDS)
    if own.get("nodes") is not None and own.get("pairs") is not None:
        raise TypeError("a prediction takes nodes or pairs. Keep one.")
    for name, value in own.items():
        text = os.fspath(value) if isinstance(value, os.PathLike) else value
        if name in ("nodes", "pairs") and not isinstance(text, str | None):
            raise TypeError(
                f"{name} is the path of a file under the server's data root. Save the ids there, "
                "as numpy.save does."
            )
        try:
            if value is not None:
                json_format.ParseDict({name: text}, spec.prediction)
        except json_format.ParseError as error:
            raise ValueError(f"{name} cannot be {value!r}: {error}") from None
    return spec
