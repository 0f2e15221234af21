"""The quick step takes the usual steps, and leaves the others to the general step."""

import dataclasses
import random
from types import SimpleNamespace

import numpy as np
import pytest
from bits import arbitrary_rows, interpreted, printing_main
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st
from random_specs import nonlinear_spec

import qsmith as qs
from benchmarks.saving_instance import Instance
from board_tools import example
from c_tools import assert_clean, run_program
from qsmith.check.recorder import recorded_steps
from qsmith.compiler.analysis.parameters import Invariance
from qsmith.compiler.backend.files import integer_module
from qsmith.compiler.formats import quick_step
from qsmith.compiler.ir import intervals
from qsmith.compiler.ir.entry_points import QUICK
from qsmith.compiler.ir.program import Kind, Op, Role
from qsmith.compiler.ir.verifier import InvalidProgramError, verified
from qsmith.compiler.lowering.quick import Usual, lower_quick, quick_plan
from qsmith.cost.summary import recordings, usual_scenarios
from qsmith.language.dataset import Dataset
from qsmith.run.compiled import encode
from qsmith.run.host.device import HostDevice

SANITIZED = ["-fsanitize=undefined", "-fno-sanitize-recover=all"]
on_resistance = pytest.mark.xdist_group("resistance")


def driving_and_resting(rest=3000):
    """A varying load, then one so steady that the covariance winds up, and then the first again."""
    rng = np.random.default_rng(0)
    current = np.r_[rng.uniform(-3, 3, 600), np.full(rest, 1.0), rng.uniform(-3, 3, 1500)]
    volts = 3.8 - 0.07 * current + rng.normal(0, 0.002, len(current))
    return {"phi": np.c_[np.ones(len(current)), current], "y": volts}


def assert_the_c_is_the_program(build, rows, folder):
    printed = run_program(build.module.files, printing_main(build, rows), folder, SANITIZED)
    found = [list(map(int, line.split())) for line in printed.splitlines()]
    assert found == interpreted(build, rows)


@on_resistance
def test_it_gives_way_while_a_covariance_is_wound_up_and_then_takes_over_again():
    estimator, data = example("resistance"), driving_and_resting(12_000)
    build, dataset = estimator.build(), Dataset("", data)
    steps = (next(recorded_steps(build, dataset, k, k + 1)) for k in (0, 500, 12_500, 14_000))
    assert [step.is_quick for step in steps] == [False, True, False, True]
    assert qs.check(estimator, data).passed


@on_resistance
def test_a_skipped_step_changes_no_bit_whichever_step_has_the_states():
    estimator, data = example("resistance"), driving_and_resting(10)
    gapped = {name: np.repeat(values, 2, axis=0) for name, values in data.items()}
    gapped["phi"][1::2, 1] = 5  # on its rail, which means that it is missing
    theta, expected = (estimator.run(x)["theta"] for x in (gapped, data))
    np.testing.assert_array_equal(theta, np.repeat(expected, 2, axis=0))


@on_resistance
def test_it_halves_the_mean():
    report = example("resistance").cost()
    assert report.fixed.mean_instructions < report.fixed.worst_instructions / 3
    assert report.fixed.worst_instructions <= report.bound.instructions


@on_resistance
def test_the_c_of_both_steps_gives_the_defined_bits(tmp_path):
    build = example("resistance").build()
    usual = encode(build.spec, build.interface, Dataset("", driving_and_resting(10)))[0]
    rows = np.concatenate([usual[:300], arbitrary_rows(build, 40), usual[300:600]])
    assert_the_c_is_the_program(build, rows, tmp_path)


@on_resistance
def test_power_may_go_while_it_keeps_the_states():
    estimator, data = example("resistance"), Dataset("", driving_and_resting(10)).cut(0, 400)
    expected, instance = Instance(estimator).run(data), Instance(estimator)
    for step in range(data.steps):
        saved = instance.save()
        instance.state.fill(0xA5A5A5A5A5A5A5A5)
        assert instance.load(saved)
        assert instance.run(data, slice(step, step + 1)) == expected[step]
    theta = estimator.decode_state(instance.save())["theta"]
    np.testing.assert_allclose(theta, [3.8, -0.07], atol=1e-3)


@on_resistance
def test_the_verifier_catches_a_state_that_is_set_too_early():
    program = example("resistance").build().lowered.shipped
    body = program.entries[QUICK].body
    test = next(node for node in body if node.op is Op.RAISE)
    late = dataclasses.replace(program.entries[QUICK], body=(*body, dataclasses.replace(test)))
    with pytest.raises(InvalidProgramError, match="too late"):
        verified(dataclasses.replace(program, entries={QUICK: late}), "planting", is_integer=True)


