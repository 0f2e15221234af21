"""What the header says of each field: its unit, range, scale and accuracy."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import PurePath

import numpy as np

from qsmith.compiler.analysis.criteria import Accuracy
from qsmith.compiler.backend.interface import Field, Interface
from qsmith.compiler.backend.names import Namespace, ascii_name
from qsmith.compiler.backend.text import (
    comment_text,
    integer_literal,
    range_text,
    real_literal,
    step_text,
    string_literal,
)
from qsmith.compiler.ir.program import Kind
from qsmith.compiler.lowering.lower import Lowered
from qsmith.compiler.lowering.state_copies import COPY, QUICK_LATCH
from qsmith.compiler.passes.settled_path import LATCH
from qsmith.language.declarations import Spec
from qsmith.language.signal import Setting, Signal, element_name
from qsmith.language.special_signals import Timer

_LONGEST_STATED = 1e9  # steps; a trial cannot tell a slower drift from none


@dataclass(frozen=True)
class Description:
    """A struct member as the template shows it."""

    declaration: str
    notes: Sequence[str] = ()
    macros: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class _Element:
    unit: str
    scale: float
    offset: float
    lo: int
    hi: int
    remark: str
    default: int | None = None  # of a setting
    is_integer: bool = False

    @property
    def note(self) -> str:
        ends = range_text(self.offset + self.scale * self.lo, self.offset + self.scale * self.hi)
        if self.is_integer:
            return comment_text(f"an integer from {self.lo} to {self.hi}{self.remark}")
        value = f"{self.offset:.10g} + " * bool(self.offset) + f"count * {step_text(self.scale)}"
        return comment_text(f"{value}{f' {self.unit}' * bool(self.unit)}, in {ends}{self.remark}")

    @property
    def macros(self) -> dict[str, str]:
        counts = [integer_literal(count) for count in (self.lo, self.hi)]
        lo, hi = (f"({text})" if text.startswith("-") else text for text in counts)
        numbers = {"SCALE": real_literal(self.scale), "OFFSET": real_literal(self.offset)}
        numbers |= {} if self.default is None else {"DEFAULT": f"({integer_literal(self.default)})"}
        return {**numbers, "MIN": lo, "MAX": hi, "UNIT": string_literal(self.unit)}


def declaration(item: Field) -> str:
    length = f"[{math.prod(item.member.shape)}]" if item.member.shape else ""
    return f"{item.member.ctype} {item.member.name}{length};"


def output_units(spec: Spec, name: str, shape: tuple[int, ...]) -> list[str]:
    """An output's units: as pinned, as declared, or else those of the input with its name."""
    like = spec.outputs.get(name) or spec.inputs.get(name)
    units = np.array(spec.units.get(name, "" if like is None else like.units), dtype=str)
    try:
        return [str(unit) for unit in np.broadcast_to(units, shape).flat]
    except ValueError:
        if name not in spec.units:
            return [""] * math.prod(shape)
        raise spec.source.error(f"The units of `{name}` do not fit its shape, {shape}.") from None


def accuracy_text(accuracy: Accuracy, i: int, rate: float | None = None) -> str:
    criterion = accuracy.criterion
    if criterion.width:
        return f"a bound, on average within {criterion.width:g} times the reference's width"
    limits = [
        f"{limit[i]:g}{kind}"
        for limit, kind in ((criterion.max, ""), (criterion.rms, " rms"))
        if np.isfinite(limit[i])
    ]
    limits[0] += f" + {100 * criterion.relative:g}%" * bool(criterion.relative)
    limits[0] += " + a twentieth of its deviation" * bool(criterion.deviation)
    parts = [
        f"tolerance {' and '.join(limits)}"
        + f" after {criterion.after} steps" * bool(criterion.after)
        + (f" for {_duration(criterion.lasts, rate)}" if math.isfinite(criterion.lasts) else "")
    ]
    if np.isfinite(accuracy.proved[i]):
        share, steps = 100 * accuracy.proved_share(i), accuracy.proved_steps
        parts.append(
            f"error proved at most {accuracy.proved[i]:.3g}"
            + f" + {share:.3g}%" * bool(share)
            + (f" for {_duration(steps, rate)}" if math.isfinite(steps) else "")
        )
    if np.isfinite(measured := accuracy.measured[i]):
        relative = 100 * criterion.relative * measured / criterion.max[i]
        parts.append(
            f"error measured up to {measured:.2g}" + f" + {relative:.2g}%" * bool(relative)
        )
    if accuracy.drift is not None:
        parts.append(_drift_text(accuracy, accuracy.drift[i], i, rate))
    return "; ".join(parts + ["its sums are exact, so it does not drift"] * accuracy.adds_exactly)


