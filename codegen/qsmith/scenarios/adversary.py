"""Search the declared ranges for inputs on which the C leaves its tolerance, or overflows."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from qsmith.compiler.analysis.memory import Memory, probe_memory
from qsmith.compiler.analysis.simulation import Twin, side_by_side
from qsmith.compiler.formats.opponent import Attack
from qsmith.compiler.formats.survey import usual_work
from qsmith.compiler.formats.trial import DRIFT_STEPS, Case, Outcome, affordable, cases_of
from qsmith.compiler.ir.program import Kind, Role
from qsmith.language.dataset import Dataset
from qsmith.language.signal import Floats
from qsmith.scenarios.hard_inputs import HardInputs
from qsmith.scenarios.input_space import InputSpace
from qsmith.scenarios.patterns import scenarios

Judge = Callable[[Case], Outcome]

# Effort is counted in operations of the twin, never in seconds, so that the C is reproducible.
_EFFORT = 1.5e8  # for a small spec; a larger one gets more, as the root of its size
_MOST_EFFORTS = 16  # for the largest, so that a search stays within about ten seconds
_SMALL = 400  # operations a step
_COLUMN_WORK = 60  # of making and comparing one input or output on one step
_RECORDING_WORK = 3e5  # of starting a recording
_MOST_PATIENCE = 6  # times the effort, which one recording may take to reach a late branch
_SWEEP_PATIENCE = 8  # and which trying every input may take
_OPENING_SHARE = 1 / 6  # of an attack's steps; every candidate is tried on these
_CLIMBING_SHARE = _OUTAGE_SHARE = 1 / 2
_SHORTEST, _LENGTH_RATIO = 64, 8
_SETTLING = 32  # times a spec's memory: long enough for a decay to pass through every format
_HOLD = 3  # times a spec's memory
_HOLDS, _HOLDING_RECORDINGS = 2, 48  # levels in one recording, and the most recordings
_WAITS = 2.25  # so that a late branch is taken twice, and what follows is seen
_OUTAGE_RATIO, _OUTAGE_ROUNDS = 6, 3  # by which outages are made longer, and how often
_LEAST_LONGEST = 8192
_BATCH = 4096  # rows of a spec with no memory
_CLIMBERS = 4
_HEAVY, _AT_ONCE = 4000, 16  # operations a step, and recordings that are then judged side by side
_MOST_PUSHED = 8  # states and outputs


def opponent(twin: Twin, datasets: Sequence[Dataset]) -> FreshScenarios:
    """`datasets` are the spec's scenarios, on some seed."""
    if twin.spec.promise == "scenarios":
        return FreshScenarios(twin, datasets)
    return (Adversary if twin.sizes[Role.STATE] else MemorylessAdversary)(twin, datasets)


