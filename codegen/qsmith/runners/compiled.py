"""Run generated C on a dataset: physical units to its structs, and back."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from qsmith.dataset import Dataset
from qsmith.emit.interface import Interface
from qsmith.emit.module import CModule, struct_dtype
from qsmith.graph.program import Variable
from qsmith.runners.protocol import Device
from qsmith.runners.result import Result
from qsmith.runners.samples import any_element, quantise
from qsmith.spec.declarations import Spec
from qsmith.spec.flags import Flag

Rows = NDArray[np.void]


def encode(spec: Spec, interface: Interface, dataset: Dataset) -> tuple[Rows, NDArray[np.uint16]]:
    """NAME_input for each step, and a flag where a count did not even fit its C type."""
    rows = np.zeros(dataset.steps, struct_dtype(tuple(item.member for item in interface.inputs)))
    flags = np.zeros(dataset.steps, np.uint16)
    samples = {name: quantise(signal, dataset.values[name]) for name, signal in spec.inputs.items()}
    for item in interface.inputs:
        given, member = samples[item.name], item.member
        counts = given.counts
        if item.is_validity:
            rows[member.name] = True if given.valid is None else given.valid
        elif member.dtype.kind == "f":  # a twin takes physical units
            with np.errstate(over="ignore"):
                rows[member.name] = given.signal.values(counts)
        else:
            lo, hi = item.variables[0].lo, item.variables[0].hi
            if counts.min() < lo or counts.max() > hi:
                flags[any_element((counts < lo) | (counts > hi))] = Flag.INPUT_RANGE
                counts = np.clip(counts, lo, hi)
            rows[member.name] = counts
    return rows, flags


def run_rows(device: Device, rows: Rows, dataset: Dataset) -> tuple[Rows, NDArray[np.uint16]]:
    parts = []
    for recording in dataset.recordings:
        device.reset()
        parts.append(device.run(rows[recording]))
    if len(parts) == 1:
        return parts[0]
    outputs, flags = zip(*parts, strict=True)
    return np.concatenate(outputs), np.concatenate(flags)


def decode(
    spec: Spec,
    interface: Interface,
    offsets: Mapping[Variable, float] | None,
    outputs: Rows,
    flags: NDArray[np.uint16],
) -> Result:
    """`offsets` is None for a twin, whose outputs are physical already."""
    numbers = {item.name: outputs[item.member.name] for item in interface.outputs}
    if offsets is None:
        return Result(numbers, flags, spec.flag_bits)
    formats = {
        item.name: (
            item.scales.reshape(item.member.shape),
            item.each(offsets).reshape(item.member.shape),
        )
        for item in interface.outputs
    }
    return Result(numbers, flags, spec.flag_bits, formats)


def run_module(
    spec: Spec,
    module: CModule,
    interface: Interface,
    offsets: Mapping[Variable, float] | None,
    dataset: Dataset,
    on: str,
) -> Result:
    from qsmith.runners.devices import open_device  # the emulator is slow to import

    device = open_device(module, on)
    rows, clipped = encode(spec, interface, dataset)
    outputs, flags = run_rows(device, rows, dataset)
    return decode(spec, interface, offsets, outputs, flags | clipped)
