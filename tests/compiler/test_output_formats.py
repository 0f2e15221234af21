"""An output's type, scale and macros follow from its range and tolerance."""

import dataclasses
import re

import numpy as np
import pytest

import qsmith as qs
from qsmith.compiler.formats import tuning
from qsmith.compiler.ir.program import Role
from qsmith.compiler.lowering.lower import lower

ADC = qs.Signal(-2048, 2047, resolution=1)


def lag(tolerance, gain=0.1):
    @qs.estimator(inputs={"x": ADC}, state={"y": 0.0}, tolerance={"y": tolerance})
    def lag(s, x):
        s.y += gain * (x - s.y)
        return {"y": s.y}

    return lag


def formats(build):
    return [(item.member.ctype, *item.scales) for item in build.interface.outputs]


def test_neither_the_target_nor_a_tolerance_within_the_type_moves_a_format():
    builds = [lag(t).build(core) for t in (30, 1e-3) for core in ("cortex-m4", "atmega328p")]
    assert len({tuple(formats(build)) for build in builds}) == 1


@pytest.mark.parametrize(("span", "ctype"), [(2**27.5, "int32_t"), (2**28.5, "int64_t")])
def test_the_type_changes_where_the_range_is_too_many_tolerances(span, ctype):
    estimator = lag(2048 / span)
    assert formats(estimator.build())[0][0] == ctype
    assert estimator.build().accuracy["y"].proved <= 2048 / span


def test_no_price_changes_a_format(monkeypatch):
    plans, search = [], tuning.Search
    monkeypatch.setattr(tuning, "Search", lambda *a: plans.append(a[2]) or search(*a))
    monkeypatch.setattr("qsmith.compiler.pipeline.remembered", lambda run, *_: run())

    @qs.estimator(inputs={"x": ADC}, tolerance={"root": 0.01, "ratio": 1e-4})
    def curves(s, x):
        return {"root": np.sqrt(x + 3000), "ratio": x / (x + 5000), "twice": 2 * x}

    curves.build()
    found = {
        tuple((v.least_bits, v.unit) for v in lower(curves.spec, priced).program.ports)
        for plan in plans
        for priced in (dataclasses.replace(plan, price=2.0**level) for level in (-6, 5, 20, 40))
    }
    assert len(found) == 1
    assert formats(curves.build())[2] == ("int16_t", 2.0)


def test_elements_that_happen_to_share_a_scale_do_not_share_a_macro():
    def macros(gain, bound=None):
        state = np.zeros(2) if bound is None else qs.State(np.zeros(2), -bound, bound)

        @qs.estimator(inputs={"x": ADC}, state={"y": state}, tolerance={"y": 0.1})
        def pair(s, x):
            s.y = s.y / 2 + np.array([0.3, gain]) * x
            return {"y": s.y}

        return set(re.findall(r"#define (PAIR_OUT_Y_SCALE\w*)", pair.build().module.header))

    each = {"PAIR_OUT_Y_SCALE_0", "PAIR_OUT_Y_SCALE_1"}
    assert macros(0.15) == macros(0.6) == macros(0.3001 * 1.1) == each
    assert macros(0.31, bound=100) == each | {"PAIR_OUT_Y_SCALE"}


def test_an_element_whose_range_is_in_doubt_is_checked_although_it_shares_a_format():
    @qs.estimator(inputs={"x": ADC}, state={"y": np.zeros(2)}, tolerance={"y": 0.1})
    def pair(s, x):
        s.y = s.y + 0.1 * (x - s.y)
        return {"y": s.y}

    plan = pair.build().plan
    outputs = plan.program.variables(Role.OUTPUT)
    too_narrow = {**plan.guide.derived, **dict.fromkeys(outputs, (-100.0, 100.0))}
    plan = dataclasses.replace(plan, guide=dataclasses.replace(plan.guide, derived=too_narrow))
    assert set(outputs) <= set(lower(pair.spec, plan).claims.values())
    for output in outputs:
        doubting = dataclasses.replace(plan, distrusted={output})
        assert output not in lower(pair.spec, doubting).claims.values()
