"""Build a scalar program, folding constants and sharing equal work on the way."""

from __future__ import annotations

import contextlib
import math
from collections import ChainMap
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any

from qsmith.compiler.ir import intervals
from qsmith.compiler.ir.intervals import Interval
from qsmith.compiler.ir.operations import Operation
from qsmith.compiler.ir.operations.integer import whole_spans
from qsmith.compiler.ir.program import Block, Kind, Node, Number, Op, Role, Variable
from qsmith.compiler.ir.types import IntegerType
from qsmith.language.backend import EXACT_IN_FLOATS
from qsmith.language.source import Source

MAX_STATEMENTS = 200_000  # a step with more is refused: no small chip has the flash for it
_KEYED = {"weights": (), "value": 0, "flag": 0, "curve": None, "free": False, "dtype": None}
_INDEX_LIMIT = 2**31 - 1  # the C holds an index in an int32_t

Arm = Callable[[], None]  # emits the statements of one side of a branch


def span(node: Node) -> Interval:
    return node.lo, node.hi


class Builder:
    """Builds real programs, in which only arithmetic on loop indices is INTEGER."""

    machine_kind = Kind.REAL  # of a machine integer

    def __init__(self, source: Source) -> None:
        self.source = source  # of the statements that follow
        self.statements: list[Node] = []
        self._shared: ChainMap[Hashable, Node] = ChainMap()
        self._constants: dict[object, Node] = {}
        self._contents: dict[Variable, dict[Node | None, Node]] = {}
        self._count = 0

    def emit(self, node: Node) -> Node:
        self._count += 1
        if self._count > MAX_STATEMENTS:
            raise self.source.error(
                f"The step needs more than {MAX_STATEMENTS:,} statements.",
                "Work on whole arrays, or use qs.loop in place of a long Python loop.",
            )
        self.statements.append(node)
        return node

    def find(self, op: Operation, args: tuple[Node, ...], **fields: Any) -> Node | None:
        """The same work, if it is already done where this statement can see it."""
        return self._shared.get(_key(op, args, fields))

    def share(self, op: Operation, kind: Kind, args: tuple[Node, ...], **fields: Any) -> Node:
        key = _key(op, args, fields)
        if key not in self._shared:
            self._shared[key] = self.emit(Node(op, kind, args, self.source, **fields))
        return self._shared[key]

    def constant(self, value: Number) -> Node:
        key = type(value), value
        if key not in self._constants:
            kinds = {bool: Kind.BOOL, int: Kind.INTEGER, float: Kind.REAL, tuple: Kind.SCALED}
            end = value[1] if isinstance(value, tuple) else value
            self._constants[key] = Node(Op.CONST, kinds[type(value)], value=value, lo=end, hi=end)
        return self._constants[key]

    def is_integer(self, args: Iterable[Node], numbers: Iterable[float], ends: Interval) -> bool:
        signals = [arg for arg in args if arg.op is not Op.CONST and arg.kind is not Kind.BOOL]
        constants = [arg.number for arg in args if arg.op is Op.CONST]
        return (
            bool(signals)
            and all(arg.kind is Kind.INTEGER for arg in signals)
            and all(float(number).is_integer() for number in (*numbers, *constants))
            and intervals.magnitude(ends) <= _INDEX_LIMIT
        )

    def sum(self, terms: Iterable[tuple[float, Node]], constant: float = 0) -> Node:
        merged: dict[Node, float] = {}
        for weight, node in terms:
            if node.op is Op.CONST:
                constant += weight * node.number
            else:
                merged[node] = merged.get(node, 0) + weight
        merged = {node: weight for node, weight in merged.items() if weight}
        args, weights = tuple(merged), tuple(merged.values())
        if not args:
            return self.constant(constant)
        if weights == (1,) and not constant:
            return args[0]
        if not all(map(math.isfinite, (*weights, constant))):
            raise self.source.error("A constant here is infinite, which the C cannot hold.")
        lo, hi = intervals.weighted(zip(weights, map(span, args), strict=True), constant)
        if not self.is_integer(args, (*weights, constant), (lo, hi)):
            return self.share(Op.SUM, Kind.REAL, args, weights=weights, value=constant)
        whole = tuple(map(int, weights))
        fields = {"weights": whole, "value": int(constant), "lo": int(lo), "hi": int(hi)}
        return self.share(Op.SUM, Kind.INTEGER, args, **fields)

    def apply(self, op: Operation, *args: Node, **fields: Any) -> Node:
        simpler = self._simplify(op, args)
        if simpler is not None:
            return simpler
        spans = [span(arg) for arg in args]
        through = op.passes_through(spans)
        if through is not None:
            return args[through]
        lo, hi = op.bounds(spans, fields.get("curve"), square=args[0] is args[-1])
        is_bool = op.is_condition or args[-1].kind is Kind.BOOL
        may_flag = op is Op.LIMIT or (op is Op.SQRT and spans[0][0] < 0)
        may_flag |= op is Op.CURVE and bool(fields.get("flag")) and spans[0][0] <= 0
        if lo == hi and not may_flag and op is not Op.LOWER:
            return self.constant(bool(lo) if is_bool else lo)
        if op.is_symmetric and (swapped := self.find(op, args[::-1], **fields)):
            return swapped
        if is_bool:
            return self.share(op, Kind.BOOL, args, lo=0, hi=1, **fields)
        if not op.is_curved and self.is_integer(args, (), (lo, hi)):
            return self.share(op, Kind.INTEGER, args, lo=int(lo), hi=int(hi), **fields)
        return self.share(op, Kind.REAL, args, **fields)

    def integer(self, op: Operation, dtype: IntegerType, *given: Node, flag: int = 0) -> Node:
        """An operation on machine integers. Any other argument is a whole number."""
        args = tuple(self._whole(x) if x.op is Op.CONST else x for x in given)
        a, b = args[0], args[-1]
        if op is Op.CAST and a.op is Op.CAST and intervals.within(span(a.args[0]), a.own.span):
            return self.integer(op, dtype, a.args[0])
        if op is Op.CAST and a.dtype == dtype:
            return a
        if op.is_condition and a is b:
            return self.constant(op.value(dtype, 0, 0))
        spans = whole_spans(op, dtype, [span(x) for x in args])
        if (through := op.passes_through(spans)) is not None:
            return args[through]
        lo, hi = op.bounds(spans, dtype)
        may_flag = bool(flag) and spans[1][0] <= 0 <= spans[1][1]
        if lo == hi and not may_flag:
            return self.constant(bool(lo) if op.is_condition else int(lo))
        if not may_flag and all(least >= 0 for least, _ in spans):
            flag = 0
        if op.is_symmetric and (swapped := self.find(op, args[::-1], dtype=dtype)):
            return swapped
        kind = Kind.BOOL if op.is_condition else self.machine_kind
        return self.share(op, kind, args, dtype=dtype, flag=flag, lo=lo, hi=hi)

    def _whole(self, constant: Node) -> Node:
        if constant.kind is not Kind.REAL:
            return constant
        if not abs(constant.number) < EXACT_IN_FLOATS:
            raise self.source.error(
                "A constant here has more than 52 bits, and has been held as a real number.",
                "Use it directly in the operation, and not in an array with signals.",
            )
        return self.constant(int(constant.number))

    def _simplify(self, op: Operation, args: tuple[Node, ...]) -> Node | None:
        a, b = args[0], args[-1]
        if op is Op.MUL and Op.CONST in (a.op, b.op):
            return self.sum([(a.number, b) if a.op is Op.CONST else (b.number, a)])
        if op is Op.LIMIT and a.op is Op.LIMIT and _have_same_ends(args, a.args):
            return a
        if op is Op.NOT and a.op is Op.NOT:
            return a.args[0]
        if op in (Op.FLOOR, Op.PIN) and a.kind is Kind.INTEGER:
            return a
        if op in (Op.MIN, Op.MAX, Op.AND, Op.OR, Op.SELECT) and args[-2] is b:
            return b
        if op in (Op.LESS, Op.EQUAL) and a is b:
            return self.constant(op is Op.EQUAL)
        if op is Op.SELECT and a.op is Op.NOT:
            return self.apply(op, a.args[0], b, args[1])
        if op is Op.SELECT and args[1].op is Op.SELECT and args[1].args[0] is a:
            return self.apply(op, a, args[1].args[1], b)
        if op is Op.SELECT and b.op is Op.CONST and b.kind is Kind.BOOL:
            if b.value:
                return self.apply(Op.OR, self.apply(Op.NOT, a), args[1])
            return self.apply(Op.AND, a, args[1])
        return None

    def _index(self, variable: Variable, index: Node | None) -> Node | None:
        if variable.length is None or index is None:
            return None
        return self.constant(int(index.number)) if index.op is Op.CONST else index

    def load(self, variable: Variable, index: Node | None = None) -> Node:
        index = self._index(variable, index)
        if variable.role is Role.TABLE and index is not None and index.op is Op.CONST:
            return self.constant(variable.initial[int(index.number)])
        known = self._contents.setdefault(variable, {})
        if index not in known:
            lo, hi = (0, 1) if variable.kind is Kind.BOOL else (variable.lo, variable.hi)
            args = () if index is None else (index,)
            node = Node(
                Op.LOAD,
                variable.kind,
                args,
                self.source,
                variable=variable,
                lo=lo,
                hi=hi,
                slack=variable.slack,
                dtype=variable.dtype,
            )
            known[index] = self.emit(node)
        return known[index]

    def store(self, variable: Variable, value: Node, index: Node | None = None) -> None:
        index = self._index(variable, index)
        known = self._contents.get(variable, {})
        if known.get(index) is value:
            return
        args = (value,) if index is None else (value, index)
        self.emit(Node(Op.STORE, Kind.NONE, args, self.source, variable=variable))
        apart = index is not None and index.op is Op.CONST
        self._contents[variable] = {
            at: node
            for at, node in known.items()
            if apart and at is not None and at.op is Op.CONST and at is not index
        }

    def effect(self, op: Operation, condition: Node, flag: int = 0) -> None:
        """A RAISE or a BREAK."""
        if condition.hi:
            self.emit(Node(op, Kind.NONE, (condition,), self.source, flag=flag))

    @contextlib.contextmanager
    def _nested(self) -> Iterator[list[Node]]:
        outer, source, inner = self.statements, self.source, []  # type: ignore[var-annotated]
        self.statements, self._shared, self._contents = inner, self._shared.new_child(), {}
        yield inner
        self.statements, self._shared, self._contents = outer, self._shared.parents, {}
        self.source = source

    def branch(self, condition: Node, then: Arm, other: Arm, rare_arm: int | None = None) -> None:
        if condition.op is Op.CONST:
            (then if condition.value else other)()
            return
        blocks = []
        for arm in (then, other):
            with self._nested() as statements:
                arm()
            blocks.append(tuple(statements))
        fields: dict[str, Any] = {"blocks": tuple(blocks), "rare_arm": rare_arm}
        self.emit(Node(Op.IF, Kind.NONE, (condition,), self.source, **fields))

    @contextlib.contextmanager
    def loop(self, count: int) -> Iterator[Node]:
        counter = Node(Op.COUNTER, Kind.INTEGER, (), self.source, lo=0, hi=count - 1)
        with self._nested() as statements:
            yield counter
        fields: dict[str, Any] = {"blocks": (tuple(statements),), "lo": 0, "hi": count - 1}
        self.emit(Node(Op.FOR, Kind.NONE, (), self.source, counter=counter, **fields))

    def finish(self) -> Block:
        return tuple(self.statements)


def _have_same_ends(outer: tuple[Node, ...], inner: tuple[Node, ...]) -> bool:
    return outer[1:] == inner[1:] and all(end.op is Op.CONST for end in outer[1:])


def _key(op: Operation, args: tuple[Node, ...], fields: dict[str, Any]) -> Hashable:
    return op, args, *(fields.get(name, usual) for name, usual in _KEYED.items())
