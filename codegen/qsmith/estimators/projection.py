"""The point of a box that is nearest in the norm of an inverse covariance."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from qsmith.language.extensions import array, loop, roughly_less, zeros
from qsmith.language.signal import Floats

_SLACK = 2.0**-20  # of the box's width: an excess that is clipped, so that rounding cannot cycle


class _Tableau(NamedTuple):
    """A free element has its value in `point`. One held at a face has its multiplier there."""

    rows: Any  # how each element of `point` moves with the independent causes of the error
    point: Any
    is_held: Any
    side: Any  # -1 or 1 if it is held or is about to be, else 0
    next: Any  # the first element that is about to be held, or else is wrong, or else the size


def is_outside(x: Any, lo: Floats, hi: Floats) -> Any:
    slack = _SLACK * (hi - lo)
    return roughly_less(x, lo - slack) | roughly_less(hi + slack, x)


def nearest_in_box(x: Any, U: Any, D: Any, lo: Floats, hi: Floats) -> tuple[Any, Any]:
    """The y in [lo, hi] with the least (y − x)ᵀ P⁻¹ (y − x), and whether the search finished.

    This is principal pivoting by Murty's least-index rule, on the rows of U, where P is
    U·diag(D)·Uᵀ. Pivoting on P itself would lose twice as many bits to a well-known direction.
    """
    size, U, places = len(lo), array(U), np.arange(len(lo))

    def tableau(rows: Any, point: Any, is_held: Any, side: Any) -> _Tableau:
        waiting = np.min(np.where(~is_held & (side != 0), places, size))
        pulls_inward = np.where(side > 0, roughly_less(0.0, point), roughly_less(point, 0.0))
        is_wrong = np.where(is_held, pulls_inward, is_outside(point, lo, hi))
        wrong = np.min(np.where(is_wrong, places, size))
        return _Tableau(rows, point, is_held, side, np.where(waiting < size, waiting, wrong))

    def place(t: _Tableau) -> Any:
        return np.minimum(t.next, size - 1).astype(int)

    def hold(_: Any, old: _Tableau) -> _Tableau:
        (rows, point, is_held, side, _), k = old, place(old)
        is_high = np.where(side[k] == 0, roughly_less(array(hi)[k], point[k]), side[k] > 0)
        face, own = np.where(is_high, array(hi)[k], array(lo)[k]), rows[k].copy()
        weighted = D * own
        inverse = 1 / (weighted @ own)
        move, whole = (face - point[k]) * inverse, D * U[k]

        def eliminate(i: Any, carry: Any) -> Any:
            rows, point = carry
            slope = rows[i] @ np.where(is_held[i], whole, weighted)
            rows[i], point[i] = rows[i] - slope * inverse * own, point[i] + slope * move
            return rows, point

        rows, point = loop(size, eliminate, (rows, point))
        rows[k], point[k] = -own * inverse, move
        is_held[k], side[k] = True, np.where(is_high, 1.0, -1.0)
        return tableau(rows, point, is_held, side)

    def attempt(_: Any, carry: Any) -> Any:
        """Hold elements until one has to be let go, and then start again without it.

        Undoing its pivot instead would keep the roundings, which are huge if it was near singular.
        """
        first = tableau(array(U), array(x), zeros(size) > 0, carry[1])
        last = loop(size, hold, first, until=lambda t: (t.next == size) | t.is_held[place(t)])
        return last.point, np.where(places == last.next, 0.0, last.side), last.next == size

    start = array(x), zeros(size), False
    point, side, is_done = loop(size * size // 2 + 3, attempt, start, until=lambda carry: carry[2])
    nearest = np.where(side == 0, point, np.where(side > 0, hi, lo))
    return np.clip(nearest, lo, hi), is_done
