"""Proved bounds of specs with no state, against the C and the step function in plain NumPy."""

import dataclasses
import re

import numpy as np
import pytest

import qsmith as qs
from qsmith.compiler.analysis.error_bounds import LinearView, output_cells
from qsmith.compiler.backend.header import accuracy_text
from qsmith.compiler.ir.copying import Copier, integer_sum
from qsmith.compiler.ir.program import Kind, Node, Op, Program
from qsmith.compiler.proofs.bounds import prove
from qsmith.compiler.proofs.boxes import Limit
from qsmith.compiler.proofs.idioms import recognised

ROWS = 100_000


def worst_errors(estimator, formulas):
    """On uniform inputs, faint ones and the rails."""
    rng, data = np.random.default_rng(0), {}
    for name, signal in estimator.spec.inputs.items():
        lo, hi = int(signal.count_lo), int(signal.count_hi)
        counts = rng.integers(lo, hi + 1, ROWS) * rng.choice([1, 1, 1, 1, 0.01, 30], ROWS)
        data[name] = signal.values(np.clip(np.rint(counts), lo, hi))
    ours = estimator.run(data)
    return {name: abs(ours[name] - ideal).max() for name, ideal in formulas(**data).items()}


def bounds(estimator, limit=np.inf):
    """By the boxes alone, whatever the tolerance."""
    build = estimator.build()
    limits = dict.fromkeys(output_cells(build.written), Limit(limit))
    found = prove(LinearView(build.written), build.lowered, limits, may_sweep=False).outcomes
    return {port.name: bound for (port, _), bound in found.items()}


def product_formulas(a, b):
    return {"y": a * b}


@qs.estimator(inputs=dict.fromkeys("ab", qs.Signal(0, 1, resolution=2**-20)), tolerance={"y": 1e-3})
def product(s, a, b):
    return product_formulas(a, b)


def test_a_slip_in_the_rounding_rules_gives_a_bound_that_is_exceeded(monkeypatch):
    error = worst_errors(product, product_formulas)["y"]
    assert error <= bounds(product, 1e-3)["y"] <= 1.5 * error
    for op in (Op.ROUND, Op.SHIFT_DOWN, Op.MUL_ROUND, Op.MUL_HIGH):

        def halved(own, rule=op.rounding):
            factor, (lo, hi) = rule(own)
            return factor, (lo / 2, hi / 2)

        monkeypatch.setattr(op, "rounding", halved)
    assert bounds(product, 1e-3)["y"] < error


def celsius(code):
    return 1 / (1 / 298.15 + np.log(code / (4096 - code)) / 3950) - 273.15


@qs.estimator(inputs={"code": qs.Signal(40, 4050, resolution=1)}, tolerance={"t": 0.02})
def thermistor(s, code):
    return {"t": celsius(code)}


def test_a_sweep_gives_the_worst_error_and_the_boxes_are_no_lower():
    code = np.arange(40.0, 4051)
    error = abs(thermistor.run({"code": code})["t"] - celsius(code)).max()
    assert error <= thermistor.build().accuracy["t"].proved[0] <= 1.01 * error
    assert error <= bounds(thermistor, 0.02)["t"] <= 4 * error


def test_the_adversary_still_attacks_a_nonlinear_spec_that_is_proved():
    report = qs.check(thermistor)
    assert report.passed and report.search and report.outputs[0].proved_bound
    assert "error proved at most" in thermistor.files()["thermistor.h"]


def test_a_tie_a_pole_and_a_floor_stay_measured_and_the_reason_is_given():
    @qs.estimator(
        inputs=dict.fromkeys("ab", qs.Signal(-1, 1, resolution=1e-4)),
        tolerance=dict.fromkeys(("tie", "pole", "floor"), 0.05),
    )
    def rough(s, a, b):
        return {
            "tie": np.where(np.sin(a) > b, 1.0, 0.0),
            "pole": np.clip(a / b, -1, 1),
            "floor": np.floor(np.exp(a)),
        }

    assert all(np.isnan(output.proved).all() for output in rough.build().accuracy.values())
    assert "only measured" in rough.files()["rough.h"]
    _, pole, floor = qs.check(rough, {"a": np.array([0.5]), "b": np.array([0.25])}).unproved
    assert "The error of pole is only measured" in pole
    assert "the proof stops at test_memoryless.py:" in floor


def test_quotients_and_remainders_of_32_bit_counts_are_proved_exact():
    @qs.estimator(inputs={"t": qs.Signal(0, 2**32 - 1, resolution=1)})
    def clock(s, t):
        return {"hour": t // 3600 % 24, "is_late": (t % 86400 > 80000) | (t == 7)}

    assert all(output.proved[0] < 1e-9 for output in clock.build().accuracy.values())


@pytest.mark.parametrize(("most", "is_division"), [(2**16 - 1, True), (2**18, False)])
def test_a_product_and_a_shift_count_as_a_division_only_where_they_are_one(most, is_division):
    x = Node(Op.COUNTER, Kind.INTEGER, lo=0, hi=most)
    product = integer_sum([(43691, x)], 0, x.source)
    shift = Node(Op.SHIFT_DOWN, Kind.INTEGER, (product,), value=17)
    copies = {}
    recognised(Program((product, shift), ()), copies)
    counts = np.arange(most + 1)
    assert (
        (copies[shift].op is Op.DIVIDE)
        == is_division
        == (counts * 43691 >> 17 == counts // 3).all()
    )


def test_an_operation_with_no_rule_stops_the_proof():
    lowered = product.build().lowered
    ruled = {node.op for node in lowered.program.nodes() if node.op.rounding}
    strangers = {op: dataclasses.replace(op) for op in ruled}
    for op in strangers.values():
        op.name, op.rounding = "STRANGER", None

    class Swap(Copier):
        def statement(self, node):
            return self.emit(self.copy(node, op=strangers.get(node.op, node.op)))

    program = Program(Swap({}).block(lowered.program.body), lowered.program.ports)
    view = LinearView(product.build().written)
    limits = dict.fromkeys(view.cells, Limit(1e-3))
    proof = prove(view, dataclasses.replace(lowered, program=program), limits)
    assert "the proof stops at test_memoryless.py:" in proof.outcomes[view.cells[0]]


def test_a_relative_tolerance_gets_a_relative_bound():
    ratio = qs.Signal(0.05, 20, resolution=0.002)

    @qs.estimator(inputs={"x": ratio}, tolerance={"y": qs.Tolerance(0.05, relative=1e-3)})
    def gas(s, x):
        return {"y": 116.6 * x**-2.769}

    x, known = np.arange(25, 10001) * 0.002, gas.build().accuracy["y"]
    ideal = 116.6 * x[:, None] ** -2.769
    shares = abs(gas.run({"x": x})["y"][:, None] - ideal) / known.proved_at(ideal, 0)
    assert 0.9 < shares.max() <= 1
    assert re.search(r"proved at most [\d.]+ \+ [\d.]+%", accuracy_text(known, 0))
