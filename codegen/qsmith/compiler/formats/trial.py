"""Integer C beside the double twin, on one recording after another."""

from __future__ import annotations

import dataclasses
import functools
import threading
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from qsmith.compiler.analysis.promise import COPIES, Examiner, Exceptions, Leeway, Promise
from qsmith.compiler.analysis.simulation import Following, Recording, Twin
from qsmith.compiler.formats.tails import SEARCHES, Tail
from qsmith.compiler.host import Runner
from qsmith.compiler.ir.program import Program
from qsmith.language.dataset import Dataset
from qsmith.language.flags import Flag
from qsmith.language.signal import Floats

MEASURED_ROOM = 2  # a measured error must be this far under its tolerance, for unseen data
_FIRST_PIECE = 256  # steps; each later one is longer, so that a lost recording is soon left
DRIFT_STEPS = 4096  # the fewest on which the growth of an error shows
_TRIMMING_COPIES = 2
_MOST_WORK = 500_000_000  # operations on the scenarios, which the twin runs in a second or two
_FEWEST_STEPS = 16
_RUNNING = threading.Lock()  # a runner has one state, though recordings are judged side by side


@dataclass(eq=False)
class Case:
    """One recording, from a fresh state."""

    data: Dataset
    is_steady: bool = False  # it is alike all through, so an error that grows in it is drift
    is_scenario: bool = False
    is_edited: bool = False  # from another that was hard, so it is no independent draw
    is_near_chaos: bool = False  # it was cut short, where its feedback became ill-conditioned
    allowed: Floats | None = None  # on each step, once it is among the tuning data
    ideal: Floats | None = None  # the twin's outputs
    followed: np.ndarray | None = None  # the C's decisions that those are for, if it makes any
    recording: Recording | None = None

    def afresh(self) -> Case:
        """Without all that has been worked out for it."""
        return Case(self.data, self.is_steady, self.is_scenario, self.is_edited)

    @property
    def inputs(self) -> Floats:
        """The inputs as the twin takes them, once a referee has seen the case."""
        assert self.recording is not None
        return self.recording.inputs


@dataclass(frozen=True)
class Outcome:
    """Arrays have an entry for each element of the outputs, but for those that are by step."""

    case: Case
    shares: Floats  # of each tolerance
    measured: Floats
    drift: Floats  # the growth of each error in a step
    by_step: Floats  # the largest share on each step; infinite where the C overflowed
    overflowed: bool
    ours: Floats  # by step
    ideal: Floats
    ill_conditioned: int = 0  # steps, if the C left its tolerance on any of them
    undefined: int = 0

    @property
    def share(self) -> float:
        return np.inf if self.overflowed else float(self.shares.max())

    @property
    def step(self) -> int:
        return int(self.by_step.argmax())


@dataclass(frozen=True)
class Trial:
    """The worst of many outcomes."""

    shares: Floats
    measured: Floats
    drift: Floats
    worst_scenarios: list[str]
    overflowed: bool
    tail: Tail

    @staticmethod
    def of(outcome: Outcome) -> Trial:
        names = [outcome.case.data.name] * len(outcome.shares)
        drawn = outcome.shares[None][: not outcome.case.is_edited]
        figures = outcome.shares, outcome.measured, outcome.drift
        return Trial(*figures, names, outcome.overflowed, Tail(drawn, len(drawn)))

    def __or__(self, other: Trial) -> Trial:
        return Trial(
            np.maximum(self.shares, other.shares),
            np.maximum(self.measured, other.measured),
            np.maximum(self.drift, other.drift),
            np.where(
                other.shares > self.shares, other.worst_scenarios, self.worst_scenarios
            ).tolist(),
            self.overflowed or other.overflowed,
            self.tail | other.tail,
        )


