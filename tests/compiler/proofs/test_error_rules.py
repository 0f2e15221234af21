"""Each rule that a proof rests on, against exact arithmetic."""

import math
import random
from fractions import Fraction

import numpy as np
import pytest

from qsmith.compiler.ir.arithmetic import POINT, Care
from qsmith.compiler.ir.operations import OPERATIONS, Op
from qsmith.compiler.lowering.tables import design_table
from qsmith.compiler.proofs.curves import SMOOTH, TableError
from qsmith.compiler.proofs.spans import Span
from qsmith.language.curves import COS, Curve
from qsmith.language.elementary import ARCCOS
from qsmith.targets import TARGETS

CURVES = [
    COS.table,
    Curve("exp2", np.exp2, -3, 2),
    Curve("log2", np.log2, 1, 2),
    Curve("tanh", np.tanh, -4, 4),
    Curve("arctan", np.arctan, 0, 1),
    ARCCOS,
]


def worth(x):
    return x[0] and x[0] * Fraction(2) ** (x[1] - POINT) if isinstance(x, tuple) else x


def drawn(kind, rng):
    sign = rng.choice((-1, 1))
    if kind == "s":
        return sign * rng.randrange(2**29, 2**30), rng.randrange(-3, 4)
    return sign * rng.randrange(2 ** {"h": 15, "i": 26, "w": 40}[kind])


SCALED_RULES = [
    (Op.TO_FIXED, 0, "s", sum),
    (Op.TO_WIDE, 0, "s", sum),
    (Op.SCALED_TIMES, Care.FULL, "si", math.prod),
    (Op.SCALED_TIMES, Care.WIDE, "si", math.prod),
    (Op.SCALED_TIMES, Care.FINE, "si", math.prod),
    (Op.SCALED_TIMES_SHORT, 0, "sh", math.prod),
    *((Op.SCALED_ADD, care, "ss", sum) for care in (Care.FULL, Care.LOOSE, Care.ROUGH)),
    *((Op.SCALED_MUL, care, "ss", math.prod) for care in Care),
]
ROUNDING_RULES = [
    (Op.ROUND, 5, "i"),
    (Op.SHIFT_DOWN, 5, "i"),
    (Op.MUL, 0, "hh"),
    (Op.MUL_ROUND, 20, "ii"),
    (Op.MUL_HIGH, 0, "ii"),
]


def test_every_rule_is_tried_here():
    tried = {rule[0] for rule in (*SCALED_RULES, *ROUNDING_RULES)}
    tried |= {Op.TO_SCALED, Op.SCALED_RECIPROCAL, Op.SCALED_SQRT, Op.SCALED_INVERSE_ROOT}
    assert tried == {
        op for op in OPERATIONS.values() if op.rounding or op.error or op.relative_error
    }


@pytest.mark.parametrize(("op", "own", "kinds"), ROUNDING_RULES)
def test_a_rounding_is_within_its_rule_and_would_break_three_quarters_of_it(op, own, kinds):
    rng, (factor, ends) = random.Random(1), op.rounding(own)
    draws = ([drawn(kind, rng) for kind in kinds] for _ in range(1500))
    errors = [op.value(own, *args) - Fraction(factor) * math.prod(args) for args in draws]
    lo, hi = ends or (0, 0)
    assert lo <= min(errors) <= 0.75 * lo and 0.75 * hi <= max(errors) <= hi


@pytest.mark.parametrize(("op", "own", "kinds", "exact"), SCALED_RULES)
def test_a_scaled_operation_is_within_its_rule_and_would_break_a_third_of_it(op, own, kinds, exact):
    rng, used = random.Random(1), 0
    for _ in range(1500):
        args = [drawn(kind, rng) for kind in kinds]
        tops = (2.0 ** x[1] if isinstance(x, tuple) else abs(x) for x in args)
        error = worth(op.value(own, *args)) - exact(map(worth, args))
        used = max(used, abs(error) / op.error(own, *tops))
    assert 1 / 3 < used <= 1


def test_an_integer_loses_only_its_last_bits_on_becoming_scaled():
    rng, (lo, hi) = random.Random(1), Op.TO_SCALED.relative_error(0)
    errors = [worth(Op.TO_SCALED.value(0, x := drawn("w", rng))) / x - 1 for _ in range(1500)]
    assert lo <= min(errors) < lo / 2 and max(errors) <= hi


def ends_of_each_guess(bits):
    """A first guess depends on a mantissa's leading bits alone."""
    return (m + low for m in range(2**29, 2**30, 2**bits) for low in (0, 2**bits - 1))


