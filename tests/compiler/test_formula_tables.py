"""A smooth formula of one bounded value is one table, where that is cheaper."""

import dataclasses

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

import qsmith as qs
from qsmith.compiler.analysis.error_bounds import LinearView, output_cells
from qsmith.compiler.ir.copying import Copier
from qsmith.compiler.ir.program import Kind, Op
from qsmith.compiler.proofs.bounds import prove
from qsmith.compiler.proofs.boxes import Limit

CODE = qs.Signal(200, 3900, resolution=1)
CODES = np.arange(200, 3901)


def celsius(code):
    logarithm = np.log(10_000 * code / (4096 - code))
    return 1 / (1.129e-3 + 2.341e-4 * logarithm + 8.775e-8 * logarithm**3) - 273.15


def tables(estimator):
    nodes = estimator.build().lowered.shipped.nodes()
    return [node.curve for node in nodes if node.op is Op.CURVE and node.curve.argument_unit]


def has_exponents(estimator):
    return any(node.kind is Kind.SCALED for node in estimator.build().lowered.shipped.nodes())


@qs.estimator(inputs={"a": CODE, "b": CODE}, tolerance={"rise": 0.05})
def radiator(_, a, b):
    return {"rise": celsius(a) - celsius(b)}


def test_two_thermistors_share_one_table_and_their_error_is_proved():
    first, second = tables(radiator)
    assert first is second and not has_exponents(radiator)
    a, b = CODES, np.random.default_rng(0).permutation(CODES)
    errors = abs(radiator.run({"a": a, "b": b})["rise"] - (celsius(a) - celsius(b)))
    assert errors.max() <= radiator.build().accuracy["rise"].proved.max() <= 0.05


def test_one_wrong_entry_of_a_table_shows_in_its_bound():
    build = radiator.build()
    table = tables(radiator)[0]
    *others, last = table.stages
    entries = np.add(last.coefficients, (np.arange(len(table)) == 3) * round(0.2 / table.unit))
    stages = (*others, last._replace(coefficients=tuple(entries.tolist())))

    class Planter(Copier):
        def statement(self, node):
            wrong = {"curve": dataclasses.replace(table, stages=stages)} if node.curve else {}
            return self.emit(self.copy(node, **wrong))

    program = build.lowered.program
    planted = dataclasses.replace(program, body=Planter({}).block(program.body))
    limits = dict.fromkeys(output_cells(build.written), Limit(0.05))
    lowered = dataclasses.replace(build.lowered, program=planted)
    (bound,) = prove(LinearView(build.written), lowered, limits).outcomes.values()
    assert 0.19 < bound < 0.5


def test_a_formula_of_an_average_is_a_table_too():
    @qs.estimator(inputs={"code": CODE}, state={"mean": 2048.0}, tolerance={"t": 0.03})
    def thermometer(s, code):
        s.mean += (code - s.mean) / 16
        return {"t": celsius(s.mean)}

    assert len(tables(thermometer)) == 1 and not has_exponents(thermometer)
    codes = np.r_[np.full(400, 200), CODES, np.full(400, 3900), CODES[::-7]]
    ideal = celsius(2048 + lfilter([1 / 16], [1, -15 / 16], codes - 2048))
    errors = abs(thermometer.run({"code": codes})["t"] - ideal)
    assert errors.max() <= thermometer.build().accuracy["t"].proved.max() <= 0.03


@pytest.mark.parametrize(
    ("formula", "tolerance", "flags"),
    [
        (lambda x: 1 / (x - 1000), 1e-3, {"divide_by_zero"}),
        (lambda x: np.sqrt(x - 1000) / x, 1e-3, {"domain"}),
        (lambda x: np.sin(x / 3) / np.sqrt(x), 1e-5, set()),
    ],
    ids=["a pole", "a domain", "too many bends"],
)
def test_a_formula_that_can_fail_or_that_no_small_table_fits_is_worked_out(
    formula, tolerance, flags
):
    @qs.estimator(inputs={"x": CODE}, tolerance={"y": tolerance})
    def awkward(_, x):
        return {"y": formula(x)}

    result = awkward.run({"x": CODES})
    assert set(result.flag_counts()) == flags
    assert len(awkward.build().lowered.shipped.body) > 8
    assert_allclose(result["y"][801:], formula(CODES[801:]), rtol=0, atol=tolerance)


def test_a_power_of_a_positive_value_needs_no_guard_and_joins_its_formula():
    def lux(code):
        return 10 * (4700 * (4096 - code) / code / 30_000) ** -1.2

    @qs.estimator(inputs={"code": CODE}, tolerance={"lux": 2})
    def photocell(_, code):
        return {"lux": lux(code)}

    assert len(tables(photocell)) == 1 and not has_exponents(photocell)
    assert_allclose(photocell.run({"code": CODES})["lux"], lux(CODES), rtol=0, atol=2)
