"""The integer C on this computer, stepped a piece of a recording at a time, with its state open."""

from __future__ import annotations

import dataclasses
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qsmith.compiler.backend.build import Build
from qsmith.compiler.backend.interface import Field, Interface
from qsmith.compiler.backend.module import FLAGS_DTYPE, CModule, Member, packed_dtype, struct_dtype
from qsmith.compiler.backend.saved_layout import records
from qsmith.compiler.ir.arithmetic import POINT
from qsmith.compiler.ir.interpreter import Interpreter
from qsmith.compiler.ir.long_numbers import decoded
from qsmith.compiler.ir.program import Kind, Variable
from qsmith.firmware.saved_state import as_own
from qsmith.language.dataset import Dataset
from qsmith.language.declarations import Spec
from qsmith.language.result import Result
from qsmith.run.compiled import decode, encode, encode_start
from qsmith.run.harness import DECLARATIONS, harnessed_files
from qsmith.run.host.device import load_library
from qsmith.run.protocol import UNINITIALISED_BYTE
from qsmith.templating import render

Memory = dict[Variable, list[Any]]  # as the interpreter holds it

_START = "uint16_t qsmithStart(void *state, const void *arguments);"


class Probe:
    def __init__(
        self, spec: Spec, module: CModule, interface: Interface, start: Dataset | None = None
    ) -> None:
        self._spec, self._interface = spec, interface
        self._output_dtype = struct_dtype(module.outputs)
        files = dict(harnessed_files(module))
        self._start, self._too_large = encode_start(spec, interface, start)
        if self._start is not None:
            files["entries.c"] = render("probe/entries.c.j2", name=module.name)
        self._ffi, self._library = load_library(files, DECLARATIONS + _START)
        # 64-bit words give the alignment that any member needs.
        self._state = np.empty(-(-self._library.qsmithStateSize() // 8), np.uint64)
        self.reset()

    def reset(self, saved: bytes | None = None) -> None:
        """NAME_init, or NAME_init_from if there is a start. `saved` must be from `as_own`."""
        self._state.view(np.uint8).fill(UNINITIALISED_BYTE)
        self._pending = 0  # flags for the first step to report
        if self._start is None:
            self._library.qsmithReset(self._pointer(self._state))
        else:
            raised = self._library.qsmithStart(*map(self._pointer, (self._state, self._start)))
            self._pending = raised | self._too_large
        if saved is not None and self._interface.saved:
            state, stored = self.state, saved_struct(self._interface, saved)
            for item in self._interface.saved:
                state[item.member.name] = stored[item.member.name]
            self._refresh()

    def _refresh(self) -> None:
        """As NAME_load does, once it has set the other states."""
        if self._interface.refresh is None:
            return
        interpreter, state = Interpreter(self._interface.refresh), self.state
        interpreter.memory |= as_memory(self._interface.saved, state)
        interpreter.step({})
        for item in self._interface.states:
            if item.variables[0].is_cached and item.variables[0] in interpreter.memory:
                (state[item.member.name],) = interpreter.memory[item.variables[0]]

    def memory(self) -> Memory:
        """The spec's own states, with each ring buffer from its first element."""
        found = as_memory(self._interface.stepped, self.state)
        if self._interface.catch_up:
            interpreter = Interpreter(self._interface.catch_up)
            interpreter.memory |= as_memory(self._interface.states, self.state)
            interpreter.step({})
            found = {variable: interpreter.memory[variable] for variable in found}
        for line, head in self._interface.heads.items():
            first = int(self.state[head.member.name])
            found[line] = found[line][first:] + found[line][:first]
        return found

    def run(self, piece: Dataset) -> tuple[NDArray[np.void], NDArray[np.uint16]]:
        """NAME_output and the flags of each step. The state carries on from the last call."""
        rows, clipped = encode(self._spec, self._interface, piece)
        outputs, flags = self.run_rows(rows)
        return outputs, flags | clipped

    def run_rows(self, rows: NDArray[np.void]) -> tuple[NDArray[np.void], NDArray[np.uint16]]:
        outputs, flags = np.zeros(len(rows), self._output_dtype), np.zeros(len(rows), FLAGS_DTYPE)
        self._library.qsmithRun(*map(self._pointer, (self._state, rows, outputs, flags)), len(rows))
        flags[:1] |= self._pending
        self._pending = 0
        return outputs, flags

    @property
    def state(self) -> np.void:
        """NAME_state. Writing to its members changes it."""
        members = _members(self._interface.states)
        if not members:
            return np.void(b"")
        row: np.void = np.frombuffer(self._state.data, struct_dtype(members), 1)[0]
        return row

    def _pointer(self, array: NDArray[Any]) -> Any:
        return self._ffi.cast("void *", array.ctypes.data)


def run_resumed(build: Build, dataset: Dataset, saved: bytes) -> Result:
    """The first recording goes on from a saved state. The others start cold."""
    probe, parts = Probe(build.spec, build.module, build.interface), []
    own = as_own(build, saved)
    for part in dataset.recordings:
        probe.reset(None if part.start else own)
        parts.append(probe.run(dataset.cut(part.start, part.stop)))
    outputs, flags = (np.concatenate(side) for side in zip(*parts, strict=True))
    return decode(build.spec, build.interface, build.lowered.offsets, outputs, flags)


def _members(fields: tuple[Field, ...]) -> tuple[Member, ...]:
    return tuple(
        dataclasses.replace(item.member, ctype="uint64_t")
        if item.variables[0].kind is Kind.SCALED
        else item.member
        for item in fields
    )


def saved_struct(interface: Interface, saved: bytes) -> np.void:
    """Of this build's own bytes, whose first records are the members in order."""
    data = b"".join(record.data for record in records(saved))
    row: np.void = np.frombuffer(data, packed_dtype(_members(interface.saved)), 1)[0]
    return row


def worth(number: Any, unit: float) -> float:
    """The physical value of an integer, or of a mantissa and its exponent."""
    if isinstance(number, tuple):
        return math.ldexp(number[0], min(number[1], 900) - POINT) * unit
    return float(number) * unit


def held_in(variable: Variable, cell: Any) -> float:
    return decoded(cell) if variable.is_long else worth(cell, variable.unit)


def as_memory(fields: tuple[Field, ...], struct: np.void) -> Memory:
    memory = {}
    for item in fields:
        numbers = np.ravel(struct[item.member.name])
        if item.variables[0].kind is Kind.SCALED:  # the exponent is the upper half
            halves = numbers.astype("<u8").view("<i4").reshape(-1, 2).tolist()
            cells = [tuple(pair) for pair in halves]
        else:
            cells = numbers.tolist()
        for variable in item.variables:
            memory[variable], cells = cells[: variable.size], cells[variable.size :]
    return memory
