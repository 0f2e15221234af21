"""Bad input gives a clear error and status 2, and changes no file."""

import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.usefixtures("specs")

COMMANDS = [
    "generate bad.py -o out",
    "run bad.py:bad --data log.csv -o out/result.csv",
    "check bad.py --json out/report.json",
    "cost bad.py --json out/cost.json",
]
# It follows a good estimator, whose files must not be written either.
BAD = """
from one import halver, qs

@qs.estimator(inputs=halver.inputs, state={"v": 0.0}, tolerance={"v": 0.1})
def bad(s, x):
    STATEMENT
    return {"v": s.v}
"""


@pytest.fixture
def refused(qsmith, snapshot):
    def refused(line):
        before = snapshot()
        done = qsmith(line)
        assert done[:2] == (2, ""), done.err
        assert "Traceback" not in done.err
        assert snapshot() == before
        return done.err

    return refused


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        ("s.v = 1.01 * s.v + x", ["bad.py:", "unstable"]),
        ("s.v = s.v + x", ["bad.py:", "qs.State("]),
        ("s.v = x * qs.zeros(3)", ["bad.py:5:", "shape (), not (3,)"]),
        ("s.v = {}['gain']", ["bad.py:5:", "KeyError: 'gain'"]),
        ("raise SystemExit(0)", ["bad.py:5:", "sys.exit(0)"]),
    ],
    ids=["unstable", "integrator", "shape", "raises", "exits"],
)
def test_a_bad_step_function(refused, write, command, statement, expected):
    write("bad.py", BAD.replace("STATEMENT", statement))
    message = refused(command)
    assert all(part in message for part in expected), message


def test_an_unstable_library_system(refused, write):
    write(
        "bad.py", "from one import *\nbad = qs.StateSpace(halver.inputs['x'], A=2, B=1, C=1, D=0)"
    )
    assert refused("generate bad.py").startswith("bad.py:2: This StateSpace is unstable")


@pytest.mark.parametrize("command", [*COMMANDS[1:], "demo"])
def test_a_missing_compiler(refused, write, command, monkeypatch, tmp_path):
    write("bad.py", BAD.replace("STATEMENT", "s.v = s.v / 2 + x"))
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CC", raising=False)
    monkeypatch.setitem(sys.modules, "ziglang", None)
    message = refused(command)
    assert "No C compiler found" in message and "pip install ziglang" in message


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("run one.py --data log.csv --map x=[b] -o out.csv", "log.csv has no column '[b]'"),
        ("check two.py --data log.csv --json out.json", "no column for the input 'z[0]'"),
        ("check two.py --data log.csv --map q=a", "--map names 'q', but the inputs are 'x', 'z'"),
        ("check one.py --data log.csv --map x", "--map takes INPUT=COLUMN"),
        ("check one.py --map x=a", "needs --data"),
        ("check one.py --data absent.csv", "absent.csv"),
        ("check one.py --on mars", "Cannot run on 'mars'"),
        ("check one.py --json log.csv/report.json", "log.csv is not a folder"),
        ("check absent.py", "Cannot read absent.py"),
        ("check log.csv", "A spec is file.py or file.py:name"),
        ("check two.py:third", "no estimator named 'third'. It has: halver, total, summer"),
        ("check one.py --[bold]", "--[bold]"),
        ("cost one.py --target z80", "Unknown target 'z80'"),
        ("generate one.py -o log.csv", "log.csv is not a folder"),
        ("run one.py", "--data"),
        ("run two.py --data log.csv", "two.py:halver, two.py:summer"),
        ("run one.py --data log.csv --data log.csv", "takes one log"),
        ("run one.py --data log.csv --smooth", "Only a Tracker"),
        ("run one.py --data log.csv --raw --smooth", "--smooth has none"),
        ("run one.py --data log.csv --raw --on reference", "--on reference has none"),
        ("run one.py --data log.csv -o .", "not a regular file"),
        ("new 2fast", "cannot start C names"),
        ("new lambda", "Choose another"),
        ("new speed --kind magic", "Unknown kind 'magic'"),
    ],
)
def test_bad_arguments(refused, line, expected):
    assert expected in refused(line)


@pytest.mark.parametrize(
    "line",
    ["run one.py --data log.csv -o two.py", "check one.py --json two.py", "generate one.py"],
)
def test_someone_elses_file_is_refused_before_the_work(refused, line, monkeypatch):
    Path("halver.h").write_text("/* mine */")
    monkeypatch.delattr("qsmith.api.Estimator.build")
    assert refused(line).startswith("Will not overwrite")


def test_a_fault_of_qsmiths_is_not_a_failed_check(qsmith, monkeypatch):
    monkeypatch.delattr("qsmith.api.Estimator.build")
    done = qsmith("check one.py")
    assert done.status == 3
    assert "AttributeError" in done.err and "a fault in qsmith" in done.err
