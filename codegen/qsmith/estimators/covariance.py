"""A covariance kept as P = U·diag(D)·Uᵀ, which rounding cannot make negative."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from numbers import Real
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from qsmith.errors import SpecError
from qsmith.estimators.common import require_vector
from qsmith.estimators.projection import is_outside, nearest_in_box
from qsmith.estimators.triangles import Stretch
from qsmith.language.declarations import Arrays, Composite, State
from qsmith.language.extensions import array, loop, when, zeros
from qsmith.language.signal import Floats, finite_array
from qsmith.language.source import user_line

MAX_UNROLLED = 12  # a larger covariance is updated in loops
_MAX_UNROLLED_PREDICTION = 6  # which takes about 30 KB
MAX_SIZE = 64
_FEW_BANDS = 5  # diagonals of F, each of which takes a loop of its own
_RECIPROCAL_WORK = 3  # products
_MOST_COUPLING = 2.0**40


def require_covariance(value: ArrayLike, what: str, size: int | None = None) -> Floats:
    """A matrix, or just its diagonal, or with `size` one variance for every element."""
    given = finite_array(value, what)
    size = len(np.atleast_1d(given)) if size is None else size
    matrix = given if given.ndim == 2 else np.diag(require_vector(given, what, size))
    if matrix.shape != (size, size):
        raise SpecError(f"{what} must have shape {(size, size)}, not {given.shape}.")
    deviations = np.sqrt(abs(matrix.diagonal()))
    scale = np.outer(deviations, deviations)
    if (abs(matrix - matrix.T) > 1e-9 * scale).any():
        raise SpecError(f"{what} must be symmetric.")
    upper, diagonal = factors(matrix)
    if (abs((upper * diagonal) @ upper.T - matrix) > 1e-7 * scale).any():
        raise SpecError(f"{what} must be positive semi-definite, as a covariance is.")
    return matrix


def factors(matrix: Floats) -> tuple[Floats, Floats]:
    """U, with ones on its diagonal, and D. Without BLAS, so that every machine agrees."""
    left, size = np.array(matrix), len(matrix)
    upper, diagonal = np.eye(size), np.zeros(size)
    for j in reversed(range(size)):
        if left[j, j] > 1e-13 * abs(matrix[j, j]):
            diagonal[j], upper[:j, j] = left[j, j], left[:j, j] / left[j, j]
            left[:j, :j] -= np.outer(upper[:j, j], left[:j, j])
    return upper, diagonal


@functools.lru_cache(maxsize=MAX_SIZE)  # the reference asks on every step, for each part
def _factored_noise(entries: bytes, shape: tuple[int, ...], size: int) -> tuple[Floats, Floats]:
    noise = np.frombuffer(entries).reshape(shape)
    return factors(require_covariance(noise, "A Covariance prediction's Q", size))


def deviations(states: Arrays, rows: Floats | None = None, name: str = "P") -> Floats:
    """For a Tolerance's `deviation`: that of each element of x, or of `rows` @ x, on each step."""
    variances = states[f"{name}.D"]
    upper = np.triu(states.get(f"{name}.U", np.zeros((len(variances), 1, 1))), 1)  # or it is unused
    upper = upper + np.eye(variances.shape[1])
    along = upper if rows is None else np.einsum("...ij,...jk->...ik", rows, upper)
    return np.asarray(np.sqrt(np.einsum("tij,tij,tj->ti", along, along, variances)))


def _require_shape(given: Any, what: str, shape: tuple[int, ...], advice: str = "") -> None:
    if np.shape(given) != shape:
        cause = f"A Covariance {what} must have shape {shape}, not {np.shape(given)}."
        raise user_line().error(cause, advice)


