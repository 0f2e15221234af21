"""Find the states that settle whatever the data are, and how near counts as settled."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Mapping, Sequence

import numpy as np

from qsmith.compiler.analysis.feedback import causes, reached
from qsmith.compiler.analysis.guide import Weight
from qsmith.compiler.analysis.parameters import has_parameters
from qsmith.compiler.analysis.ranges import failed_claims
from qsmith.compiler.analysis.simulation import Twin
from qsmith.compiler.ir.arithmetic import POINT, normalised, scaled_constant, scaled_hold
from qsmith.compiler.ir.interpreter import Interpreter
from qsmith.compiler.ir.program import Kind, Number, Program, Role, Variable
from qsmith.compiler.ir.rewrite import without_dead_code
from qsmith.compiler.lowering.lower import Lowered
from qsmith.compiler.lowering.plan import FormatPlan
from qsmith.compiler.passes.folding import Folder, NotConstantError
from qsmith.compiler.passes.settled_path import Settled, settled_test, short_step, with_settled_path
from qsmith.language.dataset import Dataset

Tail = Sequence[Sequence[Number]]  # a state's elements, on each of some steps

_WORK = 500_000  # operations to interpret, while waiting for the states to repeat
_FEWEST_FROM_COLD = 1000  # steps; if there is no time for so many, the twin does the waiting
_FEWEST_FROM_WARM, _MOST_FROM_WARM = 2, 16
_TWIN_WORK, _LONGEST_WAIT = 3e8, 1 << 14
_STILL = 2.0**-36  # of a value, by which it may move in one of the twin's waits
_MOST_WAITS, _CONVERGING = 12, 1 / 8  # it waits again while the move falls to this share each time
_SHARE = 1 / 4  # of a tolerance, for taking all the states as settled a little early
_WIDEST = 2.0**-10  # of a value, whatever the tuning data say of its weight
_ALIKE = 64  # times an element's size, up to which another's roundings are taken to be like its own
_MOST_REACH = 2**28  # counts, which leaves the test room to double it


def settling(lowered: Lowered, plan: FormatPlan, twin: Twin) -> Lowered | None:
    """The same formats with a short step for settled states, if that repays its flash."""
    program, costs = lowered.program, plan.costs
    if has_parameters(program):
        return None
    complete = Folder(program, {}, {}, keeps_flags=False).whole()
    needs = _undriven(complete)
    alone = without_dead_code(complete, needs)
    if costs.total(alone) <= 2 * costs.limit * len(needs):  # the test would cost as much
        return None
    reals = {(v.name, v.element): v for v in plan.program.variables(Role.STATE)}
    real = {state: reals.get((state.name, state.element)) for state in needs}
    if _WORK // alone.operations >= _FEWEST_FROM_COLD:
        tails = _tails(alone, list(needs))
    else:
        tails = _tails_near(alone, _limits(twin, real))
    count = sum(state.size for state in needs)
    points = {state: _point(state, real[state], tail, plan, count) for state, tail in tails.items()}
    settled = {state: point for state, point in points.items() if point}
    settled = {state: point for state, point in settled.items() if needs[state] <= settled.keys()}
    if not settled:
        return None
    try:
        short, folder = short_step(program, tuple(settled.items()))
    except NotConstantError:
        return None
    test = costs.total(Program(settled_test(settled, program.ports[0].source), ()))
    flash = costs.in_flash(costs.total(short) + test)
    # The test adds to the worst case.
    if sum(costs.of(node) * times for node, times in folder.folded) <= test + flash:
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
        is_plain = not any(variable.is_long for variable in states)
        if is_plain and all(variable.role is not Role.INPUT for variable in behind):
            found[state] = states
    return found


def _tails(program: Program, states: Sequence[Variable]) -> dict[Variable, Tail]:
    """The values that each state ends up going round, unless it is still on its way."""
    interpreter, steps = (
        Interpreter(Program(program.body, ())),
        dict[tuple[tuple[Number, ...], ...], int](),
    )
    for step in range(_WORK // program.operations):
        interpreter.step({})
        row = tuple(tuple(interpreter.memory.get(state, state.initial)) for state in states)
        if row in steps:
            return dict(zip(states, zip(*list(steps)[steps[row] :], strict=True), strict=True))
        steps[row] = step
    late = zip(states, zip(*list(steps)[len(steps) // 2 :], strict=True), strict=False)
    return {state: tail for state, tail in late if all(map(_comes_back, zip(*tail, strict=True)))}


def _comes_back(values: Sequence[Number]) -> bool:
    """Roundings can keep a settled state wandering, but only where it has been before."""
    earlier = [_counts(value) for value in values[: len(values) // 2 + 1]]
    return min(earlier) <= _counts(values[-1]) <= max(earlier)


def _limits(twin: Twin, real: Mapping[Variable, Variable | None]) -> dict[Variable, list[Number]]:
    """Where the twin's states come to rest, in the C's formats. Empty unless they all do."""
    middles = {name: (x.count_lo + x.count_hi) // 2 for name, x in twin.spec.inputs.items()}
    steps = int(min(_TWIN_WORK / twin.work, _LONGEST_WAIT)) // 2 + 1
    held = {
        name: np.repeat(signal.values(middles[name])[None], steps, axis=0)
        for name, signal in twin.spec.inputs.items()
    }
    (recording,) = twin.recordings(Dataset("", held))
    states, columns = twin.first_states(recording).copy(), twin.columns(Role.STATE)
    parts = {state: columns[source] for state, source in real.items() if source in columns}
    places, last_move = np.r_[tuple(parts.values())], math.inf
    twin.run(recording, carried=states)
    for _ in range(_MOST_WAITS * (len(parts) == len(real))):
        before = states[places]
        twin.run(recording, carried=states)
        moves = abs(states[places] - before)
        if (moves <= _STILL * abs(states[places])).all():
            return {v: [_in_format(v, x) for x in states[at].tolist()] for v, at in parts.items()}
        if not moves.max() < last_move * _CONVERGING:
            break
        last_move = moves.max()
    return {}


def _in_format(state: Variable, value: float) -> Number:
    if state.kind is Kind.SCALED:
        return scaled_hold(scaled_constant(value / state.unit))
    return bool(value) if state.kind is Kind.BOOL else round(value / state.unit)


def _tails_near(program: Program, limits: Mapping[Variable, list[Number]]) -> dict[Variable, Tail]:
    """Where the C's own roundings take the states from there."""
    interpreter, rows = Interpreter(Program(program.body, ())), []
    interpreter.memory |= limits
    steps = min(max(_WORK // program.operations, _FEWEST_FROM_WARM), _MOST_FROM_WARM)
    for _ in range(steps if limits else 0):
        interpreter.step({})
        rows.append([tuple(interpreter.memory[state]) for state in limits])
    return dict(zip(limits, zip(*rows, strict=True), strict=True))


def _counts(value: Number) -> float:
    return math.ldexp(value[0], value[1] - POINT) if isinstance(value, tuple) else value


def _point(
    state: Variable, real: Variable | None, tail: Tail, plan: FormatPlan, elements: int
) -> Settled | None:
    """Each middle value, with a reach that covers the rest. None if they are too far apart."""
    is_exact = real is None or state.kind is Kind.BOOL or real in plan.scales.steps
    weight = plan.guide.weights.get(real, Weight()) if real else Weight()
    # A buffer's gain is already that of all its elements, with random signs.
    error = weight.absolute * state.unit * elements / math.sqrt(state.size)
    values, spreads = zip(*map(_middle, zip(*tail, strict=True)), strict=True)
    sizes, wander = abs(np.array([_counts(value) for value in values])), np.array(spreads)
    share = 0.0 if is_exact else _WIDEST
    if wander.max() > share * sizes.max():
        return None
    if state.length:  # a few steps show little of one element, but much of all that are like it
        wander = 2 * (wander * (sizes <= _ALIKE * sizes[:, None])).max(1)
    reaches = np.maximum(wander, np.minimum(share * sizes, _SHARE / error if error else np.inf))
    last_bits = [_counts((1, x[1])) if isinstance(x, tuple) and x[0] else 1 for x in values]
    counts = np.minimum(np.ceil(reaches / last_bits), _MOST_REACH) * (sizes > 0)
    return Settled(values, tuple(counts.astype(int).tolist()))


def _middle(seen: Sequence[Number]) -> tuple[Number, float]:
    """The median, and how far the others are from it."""
    ordered = sorted((normalised(*x) if isinstance(x, tuple) else x for x in seen), key=_counts)
    value = ordered[len(ordered) // 2]
    return value, max(abs(_counts(end) - _counts(value)) for end in (ordered[0], ordered[-1]))
