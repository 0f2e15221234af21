"""The array graph to a scalar program: small arrays unrolled, large ones as loops, in place."""

from __future__ import annotations

import functools
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from qsmith.compiler.analysis.grids import divisor_of
from qsmith.compiler.frontend.layout import (
    Array,
    Index,
    Memory,
    affine,
    blurred,
    longest_unrolled,
    strides_of,
    unrolled,
)
from qsmith.compiler.ir import intervals
from qsmith.compiler.ir.array_graph import ArrayGraph, ArrayNode, Form, Region
from qsmith.compiler.ir.builder import Builder
from qsmith.compiler.ir.operations import BY_NUMPY_NAME, OPERATIONS
from qsmith.compiler.ir.program import Kind, Node, Op, Program, Role, Variable
from qsmith.compiler.ir.types import IntegerType, integer_type_of
from qsmith.compiler.ir.verifier import verified
from qsmith.compiler.passes.simplify import is_power_of_two
from qsmith.language.backend import Primitive
from qsmith.language.curves import LOG2
from qsmith.language.eager import DIVISIONS
from qsmith.language.flags import IF_USED, Flag
from qsmith.language.signal import MAX_COUNT_BITS, Parameter
from qsmith.language.source import Source

_HEADINGS = {
    Role.OUTPUT: Source("", 0, "The outputs.", "", is_implicit=True),
    Role.STATE: Source("", 0, "The state, for the next step.", "", is_implicit=True),
}
_MIDDLING = 144  # elements
_MAX_FUSED_DEPTH = 24  # operations in one fused element, which is computed by recursion
_MAX_SELECTED = 3  # an axis this short is indexed by comparisons, so its formats stay apart


@dataclass(frozen=True)
class _Home:
    """Where an array lives between steps, passes or branches: a buffer, or a variable each."""

    shape: tuple[int, ...]
    variables: tuple[Variable, ...]

    @property
    def buffer(self) -> Variable | None:
        return self.variables[0] if self.variables[0].length else None

    def typed(self, dtype: Any, bounds: tuple[Any, Any] | None = None) -> _Home:
        return _Home(self.shape, tuple(_typed(v, dtype, bounds) for v in self.variables))


def _typed(variable: Variable, given: Any, bounds: tuple[Any, Any] | None = None) -> Variable:
    """A buffer's elements share its bounds, so it has only those of its type."""
    dtype = integer_type_of(given)
    if dtype is None:
        return variable
    lo, hi = intervals.meet(dtype.span, (-(2**MAX_COUNT_BITS), 2**MAX_COUNT_BITS))
    if bounds and not variable.length:
        lo, hi = (int(end.flat[variable.element]) for end in bounds)
    return replace(variable, dtype=dtype, lo=lo, hi=hi)


def unroll(graph: ArrayGraph, states: list[_Home] | None = None) -> Program:
    spec, body = graph.spec, graph.body
    memory = Memory(Builder(spec.source), longest_unrolled(body))
    ports = {}
    for name, signal in graph.inputs.items():
        length = signal.size if signal.shape else None
        for form, kind in ((Form.INPUT, Kind.REAL), (Form.VALID, Kind.BOOL)):
            if form is Form.INPUT or signal.optional.any():
                port = Variable(name, Role.INPUT, kind, spec.source, length, signal.shape)
                port = replace(port, is_configured=isinstance(signal, Parameter))
                # All 64 bits could not be clamped as a real number, so those arrive as counts.
                is_typed = signal.dtype is not None and signal.dtype.itemsize < 8
                ports[form, name] = _typed(port, signal.dtype) if is_typed else port
    context = _Context(memory, ports, body, _indexed(body), {})
    count = len(graph.output_shapes)
    outputs = [
        context.home(Role.OUTPUT, name, result, memory.is_large(result.shape)).typed(
            graph.integer_outputs.get(name)
        )
        for name, result in zip(graph.output_shapes, body.results, strict=False)
    ]
    states = states or [
        context.home(
            Role.STATE, path, new, context.needs_buffer(old, new), state.initial.ravel()
        ).typed(state.dtype, state.bounds)
        for (path, state), old, new in zip(
            spec.all_states(), body.parameters, body.results[count:], strict=True
        )
    ]
    for result, home in zip(body.results, (*outputs, *states), strict=True):
        context.final.update(dict.fromkeys(_becoming(result), home.variables[0].dtype))
    _Scope(context, body, {}, [*outputs, *states]).run(states)
    results = (variable for home in outputs for variable in home.variables)
    entries = {point: unroll(entry, states) for point, entry in graph.entries.items()}
    program = Program(memory.builder.finish(), (*ports.values(), *results), entries)
    return verified(program, "unrolling")


