"""Slots in memory for the scaled numbers that outlive their registers, on an 8-bit core.

An AVR reaches 64 bytes of a stack frame directly. Left to GCC, a step with many such numbers has
a larger one, and each byte beyond that takes up to five instructions to load or to store.
"""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Container, Mapping, Sequence

from qsmith.compiler.ir.program import Block, Kind, Node, Op, Program, Role, Variable, walk

SLOTS = "slots"  # their name in the C
_ROUTINES = (Op.SCALED_ADD, Op.SCALED_MUL, Op.SCALED_RECIPROCAL, Op.SCALED_SQRT)
_FEW_ROUTINES = 10  # the numbers around so few fit the registers, or the part of a frame in reach
_MOST_OUTLIVED = 1  # routines, by a number that stays in the registers which they leave alone


def needs_slots(program: Program) -> bool:
    return sum(node.op in _ROUTINES for node in program.nodes()) > _FEW_ROUTINES


class Slots:
    """Told of each block and each statement as it is printed, it reuses a slot once it is free."""

    def __init__(self, accesses: Mapping[Variable, int]) -> None:
        self.count, self._accesses = 0, accesses
        self._held: dict[Node | Variable, int] = {}
        self._wanted: set[Node | Variable] = set()
        self._last_read: dict[Node, list[Node | Variable]] = {}  # by each statement

    def enter(
        self, block: Block, users: Mapping[Node, Sequence[Node]], inlined: Container[Node]
    ) -> None:
        """A value that is `inlined` may read its arguments as late as its own last user runs."""
        places = {inner: i for i, node in enumerate(block) for inner in walk((node,))}
        routines = (sum(x.op in _ROUTINES for x in walk((node,))) for node in block)
        before = list(itertools.accumulate(routines, initial=0))
        for i, node in reversed(list(enumerate(block))):
            last = max((places[user] for user in users[node]), default=i)
            if node in inlined:
                places[node] = last
            outlived = before[last + bool(block[last].blocks)] - before[i + 1]
            if node.kind is Kind.SCALED and outlived > _MOST_OUTLIVED:
                self._want(node, block[last])
        accesses = [node for node in places if node.variable and _is_scaled_local(node.target)]
        for local, count in Counter(node.target for node in accesses).items():
            if count == self._accesses[local]:
                self._want(local, block[max(places[x] for x in accesses if x.target is local)])

    def _want(self, value: Node | Variable, last_reader: Node) -> None:
        self._wanted.add(value)
        self._last_read.setdefault(last_reader, []).append(value)

    def passed(self, statement: Node) -> None:
        for node in self._last_read.pop(statement, ()):
            self._held.pop(node, None)

    def taken(self, value: Node | Variable) -> int | None:
        """The slot for what gets a name, or None if that is better left to the compiler."""
        if value not in self._wanted:
            return None
        if isinstance(value, Node):  # it has read its arguments by the time that it is put away
            self.passed(value)
        used = set(self._held.values())
        self._held[value] = slot = next(n for n in itertools.count() if n not in used)
        self.count = max(self.count, slot + 1)
        return slot


def _is_scaled_local(variable: Variable) -> bool:
    return variable.kind is Kind.SCALED and variable.role is Role.LOCAL and not variable.length
