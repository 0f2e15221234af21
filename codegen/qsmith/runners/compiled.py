"""Run generated C on a dataset: physical units to its structs, and back."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from qsmith.dataset import Dataset
from qsmith.emit.build import Build
from qsmith.emit.files import float_module
from qsmith.emit.interface import Field, Interface
from qsmith.emit.module import CModule, struct_dtype
from qsmith.graph.program import Program, Variable
from qsmith.runners.protocol import Device
from qsmith.runners.result import Result
from qsmith.runners.samples import any_element, quantise
from qsmith.spec.declarations import Spec
from qsmith.spec.flags import Flag
from qsmith.spec.signal import Signal
from qsmith.templating import render

Rows = NDArray[np.void]


def encode(spec: Spec, interface: Interface, dataset: Dataset) -> tuple[Rows, NDArray[np.uint16]]:
    """NAME_input for each step, and a flag where a count did not even fit its C type."""
    return _encode(spec.inputs, interface.inputs, dataset)


def _encode(
    signals: Mapping[str, Signal], fields: tuple[Field, ...], dataset: Dataset
) -> tuple[Rows, NDArray[np.uint16]]:
    rows = np.zeros(dataset.steps, struct_dtype(tuple(item.member for item in fields)))
    flags = np.zeros(dataset.steps, np.uint16)
    samples = {name: quantise(signal, dataset.values[name]) for name, signal in signals.items()}
    for item in fields:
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


def _started(module: CModule, arguments: Rows) -> CModule:
    """A module around `module`, whose init calls NAME_init_from with these arguments."""
    values = {name: arguments[name][0].tolist() for name in arguments.dtype.names or ()}
    parts = {
        "name": module.name,
        "values": {name: np.ravel(x).tolist() if np.ndim(x) else x for name, x in values.items()},
    }
    header = module.header + render("harness/started.h.j2", **parts)
    source = module.source.replace(f'#include "{module.name}.h"', '#include "started__.h"', 1)
    return dataclasses.replace(
        module,
        name="started__",
        header=header,
        source=source + render("harness/started.c.j2", **parts),
    )


def run_build(build: Build, dataset: Dataset, on: str) -> Result:
    return run_module(build.spec, build.module, build.interface, build.lowered.offsets, dataset, on)


def run_double(spec: Spec, physical: Program, dataset: Dataset) -> Result:
    """The double twin as C: the reference's arithmetic at the speed of the host."""
    return run_module(spec, *float_module(spec, physical, "double"), None, dataset, "host")


def run_structs(
    spec: Spec, module: CModule, interface: Interface, dataset: Dataset, on: str
) -> tuple[Rows, NDArray[np.uint16]]:
    """NAME_output and the flags, for each step."""
    from qsmith.runners.devices import open_device  # the emulator is slow to import

    rows, clipped = encode(spec, interface, dataset)
    if spec.start and dataset.start:
        arguments, too_large = _encode(spec.start.inputs, interface.starts, dataset.start)
        module = _started(module, arguments)
        clipped[list(dataset.starts)] |= too_large
    outputs, flags = run_rows(open_device(module, on), rows, dataset)
    return outputs, flags | clipped


def run_module(
    spec: Spec,
    module: CModule,
    interface: Interface,
    offsets: Mapping[Variable, float] | None,
    dataset: Dataset,
    on: str,
) -> Result:
    return decode(spec, interface, offsets, *run_structs(spec, module, interface, dataset, on))
