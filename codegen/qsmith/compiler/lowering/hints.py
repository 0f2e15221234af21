"""What becomes of a value later in the step, which bears on its format now."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Container, Mapping

from qsmith.compiler.analysis.guide import Ranges, coarse
from qsmith.compiler.ir import intervals
from qsmith.compiler.ir.program import Node, Op, Program, Role, Variable, users

_PAST_THE_BOUND = 1.125


def destinations(program: Program, seldom: Container[Node | Variable]) -> dict[Node, Variable]:
    """The variable that each value ends up in, if it gets there unchanged but for clamps.

    A store that is `seldom` reached counts only where there is no other.
    """
    found: dict[Node, Variable] = {}
    backward = list(program.nodes())[::-1]
    for node in [node for node in backward if node not in seldom] + backward:
        if node.op is Op.STORE and node.target.role is not Role.OUTPUT and not node.target.dtype:
            found.setdefault(node.args[0], node.target)
        elif node in found and node.op.chooses:
            for arg in node.args:
                found.setdefault(arg, found[node])
    return found


def counters(program: Program) -> set[Variable]:
    """The states that are only added up and then wrapped, for which no bit is too fine."""
    used = users(program.body)
    others = {
        node.target
        for node in program.nodes()
        if node.op is Op.LOAD
        for user in used[node]
        if user.op is not Op.SUM or any(last.op is not Op.WRAP for last in used[user])
    }
    return set(program.variables(Role.STATE)) - others


def _clipped(node: Node, used: Mapping[Node, list[Node]]) -> tuple[Node, float] | None:
    """What np.clip holds between two constants, and the larger of their magnitudes."""
    if node.op is not Op.MIN or node.args[1].op is not Op.CONST:
        return None
    inner = node.args[0]
    if inner.op is not Op.MAX or inner.args[1].op is not Op.CONST or len(used[inner]) > 1:
        return None
    size = max(node.args[1].magnitude, inner.args[1].magnitude)
    return (inner.args[0], size) if size else None


def caps(program: Program, derived: Ranges) -> dict[Node | Variable, float]:
    """Magnitudes beyond which a value only runs into a clamp, whatever its exact size.

    In `theta + gain * error`, held within bounds, a huge increment is as good as a large one.
    """
    found: dict[Node | Variable, float] = {}
    used = users(program.body)

    def size(node: Node) -> float:
        return intervals.magnitude(derived.get(node, (node.lo, node.hi)))

    def cap(node: Node, magnitude: float) -> None:
        if len(used[node]) == 1 and not node.dtype and math.isfinite(magnitude):
            found[node] = coarse(magnitude)

    loads = Counter(node.target for node in program.nodes() if node.op is Op.LOAD)
    results = {v for v in program.variables(Role.LOCAL) if loads[v] == 1}  # of a branch
    for node in reversed(list(program.nodes())):
        if node.op is Op.LIMIT and all(arg.op is Op.CONST for arg in node.args[1:]):
            cap(node.args[0], _PAST_THE_BOUND * max(map(size, node.args[1:])))
        elif (clipped := _clipped(node, used)) is not None:
            cap(clipped[0], _PAST_THE_BOUND * clipped[1])
        elif node.op is Op.SUM and node in found:
            (weight, largest), *others = sorted(node.terms, key=lambda t: -abs(t[0]) * size(t[1]))
            rest = abs(node.number) + sum(abs(w) * size(arg) for w, arg in others)
            cap(largest, (found[node] + _PAST_THE_BOUND * rest) / abs(weight))
        elif node.op is Op.LOAD and node in found and node.target in results:
            found[node.target] = found[node]
        elif node.op is Op.STORE and node.target in found:
            cap(node.args[0], found[node.target])
    return found
