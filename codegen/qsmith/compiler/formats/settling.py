"""Find the states that settle whatever the data are, and how near counts as settled."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence

from qsmith.compiler.analysis.feedback import causes, reached
from qsmith.compiler.analysis.guide import Weight
from qsmith.compiler.analysis.parameters import has_parameters
from qsmith.compiler.analysis.ranges import failed_claims
from qsmith.compiler.ir.arithmetic import POINT, normalised
from qsmith.compiler.ir.program import Kind, Number, Program, Role, Variable
from qsmith.compiler.ir.rewrite import without_dead_code
from qsmith.compiler.lowering.interpreter import Interpreter
from qsmith.compiler.lowering.lower import Lowered
from qsmith.compiler.lowering.plan import FormatPlan
from qsmith.compiler.passes.settled_path import (
    Folder,
    NotConstantError,
    Settled,
    settled_test,
    with_settled_path,
)

_WORK = 500_000  # operations to interpret, while waiting for the states to repeat
_SHARE = 1 / 4  # of a tolerance, for taking all the states as settled a little early
_WIDEST = 2.0**-10  # of a value, whatever the tuning data say of its weight


def settling(lowered: Lowered, plan: FormatPlan) -> Lowered | None:
    """The same formats with a short step for settled states, if that repays its flash."""
    program, costs = lowered.program, plan.costs
    if has_parameters(program):
        return None
    complete = Folder(program, {}, {}, keeps_flags=False).whole()
    needs = _undriven(complete)
    alone = without_dead_code(complete, needs)
    if costs.total(alone) <= 2 * costs.limit * len(needs):  # the test would cost as much
        return None
    tails = _tails(alone, list(needs))
    points = {state: _point(state, tail, plan, len(needs)) for state, tail in tails.items()}
    settled = {state: point for state, point in points.items() if point}
    settled = {state: point for state, point in settled.items() if needs[state] <= settled.keys()}
    if not settled:
        return None
    folder = Folder(program, {state: point.value for state, point in settled.items()}, {})
    try:
        short = folder.step()
    except NotConstantError:
        return None
    test = costs.total(Program(settled_test(settled, program.ports[0].source), ()))
    flash = costs.in_flash(costs.total(short) + test)
    # The test adds to the worst case.
    if sum(map(costs.of, folder.folded)) <= test + flash:
        return None
    if failed_claims(with_settled_path(program, settled, {})):
        return None
    return dataclasses.replace(lowered, settled=settled)


def _undriven(program: Program) -> dict[Variable, set[Variable]]:
    """Each state that no input bears on, and the states that do, itself included."""
    links, found = causes(program), {}
    for state in program.variables(Role.STATE):
        behind = {key for key in reached(links, {state}) if isinstance(key, Variable)} | {state}
        states = {variable for variable in behind if variable.role is Role.STATE}
        is_plain = not any(variable.length or variable.is_long for variable in states)
        if is_plain and all(variable.role is not Role.INPUT for variable in behind):
            found[state] = states
    return found


def _tails(program: Program, states: Sequence[Variable]) -> dict[Variable, Sequence[Number]]:
    """The values that each state ends up going round, unless it is still on its way."""
    interpreter, steps = Interpreter(Program(program.body, ())), dict[tuple[Number, ...], int]()
    for step in range(_WORK // program.operations):
        interpreter.step({})
        row = tuple(interpreter.memory.get(state, state.initial)[0] for state in states)
        if row in steps:
            return dict(zip(states, zip(*list(steps)[steps[row] :], strict=True), strict=True))
        steps[row] = step
    # Roundings can keep a settled state wandering, but then it comes back to where it has been.
    tails: dict[Variable, Sequence[Number]] = {}
    for state, tail in zip(states, zip(*list(steps)[len(steps) // 2 :], strict=True), strict=False):
        earlier = [_counts(value) for value in tail[: len(tail) // 2 + 1]]
        tails |= {state: tail} if min(earlier) <= _counts(tail[-1]) <= max(earlier) else {}
    return tails


def _counts(value: Number) -> float:
    return math.ldexp(value[0], value[1] - POINT) if isinstance(value, tuple) else value


def _point(
    state: Variable, tail: Sequence[Number], plan: FormatPlan, states: int
) -> Settled | None:
    """The middle value, with a reach that covers the rest. None if they are too far apart."""
    ordered = sorted((normalised(*x) if isinstance(x, tuple) else x for x in tail), key=_counts)
    value = ordered[len(ordered) // 2]
    spread = max(abs(_counts(end) - _counts(value)) for end in (ordered[0], ordered[-1]))
    twins = (v for v in plan.program.variables(Role.STATE) if v.name == state.name)
    real = next((v for v in twins if v.element == state.element), None)
    is_exact = real is None or state.kind is Kind.BOOL or real in plan.scales.steps
    widest = 0.0 if is_exact else _WIDEST * abs(_counts(value))
    if spread > widest:
        return None
    if real is None or not widest:
        return Settled(value)
    error = plan.guide.weights.get(real, Weight()).absolute * state.unit * states
    reach = max(spread, min(widest, _SHARE / error) if error else widest)
    last_bit = _counts((1, value[1])) if isinstance(value, tuple) else 1
    return Settled(value, math.ceil(reach / last_bit))
