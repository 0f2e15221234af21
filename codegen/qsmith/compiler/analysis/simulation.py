"""The instrumented double twin: a real program, run as data by one small machine in C."""

from __future__ import annotations

import contextvars
import functools
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import joblib
import numpy as np
from numpy.typing import NDArray

from qsmith.compiler.analysis.dependence import downstream
from qsmith.compiler.analysis.feedback import state_dependent
from qsmith.compiler.analysis.grids import grid_steps
from qsmith.compiler.ir.decisions import UNDECIDED, decision_slots
from qsmith.compiler.ir.operations import OPERATIONS
from qsmith.compiler.ir.program import (
    Block,
    Kind,
    Node,
    Number,
    Op,
    Program,
    Role,
    Variable,
    repeats,
)
from qsmith.language.curves import Curve, Reduction
from qsmith.language.dataset import Dataset
from qsmith.language.declarations import Spec
from qsmith.language.flags import Flag
from qsmith.language.reference import Reference
from qsmith.language.samples import quantise
from qsmith.language.signal import Floats
from qsmith.templating import render

# Builds C files on this computer, and gives cffi's FFI and library for the declarations.
Loader = Callable[[Mapping[str, str], str], tuple[Any, Any]]

Item = TypeVar("Item")
Result = TypeVar("Result")

MEASURES = 5
_MOST_THREADS = 8  # beyond which Python's share of the work sets the pace
# Compiling a step takes as long as interpreting the first number of operations, and the second for
# each of its instructions. The results are the same either way.
_COMPILING, _COMPILING_ONE = 8e7, 4e5
_BUILDING = threading.Lock()  # the interpreter takes seconds to compile, so one thread does it
_NATIVE_STEP = "void twin_step(void *machine, int64_t step);"
# The machine's own instructions, and then one for each operation that says how it is done there.
_COMPUTED = {name: op.twin for name, op in OPERATIONS.items() if op.twin}
_OPERATIONS = ["JUMP", "IF", "BREAK", "NEXT", "FOR", "INDEX", "LOAD", "STORE", "SUM", "PAIR"]
_OPERATIONS += _COMPUTED


def _loaded(load: Loader, template: str, declarations: str, code: object = None) -> tuple[Any, Any]:
    source = render(
        template,
        operations=_OPERATIONS,
        computed=_COMPUTED,
        undecided=UNDECIDED,
        reductions=Reduction,
        flags=Flag,
        code=code,
    )
    return load({"machine.h": render("twin/machine.h"), "machine.c": source}, declarations)


@functools.cache
def _machine(load: Loader) -> tuple[Any, Any]:
    return _loaded(load, "twin/machine.c.j2", render("twin/machine.h"))


def _structure(ffi: Any, ctype: str, fields: Mapping[str, Any]) -> Any:
    """The arrays among `fields` have to outlive it."""
    values = {
        name: ffi.cast("void *", ffi.from_buffer(value)) if isinstance(value, np.ndarray) else value
        for name, value in fields.items()
    }
    return ffi.new(f"{ctype} *", values)


