"""One step of a program, run on affine forms instead of numbers.

Whatever is linear stays exact. Whatever is not becomes a new symbol with an interval.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from qsmith.compiler.analysis.cases import Cases
from qsmith.compiler.analysis.forms import (
    MAX_EVALUATED,
    ONE,
    Abstract,
    Cell,
    Form,
    Origin,
    Symbol,
    combine,
    evaluated,
    exactly,
)
from qsmith.compiler.analysis.ratios import ratio_span
from qsmith.compiler.ir import intervals
from qsmith.compiler.ir.intervals import EVERYTHING, Interval
from qsmith.compiler.ir.operations.integer import whole_spans
from qsmith.compiler.ir.program import Block, Kind, Node, Op, Program, Role, Variable, walk
from qsmith.language.backend import EXACT_IN_FLOATS
from qsmith.language.flags import Flag

_DECISION_BLUR = 2.0**-8
_MAX_OPAQUE = 6  # a long sum of unrelated symbols tells no more than its span
# Terms in one sweep. A loop that keeps or rescales its running sum would need the square of its
# passes, so beyond these a claim fails, or a value is bounded by intervals alone.
_MAX_DOUBTED, _MAX_RESCALED = 1 << 21, 1 << 22


@dataclass(frozen=True)
class Assumptions:
    present: bool = False  # every optional input is there, and NAME_init gave the first state
    inactive: frozenset[Node] = frozenset()  # LIMITs that do nothing
    noisy: bool = False  # each real operation adds a noise symbol of its own
    given: tuple[Node, float] | None = None  # a condition or a floor, and its value


class Sweep:
    def __init__(
        self,
        program: Program,
        states: Mapping[Cell, Abstract],
        assumptions: Assumptions,
        first: bool,
    ) -> None:
        self.assumptions, self._pooled = assumptions, program.pooled
        self.program, self.initial, self.memory = program, states, dict(states)
        self.spans: dict[Symbol, Interval] = {ONE: (1.0, 1.0)}
        for cell, value in states.items():  # one that is restated has the symbols of others
            self.spans.update({symbol: value.span for symbol in value.form if symbol[1:] == cell})
        self.cases = Cases(program, self.spans)
        self.parents: dict[Symbol, set[Symbol]] = {}  # what each opaque symbol depends on
        self.values: dict[Node, Abstract] = {}  # from each node's last run
        self.hulls: dict[Node, Interval] = {}  # over all its runs
        self.doubts: dict[Node, list[Form]] = {}  # the runs whose span exceeds what is claimed
        self.given_up: set[Node] = set()  # those with too many such runs to keep
        self._doubted = self._rescaled = 0  # terms so far
        self._sign = -1 if first else 1  # keeps the first step's symbols apart
        self._exits: list[list[tuple[Abstract, dict[Cell, Abstract]]]] = []
        self._block(program.body)

    def _block(self, block: Block) -> bool:
        """Run statements. False if a loop is certain to be left."""
        for node in block:
            args = [self.value(arg) for arg in node.args]
            if node.op is Op.BREAK:
                if args[0].span[1]:
                    self._exits[-1].append((args[0], dict(self.memory)))
                if args[0].span[0]:
                    return False
            elif node.op is Op.IF:
                self._branch(node, args[0])
            elif node.op is Op.FOR:
                (self._all_passes if self.program.is_vast else self._loop)(node)
            elif node.op not in (Op.RAISE, Op.DECIDED):
                self._note(node, value := self._evaluate(node, args))
                self.cases.note(node, value, args)
        return True

    def _note(self, node: Node, value: Abstract) -> None:
        is_doubted = node.claimed and not intervals.within(value.span, (node.lo, node.hi))
        if is_doubted and len(value.form) > MAX_EVALUATED:  # so far it has only plain intervals
            span = evaluated(value.form, self.spans)
            value = Abstract(value.form, intervals.meet(value.span, span))
            is_doubted = not intervals.within(value.span, (node.lo, node.hi))
        self.values[node] = value
        if is_doubted:
            self._doubted += len(value.form)
            if self._doubted > _MAX_DOUBTED:
                self.given_up.add(node)
            self.doubts.setdefault(node, []).extend([value.form] * (node not in self.given_up))
        (lo, hi), (least, most) = value.span, self.hulls.get(node, value.span)
        self.hulls[node] = min(lo, least), max(hi, most)

    def value(self, node: Node) -> Abstract:
        if node.op is not Op.CONST:
            return self.values[node]
        return Abstract({}, EVERYTHING) if node.kind is Kind.SCALED else exactly(node.number)

    def _fresh(self, origin: Origin, node: Node, span: Interval) -> Symbol:
        symbol = Symbol(origin, node, self._sign * len(self.spans))
        self.spans[symbol] = span
        return symbol

    def _opaque(self, node: Node, span: Interval, args: Iterable[Abstract]) -> Abstract:
        if span[0] == span[1]:
            return exactly(span[0])
        symbol = self._fresh(Origin.OPAQUE, node, span)
        self.parents[symbol] = {parent for arg in args for parent in arg.form}
        return Abstract({symbol: 1.0}, span)

    def _is_too_long(self, node: Node, terms: list[tuple[float, Abstract]]) -> bool:
        """Whether loops have rescaled a growing sum for longer than a proof is worth."""
        rescaled = sum(len(a.form) for w, a in terms if w != 1 and len(a.form) > MAX_EVALUATED)
        if not rescaled or node not in self.values:
            return False
        if sum(len(arg.form) for _, arg in terms) > len(self.values[node].form):
            self._rescaled += rescaled
        return self._rescaled > _MAX_RESCALED

    def _linear(
        self,
        node: Node,
        terms: list[tuple[float, Abstract]],
        constant: float = 0,
        noise: Interval | None = None,
    ) -> Abstract:
        if constant:
            terms = [*terms, (constant, exactly(1.0))]
        if noise is None and self.assumptions.noisy and not all(a.known for _, a in terms):
            noise = (0.0, 0.0)
        if noise is not None:
            terms = [*terms, (1, Abstract({self._fresh(Origin.NOISE, node, noise): 1.0}, noise))]
        if self._is_too_long(node, terms):
            span = intervals.weighted(((w, arg.span) for w, arg in terms), 0.0)
            return self._opaque(node, span, [arg for _, arg in terms])
        form = combine((weight, arg.form) for weight, arg in terms)
        if len(form) == _MAX_OPAQUE and all(s.origin is Origin.OPAQUE for s in form):
            span = evaluated(form, self.spans)
            return self._opaque(node, span, [Abstract(form, span)])
        if len(form) <= MAX_EVALUATED:
            span = evaluated(form, self.spans)
            return Abstract(form, span)
        return Abstract(form, intervals.weighted(((w, arg.span) for w, arg in terms), 0.0))

    def _evaluate(self, node: Node, args: list[Abstract]) -> Abstract:
        op, given = node.op, self.assumptions.given
        if given and node is given[0]:
            return exactly(given[1])
        if given and node.free and op in (Op.MIN, Op.MAX):  # a remainder's ends, which never act
            return Abstract(args[0].form, op.bounds([arg.span for arg in args]))
        if op is Op.LOAD:
            return self._load(node, args)
        if op is Op.STORE:
            return self._store(node, args)
        if node.dtype:
            return self._machine_integer(node, args)
        if op is Op.SUM and node.kind is Kind.INTEGER and all(a.span[0] == a.span[1] for a in args):
            return exactly(
                node.number + sum(w * a.span[0] for w, a in zip(node.weights, args, strict=True))
            )
        if op is Op.SUM:
            return self._sum(node, args)
        if op.rounding and len(args) == 2:
            return self._product(node, args, *op.rounding(node.own))
        if op.rounding and args[0].known and abs(args[0].span[0]) < 2**52:
            return exactly(op.value(node.own, math.floor(args[0].span[0])))
        if op.rounding:
            step, noise = op.rounding(node.own)
            return self._linear(node, [(step, args[0])], noise=noise)
        if op is Op.PRESENT and self.assumptions.present:
            return exactly(1)
        if op is Op.LIMIT and (clamped := self._clamped_input(node, args)):
            return clamped
        if node in self.assumptions.inactive or op is Op.PIN:
            return args[0]
        is_table = op is Op.CURVE and node.kind is Kind.INTEGER
        if is_table or not op.real or any(n.kind is Kind.SCALED for n in (node, *node.args)):
            return self._opaque(node, _own_span(node.kind, node.lo, node.hi), args)
        spans = [arg.span for arg in args]
        if node.site is not None or (node.free and not given):  # rounding may tip one on its edge
            spans = [arg.span if arg.known else _blurred(arg.span) for arg in args]
        through = op.passes_through(spans)
        if through is not None:
            return args[through]
        spans = [arg.span for arg in args] if op.chooses else spans  # which has no edge
        span = self.cases.either(*args) if op is Op.SELECT else op.bounds(spans, node.own)
        return self._opaque(node, span, args)

    def _sum(self, node: Node, args: list[Abstract]) -> Abstract:
        total = self._linear(node, list(zip(node.weights, args, strict=True)), node.number)
        if (span := self.cases.remainder(total.form)) != EVERYTHING:
            return self._opaque(node, span, [total])
        return Abstract(total.form, self.cases.narrowed(total))

    def _machine_integer(self, node: Node, args: list[Abstract]) -> Abstract:
        spans = whole_spans(node.op, node.own, [_outward(arg.span) for arg in args])
        if node.op is Op.CAST and intervals.within(spans[0], node.own.span):
            return args[0]
        if (through := node.op.passes_through(spans)) is not None:
            return args[through]
        span = intervals.meet(node.op.bounds(spans, node.own), (node.lo, node.hi))
        return self._opaque(
            node, _outward(span if span[0] <= span[1] else (node.lo, node.hi)), args
        )

    def _product(
        self, node: Node, args: list[Abstract], step: float, noise: Interval | None
    ) -> Abstract:
        for factor, other in (args, args[::-1]):
            if factor.known:
                return self._linear(node, [(step * factor.span[0], other)], noise=noise)
        span = Op.MUL.bounds([arg.span for arg in args], square=node.args[0] is node.args[1])
        span = intervals.meet(span, ratio_span(node, lambda arg: self.value(arg).span))
        for inner, x in (node.args, node.args[::-1]) if node.op is Op.MUL else ():
            is_multiple = inner.op is Op.SUM and inner.args == (x,) and not inner.value
            if is_multiple or (inner.op is Op.MUL and x in inner.args):  # (a·x)·x has a's sign
                a = (
                    (inner.weights[0],) * 2
                    if is_multiple
                    else self.value(inner.args[inner.args[0] is x]).span
                )
                square = Op.MUL.bounds([self.value(x).span] * 2, square=True)
                span = intervals.meet(span, intervals.times(a, square))
        return self._opaque(node, intervals.weighted([(step, span), (1, noise or (0, 0))], 0), args)

    def _clamped_input(self, node: Node, args: list[Abstract]) -> Abstract | None:
        """Both the reference and the C see an input only after this, so it is the input."""
        symbol = next(iter(args[0].form), ONE)
        if node.flag != Flag.INPUT_RANGE or symbol.origin is not Origin.INPUT:
            return None
        self.spans[symbol] = span = (args[1].span[0], args[2].span[1])
        return Abstract(args[0].form, span)

    def _cells(self, node: Node, args: list[Abstract]) -> range:
        if not node.target.length or node.target in self._pooled:
            return range(1)
        lo, hi = intervals.meet(args[-1].span, (0, node.target.size - 1))
        return range(int(lo), int(hi) + 1)

    def _read(self, variable: Variable, i: int) -> Abstract | None:
        """The abstract value of a variable's element, or None if nothing has been stored there."""
        if variable.role is Role.TABLE:
            number = variable.initial[i]
            assert not isinstance(number, tuple)
            return exactly(number)
        if variable.role is not Role.INPUT:
            return self.memory.get((variable, i))
        if variable.kind is Kind.BOOL and self.assumptions.present:
            return exactly(1)
        name = variable.name if variable.kind is not Kind.BOOL else variable
        symbol = Symbol(Origin.INPUT, name, i)
        return Abstract({symbol: 1.0}, self.spans.setdefault(symbol, variable_span(variable)))

    def _load(self, node: Node, args: list[Abstract]) -> Abstract:
        found = [value for i in self._cells(node, args) if (value := self._read(node.target, i))]
        if len(found) == 1 and node.target not in self._pooled:
            return found[0]
        span = intervals.hull(*(value.span for value in found)) if found else EVERYTHING
        return self._opaque(node, span, [*found, *args])

    def _store(self, node: Node, args: list[Abstract]) -> Abstract:
        variable, value, cells = node.target, args[0], self._cells(node, args)
        # A buffer's copies are exact, and its format is priced by the values put in it.
        if self.assumptions.noisy and not (variable.length and node.args[0].variable is variable):
            value = self._linear(node, [(1, value)]) if variable.kind is Kind.REAL else value
        if variable.dtype and any(symbol.origin is Origin.STATE for symbol in value.form):
            # Feedback through machine integers is bounded by their type, whatever its poles.
            value = self._opaque(node, intervals.meet(value.span, variable_span(variable)), args)
        for i in cells:
            old = self.memory.get((variable, i))
            surely = (len(cells) == 1 and variable not in self._pooled) or old is None
            self.memory[variable, i] = (
                value if surely else self._either(node, args[1:], [old, value])
            )
        return value

    def _either(
        self, node: Node, causes: list[Abstract], options: list[Abstract | None]
    ) -> Abstract:
        found = [option for option in options if option]
        if all(option is found[0] for option in found):
            return found[0]
        span = intervals.hull(*(a.span for a in found))
        if node.op is Op.IF and len(found) == 2:
            span = self.cases.either(causes[0], *found)
        return self._opaque(node, span, [*causes, *found])

    def _join(self, node: Node, causes: list[Abstract], paths: list[dict[Cell, Abstract]]) -> None:
        cells = dict.fromkeys(cell for path in paths for cell in path)
        self.memory = {c: self._either(node, causes, [p.get(c) for p in paths]) for c in cells}

    def _branch(self, node: Node, condition: Abstract) -> None:
        lo, hi = condition.span
        if lo == hi:
            self._block(node.blocks[0 if lo else 1])
            return
        before, paths = self.memory, []
        for block in node.blocks:
            self.memory = dict(before)
            self._block(block)
            paths.append(self.memory)
        self._join(node, [condition], paths)

    def _has_settled(self, node: Node, before: dict[Cell, Abstract], widened: set[Cell]) -> bool:
        """In a loop that may have ended already, let each cell that changes be either value.

        Once such cells stand alone and stop growing, more passes can show nothing new.
        """
        changed = [cell for cell, value in self.memory.items() if before.get(cell) is not value]
        settled = all(
            cell in widened and intervals.within(self.memory[cell].span, before[cell].span)
            for cell in changed
        )
        for cell in changed:
            both = [value for value in (before.get(cell), self.memory[cell]) if value]
            self.memory[cell] = self._opaque(node, intervals.hull(*(v.span for v in both)), both)
        widened.update(changed)
        return settled

    def _all_passes(self, node: Node) -> None:
        """Widen what a pass changes, with the counter anywhere, until a pass shows nothing new."""
        self._note(node.loop_counter, self._opaque(node, (0, node.hi), ()))
        self._exits.append([])
        for turn in itertools.count():
            before, grows = dict(self.memory), False
            self._block(node.blocks[0])
            paths = [self.memory, *(memory for _, memory in self._exits[-1])]
            self.memory, self._exits[-1] = dict(before), []
            for cell in dict.fromkeys(cell for path in paths for cell in path):
                old, new = before.get(cell), [path[cell] for path in paths if cell in path]
                if any(value is not old for value in new):
                    found = [old, *new] if old else new
                    lo, hi = span = intervals.hull(*(value.span for value in found))
                    if old and turn:
                        span = -math.inf if lo < old.span[0] else lo, hi
                        span = span[0], math.inf if hi > old.span[1] else hi
                    grows |= not old or span != old.span
                    self.memory[cell] = self._opaque(node, span, found)
            if turn and not grows:
                break
        self._exits.pop()

    def _loop(self, node: Node) -> None:
        self._exits.append([])
        is_repetition = all(node.counter not in inner.args for inner in walk(node.blocks[0]))
        widened: set[Cell] = set()
        for i in range(int(node.hi) + 1):
            self._note(node.loop_counter, exactly(i))
            before = dict(self.memory) if is_repetition and self._exits[-1] else None
            if not self._block(node.blocks[0]):
                break
            if before is not None and self._has_settled(node, before, widened):
                self._note(node.loop_counter, Abstract({}, (0, node.hi)))
                break
        exits = self._exits.pop()
        if exits:
            self._join(node, [cause for cause, _ in exits], [self.memory, *(m for _, m in exits)])


def _outward(span: Interval) -> Interval:
    """In floats, which from 2^53 on may have rounded an end inward."""
    lo, hi = (0.0 if abs(end) < EXACT_IN_FLOATS else abs(end) * 2.0**-50 for end in span)
    return float(span[0]) - lo, float(span[1]) + hi


def _blurred(span: Interval) -> Interval:
    blur = _DECISION_BLUR * intervals.magnitude(span)
    return (span[0] - blur, span[1] + blur) if math.isfinite(blur) else EVERYTHING


def _own_span(kind: Kind, lo: float, hi: float) -> Interval:
    return {Kind.BOOL: (0, 1), Kind.SCALED: EVERYTHING}.get(kind, (lo, hi))


def variable_span(variable: Variable) -> Interval:
    return _own_span(variable.kind, variable.lo, variable.hi)


def ancestors(
    start: Iterable[Symbol], parents: Callable[[Symbol], Iterable[Symbol]]
) -> list[Symbol]:
    """The symbols in `start` and all that they depend on, in a fixed order."""
    found = dict.fromkeys(start)
    pending = list(found)
    while pending:
        new = [parent for parent in parents(pending.pop()) if parent not in found]
        found.update(dict.fromkeys(new))
        pending += new
    return list(found)
