"""What the C is held to, and the steps that say nothing about its rounding.

docs/accuracy.md states the rules. The search for formats, the adversary and `check` share them.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qsmith.compiler.analysis.criteria import Criterion
from qsmith.compiler.analysis.feedback import Key, magnifying, state_dependent
from qsmith.compiler.analysis.simulation import Following, Margin, Recording, Twin
from qsmith.compiler.ir.program import Kind, Node, Role
from qsmith.language.flags import Flag
from qsmith.language.signal import Floats
from qsmith.language.special_signals import Integer, Timer
from qsmith.language.step import spec_errors

Bools = NDArray[np.bool_]

DITHER = 1 / 256  # of a count
DEVIATION_SHARE = 1 / 20  # of an estimator's own deviation, which a tolerance may add
DIVERGED = 2.0**40  # times a value's usual size; no static format holds that and the usual too
COPIES = 4  # one draw of dither can miss an unstable direction by luck
_STRAYED = 4  # times a value's usual size, from which an overflow may be the start of a divergence
_LOOK_AHEAD = 64  # steps past a recording's end, to see whether it was cut short while diverging
_DITHER_ROOM = 4  # times what dither does to an output with no feedback, which the C may do too
# Of what a deviation adds to a tolerance, which counts against dither when forgiving. Along a
# direction that the data leave open, roundings add up for hundreds of steps, and dither does not.
_FORGIVING_SHARE = 1 / 16
_DITHER_WINDOW = 32  # steps, over which that is taken at its largest
_UNDEFINED = Flag.DIVIDE_BY_ZERO | Flag.DOMAIN
_AT_A_POLE = _UNDEFINED | Flag.OVERFLOW


@dataclass(frozen=True)
class Promise:
    criteria: Mapping[str, Criterion]
    margins: Mapping[int, Margin] = field(default_factory=dict)
    dither: float = DITHER  # less, where a tolerance is so fine that this would always move it
    usual: Mapping[Node, float] = field(default_factory=dict)  # sizes of values that have no bound
    diverged: float = DIVERGED  # times those
    # Whether to give up on a recording at its first doubtful step, even where no feedback keeps
    # the doubt alive. Only a spec that could not be built otherwise needs that.
    is_forgiving: bool = False
    is_chaotic: bool = False  # its clamps and choices have been seen to magnify a tiny change

    def columns(self) -> Iterator[tuple[Criterion, slice]]:
        """Each output's place in a row of them all."""
        start = 0
        for criterion in self.criteria.values():
            yield criterion, slice(start, start := start + len(criterion.max))


class Leeway(NamedTuple):
    """Each array has a row for each step."""

    extra: Floats  # allowed on top of each tolerance; infinite where the step is not judged
    ill_conditioned: Bools
    undefined: Bools  # or diverging
    is_void: Bools  # an overflow there does not count either


class Observation(NamedTuple):
    """What the twin shows of a recording, whatever the C makes of it."""

    ideal: Floats
    deviations: Floats  # the share of them that is allowed
    spread: Floats  # how far dither moves each output
    excess: Floats
    undefined: Bools
    goes_on_to_diverge: bool  # after the last step, if its inputs were held


class Exceptions:
    """The promise's exceptions, for one program."""

    def __init__(self, twin: Twin, promise: Promise) -> None:
        self.twin, self.promise = twin, promise
        follows, in_feedback = magnifying(twin.program, promise.is_chaotic)
        self.evolves = self._marked(state_dependent(twin.program))
        self.can_magnify, self.can_stay_lost = self._marked(follows), self._marked(in_feedback)
        self.per_usual = np.array([1 / promise.usual.get(node, np.inf) for node in twin.nodes])

    def _marked(self, keys: set[Key]) -> Bools:
        outputs = self.twin.variables[Role.OUTPUT]
        return np.repeat([v in keys for v in outputs], [v.size for v in outputs])

    @functools.cached_property
    def dither(self) -> Floats:
        signals, inputs = self.twin.spec.inputs, self.twin.variables[Role.INPUT]
        exact = [v.is_configured or isinstance(signals[v.name], Timer | Integer) for v in inputs]
        dithered = [v.kind is Kind.REAL and not x for v, x in zip(inputs, exact, strict=True)]
        return np.repeat(np.where(dithered, self.promise.dither, 0.0), [v.size for v in inputs])

    @functools.cached_property
    def periods(self) -> Floats:
        criteria = self.promise.criteria.values()
        return np.concatenate([c.max * np.inf if c.period is None else c.period for c in criteria])

    @property
    def has_deviations(self) -> bool:
        return any(criterion.deviation for criterion in self.promise.criteria.values())


