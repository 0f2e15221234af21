import csv
import io
import runpy
from pathlib import Path

import numpy as np
import pytest

import qsmith as qs

pytestmark = pytest.mark.usefixtures("specs")


def parsed(text):
    header, *rows = csv.reader(io.StringIO(text))
    return header, np.array(rows, dtype=float)


def test_the_reference_gives_a_row_for_each_row(qsmith):
    done = qsmith("run one.py --data log.csv --on reference")
    assert done == (0, "mean,flags\n4.0,0\n6.0,0\n2.0,0\n", "")


def test_floats_and_raw_integers_lose_nothing(qsmith, write):
    x = np.random.default_rng(0).integers(-100, 100, 60_000)  # more than one piece of CSV
    write("long.csv", "x\n" + "\n".join(map(str, x)) + "\n")
    result = runpy.run_path("one.py")["halver"].run({"x": x})
    _, floats = parsed(qsmith("run one.py --data long.csv").out)
    np.testing.assert_array_equal(floats[:, 0], result["mean"])
    raw = qsmith("run one.py --data long.csv --raw").out
    assert raw.splitlines()[1:] == [f"{count},0" for count in result.raw["mean"]]


def test_an_emulated_core_gives_the_hosts_bits(qsmith):
    host = qsmith("run one.py --data log.csv --raw")
    assert host.status == 0
    assert qsmith("run one.py --data log.csv --raw --on cortex-m3") == host


@pytest.mark.parametrize("option", ["", "--raw"])
def test_each_element_has_a_column(qsmith, write, option):
    write(
        "wide.py",
        """
        import numpy as np
        import qsmith as qs

        @qs.estimator(inputs={"x": qs.Signal(-9, 9, resolution=1)})
        def wide(s, x):
            return {"P": x * np.array([[1, 2], [3, 4]]), "flags": x > 0}
        """,
    )
    header, rows = parsed(qsmith(f"run wide.py --data log.csv {option}").out)
    assert header == ["P[0,0]", "P[0,1]", "P[1,0]", "P[1,1]", "flags", "flags_"]
    assert rows[:, 4].tolist() == [1, 1, 0]
    if not option:
        assert rows[0].tolist() == [8, 16, 24, 32, 1, 0]


def test_flags_and_notes_go_to_standard_error(qsmith, write):
    write("wild.csv", "x\n2\n500\nx\n500\n")
    done = qsmith("run one.py --data wild.csv --on reference")
    assert (done.status, done.out) == (0, "mean,flags\n1.0,0\n50.5,1\n50.0,1\n")
    assert "wild.csv, line 3: an input was clamped" in done.err
    assert "input_range (1) is set on 2 of 3 steps" in done.err


def test_smooth_is_the_librarys(qsmith, write):
    qsmith("new heat")
    write("heat.csv", "y\n" + "".join(f"{20 + i / 8}\n" for i in range(200)))
    header, rows = parsed(qsmith("run heat.py --data heat.csv --smooth").out)
    assert header == ["estimate[0]", "estimate[1]", "flags"]
    expected = qs.smooth(runpy.run_path("heat.py")["heat"], "heat.csv")["estimate"]
    np.testing.assert_array_equal(rows[:, :2], expected)
    np.testing.assert_allclose(rows[:, 1], 1.25, atol=0.02)


def test_a_file_is_replaced_only_while_it_is_as_qsmith_wrote_it(qsmith):
    line = "run two.py:summer --data log.csv --map z=a,b -o out/sum.csv"
    for _ in range(2):
        assert qsmith(line)[:2] == (0, "")
        assert Path("out/sum.csv").read_text() == "sum,flags\n3.0,0\n7.0,0\n11.0,0\n"
    again = qsmith("run one.py --data out/sum.csv --map x=sum -o out/sum.csv")
    assert again.status == 2 and "the log being read" in again.err
    Path("out/sum.csv").write_text("mine")
    assert qsmith(line).status == 2
    assert Path("out/sum.csv").read_text() == "mine"
