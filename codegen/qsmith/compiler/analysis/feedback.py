"""Which values feed on earlier steps, and where that can magnify a small error without limit."""

from __future__ import annotations

import numpy as np
import scipy.sparse
from scipy.sparse.csgraph import connected_components

from qsmith.compiler.analysis.dependence import downstream
from qsmith.compiler.ir.program import Node, Op, Program, Role, Variable, walk

Key = Node | Variable


def causes(program: Program) -> dict[Key, list[Key]]:
    """What each value and variable is made from. A store also depends on the branches around it."""
    found: dict[Key, list[Key]] = {variable: [] for variable in program.variables()}
    for node in program.nodes():
        found[node] = [arg for arg in node.args if arg.op is not Op.CONST]
        if node.op is Op.LOAD:
            found[node].append(node.target)
        elif node.op is Op.STORE:
            found[node.target].append(node)
    for node in program.nodes():
        breaks = [inner for block in node.blocks for inner in block if inner.op is Op.BREAK]
        for inner in (inner for block in node.blocks for inner in walk(block)):
            if inner.op is Op.STORE:
                found[inner] += [node, *breaks]
    return found


def reached(links: dict[Key, list[Key]], sources: set[Key]) -> set[Key]:
    """The sources, and all that `links` lead to from them."""
    found, pending = set(sources), list(sources)
    while pending:
        new = set(links.get(pending.pop(), ())) - found
        found |= new
        pending += new
    return found


def effects(program: Program) -> dict[Key, list[Key]]:
    """The reverse of `causes`."""
    found: dict[Key, list[Key]] = {}
    for key, made_from in causes(program).items():
        for cause in made_from:
            found.setdefault(cause, []).append(key)
    return found


def state_dependent(program: Program) -> set[Key]:
    return reached(effects(program), set(program.variables(Role.STATE)))


def magnifying(program: Program, is_chaotic: bool = False) -> tuple[set[Key], set[Key]]:
    """All that follows a nonlinear operation on a state; and that part of it where the operation
    lies in a feedback loop, so that an error which it has magnified may stay for ever.

    Sums, clamps and wraps magnify nothing, so a plain average or integrator is in neither. But
    switching between linear laws can, and counts in a program that is known to be chaotic.
    """
    links, evolving = effects(program), state_dependent(program)
    gaps = downstream(program, lambda node: node.op is Op.PRESENT)

    def magnifies(node: Node) -> bool:
        if evolving.isdisjoint(node.args):
            return False
        if is_chaotic and (node.op.chooses or node.op in (Op.ABS, Op.WRAP)):
            return True
        if node.op is Op.MUL:
            return not any(arg.variable and arg.target.role is Role.TABLE for arg in node.args)
        if node.op is Op.SELECT:  # a filter that coasts through a gap integrates its errors
            return node.args[0] in gaps
        return node.op.is_steep or (node.site is not None and node.op is not Op.WRAP)

    sources: set[Key] = {node for node in program.nodes() if magnifies(node)}
    return reached(links, sources), reached(links, sources & _in_loops(links))


def _in_loops(links: dict[Key, list[Key]]) -> set[Key]:
    """The values that feed back on themselves through a state."""
    keys = list(dict.fromkeys([*links, *(key for found in links.values() for key in found)]))
    place = {key: i for i, key in enumerate(keys)}
    edges = np.array([(place[a], place[b]) for a in links for b in links[a]], int).reshape(-1, 2)
    graph = scipy.sparse.coo_array((np.ones(len(edges)), tuple(edges.T)), shape=(len(keys),) * 2)
    labels = dict(zip(keys, connected_components(graph, connection="strong")[1], strict=True))
    loops = {labels[key] for key in keys if isinstance(key, Variable) and key.role is Role.STATE}
    return {key for key in keys if labels[key] in loops}