class Covariance(Composite):
    """A state for the matrix P of a Kalman filter or of recursive least squares.

    It keeps P as U·diag(D)·Uᵀ, which rounding cannot make negative. `initial` is a matrix, or its
    diagonal. `limit` is the most that each element of D may grow to, as it would without
    measurements. In a step, a state `s.P` of this kind has these methods:

    - `update(h, variance)` takes in one measurement of `h @ x`, and gives its gain.
    - `predict(F, Q)` makes P into F·P·Fᵀ + Q, and `scale(factor)` multiplies it.
    - `restart(variances)` makes P diagonal again.
    - `variances()`, `along(h)`, `times(v)` and `matrix()` give its diagonal, h·P·h, P·v and P.
    - `project(x, lo, hi)` gives the nearest point of a box, and whether that is exact.
    - `part(indices)` gives, in a `with` block, the covariance of some independent states.
    """

    def __init__(self, initial: ArrayLike, limit: ArrayLike | None = None) -> None:
        upper, diagonal = factors(require_covariance(initial, "A Covariance's initial value"))
        self.size = size = len(diagonal)
        if size > MAX_SIZE:
            raise SpecError(f"A Covariance has at most {MAX_SIZE} rows, not {size}.")
        self.state = {"U": State(np.triu(upper, 1)), "D": State(diagonal)}
        if limit is not None:
            most = require_vector(limit, "A Covariance's limit", size)
            if (most <= 0).any() or (most < diagonal).any():
                raise SpecError("A Covariance's limit must be positive, and at least its start.")
            # Far beyond any use: U may grow for ever, as it does with no process noise.
            coupling = (
                _MOST_COUPLING * np.sqrt(np.outer(most, 1 / most)) * ~np.tri(size, dtype=bool)
            )
            coupling = coupling if size <= MAX_UNROLLED else coupling.max()
            self.state = {
                "U": State(np.triu(upper, 1), -coupling, coupling),
                "D": State(diagonal, 0, most),
            }

    def bind(self, s: Any) -> Factors:
        return Factors(s, self.size)


