"""What each value of a real program is worth: the price of its error, and the range to hold."""

from __future__ import annotations

import functools
import math
from collections.abc import Container, Iterable
from typing import NamedTuple

from qsmith.compiler.analysis.guide import Weight, coarse
from qsmith.compiler.analysis.integrators import PROMISED_STEPS
from qsmith.compiler.analysis.parameters import Invariance, has_parameters
from qsmith.compiler.analysis.ranges import is_finite
from qsmith.compiler.ir import intervals
from qsmith.compiler.ir.arithmetic import WIDE, WORD
from qsmith.compiler.ir.intervals import EVERYTHING, Interval
from qsmith.compiler.ir.program import (
    RARE,
    Block,
    Node,
    Op,
    Program,
    Role,
    Variable,
    repeats,
    users,
    walk,
)
from qsmith.compiler.lowering.hints import caps, counters, destinations
from qsmith.compiler.lowering.plan import FormatPlan
from qsmith.compiler.lowering.scales import Key
from qsmith.compiler.passes.directed_rounding import carriers

MARGIN = 1 / 16  # on a derived range, for the errors of rounding
OUTPUT_HEADROOM = 64
WIDE_COST = 200  # the instructions that 64 bits add to a value and to all that use it
_DRIFT_PRICE = 8 * WIDE_COST  # of a tolerance, so that one value's drift takes an eighth of it
_STEPS_TO_A_RESET = 2**16  # at full scale, which a total with no bounds has room for
_CONFIGURE_DISCOUNT = 16  # NAME_configure runs seldom, so its instructions cost only their flash
_PEAK_OVER_MEAN = 2  # a term's gain is a root mean square over a few steps
_LEAST_TELLING = 2.0**-10  # of a term's size, since trials may barely touch a path
EXACT = 1e9  # the price of one step of error in a value that can be exact


class Reach(NamedTuple):
    """The range that a format must hold."""

    span: Interval
    derived: bool  # else it has to be enforced
    harmless: bool = False  # a clamp further on makes anything beyond it all the same

    @property
    def enforced(self) -> Reach:
        return self._replace(derived=False)

    @property
    def magnitude(self) -> float:
        return intervals.magnitude(self.span)


