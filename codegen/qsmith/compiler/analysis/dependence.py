"""What depends on what, in this step or a later one, judged by a program's structure alone."""

from __future__ import annotations

from collections.abc import Callable

from qsmith.compiler.ir.program import Node, Op, Program, Role, Variable, unclamped
from qsmith.compiler.passes.simplify import is_count


def downstream(program: Program, is_source: Callable[[Node], bool]) -> set[Node | Variable]:
    """The sources, and all the values and variables that they reach."""
    found: set[Node | Variable] = {node for node in program.nodes() if is_source(node)}
    size = -1
    while size != (size := len(found)):
        for node in program.nodes():
            if not found.isdisjoint(node.args) or (node.op is Op.LOAD and node.target in found):
                found.update([node, node.target] if node.op is Op.STORE else [node])
    return found


def multiplicative(program: Program) -> set[Node | Variable]:
    """All that depends on a product of signals, a quotient or a curve, so is surely not linear."""

    def is_source(node: Node) -> bool:
        is_table = any(arg.variable and arg.target.role is Role.TABLE for arg in node.args)
        return node.op.is_curved or (node.op is Op.MUL and not is_table)

    return downstream(program, is_source)


def is_nonlinear(program: Program) -> bool:
    """Whether what the inputs leave in a state meets a curve, or a factor that they also move."""
    driven = downstream(program, is_count)
    states = driven.intersection(program.variables(Role.STATE))
    kept = downstream(program, lambda node: node.op is Op.LOAD and node.target in states)
    bending = (node for node in program.nodes() if node.op is Op.MUL or node.op.is_curved)
    return any(node in kept and driven.issuperset(node.args) for node in bending)


def dividing_states(program: Program) -> list[Variable]:
    """The states that are divided by, and that take a quotient in turn, as a covariance does."""
    divided = downstream(program, lambda node: node.op is Op.RECIPROCAL)
    divisors = {node.args[0] for node in program.nodes() if node.op is Op.RECIPROCAL}
    upstream: set[Node | Variable] = set(divisors)
    size = -1
    while size != (size := len(upstream)):
        for node in reversed(list(program.nodes())):
            if node in upstream or (node.op is Op.STORE and node.target in upstream):
                upstream.update([*node.args, node.target] if node.op is Op.LOAD else node.args)
    return [v for v in program.variables(Role.STATE) if v in divided and v in upstream]


def pushed_both_ways(program: Program) -> set[Variable]:
    """The states to which a signed input is simply added, as a current is to a charge, and those
    that go round, as an angle does."""
    pushed = {n for n in program.nodes() if is_count(n) and n.lo < 0 < n.hi}
    pushed |= {n for n in program.nodes() if n.op in (Op.FLOOR, Op.WRAP)}
    for node in program.nodes():
        if node.op in (Op.SUM, Op.LIMIT) and not pushed.isdisjoint(node.args):
            pushed.add(node)
    return {n.target for n in program.nodes() if n.op is Op.STORE and n.args[0] in pushed}


def following_inputs(program: Program) -> set[Variable]:
    """The states that are taken from an input, or that fade at a constant rate, as averages do."""
    plain = {n for n in program.nodes() if is_count(n)}  # inputs, with nothing but sums done
    found: set[Variable] = set()
    for node in program.nodes():
        if (node.op is Op.SUM or node.op.keeps_grid) and not plain.isdisjoint(node.args):
            plain.add(node)
            signs = {weight > 0 for weight, x in node.terms if x in plain}
            found |= {x.target for w, x in node.terms if x.variable and (w < 0) in signs}
        elif node.op is Op.STORE:
            terms = unclamped(node.args[0]).terms
            found |= {node.target for w, x in terms if x.variable is node.target and abs(w) < 1}
    return found