class FreshScenarios:
    """For a promise that covers only data like the scenarios: those, on another seed."""

    def __init__(self, twin: Twin, datasets: Sequence[Dataset]) -> None:
        self.twin, self.datasets = twin, datasets

    @functools.cached_property
    def memory(self) -> Memory:
        """With Parameters, at their ends too, where the memory is likeliest to be longest."""
        first, parameters = self.datasets[0], self.twin.spec.parameters
        first = first.cut(0, first.recordings[0].stop)
        probed = [first]
        for end in ("lo", "hi") if parameters else ():
            ends = {
                name: np.broadcast_to(getattr(signal, end), first.values[name].shape)
                for name, signal in parameters.items()
            }
            probed.append(dataclasses.replace(first, values={**first.values, **ends}))
        found = (probe_memory(self.twin, self.twin.recordings(data)[0]) for data in probed)
        return functools.reduce(Memory.__or__, found)

    @property
    def misses_a_branch(self) -> bool:
        return self.memory.wait > max(dataset.steps for dataset in self.datasets)

    def judged(self, judge: Judge, cases: Iterable[Case]) -> Iterator[Outcome]:
        """On every core, where the twin's work is most of it."""
        waiting = iter(cases)
        while self.twin.work > _HEAVY and (batch := list(itertools.islice(waiting, _AT_ONCE))):
            yield from side_by_side(judge, batch)
        yield from map(judge, waiting)

    def opening(self, seed: int) -> list[Case]:
        return []

    def pushed(self, seed: int) -> Iterator[Case]:
        return iter(())

    def long_holds(self, seed: int) -> Iterator[Case]:
        return iter(())

    def attack(self, judge: Judge, seed: int) -> Attack:
        attack, spec = Attack(), self.twin.spec
        fresh = [d for d in scenarios(spec, seed, only_seeded=True) if not d.is_stress]
        for case in cases_of(fresh or self._reordered(seed)):
            attack.add(judge(case))
        return attack

    def _reordered(self, seed: int) -> Iterator[Dataset]:
        """Fixed data has no other seed, but the C has not met it from another starting point."""
        random = np.random.default_rng(seed)
        for case in cases_of(d for d in self.datasets if not d.is_stress):
            yield case.data.cut(int(random.integers(case.data.steps // 2 + 1)), case.data.steps)


class Adversary(FreshScenarios):
    def __init__(self, twin: Twin, datasets: Sequence[Dataset]) -> None:
        super().__init__(twin, datasets)
        self.space = InputSpace(twin.spec, has_memory=bool(twin.sizes[Role.STATE]))
        usual = [dataset for dataset in datasets if not dataset.is_stress]
        columns = self.space.width + twin.sizes[Role.OUTPUT]
        brief = [twin.recordings(d.cut(0, min(d.steps, _LEAST_LONGEST)))[0] for d in usual]
        self.step_work: float = usual_work(twin, brief) + _COLUMN_WORK * columns
        self.effort: float = _EFFORT * min(
            math.sqrt(max(self.step_work / _SMALL, 1)), _MOST_EFFORTS
        )
        own = usual if twin.spec.scenarios else []
        self._own = [self.space.counts(case.data) for case in cases_of(own)]
        # Many brief recordings, which try start-ups, would crowd out the few long ones.
        longest = max(map(len, self._own), default=0)
        self._own = [counts for counts in self._own if len(counts) * _LENGTH_RATIO >= longest]

    @property
    def misses_a_branch(self) -> bool:
        return _WAITS * self.memory.wait > _MOST_PATIENCE * self.effort / self.step_work

    def _maker(self, seed: int) -> HardInputs:
        return HardInputs(self.space, np.random.default_rng(seed), self._own, self.memory.tones)

    def _work(self, steps: int) -> float:
        return _RECORDING_WORK + steps * self.step_work

    def _case(self, name: str, counts: Floats, is_steady: bool = False) -> Case:
        return Case(self.space.dataset(name, counts), is_steady)

    def opening(self, seed: int) -> list[Case]:
        """Hard inputs that are known before there is any C to try them on."""
        maker = self._maker(seed)
        stress = cases_of(d for d in self.datasets if d.is_stress)
        return [*self._sample(maker, _OPENING_SHARE * self.effort), *self.pushed(seed), *stress]

    def attack(self, judge: Judge, seed: int) -> Attack:
        maker, attack = self._maker(seed), Attack()
        fresh = cases_of(
            affordable(scenarios(self.twin.spec, seed, only_seeded=True), self.twin.program)
        )
        sample = self._sample(maker, self.effort)
        cases = itertools.chain(fresh, sample, self._long(maker), self._rails(maker))
        for outcome in self.judged(judge, cases):
            attack.add(outcome)
        if self.space.may_be_absent.any() and self.twin.sizes[Role.STATE]:
            for outcome in self._outages(judge, maker):
                attack.add(outcome)
        self._climb(judge, maker, attack)
        return attack

    def _sample(self, maker: HardInputs, effort: float) -> Iterator[Case]:
        """Many short recordings and a few long ones, with the same effort for each length."""
        longest = max(_SETTLING * self.memory.steps, _LEAST_LONGEST)
        lengths = [max(int(min(longest, effort / self.step_work / 24)), _SHORTEST)]
        while lengths[-1] >= _SHORTEST * _LENGTH_RATIO / 2:
            lengths.append(lengths[-1] // _LENGTH_RATIO)
        names = [*maker.steady, *maker.changing]
        turns = itertools.cycle(maker.random.permutation(len(names)))
        for steps in lengths:
            for _ in range(math.ceil(effort / len(lengths) / self._work(steps))):
                yield self._case(*maker.make(names[next(turns)], steps))

    def _long(self, maker: HardInputs) -> Iterator[Case]:
        """Past the last branch on a counter, and until a slow state has settled or drifted."""
        memory, usual = self.memory, self.effort / self.step_work
        settling = min(_SETTLING * memory.steps, usual / 3)
        steps = int(max(settling, 0 if self.misses_a_branch else _WAITS * memory.wait))
        if steps > min(usual / 24, _LEAST_LONGEST):
            names = ["a held level", "a long wait and then a change", "a burst and then silence"]
            names.append("a scenario at rest" if self._own else "a faint signal")
            count = int(np.clip(usual // steps, 2, len(names)))
            for i in maker.random.permutation(len(names))[:count]:
                yield self._case(*maker.make(names[i], steps))

    def _rails(self, maker: HardInputs) -> Iterator[Case]:
        """Each input alone at its largest, where a rounded coefficient makes a sum drift most."""
        space = self.space
        if not self.memory.lasting_outputs:
            return
        farthest = np.where(space.hi - space.rest >= space.rest - space.lo, space.hi, space.lo)
        most = math.ceil(self.effort / self._work(DRIFT_STEPS))
        for column in maker.random.permutation(np.flatnonzero(~space.is_setting))[:most]:
            row = np.where(np.arange(space.width) == column, farthest, space.rest)
            yield self._case("one input on its rail", np.tile(row, (DRIFT_STEPS, 1)), True)

    def _outages(self, judge: Judge, maker: HardInputs) -> Iterator[Outcome]:
        """With no measurement to correct it, a state remembers for far longer than was probed.

        Few long outages can be afforded, so each is a shorter one whose error was among the worst.
        """
        effort = _OUTAGE_SHARE * self.effort
        most = max(int(effort / self.step_work), _LEAST_LONGEST)
        steps = most // _OUTAGE_RATIO**_OUTAGE_ROUNDS
        outages = [maker.outage(steps) for _ in range(math.ceil(effort / self._work(steps)))]
        for turn in itertools.count():
            datasets = (self.space.dataset("a long outage", counts) for counts in outages)
            outcomes = [judge(Case(data, is_edited=turn > 0)) for data in datasets]
            yield from outcomes
            if (steps := steps * _OUTAGE_RATIO) > most:
                return
            ranks = np.argsort([-outcome.by_step[-1] for outcome in outcomes], kind="stable")
            worst = (outages[i] for i in ranks[: math.ceil(effort / self._work(steps))])
            outages = [np.pad(x, ((0, steps - len(x)), (0, 0)), mode="edge") for x in worst]

    def long_holds(self, seed: int) -> Iterator[Case]:
        maker, hold = self._maker(seed), _HOLD * self.memory.steps
        is_slow = self.memory.steps > _SHORTEST  # or else the usual recordings are long enough
        affordable = int(_MOST_PATIENCE * self.effort / self._work(_HOLDS * hold))
        is_fixed = self.space.is_fixed
        for _ in range(is_slow * min(affordable, _HOLDING_RECORDINGS)):
            levels = [maker.make("a held level", 1).counts[0] for _ in range(_HOLDS)]
            counts = np.where(is_fixed, levels[0], levels)
            yield self._case("long holds in turn", np.repeat(counts, hold, axis=0))
            # A state that stopped short of its end is only seen while its own inputs stay still.
            counts = np.where(is_fixed, levels[-1], [levels[-1], maker.nudged(levels[-1])])
            lengths = hold, self.memory.steps
            yield self._case("a long hold, and one input moves", np.repeat(counts, lengths, axis=0))

    def _slopes(self, case: Case, target: Floats) -> Floats:
        """The slope of a weighted sum of the last outputs and states, in each input count."""
        found = self.twin.slopes(self.twin.recordings(case.data)[0], target)[0]
        columns = self.twin.columns(Role.INPUT).items()
        return np.hstack([found[:, part] for v, part in columns if v.kind is Kind.REAL])

    def pushed(self, seed: int) -> Iterator[Case]:
        """Each input on the rail that makes a value largest, which finds any resonance."""
        twin, space, maker = self.twin, self.space, self._maker(seed)
        count = twin.sizes[Role.OUTPUT] + twin.sizes[Role.STATE]
        affordable = _OPENING_SHARE * self.effort / self.step_work / _MOST_PUSHED
        steps = int(np.clip(2 * self.memory.steps, _SHORTEST, max(affordable, _SHORTEST)))
        for cell in maker.random.permutation(count)[:_MOST_PUSHED]:
            counts = maker.make("a loud signal", steps).counts
            states = np.empty((steps, twin.sizes[Role.STATE]))
            outputs = twin.run(twin.recordings(space.dataset("", counts))[0], states=states)
            values = np.nan_to_num(np.hstack([outputs, states])[:, cell])
            peak = steps // 2 + int(abs(values[steps // 2 :]).argmax())
            target = (np.arange(count) == cell) * np.copysign(1.0, values[peak])
            slopes = self._slopes(self._case("", counts[: peak + 1]), target)
            slopes[:, space.is_parameter] = 0
            counts[: peak + 1] = np.select(
                [slopes > 0, slopes < 0], [space.hi, space.lo], counts[: peak + 1]
            )
            yield self._case("inputs that push one value furthest", counts)

    def _climb(self, judge: Judge, maker: HardInputs, attack: Attack) -> None:
        """Edit each of the worst recordings in turn, and go on from any edit that is worse."""
        climbers, spent = attack.hardest[:_CLIMBERS], 0.0
        for turn in itertools.count():
            best = climbers[turn % len(climbers)]
            if spent > _CLIMBING_SHARE * self.effort or attack.share > 1:
                return
            name = best.case.data.name.removesuffix(", made worse")
            counts = self._edited(maker, best)
            outcome = judge(Case(self.space.dataset(f"{name}, made worse", counts), is_edited=True))
            attack.add(outcome)
            spent += 2 * self._work(len(counts))
            if outcome.share > best.share:
                climbers[turn % len(climbers)] = outcome

    def _edited(self, maker: HardInputs, worst: Outcome) -> Floats:
        counts = self.space.counts(worst.case.data)[: worst.step + 1]
        if self.space.is_parameter.any() and maker.chance(1 / 4):  # some of them set anew
            is_new = self.space.is_parameter & (maker.random.random(self.space.width) < 1 / 2)
            return np.where(is_new, maker.levels(), counts)
        steps, edit = len(counts), maker.random.integers(6)
        more = int(min(max(steps, _SHORTEST), self.effort / self.step_work / 16))
        if edit == 0:  # hold the last sample
            return np.vstack([counts, np.repeat(counts[-1:], more, axis=0)])
        if edit == 1:  # repeat what led up to the error
            window = counts[-int(maker.between(1, steps)) :]
            return np.vstack([counts, window[np.arange(more) % len(window)]])
        if edit == 2:  # louder or fainter
            centre = np.nan_to_num(counts[-1]) if maker.chance(1 / 2) else self.space.rest
            return np.asarray(centre + (counts - centre) * maker.between(1 / 4, 4))
        if edit == 3:  # another level, with other roundings
            signs = maker.random.integers(-1, 2, self.space.width)
            return np.asarray(counts + maker.sizes() * signs / 8)
        size = len(worst.shares) + self.twin.sizes[Role.STATE]
        target = (np.arange(size) == worst.shares.argmax()) * maker.random.choice([-1.0, 1.0])
        slopes = self._slopes(self._case("", counts), target)
        if self.twin.sizes[Role.STATE]:
            slopes = np.where(self.space.is_parameter, slopes.mean(0), slopes)
        direction = np.sign(slopes) if edit == 4 else slopes / (abs(slopes).max() or 1)
        return counts + direction * maker.sizes()


class MemorylessAdversary(Adversary):
    """Every step stands alone, so a recording is a batch of separate tries."""

    def opening(self, seed: int) -> list[Case]:
        return list(self._sample(self._maker(seed), _OPENING_SHARE * self.effort / 4))

    def pushed(self, seed: int) -> Iterator[Case]:
        return iter(())

    def attack(self, judge: Judge, seed: int) -> Attack:
        total = self.space.combinations
        if total > _SWEEP_PATIENCE * self.effort / self.step_work:
            return super().attack(lambda case: self._worst_rows(judge, case), seed)
        attack = Attack(is_exhaustive=True)
        for first in range(0, total, 16 * _BATCH):
            counts = self.space.numbered(first, min(first + 16 * _BATCH, total))
            attack.add(self._worst_rows(judge, self._case("every input", counts)))
        return attack

    def _worst_rows(self, judge: Judge, case: Case) -> Outcome:
        """Keep only a batch's worst rows, unless the tolerance spans several steps."""
        outcome = judge(case)
        if any(t.rms is not None or t.after for t in self.twin.spec.tolerance.values()):
            return outcome
        rows = np.argsort(-outcome.by_step, kind="stable")[:_SHORTEST]
        kept = Dataset(case.data.name, {n: x[rows] for n, x in case.data.values.items()})
        trimmed = Case(kept, is_edited=case.is_edited)
        return dataclasses.replace(outcome, case=trimmed, by_step=outcome.by_step[rows])

    def _sample(self, maker: HardInputs, effort: float) -> Iterator[Case]:
        rows = int(np.clip(effort / self.step_work / 16, 1, _BATCH))
        for _ in range(math.ceil(effort / self._work(rows))):
            yield self._case("levels over the decades", maker.rows(rows))

    def _edited(self, maker: HardInputs, worst: Outcome) -> Floats:
        """Near the worst rows: with a few elements moved, each by any amount."""
        rows = int(np.clip(self.effort / self.step_work / 64, 1, _BATCH))
        best = self.space.counts(worst.case.data)
        counts = best[np.arange(rows) % min(len(best), _CLIMBERS)]
        is_moved = maker.random.random(counts.shape) < maker.between(1 / self.space.width, 1)
        moves = maker.sizes(rows) * (maker.random.random(counts.shape) * 2 - 1)
        return np.asarray(counts + is_moved * moves)
