import csv
import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from qsmith.errors import DataError
from qsmith.logs import read_log
from qsmith.logs.text import MAX_COLUMNS, MAX_LINE_LENGTH


@pytest.mark.parametrize(
    "text",
    [
        "t,p\n0,1.5\n1,-2.25",
        "\ufefft,p\r\n0,1.5\r\n1,-2.25\r\n\r\n",
        "t,p\r0,1.5\r1,−2.25\r",
        '"t","p",\n0,1.5,\n\n1,-2.25,\n',
        "t,p\n0,1.5,\n1,-2.25,\n",
        " T (s) , P [Pa]\n0, 1.5\n1, -2.25\n",
        "t,\tp\n0,\t1.5\n1,\t-2.25\n",
        "t (s, rel);p (Pa, abs)\n0;1,5\n1;-2,25\n",
        "t;p\n0;1,500\n1;-2,250\n",
        "t;p\n0;1.500\n1;-2.250\n",
        't,p\n0,"1,5"\n1,"-2,25"\n',
        "t\tp\n0\t1,5\n1\t-2,25\n",
        "  t (s)   p (Pa)\n  0 \t 1.5\n  1   -2.25 \n",
        "# made by savetxt\n# t p\n0.0e+00 1.5e+00\n1.0e+00 -2.25e+00\n",
        "#,t,p\n1,0,1.5\n2,1,-2.25\n",
        ",t,p\n0,0,1.5\n1,1,-2.25\n",
        '# a, "b\nt,p\n0,1.5\n1,-2.25\n',
        't,p,note\n0,1.5,"two\n# lines, 3"\n1,-2.25,\n',
        "p\n1,5\n-2,25\n",
        "p (Pa)\n1.5\n-2.25\n\n",
    ],
)
def test_spellings_give_the_same_values_and_no_note(text, saved, caplog):
    log = read_log(saved(text))
    assert log["p"].tolist() == [1.5, -2.25]
    assert log.starts == (0,)
    assert not caplog.messages


@pytest.mark.parametrize(
    ("text", "note"),
    [
        ("Flight 3, pad B\n\nt,p\n0,1.5\n1,2\n", "line 1: left out, above the header"),
        ("Log,,\nRate,100,\nt,p,h\n0,1.5,0\n1,2,0\n", "lines 1, 2: left out, above the header"),
        ("Flight\np\n1.5\n2\n", "line 1: left out, above the header"),
        ("t,p\n(s),(Pa)\n0,1.5\n1,2\n", "line 2: left out, as text"),
        ("t,p,n\nms,hPa,-\n0,1.5,0\n1,2,0\n", "line 2: left out, as text"),
        ("t,p\n0,1.5\nCalibrating\n1,2\n", "line 3: left out, as text"),
        ("t,p\n0,1.5\n#0,7\n1,2\n", "line 3: left out, as a comment"),
        ("t,p,h\n0,1.5,0\n1,2,0\n2,3", "line 4: left out, cut short"),
        ("t,p\n0,1.5\n1,2\n2,", "line 4: left out, cut short"),
        ("t,p\n0,1.5\n1,2\n2,-", "line 4: left out, cut short"),
        ("t,p\n0,1.5\n1,2\n2,1e-", "line 4: left out, cut short"),
        ('t,p\n0,1.5\n1,2\n2,"3', "line 4: left out, cut short"),
        ("t,p\n0,1.5\n1\nt,p\n1,2\n", "line 3: left out, cut short"),
        ("t,p\n0,1.5\n1,2", "line 3: kept, as it is like the others"),
    ],
)
def test_a_doubtful_line_gets_a_note(text, note, saved, caplog):
    assert read_log(saved(text))["p"].tolist() == [1.5, 2]
    [record] = caplog.records
    assert (record.name, record.levelname) == ("qsmith", "WARNING")
    assert note in record.message


@pytest.mark.parametrize(("header", "row"), [("t,p\n", "{},{}"), ("", "t={} p={}")])
@pytest.mark.parametrize(
    ("style", "last", "is_kept"),
    [(".2f", "10", False), (".2f", "1013.2", False), (".2f", "999.25", True)],
)
def test_a_last_number_that_lacks_its_column_s_decimals_was_cut(
    header, row, style, last, is_kept, saved
):
    whole = [1000 + i / 4 for i in range(20)]
    cells = [*(format(value, style) for value in whole), last]
    text = header + "\n".join(row.format(*pair) for pair in enumerate(cells))
    assert read_log(saved(text))["p"].tolist() == whole + [float(last)] * is_kept


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        ("t,p\nt,p\n0,1\n1,2\nt,p\n0,3\nt,p\n", [3, 4, 6]),
        ("\ufefft,p\n0,1\n1,2\n\ufefft,p\n0,3\n", [2, 3, 5]),
        ("# t p\n0 1\n1 2\n# t p\n0 3\n", [2, 3, 5]),
        ("Boot\np\n1\n2\n\nBoot\np\n3\n", [3, 4, 8]),
    ],
)
def test_a_repeated_header_starts_a_recording(text, lines, saved):
    log = read_log(saved(text))
    assert (log["p"].tolist(), log.starts, log.lines.tolist()) == ([1, 2, 3], (0, 2), lines)