def _duration(steps: float, rate: float | None) -> str:
    return f"{steps:.3g} steps" + (f" ({steps / rate:.3g} s)" if rate else "")


def _drift_text(accuracy: Accuracy, drift: float, i: int, rate: float | None) -> str:
    speed = f"{drift * rate * 3600:.2g} an hour" if rate else f"{drift:.2g} a step"
    steps = math.nan if accuracy.holds_for is None else min(accuracy.holds_for[i], _LONGEST_STATED)
    if math.isfinite(accuracy.criterion.lasts) or math.isnan(steps):
        return f"drift measured up to {speed}"
    return f"drift measured up to {speed}, so it holds for {_duration(steps, rate)} or more"


QUICK_STEP = (
    "A step is quick while every value is near its size in the scenarios. Any other keeps the "
    "tolerances too, but takes far longer: budget an interrupt by the bound of `qsmith cost`."
)
BEYOND_GAPS = (
    "The C does not count gaps. It steps through a longer or an earlier one as the spec does, and "
    "only the measured errors hold from there on."
)


def on_scenarios(names: Sequence[str]) -> str:
    listed = ", ".join(dict.fromkeys(PurePath(name).name for name in names))
    return f"Measured figures are from these scenarios: {listed}."


def unproved_remarks(accuracy: Mapping[str, Accuracy]) -> list[str]:
    return [
        f"The error of {name} is only measured: {output.unproved}."
        for name, output in accuracy.items()
        if output.unproved
    ] + [
        f"Nothing corrects {name}, so its bound is proved only for the first "
        f"{output.proved_steps:.3g} steps."
        for name, output in accuracy.items()
        if math.isfinite(output.proved_steps)
    ]


def remarks(
    accuracy: Mapping[str, Accuracy],
    conditions: Sequence[str],
    basis: str,
    realisation: str,
) -> list[str]:
    """What the figures in a header mean, and what they rest on. `basis` is of the measured."""
    found = ["An error is the difference from the NumPy reference, given the same counts."]
    if any(np.isfinite(output.proved).any() for output in accuracy.values()):
        assumed = f", as long as {' and '.join(conditions)}" * bool(conditions)
        found.append(f"Proved bounds hold for every input, on every step{assumed}.")
    found += [basis] * bool(basis)
    found += unproved_remarks(accuracy)
    if realisation != "written":
        found.append(f"Linear feedback is in {realisation} form, so its states are not the spec's.")
    return found


