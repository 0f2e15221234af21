"""The float32 twin as a product: measured against the double twin, and described."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from qsmith.check.comparison import Demands, compare
from qsmith.compiler.analysis.criteria import Accuracy, Criterion
from qsmith.compiler.backend.build import Build
from qsmith.compiler.backend.files import described_float_module, float_module
from qsmith.compiler.backend.header import on_scenarios, remarks
from qsmith.compiler.backend.module import CModule
from qsmith.compiler.ir.program import Op, Program
from qsmith.compiler.passes.machine_integers import first_too_long
from qsmith.compiler.passes.simplify import with_divisions
from qsmith.cost.summary import usual_scenarios
from qsmith.errors import SpecError, ToleranceError
from qsmith.language.dataset import Dataset
from qsmith.language.declarations import Spec
from qsmith.language.signal import element_name
from qsmith.language.special_signals import Timer
from qsmith.run.compiled import run_double, run_module
from qsmith.run.other_code import other_build

_FLOAT_BITS = np.finfo(np.float32).nmant + 1
_EXCUSED = "An error above its tolerance comes from a tie, or from ill-conditioned feedback."


def float_twin(
    spec: Spec, physical: Program, criteria: Mapping[str, Criterion], own: Callable[[], Build]
) -> CModule:
    """It is refused if it misses a tolerance. `own` gives the fixed-point build, if need be."""
    _require_floatable(spec, physical)
    _require_short_timers(spec)
    program, datasets = with_divisions(physical), usual_scenarios(spec)
    twin = float_module(spec, program, "float")
    largest = {name: np.zeros(len(criterion.max)) for name, criterion in criteria.items()}
    shares, shapes = dict(largest), {item.name: item.member.shape for item in twin[1].outputs}
    for dataset in datasets:
        ours = run_module(spec, *twin, None, dataset, "host")
        ideal = run_double(spec, physical, dataset)
        for name, criterion in criteria.items():
            for part in dataset.recordings:
                errors = criterion.judge(ours[name][part] * np.float64(1), ideal[name][part] * 1.0)
                largest[name] = np.maximum(largest[name], errors.largest)
                shares[name] = np.maximum(shares[name], errors.share)
    accuracy = {n: Accuracy(c, c.max * np.nan, largest[n]) for n, c in criteria.items()}
    misses = [
        f"In float32, {element_name(name, shapes[name], int(np.argmax(shares[name])))} of "
        f"`{spec.name}` misses its tolerance: its error is {shares[name].max():.3g} times as large."
        for name, criterion in criteria.items()
        if name in spec.tolerance and not shares[name].max() <= criterion.give
    ]
    if misses and not _is_excused(own, physical, datasets):
        advice = "Leave out --float, to get fixed point, or widen the tolerance."
        raise ToleranceError("\n".join([f"{spec.source}: {misses[0]}", *misses[1:], advice]))
    caveats = [_EXCUSED] * bool(misses) + (coarse := list(_coarsened_inputs(spec)))
    for caveat in coarse:
        logging.getLogger("qsmith").warning("%s", caveat)
    notes = [
        "This is the float32 twin, for a core with an FPU. Values are in physical units.",
        *remarks(accuracy, (), on_scenarios([dataset.name for dataset in datasets]), "written"),
        *caveats,
    ]
    return described_float_module(spec, program, accuracy, notes)


def _is_excused(own: Callable[[], Build], physical: Program, datasets: Sequence[Dataset]) -> bool:
    """Whether `check`, which allows for the promise's exceptions, passes on the same data."""
    try:
        build = float_build(own(), physical)
    except SpecError:
        return False
    return not any(compare(build, dataset, Demands()).failures for dataset in datasets)


def _require_short_timers(spec: Spec) -> None:
    """Its differences lose their digits as it runs on, which a short scenario need not show."""
    for name, signal in spec.inputs.items():
        if isinstance(signal, Timer) and signal.count_hi >> _FLOAT_BITS:
            raise spec.source.error(
                f"`{spec.name}` cannot be written in float32, which would lose the low bits of the "
                f"Timer `{name}` as it runs on.",
                "Leave out --float, or take the length of each step as a Signal in seconds.",
            )


def _coarsened_inputs(spec: Spec) -> Iterator[str]:
    """What they lose is part of the measured error."""
    for name, signal in spec.inputs.items():
        steps = np.spacing(np.maximum(abs(signal.lo), abs(signal.hi)).astype(np.float32))
        if (coarse := (steps > signal.resolution) & ~signal.constant).any():
            yield (
                f"In float32, the input {name} of `{spec.name}` loses resolution: at the end of "
                f"its range it moves in steps of {np.max(steps * coarse):.2g}."
            )


def _require_floatable(spec: Spec, physical: Program) -> None:
    if bound := next((node for node in physical.nodes() if node.op is Op.LOWER), None):
        raise bound.source.error(
            f"`{spec.name}` cannot be written in float32, which does not round qs.lower and "
            "qs.upper outward. Its bounds would not hold.",
            "Leave out --float.",
        )
    if value := first_too_long(physical, _FLOAT_BITS):
        raise value.source.error(
            f"`{spec.name}` cannot be written in float32, which would lose bits of this integer.",
            "Leave out --float.",
        )


def float_build(own: Build, physical: Program) -> Build:
    """The float32 twin, to be checked against the tolerances of `own`."""
    _require_floatable(own.spec, physical)
    return other_build(own, "float32", *float_module(own.spec, with_divisions(physical), "float"))
