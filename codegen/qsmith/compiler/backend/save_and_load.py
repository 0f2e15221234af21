"""NAME_save and NAME_load."""

from __future__ import annotations

import itertools

from qsmith.compiler.backend.additions import with_addition, with_option, with_size_t
from qsmith.compiler.backend.build import Build
from qsmith.compiler.backend.load_table import MOST_CELLS, load_table
from qsmith.compiler.backend.module import CModule, Member
from qsmith.compiler.backend.safe_states import safe_states
from qsmith.compiler.backend.saved_layout import (
    HEAD,
    LEAST_EXPONENT_OF_ZERO,
    MOST_MANTISSA,
    RECORD_HEAD,
    SLACK_BITS,
    Form,
    Layout,
    Slot,
    saved_layout,
)
from qsmith.compiler.backend.text import comment_text, integer_literal, step_text
from qsmith.compiler.ir.arithmetic import MAX_EXPONENT, ZERO
from qsmith.compiler.ir.long_numbers import decoded


def with_save_and_load(module: CModule, build: Build) -> CModule:
    layout = saved_layout(build)
    starts = itertools.accumulate((len(slot.terms) for slot in layout.slots), initial=0)
    terms = [(w, n, f"{decoded(w):.6g}") for slot in layout.slots for w, n in slot.terms]
    return with_addition(
        with_option(with_size_t(module), "--save-state"),
        "saved_state",
        layout=layout,
        Form=Form,
        heads=(HEAD.size, RECORD_HEAD.size),
        slots=[_printed(build, *pair) for pair in zip(layout.slots, starts, strict=False)],
        terms=terms,
        has_scaled=any(slot.form & Form.SCALED for slot in layout.slots),
        exponent_of_zero=build.target.exponent_of_zero,
        has_long=any(slot.form & Form.LONG for slot in layout.slots),
        catches_up=build.interface.catch_up is not None,
        has_refresh=build.interface.refresh is not None,
        parameters=_parameters(build),
        limits=(MOST_MANTISSA, MAX_EXPONENT, LEAST_EXPONENT_OF_ZERO, ZERO[1], SLACK_BITS),
        **_safety_test(build, layout),
    )


def _parameters(build: Build) -> list[tuple[Member, str]]:
    """Each member of NAME_parameters, and the state that holds it."""
    held = {item.name: item.member.name for item in build.interface.states}
    return [(item.member, held[item.name]) for item in build.interface.parameters]


def _safety_test(build: Build, layout: Layout) -> dict[str, object]:
    safe = safe_states(build.lowered.program)
    if safe is None or not 0 < len(safe.cells) <= MOST_CELLS:
        return {"safe": None, "is_untested": bool(safe and safe.cells)}
    table, cells = load_table(safe), []
    for (variable, i), shift in zip(safe.cells, table.shifts, strict=True):
        n, within = layout.place_of(variable, i)
        initial = integer_literal(layout.slots[n].initial[within])
        stored = f"{build.module.name}_saved_cell(buffer, {n}u, {within}u, {initial})"
        scaled = f" >> {shift}" if shift > 0 else f" * {1 << -shift}" * bool(shift)
        cells.append((stored + scaled, comment_text(f"{variable.name}[{variable.element + i}]")))
    return {"safe": table, "safe_cells": cells, "is_untested": False}


def _printed(build: Build, slot: Slot, first_term: int) -> dict[str, object]:
    """A slot's row in the table, and where its element `i` is in the struct."""
    numbers = [f"0x{slot.scale:016X}", *map(integer_literal, (slot.lo, slot.hi))]
    numbers += [f"0x{slot.key:08X}u", *(f"{n}u" for n in (slot.first, slot.size))]
    numbers += [f"{first_term}u", f"{len(slot.terms)}u", f"0x{slot.form:02X}u"]
    what = f"in steps of {step_text(slot.unit)}" if slot.field else "as the spec has it"
    row = {
        "numbers": numbers,
        "note": comment_text(f"{slot.name}, {what if slot.size else 'which is not kept'}"),
    }
    if slot.field is None:
        return row | {"member": None}
    member, head = slot.field.member, build.interface.heads.get(slot.field.variables[0])
    index = f"{slot.first}u" if slot.size == 1 else f"{slot.first}u + " * bool(slot.first) + "i"
    place = f"s->{member.name}" + f"[{index}]" * bool(member.shape)
    turned = head and f"s->{member.name}[((uint32_t)s->{head.member.name} + i) % {slot.size}u]"
    return row | {"member": member, "place": place, "kept_at": turned or place}