class Prices:
    def __init__(self, plan: FormatPlan) -> None:
        self.guide, self.scales, self.costs = plan.guide, plan.scales, plan.costs
        self.policy, self.price, self.distrusted = plan.policy, plan.price, plan.distrusted
        self.weight = functools.cache(self._weight)
        self.runs: dict[Key, int] = {}
        for node, times in repeats(plan.program.body):
            for key in (node, node.variable or node):
                self.runs[key] = max(times, self.runs.get(key, 1))
        arms = [branch.blocks[i] for branch, i in plan.guide.rare_arms.items()]
        self._seldom = _within(plan.program, arms)
        # Trials seldom get there, and a quotient may then be far larger than any that they gave.
        dividing = (arm for arm in arms if any(n.op is Op.RECIPROCAL for n in walk(arm)))
        self._unmeasured = _within(plan.program, dividing)
        self.invariant: Container[Node] = (
            Invariance(plan.program) if has_parameters(plan.program) else ()
        )
        in_step = (node for node in plan.program.nodes() if node not in self.invariant)
        self._used_by_step = {arg for node in in_step for arg in node.args}
        self.users = users(plan.program.body)
        self.bound_for = destinations(plan.program, self._seldom)
        self.carriers = carriers(plan.program)
        self.counters = counters(plan.program) & plan.scales.steps.keys()
        self.caps = caps(plan.program, plan.guide.derived)
        self.totals = {key: total for total in self.scales.integrators for key in total.carriers}
        self.drifts: dict[Key, float] = {}  # the price of an error that is added up for ever
        for total in self.scales.integrators:
            gain = self.guide.weights.get(total.state, Weight()).absolute
            for key, share in total.shares(plan.program).items():
                drift = _DRIFT_PRICE * PROMISED_STEPS * gain * share
                self.drifts[key] = max(drift, self.drifts.get(key, 0.0))

    def typical(self, key: Key) -> float:
        """The largest magnitude that a value is expected to have. Infinite if that is unknown."""
        seen = intervals.magnitude(self.guide.seen.get(key, (0, 0)))
        return coarse(seen or intervals.magnitude(self._derived(key)))

    def _derived(self, key: Key) -> Interval:
        if isinstance(key, Variable) and key.role is Role.TABLE:
            numbers = [n for n in key.initial if not isinstance(n, tuple)]
            return min(numbers), max(numbers)
        return self.guide.derived.get(key, (key.lo, key.hi))

    def may_scale(self, key: Key) -> bool:
        """Whether a value may take an exponent, although its operands have none."""
        is_kept_static = self.policy.avoids_exponents and self.reach(key) is not None
        return self.policy.is_measured and not is_kept_static

    def is_exact(self, key: Key) -> bool:
        return key in self.scales.steps and self.typical(key) <= self._most_exact(key)

    def _most_exact(self, key: Key) -> float:
        return (WIDE if key in self.scales.exact else WORD) * self.scales.steps[key]

    def wants_every_bit(self, key: Key) -> bool:
        """Whether a value on a grid is to stay exact even if that takes 64 bits."""
        if key not in self.scales.steps or key in self.scales.exact:
            return key in self.scales.exact
        size = intervals.magnitude(self._derived(key))
        if not WORD * self.scales.steps[key] < size <= WIDE * self.scales.steps[key]:
            return False
        is_needed = self.guide.weights.get(key, Weight()).absolute * size / WORD > 2
        return is_needed or self.wants_64_bits(key, size)

    def wants_64_bits(self, key: Key, size: float) -> bool:
        """Whether a value of this size would lose more in 32 bits than 64 cost."""
        return self.weight(key).absolute * size / WORD > WIDE_COST

    def frequency(self, key: Key) -> float:
        """How often its instructions count in a step. In a rare arm they cost only their flash."""
        return self.runs.get(key, 1) * (RARE if key in self._seldom else 1)

    def _weight(self, key: Key) -> Weight:
        """The price of error in a value, in instructions."""
        given = self.guide.weights.get(key, Weight())
        price = self.price / self.frequency(key)  # a weight is for all runs, and a cost for one
        # The format in which the step gets a value still costs time there, but a table does not.
        if isinstance(key, Node) and key in self.invariant:
            price *= 1 if key in self._used_by_step and not key.curve else _CONFIGURE_DISCOUNT
        floor = 0.0
        if self.is_exact(key):
            floor = EXACT / self.scales.steps[key]
        elif self.policy.is_measured and 0 < self.typical(key) < math.inf:
            # Scenarios may barely touch a path. It keeps 12 bits, or all if they never do.
            size = min(self.typical(key), self.caps.get(key, math.inf))
            bits = 9 if isinstance(key, Node) and key.op is Op.CURVE else 14  # a table's are dear
            floor = 2.0 ** (bits if given.absolute else 28) / size
        if not self.is_exact(key):
            floor = max(floor, self.drifts.get(key, 0.0))
        # While the inputs are still, a factor or a mantissa is rounded alike on every step.
        held = given.of_rounding / given.absolute if given.absolute else 1.0
        operands = [price * weight * held for weight in given.operands]
        if isinstance(key, Node) and key.op is Op.MUL:
            others = (min(self.typical(arg), 1e150) for arg in key.args[::-1])
            # What a Parameter loses, it loses on every step alike, whatever the inputs.
            operands = [
                max(w * (held if arg in self.invariant else 1), floor * size)
                for w, size, arg in zip(operands, others, key.args, strict=True)
            ]
        return Weight(
            max(floor, price * given.absolute),
            max(floor, price * given.coherent),
            max(price * given.relative * held, floor * min(self.typical(key), 1e150)),
            (operands[0], operands[1]),
            (price * given.terms[0], price * given.terms[1]),
        )

    def telling_size(self, total: Node, place: int) -> float:
        """The size at which a term of a sum counts, when it comes to rounding its weight.

        A value often matters most while it is small, and a share of it is then small too.
        """
        weight, size = abs(total.weights[place]), self.typical(total.args[place])
        given = self.guide.weights.get(total, Weight())
        if not given.coherent or self.is_exact(total) or total in self.drifts:
            return size
        of_share = _PEAK_OVER_MEAN * given.terms[place == len(total.args) - 1]
        least = _LEAST_TELLING * size
        return min(size, max(of_share / given.coherent / weight, least))

    def derived(self, key: Key) -> Reach | None:
        lo, hi = span = self._derived(key)
        if not is_finite(span):
            return None
        if self._fits(key):
            step = self.scales.steps[key]
            ends = math.ceil(lo / step - 1e-3) * step, math.floor(hi / step + 1e-3) * step
            return Reach(ends, key not in self.distrusted)
        margin = MARGIN * coarse(intervals.magnitude(span))
        return Reach(
            (_outward(lo - margin, -1), _outward(hi + margin, 1)), key not in self.distrusted
        )

    def measured(self, key: Key) -> Reach | None:
        is_output = isinstance(key, Variable) and key.role is Role.OUTPUT
        is_unmeasured = self.policy.prefers_exponents or key in self._unmeasured
        headroom = max(self.policy.headroom, self.guide.headrooms.get(key, 0.0))
        headroom = OUTPUT_HEADROOM if is_output else math.inf if is_unmeasured else headroom
        seen = headroom * coarse(intervals.magnitude(self.guide.seen.get(key, (0, 0))))
        derived = self.derived(key)
        if derived and key in self.totals:  # it gets there in time, if no scenario does
            return derived
        if seen and key in self.totals:  # a reset may come far later than in any scenario
            terms = self.totals[key].terms
            added = sum(abs(w) * intervals.magnitude(self._derived(x)) for w, x in terms)
            seen = max(seen, coarse(_STEPS_TO_A_RESET * added)) if added < math.inf else seen
        if not 0 < seen < (derived.magnitude if derived else math.inf):
            return derived
        return Reach(intervals.meet((-seen, seen), derived.span if derived else EVERYTHING), False)

    def reach(self, key: Key) -> Reach | None:
        """The derived range if its looseness costs little, since it can never saturate."""
        derived, cap = self.derived(key), self.caps.get(key, math.inf)
        if cap < (derived.magnitude if derived else math.inf):
            return Reach((-cap, cap), derived=False, harmless=True)
        if derived and (self.weight(key).absolute * derived.magnitude < 2**26 or self._fits(key)):
            return derived
        return self.measured(key)

    def _fits(self, key: Key) -> bool:
        span = self._derived(key)
        return key in self.scales.steps and intervals.magnitude(span) <= self._most_exact(key)


def _within(program: Program, arms: Iterable[Block]) -> set[Key]:
    """The values of these arms, and the locals that nothing else reads."""
    nodes = {node for arm in arms for node in walk(arm)}
    shared = {n.target for n in program.nodes() if n.op is Op.LOAD and n not in nodes}
    stored = {n.target for n in nodes if n.op is Op.STORE and n.target.role is Role.LOCAL}
    return {*nodes, *(stored - shared)}


def _outward(end: float, direction: int) -> float:
    """Round one end of a range to three digits, away from the other end."""
    rounded = coarse(end)
    return rounded if end * direction >= 0 else coarse(end * 0.99)