def test_a_spec_can_do_without_it():
    x = qs.Signal(-1, 1, resolution=2**-12)
    with_it, without = (
        qs.APA(x, x, taps=8, order=2, step=0.25, bound=2, quick_step=wanted).build()
        for wanted in (True, False)
    )
    assert with_it.lowered.quick and "apa_quick_step" in with_it.module.source
    assert not without.lowered.quick and "apa_quick_step" not in without.module.source


def test_a_price_that_has_failed_is_not_tried_again(monkeypatch):
    """On fresh seeds it would pass by luck in the end."""
    tried = []

    def tuned(levels):
        tried.extend(levels[1:2])
        return SimpleNamespace(level=levels[1], candidate=None) if levels[1:] else None

    search = SimpleNamespace(may_repay=lambda: True, tuned=tuned)
    stand_ins = {"_Search": search, "_is_suited": True, "lessons": []}
    for name, result in stand_ins.items():
        monkeypatch.setattr(quick_step, name, lambda *_, result=result: result)
    general = SimpleNamespace(verdict=SimpleNamespace(shares=np.zeros(1)))
    monkeypatch.setattr(quick_step, "has_room", lambda candidate: candidate is general)
    found = None, SimpleNamespace(hardest=[])
    challenger = SimpleNamespace(attacked=lambda *_: found, further=lambda *_: ())
    steps, tuning = quick_step.QuickSteps(challenger), SimpleNamespace(judge=None, add=list)
    for _ in range(2):
        assert steps.added(tuning, general, "the search") == (general, "the search")
    assert tried == [4, 8, 12, 16]


def with_any_quick_step(build, share_of_range, left_out=None):
    """However little it saves. It takes the steps on which each value is in part of its range."""
    plan = build.plan
    whole = {*plan.program.variables(Role.TABLE), *plan.scales.steps}
    invariant = Invariance(plan.program)
    sizes = {
        key: share_of_range * intervals.magnitude(span)
        for key, span in plan.guide.seen.items()
        if key.kind is Kind.REAL and key not in whole and key not in invariant
    }
    ranges = {key: (-size, size) for key, size in sizes.items() if size}
    quick = quick_plan(plan, build.target, plan.price * 2**8)
    lowered = lower_quick(build.spec, quick, build.lowered, Usual(ranges, left_out or {}, 1.0))
    module, interface = integer_module(build.spec, lowered, build.target, build.accuracy)
    return dataclasses.replace(build, lowered=lowered, module=module, interface=interface)


@settings(max_examples=5, suppress_health_check=list(HealthCheck))
@given(
    st.integers(0, 2**32).map(random.Random),
    st.sampled_from(["cortex-m0", "cortex-m3", "atmega328p"]),
)
def test_random_specs_give_the_same_with_one(tmp_path_factory, rng, target):
    general = nonlinear_spec(rng).build(target)
    states = general.plan.program.variables(Role.STATE)
    assume(general.plan.guide.seen and not any(state.length for state in states))
    build, folder = with_any_quick_step(general, 0.6), tmp_path_factory.mktemp("quick")
    rows = np.concatenate(recordings(build.spec, build.interface, usual_scenarios(build.spec)))
    rows = rows[:: len(rows) // 200]
    assert_the_c_is_the_program(build, rows, folder)
    assert_clean(build.module.files, folder)
    ours, theirs = (HostDevice(x.module).run(rows)[0] for x in (build, general))
    item = next(item for item in build.interface.outputs if item.name == "mean")
    gaps = abs(ours["mean"].astype(float) - theirs["mean"]) * item.scales
    assert np.median(gaps) <= build.accuracy["mean"].criterion.max  # a tie may part them a while


def test_it_follows_the_parameters_and_leaves_an_arm_to_the_general_step():
    @qs.estimator(
        inputs={"x": qs.Signal(-4, 4, resolution=1e-3), "gain": qs.Parameter(2, 0.1, 50)},
        state={"power": 1.0, "level": 0.0},
        tolerance={"level": 1e-4},
    )
    def tracking(s, x, gain):
        s.power += (x * x + 0.01 - s.power) / 8
        step = qs.when(x > 3.9, lambda: np.sqrt(gain) * x, lambda: x / gain)
        s.level = 0.9 * s.level + 0.01 * step / (1 + s.power)
        return {"level": s.level}

    general = tracking.build()
    branch = next(node for node in general.plan.program.nodes() if node.op is Op.IF)
    build = with_any_quick_step(general, 1.0, {branch: 0})
    for gain in (0.1, 2, 50):
        data = {"x": np.random.default_rng(0).uniform(-4, 4, 300), "gain": np.full(300, gain)}
        outputs, flags = HostDevice(build.module).run(
            encode(build.spec, build.interface, Dataset("", data))[0]
        )
        found = outputs["level"] * build.interface.outputs[0].scales
        assert not flags.any()
        np.testing.assert_allclose(found, tracking.run(data, on="reference")["level"], atol=1e-4)
