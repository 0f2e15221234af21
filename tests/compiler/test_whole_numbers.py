"""Whole numbers and their sums are exact, against NumPy and Python's integers."""

import random

import numpy as np
import pytest

import qsmith as qs
from qsmith.compiler.analysis.integrators import integrators
from qsmith.compiler.ir.interpreter import Interpreter
from qsmith.compiler.ir.program import Kind, Program, Role, Variable
from qsmith.compiler.lowering.costs import Costs
from qsmith.compiler.lowering.integers import IntegerBuilder
from qsmith.compiler.real_program import real_program
from qsmith.language.source import Source
from qsmith.targets import get_target

ROUNDINGS = {
    "quotient": lambda a, b: a // 1000,
    "negative_divisor": lambda a, b: a // -49,
    "remainder": lambda a, b: a % 1_000_003,
    "negative_remainder": lambda a, b: a % -7,
    "by_signal": lambda a, b: a // b,
    "modulo_signal": lambda a, b: a % b,
    "of_constant": lambda a, b: 60_000_000 // b + 1000 % b,
    "fmod": lambda a, b: np.fmod(a, 10),
    "divmod": lambda a, b: np.divmod(a, 60)[1] + divmod(a, 7)[0],
    "nearest": lambda a, b: np.round(a / 10),
    "tens": lambda a, b: np.round(a, -1),
    "nearest_by_signal": lambda a, b: np.rint(b / (np.abs(b) % 5 + 2)),
    "up": lambda a, b: np.ceil(a / 2.5),
    "toward_zero": lambda a, b: np.trunc(a * 3 / 7),
    "clipped": lambda a, b: np.floor(np.clip(b / 49, -3, 7)),
    "root": lambda a, b: np.floor(np.sqrt(np.abs(a))),
    "root_up": lambda a, b: np.ceil(np.sqrt(np.abs(a))),
    "nearest_root": lambda a, b: np.round(np.sqrt(np.abs(b) / 3)),
    "square_below": lambda a, b: 1.0 * (b * b * b < a),
    "quotient_equal": lambda a, b: 1.0 * (a / 49 == b),
    "root_below": lambda a, b: 1.0 * (np.sqrt(np.abs(a)) < b),
    "wrapped": lambda a, b: qs.wrap(a, 360) + qs.wrap(b, 7),
}


