"""A real program to an integer one.

Accuracy has a price in instructions. Each operation takes the way that has the least cost plus
price × error, so one number trades speed for accuracy across the whole program.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from qsmith.compiler.analysis.guide import Guide, Weight
from qsmith.compiler.analysis.integrators import Integrator
from qsmith.compiler.analysis.ranges import failed_claims, first_step_ranges, may_fault
from qsmith.compiler.ir import intervals
from qsmith.compiler.ir.copying import Origins, refreshing, store
from qsmith.compiler.ir.entry_points import CATCH_UP, QUICK, entry_inputs
from qsmith.compiler.ir.program import Block, Kind, Node, Op, Program, Role, Variable
from qsmith.compiler.ir.rewrite import without_dead_code
from qsmith.compiler.lowering.choices import lower_choice, lower_comparison, lower_floor
from qsmith.compiler.lowering.context import Context
from qsmith.compiler.lowering.costs import Costs
from qsmith.compiler.lowering.curves import lower_curve, lower_wrap
from qsmith.compiler.lowering.enclosures import lower_bound
from qsmith.compiler.lowering.exact import lower_exactly
from qsmith.compiler.lowering.exact_bounds import require_exact_bounds
from qsmith.compiler.lowering.formulas import Formulas
from qsmith.compiler.lowering.longs import (
    fit_to_store,
    is_long,
    lower_long,
    noted_long,
)
from qsmith.compiler.lowering.machine_integers import integer_to_store, lower_integer, noted_integer
from qsmith.compiler.lowering.numbers import Fixed, Number, Scaled, excess_bits
from qsmith.compiler.lowering.outputs import Outputs
from qsmith.compiler.lowering.plan import FormatPlan
from qsmith.compiler.lowering.products import lower_product, lower_root
from qsmith.compiler.lowering.scales import Key, choose_scales
from qsmith.compiler.lowering.schedule import scheduled
from qsmith.compiler.lowering.storage import choose_storage
from qsmith.compiler.lowering.sums import lower_sum
from qsmith.compiler.passes.batches import STEPS, Batch, in_a_batch
from qsmith.compiler.passes.configuration import with_configure
from qsmith.compiler.passes.folding import known_number
from qsmith.compiler.passes.machine_integers import has_integers
from qsmith.compiler.passes.rearranging import with_quicker_loops, with_quicker_statements
from qsmith.compiler.passes.repeated_parts import with_repeated_parts_joined
from qsmith.compiler.passes.settled_path import Settled, with_settled_path
from qsmith.language.declarations import Spec
from qsmith.language.flags import Flag
from qsmith.language.signal import Signal

_PRICE_OF_A_COUNT = 2.0**20  # in an entry point that makes integers: far more than 64 bits cost
_PRICE_OF_A_SHARE = 2.0**24  # in any entry point: enough that no product takes half a mantissa


class Quick(NamedTuple):
    """A step in cheaper formats, which gives way to the general one wherever it has a fault."""

    program: Program
    catch_up: Program | None  # gives its copies of the states back, if it keeps any
    share: float  # of the scenarios' steps, that it takes

    def added_to(self, general: Program) -> Program:
        entries = {**general.entries, QUICK: self.program}
        if self.catch_up:
            latch = self.catch_up.body[0].target  # which says whether it keeps them now
            unlatch = store(latch, known_number(False, Kind.BOOL), None, latch.source)
            entries |= {**refreshing(general, (unlatch,)), CATCH_UP: self.catch_up}
        return replace(general, entries=entries)


@dataclass(frozen=True)
class Lowered:
    program: Program
    costs: Costs
    units: Mapping[Node, float]  # of the integer nodes that stand for a real value
    offsets: Mapping[Variable, float]  # of the pinned outputs
    saturating: Collection[Variable]  # those whose range is measured, not derived
    claims: Mapping[Node, Key]  # bounds taken on trust, and the real value that each is about
    blame: Mapping[Key, float]  # the most error that each real value adds
    is_biased: bool
    inputs: Mapping[str, Signal]
    faultless: Collection[Node]  # statements whose arguments' ranges rule out a fault
    alike: Collection[str] = ()  # the outputs whose elements share a scale, having one range
    drifting: Collection[Variable] = ()  # the integrators of the real program that round their sums
    saved_by_tables: float = 0.0  # instructions a step, by tables of whole formulas
    settled: Mapping[Variable, Settled] = field(default_factory=dict)  # these get a short step
    quick: Quick | None = None
    origins: Origins = field(default_factory=dict, init=False)  # of the statements of `shipped`

    @functools.cached_property
    def shipped(self) -> Program:
        """As the C has it: rearranged to save time, with the same results until states settle."""
        return with_quicker_loops(self._with_plain_loops, self.costs, self.origins)

    @property
    def deciding(self) -> Program:
        """The same, but with every decision where it can be logged."""
        return with_quicker_loops(self._rearranged(self.program), self.costs, self.origins)

    @property
    def batch(self) -> Batch | None:
        """Several steps at once on the states of `shipped`, if that is quicker."""
        batch = None if self.quick else in_a_batch(self._with_plain_loops, self.costs, self.origins)
        if not batch or set(self.shipped.variables(Role.STATE)) - set(batch.program.variables()):
            return None  # a ring buffer keeps its line in another order
        return batch if self.costs.total(batch.program) < STEPS * self.cost else None

    @functools.cached_property
    def _with_plain_loops(self) -> Program:
        joined = with_repeated_parts_joined(self.program, self.costs.of, self.origins)
        return self._rearranged(joined)

    def _rearranged(self, whole: Program) -> Program:
        program = with_settled_path(self.program, self.settled, self.origins, whole)
        program = self.quick.added_to(program) if self.quick else program
        program = with_configure(program, self.inputs, self.origins, self.faultless)
        return with_quicker_statements(program, self.costs, self.origins)

    @functools.cached_property
    def cost(self) -> float:
        """Estimated instructions a step."""
        general = self.costs.total(self.shipped)
        if not self.quick:
            return general
        return self.costs.total(self.shipped.entries[QUICK]) + (1 - self.quick.share) * general

    @property
    def has_long(self) -> bool:
        return any(node.is_long for node in self.program.nodes())

    def doubted(self) -> set[Key]:
        """The real values whose ranges were taken on trust, and do not check out."""
        return {self.claims[node] for node in failed_claims(self.program) if node in self.claims}

    def __getstate__(self) -> dict[str, object]:
        """What is worked out from the rest is not stored."""
        kept = {name: x for name, x in vars(self).items() if not isinstance(x, Program)}
        return kept | {"program": self.program, "origins": {}}


def lower(spec: Spec, plan: FormatPlan) -> Lowered:
    lowering = Lowering(spec, spec.inputs, plan.program, Context(plan), {})
    lowering.block(plan.program.body)
    cx, ports = lowering.cx, tuple(lowering.formats[port] for port in plan.program.ports)
    require_exact_bounds(plan.program, cx.values, lowering.formats, lowering.outputs.offsets)
    entries = {
        point: _lower_entry(spec, entry_inputs(spec)[point], entry, plan, lowering.formats)
        for point, entry in plan.program.entries.items()
    }
    program = without_dead_code(Program(cx.builder.finish(), ports, entries))
    program = scheduled(program, plan.costs.word_bits == 8)
    live = set(program.nodes())
    loose = [
        lowering.formats[v] for v, reach in lowering.reaches.items() if reach and not reach.derived
    ]
    claims = {node: key for node, key in cx.claims.items() if node in live}
    return Lowered(
        program,
        plan.costs,
        cx.units(),
        lowering.outputs.offsets,
        loose,
        claims,
        cx.blame,
        cx.is_biased,
        spec.inputs,
        lowering.faultless,
        lowering.outputs.alike,
        lowering.drifting(),
        lowering.formulas.saved,
    )


def _drifts(cx: Context, total: Integrator, formats: Mapping[Variable, Variable]) -> bool:
    """Whether anything is rounded between the counts that it adds and its store."""
    held = formats[total.state]
    if held.kind is not Kind.INTEGER or not all(x in cx.scales.exact for _, x in total.terms):
        return True
    sums = [key for key in total.carriers if isinstance(key, Node) and key.op is Op.SUM]
    added = [weight * cx.scales.steps[x] for weight, x in total.terms]
    counts = (worth / held.unit for worth in (*added, *(node.number for node in sums)))
    is_rounded = any(cx.blame.get(key) for key in (*total.carriers, *(x for _, x in total.terms)))
    return is_rounded or not all(math.isclose(n, round(n), rel_tol=1e-13) for n in counts)


def _lower_entry(
    spec: Spec,
    inputs: Mapping[str, Signal],
    entry: Program,
    plan: FormatPlan,
    formats: Mapping[Variable, Variable],
) -> Program:
    """It runs rarely, so it keeps all the bits that it can, and checks all that it stores."""
    ranges = first_step_ranges(entry)
    prices = {key: 2**28 / (intervals.magnitude(span) or 1.0) for key, span in ranges.items()}
    if has_integers(entry):
        prices = {key: max(price, _PRICE_OF_A_COUNT) for key, price in prices.items()}
    guide = Guide(
        ranges,
        {key: Weight(x, x, _PRICE_OF_A_SHARE, (math.sqrt(x),) * 2) for key, x in prices.items()},
    )
    cx = Context(
        FormatPlan(entry, guide, choose_scales(entry, {}), plan.costs, distrusted=frozenset(ranges))
    )
    lowering = Lowering(spec, inputs, entry, cx, formats)
    lowering.block(entry.body)
    return Program(cx.builder.finish(), tuple(lowering.formats[port] for port in entry.ports))


class Lowering:
    def __init__(
        self,
        spec: Spec,
        inputs: Mapping[str, Signal],
        program: Program,
        cx: Context,
        given: Mapping[Variable, Variable],
    ) -> None:
        self.spec, self.cx, self.builder = spec, cx, cx.builder
        self.formats, self.reaches = choose_storage(cx, program, inputs, given)
        self.outputs = Outputs(spec, program, cx)
        self.formulas, self.faultless = Formulas(cx, program), set[Node]()
        for table in program.variables(Role.TABLE):
            if table not in given and self.reaches.get(table) and table not in cx.scales.steps:
                cx.charge(table, self.formats[table].unit / 2)

    def block(self, block: Block) -> None:
        cx, builder = self.cx, self.builder
        for node in block:
            builder.source = node.source
            builder.spare = min(
                excess_bits(2**31 / (cx.weight(node).relative + 1), 1), cx.policy.most_spare
            )
            self.statement(node)

    def statement(self, node: Node) -> None:
        cx, builder = self.cx, self.builder
        if node.op is Op.IF:
            then, other = (functools.partial(self.block, arm) for arm in node.blocks)
            builder.branch(cx.condition(node.args[0]), then, other, cx.guide.rare_arms.get(node))
        elif node.op is Op.FOR:
            with builder.loop(int(node.hi) + 1) as index:
                cx.values[node.loop_counter] = Fixed(index, 1.0)
                self.block(node.blocks[0])
        elif node.op in (Op.RAISE, Op.BREAK):
            builder.effect(node.op, cx.condition(node.args[0]), node.flag)
        elif node.op is Op.STORE:
            self._store(node)
        elif node.kind is Kind.BOOL:
            cx.conditions[node] = self._condition(node)
            builder.decided(node.site, cx.conditions[node])
        else:
            done = len(builder.statements)
            cx.values[node] = self._number(node)
            if looked_up := self.formulas.instead(node, builder.statements[done:]):
                cx.values[node] = looked_up
            if node.flag and not may_fault(node, cx.guide.derived):
                self.faultless.update(builder.statements[done:])

    def drifting(self) -> list[Variable]:
        totals = self.cx.scales.integrators
        return [total.state for total in totals if _drifts(self.cx, total, self.formats)]

    def _index(self, node: Node) -> Node | None:
        if node.index is None:
            return None
        counts = self.cx.in_units(self.cx.number(node.index), 1.0, node.index).node
        return self.builder.limit(counts, 0, node.target.size - 1, Flag.INDEX_RANGE)

    def _condition(self, node: Node) -> Node:
        if node.op is Op.LOAD:
            return self.builder.load(node.target, self._index(node))
        if node.dtype:
            return lower_integer(self.cx, node)
        if node.op is Op.PIN:
            return self.cx.condition(node.args[0])
        if node.op in (Op.LESS, Op.EQUAL):
            return (lower_long if is_long(self.cx, node) else lower_comparison)(self.cx, node)
        return self.builder.apply(node.op, *map(self.cx.condition, node.args))

    def _number(self, node: Node) -> Number:
        cx = self.cx
        if node.dtype and node.op is not Op.LOAD:
            return noted_integer(cx, node, lower_integer(cx, node))
        home = self.formats[cx.bound_for[node]] if node in cx.bound_for else None
        home = None if home and home.is_long else home
        if exact := lower_exactly(cx, node):
            cx.unrounded.add(node)
            return exact
        if is_long(cx, node):
            return noted_long(cx, node, lower_long(cx, node))
        match node.op:
            case Op.LOAD:
                variable = self.formats[node.target]
                loaded = self.builder.load(variable, self._index(node))
                if variable.dtype:
                    return noted_integer(cx, node, loaded)
                if variable.is_long:
                    return noted_long(cx, node, loaded)
                return (Scaled if variable.kind is Kind.SCALED else Fixed)(loaded, variable.unit)
            case Op.SUM:
                return lower_sum(cx, node, home)
            case Op.MUL:
                return lower_product(cx, node, self._sum_unit(node))
            case Op.RECIPROCAL | Op.SQRT:
                return lower_root(cx, node)
            case Op.CURVE:
                return lower_curve(cx, node)
            case Op.PIN:
                return cx.static(node.args[0])
            case Op.LOWER:
                return lower_bound(cx, node)
            case Op.WRAP:
                return lower_wrap(cx, node)
            case Op.FLOOR:
                whole = lower_floor(cx, node)
                self.builder.decided(node.site if whole.unit == 1 else None, whole.node)
                return whole
        return lower_choice(cx, node, home)

    def _sum_unit(self, term: Node) -> float | None:
        total, *others = self.cx.users[term]
        home = self.cx.bound_for.get(total) if total.op is Op.SUM and not others else None
        if home is None or home.role is not Role.LOCAL or self.reaches.get(home) is None:
            return None
        return self.formats[home].unit / abs(total.weights[total.args.index(term)])

    def _store(self, node: Node) -> None:
        stored = self.stored(node)
        self.builder.store(self.formats[node.target], stored, self._index(node))

    def stored(self, node: Node) -> Node:
        """What a store's variable is to hold."""
        cx, target = self.cx, node.target
        if target.kind is Kind.BOOL:
            stored = cx.condition(node.args[0])
        elif target.dtype:
            stored = integer_to_store(cx, node.args[0], target)
        elif target.role is Role.OUTPUT:
            self.formats[target], stored = self.outputs.stored(target, cx.number(node.args[0]))
        elif self.formats[target].is_long:
            stored = fit_to_store(cx, node.args[0])
        elif reach := self.reaches[target]:
            value, unit = cx.number(node.args[0]), self.formats[target].unit
            stored = cx.in_range(value, unit, target, reach).node
        else:
            stored = self.builder.held(
                cx.scaled_in(cx.number(node.args[0]), self.formats[target].unit),
                self.formats[target].slack,
            )
        return stored