def _becoming(result: ArrayNode) -> list[ArrayNode]:
    """A result, and what it is in the branches that give it."""
    if result.op is not Form.RESULT or result.args[0].op is not Form.WHEN:
        return [result]
    arms = (region.results[result.detail] for region in result.args[0].regions)
    return [result, *(node for arm in arms for node in _becoming(arm))]


def _indexed(region: Region) -> set[ArrayNode]:
    """The arrays that are read or written at an index known only at run time."""
    found = set()
    for node in region.nodes:
        if node.op in (Form.TAKE, Form.PUT) and node.args[0].shape[node.detail] > _MAX_SELECTED:
            found |= {node.args[0], node} if node.op is Form.PUT else {node.args[0]}
        for inner in node.regions:
            found |= _indexed(inner)
        if node.op is Form.LIMIT and node.args[0] in found:
            found.add(node)
        if node.op is Form.RESULT and any(
            inner.results[node.detail] in found for inner in node.args[0].regions
        ):
            found.add(node)
    return found


@dataclass(frozen=True)
class _Context:
    memory: Memory
    ports: Mapping[tuple[Form, str], Variable]
    body: Region
    indexed: set[ArrayNode]
    final: dict[ArrayNode, IntegerType | None]  # the type of the variable that each ends up in

    def needs_buffer(self, *nodes: ArrayNode) -> bool:
        return any(self.memory.is_large(node.shape) or node in self.indexed for node in nodes)

    def home(
        self, role: Role, name: str, like: ArrayNode, buffered: bool, initial: object = ()
    ) -> _Home:
        kind = Kind.BOOL if like.is_bool else Kind.REAL
        values = tuple(np.array(initial, bool if like.is_bool else float).tolist())
        source = like.source if role is not Role.LOCAL else self.memory.builder.source
        make = functools.partial(Variable, name, role, kind, source, shape=like.shape)
        if buffered:
            return _Home(like.shape, (make(length=like.size, initial=values),))
        each = (make(element=i, initial=values[i : i + 1]) for i in range(like.size))
        return _Home(like.shape, tuple(each))


def _operands(node: ArrayNode) -> tuple[ArrayNode, ...]:
    """`a[i, j] = x` is traced as a whole row put back, and is taken here as (a, i, x, j)."""
    if node.op is Form.PUT and len(node.shape) == 2 and node.shape[0] > _MAX_SELECTED:
        matrix, i, row = node.args
        if row.op is Form.PUT and row.args[0].op is Form.TAKE and not node.detail:
            old, j, x = row.args
            if old.args == (matrix, i) and not old.detail:
                return matrix, i, x, j
    return node.args


def _has_effect(node: ArrayNode) -> bool:
    if node.op is Form.LIMIT:
        return not node.detail & IF_USED
    inner = (n for region in node.regions for n in region.nodes if n.op is not Form.BREAK)
    return node.op in (Form.FLAG, Form.BREAK) or any(map(_has_effect, inner))