class Examiner:
    """Goes through one recording, whole or piece by piece."""

    def __init__(self, exceptions: Exceptions, first_states: Floats, copies: int = COPIES) -> None:
        self._rules, self._twin, self._promise = exceptions, exceptions.twin, exceptions.promise
        self._copies = copies * bool(exceptions.can_magnify.any())
        self._carried = np.tile(first_states, (1 + self._copies, 1))
        self._random, self._age = np.zeros(1 + self._copies, np.uint64), 0
        self._is_lost = self._has_diverged = False

    def observe(
        self,
        recording: Recording,
        following: Following | None = None,
        flags: NDArray[np.uint16] | None = None,
    ) -> Observation:
        """Poles are slow to look for, and excuse nothing unless the C's `flags` tell of one."""
        rules, twin, steps = self._rules, self._twin, len(recording)
        spread = np.zeros((steps, twin.sizes[Role.OUTPUT]))
        excess, undefined = np.zeros(steps), np.zeros(steps, bool)
        poles = {"per_usual": rules.per_usual, "excess": excess, "undefined": undefined}
        may_have_poles = flags is None or (flags & _AT_A_POLE).any()
        states = np.empty((1 + steps * rules.has_deviations, twin.sizes[Role.STATE]))
        states[0] = self._carried[0]
        ideal = twin.run(
            recording,
            following,
            margins=twin.by_site(self._promise.margins),
            copies=self._copies,
            random=self._random,
            dither=rules.dither,
            periods=rules.periods,
            carried=self._carried,
            spread=spread,
            **(poles if may_have_poles else {}),
            **({"states": states[1:]} if rules.has_deviations else {}),
        )
        deviations, diverges = self._deviations(recording, states), False
        if excess[-1] > _STRAYED and rules.can_stay_lost.any():
            diverges = self._held_excess(recording) > self._promise.diverged
        return Observation(ideal, deviations, spread, excess, undefined, diverges)

    def _held_excess(self, recording: Recording) -> float:
        held = Recording(np.repeat(recording.inputs[-1:], _LOOK_AHEAD, axis=0), recording.memory)
        excess, undefined = np.empty(_LOOK_AHEAD), np.empty(_LOOK_AHEAD, bool)
        parts = {"excess": excess, "undefined": undefined, "carried": self._carried[:1].copy()}
        self._twin.run(held, None, per_usual=self._rules.per_usual, **parts)
        return float(excess.max())

    def _deviations(self, recording: Recording, states: Floats) -> Floats:
        twin, found = self._twin, np.zeros((len(recording), len(self._rules.evolves)))
        if not self._rules.has_deviations:
            return found
        named = {n: np.nan_to_num(x) for n, x in twin.split(Role.STATE, states).items()}
        before, after = ({n: x[part] for n, x in named.items()} for part in np.s_[:-1, 1:])
        inputs = {
            v.name: twin.spec.inputs[v.name].values(recording.inputs[:, part].reshape(-1, *v.shape))
            for v, part in twin.columns(Role.INPUT).items()
            if v.kind is Kind.REAL
        }
        for criterion, part in self._promise.columns():
            if criterion.deviation:
                with spec_errors(twin.spec), np.errstate(all="ignore"):
                    given = np.reshape(criterion.deviation(before, after, inputs), (len(found), -1))
                    found[:, part] = DEVIATION_SHARE * np.nan_to_num(abs(given), posinf=0)
        return found

    @property
    def is_finished(self) -> bool:
        """Whether nothing that follows will be judged."""
        rules = self._rules
        is_excused = (rules.can_magnify & self._is_lost) | (rules.evolves & self._has_diverged)
        return bool(is_excused.all())

    def leeway(self, seen: Observation, flags: NDArray[np.uint16] | None) -> Leeway:
        """`flags` are the C's. With None, it is taken to raise them wherever it would have to."""
        extra = seen.deviations.copy()
        lost, doubtful = self._allow_for_dither(seen, extra)
        diverged, undefined = self._allow_for_poles(seen, flags, extra)
        self._age += len(extra)
        return Leeway(extra, doubtful & ~diverged, undefined, lost | diverged)

    def _allow_for_dither(self, seen: Observation, extra: Floats) -> tuple[Bools, Bools]:
        """Gives the steps on which feedback is lost, and all those that are ill-conditioned."""
        rules, lost = self._rules, np.zeros(len(extra), bool)
        if not self._copies:
            return lost, lost
        moved = np.zeros(extra.shape, bool)
        share = _FORGIVING_SHARE if self._promise.is_forgiving else 1
        for criterion, part in self._promise.columns():
            if not criterion.width:
                allowed = criterion.allowed(seen.ideal[:, part], self._age) + share * extra[:, part]
                first = max(criterion.after - self._age, 0)
                moved[first:, part] = (seen.spread[:, part] >= allowed / 2)[first:]
        stays = rules.can_magnify if self._promise.is_forgiving else rules.can_stay_lost
        lost = _from_first(np.asarray(moved[:, stays].any(1)), self._is_lost)
        self._is_lost = bool(lost[-1])
        passing = moved & (rules.can_magnify & ~stays)
        if passing.any():
            room = _windowed(np.where(passing, _DITHER_ROOM * seen.spread, 0))
            extra += room
            passing = room > 0
        extra[lost[:, None] & rules.can_magnify] = np.inf
        return lost, lost | passing.any(1)

    def _allow_for_poles(
        self, seen: Observation, flags: NDArray[np.uint16] | None, extra: Floats
    ) -> tuple[Bools, Bools]:
        """Gives the steps on which the reference has diverged, and those with the undefined too."""
        evolves, beyond = self._rules.evolves, seen.excess > self._promise.diverged
        is_ahead = _from_first(beyond[::-1], seen.goes_on_to_diverge)[::-1]
        on_the_way = is_ahead & (seen.excess > _STRAYED)
        if flags is None:
            diverging = beyond | (on_the_way & self._rules.can_stay_lost.any())
            undefined = np.zeros(len(extra), bool)
        else:
            flagged = flags & _AT_A_POLE != 0
            diverging = flagged & (beyond | (on_the_way & evolves.any()))
            undefined = (flags & _UNDEFINED != 0) & seen.undefined
        lasting = (diverging | (undefined & self._promise.is_forgiving)) & evolves.any()
        lasting = _from_first(lasting, self._has_diverged)
        self._has_diverged = bool(lasting[-1])
        extra[diverging | undefined] = np.inf
        extra[lasting[:, None] & evolves] = np.inf
        return diverging | lasting, diverging | lasting | undefined


def _from_first(steps: Bools, already: bool = False) -> Bools:
    first = 0 if already else int(steps.argmax()) if steps.any() else len(steps)
    return np.arange(len(steps)) >= first


def _windowed(values: Floats) -> Floats:
    """The largest of each column within the window on either side of each step."""
    for shift in (1 << k for k in range(int(math.log2(_DITHER_WINDOW)))):
        wider = values.copy()
        wider[shift:] = np.maximum(wider[shift:], values[:-shift])
        wider[:-shift] = np.maximum(wider[:-shift], values[shift:])
        values = wider
    return values
