"""Find parts of a step that do the same work on states which the data do not move.

Each axis of a Kalman filter has a covariance of its own, and often they are all alike. This is
value numbering, part by part. It works on real and on integer programs.
"""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

from qsmith.compiler.analysis.feedback import Key, reached
from qsmith.compiler.ir.guards import flag_guards
from qsmith.compiler.ir.program import Block, Kind, Node, Op, Program, Role, Variable, walk

Arms = tuple[tuple[Node, int], ...]  # the branches around a statement, and its arm of each


class Repeat(NamedTuple):
    """Each tuple has one entry for each part. Statements are in the order of the first part."""

    statements: list[tuple[Node, ...]]
    states: list[tuple[Variable, ...]]
    givens: list[tuple[Node, ...]]  # what they take from the rest of the step
    ahead: set[Node]  # the statements that make those, none of which needs a state


def repeats_in(program: Program) -> list[Repeat]:
    if len(program.variables(Role.STATE)) < 2:
        return []
    arms, names = dict(_arms(program.body)), dict[Hashable, int]()
    own = _following_undriven_states(arms)
    guarded = flag_guards(program.body) if own else {}
    alike: dict[Hashable, list[_Part]] = {}
    for nodes in _apart(own, arms):
        part = _Part(nodes, arms, names)
        if guarded.keys().isdisjoint(nodes) and _ahead(part.givens, arms) is not None:
            alike.setdefault(part.accesses, []).append(part)
    return [_joined(parts, arms) for parts in alike.values() if len(parts) > 1]


def _arms(block: Block, around: Arms = ()) -> Iterator[tuple[Node, Arms]]:
    for node in block:
        yield node, around
        for i, inner in enumerate(node.blocks):
            yield from _arms(inner, (*around, (node, i)))


def _sources(node: Node, arms: Mapping[Node, Arms]) -> list[Key]:
    """Its arguments, the conditions under which it runs, and the variable that it touches."""
    tests = (test for outer, _ in arms[node] for test in outer.args)
    return [*node.args, *tests, *filter(None, [node.variable])]


def _spread(found: set[Key], nodes: Sequence[Node], arms: Mapping[Node, Arms]) -> set[Key]:
    size = -1
    while size != (size := len(found)):
        for node in nodes:
            if node in found or not found.isdisjoint(_sources(node, arms)):
                found.update([node, node.target] if node.op is Op.STORE else [node])
    return found


def _following_undriven_states(arms: Mapping[Node, Arms]) -> list[Node]:
    """Whether an input is present may steer them, but not its value. Loops are left out."""
    variables = {node.target for node in arms if node.variable}
    data: set[Key] = {
        v
        for v in variables
        if (v.role is Role.INPUT and v.kind is not Kind.BOOL and not v.is_configured)
        or (v.length and v.role in (Role.STATE, Role.LOCAL))
    }
    data.update(walk(tuple(node for node in arms if node.op is Op.FOR)))
    driven = _spread(data, [node for node in arms if node.op is not Op.PRESENT], arms)
    rest = [
        node
        for node in arms
        if node not in driven and node.op not in (Op.IF, Op.DECIDED)
        if not (node.variable and node.target.role is Role.OUTPUT)
    ]
    own = _spread({v for v in variables - driven if v.role is Role.STATE}, rest, arms)
    return [node for node in rest if node in own]


def _apart(own: list[Node], arms: Mapping[Node, Arms]) -> Iterator[list[Node]]:
    """Groups of statements between which nothing passes."""
    left, links = dict.fromkeys(own), dict[Key, list[Key]]()
    for node in own:
        for source in _sources(node, arms):
            if source in left or _is_written(source):
                links.setdefault(node, []).append(source)
                links.setdefault(source, []).append(node)
    while left:
        joined = reached(links, {next(iter(left))})
        yield [node for node in left if node in joined]
        left = {node: None for node in left if node not in joined}


def _is_written(key: Key) -> bool:
    return isinstance(key, Variable) and key.role in (Role.STATE, Role.LOCAL)


def _ahead(givens: Sequence[Node], arms: Mapping[Node, Arms]) -> set[Node] | None:
    """The statements that make some values, if they can all run before any other."""
    found, pending = set[Node](), list(givens)
    while pending:
        if (node := pending.pop()).op is Op.CONST or node in found:
            continue
        if arms[node] or (node.variable and _is_written(node.target)):
            return None
        found.add(node)
        pending += node.args
    return found


def _format(item: Node | Variable) -> Hashable:
    return item.kind, item.lo, item.hi, item.slack, item.dtype, item.is_long


class _Part:
    """Gives each statement a number that the same work in another part also gets."""

    def __init__(
        self, nodes: list[Node], arms: Mapping[Node, Arms], names: dict[Hashable, int]
    ) -> None:
        self.givens: list[Node] = []
        self.variables: list[Variable] = []
        self.numbers: dict[Node, int] = {}
        stores, seen = Counter[Key | None](), Counter[Hashable]()
        for node in nodes:
            where = tuple((self._name(outer.args[0]), arm) for outer, arm in arms[node])
            own = node.op, node.value, node.weights, node.flag, node.curve, _format(node)
            operands = tuple(map(self._name, node.args)), node.variable and self._name(node.target)
            work = own, operands, where, stores[node.variable]
            self.numbers[node] = names.setdefault((work, seen[work]), len(names))
            seen[work] += 1
            if node.op is Op.STORE:
                stores[node.target] += 1
        self.accesses = tuple(number for node, number in self.numbers.items() if node.variable)

    def _name(self, key: Key) -> Hashable:
        if isinstance(key, Variable):
            self.variables += [key] * (_is_written(key) and key not in self.variables)
            is_own = key in self.variables
            return (
                (self.variables.index(key), key.role, key.initial, _format(key)) if is_own else key
            )
        if key in self.numbers or key.op is Op.CONST:
            return self.numbers.get(key, (key.kind, key.value))
        self.givens += [key] * (key not in self.givens)
        return "given", self.givens.index(key), _format(key)


def _joined(parts: list[_Part], arms: Mapping[Node, Arms]) -> Repeat:
    numbered = [{number: node for node, number in part.numbers.items()} for part in parts]
    shared = [number for number in numbered[0] if all(number in nodes for nodes in numbered)]
    statements = [tuple(nodes[number] for nodes in numbered) for number in shared]
    used = {source for first, *_ in statements for source in _sources(first, arms)}
    givens = [x for x in zip(*(part.givens for part in parts), strict=False) if x[0] in used]
    variables = zip(*(part.variables for part in parts), strict=True)
    states = [found for found in variables if found[0].role is Role.STATE]
    return Repeat(statements, states, givens, _ahead([*itertools.chain(*givens)], arms) or set())
