"""Search for the input that makes a linear estimator's error largest, to test its proved bound.

The error at the last step is linear in the states at each earlier one. So, step by step, many
inputs are tried at once, and the one whose roundings push furthest the same way is kept.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from qsmith.compiler.analysis.error_bounds import Comparison, LinearView
from qsmith.compiler.analysis.forms import Origin, Symbol, matrix
from qsmith.compiler.analysis.linear import Row
from qsmith.compiler.analysis.response import Response, dense
from qsmith.compiler.backend.build import Build
from qsmith.compiler.ir.interpreter import Interpreter
from qsmith.compiler.ir.program import Kind, Node, Op, Program, Role, Variable, walk
from qsmith.language.dataset import Dataset
from qsmith.language.signal import Floats, element_name

MAX_PROVOKED = 8  # output elements
_TRIES, _FOLLOW_UPS = 128, 8
_LONGEST = 40_000
_SEARCHED_WORK = 60_000  # statements; before the steps that this allows, only signs are chosen
_MOST_WEIGHTS = 1 << 23


def worst_cases(build: Build) -> Iterator[Dataset]:
    view = LinearView(build.written)
    if not view.is_complete or build.margins:
        return
    comparison = Comparison(view, build.lowered.program, build.lowered.offsets)
    ports = dict(zip(build.written.ports, build.lowered.program.ports, strict=True))
    for (output, i), row in list(comparison.errors.items())[:MAX_PROVOKED]:
        values = _Adversary(build, comparison, row, (ports[output], i)).run()
        yield Dataset(
            f"worst case for {element_name(output.name, output.shape, output.element + i)}", values
        )


def _behind_outputs(program: Program) -> Program:
    """The program without what only raises flags, which need not be linear."""
    needed, read, size = set[Node](), set(program.variables(Role.OUTPUT)), -1
    while size < len(needed):
        size = len(needed)
        for node in reversed(list(program.nodes())):
            inside = (inner for block in node.blocks for inner in walk(block))
            is_written = node.op is Op.STORE and node.target in read
            if is_written or node in needed or not needed.isdisjoint(inside):
                needed |= {node, *node.args, *(n for block in node.blocks for n in walk(block))}
                read |= {node.target} if node.op is Op.LOAD else set()

    return dataclasses.replace(program, body=tuple(n for n in program.body if n in needed))


class _Adversary:
    def __init__(
        self, build: Build, comparison: Comparison, row: Row, output: tuple[Variable, int]
    ) -> None:
        self.signals, self.output, system = build.spec.inputs, output, comparison.system
        self.interpreter = Interpreter(_behind_outputs(build.lowered.program))
        self.random = np.random.default_rng(0)
        inputs = [
            Symbol(Origin.INPUT, n, i) for n, s in self.signals.items() for i in range(s.size)
        ]
        insets = [
            np.repeat(s.rails == "missing", s.size) & ~s.constant.ravel()
            for s in self.signals.values()
        ]
        self.lo = np.concatenate(
            [s.count_lo.ravel() for s in self.signals.values()]
        ) + np.concatenate(insets)
        self.hi = np.concatenate(
            [s.count_hi.ravel() for s in self.signals.values()]
        ) - np.concatenate(insets)
        low, high = system.extremes([row])[0]
        self.sign = 1 if high >= -low else -1
        states = system.behind([row])[0]
        self.states = [(j, s) for j, s in enumerate(states) if s.owner in self.interpreter.memory]
        is_ideal = np.array([s.owner not in self.interpreter.memory for s in states])
        B = dense(matrix([system.updates[state][1] for state in states], inputs))
        # Row k of each: the effect on the error k steps after the next one.
        self.effects = _effects(system.transition(states), matrix([row[1]], states))
        self.of_inputs = self.effects @ B
        self.of_ideal = (self.effects * is_ideal) @ B
        self.direct = dense(matrix([row[1]], inputs))[0]
        ideal_output = next(
            iter(r for c, r in comparison.written.linear.items() if comparison.errors.get(c) is row)
        )
        self.direct_ideal = -dense(matrix([ideal_output[1]], inputs))[0]

    def run(self) -> dict[str, Floats]:
        statements = sum(1 for _ in self.interpreter.program.nodes())
        has_buffer = any(v.length for v in self.interpreter.program.variables(Role.STATE))
        takes_arrays = all(
            node.kind is not Kind.SCALED and node.op.takes_arrays
            for node in self.interpreter.program.nodes()
        )
        searched = 0 if has_buffer or not takes_arrays else _SEARCHED_WORK // statements
        slopes = np.vstack([self.of_inputs[::-1], self.direct]) * self.sign
        counts = np.where(slopes > 0, self.hi, self.lo)
        for step in range(len(counts) if searched else 0):
            ahead = len(counts) - 2 - step
            if ahead < searched:
                counts[step] = self._best(counts[step], ahead)
            self._step(counts[step].tolist())
        parts = np.split(
            counts, np.cumsum([signal.size for signal in self.signals.values()])[:-1], axis=1
        )
        return {
            n: s.values(part.reshape(-1, *s.shape))
            for (n, s), part in zip(self.signals.items(), parts, strict=True)
        }

    def _step(self, counts: list[int] | list[NDArray[np.int64]]) -> None:
        remaining = iter(counts)
        by_name = {
            name: [next(remaining) for _ in range(s.size)] for name, s in self.signals.items()
        }
        ports = self.interpreter.program.variables(Role.INPUT)
        self.interpreter.step(
            {v: [True] * v.size if v.kind is Kind.BOOL else by_name[v.name] for v in ports}
        )

    def _best(self, favoured: NDArray[np.int64], ahead: int) -> NDArray[np.int64]:
        """Most tries stay near the rail that the rounded coefficients favour."""
        reach = (self.hi - self.lo) >> self.random.integers(0, 8, (_TRIES, 1))
        inward = self.random.integers(0, reach + 1)
        tries = np.where(favoured == self.hi, self.hi - inward, self.lo + inward)
        saved = {variable: list(cells) for variable, cells in self.interpreter.memory.items()}
        inputs = [tries[:, None]]
        if ahead >= 0:  # a state's own rounding comes a step later, whatever the input then
            inputs.append(tries[None, :_FOLLOW_UPS])
        for counts in inputs:
            self._step(list(np.moveaxis(counts, -1, 0)))
        memory, self.interpreter.memory = self.interpreter.memory, saved
        scores = inputs[0] @ (self.of_ideal[ahead] if ahead >= 0 else self.direct_ideal)
        if ahead <= 0:
            scores = scores + self.output[0].unit * memory[self.output[0]][self.output[1]]
        for j, state in self.states if ahead > 0 else ():
            assert isinstance(state.owner, Variable)
            scores = scores + self.effects[ahead - 1, j] * memory[state.owner][state.element]
        best: NDArray[np.int64] = tries[np.argmax(self.sign * scores.mean(1))]
        return best


def _effects(A: object, C: object) -> Floats:
    """C·Aᵏ for each k, until little is left."""
    size = dense(C).shape[1]
    if not size:
        return np.zeros((1, 0))
    longest, blocks = min(_LONGEST, _MOST_WEIGHTS // size), []
    for block in Response(A, scipy.sparse.eye_array(size, format="csr"), C):
        blocks.append(block[0])
        if sum(map(len, blocks)) >= longest:
            break
    effects = np.vstack(blocks)[:longest]
    done = (np.cumsum(abs(effects), axis=0) >= 0.999 * abs(effects).sum(0)).all(1)
    return effects[: int(done.argmax()) + 2]