def test_empty_cells_are_nan(saved):
    log = read_log(saved("p,t\n,0\nNaN,1\nNA,2\n#N/A,3\n-inf,4\n"))
    assert_array_equal(log["p"], [np.nan] * 4 + [-np.inf])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("t,p\n", "no rows"),
        ("0,1\n1,2\n", "no header that fits its rows, so its columns are '1', '2'"),
        ("t,p,h\n0,1\n1,2\n", "no header that fits"),
        ("t,p\n0,1\n1\n2,3\n", "line 3: the header on line 1 has 2 cells, but this row has 1"),
        ("t,p\n0,1\n1,2,5\n", "line 3: the header on line 1 has 2 cells, but this row has 3"),
        ('t,p\n0,1\n1,"2\n2,3\n', "line 3: cannot split"),
        ("t,p\n0,1\n1,ovf\n", "line 3, column 'p': 'ovf' is not a number"),
        ("p\n1\n(2.5)\n", r"line 3, column 'p': '\(2.5\)' is not a number"),
        ("t,p\n0,1\n1,2_0\n", "'2_0' is not a number"),
        ("p,t\n1,0\n#DIV/0!,1\n", "line 3, column 'p': '#DIV/0!' is not a number"),
        ("t,p\n0,1\np,t\n2,1\n", "line 3, column 'p': 't' is not a number"),
        ("t\tp\n0\t101,278\n", "line 2, column 'p': '101,278' may have a decimal mark"),
        ("t;p\n0,5;101.278\n", "line 2, column 'p': '101.278' may have a decimal mark"),
        ("t;p\n0;1.5\n1;2,5\n", "line 3, column 'p': '2,5' has a comma"),
        ("t,h\n0,1\n", "no column 'p'. Its columns are 't', 'h'"),
        ("p (Pa),P\n0,1\n", r"'p \(Pa\)', 'P' match 'p' equally"),
        ("p,p\n0,1\n", "match 'p' equally"),
        ("t,p\n0,1\n".encode("utf-16-le"), "not UTF-8 text"),
    ],
)
def test_a_fault_is_named(content, message, saved):
    with pytest.raises(DataError, match=f"log.csv.*{message}"):
        read_log(saved(content))["p"]


def test_an_unreadable_path_is_named(tmp_path):
    with pytest.raises(DataError, match=r"absent\.csv: No such file"):
        read_log(tmp_path / "absent.csv")
    with pytest.raises(DataError, match="Cannot read"):
        read_log(tmp_path)


def test_limits(saved):
    def wide(width):
        return saved(",".join(f"c{i}" for i in range(width)) + "\n" + "1," * width + "\n")

    assert read_log(wide(MAX_COLUMNS))["c19999"].tolist() == [1]
    with pytest.raises(DataError, match="20,001 columns"):
        read_log(wide(MAX_COLUMNS + 1))
    with pytest.raises(DataError, match="line 2: longer than"):
        read_log(saved("p\n" + "1" * (MAX_LINE_LENGTH + 1)))


def test_a_long_log_keeps_its_order_and_its_line_numbers(saved):
    log = read_log(saved("t,p\n" + "".join(f"{i},1\n" for i in range(60_000)) + "60000,x\n"))
    assert_array_equal(log["t"], np.arange(60_001))
    with pytest.raises(DataError, match="line 60002, column 'p'"):
        log["p"]


@settings(derandomize=True, database=None, deadline=None, max_examples=150)
@given(st.data())
def test_round_trip(tmp_path_factory, data):
    def pick(*choices):
        return data.draw(st.sampled_from(choices))

    separator, mark = pick(",.", ";.", ";,", "\t.", "\t,", " .", " ,")
    names, unit = ["p", "ax", "z[0]"][: pick(1, 2, 3)], pick("", " (m/s)", " [g]")
    row = st.lists(st.floats(allow_nan=False), min_size=len(names), max_size=len(names))
    recordings = data.draw(st.lists(st.lists(row, min_size=1, max_size=4), min_size=1, max_size=3))
    padding = [""] * pick(0, 1)
    text = io.StringIO(newline="")
    text.write(pick("", "\ufeff") + pick("", "Flight log\n\n", "# rate: 100, gain 2\n"))
    writer = csv.writer(
        text,
        delimiter=separator,
        lineterminator=pick("\n", "\r\n"),
        quoting=csv.QUOTE_MINIMAL if separator == " " else pick(csv.QUOTE_MINIMAL, csv.QUOTE_ALL),
    )
    for rows in recordings:
        writer.writerow([name + unit for name in names] + padding)
        writer.writerows([f"{x:.17e}".replace(".", mark) for x in r] + padding for r in rows)
    path = tmp_path_factory.getbasetemp() / "round_trip.csv"
    path.write_bytes(text.getvalue().encode())

    log = read_log(path)
    assert_array_equal(np.transpose([log[name] for name in names]), np.concatenate(recordings))
    assert list(log.starts) == np.cumsum([0, *map(len, recordings[:-1])]).tolist()
