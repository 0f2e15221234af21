"""Copy a finished program as it stands, changing some statements.

A builder would work out each value's bounds afresh, and so lose those that lowering has set.
"""

from __future__ import annotations

import dataclasses
from typing import Any

from qsmith.compiler.ir import intervals
from qsmith.compiler.ir.entry_points import REFRESH, EntryPoint
from qsmith.compiler.ir.program import Block, Kind, Node, Op, Program, Variable
from qsmith.language.source import Source

Origins = dict[Node, Node]  # of each statement of a copy, the one that it stands for


class Copier:
    """Subclasses override `statement`."""

    def __init__(self, origins: Origins) -> None:
        """`origins` gains the copies, each leading back to the first program of all."""
        self.origins = origins
        self.new: dict[Node, Node] = {}
        self.in_hand: dict[Node, Node] = {}  # statements whose values need no copy made
        self._statements: list[Node] = []

    def block(self, block: Block) -> Block:
        outer, self._statements = self._statements, []
        for node in block:
            if (copy := self.in_hand.get(node) or self.statement(node)) is not None:
                self.new[node] = copy
                self.origins.setdefault(copy, self.origins.get(node, node))
        made, self._statements = self._statements, outer
        return tuple(made)

    def statement(self, node: Node) -> Node | None:
        """Emit what is to stand for a statement, and give its value."""
        return self.emit(self.copy(node))

    def emit(self, node: Node) -> Node:
        self._statements.append(node)
        return node

    def get(self, node: Node) -> Node:
        """Constants and loop counters are shared with the original."""
        return self.new.get(node, node)

    def variable(self, variable: Variable) -> Variable:
        """Variables are shared with the original, unless a subclass has its own."""
        return variable

    def copy(self, node: Node, **changes: Any) -> Node:
        fields: dict[str, Any] = {"args": tuple(map(self.get, node.args))} | changes
        if node.variable:
            fields.setdefault("variable", self.variable(node.variable))
        if "blocks" not in changes:
            fields["blocks"] = tuple(map(self.block, node.blocks))
        return dataclasses.replace(node, **fields)


def constant(value: float) -> Node:
    kind = Kind.INTEGER if isinstance(value, int) else Kind.REAL
    return Node(Op.CONST, kind, value=value, lo=value, hi=value)


def integer_sum(terms: list[tuple[int, Node]], offset: int, source: Source) -> Node:
    lo, hi = intervals.weighted(((w, (x.lo, x.hi)) for w, x in terms), offset)
    weights, args = zip(*terms, strict=True)
    return Node(Op.SUM, Kind.INTEGER, args, source, offset, weights, lo=int(lo), hi=int(hi))


def load(variable: Variable, index: Node | None, source: Source, like: Node | None = None) -> Node:
    """With the bounds of `like`, if that is the value that it finds."""
    ends, args = like or variable, (index,) if index else ()
    lo, hi = (0, 1) if variable.kind is Kind.BOOL else (ends.lo, ends.hi)
    fields: dict[str, Any] = {"variable": variable, "lo": lo, "hi": hi, "slack": ends.slack}
    return Node(Op.LOAD, variable.kind, args, source, dtype=variable.dtype, **fields)


def store(variable: Variable, value: Node, index: Node | None, source: Source) -> Node:
    args = (value, index) if index else (value,)
    return Node(Op.STORE, Kind.NONE, args, source, variable=variable)


def counted_loop(passes: int, source: Source) -> Node:
    """With no body yet."""
    counter = Node(Op.COUNTER, Kind.INTEGER, (), source, lo=0, hi=passes - 1)
    return Node(Op.FOR, Kind.NONE, (), source, counter=counter, lo=0, hi=passes - 1)


def refreshing(program: Program, statements: Block) -> dict[EntryPoint, Program]:
    """Its entry points, with more to be worked out when the states are set from outside."""
    earlier = program.entries[REFRESH].body if REFRESH in program.entries else ()
    return {**program.entries, REFRESH: Program((*earlier, *statements), ())}
