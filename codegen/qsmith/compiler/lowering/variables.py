"""Choose the format of each state, buffer and table."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Mapping

from qsmith.compiler.ir.arithmetic import LOOSE_SUM, MAX_EXPONENT, WIDE, WORD, scaled_constant
from qsmith.compiler.ir.program import Kind, Node, Op, Role, Variable, unclamped
from qsmith.compiler.ir.types import INT64, fixed_type
from qsmith.compiler.lowering.numbers import SHORT, fit, inward, shift_between
from qsmith.compiler.lowering.pricing import WIDE_COST, Prices, Reach
from qsmith.language.signal import Signal

_WIDE_COST = 30  # the instructions that a 64-bit variable adds, with its sums and its readers
_BYTE_COST = 2  # on an 8-bit core: of a load, a store, and a row of a product
_SCALED_COST = 90
_LOOSE_COST = 12  # of saturating, and of the risk that it happens
_MOST_BEFORE_CLAMP = 4.5  # times a variable's range, which its units leave room for in a sum
_MOST_BEFORE_WIDE_CLAMP = 2**10  # the same, where 64 bits have plenty to spare
_ROOM_IN_A_WIDE_SUM = 8  # times the range of a variable of 64 bits, in any case


def count_type(signal: Signal) -> tuple[int, int]:
    """The range of the C type that holds a signal's counts: signed if possible, for safety."""
    held = fixed_type(int(signal.count_lo.min()), int(signal.count_hi.max())).storage
    return (-WIDE, WIDE) if held == INT64 else held.span


def integer_variable(variable: Variable, lo: int, hi: int, unit: float) -> Variable:
    numbers = [round(n / unit) for n in variable.initial if not isinstance(n, tuple)]
    initial = tuple(min(max(number, lo), hi) for number in numbers)
    return dataclasses.replace(
        variable, kind=Kind.INTEGER, lo=lo, hi=hi, unit=unit, initial=initial
    )


def choose_format(
    prices: Prices, variable: Variable, stores: list[Node], known: Mapping[Variable, Variable]
) -> tuple[Variable, Reach | None]:
    """The integer variable, and the range that stores must keep to if it is static."""
    base, price = prices.scales.bases[variable], prices.weight(variable)
    reaches = (
        [prices.reach(variable)]
        if variable in prices.caps
        else [prices.derived(variable), prices.measured(variable)]
    )
    if variable.role is Role.TABLE:  # an entry that no trial has read must fit too
        reaches = [prices.derived(variable)]
    options: list[tuple[float, Reach, float]] = []
    for reach in filter(None, dict.fromkeys(reaches)):
        cost = 0.0 if reach.derived else _LOOSE_COST
        of_terms = _step_of_terms(variable, stores, known)
        step = prices.scales.steps.get(variable) or of_terms
        may_be_wide = variable in prices.counters or prices.wants_every_bit(variable)
        may_be_wide |= bool(of_terms) and prices.costs.multiplies_pairs  # in one cycle a term
        if step and reach.magnitude <= (WIDE >> 4 if may_be_wide else WORD) * step:
            options.append((cost - 1, reach, step))
        for unit in _wide_units_nearby(prices, variable, reach, stores, known):
            options.append((cost + _WIDE_COST - 2 + price.of_rounding * unit / 2, reach, unit))
        for extra, limit, room in _sizes(prices, variable, reach, stores, step):
            unit = max(step, fit(reach.magnitude * room, base, limit))
            options.append(
                (cost + extra + price.of_rounding * unit / 2 * (unit > step), reach, unit)
            )
    scaled_cost = _SCALED_COST + price.relative * 2**-29 if prices.may_scale(variable) else math.inf
    cost, chosen, unit = min(options, key=lambda option: option[0], default=(math.inf, None, base))
    is_static = (
        variable.role is Role.TABLE or variable in prices.counters or variable in prices.carriers
    )
    is_static |= variable in prices.totals or variable in prices.scales.exact
    if chosen is None or (
        not is_static
        and (
            variable in prices.guide.shrinking
            # A state's new value needs no conversion if it is of that kind.
            or any(v.kind is Kind.SCALED for v in _neighbours(prices, variable, stores, known))
            or _prefers_exponent(prices, variable, chosen, unit, cost, scaled_cost)
        )
    ):
        initial = tuple(
            scaled_constant(n / base) for n in variable.initial if not isinstance(n, tuple)
        )
        fields = {"lo": -MAX_EXPONENT, "hi": MAX_EXPONENT, "unit": base, "initial": initial}
        # What is added to can stay as loose as a sum is. A product has to be put right anyway.
        is_summed = all(unclamped(store.args[0]).op is not Op.MUL for store in stores)
        fields["slack"] = LOOSE_SUM * (is_summed and price.relative < 2**24)
        return dataclasses.replace(variable, kind=Kind.SCALED, **fields), None  # type: ignore[arg-type]
    lo, hi = inward(chosen.span, unit)
    return integer_variable(variable, min(lo, hi), hi, unit), chosen