def side_by_side(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """A map on every core, for work that is mostly runs of a twin, which hold no lock."""
    contexts = [contextvars.copy_context() for _ in items]  # with NumPy's errors to ignore
    with ThreadPoolExecutor(min(joblib.cpu_count(), _MOST_THREADS)) as threads:
        return list(threads.map(lambda context, x: context.run(function, x), contexts, items))


def _bits(constant: Number) -> int:
    return constant % 2**64 if isinstance(constant, int) else 0


class Margin(NamedTuple):
    """A decision on values up to `size` is a tie within `width`; on larger ones, in proportion."""

    width: float
    size: float = np.inf
    is_undithered: bool = False  # it is made directly on inputs, or on exact values


@dataclass(frozen=True)
class Following:
    """Another run's decisions, to be taken over wherever they are within a margin of a tie."""

    decisions: NDArray[np.int32]
    margins: Mapping[int, Margin]


@dataclass(frozen=True)
class Recording:
    inputs: Floats  # a row of counts and validities for each step
    memory: Floats  # to start from

    def __len__(self) -> int:
        return len(self.inputs)


class Twin:
    def __init__(self, spec: Spec, program: Program, load: Loader) -> None:
        self.spec, self.program, self._load = spec, program, load
        self.nodes: dict[Node, int] = {}
        self.starts, self.slots = decision_slots(program)
        self.sites = {site: i for i, site in enumerate(self.starts)}
        self._decisions: dict[Node, tuple[int, int]] = {}  # each one's site and first slot
        all_sites, all_slots = len(self.sites), self.slots
        keys: list[Node | Variable] = [*program.variables(), *program.nodes()]
        ones = dict.fromkeys(keys, 1.0)
        whole, evolving = grid_steps(program, ones, from_inputs=True), state_dependent(program)
        varying = downstream(program, lambda n: n.op is Op.LOAD and n.target.role is not Role.LOCAL)
        for node, times in repeats(program.body):
            is_exact = node.op is not Op.LESS or all(
                arg in whole or arg.op is Op.CONST for arg in node.args
            )
            is_own = node.free and not is_exact and not evolving.isdisjoint(node.args)
            is_fixed = node.site is None and varying.isdisjoint(node.args)  # as a loop's end is
            if node.op.decides and (is_own or is_fixed):
                self._decisions[node] = -1, 0  # a dithered copy makes its own choice
            elif node.op.decides and node.site is None:
                self._decisions[node] = all_sites, all_slots
                all_sites, all_slots = all_sites + 1, all_slots + times
            elif node.site is not None:
                self._decisions[node] = self.sites[node.site], self.starts[node.site]
        roles = (Role.INPUT, Role.OUTPUT, Role.STATE, Role.LOCAL, Role.TABLE)
        self.variables = {role: program.variables(role) for role in roles}
        self.sizes = {role: sum(v.size for v in self.variables[role]) for role in roles}
        inputs = self.variables[Role.INPUT]
        integers = {name for name, signal in spec.inputs.items() if signal.dtype is not None}
        self.is_count = np.repeat(
            [v.kind is Kind.REAL and v.name not in integers for v in inputs],
            [v.size for v in inputs],
        )
        self._addresses: dict[Variable, int] = {}
        memory: list[Any] = []
        for variable in (v for role in roles for v in self.variables[role]):
            self._addresses[variable] = len(memory)
            memory += variable.initial or [0.0] * variable.size
        self._code: list[list[int]] = []
        self._terms: list[tuple[int, float]] = []
        self._curves: dict[Curve, int] = {}
        self._curve_numbers: list[float] = []
        self._divisors = {node.args[0] for node in program.nodes() if node.op is Op.RECIPROCAL}
        self._assemble(program.body)
        self.works = {n: times * (len(n.args) + 2) for n, times in repeats(program.body)}
        self.work = sum(self.works.values())
        self._interpreted, self._native = 0.0, None
        self._fields = {
            "code": np.array(self._code, np.int32),
            "length": len(self._code),
            "nodes": len(self.nodes),
            "longest_tape": self.work,
            "constants": np.array([node.value for node in self.nodes], float),
            "bits": np.array([_bits(node.value) for node in self.nodes], np.uint64),
            "term_nodes": np.array([node for node, _ in self._terms], np.int32),
            "term_weights": np.array([weight for _, weight in self._terms], float),
            "curves": np.array(self._curve_numbers, float),
            "memory": np.array(memory, float),
            "inputs": self.sizes[Role.INPUT],
            "outputs": self.sizes[Role.OUTPUT],
            "states": self.sizes[Role.STATE],
            "cells": len(memory),
            "sites": len(self.sites),
            "slots": self.slots,
            "all_sites": all_sites,
            "all_slots": all_slots,
        }

    def _number(self, node: Node | None) -> int:
        return -1 if node is None else self.nodes.setdefault(node, len(self.nodes))

    def _add(self, op: str, node: Node, *operands: int) -> list[int]:
        self._code.append([_OPERATIONS.index(op), self._number(node), *operands, 0, 0, 0, 0][:6])
        return self._code[-1]

    def _place_of(self, curve: Curve) -> int:
        """Where its numbers start, in the order that the machine reads them."""
        if curve not in self._curves:
            self._curves[curve], pieces = len(self._curve_numbers), curve.table.precise
            self._curve_numbers += [curve.lo, curve.hi, curve.lag, pieces.first, pieces.width]
            self._curve_numbers += [len(pieces), pieces.degree, *pieces.coefficients.flat]
        return self._curves[curve]

    def _assemble(self, block: Block) -> list[list[int]]:
        """Gives the breaks, whose destination only the enclosing loop knows."""
        breaks = []
        for node in block:
            args = [self._number(arg) for arg in node.args]
            if node.op is Op.IF:
                test = self._add("IF", node, args[0])
                self._assemble(node.blocks[0])
                jump = self._add("JUMP", node)
                test[3] = len(self._code)
                self._assemble(node.blocks[1])
                jump[3] = len(self._code)
            elif node.op is Op.FOR:
                self._add("FOR", node.loop_counter)
                top = len(self._code)
                exits = self._assemble(node.blocks[0])
                self._add("NEXT", node.loop_counter, int(node.hi) + 1, top)
                for instruction in exits:
                    instruction[3] = len(self._code)
            elif node.op is Op.BREAK:
                breaks.append(self._add("BREAK", node, args[0]))
            elif node.variable:
                place = self._addresses[node.target], self._number(node.index), node.target.size
                self._add(node.op.name, node, *place, *args[:1])
            elif node.op is Op.SUM and node.kind is Kind.INTEGER and len(args) <= 2:
                first, second, *_ = *node.weights, 0
                self._add("INDEX", node, args[0], args[-1], int(first), int(second))
            elif node.op is Op.SUM:
                ends = len(self._terms), len(self._terms) + len(args)
                if len(args) == 2 and node not in self._divisors:
                    self._add("PAIR", node, *ends, *args)
                else:
                    self._add("SUM", node, *ends, node in self._divisors)
                self._terms += zip(args, node.weights, strict=True)
            elif node.dtype and node.op is not Op.SELECT:
                width = node.dtype.bits * (-1 if node.dtype.is_signed else 1)
                self._add(node.op.name, node, args[0], args[-1], 0, width)
            elif node.op.decides:
                self._add(node.op.name, node, args[0], args[-1], *self._decisions[node])
            elif node.op is Op.LIMIT:
                self._add("LIMIT", node, *args, int(node.flag))
            elif node.op is Op.CURVE:
                self._add("CURVE", node, args[0], self._place_of(node.curve), node.curve.reduction)
            elif node.op is not Op.RAISE:
                self._add(node.op.name, node, *args)
        return breaks

    def _first_memory(self, start: Dataset | None) -> Floats:
        memory = np.array(self._fields["memory"])
        if start:
            reference = Reference(self.spec)
            reference.reset(start)
            for v in (v for v in self.variables[Role.STATE] if v in self.program.started):
                values = np.ravel(reference.slots[v.name])[v.element : v.element + v.size]
                memory[self._addresses[v] : self._addresses[v] + v.size] = values
        return memory

    def recordings(self, dataset: Dataset) -> list[Recording]:
        columns = []
        for variable in self.variables[Role.INPUT]:
            given = quantise(self.spec.inputs[variable.name], dataset.values[variable.name])
            valid = np.ones(given.counts.shape) if given.valid is None else given.valid
            column = valid if variable.kind is Kind.BOOL else given.clamped
            columns.append(column.reshape(dataset.steps, -1))
        inputs, memory = (
            np.ascontiguousarray(np.hstack(columns), float),
            self._first_memory(dataset.start),
        )
        return [Recording(inputs[part], memory) for part in dataset.recordings]

    def afresh(self, inputs: Floats) -> Recording:
        return Recording(inputs, self._first_memory(None))

    def first_states(self, recording: Recording) -> Floats:
        first = self.sizes[Role.INPUT] + self.sizes[Role.OUTPUT]
        return recording.memory[first : first + self.sizes[Role.STATE]]

    def by_site(self, numbers: Mapping[int, Any]) -> Floats:
        return np.array([numbers[site] for site in self.sites], float)

    def run(self, recording: Recording, following: Following | None = None, **parts: Any) -> Floats:
        """The outputs of one recording, laid flat. `parts` are the optional ones of a job."""
        inputs = recording.inputs
        outputs = np.empty((len(inputs), self.sizes[Role.OUTPUT]))
        fields = {"steps": len(inputs), "inputs": np.ascontiguousarray(inputs), "outputs": outputs}
        if following is not None and self.slots:
            fields["follow"] = np.ascontiguousarray(following.decisions)
            fields["margins"] = self.by_site(following.margins)
        is_measuring = not parts.keys().isdisjoint(("lowest", "per_usual"))
        self._hasten(len(inputs) * (parts.get("copies", 0) + (not is_measuring)))
        with _BUILDING:
            ffi, library = _machine(self._load)
        program = _structure(ffi, "program", self._fields | {"memory": recording.memory})
        if not library.twin_run(program, _structure(ffi, "job", fields | parts)):
            raise MemoryError
        return outputs

    def _hasten(self, steps: int) -> None:
        """Compile the instructions, once interpreting them has taken about as long as that does."""
        self._interpreted += steps * self.work
        if self._native or self._interpreted < _COMPILING + _COMPILING_ONE * len(self._code):
            return
        self._interpreted = -np.inf  # other threads go on interpreting meanwhile
        terms = [(t, node) for t, (node, _) in enumerate(self._terms)]
        named = ((_OPERATIONS[x[0]], x) for x in self._code)
        code = [(op, x, terms[x[2] : x[3]] if op == "SUM" else None) for op, x in named]
        ffi, self._native = _loaded(self._load, "twin/step.c.j2", _NATIVE_STEP, code)
        self._fields["native_step"] = ffi.cast("void *", self._native.twin_step)

    def slopes(self, recording: Recording, target: Floats) -> tuple[Floats, Floats]:
        """How a weighted sum of the last outputs and states moves with each step's inputs, and
        with the states that each step starts from."""
        inputs, states = self.sizes[Role.INPUT], self.sizes[Role.STATE]
        found = np.empty((len(recording), inputs + states))
        self.run(recording, states=np.empty((len(found), states)), target=target, slopes=found)
        return found[:, :inputs], found[:, inputs:]

    def columns(self, role: Role) -> dict[Variable, slice]:
        """Where each variable is, in a row of all those with its role."""
        first = self._addresses[self.variables[role][0]] if self.variables[role] else 0
        starts = {v: self._addresses[v] - first for v in self.variables[role]}
        return {v: slice(start, start + v.size) for v, start in starts.items()}

    def split(self, role: Role, flat: Floats) -> dict[str, Floats]:
        """Columns of outputs or states as the user's arrays. Elements that are unused are NaN."""
        arrays: dict[str, Floats] = {}
        for v, columns in self.columns(role).items():
            array = arrays.setdefault(v.name, np.full((len(flat), int(np.prod(v.shape))), np.nan))
            array[:, v.element : v.element + v.size] = flat[:, columns]
        shapes = {v.name: v.shape for v in self.variables[role]}
        return {name: array.reshape(len(flat), *shapes[name]) for name, array in arrays.items()}