@pytest.mark.parametrize(
    ("lo", "hi", "step"),
    [(-4095, 4095, 1), (0, 2**32 - 1, 1), (-(2**48), 2**48, 1), (-(2**20), 2**20, 1 / 16)],
)
def test_roundings_are_exact_and_have_no_ties(lo, hi, step):
    @qs.estimator(
        inputs={"a": qs.Signal(lo, hi, resolution=step), "b": qs.Signal(-999, 999, resolution=1)},
        tolerance=dict.fromkeys(ROUNDINGS, 0.01),
    )
    def rounded(s, a, b):
        return {name: function(a, b) for name, function in ROUNDINGS.items()}

    rng, count = np.random.default_rng(0), 4000
    b = rng.integers(1, 1000, count) * rng.choice([-1.0, 1.0], count)
    sizes = np.rint(np.exp(rng.uniform(0, np.log(hi), count))) * rng.choice([-1, 1], count)
    edges = [sizes // k * k for k in (1000, 49, 5, b)]
    edges += [np.floor(np.sqrt(abs(sizes))) ** 2, b * 49, b * b, b**3, sizes * hi]
    a = np.clip(
        np.choose(rng.integers(0, 9, count), edges) + step * rng.integers(-1, 2, count), lo, hi
    )
    data = {"a": a, "b": b}
    wanted = rounded.run(data, on="reference")
    for place in ("host", "double"):
        result = rounded.run(data, on=place)
        assert [name for name in wanted if (result[name] != wanted[name]).any()] == [], place
        assert not result.flags.any()
    assert not rounded.build().margins


def test_a_whole_division_by_zero_is_flagged_where_it_is_used():
    count = qs.Signal(-99, 99, resolution=1)

    @qs.estimator(inputs={"a": count, "b": count})
    def divided(s, a, b):
        return {"y": np.where(a > 0, a // b, 5), "z": np.where(a < -5, a % b, 5)}

    data = {"a": [7, -1, -7, 7], "b": [0, 0, 0, 2]}
    ours, wanted = divided.run(data), divided.run(data, on="reference")
    assert ours.raised("divide_by_zero").tolist() == [True, False, True, False]
    assert all((ours[name] == wanted[name]).all() for name in wanted)


def test_division_by_any_constant_is_that_of_python():
    rng, source = random.Random(0), Source("", 0, "", "")
    for _ in range(400):
        hi, divisor = (rng.randint(2, 2 ** rng.randint(2, bits)) for bits in (56, 52))
        lo = -hi * rng.randint(0, 1)
        x = Variable("x", Role.INPUT, Kind.INTEGER, source, lo=lo, hi=hi)
        y = Variable("y", Role.OUTPUT, Kind.INTEGER, source, lo=lo, hi=hi)
        builder = IntegerBuilder(source, Costs(get_target("cortex-m0")))
        builder.store(y, builder.divided(builder.load(x), builder.constant(divisor)))
        machine = Interpreter(Program(builder.finish(), (x, y)))
        multiples = [n // divisor * divisor for n in (lo, hi, rng.randint(lo, hi), 0)]
        for n in (lo, hi, *(m + i for m in multiples for i in (-1, 0, 1) if lo <= m + i <= hi)):
            machine.step({x: [n]})
            assert machine.memory[y] == [n // divisor]


@pytest.mark.parametrize("length", [2, 5, 40])
def test_a_dot_product_is_exact(length):
    counts = qs.Signal(-(2**23), 2**23 - 1, resolution=1, shape=length)

    @qs.estimator(inputs={"a": counts, "b": counts}, tolerance={"y": 0.5})
    def dot(s, a, b):
        return {"y": a @ b}

    a, b = np.random.default_rng(0).integers(-(2**23), 2**23, (2, 50, length))
    assert (dot.run({"a": a, "b": b})["y"] == (a * b).sum(1)).all()


def _totals(s, v, i):
    s.charge += i * 0.37e-6
    s.energy = np.where(v == 0, 0, s.energy + v * i / 7e9)
    s.angle = qs.wrap(s.angle + v * 1.3e-4 + 0.01)
    s.flow += np.sqrt(np.abs(i)) * 1e-5
    s.mean += 0.1 * (v - s.mean)
    return {name: getattr(s, name) for name in ("charge", "energy", "angle", "flow", "mean")}


totals = qs.estimator(
    inputs=dict.fromkeys("vi", qs.Signal(-30000, 30000, resolution=1)),
    state={
        "charge": qs.State(1.234, -1e6, 1e6),
        "energy": qs.State(0.0, -1e6, 1e6),
        "angle": 0.0,
        "flow": qs.State(0.0, 0, 1e5),
        "mean": 0.0,
    },
    tolerance={"charge": 0.1, "energy": 0.1, "angle": 1e-3, "flow": 0.1, "mean": 0.1},
    name="totals",
)(_totals)


def test_integrators_are_told_from_feedback():
    found = {total.state.name for total in integrators(real_program(totals.spec))}
    assert found == {"charge", "energy", "angle", "flow"}
    assert {state.name for state in totals.build().lowered.drifting} == {"angle", "flow"}


@pytest.mark.parametrize(("v", "i"), [(3, -1), (13731, 20011)])
def test_integrators_hold_their_tolerance_for_ten_million_steps(v, i):
    steps, share = 10**6, 1 / 10
    result = totals.run({"v": np.full(steps, v), "i": np.full(steps, i)})
    assert abs(result["charge"][-1] - 1.234 - steps * i * 0.37e-6) < 0.1 * share
    assert abs(result["energy"][-1] - steps * v * i / 7e9) < 0.1 * share
    assert abs(result["flow"][-1] - steps * np.sqrt(abs(i)) * 1e-5) < 0.1 * share
    turned = result["angle"][-1] - steps * (v * 1.3e-4 + 0.01)
    assert abs(np.angle(np.exp(1j * turned))) < 1e-3 * share


def test_a_difference_of_large_squares_gets_64_bits_where_the_data_need_them():
    def levels(rng):
        return [{"x": level + rng.integers(0, 2, 2500)} for level in (30011, -20000, 3)]

    @qs.estimator(
        inputs={"x": qs.Signal(-32768, 32767, resolution=1)},
        state={"m": 0.0, "q": 0.0},
        tolerance={"y": 0.01},
        scenarios=levels,
    )
    def ripple(s, x):
        s.m += 0.01 * (x - s.m)
        s.q += 0.01 * (x * x - s.q)
        return {"y": np.sqrt(np.maximum(s.q - s.m**2, 0))}

    data = {"x": 27182.0 + np.arange(4000) % 3}
    assert abs(ripple.run(data)["y"] - ripple.run(data, on="reference")["y"]).max() < 0.01
