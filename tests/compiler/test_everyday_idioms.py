"""Ways of writing that firmware engineers use, which must be both right and cheap."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

import qsmith as qs
from qsmith.compiler.analysis.dependence import following_inputs
from qsmith.compiler.analysis.simulation import MEASURES, Twin
from qsmith.compiler.formats import survey
from qsmith.compiler.ir.program import Kind, Op, Role
from qsmith.compiler.real_program import real_program
from qsmith.cost.worst_case import worst_case
from qsmith.run.host.trials import HOST
from qsmith.targets import get_target

UNIT = qs.Signal(-1, 1, resolution=2**-10)


def operations(estimator):
    return {node.op for node in real_program(estimator.spec).nodes()}


def test_a_real_number_modulo_a_constant_is_an_angle():
    @qs.estimator(inputs={"rate": UNIT}, state={"phase": 0.0}, tolerance={"phase": 1e-3})
    def oscillator(s, rate):
        s.phase = (s.phase + 0.7 * rate + 0.01 * np.sin(s.phase)) % (2 * np.pi)
        return {"phase": s.phase}

    assert Op.WRAP in operations(oscillator) and Op.FLOOR not in operations(oscillator)
    rates, expected = np.random.default_rng(0).integers(-1024, 1025, 300) / 1024, [0.0]
    for rate in rates:
        expected.append((expected[-1] + 0.7 * rate + 0.01 * np.sin(expected[-1])) % (2 * np.pi))
    found = oscillator.run({"rate": rates})["phase"]
    assert found.min() >= 0 and found.max() < 2 * np.pi
    assert_allclose(found, expected[1:], atol=1e-3)
    assert oscillator.build().accuracy["phase"].criterion.period == pytest.approx(2 * np.pi)


def test_a_remainder_keeps_its_floor_where_the_turns_are_counted_too():
    @qs.estimator(inputs={"x": UNIT})
    def split(_, x):
        angle = 20 * np.sin(x)
        return {"turns": angle // 0.7, "rest": angle % 0.7}

    assert Op.WRAP not in operations(split)
    x = np.arange(-1024, 1025) / 1024
    found = split.run({"x": x})
    assert_allclose(0.7 * found["turns"] + found["rest"], 20 * np.sin(x), atol=0.01)


@pytest.mark.parametrize(("least", "is_flagged"), [(0.2, False), (0.19, True)])
def test_a_clip_to_a_state_s_own_bounds_raises_no_flag(least, is_flagged):
    @qs.estimator(inputs={"x": UNIT}, state={"y": qs.State(0.3, 0.2, 0.7)}, tolerance={"y": 1e-3})
    def held(s, x):
        s.y = np.clip(0.9 * s.y + 0.2 * x, least, 0.7)
        return {"y": s.y}

    result = held.run({"x": np.repeat([-1.0, 1.0], 20)})
    assert ("state_bound" in result.flag_counts()) == is_flagged
    assert_allclose([result["y"].min(), result["y"].max()], [0.2, 0.7], atol=1e-3)
    assert result["y"].min() >= 0.2


def test_an_average_that_steers_its_own_gain_needs_no_exponent():
    @qs.estimator(
        inputs={"x": qs.Signal(0, 1000, resolution=1)},
        state={"y": qs.State(0.0, 0, 1000), "speed": 0.0},
        tolerance={"y": 0.1},
    )
    def smooth(s, x):
        s.speed += 0.2 * (np.abs(x - s.y) - s.speed)
        s.y += (x - s.y) * (1 + s.speed) / (20 + s.speed)
        return {"y": s.y}

    assert {v.name for v in following_inputs(real_program(smooth.spec))} >= {"y", "speed"}
    states = smooth.build().lowered.program.variables(Role.STATE)
    assert {state.kind for state in states} == {Kind.INTEGER}


def test_a_variance_beside_a_measured_one_is_not_taken_for_an_average():
    @qs.estimator(inputs={"r": qs.Signal(1, 9, resolution=1)}, state={"p": 5.0})
    def shrinks(s, r):
        s.p = s.p * r / (s.p + r)
        return {"p": s.p}

    assert not following_inputs(real_program(shrinks.spec))


def test_the_gain_of_a_term_s_share_follows_the_term_s_size():
    @qs.estimator(inputs={"x": qs.Signal(0, 1000, resolution=1)}, state={"y": 0.0})
    def lag(s, x):
        s.y = 0.75 * s.y + 0.3 * x
        return {"y": s.y}

    twin = Twin(lag.spec, real_program(lag.spec), HOST.load)
    peaks, inputs = np.zeros((len(twin.nodes), MEASURES)), np.full((4096, 1), 10.0)
    survey.raise_peaks(twin, twin.afresh(inputs), np.ones((4096, 1)), {}, {}, peaks)
    (total,) = (node for node in twin.nodes if len(node.weights) == 2)
    weight, level = (
        survey.weights_of(twin, peaks)[total],
        lfilter([0.3], [1, -0.75], inputs.T)[0, -1],
    )
    assert_allclose(np.array(weight.terms) / weight.coherent, [0.75 * level, 3], rtol=0.25)


def test_a_dot_product_with_a_wide_total_adds_whole_products():
    weights, samples = (qs.Signal(-1, 1, resolution=2.0**-n, shape=40) for n in (26, 15))

    @qs.estimator(inputs={"w": weights, "x": samples}, tolerance={"y": 2e-7})
    def dot(_, w, x):
        return {"y": w @ x}

    made = {node.op for node in dot.build("cortex-m3").lowered.program.nodes()}
    assert Op.MUL in made and Op.MUL_ROUND not in made
    random = np.random.default_rng(0)
    w, x = (random.integers(-(2**n), 2**n, (50, 40)) / 2**n for n in (26, 15))
    found = dot.run({"w": w, "x": x}, target="cortex-m3")["y"]
    assert_allclose(found, (w * x).sum(1), rtol=0, atol=2e-7)


def test_the_peak_of_a_magnitude_is_held_without_exponents():
    @qs.estimator(
        inputs={"x": UNIT, "y": UNIT}, state={"peak": qs.State(0.0, 0, 2)}, tolerance={"peak": 2e-3}
    )
    def hold(s, x, y):
        s.peak = np.maximum(0.99 * s.peak, np.hypot(x, y))
        return {"peak": s.peak}

    assert Op.SCALED_LESS not in {node.op for node in hold.build().lowered.program.nodes()}
    x, y = np.random.default_rng(0).integers(-1024, 1025, (2, 400)) / 1024 * (np.arange(400) < 99)
    expected = itertools.accumulate(np.hypot(x, y), lambda peak, new: max(0.99 * peak, new))
    assert_allclose(hold.run({"x": x, "y": y})["peak"], list(expected), atol=2e-3)


def shipped(estimator):
    return estimator.build().lowered.shipped


def test_a_result_that_is_held_by_np_where_costs_nothing_between_blocks():
    @qs.estimator(inputs={"x": UNIT}, state={"n": 0, "sum": 0.0, "rms": 0.0}, tolerance={"y": 1e-3})
    def block(s, x):
        s.n += 1
        s.sum += x * x
        done = s.n == 64
        s.rms = np.where(done, np.sqrt(s.sum / 64), s.rms)
        s.sum, s.n = np.where(done, 0, s.sum), np.where(done, 0, s.n)
        return {"y": s.rms}

    (branch,) = (node for node in shipped(block).body if node.op is Op.IF)
    assert all(node.kind is not Kind.SCALED for node in (*shipped(block).body, *branch.blocks[1]))
    assert not any(x.is_wide for x in shipped(block).nodes() if x.kind is Kind.INTEGER)
    x = np.random.default_rng(0).integers(-1024, 1025, (5, 64)) / 1024
    x[2] = 1
    assert_allclose(block.run({"x": x.ravel()})["y"][63::64], np.sqrt((x**2).mean(1)), atol=1e-3)


def test_a_quotient_by_a_root_takes_one_kernel_and_is_proved():
    vector = qs.Signal(-2048, 2047, resolution=1, shape=2)

    @qs.estimator(inputs={"m": vector}, tolerance={"unit": 1e-3})
    def direction(_, m):
        return {"unit": m / np.sqrt(m @ m + 1)}

    found = {node.op for node in shipped(direction).nodes()}
    assert Op.SCALED_INVERSE_ROOT in found and not found & {Op.SCALED_SQRT, Op.SCALED_RECIPROCAL}
    rng = np.random.default_rng(0)
    m = rng.integers(-2048, 2048, (4000, 2)) >> rng.integers(0, 12, (4000, 1))
    errors = abs(direction.run({"m": m})["unit"] - m / np.sqrt((m * m).sum(1, keepdims=True) + 1))
    assert errors.max() <= direction.build().accuracy["unit"].proved.max() <= 1e-3


def test_a_zero_vector_has_no_direction():
    @qs.estimator(inputs={"x": UNIT, "y": UNIT}, tolerance={"cosine": 1e-3})
    def direction(_, x, y):
        return {"cosine": x / np.hypot(x, y)}

    result = direction.run({"x": [0.75, 0.0], "y": [-1.0, 0.0]})
    assert result["cosine"][0] == pytest.approx(0.6, abs=1e-3)
    assert list(result.flags) == [0, qs.Flag.DIVIDE_BY_ZERO]


def test_the_root_of_an_odd_power_of_two_needs_no_product():
    @qs.estimator(inputs={"x": qs.Signal(0, 8, resolution=2**-11)}, tolerance={"y": 1e-5})
    def root(_, x):
        return {"y": np.sqrt(x), "z": x + 0.5}

    assert Op.SCALED_MUL not in {node.op for node in shipped(root).nodes()}
    x = np.arange(16385) / 2048
    assert_allclose(root.run({"x": x})["y"], np.sqrt(x), rtol=0, atol=1e-5)


@pytest.mark.parametrize("signal", [qs.Signal(1, 65535, resolution=1), qs.Integer(np.uint32)])
def test_a_division_of_whole_numbers_has_a_bound_on_its_time(signal):
    @qs.estimator(inputs={"ticks": signal})
    def speed(_, ticks):
        return {"rpm": 60_000_000 // ticks}

    ticks = np.array([1, 2, 3, 255, 256, 257, 60_000, 65_535])
    assert list(speed.run({"ticks": ticks}, "cortex-m0")["rpm"]) == list(60_000_000 // ticks)
    assert worst_case(speed.build().module, get_target("cortex-m0")).instructions < 120


def test_a_loop_of_clamps_that_is_chaotic_under_noise_is_not_refused():
    """A motion profile. Changing a limit by 10^-13 moves it by metres on a noisy target."""

    @qs.estimator(
        inputs={"target": qs.Signal(-1000, 1000, resolution=0.1)},
        state={"place": qs.State(0.0, -2000, 2000), "speed": 0.0},
        tolerance={"place": 0.05},
    )
    def profile(s, target):
        wanted = np.clip(0.05 * (target - s.place), -3, 3)
        s.speed = np.clip(s.speed + np.clip(wanted - s.speed, -0.1, 0.1), -3, 3)
        s.place += s.speed
        return {"place": s.place}

    assert not profile.build().lowered.has_long
    moves = {"target": np.repeat([900.0, -1000, -999.9, 0.3, 40], 900)}
    ideal = profile.run(moves, "reference")["place"]
    assert_allclose(profile.run(moves)["place"], ideal, rtol=0, atol=0.05)
    noise = {"target": np.random.default_rng(0).integers(-10_000, 10_001, 20_000) / 10}
    report = qs.check(profile, noise)
    assert report.passed and "ill-conditioned" in str(report)


def test_a_whole_number_that_keeps_within_its_bounds_is_not_clamped():
    @qs.estimator(
        inputs={"duty": qs.Signal(0, 100, resolution=1)}, state={"owed": qs.State(0, 0, 99)}
    )
    def pulses(s, duty):
        owed = s.owed + duty
        s.owed = np.where(owed >= 100, owed - 100, owed)
        return {"on": owed >= 100}

    assert not {Op.MIN, Op.MAX} & {node.op for node in shipped(pulses).nodes()}
    assert pulses.build().accuracy["on"].proved[0] < 1e-9
    assert pulses.run({"duty": np.full(1000, 37)})["on"].sum() == 370