def _sizes(
    prices: Prices, variable: Variable, reach: Reach, stores: list[Node], step: float
) -> list[tuple[int, int, float]]:
    """The widths on offer: each one's cost, its largest integer, and the room left for a sum."""
    if variable.role is Role.TABLE:
        return [(0, SHORT, 1.0), (2, WORD, 1.0)]
    wanted = _room_before_clamp(prices, reach, stores)
    room = min(wanted, _MOST_BEFORE_CLAMP)
    # Its start or its bounds are off the grid, or its range is too wide for its step.
    if _adds_counts(prices, variable) and (not step or reach.magnitude > (WIDE >> 4) * step):
        return [(_WIDE_COST, WIDE >> 1, room)]
    sizes = [(1, SHORT, 1.0), (2, WORD, room)]
    if prices.costs.multiplies_bytes:  # each byte takes time in all that uses it
        three = [(2 - _BYTE_COST, 2**23 - 1, room)] * prices.policy.allows_24_bits
        sizes[:1] = [(2 - 2 * _BYTE_COST, SHORT, 1.0), *three]
    elif variable.role is Role.LOCAL and not variable.length and prices.runs[variable] > 1:
        del sizes[0]  # what a loop carries is in a register, and would be rounded on every pass
    if _is_wrapped(stores) and not prices.wants_64_bits(variable, reach.magnitude):
        return sizes  # a turn then has 32 bits, so more would stay empty
    sizes.append((_WIDE_COST, WIDE >> 4, room))
    if wanted > _ROOM_IN_A_WIDE_SUM * room:
        sizes.append((_WIDE_COST - 1, WIDE >> 4, min(wanted, _MOST_BEFORE_WIDE_CLAMP)))
    return sizes


def _wide_units_nearby(
    prices: Prices,
    local: Variable,
    reach: Reach,
    stores: list[Node],
    known: Mapping[Variable, Variable],
) -> list[float]:
    """The units of 64-bit neighbours that the local could share, so that neither is shifted."""
    return [
        state.unit
        for state in _neighbours(prices, local, stores, known)
        if state.kind is Kind.INTEGER
        and state.is_wide
        and shift_between(state.unit / prices.scales.bases[local]) is not None
        and WORD < reach.magnitude / state.unit <= WIDE >> 2
    ]


def _is_wrapped(stores: list[Node]) -> bool:
    values = (store.args[0] for store in stores)
    return all((x.args[0] if len(x.terms) == 1 else x).op is Op.WRAP for x in values)


def _adds_counts(prices: Prices, variable: Variable) -> bool:
    total = prices.totals.get(variable)
    return total is not None and all(term in prices.scales.exact for _, term in total.terms)


def _step_of_terms(
    total: Variable, stores: list[Node], known: Mapping[Variable, Variable]
) -> float:
    """Of a total that starts at zero and gathers products of two stored integers; else zero."""
    added = [
        value for store in stores if (value := store.args[0]).op is not Op.CONST or value.value
    ]
    if total.role is not Role.LOCAL or len(added) != 1 or added[0].value:
        return 0.0
    terms = [(w, x) for w, x in added[0].terms if (w, x.variable) != (1, total)]
    if len(terms) != 1 or len(added[0].args) != 2 or terms[0][1].op is not Op.MUL:
        return 0.0
    factors = [known.get(x.target) if x.op is Op.LOAD else None for x in terms[0][1].args]
    units = (v.unit if v and v.kind is Kind.INTEGER and not v.is_long else 0.0 for v in factors)
    return abs(terms[0][0]) * math.prod(units)


def _neighbours(
    prices: Prices, local: Variable, stores: list[Node], known: Mapping[Variable, Variable]
) -> list[Variable]:
    """The formats of what a branch's result is copied from and to, where they are known."""
    if local.role is not Role.LOCAL:
        return []
    sources = (store.args[0].variable for store in stores)
    homes = (home for node, home in prices.bound_for.items() if node.variable is local)
    return [known[v] for v in (*sources, *homes) if v and v in known and not known[v].is_long]


def _prefers_exponent(
    prices: Prices, variable: Variable, reach: Reach, unit: float, cost: float, scaled_cost: float
) -> bool:
    """64 bits suit a value that gathers small changes; an exponent, one that spans decades.

    A product reads only the top 32 bits of a wide value, which is of no use when it is small.
    """
    if scaled_cost < cost or reach.magnitude <= WORD * unit or not prices.may_scale(variable):
        return scaled_cost < cost
    readers = [node for node in prices.users if node.op is Op.LOAD and node.target is variable]
    factors = [
        prices.weight(user).operands[user.args.index(node)]
        for node in (*readers, *(n for n, home in prices.bound_for.items() if home is variable))
        for user in prices.users.get(node, ())
        if user.op is Op.MUL
    ]
    return scaled_cost < cost + min(sum(factors) * reach.magnitude / WORD, WIDE_COST * len(factors))


def _room_before_clamp(prices: Prices, reach: Reach, stores: list[Node]) -> float:
    """The sum that updates a variable is cheapest in the same units, before it is clamped."""
    largest = reach.magnitude
    for store in stores:
        value = unclamped(store.args[0])
        if value.op is not Op.CONST:
            derived = prices.derived(value)
            largest = max(largest, derived.magnitude if derived else math.inf)
    return largest / reach.magnitude if reach.magnitude else 1.0