class Factors:
    """What a step function can do with a Covariance. `s.U` leaves out the ones of U."""

    def __init__(self, s: Any, size: int) -> None:
        self._s, self._size, self._is_small = s, size, size <= MAX_UNROLLED
        self._is_upper = ~np.tri(size, dtype=bool)

    def _each(
        self, body: Callable[[Any, Any], Any], carry: Any = None, backward: bool = False
    ) -> Any:
        """carry = body(j, carry) for each column j."""
        last = self._size - 1
        if not self._is_small:
            return loop(last + 1, lambda i, c: body(last - i if backward else i, c), carry)
        for j in range(last, -1, -1) if backward else range(last + 1):
            carry = body(j, carry)
        return carry

    @property
    def _upper(self) -> Any:
        return np.where(self._is_upper, self._s.U, 0.0) if self._is_small else self._s.U

    @contextlib.contextmanager
    def part(self, indices: Sequence[int]) -> Iterator[Factors]:
        """The covariance of some elements that are independent of the rest, as one axis is."""
        if len(indices) == self._size:
            yield self
            return
        s, square = self._s, np.ix_(indices, indices)
        own = SimpleNamespace(U=array(s.U[square]), D=array(s.D[list(indices)]))
        yield Factors(own, len(indices))
        s.U[square], s.D[list(indices)] = own.U, own.D

    def variances(self) -> Any:
        """The diagonal of P."""
        upper = self._upper
        return self._s.D + np.sum(upper * self._s.D * upper, axis=1)

    def times(self, vector: Any) -> Any:
        """P @ vector."""
        weighted = self._s.D * (vector + vector @ self._upper)
        return weighted + self._upper @ weighted

    def along(self, h: Any, variance: Any = 0.0) -> Any:
        """h @ P @ h, the variance of h @ x, plus that of its noise. An update shares the work."""
        f = h + h @ self._upper
        weighted = self._s.D * f
        return sum(weighted * f, variance) if self._is_small else variance + weighted @ f

    def matrix(self) -> Any:
        upper = self._upper + np.eye(self._size)
        return (upper * self._s.D) @ upper.T

    def scale(self, factor: Any, most: ArrayLike | None = None) -> None:
        """P ← factor × P, as forgetting does. D stops at `most`, with no flag."""
        self._s.D = self._s.D * factor if most is None else np.minimum(self._s.D * factor, most)

    def project(self, x: Any, lo: ArrayLike, hi: ArrayLike) -> tuple[Any, Any]:
        """The point in [lo, hi] that is nearest to x in the norm of P⁻¹, and whether it is exact.

        If it is not, the pivots ran out, and the point is merely within the box.
        """
        _require_shape(x, "projection's x", (self._size,))
        low, high = (require_vector(end, "A projection's bound", self._size) for end in (lo, hi))
        near = np.clip(x, 2 * low - high, 2 * high - low)  # which needs no exponent
        nearest, is_exact = when(
            is_outside(near, low, high).any(),
            lambda: nearest_in_box(x, self._upper + np.eye(self._size), self._s.D, low, high),
            lambda: (np.clip(near, low, high), True),
        )
        return nearest, is_exact

    def restart(self, variances: Any) -> None:
        """P ← diag(variances)."""
        self._s.U, self._s.D = np.zeros((self._size, self._size)), variances

    def update(self, h: Any, variance: Any) -> Any:
        """Take in one measurement of h @ x, whose noise has this variance, and give its gain.

        The caller then adds gain × (measurement − h @ x) to x. This is Bierman's update.
        """
        s = self._s
        _require_shape(h, "update's h", (self._size,), "Take a matrix H one row at a time.")
        _require_shape(variance, "update's variance", (), "Take measurements one at a time.")
        if isinstance(variance, Real) and not float(variance) > 0:
            raise user_line().error(
                f"A Covariance update's variance must be positive, not {variance}."
            )
        h, size, direction = array(h), self._size, zeros(self._size)

        def column(j: Any, carry: Any) -> Any:
            before, inverse_before = carry
            above = Stretch(j, size)
            f = h[j] + above.total(lambda i: h[i] * s.U[i, j])
            weighted = s.D[j] * f
            spread = before + weighted * f
            inverse = 1 / spread
            kept, pull = before * inverse, f * inverse_before
            s.D[j] = s.D[j] * kept

            def row(i: Any) -> None:
                old, so_far = s.U[i, j], direction[i]
                s.U[i, j], direction[i] = old - so_far * pull, so_far + old * weighted

            above.each(row)
            direction[j] = weighted
            return spread, inverse

        _, inverse = self._each(column, (variance, 1 / variance))
        return direction * inverse

    def _noise_factors(self, Q: Any) -> tuple[Floats, Any]:
        if np.ndim(Q) != 2:
            _require_shape(Q, "prediction's Q", (self._size,), "It is a matrix, or its diagonal.")
            return np.eye(self._size), Q
        if not isinstance(Q, np.ndarray | list):
            raise user_line().error(
                "A Covariance prediction's Q of signals must be a vector of variances."
            )
        try:
            return _factored_noise(np.asarray(Q, float).tobytes(), np.shape(Q), self._size)
        except SpecError as error:
            raise user_line().error(str(error)) from None

    def predict(self, F: Any, Q: Any, scale: Any = 1.0) -> None:
        """P ← F·P·Fᵀ + scale·Q, in whichever of two ways takes less work.

        Q is a constant matrix, or a vector of variances, which may be signals.
        """
        _require_shape(F, "prediction's F", (self._size, self._size))
        spread, noise = self._noise_factors(Q)
        sources = np.flatnonzero(noise) if isinstance(noise, np.ndarray) else np.arange(self._size)
        if self._is_small and _suits_rank_one(F, sources.tolist()):
            self._s.U = np.triu(F + F @ self._upper, 1) / F.diagonal()
            self._s.D = self._s.D * F.diagonal() ** 2
            for k in sources:
                self._add(spread[: k + 1, k], noise[k] * scale)
        else:
            is_noisy = np.ndim(Q) == 2 and noise.all() and isinstance(scale, Real)
            self._orthogonalise(F, spread, noise * scale, is_noisy)

    def _add(self, along: Any, weight: Any) -> None:
        """P ← P + weight × along·alongᵀ, by Agee and Turner's update in Bierman's stable form."""
        s = self._s
        for j in range(len(along) - 1, 0, -1):
            weighted, old = weight * along[j], s.D[j]
            s.D[j] = variance = old + weighted * along[j]
            # A state that is known exactly explains nothing of the others.
            is_uncertain = variance > 0
            inverse = 1 / np.where(is_uncertain, variance, 1.0)
            kept, column = np.where(is_uncertain, old * inverse, 1.0), s.U[:j, j].copy()
            s.U[:j, j] = kept * column + weighted * inverse * along[:j]
            along, weight = along[:j] - along[j] * column, weight * kept
        s.D[0] = s.D[0] + weight * along[0] * along[0]

    def _orthogonalise(self, F: Any, spread: Floats, noise: Any, is_noisy: bool) -> None:
        """Thornton's weighted Gram-Schmidt. With `is_noisy`, no variance can come out as zero."""
        s, size = self._s, self._size
        # The work goes as the cube of the size, unless the compiler can drop most of it as zeros.
        is_sparse = isinstance(F, np.ndarray) and np.count_nonzero(F) <= 2 * size
        self._is_small &= bool(is_sparse or size <= _MAX_UNROLLED_PREDICTION)
        is_triangular = isinstance(F, np.ndarray) and not np.tril(F, -1).any()
        halves = _Rows(self._moved(F), s.D, is_triangular), _Rows(spread, noise, True)

        def column(j: Any, _: Any) -> None:
            s.D[j] = variance = sum(half.weigh(j) for half in halves)
            inverse = 1 / (variance if is_noisy else np.where(variance > 0, variance, 1.0))

            def row(i: Any) -> None:
                s.U[i, j] = coupling = sum(half.along(i, j) for half in halves) * inverse
                for half in halves:
                    half.subtract(i, j, coupling)

            Stretch(j, size).each(row)

        self._each(column, backward=True)

    def _moved(self, F: Any) -> Any:
        """F times the whole of U. Loops would not skip the zeros of a constant F by themselves."""
        places = np.arange(self._size)
        if not self._is_small and isinstance(F, np.ndarray):
            bands = {k: F[places, (places + k) % self._size] for k in range(self._size)}
            bands = {k: band for k, band in bands.items() if band.any()}
            if len(bands) <= _FEW_BANDS:
                return sum((x[:, None] * np.roll(self._s.U, -k, 0) for k, x in bands.items()), F)
        return F + F @ self._upper


