"""Run the C beside the reference on one dataset, a piece at a time, and judge the difference."""

from __future__ import annotations

import hashlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from qsmith.check.enclosures import EnclosureTally
from qsmith.check.excuses import Excuses
from qsmith.check.expected import NUMPY_STEPS, Ideal
from qsmith.check.failure_flags import flag_failures
from qsmith.check.log_columns import Replay, Witness, flag_text
from qsmith.check.residuals import ResidualTally
from qsmith.check.sketches import Sketcher
from qsmith.check.streams import Piece, TwinStream, pieces
from qsmith.check.tally import ErrorTally, Event
from qsmith.check.truth import Truth, TruthTally
from qsmith.compiler.backend.build import Build
from qsmith.compiler.ir.program import Role
from qsmith.language.dataset import Dataset
from qsmith.language.flags import Flag
from qsmith.language.result import Result
from qsmith.language.samples import any_element, quantise
from qsmith.language.signal import Floats, element_name
from qsmith.report.findings import OutputError, Run
from qsmith.report.traces import TraceMaker
from qsmith.run.compiled import decode, run_build
from qsmith.run.host.probe import Probe
from qsmith.run.other_code import CRASHED, HandWritten, OtherBuild

MAX_PLOTTED = 4  # elements of the outputs
_MAX_LISTED = 4  # failing elements of one output
_ENDS_PROOF = Flag.STATE_BOUND | Flag.INNER_RANGE | Flag.OVERFLOW


@dataclass(frozen=True)
class Demands:
    on: str = "host"
    truth: tuple[Truth, ...] = ()
    logged: tuple[Witness, ...] = ()
    numpy_steps: int = NUMPY_STEPS
    is_log: bool = False  # the user's own data, where the spec's Failure flags apply


def compare(build: Build, dataset: Dataset, demands: Demands) -> Run:
    comparison = _Comparison(build, dataset, demands)
    for piece in pieces(build, dataset, demands.numpy_steps):
        comparison.add(piece)
    return comparison.finish()


def digest(dataset: Dataset) -> str:
    """A hash of a dataset's numbers, which is the same however the log is saved."""
    found = hashlib.sha256(repr((dataset.starts, dataset.saved)).encode())
    given = dataset.start.values if dataset.start else {}
    for array in (*dataset.values.values(), *dataset.columns.values(), *given.values()):
        for first in range(0, len(array), 1 << 16):
            part = array[first : first + (1 << 16)] + 0.0  # which makes -0 into 0
            found.update(np.where(np.isnan(part), np.inf, part).astype("<f8").tobytes())
    return found.hexdigest()[:12]


