"""A value as an exact linear form in the reference's own values, plus an interval of error."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction

from qsmith.compiler.proofs.spans import ZERO, Span

Form = Mapping[Hashable, Fraction]  # the weight of each atom: a value that is no sum of others
CONSTANT = "constant"  # the atom that is 1


@dataclass(frozen=True)
class Value:
    form: Form
    error: Span
    span: Span  # of the value itself, error and all

    @property
    def constant(self) -> Fraction | None:
        is_constant = self.error is ZERO and set(self.form) <= {CONSTANT}
        return self.form.get(CONSTANT, Fraction(0)) if is_constant else None

    def __neg__(self) -> Value:
        error = ZERO if self.error is ZERO else -self.error
        return Value({atom: -w for atom, w in self.form.items()}, error, -self.span)

    def off_by(self, error: Span) -> Value:
        return self if error is ZERO else Value(self.form, self.error + error, self.span + error)


def constant(number: float | Fraction) -> Value:
    return Value({CONSTANT: Fraction(number)} if number else {}, ZERO, Span.of(number))


def weighted(terms: Iterable[tuple[float | Fraction, Value]]) -> Value:
    form: dict[Hashable, Fraction] = {}
    error = span = ZERO
    for weight, value in terms:
        for atom, inner in value.form.items():
            form[atom] = form.get(atom, 0) + Fraction(weight) * inner
        error = error if value.error is ZERO else error + value.error.times(weight)
        span += value.span.times(weight)
    return Value({atom: w for atom, w in form.items() if w}, error, span)


def proportion(
    ours: Sequence[Value], theirs: Sequence[Value], sizes: Mapping[Hashable, float]
) -> tuple[float, Fraction]:
    """How far `ours` are from one multiple of `theirs`, as a share of their size, and the multiple.

    It is a guess: whatever the multiple leaves over is counted as error.
    """
    nothing = Fraction(0)
    pairs = [
        (a.form.get(atom, nothing), b.form.get(atom, nothing), sizes[atom])
        for a, b in zip(ours, theirs, strict=True)
        for atom in {**a.form, **b.form}
    ]
    near = [(float(a), float(b), size) for a, b, size in pairs]
    xx, xy, yy = (
        math.fsum(pair[i] * pair[j] * pair[2] * pair[2] for pair in near)
        for i, j in ((0, 0), (0, 1), (1, 1))
    )
    if not (xy and 0 < xx * yy < math.inf):
        return math.inf, Fraction(0)
    # The ratio of the leading weights is exact, where the values are.
    x, y, _ = max(pairs, key=lambda pair: abs(float(pair[0] * pair[1])) * pair[2] * pair[2])
    return round(math.sqrt(max(1 - xy * xy / (xx * yy), 0)), 6), x / y
