"""What only a real process shows."""

import os
import subprocess
import sys

import pytest

import qsmith as qs


def python(*arguments, stdout=subprocess.PIPE, **environment):
    return subprocess.run(
        [sys.executable, *arguments],
        stdout=stdout,
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | environment,
    )


def test_the_version_needs_no_heavy_import():
    done = python("-X", "importtime", "-m", "qsmith", "--version")
    assert (done.returncode, done.stdout) == (0, f"qsmith {qs.__version__}\n")
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"matplotlib", "pandas", "scipy", "unicorn"}


@pytest.mark.parametrize(
    ("line", "status", "notes"),
    [
        ("run one.py --data log.csv", 0, ""),
        ("check one.py --data wild.csv", 1, "Checking halver...\n"),
    ],
)
def test_a_closed_pipe_is_quiet_and_keeps_the_status(specs, write, line, status, notes):
    write("wild.csv", "x\n500\n")
    reader, writer = os.pipe()
    os.close(reader)
    done = python("-m", "qsmith", *line.split(), stdout=writer)
    os.close(writer)
    assert (done.returncode, done.stderr) == (status, notes)


def test_an_ascii_terminal_gets_a_table(specs, write):
    write("température.csv", "x\n5\n")
    line = "-m qsmith check one.py --data température.csv"
    done = python(*line.split(), PYTHONIOENCODING="ascii")
    assert done.returncode == 0
    assert "temp\\xe9rature.csv" in done.stdout
