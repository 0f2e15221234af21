"""A second, short step for when states that the data do not move have settled.

A Kalman filter's covariance is such a state. Near its limit, and with every input present, all
that follows from it is a constant, so the short step leaves it alone and uses those constants.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Mapping
from typing import NamedTuple

from qsmith.compiler.ir.copying import (
    Copier,
    Origins,
    constant,
    counted_loop,
    integer_sum,
    load,
    refreshing,
    store,
)
from qsmith.compiler.ir.operations import Operation
from qsmith.compiler.ir.program import Block, Kind, Node, Number, Op, Program, Role, Variable
from qsmith.compiler.passes.folding import Folder, known_number, presence_tests
from qsmith.language.source import Source

LATCH = "step.is_settled"  # no state of a spec has this name


class Settled(NamedTuple):
    """For each element of a state."""

    values: tuple[Number, ...]
    reaches: tuple[int, ...]  # how far a count or a mantissa may be from it, and be taken for it


def with_settled_path(
    program: Program,
    settled: Mapping[Variable, Settled],
    origins: Origins,
    whole: Program | None = None,
) -> Program:
    """`whole` does the same as `program`, and is what runs until the states have settled."""
    whole = whole or program
    if not settled:
        return whole
    names = ", ".join(dict.fromkeys(state.name for state in settled))
    text = f"a short step, once these have settled: {names}"
    source = dataclasses.replace(program.ports[0].source, text=text, target="is_settled")
    # The short step leaves those states alone, so they need no test until a whole step has run.
    latch = Variable(LATCH, Role.STATE, Kind.BOOL, source, initial=(False,), is_cached=True)
    unlatch = store(latch, known_number(False, Kind.BOOL), None, source)
    before, after = load(latch, None, source), load(latch, None, source)
    test = settled_test(settled, source)
    testing = (*test, store(latch, test[-1], None, source))
    presences, copier = presence_tests(program), Copier({})
    behind = {node for cone in presences.values() for node in cone}
    made = [before, _mostly(before, (), testing), after]
    made += copier.block(tuple(node for node in program.nodes() if node in behind))
    applies = after
    for present in map(copier.get, presences):
        made.append(applies := Node(Op.AND, Kind.BOOL, (applies, present), source, lo=0, hi=1))
    short, folder = short_step(program, tuple(settled.items()))
    origins.update(folder.origins)
    body = (*made, _mostly(applies, short.body, (unlatch, *whole.body)))
    return Program(body, program.ports, refreshing(program, (dataclasses.replace(unlatch),)))


@functools.lru_cache(maxsize=2)  # for a large covariance it takes seconds
def short_step(
    program: Program, settled: tuple[tuple[Variable, Settled], ...]
) -> tuple[Program, Folder]:
    folder = Folder(program, {state: point.values for state, point in settled}, {})
    return folder.step(), folder


def _mostly(condition: Node, usual: Block, rare: Block) -> Node:
    return Node(Op.IF, Kind.NONE, (condition,), condition.source, blocks=(usual, rare), rare_arm=1)


def settled_test(settled: Mapping[Variable, Settled], source: Source) -> Block:
    """Statements whose last says whether the states are near enough to their limits."""
    made: list[Node] = []
    tests = []
    for state, point in settled.items():
        if state.length:
            made += _test_of_buffer(state, point, source)
        else:
            value, reach = point.values[0], constant(point.reaches[0])
            made += _test(load(state, None, source), known_number(value, state.kind), reach)
        tests.append(made[-1])
    last = tests[0]
    for test in tests[1:]:
        made.append(last := _condition(Op.AND, last, test))
    return tuple(made)


def _condition(op: Operation, *args: Node) -> Node:
    source = next(arg.source for arg in args if arg.op is not Op.CONST)
    return Node(op, Kind.BOOL, args, source, lo=0, hi=1)


def _test(held: Node, value: Node, reach: Node) -> Block:
    if held.kind is Kind.SCALED and held.slack:  # so that one value has several forms
        lo, hi = Op.SCALED_NORMALISE.bounds([(held.lo, held.hi)])
        normal = Node(Op.SCALED_NORMALISE, Kind.SCALED, (held,), held.source, lo=lo, hi=hi)
        return held, *_test(normal, value, reach)
    if held.kind is Kind.SCALED:
        return held, _condition(Op.SCALED_NEAR, held, value, reach)
    if not reach.hi:
        return held, _condition(Op.EQUAL, held, value)
    terms, offset = ([(-1, value)], 0) if value.op is not Op.CONST else ([], -int(value.number))
    gap = integer_sum([(1, held), *terms], offset, held.source)
    size = Node(Op.ABS, Kind.INTEGER, (gap,), held.source, lo=0, hi=gap.magnitude)
    beyond = _condition(Op.LESS, reach, size)
    return held, gap, size, beyond, _condition(Op.NOT, beyond)


def _test_of_buffer(state: Variable, point: Settled, source: Source) -> Block:
    """In a loop, which stops at the first element that is still on its way."""
    loop, (values, reaches) = counted_loop(state.size, source), point
    limits = dataclasses.replace(state, name=f"{state.name}.limit", role=Role.TABLE, initial=values)
    near = Variable(f"{state.name}.reach", Role.TABLE, Kind.INTEGER, source, state.size)
    near = dataclasses.replace(near, initial=reaches, lo=0, hi=max(reaches))
    held, value, reach = (load(v, loop.counter, source) for v in (state, limits, near))
    value = dataclasses.replace(value, slack=0)
    body = [value, reach, *_test(held, value, reach)]
    test = body.pop()
    result, is_far = Variable("is_near", Role.LOCAL, Kind.BOOL, source), _condition(Op.NOT, test)
    body += (
        test,
        store(result, test, None, source),
        is_far,
        Node(Op.BREAK, Kind.NONE, (is_far,), source),
    )
    start = store(result, known_number(False, Kind.BOOL), None, source)
    return start, dataclasses.replace(loop, blocks=(tuple(body),)), load(result, None, source)
