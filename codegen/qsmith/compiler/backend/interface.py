"""The structs of the generated C: their members, and what each one means."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from qsmith.compiler.backend.dialects import Dialect
from qsmith.compiler.backend.module import Member
from qsmith.compiler.backend.names import Namespace
from qsmith.compiler.ir.entry_points import CATCH_UP, CONFIGURE, INIT_FROM, REFRESH, EntryPoint
from qsmith.compiler.ir.program import Kind, Program, Role, Variable
from qsmith.compiler.ir.types import fixed_type
from qsmith.compiler.passes.ring_buffers import head_name
from qsmith.language.signal import Floats


@dataclass(frozen=True)
class Field:
    """One of the user's arrays, as a member of a struct."""

    name: str
    member: Member
    variables: tuple[Variable, ...]
    is_validity: bool = False

    def each(self, values: Mapping[Variable, float]) -> Floats:
        """A number for each variable, spread over the elements."""
        numbers = [values.get(variable, 0.0) for variable in self.variables]
        return np.repeat(np.array(numbers, float), [variable.size for variable in self.variables])

    @property
    def scales(self) -> Floats:
        return self.each({variable: variable.unit for variable in self.variables})


@dataclass(frozen=True)
class Interface:
    inputs: tuple[Field, ...]
    outputs: tuple[Field, ...]
    states: tuple[Field, ...]
    entries: Mapping[EntryPoint, tuple[Field, ...]]  # the arguments of each
    refresh: Program | None = None  # sets the cached states
    catch_up: Program | None = None  # sets the spec's own, from the quick step's copies

    @property
    def starts(self) -> tuple[Field, ...]:
        return self.entries.get(INIT_FROM, ())

    @property
    def parameters(self) -> tuple[Field, ...]:
        return self.entries.get(CONFIGURE, ())

    @property
    def given(self) -> tuple[Field, ...]:
        """All that a runner is given for a step."""
        return self.inputs + self.parameters

    @property
    def stepped(self) -> tuple[Field, ...]:
        """The spec's own states."""
        firsts = ((item, item.variables[0]) for item in self.states)
        return tuple(item for item, v in firsts if not v.is_configured and not v.is_cached)

    @property
    def saved(self) -> tuple[Field, ...]:
        """The spec's own states and the Parameters. The other states follow from these."""
        names = {item.name for item in self.parameters}
        own = {item.name for item in self.stepped}
        return tuple(item for item in self.states if item.name in names | own)

    @property
    def heads(self) -> dict[Variable, Field]:
        """Of each ring buffer, the state that says where its first element is."""
        named = {item.name: item for item in self.states if item.variables[0].is_cached}
        lines = (item.variables[0] for item in self.states)
        return {line: named[head_name(line)] for line in lines if head_name(line) in named}

    @property
    def structs(self) -> dict[str, tuple[Field, ...]]:
        found = {"input": self.inputs, "output": self.outputs, "state": self.states}
        return found | {point.struct: fields for point, fields in self.entries.items()}

    def places(self) -> dict[Variable, str]:
        found = {}
        for pointer, fields in (
            ("in", sum(self.entries.values(), self.inputs)),
            ("out", self.outputs),
            ("s", self.states),
        ):
            for field in fields:
                for variable in field.variables:
                    element = (
                        f"[{variable.element}]"
                        if field.member.shape and not variable.length
                        else ""
                    )
                    found[variable] = f"{pointer}->{field.member.name}{element}"
        return found


def lay_out(program: Program, dialect: Dialect) -> Interface:
    given = Namespace()  # a runner has the inputs and the Parameters in one row
    inputs = _fields([program], Role.INPUT, dialect, given)
    outputs = _fields([program], Role.OUTPUT, dialect, Namespace())
    states = _fields([program, *program.entries.values()], Role.STATE, dialect, Namespace())
    entries = {
        point: _fields([entry], Role.INPUT, dialect, given if point is CONFIGURE else Namespace())
        for point, entry in program.entries.items()
        if point.struct
    }
    return Interface(
        inputs, outputs, states, entries, *map(program.entries.get, (REFRESH, CATCH_UP))
    )


def _fields(
    programs: list[Program], role: Role, dialect: Dialect, names: Namespace
) -> tuple[Field, ...]:
    groups: dict[tuple[str, bool], list[Variable]] = {}
    for variable in dict.fromkeys(v for program in programs for v in program.variables(role)):
        is_validity = role is Role.INPUT and variable.kind is Kind.BOOL
        groups.setdefault((variable.name, is_validity), []).append(variable)
    fields = []
    for (name, is_validity), variables in groups.items():
        variables.sort(key=lambda variable: variable.element)
        types, shape = {dialect.storage_type(v) for v in variables}, variables[0].shape
        if role is Role.OUTPUT and len(types) > 1:
            ends = [np.iinfo(ctype.removesuffix("_t")) for ctype in types]
            widest = fixed_type(min(end.min for end in ends), max(end.max for end in ends))
            types = {widest.storage.ctype}
        if len(types) == 1 and sum(v.size for v in variables) == np.prod(shape):
            member = Member(names.claim(name + "_valid" * is_validity), types.pop(), shape)
            fields.append(Field(name, member, tuple(variables), is_validity))
            continue
        for variable in variables:  # of a state whose elements differ in type, or are not all used
            member = Member(
                names.claim(f"{name}_{variable.element}"), dialect.storage_type(variable)
            )
            fields.append(Field(name, member, (variable,)))
    if role is Role.STATE:  # widest first, so that there is no padding
        fields.sort(key=lambda field: -field.member.width)
    return tuple(fields)
