"""Clamp and store each result as soon as it is made, so that it need not wait on the stack.

Array code makes every element before it stores any, and C compilers keep to that order.
"""

from __future__ import annotations

import dataclasses

from qsmith.compiler.ir.program import Node, Op, Program, Variable, walk

_FEW_RESULTS = 2  # which fit the registers, and read better together at the end


def scheduled(program: Program, is_bytewise: bool = False) -> Program:
    body = program.body
    results = {node.args[0] for node in body if node.op is Op.STORE}
    if sum(result.op is not Op.CONST for result in results) <= _FEW_RESULTS:
        return program
    places: dict[Node, tuple[int, ...]] = {}
    last_read: dict[Variable, tuple[int, ...]] = {}
    for i, node in enumerate(body):
        signals = [arg for arg in node.args if arg.op is not Op.CONST]
        places[node] = (i,)
        finishes = node.op.finishes or (
            is_bytewise and node.op is Op.SUM
        )  # so few values fit there
        if finishes and len(signals) == 1 and signals[0].op is not Op.LOAD:
            after = last_read.get(node.target, ()) if node.variable else ()
            places[node] = (max(places[signals[0]], after)[0], i)
        for inner in walk((node,)):
            for variable in filter(None, (x.variable for x in (inner, *inner.args))):
                last_read[variable] = max(last_read.get(variable, ()), places[node])
    return dataclasses.replace(program, body=tuple(sorted(body, key=places.__getitem__)))
