"""The check of dependencies, on a small tree with one include planted in it."""

import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).with_name("layers.py")
HEADERS = ["shm/a.h", "worker/a.h", "services/api/a.h", "services/node/a.h", "tests/a.h"]
HEADERS += ["engine/nn/a.h", "importers/a.h"]


def check(root, file, include):
    for name in (*HEADERS, file):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    (root / file).write_text(f"#include <vector>\n#include {include}\n")
    done = subprocess.run([sys.executable, SCRIPT, file], cwd=root, capture_output=True, text=True)
    return done.returncode, done.stderr


def test_a_violation_is_named_by_file_line_and_rule(tmp_path):
    assert check(tmp_path, "shm/b.cpp", '"worker/a.h"') == (
        1,
        "shm/b.cpp:2: shm may not include worker (worker/a.h)\n",
    )


@pytest.mark.parametrize(
    ("file", "include", "rule"),
    [
        ("engine/nn/b.cu", '"../../worker/a.h"', "nn may not include worker"),
        ("engine/b.h", "<shm/a.h>", "engine may not include shm"),
        ("services/trainer/b.h", '"services/node/a.h"', "trainer may not include services/node"),
        ("services/api/b.h", '"services/node/a.h"', "api may not include services/node"),
        ("cli/b.h", '"tests/a.h"', "cli may not include tests"),
        ("worker/b.h", "<grpcpp/grpcpp.h>", "worker may not include gRPC"),
        ("predict/b.h", '"millrace/v1/job.pb.h"', "predict may not include protobuf"),
        ("importers/b.h", "<prometheus/counter.h>", "importers may not include Prometheus"),
        ("engine/b.h", "<parquet/api/reader.h>", "engine may not include Arrow"),
        ("services/node/b.h", "<ATen/ATen.h>", "node may not include libtorch"),
        ("engine/gpu/cuda/b.cpp", '"engine/nn/a.h"', "gpu may not include engine/nn"),
        ("worker/b.h", '"importers/a.h"', "worker may not include importers"),
        ("new/b.h", "<string>", "new has no line"),
    ],
)
def test_an_include_against_the_table_fails(tmp_path, file, include, rule):
    status, message = check(tmp_path, file, include)
    assert status == 1
    assert rule in message


@pytest.mark.parametrize(
    ("file", "include"),
    [
        ("worker/b.h", '"shm/a.h"'),
        ("services/node/b.h", '"services/node/a.h"'),
        ("services/node/b.h", '"services/api/a.h"'),
        ("importers/b.h", "<arrow/api.h>"),
        ("tests/b.h", '"services/node/a.h"'),
    ],
)
def test_an_include_that_the_table_allows_passes(tmp_path, file, include):
    assert check(tmp_path, file, include) == (0, "")
