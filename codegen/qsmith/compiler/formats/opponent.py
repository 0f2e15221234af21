"""What the search for formats needs of whatever looks for inputs that break them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from qsmith.compiler.analysis.memory import Memory
from qsmith.compiler.analysis.simulation import Twin
from qsmith.compiler.formats.trial import Case, Outcome, Trial
from qsmith.language.dataset import Dataset

_KEPT = 6  # of the hardest recordings


@dataclass
class Attack:
    """What one search has found so far."""

    is_exhaustive: bool = False  # it tries every input that there is
    trial: Trial | None = None
    hardest: list[Outcome] = field(default_factory=list)  # the worst first
    worst_for: dict[int, Case] = field(default_factory=dict)  # each element of the outputs
    drifting: Outcome | None = None  # on which an error grows fastest
    ill_conditioned: Outcome | None = None  # the first on which that excused an error
    steps: int = 0
    recordings: int = 0
    ill_conditioned_steps: int = 0
    undefined_steps: int = 0

    def add(self, outcome: Outcome) -> None:
        if self.trial is None or (outcome.drift > self.trial.drift).any():
            self.drifting = outcome
        worse = np.flatnonzero(outcome.shares > (self.trial.shares if self.trial else 0))
        self.worst_for |= dict.fromkeys(worse.tolist(), outcome.case.afresh())
        self.trial = Trial.of(outcome) if self.trial is None else self.trial | Trial.of(outcome)
        self.hardest = sorted([*self.hardest, outcome], key=lambda o: -o.share)[:_KEPT]
        self.ill_conditioned = self.ill_conditioned or (
            outcome if outcome.ill_conditioned else None
        )
        self.steps, self.recordings = self.steps + len(outcome.ours), self.recordings + 1
        self.ill_conditioned_steps += outcome.ill_conditioned
        self.undefined_steps += outcome.undefined

    @property
    def share(self) -> float:
        return self.hardest[0].share


class Opponent(Protocol):
    @property
    def memory(self) -> Memory: ...

    @property
    def misses_a_branch(self) -> bool:
        """Whether a branch on a counter comes later than any of its recordings ends."""

    def opening(self, seed: int) -> list[Case]:
        """Hard inputs that are known before there is any C to try them on."""

    def attack(self, judge: Callable[[Case], Outcome], seed: int) -> Attack: ...

    def judged(self, judge: Callable[[Case], Outcome], cases: Iterable[Case]) -> Iterator[Outcome]:
        """Each case's outcome, in order."""

    def long_holds(self, seed: int) -> Iterable[Case]:
        """Levels in turn, each held for long enough that a slow state runs its course."""


class Data(Protocol):
    """Where the compiler gets its inputs from."""

    def scenarios(self, seed: int, only_seeded: bool = False) -> list[Dataset]: ...

    def held_extremes(self) -> list[Dataset]:
        """One step with every input at its low end, and one at its high end."""

    def opponent(self, twin: Twin, datasets: Sequence[Dataset]) -> Opponent: ...