def affordable(datasets: Sequence[Dataset], program: Program) -> list[Dataset]:
    """For a program so large that all these would take minutes, the start of each."""
    steps = _MOST_WORK // program.operations
    if sum(dataset.steps for dataset in datasets) <= steps:
        return list(datasets)
    share = max(steps // len(datasets), _FEWEST_STEPS)
    return [dataset.cut(0, min(dataset.steps, share)) for dataset in datasets]


def cases_of(datasets: Iterable[Dataset]) -> Iterator[Case]:
    """A case for each recording, except those that begin by NAME_init_from."""
    for dataset in (dataset for dataset in datasets if dataset.start is None):
        for part in dataset.recordings:
            yield Case(dataset.cut(part.start, part.stop), is_scenario=not dataset.is_stress)


class Referee:
    """Holds C to a promise."""

    def __init__(self, twin: Twin, promise: Promise) -> None:
        self.twin, self.promise = twin, promise
        self.exceptions = Exceptions(twin, promise)

    def recording(self, case: Case) -> Recording:
        if case.recording is None:
            (case.recording,) = self.twin.recordings(case.data)
        return case.recording

    def judge(self, run: Runner, case: Case, usual: float = np.inf) -> Outcome:
        """Exceptions are slow to examine, so a share that is `usual` or small stands as it is."""
        with _RUNNING:
            ours, flags, decisions = run(case.data)
        following = None if decisions is None else Following(decisions, self.promise.margins)
        ideal = case.ideal
        if ideal is None or (following and not np.array_equal(decisions, case.followed)):  # type: ignore[arg-type]
            ideal = self.twin.run(self.recording(case), following)
            case.ideal, case.followed = ideal, decisions
        overflows = flags & Flag.OVERFLOW != 0
        plain = self._outcome(case, ours, ideal, overflows)
        striking = float(np.clip(usual, 1 / SEARCHES, 1 / MEASURED_ROOM))
        # What a deviation allows is quicker to find, and would hide the true tail of the errors.
        harmless = 1 / SEARCHES if self.exceptions.has_deviations else striking
        if plain.share <= harmless:
            return plain
        doubted = np.flatnonzero(plain.by_step > harmless)
        is_pointwise = len(doubted) and not plain.overflowed and self._is_pointwise
        end = doubted[-1] + 1 if is_pointwise else len(ours)
        leeway = self._leeway(case, following, flags, end, COPIES * (plain.share > striking))
        outcome = self._outcome(case, ours, ideal, overflows & ~leeway.is_void, leeway.extra)
        if plain.share <= 1:
            return outcome
        counts = (int(steps.sum()) for steps in (leeway.ill_conditioned, leeway.undefined))
        return dataclasses.replace(outcome, ill_conditioned=next(counts), undefined=next(counts))

    def ill_conditioned_steps(self, case: Case) -> int:
        """Those of the reference, whatever any C makes of them."""
        leeway = self._leeway(case, None, None, case.data.steps, COPIES)
        return int(leeway.ill_conditioned.sum())

    @functools.cached_property
    def _is_pointwise(self) -> bool:
        return all(np.isinf(criterion.rms).all() for criterion in self.promise.criteria.values())

    def _outcome(
        self,
        case: Case,
        ours: Floats,
        ideal: Floats,
        overflows: np.ndarray,
        extra: Floats | None = None,
    ) -> Outcome:
        shares, measured, drift = np.zeros((3, ours.shape[1]))
        ours, ideal = np.asfortranarray(ours), np.asfortranarray(ideal)  # quicker for few columns
        by_step, quarter = np.where(overflows, np.inf, 0.0), len(ours) // 4
        for criterion, part in self.promise.columns():
            leeway = None if extra is None else extra[:, part]
            sizes, used = criterion.used(ours[:, part], ideal[:, part], leeway)
            errors = criterion.summary(sizes, used)
            shares[part], measured[part] = errors.share, errors.largest
            if np.isinf(criterion.max).any():
                used = sizes / criterion.rms
            elif criterion.relative or np.isfinite(criterion.lasts) or leeway is not None:
                measured[part] = used[errors.worst_step, np.arange(used.shape[1])] * criterion.max
            by_step = np.maximum(by_step, np.ascontiguousarray(used.T).max(0))
            if case.is_steady and len(ours) >= DRIFT_STEPS:
                early, late = (sizes[k * quarter : (k + 1) * quarter].mean(0) for k in (1, 3))
                is_judged = True if leeway is None else np.isfinite(leeway[-1])
                drift[part] = np.nan_to_num(abs(late - early)) / (2 * quarter) * is_judged
        by_step[np.isnan(by_step)] = np.inf
        return Outcome(case, shares, measured, drift, by_step, bool(overflows.any()), ours, ideal)

    def _leeway(
        self,
        case: Case,
        following: Following | None,
        flags: np.ndarray | None,
        end: int,
        copies: int,
    ) -> Leeway:
        """For the whole recording. Steps from `end` on may be left unexamined, with no leeway."""
        recording = self.recording(case)
        examiner = Examiner(self.exceptions, self.twin.first_states(recording), copies)
        steps, width = len(recording), len(self.exceptions.evolves)
        whole = Leeway(np.zeros((steps, width)), *np.zeros((3, steps), bool))
        first, length = 0, _FIRST_PIECE if self.exceptions.can_stay_lost.any() else end
        while first < end:
            part = slice(first, min(first + length, end + _FIRST_PIECE // 4, steps))
            piece = Recording(recording.inputs[part], recording.memory)
            followed = following and Following(following.decisions[part], following.margins)
            raised = None if flags is None else flags[part]
            found = examiner.leeway(examiner.observe(piece, followed, raised), raised)
            for array, values in zip(whole, found, strict=True):
                array[part] = values
                if examiner.is_finished:
                    array[part.stop :] = values[-1]
            first, length = end if examiner.is_finished else part.stop, 4 * length
        return whole

    def admitted(self, case: Case) -> Case | None:
        """The part of a recording that says something about rounding, as tuning data."""
        case = case.afresh()  # it may have met another twin
        recording, data = self.recording(case), case.data
        leeway = self._leeway(case, None, None, len(recording), _TRIMMING_COPIES)
        if self.exceptions.evolves.any():
            is_void = leeway.is_void & np.isinf(leeway.extra).all(1) | leeway.undefined
            kept: slice | np.ndarray = slice(int(is_void.argmax()) if is_void.any() else None)
        else:
            kept = ~leeway.is_void
        extra = leeway.extra[kept]
        if not len(extra):
            return None
        trimmed = dataclasses.replace(
            case,
            data=Dataset(data.name, {name: values[kept] for name, values in data.values.items()}),
            recording=Recording(recording.inputs[kept], recording.memory),
            is_near_chaos=bool((leeway.ill_conditioned & leeway.is_void).any()),
        )
        ideal = self.twin.run(self.recording(trimmed))
        for criterion, part in self.promise.columns():
            extra[:, part] += np.nan_to_num(criterion.allowed(ideal[:, part]), nan=np.inf)
            extra[: criterion.after, part] = np.inf
        trimmed.allowed, trimmed.ideal = extra, None if self.twin.slots else ideal
        return trimmed
