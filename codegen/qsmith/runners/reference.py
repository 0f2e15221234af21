"""Run the step function itself, in float64, on the same quantised inputs as the C."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from qsmith.dataset import Dataset
from qsmith.errors import SpecError
from qsmith.runners.result import Result
from qsmith.runners.samples import any_element, quantise
from qsmith.spec.declarations import Spec
from qsmith.spec.eager import Eager
from qsmith.spec.flags import Flag
from qsmith.spec.modes import NeedsValues, PlainMode, ValueMode, running
from qsmith.spec.signal import Floats
from qsmith.spec.step import Slots, Stepper, spec_errors

# What plain NumPy raises where the language has a defined, flagged result.
_BEYOND_NUMPY = (
    FloatingPointError,
    ZeroDivisionError,
    IndexError,
    np.linalg.LinAlgError,
    NeedsValues,
)


@dataclass(frozen=True)
class Override:
    """The end of a step on which a comparison was too near a tie to call."""

    outputs: Mapping[str, Floats]
    states: Mapping[str, Floats]  # NaN for elements that do not matter


class Reference:
    """One instance of an estimator, stepped in NumPy."""

    def __init__(self, spec: Spec) -> None:
        self.spec, self.mode = spec, PlainMode(spec.flag_bits)
        self.slots: Slots = {}
        self.stepper = Stepper(spec, self.mode, self.slots)
        self.reset()

    def reset(self, start: Dataset | None = None) -> None:
        for path, state in self.spec.all_states():
            self.slots[path] = self.mode.stored(state.initial, state.is_bool)
        if start and self.spec.start:
            signals = self.spec.start.inputs.items()
            given = {n: s.values(quantise(s, start.values[n]).clamped)[0] for n, s in signals}
            with spec_errors(self.spec), running(self.mode):
                self.stepper.start(**given)

    def step(
        self, values: Mapping[str, Any], present: Mapping[str, Any]
    ) -> tuple[dict[str, Any], int]:
        """Call this while `mode` is running. `present` has only the inputs that can be absent."""
        mode, before = self.mode, self.slots.copy()
        self.slots.update({path: array.copy() for path, array in before.items() if array.shape})
        mode.flags, mode.presences, mode.any_absent = 0, {}, False
        inputs = {name: value.copy() for name, value in values.items()}
        inputs.update({name: mode.optional(values[name], mask) for name, mask in present.items()})
        try:
            return self.stepper.step(inputs), mode.flags
        except _BEYOND_NUMPY:
            return self._step_with_care(before, values, present)

    def _step_with_care(
        self, before: Slots, values: Mapping[str, Any], present: Mapping[str, Any]
    ) -> tuple[dict[str, Any], int]:
        eager = Eager()
        mode = ValueMode(self.spec.flag_bits, eager)
        slots = {path: eager.signal(array) for path, array in before.items()}
        with running(mode), np.errstate(all="ignore"):
            inputs = {name: eager.signal(value) for name, value in values.items()}
            inputs.update({name: mode.optional(inputs[name], m) for name, m in present.items()})
            outputs = Stepper(self.spec, mode, slots).step(inputs)
        self.slots.update({path: eager.use(value.payload) for path, value in slots.items()})
        return {name: eager.use(value.payload) for name, value in outputs.items()}, eager.flags

    def adopt(self, override: Override) -> None:
        for path, theirs in override.states.items():
            ours = self.slots[path]
            merged = np.where(np.isnan(theirs), ours, theirs)
            self.slots[path] = self.mode.stored(merged, ours.dtype == bool)


def run_reference(
    spec: Spec, dataset: Dataset, overrides: Mapping[int, Override] | None = None
) -> Result:
    samples = {name: quantise(signal, dataset.values[name]) for name, signal in spec.inputs.items()}
    values = {name: given.signal.values(given.clamped) for name, given in samples.items()}
    present = {name: given.present for name, given in samples.items() if given.valid is not None}
    flags = np.zeros(dataset.steps, np.uint16)
    for given in samples.values():
        flags[any_element(given.out_of_range)] = Flag.INPUT_RANGE
    for name, signal in spec.start.inputs.items() if spec.start and dataset.start else ():
        if dataset.start and quantise(signal, dataset.start.values[name]).out_of_range.any():
            flags[list(dataset.starts)] = Flag.INPUT_RANGE
    reference, starts = Reference(spec), set(dataset.starts)
    results: dict[str, Floats] = {}
    with spec_errors(spec), running(reference.mode), np.errstate(all="raise", under="ignore"):
        for step in range(dataset.steps):
            if step in starts:
                reference.reset(dataset.start)
            outputs, raised = reference.step(
                {name: array[step] for name, array in values.items()},
                {name: array[step] for name, array in present.items()},
            )
            if not results:
                reference.stepper.check_outputs(outputs)
                results = {n: np.empty((dataset.steps, *x.shape)) for n, x in outputs.items()}
            if overrides and step in overrides:
                reference.adopt(overrides[step])
                outputs = dict(overrides[step].outputs)
            for name, array in results.items():
                array[step] = outputs[name]
            if raised:
                flags[step] |= raised
    for name, array in results.items():
        broken = any_element(~np.isfinite(array))
        if broken.any():
            raise SpecError(
                f"{spec.source}: the reference's `{name}` grew past float64 at "
                f"{dataset.place(int(broken.argmax()))}. The system is unstable."
            )
    return Result(results, flags, spec.flag_bits)
