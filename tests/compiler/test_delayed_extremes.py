"""The extremes of a delay line's taps come from one response, and match a plain simulation."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qsmith.analysis import linear
from qsmith.analysis.linear import System
from qsmith.analysis.sweep import ONE, Origin, Symbol

X = Symbol(Origin.INPUT, "x", 0)
SPANS = {ONE: (1.0, 1.0), X: (-1.0, 2.0)}


def line(pole, firsts):
    """A one-pole filter of x, whose output moves along taps that first hold `firsts`."""
    taps = [Symbol(Origin.STATE, "line", i) for i in range(len(firsts) + 1)]
    updates = {taps[0]: ({X: 1.0}, {taps[0]: pole, X: 1.0})}
    for tap, before, first in zip(taps[1:], taps, firsts, strict=False):
        updates[tap] = ({ONE: first}, {before: 1.0})
    return System(updates, SPANS, SPANS)


@given(st.floats(0.1, 0.8), st.lists(st.floats(-20, 20), min_size=1, max_size=8), st.randoms())
def test_each_tap_takes_the_values_that_reach_it(pole, firsts, rng):
    system = line(pole, firsts)
    history = []
    for x in SPANS[X]:  # with a positive pole, a steady input is the worst
        taps = [x, *firsts]
        for _ in range(200):
            history.append(taps)
            taps = [pole * taps[0] + x, *taps[:-1]]
    expected = np.column_stack([np.min(history, 0), np.max(history, 0)])
    rows = list(system.updates.values())
    order = rng.sample(range(len(rows)), rng.randint(1, len(rows)))
    found = system.extremes([rows[i] for i in order])
    assert np.array(found) == pytest.approx(expected[order], rel=1e-3)


def test_a_long_line_is_not_summed_tap_by_tap(monkeypatch):
    sizes, response = [], linear.Response

    def recorded(A, B, C):
        sizes.append((A.shape[0], C.shape[0]))
        return response(A, B, C)

    monkeypatch.setattr(linear, "Response", recorded)
    system = line(0.5, [0.0] * 3000)
    assert system.extremes(list(system.updates.values()))[-1] == pytest.approx((-2, 4), rel=1e-3)
    assert sizes == [(1, 2)]  # the head, as a row and as the source of the taps
