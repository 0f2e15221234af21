"""The margin for inputs that no search has tried."""

import dataclasses
import functools
import itertools
import operator
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import qsmith as qs
from benchmarks.subjects import example
from qsmith.compiler.analysis.dependence import is_nonlinear
from qsmith.compiler.analysis.memory import Memory
from qsmith.compiler.formats.challenge import Challenger, has_room
from qsmith.compiler.formats.tails import SEARCHES, Tail
from qsmith.compiler.real_program import real_program


def tail_of(draws):
    return functools.reduce(operator.or_, (Tail(row[None], 1) for row in draws))


@pytest.mark.parametrize("index", [2, 4, 10])
def test_the_heaviness_of_a_pareto_tail_is_one_over_its_index(index):
    draws = stats.pareto(index).rvs((400, 300), random_state=index)
    assert tail_of(draws).heaviness.mean() == pytest.approx(1 / index, rel=0.1)


@pytest.mark.parametrize("law", [stats.uniform(), stats.halfnorm(), stats.pareto(1.5)])
def test_a_second_search_seldom_passes_the_forecast(law):
    first, second = law.rvs((2, 400, 500), random_state=0)
    forecast = first.max(0) * SEARCHES ** tail_of(first).heaviness
    assert (second.max(0) > first.max(0)).mean() > 0.4
    assert (second.max(0) > forecast).mean() < 0.1


@given(st.integers(0, 2**32), st.integers(1, 80), st.sampled_from([0.0, 1.0, np.inf]))
def test_the_order_of_recordings_does_not_matter(seed, count, odd):
    random = np.random.default_rng(seed)
    draws = np.where(random.random((count, 3)) < [0.1, 0.9, 1], odd, random.random((count, 3)))
    heaviness = tail_of(draws).heaviness
    assert heaviness.tolist() == tail_of(random.permutation(draws)).heaviness.tolist()
    assert ((heaviness >= 0) & (heaviness <= 1)).all()


def test_a_loop_that_magnifies_roundings_now_and_then_gets_a_margin(monkeypatch):
    """On an AVR, formats that just hold on the tuning data are broken six times over."""
    monkeypatch.setattr("qsmith.compiler.formats.challenge._CONFIRMATIONS", 0)  # the margin alone
    monkeypatch.setattr("qsmith.compiler.pipeline.remembered", lambda search, *_: search())
    estimator = qs.Estimator(example("sensorless")["sensorless"].spec)
    errors = estimator.build("atmega328p").accuracy.values()
    assert max((error.measured / error.criterion.max).max() for error in errors) < 1 / 8


@dataclasses.dataclass
class Formats:
    verdict: SimpleNamespace
    is_frail: bool
    lowered: None = None


@pytest.mark.parametrize(
    ("forecast", "is_frail", "can_magnify", "is_caught"),
    [
        (9, False, True, True),
        (0.5, False, True, False),
        (9, False, False, False),
        (0.5, True, True, True),
    ],
)
def test_formats_with_a_long_tail_face_further_searches(forecast, is_frail, can_magnify, is_caught):
    def verdict(share):
        figures = {"shares": np.array([share]), "strain": 2 * share, "forecast": forecast}
        return SimpleNamespace(overflows=False, **figures)

    attacks = (SimpleNamespace(share=x, trial=x) for x in [*[0.3] * 6, 2.4])
    opponent = SimpleNamespace(attack=lambda *_: next(attacks), judged=lambda *_: iter(()))
    exceptions = SimpleNamespace(can_magnify=np.array([can_magnify]))
    judge = SimpleNamespace(
        referee=SimpleNamespace(exceptions=exceptions, judge=lambda *_: None),
        written=SimpleNamespace(dividing=[], data=SimpleNamespace(memory=Memory())),
        runner=lambda _: None,
        joined=lambda _, __, share: verdict(share),
    )
    challenger = Challenger(opponent, itertools.count())
    first = challenger.attacked(judge, Formats(verdict(0.3), is_frail))
    tried, attack = challenger.confirmed(judge, *first)
    assert has_room(tried) != is_caught
    assert attack.share == (2.4 if is_caught else 0.3)


@pytest.mark.parametrize(
    ("name", "expected"),
    [("altitude", False), ("pressure", False), ("radar", True), ("grid", True)],
)
def test_a_loop_is_nonlinear_only_if_the_inputs_move_its_gain(name, expected):
    """The gains of `altitude` follow its gaps alone, and its cubic is ahead of the loop."""
    assert is_nonlinear(real_program(example(name)[name].spec)) == expected
