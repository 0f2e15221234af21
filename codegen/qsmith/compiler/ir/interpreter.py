"""Run an integer program in Python: the definition of the bits that the C must give."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from qsmith.compiler.ir.guards import flag_guards
from qsmith.compiler.ir.operations.paired import PAIR, paired, unpaired
from qsmith.compiler.ir.program import FAULTS, Block, Kind, Node, Op, Program, Role, Variable


class BoundsViolated(AssertionError):
    """A value left the bounds that the compiler stated for it: a fault in the compiler."""


class _GivenUp(Exception):
    """The quick step has met a fault."""


class Interpreter:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.guards, self._gives_up = flag_guards(program.body), False
        self.memory: dict[Variable, list[Any]] = {
            v: list(v.initial or [None] * v.size) for v in program.variables()
        }

    def step(
        self, inputs: Mapping[Variable, Sequence[Any]], given: Mapping[Node, Any] | None = None
    ) -> int:
        """Run one step, and give its flags. Outputs and states are left in `memory`.

        For a part of a program, `given` are the values that it takes from the rest.
        """
        for variable in self.program.ports:
            if variable.role is Role.INPUT:
                self.memory[variable] = list(inputs[variable])
        self._values: dict[Node, Any] = dict(given or {})
        self._flags = 0
        self._block(self.program.body)
        return self._flags

    def attempt(self, inputs: Mapping[Variable, Sequence[Any]]) -> int | None:
        """As `step`, for a quick step. On a fault it gives None, and changes no state."""
        before, self._gives_up = {v: list(cells) for v, cells in self.memory.items()}, True
        with contextlib.suppress(_GivenUp):
            if not (flags := self.step(inputs)) & FAULTS:
                return flags
        self.memory |= before
        return None

    def _value(self, node: Node) -> Any:
        return node.value if node.op is Op.CONST else self._values[node]

    def _block(self, block: Block) -> bool:
        """False if the loop that this is the body of is to be left."""
        faulty, finished = [], True
        for node in block:
            args = [self._value(arg) for arg in node.args]
            if node.flag and node.op.fault and node.op.fault(*args):
                if self._gives_up and node.flag & FAULTS and node not in self.guards:
                    raise _GivenUp
                faulty.append(node)
            if node.op is Op.BREAK and args[0]:
                finished = False
                break
            self._run(node, args)
        for fault in faulty:
            cases = self.guards.get(fault, [[]])
            if any(all(self._values.get(c) == wanted for c, wanted in case) for case in cases):
                self._flags |= fault.flag
        return finished

    def _run(self, node: Node, args: list[Any]) -> None:
        if node.op is Op.IF:
            self._block(node.blocks[0 if np.all(args[0]) else 1])
        elif node.op is Op.FOR:
            for index in range(int(node.hi) + 1):
                self._values[node.loop_counter] = index
                if not self._block(node.blocks[0]):
                    break
        elif node.op is Op.STORE and node.value == PAIR:
            self.memory[node.target][args[1] : args[1] + PAIR] = unpaired(args[0])
        elif node.op is Op.STORE:
            self.memory[node.target][args[1] if node.index else 0] = args[0]
        elif node.kind is not Kind.NONE:
            if node.op is Op.LOAD and node.value == PAIR:
                result = paired(*self.memory[node.target][args[0] : args[0] + PAIR])
            elif node.op is Op.LOAD:
                result = self.memory[node.target][args[0] if args else 0]
            else:
                result = node.op.value(node.own, *args)
            if (
                node.kind is Kind.INTEGER
                and isinstance(result, int)
                and not node.lo <= result <= node.hi
            ):
                raise BoundsViolated(f"{node.source}: {result} is outside the bounds of {node}")
            self._values[node] = result
