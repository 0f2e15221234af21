"""A search for the slowest step, over inputs of every kind and the states that they lead to.

Typical data seldom saturates a value, or cancels one to nothing, so its worst step is far from the
worst that can happen. The search keeps the slowest steps so far, and varies their inputs and what
came before them. Every state is reached from NAME_init, so what it finds can really happen.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qsmith.compiler.backend.module import CModule
from qsmith.cost.measure import Cost
from qsmith.cost.meter import Meter
from qsmith.run.emulator.image import build_image
from qsmith.run.host.device import HostDevice
from qsmith.run.protocol import Rows
from qsmith.targets import Target

# Effort is counted, so that the same spec gives the same figure. It comes to about a second.
_WORK, _MOST_STEPS, _FEWEST_STEPS = 24_000_000, 6144, 256  # instructions and steps to emulate
_BROOD, _KEPT = 32, 8  # steps that are tried at once, and the slowest, which they are made from
_LONGEST_LEAD = 1024  # steps that the host runs, to bring a state to an extreme
_LEAD_WORK = 4_000_000  # and the instructions that those may take


@dataclass(frozen=True)
class Provoked:
    """The slowest step that a search found."""

    worst_instructions: int
    worst_estimated_cycles: int | None


class _Step(NamedTuple):
    before: bytes  # the state ahead of `lead`
    lead: Rows  # the steps that come first
    row: Rows


class _Inputs:
    """Rows that are like the recorded ones in some elements, and hard in the others."""

    def __init__(self, module: CModule, usual: Rows, random: np.random.Generator) -> None:
        self._usual, self._random = usual, random
        self._names = [member.name for member in module.step_inputs]

    def usual(self, count: int) -> Rows:
        first = self._random.integers(len(self._usual))
        return self._usual[(first + np.arange(count)) % len(self._usual)]

    def varied(self, rows: Rows) -> Rows:
        rows, random = rows.copy(), self._random
        share = random.choice([1, 1 / 2, 1 / len(self._names), 1 / 8])
        for name in self._names:
            old = rows[name]
            is_changed = random.random(old.shape[1:]) < share
            if is_changed.any():
                rows[name] = np.where(is_changed, self._hard(old, self._usual[name]), old)
        return rows

    def _hard(self, old: NDArray[Any], usual: NDArray[Any]) -> NDArray[Any]:
        random = self._random
        shape = old.shape if random.random() < 1 / 2 else old.shape[1:]  # noise, or a held level
        if old.dtype.kind == "b":
            return np.asarray(random.random(shape) < 3 / 4)
        ends, noise = np.iinfo(old.dtype.name), random.uniform(-1, 1, shape)
        scale = 2.0 ** random.uniform(0, ends.bits)
        ways = (
            noise * scale,
            np.sign(noise) * scale,
            np.sign(noise) * 2.0**ends.bits,
            np.sign(noise) * random.integers(3),
            old + noise * scale ** random.random(),
            old * -1.0,
            usual[random.integers(len(usual))] * 1.0,
        )
        most = min(ends.max, 2**62)  # which a float holds
        hard = np.rint(ways[random.integers(len(ways))])
        return np.asarray(np.clip(hard, ends.min, most), old.dtype)


def provoked(module: CModule, target: Target, recordings: Sequence[Rows], seen: Cost) -> Provoked:
    """`seen` is what the recordings cost. The result is never below its worst."""
    usual = seen.worst_instructions
    random, host = np.random.default_rng(0), HostDevice(module, quick=True)
    meter = Meter(module, build_image(module, target))
    inputs, fresh = _Inputs(module, np.concatenate(recordings), random), host.state()
    longest = np.clip(_LEAD_WORK // usual, 2, _LONGEST_LEAD)

    def length() -> int:
        """Mostly short."""
        return int(longest ** random.random() ** 2)

    def lead_up(step: _Step) -> bytes:
        host.load(step.before)
        host.run(step.lead)
        return host.state()

    def afresh(before: bytes) -> _Step:
        lead = inputs.usual(length())
        lead = inputs.varied(lead) if random.random() < 3 / 4 else lead
        return _Step(before, lead[:-1], lead[-1:])

    def child(step: _Step, state: bytes) -> tuple[_Step, bytes]:
        """Another last row, a varied lead, the row held for a while, or a new lead."""
        way = random.integers(8)
        if way < 3:
            return step._replace(row=inputs.varied(step.row)), state
        if way < 5:
            step = step._replace(lead=inputs.varied(step.lead if len(step.lead) else step.row))
        elif way < 6:
            step = _Step(state, np.repeat(step.row, length()), step.row)
        else:
            other = afresh(fresh if random.random() < 1 / 4 else state)
            step = other if way < 7 else other._replace(row=step.row)
        return step, lead_up(step)

    kept: dict[int, tuple[_Step, bytes]] = {}
    brood = [(step, lead_up(step)) for step in map(afresh, [fresh] * _BROOD)]
    for _ in range(np.clip(_WORK // usual, _FEWEST_STEPS, _MOST_STEPS) // _BROOD):
        for step, state in brood:
            meter.step(state, step.row.tobytes())
        # One for each count, the newest, which keeps them varied and lets them drift.
        kept.update(zip(meter.instructions[-_BROOD:], brood, strict=True))
        kept = {count: kept[count] for count in sorted(kept)[-_KEPT:]}
        parents = list(kept.values())
        brood = [child(*parents[i]) for i in random.integers(len(parents), size=_BROOD)]
    cycles = seen.worst_estimated_cycles
    return Provoked(
        max(usual, *meter.instructions), cycles and max(cycles, *meter.estimated_cycles)
    )
