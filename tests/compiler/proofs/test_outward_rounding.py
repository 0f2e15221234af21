"""Intervals and the enclosures of functions, against exact fractions and Arb's own functions."""

import operator
from fractions import Fraction

import numpy as np
import pytest
from flint import arb, ctx

from qsmith.compiler.proofs import spans, taylor
from qsmith.compiler.proofs.curves import SMOOTH
from qsmith.compiler.proofs.spans import FLOAT_ERROR, Span
from qsmith.language.curves import COS
from qsmith.language.elementary import ARCCOS

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

# As the reference computes it; the true function; and the ends of the arguments to try.
CURVES = {
    "exp2": (np.exp2, lambda x: 2**x, -480, 480),
    "log2": (np.log2, lambda x: x.log() / arb(2).log(), 2.0**-900, 4),
    "cos": (COS.function, lambda x: (2 * x).cos_pi(), -3, 3),
    "tanh": (np.tanh, arb.tanh, -20, 20),
    "arctan": (np.arctan, arb.atan, 0, 1),
    "arccos": (ARCCOS.function, lambda x: x.acos() / (1 - x).sqrt(), 0, 1 - 2.0**-50),
}


def numbers(seed, count=400):
    """Of every size, so that many products underflow."""
    rng = np.random.default_rng(seed)
    return np.ldexp(rng.uniform(-1, 1, count), rng.integers(-1073, 500, count))


def escapes():
    """The results of single operations that their intervals do not hold."""
    found = []
    for a, b in zip(numbers(0), numbers(1), strict=True):
        x, y, p, q = Span(a, a), Span(b, b), Fraction(a), Fraction(b)
        pairs = [(op(x, y), op(p, q)) for op in (operator.add, operator.sub, operator.mul)]
        pairs += [(x.times(q / 3), p * q / 3), (Span.of(p * q), p * q)]
        pairs += [(x.inverse(), 1 / p)] * bool(abs(a) > 2.0**-1000)
        found += [exact for s, exact in pairs if not float(s.lo) <= exact <= float(s.hi)]
        root = abs(x).root()
        found += [p] * (not Fraction(root.lo) ** 2 <= abs(p) <= Fraction(root.hi) ** 2)
    return found


def test_an_interval_holds_the_exact_result_and_a_zero_stays_exact(monkeypatch):
    assert not escapes()
    assert (Span(0.0, 1.0) * Span(0.0, 2.0)).lo == 0 == Span(1.0, 2.0).times(0).size
    monkeypatch.setattr(spans, "_despite_underflow", lambda ends: Span.around(*ends()))
    assert escapes()


def arguments(lo, hi):
    rng, faint = np.random.default_rng(0), abs(numbers(2, 60)).clip(0, 0.5)
    near = [0.25, 0.5, 0.75, 1, 1.5, 1 / 128, 4, 4 + 1 / 128]
    spread = [rng.uniform(lo, hi, 300), rng.uniform(0, 1, 300), faint, 1 - faint**0.01, near]
    return np.clip(np.concatenate([*spread, np.nextafter(near, 0), [lo, hi]]), lo, hi)


@pytest.mark.parametrize("name", CURVES)
def test_an_enclosure_holds_the_true_function_and_numpy_is_as_near_as_is_assumed(name):
    function, true, *ends = CURVES[name]
    x = arguments(*ends)
    span = SMOOTH[function].value(Span(x, x))
    with ctx.workprec(1200):
        for at, lo, hi, numpys in zip(x, span.lo, span.hi, function(x), strict=True):
            exact = true(arb(at))
            assert not exact < lo and not exact > hi
            size = 1 + abs(at) if name == "cos" else abs(float(exact)) + 2.0**-900
            assert hi - lo <= 4 * FLOAT_ERROR * size
            assert abs(exact - numpys) <= FLOAT_ERROR * size


def test_a_polynomial_without_its_remainder_is_caught():
    quick = taylor.Taylor(taylor.series_of(lambda x: (x * 40).exp()), 0, 0.25)
    x = np.linspace(0, 0.25, 200)

    def holds():
        span = quick(x)
        ends = zip(x, span.lo, span.hi, strict=True)
        with ctx.workprec(128):
            return all(lo <= (arb(at) * 40).exp() <= hi for at, lo, hi in ends)

    assert holds() and np.isnan(quick(np.array([0.3, np.nan, -np.inf])).size).all()
    quick._polynomials[-1] = 0
    assert not holds()
