import sys
from pathlib import Path

import pytest

from qsmith.cli.spec_file import open_spec

pytestmark = pytest.mark.usefixtures("specs")


def names(argument):
    with open_spec(argument) as estimators:
        return [estimator.name for estimator in estimators]


def append(text, name="two.py"):
    Path(name).write_text(f"{Path(name).read_text()}\n{text}\n")


def test_an_estimator_goes_by_its_variable_or_its_own_name():
    append("alias = halver")
    assert names("two.py") == ["halver", "summer"]
    assert names("two.py:total") == names("two.py:summer") == ["summer"]
    assert names("two.py:alias") == ["halver"]


def test_its_own_name_wins_over_another_estimators_variable():
    append("summer = halver")
    assert names("two.py:summer") == ["summer"]


def test_a_folder_may_hold_a_colon(write):
    write("12:30/one.py", Path("one.py").read_text())
    assert names("12:30/one.py") == names("12:30/one.py:halver") == ["halver"]


@pytest.mark.parametrize("name", ["halver", "Halver"])
def test_two_estimators_cannot_share_a_name(qsmith, name):
    append(f"other = qs.estimator(inputs=total.inputs, name='{name}')(total.spec.step)", "two.py")
    done = qsmith("generate two.py")
    assert done.status == 2
    assert f"two.py:17: The name `{name}` is taken by the estimator at two.py:3" in done.err


def test_neighbours_prints_and_the_main_block(qsmith, write, snapshot):
    write("project/gains.py", "GAIN = 3\n")
    write("project/parts/__init__.py", "")
    write("project/parts/late.py", "OFFSET = 1\n")
    write(
        "project/noisy.py",
        """
        from __future__ import annotations
        import dataclasses, os
        import qsmith as qs
        from gains import GAIN

        print("loading")
        os.chdir(os.path.dirname(__file__))

        @dataclasses.dataclass
        class Settings:
            gain: int = GAIN

        @qs.estimator(inputs={"x": qs.Signal(-9, 9, resolution=1)})
        def noisy(s, x):
            from parts.late import OFFSET
            print("stepping")
            return {"y": Settings().gain * x + OFFSET}

        if __name__ == "__main__":
            raise SystemExit("ran as a script")
        """,
    )
    before, search_path = snapshot(), sys.path[:]
    done = qsmith("run project/noisy.py --data log.csv --on reference")
    assert done[:2] == (0, "y,flags\n25.0,0\n25.0,0\n-5.0,0\n")
    assert "loading\nstepping\n" in done.err
    assert snapshot() == before  # no __pycache__
    assert sys.path == search_path and not {"gains", "parts.late"} & set(sys.modules)


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("x = (1,", "bad.py:2: SyntaxError: '(' was never closed\n    x = (1,"),
        ("  x = 1", "bad.py:2: IndentationError: unexpected indent"),
        ("x = 1 / 0", "bad.py:2: The spec raised ZeroDivisionError: division by zero"),
        ("import json; json.loads('[')", "bad.py:2: The spec raised JSONDecodeError"),
        ("import nowhere", "bad.py:2: The spec raised ModuleNotFoundError"),
        ("eval('1 +')", "bad.py:2: The spec raised SyntaxError"),
        ("raise ValueError('[/red]')", "bad.py:2: The spec raised ValueError: [/red]"),
        ("import sys; sys.exit(0)", "bad.py:2: The spec called sys.exit(0)"),
        ("qs.Signal(5, 1, resolution=1)", "bad.py:2: A Signal's lo (5)"),
        ("qs.Signal(0, 1)", "bad.py:2: The spec raised TypeError"),
        ("qs.estimator(inputs={})(lambda s: 0)", "bad.py:2: The name '<lambda>'"),
        ("import broken", "broken.py:1: The spec raised KeyError: 'k'"),
        ("x = '\0'", "bad.py:1: The spec raised"),
        ("x = 1", "bad.py defines no estimator"),
    ],
)
def test_a_spec_that_fails_on_import_is_an_error_at_its_line(qsmith, write, code, message):
    write("broken.py", "{}['k']\n")
    write("bad.py", f"import qsmith as qs\n{code}\n")
    done = qsmith("generate bad.py")
    assert done[:2] == (2, "")
    assert done.err.startswith(message) and "Traceback" not in done.err
