"""Run the C beside the reference, and judge the difference."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from qsmith.analysis.criteria import Criterion
from qsmith.dataset import Dataset
from qsmith.emit.build import Build
from qsmith.emit.header import output_units
from qsmith.graph.program import Kind
from qsmith.runners.compiled import run_build
from qsmith.runners.reference import run_reference
from qsmith.runners.result import Result
from qsmith.runners.samples import any_element, quantise
from qsmith.spec.flags import Flag
from qsmith.spec.signal import element_name
from qsmith.verify.provoke import worst_cases
from qsmith.verify.report import OutputError, OutputSummary, Report, Run, ValueRange
from qsmith.verify.scenarios import scenarios
from qsmith.verify.ties import tie_overrides

SEED = 0  # the search for formats uses others
_MAX_LISTED = 4  # failing elements of one output
_ENDS_PROOF = Flag.STATE_BOUND | Flag.INNER_RANGE | Flag.OVERFLOW


def check_build(build: Build, datasets: Sequence[Dataset], on: str) -> Report:
    worst = [] if datasets else list(worst_cases(build))
    runs = [
        _Comparison(build, dataset, on).run() for dataset in datasets or scenarios(build.spec, SEED)
    ]
    provoked = [_Comparison(build, dataset, on).run() for dataset in worst]
    outputs = tuple(_summaries(build, [*runs, *provoked], provoked))
    return Report(
        build.spec.name,
        build.target.name,
        on,
        outputs,
        tuple(_ranges(build)),
        build.conditions,
        (*runs, *provoked),
    )


def _summaries(build: Build, runs: list[Run], provoked: list[Run]) -> Iterator[OutputSummary]:
    errors = iter(zip(*(run.errors for run in runs if run.errors), strict=True))
    for item in build.interface.outputs:
        accuracy = build.accuracy[item.name]
        limits = zip(accuracy.criterion.max, accuracy.criterion.rms, accuracy.proved, strict=True)
        for unit, figures in zip(
            output_units(build.spec, item.name, item.member.shape), limits, strict=True
        ):
            found = next(errors)
            label, (most, rms, proved) = (
                found[0].output,
                (float(x) if math.isfinite(x) else None for x in figures),
            )
            aimed = any(run.data.endswith(f" {label}") for run in provoked)
            largest = max(error.max_error for error in found)
            worst_rms = max(error.rms_error for error in found)
            fair = found[-len(provoked) :] if build.conditions else found  # others may have gaps
            hardest = max(error.max_error for error in fair) if aimed else None
            relative = accuracy.criterion.relative or None
            yield OutputSummary(
                label, unit, largest, worst_rms, most, rms, relative, proved, hardest
            )


def _ranges(build: Build) -> Iterator[ValueRange]:
    for variable in (v for item in build.interface.states for v in item.variables):
        if variable.kind is Kind.INTEGER:
            name = element_name(
                variable.name, () if variable.length else variable.shape, variable.element
            )
            basis = "measured" if variable in build.lowered.saturating else "proved"
            yield ValueRange(
                name, variable.lo * variable.unit, variable.hi * variable.unit, variable.unit, basis
            )


class _Comparison:
    def __init__(self, build: Build, dataset: Dataset, on: str) -> None:
        self.build, self.dataset, self.on = build, dataset, on
        self.samples = {n: quantise(s, dataset.values[n]) for n, s in build.spec.inputs.items()}
        self.result = self._run_on(on)
        self.failures: list[str] = []

    def _run_on(self, on: str) -> Result:
        return run_build(self.build, self.dataset, on)

    def run(self) -> Run:
        self._check_inputs()
        self._fail_on(
            self.result.raised("overflow"),
            "a value outgrew its format and saturated",
            "Give the spec scenarios= like this data, or bounds for its states.",
        )
        if self.on != "host":
            host = self._run_on("host")
            differs = host.flags != self.result.flags
            for name, raw in host.raw.items():
                differs |= any_element(raw != self.result.raw[name])
            self._fail_on(differs, f"the bits on {self.on} differ from the host's")
        dataset, flags = self.dataset, self.result.flag_counts()
        errors, ties, their_flags = tuple[OutputError, ...](), 0, dict[str, int]()
        if not dataset.is_stress:
            overrides, ties = tie_overrides(self.build, dataset)
            reference = run_reference(self.build.spec, dataset, overrides)
            errors = tuple(error for name in self.result for error in self._errors(name, reference))
            their_flags = reference.flag_counts()
        sizes = dataset.steps, len(dataset.starts)
        return Run(dataset.name, *sizes, errors, flags, their_flags, ties, tuple(self.failures))

    def _fail_on(self, steps: NDArray[np.bool_], what: str, advice: str = "") -> None:
        if steps.any():
            others = f" It happened on {steps.sum():,} steps in all." * bool(steps.sum() > 1)
            self.failures.append(
                f"{self.dataset.place(int(steps.argmax()))}: {what}.{others} {advice}".rstrip()
            )

    def _check_inputs(self) -> None:
        for name, given in self.samples.items():
            outside, signal = given.out_of_range.reshape(self.dataset.steps, -1), given.signal
            if outside.any():
                step, i = np.argwhere(outside)[0]
                value = self.dataset.values[name].reshape(outside.shape)[step, i]
                ends = f"{signal.lo.flat[i]:g} to {signal.hi.flat[i]:g}"
                label = element_name(name, signal.shape, i)
                self._fail_on(any_element(outside), f"{label} is {value:g}, outside {ends}")

    def _proof_applies(self, reference: Result) -> NDArray[np.bool_]:
        """Up to the first step of each recording that breaks a proof's conditions."""
        broken = (self.result.flags | reference.flags) & _ENDS_PROOF != 0
        for given in self.samples.values():
            broken |= any_element(~given.present)
        return np.concatenate(
            [~np.logical_or.accumulate(broken[part]) for part in self.dataset.recordings]
        )

    def _errors(self, name: str, reference: Result) -> Iterator[OutputError]:
        accuracy, dataset = self.build.accuracy[name], self.dataset
        criterion, shape = accuracy.criterion, self.result[name].shape[1:]
        ours, ideal = (
            result[name].reshape(dataset.steps, -1) for result in (self.result, reference)
        )
        found = [criterion.judge(ours[part], ideal[part]) for part in dataset.recordings]
        largest, rms, shares = np.max([errors[:3] for errors in found], axis=0)
        if all(part.stop - part.start <= criterion.after for part in dataset.recordings):
            self.failures.append(
                f"{dataset.name} is too short to check {name}, whose tolerance starts after "
                f"{criterion.after} steps."
            )
        if np.isfinite(accuracy.proved).any() and dataset.start is None:
            self._fail_on(
                any_element(abs(ours - ideal) > accuracy.proved) & self._proof_applies(reference),
                f"the error of {name} is above its proved bound",
                "The C is not what qsmith analysed, or qsmith has a fault.",
            )
        listed = np.argsort(-shares, kind="stable")[:_MAX_LISTED]
        for i, recording in enumerate(np.argmax([errors.share for errors in found], axis=0)):
            step = dataset.starts[recording] + int(found[recording].worst_step[i])
            error = OutputError(
                element_name(name, shape, i), largest.item(i), rms.item(i), shares.item(i), step
            )
            if error.share > 1 and i in listed:
                self.failures.append(
                    self._explain(error, criterion, i, ours[step, i], ideal[step, i])
                )
            yield error

    def _explain(
        self, error: OutputError, criterion: Criterion, i: int, ours: float, ideal: float
    ) -> str:
        allowed = criterion.max[i] + criterion.relative * abs(ideal)
        if abs(ours - ideal) <= allowed:
            return (
                f"{self.dataset.name}: {error.output} has an rms error of {error.rms_error:.3g}; "
                f"the tolerance is {criterion.rms[i]:g}."
            )
        return (
            f"{self.dataset.place(error.worst_step)}: {error.output} is {ours:.9g} in the C and "
            f"{ideal:.9g} in the reference. They differ by {abs(ours - ideal):.3g}; the tolerance "
            f"is {allowed:g}."
        )