class Describer:
    def __init__(self, spec: Spec, lowered: Lowered, accuracy: Mapping[str, Accuracy]) -> None:
        self.spec, self.lowered, self.accuracy = spec, lowered, accuracy
        self.stems = Namespace()

    def structs(self, interface: Interface) -> dict[str, list[Description]]:
        start = self.spec.start.inputs if self.spec.start else {}
        describers: dict[str, Callable[[Field], Description]] = {
            "input": lambda item: self.input(item, self.spec.inputs[item.name], "IN"),
            "start": lambda item: self.input(item, start[item.name], "START"),
            "parameters": lambda item: self.input(item, self.spec.inputs[item.name], "PARAM"),
            "output": self.output,
            "state": self.state,
        }
        return {
            kind: list(map(describers[kind], fields)) for kind, fields in interface.structs.items()
        }

    def input(self, item: Field, signal: Signal, side: str) -> Description:
        if item.is_validity:
            return validity(item)
        parts = signal.units, signal.resolution, signal.values(0), signal.count_lo, signal.count_hi
        rails = "; absent at either end" * (signal.rails == "missing")
        elements = [
            _Element(
                str(unit),
                float(scale),
                float(offset),
                int(lo),
                int(hi),
                rails if lo < hi else "; a constant, not read",
            )
            for unit, scale, offset, lo, hi in zip(*(part.flat for part in parts), strict=True)
        ]
        if isinstance(signal, Setting):
            counts = signal.counts(signal.default).astype(int).ravel().tolist()
            elements = [replace(e, default=n) for e, n in zip(elements, counts, strict=True)]
        if isinstance(signal, Timer):
            elements = [replace(elements[0], remark="; it may wrap")]
        return self._described(item, side, elements)

    def output(self, item: Field) -> Description:
        if item.member.ctype == "bool":
            return Description(declaration(item))
        pinned, shape = self.spec.outputs.get(item.name), item.member.shape
        lo, hi = (item.each({v: getattr(v, end) for v in item.variables}) for end in ("lo", "hi"))
        if pinned:
            lo, hi = (
                np.broadcast_to(n * 1.0, shape).ravel() for n in (pinned.count_lo, pinned.count_hi)
            )
        is_exact = item.variables[0].dtype and not pinned and item.name not in self.spec.tolerance
        units, offsets = output_units(self.spec, item.name, shape), item.each(self.lowered.offsets)
        elements = [
            _Element(
                unit,
                scale,
                offsets[i],
                int(lo[i]),
                int(hi[i]),
                "; exact"
                if is_exact
                else f"; {accuracy_text(self.accuracy[item.name], i, self.spec.rate)}",
            )
            for i, (unit, scale) in enumerate(zip(units, item.scales, strict=True))
        ]
        if pinned or len(item.variables) == 1 or item.variables[0].dtype:
            return self._described(item, "OUT", elements)
        # Which elements happen to be equal must not decide which macros there are.
        shown = self._described(item, "OUT", elements, apart=("SCALE", "MIN", "MAX"))
        if item.name not in self.lowered.alike:
            return shown
        whole = replace(elements[0], lo=int(lo.min()), hi=int(hi.max()))
        stem = next(iter(shown.macros)).removesuffix("_SCALE_0")
        shared = {f"{stem}_{key}": value for key, value in whole.macros.items()}
        return replace(shown, macros={**shared, **shown.macros})

    def state(self, item: Field) -> Description:
        if item.variables[0].is_configured:
            return Description(declaration(item), [f"set by {self.spec.name}_configure"])
        if item.name == QUICK_LATCH:
            return Description(declaration(item), ["the quick step's copies are the state"])
        if item.variables[0].is_cached and item.name.endswith(COPY):
            return Description(declaration(item), ["a copy, for the quick step"])
        if item.variables[0].is_cached:
            line, _, part = comment_text(item.name).rpartition(".")
            what = "where its first element is" if part == "head" else "a running sum"
            note = f"of the delay line {line}: {what}"
            is_latch = item.name == LATCH
            return Description(declaration(item), ["the short step applies" if is_latch else note])
        notes = []
        for variable in item.variables:
            label = element_name(item.member.name, item.member.shape, variable.element) + ": "
            if variable.is_long:
                long = "+-((exponent + 511) * 2^52 + fraction), as in a double"
                notes.append(label * (len(item.variables) > 1) + long)
            elif variable.dtype:
                is_bounded = (variable.lo, variable.hi) != variable.dtype.span
                ends = f"from {variable.lo} to {variable.hi}"
                notes += [label * (len(item.variables) > 1) + ends] * is_bounded
            elif variable.kind is Kind.INTEGER:
                how = "measured, and saturates" if variable in self.lowered.saturating else "proved"
                element = _Element(
                    "", variable.unit, 0.0, int(variable.lo), int(variable.hi), f", {how}"
                )
                notes.append(label * (len(item.variables) > 1) + element.note)
            elif variable.kind is Kind.SCALED:
                notes.append(
                    label * (len(item.variables) > 1)
                    + f"mantissa * 2^(exponent - 30) * {step_text(variable.unit)}"
                )
        return Description(declaration(item), notes)

    def _described(
        self, item: Field, side: str, elements: list[_Element], apart: Collection[str] = ()
    ) -> Description:
        elements = [replace(e, is_integer=bool(item.variables[0].dtype)) for e in elements]
        each = [(element.note, element.macros) for element in elements]
        return described(self.spec, self.stems, item, side, each, apart)


def validity(item: Field) -> Description:
    return Description(
        declaration(item), [f"false if {comment_text(item.name)} is absent on this step"]
    )


def described(
    spec: Spec,
    stems: Namespace,
    item: Field,
    side: str,
    elements: Sequence[tuple[str, Mapping[str, str]]],
    apart: Collection[str] = (),
) -> Description:
    """From each element's note and macros. What all share is said once, but for those `apart`."""
    stem = stems.unique(f"{spec.name}_{side}_{ascii_name(item.name)}".upper())
    notes, each = [note for note, _ in elements], [found for _, found in elements]
    macros = {}
    for key, first in each[0].items():
        if key not in apart and all(found[key] == first for found in each):
            macros[f"{stem}_{key}"] = first
        else:
            macros |= {f"{stem}_{key}_{i}": found[key] for i, found in enumerate(each)}
    if len(set(notes)) > 1:
        notes = [f"{element_name('', item.member.shape, i)} {note}" for i, note in enumerate(notes)]
    return Description(declaration(item), list(dict.fromkeys(notes)), macros)
