"""Each fault is caught, by the tolerance or else by a baseline, and blamed on its line."""

import dataclasses
import re

import numpy as np
import pytest
from planted import (
    checked,
    line_with,
    make_chain,
    narrowed,
    standing_in,
    truncation,
    waves,
    with_fault,
    wrong_coefficient,
)
from scipy.signal import butter

import qsmith as qs
from qsmith.check.blame import Inquiry
from qsmith.logs import load_dataset


def against_baseline(sound, faulty):
    assert qs.check(sound, waves(), baseline="base.json", update_baseline=True).passed
    return qs.check(faulty, waves(), baseline="base.json")


def assert_blamed(report, text):
    worst = report.blames[0].culprits[0]
    assert not report.passed
    assert worst.place == line_with(text) and worst.share > 0.7
    assert f"{worst.place}: {text}" in str(report)
    assert report.to_dict()["blames"][0]["culprits"][0]["place"] == worst.place


@pytest.mark.parametrize("text", ["drive = ", "s.fast = ", "s.slow = "])
def test_a_coefficient_off_by_one_percent(chain, text):
    report = checked(with_fault(chain.build(), wrong_coefficient(line_with(text))), waves())
    assert_blamed(report, text)
    assert re.search(
        r"y is \S+ in the C and \S+ in the ref.*Flags on step \d+", report.failures[-1]
    )


def test_a_coefficient_edited_in_the_text_of_the_c(chain):
    build = chain.build()
    head, line, tail = build.module.source.partition(line_with("s.fast = "))
    tail = re.sub(r"(?<=factor\()\d+", lambda k: str(int(int(k[0]) * 0.99)), tail, count=1)
    module = dataclasses.replace(build.module, source=head + line + tail)
    report = checked(dataclasses.replace(build, module=module), waves())
    assert not report.passed
    assert report.blames[0].culprits[0].place == line_with("s.fast = ")


@pytest.mark.parametrize("text", ["s.fast = ", "s.slow = "])
def test_truncation_in_place_of_rounding(text):
    chain = make_chain(smoothing=0.03, tolerance=3e-3)  # at which both lines' roundings show
    faulty = standing_in(with_fault(chain.build(), truncation(line_with(text))))
    report = against_baseline(chain, faulty)
    assert_blamed(report, text)
    assert report.baseline.causes == ("qsmith (it makes other C from the same spec)",)


@pytest.mark.parametrize("state", ["fast", "slow"])
def test_a_state_that_lacks_its_eight_high_bits(chain, state):
    report = checked(with_fault(chain.build(), narrowed(state, "high")), waves())
    assert_blamed(report, f"s.{state} = ")
    first = report.saturation
    assert (first.value, first.flag, first.place) == (state, "overflow", line_with(f"s.{state} = "))


def test_a_state_that_lacks_its_eight_low_bits():
    fine = make_chain(tolerance=2e-5)  # at which the state needs them
    faulty = standing_in(with_fault(fine.build(), narrowed("slow", "low")))
    assert_blamed(against_baseline(fine, faulty), "s.slow = ")


def test_an_input_range_declared_too_small():
    data = waves()
    report = qs.check(make_chain(top=15), data)
    first = report.saturation
    assert not report.passed
    assert (first.value, first.place) == ("the input x", line_with('"x": qs.Signal'))
    assert first.where == f"data, step {np.argmax(abs(data['x']) > 15)}"


def test_a_state_range_declared_too_small(chain):
    report = against_baseline(chain, make_chain(bound=5))
    first = report.saturation
    assert any("flag state_bound on data rose from 0" in text for text in report.failures)
    assert (first.value, first.place) == ("slow", line_with("s.slow = "))
    assert first.declared_at == line_with('"slow": qs.State')


def test_a_sound_build_has_no_saturation_and_its_lines_account_for_its_error(chain):
    report = qs.check(chain, waves())
    parts = [culprit.rms_error for culprit in report.blames[0].culprits]
    assert report.passed and report.saturation is None
    assert np.hypot.reduce(parts) == pytest.approx(report.outputs[0].rms_error, rel=0.2)


def test_states_in_another_realisation_are_blamed_on_the_lines_that_assign_them():
    sos = butter(2, 0.001, output="sos")
    slow = qs.Filter(qs.Signal(-1, 1, resolution=2**-15), sos=sos, tolerance={"y": 1e-5})
    report = qs.check(slow, {"x": np.random.default_rng(0).uniform(-1, 1, 300)})
    culprits = report.blames[0].culprits
    assert slow.build().realisation != "written"
    assert len(culprits) > 1 and all(c.place.startswith("linear.py") for c in culprits)


def test_blame_out_of_proportion_to_the_error_is_withheld(chain):
    report = qs.check(chain, waves(50))
    build, (error,) = chain.build(), report.runs[0].errors
    inquiry = Inquiry(build, build.written, load_dataset(waves(50), chain.inputs), 49)
    assert list(inquiry.blames([error]))
    assert not list(inquiry.blames([dataclasses.replace(error, max_error=error.max_error / 1000)]))


def test_blame_goes_through_branches_loops_and_exponents():
    learner = qs.NLMS(
        *(qs.Signal(-1, 1, resolution=2**-12) for _ in range(2)), taps=26, step=0.5, bound=2
    )
    x = np.random.default_rng(0).uniform(-1, 1, 12)
    report = qs.check(learner, {"x": x, "d": x / 2})
    errors = {error.output: error.rms_error for error in report.runs[0].errors}
    assert report.blames
    for blame in report.blames:
        parts = [culprit.rms_error for culprit in blame.culprits]
        assert blame.steps == (0, 11)
        assert 0.9 * errors[blame.output] <= sum(parts) <= 4 * errors[blame.output]
