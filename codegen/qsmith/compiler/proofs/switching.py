"""The worst-case peak gain of a linear system that switches to another one during gaps.

A step gives δ' = P·δ + w with every input present, and δ' = A·δ + w in a gap. A gap of n steps that
begins at δ = x ends where P would have, plus (Aⁿ − Pⁿ)·x and its own steps' w. So each gap is an
impulse to the system P. Dynamic programming finds the most that the responses to those come to,
over every placing of the gaps, and the small-gain theorem closes the loop through x.
"""

from __future__ import annotations

import itertools

import numpy as np

from qsmith.compiler.proofs.spans import Span
from qsmith.compiler.proofs.states import MARGIN, centred, peak_gains, small_gain
from qsmith.language.gaps import Gaps
from qsmith.language.signal import Floats

_GROUPED = 8  # gaps whose lengths differ by under one part in this many are taken as one
_LONGEST_RESPONSE = 1 << 15  # steps that are followed one by one; a looser bound covers the rest
_DIED_AWAY = 2.0**-16  # of the whole response
_AGES_AT_ONCE = 256


def through_gaps(whole: Span, gap: Span, drive: Floats, first: Floats, gaps: Gaps) -> Floats:
    """A bound on |δ| at every step, from intervals for P and A, and bounds on w and the first δ.

    The middles of the slopes keep their signs, which an oscillating response needs. Their
    magnitudes leave nothing to feed back, which suits a gain that varies widely.
    """
    (p, p_strays), (a, a_strays) = centred(whole), centred(gap)
    strays = np.maximum(p_strays, a_strays)
    by_middles = _bound(p, a, strays, drive, first, gaps)
    if strays.max() <= MARGIN - 1:
        return by_middles
    return np.minimum(by_middles, _bound(whole.size, gap.size, 0 * p, drive, first, gaps))


def through_one_gap(gap: Span, drive: Floats, first: Floats, steps: int) -> Floats:
    """The same, for a gap of up to so many steps, and nothing after it."""
    found = []
    for a, strays in (centred(gap), (gap.size, 0 * gap.size)):
        powers = abs(_powers(a, steps))
        gathered = powers[:-1].sum(0)
        found.append(small_gain(gathered @ strays, powers.max(0) @ first + gathered @ drive))
    return np.asarray(np.min(found, 0))


def _bound(
    p: Floats, a: Floats, strays: Floats, drive: Floats, first: Floats, gaps: Gaps
) -> Floats:
    size, endless = len(drive), np.full(len(drive), np.inf)
    if not np.isfinite([*a.flat, *drive, *first]).all() or (gains := peak_gains(p)) is None:
        return endless
    powers = _powers(p, _horizon(p, gains))
    peak = np.maximum(abs(powers).max(0), gains @ abs(powers[-1]))
    (start_x, start_w), (any_x, any_w) = (
        np.hsplit(total * MARGIN, 2) for total in _worst_placings(powers, gains, a, gaps)
    )
    # The unknowns are δ at the start of a gap, and δ at any step, on which the strays act.
    from_w = np.vstack([gains + start_w, gains + any_w])
    loop = np.hstack([np.vstack([start_x, any_x]), from_w @ strays])
    return small_gain(loop, from_w @ drive + np.tile(peak @ first, 2))[size:]


def _horizon(p: Floats, gains: Floats) -> int:
    steps, power = 1, p
    while steps < _LONGEST_RESPONSE and (gains @ abs(power) > _DIED_AWAY * gains).any():
        steps, power = 2 * steps, power @ power
    return steps


def _powers(matrix: Floats, last: int) -> Floats:
    """One product at a time, since squaring loses digits."""
    factors = itertools.repeat(matrix, last)
    return np.array([*itertools.accumulate(factors, np.dot, initial=np.eye(len(matrix)))])


def _worst_placings(powers: Floats, gains: Floats, a: Floats, gaps: Gaps) -> tuple[Floats, Floats]:
    """The gains from x and from w, side by side, of all the gaps before a step.

    The first is for a step on which a gap may begin, and the second for any step. Within a gap, the
    steps so far are a shorter gap that has just ended.
    """
    coasting, horizon = _powers(a, gaps.longest), len(powers) - 1
    changes = (coasting - _powers(powers[1], gaps.longest))[1:]
    gathered = abs(coasting[:-1]).cumsum(0)
    # The lengths that begin the groups, and for each group its impulses' middle and radius.
    growing = itertools.accumulate(itertools.repeat(1), lambda n, _: n + 1 + n // _GROUPED)
    lengths = np.array([*itertools.takewhile(lambda n: n <= gaps.longest, growing)])
    lo, hi = (end.reduceat(changes, lengths - 1) for end in (np.minimum, np.maximum))
    middle, radius = centred(Span(lo, hi))
    radius = np.concatenate([radius, np.maximum.reduceat(gathered, lengths - 1)], -1)
    middle = np.concatenate([middle, 0 * middle], -1)
    largest = (abs(middle) + radius).max(0)
    # most[age] is of the gaps that ended at least so long ago. Past the horizon, all ages count.
    most = np.zeros((horizon + 1, *largest.shape))
    most[-1] = gains @ abs(powers[-1]) @ largest
    apart = min(gaps.apart, horizon)
    at_once = min(apart + 1, _AGES_AT_ONCE)
    for end in range(horizon, 0, -at_once):
        ages = np.arange(end - 1, max(end - at_once, 0) - 1, -1)
        own = abs(powers[ages, None] @ middle) + abs(powers[ages, None]) @ radius
        earlier = most[np.minimum(ages[:, None] + lengths + apart, horizon)]
        most[ages] = np.maximum(np.maximum.accumulate((own + earlier).max(1)), most[end])
    return most[apart], most[0]