@pytest.mark.parametrize("care", [Care.SHORT, Care.WIDE_SHORT, Care.TABLE_SHORT])
def test_a_short_reciprocal_is_within_its_rule_for_every_mantissa(care):
    op = Op.SCALED_RECIPROCAL
    errors = [op.value(care, (m, 0))[0] * m / 2**59 - 1 for m in ends_of_each_guess(14)]
    lo, hi = op.relative_error(care)
    assert lo <= min(errors) < 0.9 * lo and 0.9 * hi < max(errors) <= hi


@pytest.mark.parametrize("care", [Care.FULL, Care.ROUGH, Care.WIDE, Care.TABLE])
def test_a_newton_step_squares_the_error_of_a_reciprocal_and_drops_two_last_bits(care):
    op, rng = Op.SCALED_RECIPROCAL, random.Random(1)
    derived = op.relative_error(Care.SHORT)[0] ** 2 + 2 * 2.0**-29
    mantissas = (rng.randrange(2**29, 2**30) for _ in range(20_000))
    worst = max(abs(op.value(care, (m, 0))[0] * m / 2**59 - 1) for m in mantissas)
    assert worst <= derived <= min(map(abs, op.relative_error(care)))


@pytest.mark.parametrize("care", [Care.FULL, Care.TABLE])
def test_a_root_is_within_its_rule_for_every_mantissa(care):
    """For each first guess it is a straight line, but for roundings of two last bits each way."""
    worst = 0
    for exponent, bits in ((0, 14), (1, 15)):
        for m in ends_of_each_guess(bits):
            root, power = Op.SCALED_SQRT.value(care, (m, exponent))
            exact = math.sqrt(math.ldexp(m, exponent - POINT))
            worst = max(worst, abs(math.ldexp(root, power - POINT) / exact - 1))
    assert worst + 5 * 2.0**-29 <= min(map(abs, Op.SCALED_SQRT.relative_error(0)))


def test_an_inverse_root_is_within_its_rule_for_every_mantissa():
    """Between the ends of a first guess, a Newton step's error is at most the larger of theirs."""
    worst = 0
    for exponent, bits in ((0, 14), (1, 15)):
        for m in ends_of_each_guess(bits):
            inverse, power = Op.SCALED_INVERSE_ROOT.value(0, (m, exponent))
            exact = 1 / math.sqrt(math.ldexp(m, exponent - POINT))
            worst = max(worst, abs(math.ldexp(inverse, power - POINT) / exact - 1))
    # Its three truncations come to under 4 parts in 2^29, at the ends and between them.
    assert worst + 8 * 2.0**-29 <= min(map(abs, Op.SCALED_INVERSE_ROOT.relative_error(0)))


def test_a_fine_root_is_good_to_its_last_bit_which_is_well_within_the_rule():
    rng = random.Random(1)
    for mantissa in (2**29, 2**30 - 1, *(rng.randrange(2**29, 2**30) for _ in range(3000))):
        for exponent in (0, 1):
            root, power = Op.SCALED_SQRT.value(Care.FINE, (mantissa, exponent))
            exact = math.sqrt(math.ldexp(mantissa, exponent + POINT - 2 * power))
            assert abs(root - exact) <= 0.52


@pytest.mark.parametrize("curve", CURVES, ids=lambda curve: curve.name)
def test_a_curve_s_slope_and_bend_are_enclosed(curve):
    smooth, h = SMOOTH[curve.function], 1e-3
    x = np.linspace(curve.lo + h, curve.hi - h, 500)
    before, at, after = (curve.function(x + k * h) for k in (-1, 0, 1))
    differences = at, (after - before) / (2 * h), (after - 2 * at + before) / h**2
    for enclose, found in zip(smooth, differences, strict=True):
        span = enclose(Span(x - h, x + h))
        assert ((span.lo <= found) & (found <= span.hi)).all()


@pytest.mark.parametrize("curve", CURVES)
@pytest.mark.parametrize(
    ("error", "core"), [(2.0**-11, "cortex-m0"), (2.0**-22, "cortex-m0"), (2.0**-22, "cortex-m3")]
)
def test_a_table_is_within_its_certificate_at_every_count(curve, error, core):
    step = 2.0 ** math.ceil(math.log2(curve.hi - curve.lo) - 20)
    lo, hi = round(curve.lo / step), round(curve.hi / step)
    table = design_table(curve, lo, hi, step, 1.0, error, TARGETS[core].costs)
    certificate = TableError(table, SMOOTH[curve.function], step)
    counts = np.arange(lo, hi + 1)
    errors = table(counts) * table.unit - curve.function(counts * step)
    bound = certificate.on(Span(counts, counts))
    assert ((bound.lo <= errors) & (errors <= bound.hi)).all()
    assert bound.size.max() <= (error / 2 if table.rounds_exactly else 3 * abs(errors).max())