class _Comparison:
    def __init__(self, build: Build, dataset: Dataset, demands: Demands) -> None:
        self.build, self.dataset, self.demands = build, dataset, demands
        self.replay = Replay(dataset, demands.logged) if demands.logged else None
        criteria = {name: accuracy.criterion for name, accuracy in build.accuracy.items()}
        self.truth = [TruthTally(t, criteria[t.witness.output], dataset) for t in demands.truth]
        self.host = Probe(build.spec, build.module, build.interface, dataset.start)
        self.elsewhere = None if demands.on == "host" else run_build(build, dataset, demands.on)
        self.ideal = None if dataset.is_stress else Ideal(build, dataset, demands.numpy_steps)
        self.unled = TwinStream(build, build.plan.program)  # it follows none of the C's ties
        self.tallies = {name: ErrorTally(criterion) for name, criterion in criteria.items()}
        self.unled_tallies = {name: ErrorTally(criterion) for name, criterion in criteria.items()}
        self.sketchers = {
            name: Sketcher(criterion, dataset.steps, demands.is_log)
            for name, criterion in criteria.items()
        }
        self.flag_words = np.zeros(dataset.steps, np.uint16)
        self.shapes = {item.name: item.member.shape for item in build.interface.outputs}
        self.tracer = TraceMaker(dataset.steps, sum(len(t.rms) for t in self.tallies.values()))
        self.flags: dict[str, Event] = defaultdict(Event)
        self.faults: dict[tuple[str, str], Event] = defaultdict(Event)
        self.messages: dict[tuple[str, str], tuple[str, str]] = {}
        self.proof_ended = False
        self.absent_so_far = np.zeros(0, bool)  # the latest steps of a recording
        self.residuals = ResidualTally(build.spec, dataset.steps // len(dataset.starts))
        self.excuses = Excuses(build, dataset, pieces(build, dataset, demands.numpy_steps))
        self.enclosures = [
            EnclosureTally(pair, build.spec, dataset) for pair in build.spec.enclosures
        ]

    def add(self, piece: Piece) -> None:
        build, on = self.build, self.demands.on
        if not piece.age:
            self.host.reset(piece.data.saved)
        stepped = self.host.run(piece.data)
        result = decode(build.spec, build.interface, build.lowered.offsets, *stepped)
        absent = self._check_inputs(piece)
        if self.elsewhere is not None:
            host, result = result, self.elsewhere.cut(piece.steps)
            differs = host.flags != result.flags
            for name, raw in host.raw.items():
                differs |= any_element(raw != result.raw[name])
            differs &= not isinstance(build.module, HandWritten)  # which need be right only there
            self._fail_on(piece, ("bits", ""), differs, f"the bits on {on} differ from the host's")
        reference = self.ideal.run(piece) if self.ideal else None
        extra, overflows = self._excused(piece, result, reference)
        if isinstance(build, OtherBuild):
            crashed = result.flags == CRASHED
            overflows &= ~crashed
            causes = "A division by zero, a bad pointer or a failed assertion would do that."
            self._fail_on(piece, ("crash", ""), crashed, "the C crashed or never returned", causes)
            result = replace(result, flags=np.where(crashed, 0, result.flags))
        self._fail_on(
            piece,
            ("overflow", ""),
            overflows,
            "a value outgrew its format and saturated",
            "Give the spec scenarios= like this data, or bounds for its states."
            * (not isinstance(build, OtherBuild)),
        )
        for name in result.flag_bits if result.flags.any() else ():
            self.flags[name].add(piece, result.raised(name))
        self.tracer.add_flags(piece.first, result.flags)
        self.flag_words[piece.steps] = result.flags
        unled = self.unled.twin.split(Role.OUTPUT, self.unled.run(piece)[0])
        if self.demands.is_log:
            self.residuals.add(piece.data.values, result, piece.age)
        if self.replay:
            self.replay.add(piece, result)
        if self.ideal and reference is not None:
            broken = self._beyond_proof(piece, absent) | (
                (result.flags | reference.flags) & _ENDS_PROOF != 0
            )
            unproved = np.logical_or.accumulate(broken) | (self.proof_ended and piece.age > 0)
            self.proof_ended = bool(unproved[-1])
            for name in result:
                ours, ideal = (r[name].reshape(len(broken), -1) for r in (result, reference))
                self._judge(piece, name, ours, ideal, result, ~unproved, extra.get(name))
                alone = unled[name].reshape(ours.shape)
                self.sketchers[name].add(piece.first, alone)
                if self.ideal.ties or self.ideal.twin_steps:
                    self.unled_tallies[name].add(piece, ours, alone, result.flags)
            for enclosure in self.enclosures:
                enclosure.add(piece, result, reference)

    def _beyond_proof(self, piece: Piece, absent: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """The steps whose absent inputs no proof covers."""
        if not (gaps := self.build.spec.gaps):
            return absent
        steps = np.append(self.absent_so_far[: piece.age], absent)
        self.absent_so_far = steps[-(gaps.longest + gaps.apart) :]
        return gaps.exceeded(steps)[len(steps) - len(absent) :]

    def _excused(
        self, piece: Piece, result: Result, reference: Result | None
    ) -> tuple[dict[str, Floats], NDArray[np.bool_]]:
        """The promise's exceptions, where needed: leeway, and the overflows that still count."""
        overflows, criteria = result.raised("overflow"), self.build.promise.criteria
        shares = (
            criteria[name].judge(result[name] * 1.0, reference[name], age=piece.age).share.max()
            for name in reference or ()
            if reference is not None
        )
        if not overflows.any() and max(shares, default=0) <= 1:
            return {}, overflows
        extra, leeway = self.excuses.on(piece, result.flags)
        return extra, overflows & ~leeway.is_void

    def _fail_on(
        self,
        piece: Piece,
        key: tuple[str, str],
        steps: NDArray[np.bool_],
        what: str,
        advice: str = "",
    ) -> None:
        if self.faults[key].add(piece, steps) is not None:
            self.messages[key] = what, advice

    def _check_inputs(self, piece: Piece) -> NDArray[np.bool_]:
        """Fail on inputs that are out of range. Gives the steps on which an input is absent."""
        absent = np.zeros(piece.data.steps, bool)
        for name, signal in self.build.spec.inputs.items():
            values = piece.data.values[name]
            given = quantise(signal, values)
            absent |= any_element(~given.present)
            outside = given.out_of_range.reshape(len(values), -1)
            if outside.any():
                step, i = np.argwhere(outside)[0]
                value, label = values[step].flat[i], element_name(name, signal.shape, i)
                ends = f"{signal.lo.flat[i]:g} to {signal.hi.flat[i]:g}"
                what = f"{label} is {value:g}, outside {ends}"
                self._fail_on(piece, ("input", name), any_element(outside), what)
        return absent

    def _judge(
        self,
        piece: Piece,
        name: str,
        ours: Floats,
        ideal: Floats,
        result: Result,
        proof_applies: NDArray[np.bool_],
        leeway: Floats | None,
    ) -> None:
        accuracy = self.build.accuracy[name]
        self.tallies[name].add(piece, ours, ideal, result.flags, leeway)
        error = accuracy.criterion.difference(ours, ideal)
        for series, values in (("c", ours), ("reference", ideal), ("error", error)):
            self.tracer.add(name, series, piece.first, values)
        over = (abs(error) > accuracy.proved_at(ideal, piece.age)) & proof_applies[:, None]
        if over.any() and self.dataset.start is None and self.dataset.saved is None:
            step, i = np.argwhere(over)[0]
            self._fail_on(
                piece,
                ("bound", name),
                any_element(over),
                f"the error of {element_name(name, self.shapes[name], i)} is above its proved "
                f"bound, {accuracy.proved[i]:g}: it is {ours[step, i]:.9g} in the C and "
                f"{ideal[step, i]:.9g} in the reference",
                f"{flag_text(result.flag_bits, piece.first + step, result.flags[step])} "
                "The C is not what qsmith analysed, or qsmith has a fault.",
            )
        if known := [tally for tally in self.truth if tally.witness.output == name]:
            truth = np.full(ours.shape, np.nan)
            for tally in known:
                truth[:, tally.witness.element] = tally.witness.values(piece.data)
            self.tracer.add(name, "truth", piece.first, truth)
            for tally in known:
                tally.add(piece, ours, ideal, truth)

    def finish(self) -> Run:
        dataset, ideal = self.dataset, self.ideal
        failures = self.replay.failures if self.replay else []
        for key, (what, advice) in self.messages.items():
            event = self.faults[key]
            failures.append(
                f"{dataset.place(event.first)}: {what}.{event.others} {advice}".rstrip()
            )
        for enclosure in self.enclosures if ideal else ():
            failures += enclosure.failures()
        if self.demands.is_log:
            failures += flag_failures(self.build.spec, dataset, self.flag_words)
        failures += (failure for tally in self.truth for failure in tally.failures())
        found = [entry for name in self.shapes for entry in self._errors(name, failures) if ideal]
        with_truth = {tally.witness.label for tally in self.truth}
        ranked = sorted(
            found, key=lambda e: (e[0].share <= 1, e[0].output not in with_truth, -e[0].share)
        )
        plotted = [
            (e.output, name, i) for e, name, i in found if (e, name, i) in ranked[:MAX_PLOTTED]
        ]
        raised = {name: event for name, event in self.flags.items() if event.count}
        over_bound = any(kind == "bound" for kind, _ in self.messages)
        return Run(
            dataset.name,
            dataset.steps,
            len(dataset.starts),
            errors=tuple(error for error, _, _ in found),
            flags={name: event.count for name, event in raised.items()},
            reference_flags=ideal.head.flag_counts() if ideal else {},
            ties=ideal.ties if ideal else 0,
            ill_conditioned=self.excuses.ill_conditioned,
            undefined=self.excuses.undefined,
            failures=tuple(failures),
            first_flags={name: event.first for name, event in raised.items()},
            truth=tuple(tally.error for tally in self.truth),
            residuals=tuple(self.residuals.verdicts()),
            replayed=self.replay.rows if self.replay else 0,
            twin_steps=ideal.twin_steps if ideal else 0,
            is_inaccurate=over_bound or any(error.share > 1 for error, _, _ in found),
            trace=self.tracer.finish(dataset.starts, plotted),
            reached=self.unled.reached,
            inputs=self._inputs_digest(),
            sketches={
                name: sketcher.finish() for name, sketcher in self.sketchers.items() if ideal
            },
        )

    def _inputs_digest(self) -> str:
        """A scenario's is of its counts, since the last bits of libm differ between machines."""
        values, signals = self.dataset.values, self.build.spec.inputs
        if not self.demands.is_log:
            values = {name: quantise(s, values[name]).clamped for name, s in signals.items()}
        return digest(replace(self.dataset, values=dict(sorted(values.items())), columns={}))

    def _errors(self, name: str, failures: list[str]) -> Iterator[tuple[OutputError, str, int]]:
        tally = self.tallies[name]
        unled = self.unled_tallies[name] if self.ideal and self.ideal.ties else tally
        tally.end_recording()
        unled.end_recording()
        if self.ideal and not tally.judged:
            failures.append(
                f"{self.dataset.name} is too short to check {name}, whose tolerance starts after "
                f"{tally.criterion.after} steps."
            )
        shares, own = tally.shares, [e.widths.share for e in self.enclosures if name in e.ends]
        listed = np.argsort(-shares, kind="stable")[:_MAX_LISTED]
        for i, share in enumerate(shares.tolist()):
            label = element_name(name, self.shapes[name], i)
            if share > 1 and i in listed:
                failures.append(self._explain(label, tally, i))
            figures = tally.largest.item(i), tally.rms.item(i), max([share, *own])
            alone = unled.largest.item(i), unled.rms.item(i)
            yield OutputError(label, *figures, tally.worst_step.item(i), *alone), name, i

    def _explain(self, label: str, tally: ErrorTally, i: int) -> str:
        criterion, step = tally.criterion, tally.worst_step.item(i)
        place, flags = self.dataset.place(step), self.build.spec.flag_bits
        values = f"{tally.ours[i]:.9g} in the C and {tally.ideal[i]:.9g} in the reference"
        if tally.peak_share[i] <= 1:
            return (
                f"{self.dataset.name}: {label} has an rms error of {tally.rms[i]:.3g}; the "
                f"tolerance is {criterion.rms[i]:g}. At its worst, {place}, it is {values}. "
                f"{flag_text(flags, step, tally.flags.item(i))}"
            )
        gap = abs(criterion.difference(tally.ours, tally.ideal)[i])
        allowed = gap / tally.peak_share[i]
        return (
            f"{place}: {label} is {values}. They differ by {gap:.3g}; the tolerance is "
            f"{allowed:.4g}. {flag_text(flags, step, tally.flags.item(i))}"
        )
