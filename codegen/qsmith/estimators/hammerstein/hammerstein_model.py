"""A Hammerstein model's parameters: their layout, their units, and keeping its poles stable."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from qsmith.errors import SpecError
from qsmith.estimators import excitation
from qsmith.language.declarations import State
from qsmith.language.extensions import roughly_less
from qsmith.language.signal import Floats, Signal, finite_array

REACH = 4.0  # a normalised signal's full scale
MOST_REFLECTION = 0.999
_MOST_WEIGHT = 32.0  # of a normalised b, p or offset
_FIRST_SLOPE = 0.25  # with no slope, b would have nothing to learn from


@dataclass(frozen=True)
class Scale:
    """A signal is rest + unit × its normalised value."""

    rest: float
    unit: float

    @staticmethod
    def of(signal: Signal, what: str) -> Scale:
        if signal.lo == signal.hi:
            raise SpecError(f"{what} must be able to vary, but its lo equals its hi.")
        rest = float(excitation.resting(signal))
        return Scale(rest, max(float(signal.hi) - rest, rest - float(signal.lo)) / REACH)


@dataclass(frozen=True)
class Model:
    """Inside, θ is a, b, p and the offset, for normalised signals."""

    poles: int
    zeros: int
    degree: int
    x: Scale
    d: Scale

    @property
    def size(self) -> int:
        return self.poles + self.zeros + self.degree + 1

    def split(self, theta: Any) -> tuple[Any, Any, Any, Any]:
        linear = self.poles + self.zeros
        return theta[: self.poles], theta[self.poles : linear], theta[linear:-1], theta[-1]

    def physical(self, theta: Any) -> dict[str, Any]:
        """The outputs that describe the model. With no poles there is no `a`, and likewise `b`."""
        a, b, p, offset = self.split(theta)
        expansion = _substitution(self.degree, -self.x.rest / self.x.unit, 1 / self.x.unit)
        polynomial = p @ (self.d.unit * expansion)
        constant = self.d.unit * offset + polynomial[0] * (1 + sum(b)) + self.d.rest * (1 + sum(a))
        vectors = {"a": a, "b": b, "p": polynomial[1:]}
        return {name: part for name, part in vectors.items() if len(part)} | {"offset": constant}

    def state(self, theta0: ArrayLike | None) -> State:
        most = np.full(self.size, _MOST_WEIGHT)
        most[: self.poles] = _stable_bounds(self.poles)
        if theta0 is None:
            return State(_FIRST_SLOPE * np.eye(self.size)[self.poles + self.zeros], -most, most)
        first = self._normalised(finite_array(theta0, "A Hammerstein's theta0"))
        if self.poles and abs(stabilised(first[: self.poles]) - first[: self.poles]).max() > 1e-9:
            raise SpecError("A Hammerstein's theta0 must have stable poles.")
        if (abs(first) > most).any():
            raise SpecError("A Hammerstein's theta0 is too large for the ranges of x and d.")
        return State(first, -most, most)

    def _normalised(self, given: Floats) -> Floats:
        if given.shape not in ((self.size - 1,), (self.size,)):
            raise SpecError(
                f"A Hammerstein's theta0 must be the {self.size - 1} numbers of a, b and p, and "
                f"then the offset if there is one, but has shape {given.shape}."
            )
        a, b, p, offset = self.split(np.append(given, 0.0)[: self.size])
        polynomial = np.einsum("i,ij->j", p, _substitution(self.degree, self.x.rest, self.x.unit))
        constant = offset + polynomial[0] * (1 + sum(b)) - self.d.rest * (1 + sum(a))
        return np.concatenate([a, b, np.append(polynomial[1:], constant) / self.d.unit])


def _substitution(degree: int, shift: float, slope: float) -> Floats:
    """Row l − 1 holds the coefficients of (shift + slope × v)ˡ, from the constant up."""
    rows = np.zeros((degree + 1, degree + 1))
    rows[0, 0] = 1
    for power in range(degree):
        rows[power + 1] = shift * rows[power] + slope * np.roll(rows[power], 1)
    return rows[1:]


def _stable_bounds(poles: int) -> Floats:
    """No stable `a` is larger than the coefficients of (1 + q⁻¹)ᴺ."""
    return np.array([math.comb(poles, k + 1) for k in range(poles)], float)


def stabilised(a: Any) -> Any:
    """Hold each reflection coefficient within bounds.

    Unlike rejecting an unstable `a`, this is continuous, so rounding cannot fork the estimate.
    """
    held, is_changed = _reflections_held(a)
    # Going there and back would round a stable `a` on every step, and that adds up to a drift.
    kept = np.where(is_changed, held, a)
    most = _stable_bounds(len(a))  # this changes nothing, but gives the outputs a derived range
    return np.clip(kept, -most, most)


def _reflections_held(a: Any) -> tuple[Any, Any]:
    reflection = np.clip(a[-1], -MOST_REFLECTION, MOST_REFLECTION)
    is_changed = roughly_less(MOST_REFLECTION, abs(a[-1]))
    if len(a) == 1:
        return np.array([reflection]), is_changed
    lower = (a[:-1] - reflection * a[-2::-1]) / (1 - reflection * reflection)
    most = _stable_bounds(len(lower))  # or else each stage could multiply the range by 500
    is_changed |= roughly_less(most, abs(lower)).any() if len(lower) > 1 else False
    lower, is_lower_changed = _reflections_held(np.clip(lower, -most, most))
    return np.append(lower + reflection * lower[::-1], reflection), is_changed | is_lower_changed
