"""What `cmake --install` leaves."""

import os
import pty
import select
import time
from pathlib import Path

import pytest
from descriptions import ROOT, output
from harness import SMALL

TYPED = [
    ("millrace tr", "train"),
    ("millrace train --batch-s", "--batch-size"),
    ("millrace train --feature-store ma", "mapped"),
    ("millrace train --feature-store=ma", "mapped"),
    ("millrace serve --log-format j", "json"),
    ("millrace dataset imp", "import"),
    ("millrace dataset import edges.csv --undir", "--undirected"),
    ("millrace train my-gr", "my-graph"),
    ("millrace train --no-eval my-gr", "my-graph"),
    ("millrace submit --file my-j", "my-job.yaml"),
]


def test_it_trains_and_imports_with_no_environment_and_nothing_from_the_build(installed, data):
    Path("edges.csv").write_text("".join(f"{i},{i * 7 % 50}\n" for i in range(50)))
    output(installed / "bin/millrace", "dataset", "import", "edges.csv", "out", env={})
    output(installed / "bin/millrace", "train", data / "graph", *SMALL, "--trainers", 2, env={})
    for program in (installed / "bin").iterdir():
        assert str(ROOT / "build") not in output("ldd", program)


def type_into(shell, setup, path):
    """Types each line and a tab into a terminal, and returns the last word of each line by then."""
    pid, terminal = pty.fork()
    if pid == 0:
        env = {"PATH": path, "HOME": str(Path.cwd()), "TERM": "dumb"}
        os.execvpe(shell[0], shell, env)
    # Ctrl-A goes to the line's start, where `echo` keeps the command from being run.
    lines = [f"{typed}\t\x05 >>lines\x01echo " for typed, _ in TYPED]
    seen, record = b"", Path("lines")
    record.touch()
    for count, line in enumerate([f"{setup}; echo ready >>lines", *lines], start=1):
        os.write(terminal, line.encode() + b"\n")
        deadline = time.monotonic() + 20
        while len(record.read_text().splitlines()) < count:
            assert time.monotonic() < deadline, seen
            if select.select([terminal], [], [], 0.05)[0]:
                seen += os.read(terminal, 65536)
        time.sleep(0.1)  # For the line editor to take the terminal again.
    os.close(terminal)
    os.waitpid(pid, 0)
    return [
        line.replace("=", " ").split()[-1].rstrip("/")
        for line in record.read_text().splitlines()[1:]
    ]


@pytest.mark.parametrize(
    ("shell", "setup"),
    [
        (["bash", "--norc"], "source {}/bash-completion/completions/millrace"),
        (["zsh", "-f"], "bindkey -e; fpath+={}/zsh/site-functions; autoload compinit; compinit -u"),
        (["fish", "--no-config"], "source {}/fish/vendor_completions.d/millrace.fish"),
    ],
    ids=["bash", "zsh", "fish"],
)
def test_a_tab_completes_commands_flags_choices_and_files(installed, shell, setup):
    Path("my-graph").mkdir()
    Path("my-job.yaml").touch()
    path = f"{installed}/bin:{os.environ['PATH']}"
    completed = type_into(shell, setup.format(installed / "share"), path)
    assert completed == [word for _, word in TYPED]
