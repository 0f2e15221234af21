"""A capture that was cut within a number is refused, and a whole file reads the same unended."""

import numpy as np
import pytest

from qsmith.errors import DataError
from qsmith.logs import read_log

WALK = np.random.default_rng(0).normal(0, 1, 60).cumsum()
COLUMNS = {
    "pressure": [f"{101300 + x:.2f}".rstrip("0").rstrip(".") for x in WALK],
    "counts": [f"{2000 + 9 * x:.0f}" for x in WALK],
    "small": [f"{(50 + x) * 1e-7:.4g}" for x in WALK],
    "hexadecimal": [hex(round(3000 + 9 * x)) for x in WALK],
}


@pytest.mark.parametrize("row", ["{},{}", "n={} p={}"])
@pytest.mark.parametrize("name", [*COLUMNS][:3])
def test_no_cut_moves_the_last_number_by_more_than_the_column_moves(saved, name, row):
    cells = COLUMNS[name]
    text = "n,p\n" * ("," in row) + "\n".join(row.format(*pair) for pair in enumerate(cells))
    whole = read_log(saved(text + "\n"))["p"]
    assert read_log(saved(text))["p"].tolist() == whole.tolist()
    refusals = 0
    for lost in range(1, len(cells[-1])):
        log = read_log(saved(text[:-lost]))
        try:
            assert abs(log["p"] - whole[: log.rows]).max() <= abs(np.diff(whole)).max()
        except DataError as error:
            refusals += "add a line end" in str(error)
            assert f"line {len(text.splitlines())}, column 'p'" in str(error)
            assert len(log["n"]) == len(whole)
    assert refusals


@pytest.mark.parametrize(
    "cells",
    [["998", "999", "100"], COLUMNS["hexadecimal"] + ["0xB"], [*map(str, WALK[:9]), "-0.7"]],
)
def test_other_cuts_are_refused_until_a_line_end_vouches_for_the_number(saved, cells):
    text = "\n".join(["p", *cells])
    with pytest.raises(DataError, match="may be cut short"):
        read_log(saved(text))["p"]
    assert len(read_log(saved(text + "\n"))["p"]) == len(cells)


@pytest.mark.parametrize("cells", ["100 100 100 0", "1.5 1.75 2", "0 100 0 100 0", "12 -7 3"])
def test_a_typed_file_needs_no_line_end(saved, cells):
    log = read_log(saved("\n".join(["p", *cells.split()])))
    assert log["p"].tolist() == list(map(float, cells.split()))


def test_a_capture_that_began_within_a_number_is_refused(saved):
    text = "\n".join(COLUMNS["counts"]) + "\n"
    with pytest.raises(DataError, match=r"line 1, column '1': .* lost its first digits"):
        read_log(saved(text[2:]))["1"]
    assert len(read_log(saved("p\n" + text[2:]))["p"]) == len(WALK)
    assert read_log(saved("9\n10\n11\n"))["1"].tolist() == [9, 10, 11]