def _suits_rank_one(F: Any, sources: Sequence[int]) -> bool:
    """Whether F keeps U triangular, and it is then less work to add each source of noise alone.

    Each of `sources` is the last state that one moves. Work is counted in products.
    """
    if not isinstance(F, np.ndarray) or np.tril(F, -1).any() or not F.diagonal().all():
        return False
    in_turn = sum(3 * j + 4 + _RECIPROCAL_WORK for k in sources for j in range(1, k + 1))
    widths = [len(F) - j + sum(k >= j for k in sources) for j in range(len(F))]
    at_once = sum(2 * (j + 1) * width + j + _RECIPROCAL_WORK for j, width in enumerate(widths))
    return bool(in_turn <= at_once)


class _Rows:
    """A square part of the matrix whose rows a prediction makes orthogonal, under some weights."""

    def __init__(self, rows: Any, weights: Any, is_triangular: bool) -> None:
        self._rows, self._weights, self._weighted = array(rows), array(weights), zeros(len(rows))
        self._is_triangular = is_triangular

    def _columns(self, j: Any) -> Stretch:
        """Those in which row j is not zero."""
        size = len(self._rows)
        return Stretch(size - j * self._is_triangular, size, is_last=True)

    def weigh(self, j: Any) -> Any:
        """Row j's product with itself. The other methods are then for that row."""

        def square(k: Any) -> Any:
            self._weighted[k] = part = self._weights[k] * self._rows[j, k]
            return part * self._rows[j, k]

        return self._columns(j).total(square)

    def along(self, i: Any, j: Any) -> Any:
        return self._columns(j).total(lambda k: self._rows[i, k] * self._weighted[k])

    def subtract(self, i: Any, j: Any, share: Any) -> None:
        rows, across = self._rows, share[:, None] if np.ndim(share) else share

        def entry(k: Any) -> None:
            rows[i, k] = rows[i, k] - across * rows[j, k]

        self._columns(j).each(entry)
