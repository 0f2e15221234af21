import textwrap
from collections import namedtuple
from pathlib import Path

import pytest

from qsmith.cli import main

Outcome = namedtuple("Outcome", "status out err")

HALVER = """
import qsmith as qs

@qs.estimator(
    inputs={"x": qs.Signal(-100, 100, resolution=1, unit="[bold]V[/x]")},
    state={"mean": 0.0},
    tolerance={"mean": 0.001},
    units={"mean": "[bold]V[/x]"},
)
def halver(s, x):
    s.mean = (s.mean + x) / 2
    return {"mean": s.mean}
"""
SUMMER = """
@qs.estimator(inputs={"z": qs.Signal(-100, 100, resolution=1, shape=2)}, name="summer")
def total(s, z):
    return {"sum": z[0] + z[1]}
"""


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def qsmith(capsys):
    """Runs a command line in this process. Arguments with spaces go after the first."""

    def run(line, *more):
        with pytest.raises(SystemExit) as stopped:
            main([*line.split(), *more])
        return Outcome(stopped.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def write():
    def write(name, text):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")

    return write


@pytest.fixture
def snapshot():
    """Gives everything under the current folder, to show that nothing has changed."""
    return lambda: {str(p): p.is_file() and p.read_bytes() for p in Path().rglob("*")}


@pytest.fixture
def specs(write):
    """one.py holds `halver`, two.py adds `summer`, and log.csv feeds both."""
    write("one.py", HALVER)
    write("two.py", HALVER + SUMMER)
    write("log.csv", "x,a,b\n8,1,2\n8,3,4\n-2,5,6\n")
