"""Choose what one count of each value is worth, up to a power of two.

A scale need not be a power of two. If `velocity` counts in steps of exactly `position`'s per
sample, then adding one to the other is a shift. Each such wish is an equation between scales,
and they are granted greedily, like units in dimensional analysis.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass

from qsmith.compiler.analysis.dependence import downstream
from qsmith.compiler.analysis.grids import grid_steps, sources_on_grid
from qsmith.compiler.analysis.integrators import Integrator, integrators
from qsmith.compiler.analysis.parameters import Invariance, has_parameters
from qsmith.compiler.ir.program import Kind, Node, Op, Program, Role, Variable
from qsmith.compiler.passes.simplify import is_count, is_power_of_two, is_scaled_count
from qsmith.language.curves import Curve, Reduction

Key = Node | Variable
_LAST_RANK = 4  # of a wish that costs the step nothing if it is denied


@dataclass(frozen=True)
class Scales:
    bases: Mapping[Key, float]  # each in [1, 2)
    steps: Mapping[Key, float]  # of the values that are always whole multiples of one
    exact: Set[Key]  # those of them that must keep every bit, whatever the price
    integrators: Sequence[Integrator]


def base_of(x: float) -> float:
    """|x| without its power of two. What is within rounding of one has a base of exactly 1."""
    base = 2 * math.frexp(abs(x))[0]
    return 1.0 if min(base - 1, 2 - base) < 1e-13 else base


def choose_scales(program: Program, pinned: Mapping[Variable, float]) -> Scales:
    keys: list[Key] = [*program.variables(), *program.nodes()]
    ones = dict.fromkeys(keys, 1.0)
    # Counters, and sums of counts and a constant, stay exact only in whole numbers.
    dyadic, decided = grid_steps(program, ones, from_inputs=True), _decided_exactly(program)
    whole: set[Key] = {key for key in dyadic if isinstance(key, Node) and key.value}
    whole |= sources_on_grid(program, decided, dyadic)
    whole |= grid_steps(program, ones, from_inputs=False).keys()  # bounds among them
    equations = _Equations()
    for key in keys:
        if key in whole or (isinstance(key, Variable) and key.role is Role.INPUT):
            equations.add([(key, 1)], 1.0)
    totals = integrators(program)
    added = [key for total in totals for key in (*total.carriers, *total.shares(program))]
    wishes = list(_wishes(program, _configured(program).difference(added)))
    wishes += [(1, [(output, 1)], unit) for output, unit in pinned.items()]
    for _, powers, value in sorted(wishes, key=lambda wish: wish[0]):
        equations.add(powers, value)
    bases = {key: base_of(equations.value(key)) for key in keys}
    steps = grid_steps(program, bases, from_inputs=True)
    seeds = [*decided, *_under_roots(program), *added]
    return Scales(bases, steps, sources_on_grid(program, seeds, steps), totals)


def _configured(program: Program) -> set[Node]:
    """The sums and products for which NAME_configure can do any rescaling, at no cost to a step."""
    if not has_parameters(program):
        return set()
    invariant = Invariance(program)
    return {
        node
        for node in program.nodes()
        if (node.op is Op.SUM and node in invariant)
        or (node.op is Op.MUL and any(arg in invariant for arg in node.args))
    }


def _decided_exactly(program: Program) -> list[Key]:
    """The operands of the floors and comparisons that have no ties, what such floors give,
    and all that machine integers are made from."""
    rounded = downstream(program, lambda node: node.op is Op.FLOOR and node.free)
    return [output for output in program.variables(Role.OUTPUT) if output in rounded] + [
        arg
        for node in program.nodes()
        if node.free or node.dtype or (node.variable and node.target.dtype)
        for arg in (node.args[1:] if node.op is Op.FLOOR else node.args)
    ]


def _under_roots(program: Program) -> list[Key]:
    """A root magnifies the last bits of a small sum of squares without limit."""
    found: set[Key] = set()
    for node in reversed(list(program.nodes())):
        is_quotient = node.op is Op.MUL and any(arg.op is Op.RECIPROCAL for arg in node.args)
        passes_on = is_quotient or node.op in (Op.SUM, Op.MAX, Op.ABS)
        if node.op is Op.SQRT or (node in found and passes_on):
            found.update(node.args)
    return list(found)


def _signals(nodes: tuple[Node, ...]) -> list[Node]:
    return [node for node in nodes if node.op is not Op.CONST and node.kind is not Kind.BOOL]


def _wishes(
    program: Program, configured: Set[Node]
) -> Iterator[tuple[int, list[tuple[Key, int]], float]]:
    """A rank, and an equation Π scale^power = value. The lower rank wins a conflict."""
    first_uses: dict[Curve, Node] = {}
    evolving = downstream(program, lambda n: n.op is Op.LOAD and n.target.role is Role.STATE)
    for node in program.nodes():
        signals = _signals(node.args)
        if node.op is Op.LOAD:
            yield 0, [(node, 1), (node.target, -1)], 1.0
        elif node.op is Op.STORE and _signals(node.args[:1]):
            # A conflict with the feedback is best left to a value that only starts a state off.
            is_start = node.args[0] not in evolving and node.target in evolving
            yield int(is_start), [(node.args[0], 1), (node.target, -1)], 1.0
        elif node.op.keeps_grid and node.kind is not Kind.BOOL:
            for arg in signals:
                yield 0, [(node, 1), (arg, -1)], 1.0
        elif node.op in (Op.LESS, Op.EQUAL) and len(signals) == 2:
            yield 0, [(signals[0], 1), (signals[1], -1)], 1.0
        elif node.op.power:
            above, below = node.op.power.as_integer_ratio()
            rank = _LAST_RANK * (node in configured)
            yield rank, [(node, below), *((arg, -above) for arg in signals)], 1.0
        elif node.op is Op.WRAP:
            yield 0, [(node, 1), (signals[0], -1)], 1.0
            yield -1, [(node, 1)], 1.0 if node.free else node.args[1].number
        elif node.op is Op.CURVE:
            yield from _curve_wishes(node, first_uses.setdefault(node.curve.table, node))
        elif node.op is Op.SUM:
            for weight, arg in node.terms:
                # An input has few bits, so it is the cheapest thing left to multiply.
                rank = 3 if is_count(arg) or is_scaled_count(arg) else 2
                rank = 0 if is_power_of_two(weight) else 1 if is_scaled_count(node) else rank
                yield _LAST_RANK if node in configured else rank, [(node, 1), (arg, -1)], weight


def _curve_wishes(node: Node, first: Node) -> Iterator[tuple[int, list[tuple[Key, int]], float]]:
    """A reduction is free in powers of two, and the uses of one table share its scales."""
    reduction, arg = node.curve.reduction, node.args[0]
    if reduction in (Reduction.MANTISSA, Reduction.EXPONENT):
        yield 0, [(node, 1)], 1.0
    if reduction in (Reduction.TURNS, Reduction.EXPONENT):
        yield 0, [(arg, 1)], 1.0
    if first is not node:
        yield 0, [(node, 1), (first, -1)], 1.0
    if first is not node and reduction is Reduction.NONE:
        yield 0, [(arg, 1), (first.args[0], -1)], 1.0


class _Equations:
    """Gaussian elimination on the logarithms of scales. What stays free has the scale 1."""

    def __init__(self) -> None:
        self._solved: dict[Key, tuple[float, dict[Key, int]]] = {}
        self._mentions: dict[Key, dict[Key, None]] = {}

    def value(self, key: Key) -> float:
        return self._solved[key][0] if key in self._solved else 1.0

    def add(self, powers: list[tuple[Key, int]], value: float) -> None:
        free: Counter[Key] = Counter()
        for key, power in powers:
            factor, others = self._solved.get(key, (1.0, {key: 1}))
            value = _times_power(value, factor, -power)
            free.update({other: power * count for other, count in others.items()})
        choices = [key for key, power in free.items() if abs(power) == 1]
        if not choices:
            return
        pivot = min(choices, key=lambda key: len(self._mentions.get(key, ())))
        sign = free.pop(pivot)
        factor = _times_power(1.0, value, sign)
        rest = {key: -sign * power for key, power in free.items() if power}
        self._solved[pivot] = 1.0, {pivot: 1}
        for key in (pivot, *self._mentions.pop(pivot, ())):
            old_factor, others = self._solved[key]
            power = others.pop(pivot, 0)
            for other, count in rest.items():
                others[other] = others.get(other, 0) + power * count
                self._mentions.setdefault(other, {})[key] = None
            self._solved[key] = _times_power(old_factor, factor, power), others


def _times_power(x: float, factor: float, power: int) -> float:
    """Without pow(), whose last bit differs between machines, and without powers of two."""
    for _ in range(min(abs(power), 64)):
        x = base_of(x * factor if power > 0 else x / factor)
    return x
