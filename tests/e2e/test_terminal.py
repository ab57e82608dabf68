import contextlib
import fcntl
import os
import pty
import re
import signal
import struct
import subprocess
import termios

from harness import ENV, FOREVER, MILLRACE, SMALL, millrace


def test_off_a_terminal_there_are_plain_lines_and_stdout_is_left_alone(graph):
    done = millrace("train", graph, *SMALL, "--epochs", 3)
    assert done.stdout == ""
    assert not re.search(r"[\r\x1b]", done.stderr)
    assert done.stderr.startswith(millrace("--version").stdout)
    titles = [line.split()[0] for line in done.stderr.splitlines() if not line.startswith(" ")]
    assert titles.count("epoch") == 3
    assert " ".join(titles[1:8]) == "dataset model training chosen workers memory output"
    assert (
        " ".join(titles[-9:])
        == "accuracy macro_f1 baseline time trainers samplers limit saved report"
    )


def test_a_long_epoch_gives_progress_lines_off_a_terminal(graph, start):
    job = start(graph, "--fanout", -1, -1, -1, "--hidden", 2048, "--batch-size", 1)
    line = job.wait_for_line(r"^ *\d+% +step .*$")[0]
    assert re.search(r"step [\d,]+/10,000 +[\d.]+ steps/s +.* left", line)


def test_a_terminal_gets_a_bar_that_fits_and_is_erased(graph):
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 76, 0, 0))
    command = [MILLRACE, "train", graph, *SMALL, *FOREVER]
    screen = ""
    bar_pattern = r"(\[=*>? *\] +\d+% [^\r\n]*)\r\x1b\[K"
    with subprocess.Popen(command, stderr=theirs, env=ENV | {"TERM": "xterm"}) as process:
        os.close(theirs)
        while len(set(bars := re.findall(bar_pattern, screen))) < 3:
            screen += os.read(ours, 65536).decode()
        process.send_signal(signal.SIGINT)
        with contextlib.suppress(OSError):
            while chunk := os.read(ours, 65536):
                screen += chunk.decode()
    os.close(ours)
    assert process.returncode == 130
    assert all(len(bar) < 76 and "steps/s" in bar and "left" in bar for bar in bars)
    assert screen.rsplit("\x1b[K", 1)[1].startswith("saved")


def test_a_reader_that_goes_away_does_not_end_the_job(graph):
    command = [MILLRACE, "train", graph, *SMALL, "--out", "run"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, env=ENV) as process:
        process.stderr.readline()
        process.stderr.close()
    assert process.returncode == 0
    assert os.path.exists("run/model.safetensors")