class _Scope:
    """Translates one region. It may overwrite only the buffers that it owns."""

    def __init__(
        self, context: _Context, region: Region, outer: dict[ArrayNode, Array], homes: list[_Home]
    ) -> None:
        self.context, self.memory, self.builder = context, context.memory, context.memory.builder
        self.region, self.homes, self.arrays = region, homes, dict(outer)
        self.foreign = {v for array in outer.values() for v, _ in array.reads}
        self.foreign |= set(context.ports.values())
        self.foreign -= {home.buffer for home in homes if home.buffer}
        self.results: dict[ArrayNode, list[_Home]] = {}
        self.uses = Counter(region.results)  # those still to come
        self.nodes = []
        for node in reversed(region.nodes):
            if node.op is not Form.PARAMETER and (self.uses[node] or _has_effect(node)):
                self.nodes.append(node)
                self.uses.update(node.reads() if node.regions else _operands(node))

    def run(self, parameters: Sequence[_Home] = ()) -> None:
        entry = self.builder.source
        is_top = self.region is self.context.body
        carried = self.region.parameters[len(self.region.parameters) - len(parameters) :]
        unchanged = dict(zip(carried, parameters, strict=True))
        for node, home in unchanged.items():
            self.arrays[node] = self._read(home)
        for node in reversed(self.nodes):
            self.builder.source = node.source
            operands = _operands(node)
            args = [self._array(arg) for arg in operands if arg.op not in (Form.WHEN, Form.LOOP)]
            if node.regions:
                self._control(node, args)
                continue
            self.uses.subtract(operands)
            array = self._translate(node, args)
            if array is not None:
                self.arrays[node] = self._settle(node, array)
        for node, home in zip(self.region.results, self.homes, strict=True):
            self.builder.source = _HEADINGS.get(home.variables[0].role, entry) if is_top else entry
            array = self._array(node)
            self.uses[node] -= 1
            if is_top and not home.buffer and unchanged.get(node) is home:
                continue  # a store would make it one of the states that a start sets
            if home.buffer and array.buffer is not home.buffer:
                self._vacate(home.buffer)
            self._write(home, array)

    def _array(self, node: ArrayNode) -> Array:
        if node.op is not Form.CONSTANT:
            return self.arrays[node]
        if self.memory.is_large(node.shape):
            return self.memory.table(node.detail)
        return unrolled(
            node.shape, [self.builder.constant(x) for x in node.detail.ravel().tolist()]
        )

    def _read(self, home: _Home) -> Array:
        if home.buffer:
            return self.memory.contents(home.buffer, home.shape)
        return unrolled(home.shape, [self.builder.load(variable) for variable in home.variables])

    def _write(self, home: _Home, array: Array) -> None:
        if home.buffer:
            self.memory.write(home.buffer, array)
            return
        pairs = list(zip(home.variables, self.memory.elements(array), strict=True))
        # A delay line moves its far end first, so that nothing waits in a register.
        shifts_up = any(
            x.variable is v for v, (_, x) in zip(home.variables, pairs[1:], strict=False)
        )
        for variable, element in reversed(pairs) if shifts_up else pairs:
            self.builder.store(variable, element)

    def _readers(self, buffer: Variable) -> list[ArrayNode]:
        return [n for n, array in self.arrays.items() if self.uses[n] and array.reads_from(buffer)]

    def _vacate(self, buffer: Variable, but: ArrayNode | None = None) -> None:
        """Copy out whatever still needs the buffer's present contents."""
        for node in self._readers(buffer):
            if node is not but:
                self.arrays[node] = self.memory.copied(self.arrays[node], node.is_bool)

    def _suits(self, buffer: Variable, node: ArrayNode) -> bool:
        """A buffer of machine integers can be reused only for what is known to fit it."""
        return not buffer.dtype or self.context.final.get(node) == buffer.dtype

    def _destination(self, node: ArrayNode, *reusable: Variable | None) -> Variable:
        """A buffer for `node`: its final home if that is free, to save a copy."""
        pairs = zip(self.region.results, self.homes, strict=True)
        homes = [h.buffer for n, h in pairs if n is node and h.variables[0].role is not Role.OUTPUT]
        for buffer in (*homes, *reusable):
            fits = buffer and buffer.size == node.size and buffer not in self.foreign
            fits = fits and buffer and self._suits(buffer, node)
            if buffer and fits and not self._readers(buffer):
                return buffer
        return self.memory.temporary(node.size, node.is_bool)

    def _settle(self, node: ArrayNode, array: Array) -> Array:
        """Store a recipe that would otherwise run more than once, or never."""
        if array.unrolled is not None or array.buffer or not array.work:
            return array
        if self.uses[node] == 1 and array.work < _MAX_FUSED_DEPTH and not _has_effect(node):
            return array
        if self.uses[node] == 1 and node in self.region.results:
            return array
        buffer = self._destination(node)
        self.memory.write(buffer, array)
        return self.memory.contents(buffer, node.shape)

    def _is_looped(self, node: ArrayNode, args: Sequence[Array]) -> bool:
        """A matrix of middling size gains nothing by unrolling if it already shares one format."""
        is_shared = any(arg.unrolled is None and math.prod(arg.shape) > _MIDDLING for arg in args)
        return self.memory.is_large(node.shape) or (node.size > _MIDDLING and is_shared)

    def _made(self, node: ArrayNode, array: Array, *args: Array) -> Array:
        """Unroll a recipe whose result is small."""
        if self._is_looped(node, args):
            return array
        return unrolled(node.shape, self.memory.elements(array))

    def _translate(self, node: ArrayNode, args: list[Array]) -> Array | None:
        match node.op:
            case Form.INPUT | Form.VALID:
                port = self.context.ports[node.op, node.detail]
                return self._made(node, self.memory.contents(port, node.shape))
            case Form.RESULT:
                return self._read(self.results[node.args[0]][node.detail])
            case Form.FLAG:
                self.builder.effect(Op.RAISE, args[0].at(()), node.detail)
            case Form.BREAK:
                self.builder.effect(Op.BREAK, args[0].at(()))
            case Form.GATHER:
                return self._gather(node, args)
            case Form.REDUCE:
                return self._reduce(node, args[0])
            case Form.TAKE:
                return self._take(node, args[0], args[1].at(()))
            case Form.PUT:
                return self._put(
                    node, args[0], args[1].at(()), args[2], *(x.at(()) for x in args[3:])
                )
            case _:
                return self._elementwise(node, args)
        return None

    def _scalar(self, node: ArrayNode, op: Primitive | Form, args: Sequence[Node]) -> Node:
        builder = self.builder
        builder.source = node.source
        match op:
            case Primitive.ADD:
                return builder.sum((1.0, arg) for arg in args)
            case Primitive.NEGATE:
                return builder.sum([(-1.0, args[0])])
            case Primitive.MULTIPLY:
                return builder.apply(Op.MUL, *args)
            case Primitive.DIVIDE:
                return self._divided(*args)
            case Primitive.SQRT:
                return builder.apply(Op.SQRT, *args, flag=Flag.DOMAIN)
            case Primitive.PREFER:
                return builder.apply(Op.LESS, *args, free=True)
            case Form.CURVE:
                flag = Flag.DOMAIN if node.detail is LOG2 else 0
                return builder.apply(Op.CURVE, *args, curve=node.detail, flag=flag)
            case Form.INTEGER:
                name, dtype = node.detail[0], integer_type_of(node.detail[1])
                assert dtype is not None
                flag = Flag.DIVIDE_BY_ZERO if name in DIVISIONS else 0
                return builder.integer(BY_NUMPY_NAME[name], dtype, *args, flag=flag)
            case Form.LIMIT:
                return builder.apply(Op.LIMIT, *args, flag=node.detail)
        return builder.apply(OPERATIONS[op.name], *args)

    def _divided(self, dividend: Node, divisor: Node) -> Node:
        """A product with the reciprocal, which is marked `free` to tell it from one in the spec."""
        builder = self.builder
        inverse = builder.apply(Op.RECIPROCAL, divisor, flag=Flag.DIVIDE_BY_ZERO)
        if dividend.op is not Op.CONST and inverse.op is not Op.CONST:
            return builder.share(Op.MUL, Kind.REAL, (dividend, inverse), free=True)
        factor, signal = (dividend, inverse) if dividend.op is Op.CONST else (inverse, dividend)
        weight = factor.number
        is_plain = not weight or not math.isfinite(weight) or signal.op is Op.CONST
        if factor is inverse:
            is_plain |= float(weight).is_integer() or signal.op is Op.RECIPROCAL
            is_plain |= is_power_of_two(weight) or divisor_of(weight) != divisor.number
        if is_plain:
            return builder.apply(Op.MUL, dividend, inverse)
        return builder.share(Op.SUM, Kind.REAL, (signal,), weights=(weight,), free=True)

    def _elementwise(self, node: ArrayNode, args: list[Array]) -> Array:
        if self._is_looped(node, args):
            args = [
                self.memory.indexable(a, n.is_bool) for a, n in zip(args, node.args, strict=True)
            ]

        def at(index: Index) -> Node:
            return self._scalar(node, node.op, [arg.at(index) for arg in args])

        reads = tuple(read for arg in args for read in arg.reads)
        # Scaling by one number, as for an input's units, usually vanishes into a format.
        uniform = any(a.op is Form.CONSTANT and np.ptp(a.detail * 1.0) == 0 for a in node.args)
        is_free = (
            uniform and node.op in (Primitive.ADD, Primitive.MULTIPLY) and not node.source.target
        )
        work = (not is_free) + max(arg.work for arg in args)
        return self._made(node, Array(node.shape, at, reads=reads, work=work), *args)

    def _gather(self, node: ArrayNode, args: list[Array]) -> Array:
        positions, memory = node.detail, self.memory
        if not self._is_looped(node, args):
            starts = np.cumsum([0, *(arg.size for arg in node.args)])
            owners = np.searchsorted(starts, positions.ravel(), side="right") - 1
            picked = (
                args[i].at(memory.index(np.unravel_index(position - starts[i], args[i].shape)))
                for i, position in zip(owners, positions.ravel(), strict=True)
            )
            return unrolled(node.shape, list(picked))
        if len(args) == 1 and (view := self._view(node, args[0])):
            return view
        buffer = self._destination(node, *(arg.buffer for arg in args))
        memory.scatter(buffer, [self._flat(arg, node.is_bool) for arg in args], positions)
        return memory.contents(buffer, node.shape)

    def _flat(self, array: Array, is_bool: bool) -> Array:
        size = math.prod(array.shape)
        if array.unrolled is not None:
            return unrolled((size,), list(array.unrolled.flat))
        if len(array.shape) == 1:
            return array
        buffer = array.buffer or self.memory.copied(array, is_bool).buffer
        assert buffer is not None
        return self.memory.contents(buffer, (size,))

    def _view(self, node: ArrayNode, base: Array) -> Array | None:
        """A slice, transpose or broadcast, as a recipe that moves nothing."""
        positions = node.detail
        if base.buffer:
            base = self._flat(base, node.is_bool)
        axes = np.unravel_index(positions, base.shape) if base.shape else ()
        maps = [found for axis in axes if (found := affine(np.asarray(axis)))]
        if len(maps) < len(axes):
            return None
        if base.work and positions.size > math.prod(base.shape):
            base = self.memory.copied(base, node.is_bool)
        source = self.memory.indexable(base, node.is_bool)

        def at(index: Index) -> Node:
            return source.at(tuple(self.memory.offset(index, steps, i) for i, steps in maps))

        reads = tuple((v, p if p is None else p.ravel()[positions]) for v, p in source.reads)
        return Array(node.shape, at, reads=reads, work=source.work)

    def _reduce(self, node: ArrayNode, rows: Array) -> Array:
        builder, length = self.builder, rows.shape[-1]

        def straight(index: Index) -> Node:
            items = [rows.at((*index, builder.constant(i))) for i in range(length)]
            if node.detail is Primitive.ADD:
                return self._scalar(node, node.detail, items)
            return functools.reduce(lambda a, b: self._scalar(node, node.detail, [a, b]), items)

        def looped(index: Index) -> Node:
            builder.source = node.source
            total = self.memory.temporary(None, node.is_bool)
            skip = int(node.detail is not Primitive.ADD)
            zero = builder.constant(0.0)
            builder.store(total, rows.at((*index, builder.constant(0))) if skip else zero)
            with builder.loop(length - skip) as i:
                item = rows.at((*index, builder.sum([(1, i)], skip)))
                builder.store(total, self._scalar(node, node.detail, [builder.load(total), item]))
            return builder.load(total)

        # A few long sums are unrolled around their loops. Many short ones are not unrolled.
        loops = length > self.memory.longest or (rows.unrolled is None and length > 4)
        at, work = (looped, _MAX_FUSED_DEPTH) if loops else (straight, rows.work + 1)
        array = Array(node.shape, at, reads=blurred(rows), work=work)
        if loops and node.size > 4 and not self._is_looped(node, [rows]):
            array = self.memory.copied(array, node.is_bool)
        return self._made(node, array, rows)

    def _matches(self, index: Node, position: Node) -> Node:
        return self.builder.apply(Op.EQUAL, index, position)

    def _take(self, node: ArrayNode, base: Array, index: Node) -> Array:
        axis, builder = node.detail, self.builder
        chooses = base.unrolled is not None and base.shape[axis] <= _MAX_SELECTED
        source = base if chooses else self.memory.indexable(base, node.is_bool)

        def at(rest: Index) -> Node:
            if not chooses:
                return source.at((*rest[:axis], index, *rest[axis:]))
            positions = self.memory.index(range(base.shape[axis]))
            chosen, *others = (source.at((*rest[:axis], i, *rest[axis:])) for i in positions)
            for i, other in zip(positions[1:], others, strict=True):
                chosen = builder.apply(Op.SELECT, self._matches(index, i), other, chosen)
            return chosen

        array = Array(node.shape, at, reads=blurred(source), work=source.work)
        is_indexed_again = node in self.context.indexed and self.uses[node] == 1 and not chooses
        return array if is_indexed_again else self._made(node, array)

    def _put(self, node: ArrayNode, base: Array, index: Node, value: Array, *within: Node) -> Array:
        axis, builder, memory = node.detail, self.builder, self.memory
        if base.unrolled is not None and base.shape[axis] <= _MAX_SELECTED:

            def at(where: Index) -> Node:
                new = value.at(where[:axis] + where[axis + 1 :])
                return builder.apply(
                    Op.SELECT, self._matches(index, where[axis]), new, base.at(where)
                )

            return self._made(node, Array(node.shape, at))
        buffer = base.buffer
        if (
            buffer is None
            or buffer in self.foreign
            or self.uses[node.args[0]]
            or not self._suits(buffer, node)
        ):
            buffer = memory.temporary(node.size, node.is_bool)
            memory.write(buffer, base)
        self._vacate(buffer)
        if value.reads_from(buffer):
            value = memory.copied(value, node.is_bool)
        for rest in memory.each(value):
            where = memory.offset(
                (*rest[:axis], index, *within, *rest[axis:]), strides_of(node.shape)
            )
            builder.store(buffer, value.at(rest), where)
        return memory.contents(buffer, node.shape)

    def _control(self, node: ArrayNode, args: list[Array]) -> None:
        inside = Counter(node.reads())
        for outer in inside:  # a recipe must not run once for each pass
            if outer in self.arrays and self.arrays[outer].work and outer not in node.args:
                self.arrays[outer] = self.memory.copied(self.arrays[outer], outer.is_bool)
        homes: list[_Home] = []
        for i in range(len(node.regions[0].results)):
            homes.append(self._result_home(node, i, inside, homes))
        if node.op is Form.LOOP:
            for home, first in zip(homes, node.args, strict=True):
                self._write(home, self._array(first))
        visible = {n: self.arrays[n] for n in inside if n in self.arrays}
        if node.op is Form.LOOP:  # or each pass would copy these into a buffer again
            indexed = _indexed(node.regions[0])
            for outer in (n for n in visible if n in indexed and n not in node.args):
                visible[outer] = self.memory.indexable(visible[outer], outer.is_bool)
        scopes = [_Scope(self.context, region, visible, homes) for region in node.regions]
        if node.op is Form.WHEN:
            self.builder.branch(args[0].at(()), scopes[0].run, scopes[1].run)
        else:
            with self.builder.loop(node.detail) as index:
                scopes[0].arrays[node.regions[0].parameters[0]] = unrolled((), [index])
                scopes[0].run(homes)
        self.uses.subtract(inside)
        self.results[node] = homes

    def _result_home(
        self, node: ArrayNode, i: int, inside: Counter[ArrayNode], taken: list[_Home]
    ) -> _Home:
        """Where a branch or a loop leaves a result: in the old array, if that is done with."""
        ends = [region.results[i] for region in node.regions]
        is_loop = node.op is Form.LOOP
        carried = [node.regions[0].parameters[i + 1]] if is_loop else []
        if len({end.is_bool for end in (*ends, *carried)}) > 1:
            raise node.source.error("One path gives a condition here, and another a number.")
        buffered = self.context.needs_buffer(*ends, *carried)
        for old in [node.args[i]] if is_loop else ends:
            buffer = self.arrays[old].buffer if old in self.arrays else None
            done = self.uses[old] == (1 if is_loop else inside[old])
            free = buffer not in self.foreign and all(home.buffer is not buffer for home in taken)
            if buffer and done and free and all(self._suits(buffer, end) for end in ends):
                self._vacate(buffer, but=old)
                return _Home(old.shape, (buffer,))
        name = next((x.source.target for x in (*ends, node) if x.source.target), "")
        return self.context.home(Role.LOCAL, name, ends[0], buffered)
