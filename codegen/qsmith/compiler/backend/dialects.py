"""The arithmetic of the printed C: integers for the product, floats for its twins."""

from __future__ import annotations

import dataclasses
import math
import string
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from qsmith.compiler.backend import machine_integers
from qsmith.compiler.backend.expressions import Binding, Expression, infix
from qsmith.compiler.backend.module import Member
from qsmith.compiler.backend.names import ascii_name
from qsmith.compiler.backend.slots import SLOTS
from qsmith.compiler.backend.text import integer_literal
from qsmith.compiler.ir import intervals
from qsmith.compiler.ir.arithmetic import INT32_MAX, MAX_EXPONENT, POINT, ZERO, Care
from qsmith.compiler.ir.builder import span
from qsmith.compiler.ir.operations.fixed import is_best_split, root_words, short_factor
from qsmith.compiler.ir.program import Kind, Node, Number, Op, Program, Role, Variable
from qsmith.compiler.ir.types import INT32, INT64, IntegerType, fixed_type
from qsmith.compiler.lowering.costs import Costs
from qsmith.compiler.lowering.tables import Table
from qsmith.language.curves import Curve, Reduction

Term = tuple[bool, str, Expression | None]  # whether it is subtracted, its factor and its value


def kernel_of(node: Node) -> str:
    care = f"_{Care(node.own).name.lower()}" if node.op.has_care and node.value else ""
    return node.op.name.lower() + care


def weighted_sum(terms: Sequence[Term]) -> Expression:
    """Each term is whether to subtract it, a factor or "", and what the factor multiplies."""
    if terms[0][0] and not terms[-1][0]:  # 39 - i, not -i + 39
        terms = [terms[-1], *terms[:-1]]
    text = ""
    for negative, factor, value in terms:
        parts = (
            [value.within(Binding.PRODUCT if text or not negative else Binding.ATOM)]
            if value
            else []
        )
        sign = (" - " if negative else " + ") if text else "-" * negative
        product = " * ".join(parts + [factor] * bool(factor))
        is_product = value and (
            factor or (value.binding is Binding.PRODUCT and product == value.text)
        )
        text += sign + (f"({product})" if is_product and len(terms) > 1 else product)
    return Expression(text, Binding.SUM if len(terms) > 1 else Binding.PRODUCT)


def leading_bits(lo: int, hi: int) -> tuple[int, int, int]:
    """A range without the low bits that cannot matter: a shift, the first, and a count."""
    ends = lo | hi + 1 | 1 << 30
    shift = (ends & -ends).bit_length() - 1
    return shift, lo >> shift, hi + 1 - lo >> shift


class Dialect:
    """What all share. `kernels` counts the calls to each helper function."""

    own_names: tuple[str, ...] = ()  # of the variables that it declares in a function
    divides_by_inverse = False

    def __init__(self, prefix: str) -> None:
        self.prefix = prefix
        self.kernels = Counter[str]()
        self.runs = defaultdict[str, float](float)  # of those calls, in a usual step
        self.times = 1.0  # that the statement now being printed runs, in such a step
        self.is_usual = True  # and not the general step behind a quick one
        self.curves: dict[Any, str] = {}  # the name of the function that evaluates each

    def value_type(self, node: Node) -> str:
        if node.kind is Kind.BOOL:
            return "bool"
        return node.dtype.ctype if node.dtype else self._number_type(node)

    def storage_type(self, variable: Variable) -> str:
        if variable.kind is Kind.BOOL:
            return "bool"
        return variable.dtype.ctype if variable.dtype else self._stored_type(variable)

    def _number_type(self, node: Node) -> str:
        raise NotImplementedError

    def _stored_type(self, variable: Variable) -> str:
        raise NotImplementedError

    def literal(self, value: Number, ctype: str) -> str:
        return str(value).lower() if isinstance(value, bool) else self._number(value, ctype)

    def _number(self, value: Number, ctype: str) -> str:
        raise NotImplementedError

    def constant(self, node: Node) -> Expression:
        text = self.literal(node.value, self.value_type(node))
        return Expression(text, Binding.UNARY if text.startswith("-") else Binding.ATOM)

    def converted(self, value: Expression, node: Node, ctype: str) -> Expression:
        """A literal adapts by itself, and anything else is cast if its type differs."""
        if node.op is Op.CONST and node.kind is not Kind.SCALED:
            text = self.literal(node.value, ctype)
            return Expression(text, Binding.UNARY if text.startswith("-") else Binding.ATOM)
        if value.stored and value.stored[1] == ctype:
            return Expression(value.stored[0])
        return value if self.value_type(node) == ctype else value.cast(ctype)

    def index(self, value: Expression, node: Node) -> Expression:
        return self.converted(value, node, INT32.ctype)

    def loaded(self, place: str, node: Node) -> Expression:
        return Expression(place)

    def outside(self, x: Expression, node: Node, lo: int, hi: int) -> str:
        """A test of an integer that has a name."""
        ends = [(f"{x.text} < {integer_literal(lo)}", node.lo < lo)]
        ends += [(f"{x.text} > {integer_literal(hi)}", node.hi > hi)]
        tests = [test for test, may_hold in ends if may_hold]
        return " || ".join(f"({test})" if tests[1:] else test for test in tests)

    def stored_bytes(self, member: Member) -> int:
        """Of one element."""
        return member.width

    def entry(self, pair: tuple[int, int]) -> str:
        """A scaled number in a table, which cannot call the function that packs it."""
        return f"0x{pair[1] % 2**32:08X}{pair[0] % 2**32:08X}u"

    def needs_slots(self, program: Program) -> bool:
        return False

    def slots_declaration(self, count: int) -> str:
        return f"{self.prefix.upper()}_SLOTS({SLOTS}, {count});"

    def to_slot(self, slot: str, value: Expression) -> str:
        return self.call("put", SLOTS, slot, value).text

    def from_slot(self, slot: str) -> Expression:
        return self.call("get", SLOTS, slot)._replace(slot=slot)

    def call(self, kernel: str, *args: Expression | str) -> Expression:
        self.kernels[kernel] += 1
        self.runs[kernel] += self.times * self.is_usual
        listed = ", ".join(arg if isinstance(arg, str) else arg.argument for arg in args)
        return Expression(f"{self.prefix}_{kernel}({listed})")

    def look_up(self, curve: Curve | Table, argument: Expression) -> Expression:
        if curve not in self.curves:  # the suffix keeps it apart from every other name
            stem = f"{self.prefix}_{ascii_name(curve.name)}_curve"
            taken = sum(name.rstrip(string.digits) == stem for name in self.curves.values())
            self.curves[curve] = f"{stem}{taken + 1 if taken else ''}"
        return Expression(f"{self.curves[curve]}({argument.argument})")

    def expression(self, node: Node, args: list[Expression], flag: Sequence[str]) -> Expression:
        """`flag` is where to raise the node's flag, and which: arguments for its kernel."""
        if node.dtype:
            return machine_integers.operation(self, node, args, flag)
        return self.operation(node, args, flag)

    def operation(self, node: Node, args: list[Expression], flag: Sequence[str]) -> Expression:
        if node.op in (Op.PRESENT, Op.PIN, Op.LOWER):  # a float twin does not round outward
            return args[0]
        if node.op is Op.NOT:
            return args[0].negated or Expression(f"!{args[0].within(Binding.ATOM)}", Binding.UNARY)
        if node.op is Op.SELECT:
            ctype = self.value_type(node)
            arms = [
                self.converted(a, n, ctype) for a, n in zip(args[1:], node.args[1:], strict=True)
            ]
            test, first, second = (e.within(Binding.UNARY) for e in (args[0], *arms))
            choice = Expression(f"{test} ? {first} : {second}", Binding.CHOICE)
            # Two small literals would make an int, which may have 16 bits.
            bare = node.kind is Kind.INTEGER and all(n.op is Op.CONST for n in node.args[1:])
            return choice.cast(ctype) if bare else choice
        return infix(node.op.infix, args[0], args[1], node.args[0].op is Op.CONST)


class Integers(Dialect):
    def __init__(self, prefix: str, costs: Costs) -> None:
        super().__init__(prefix)
        self.costs, self.divides_by_inverse = costs, costs.divides_by_inverse

    def _can_add_half(self, rounding: Node) -> bool:
        """Whether it is quickest to add a half first, and that cannot overflow."""
        x, half = rounding.args[0], 1 << int(rounding.number) >> 1
        is_quick = half <= self.costs.most_added or (x.is_wide and half < 2**31)
        return self.costs.word_bits == 32 and is_quick and x.hi + half <= self._word(x).span[1]

    def _clamps_to_a_word(self, limit: Node) -> bool:
        """Whether both ends of 32 bits are beyond a LIMIT's bounds."""
        is_within = all(end.magnitude < INT32_MAX for end in limit.args[1:])
        return is_within and self.costs.word_bits == 32

    def outside(self, x: Expression, node: Node, lo: int, hi: int) -> str:
        if node.is_wide and not (lo | hi + 1) % 2**32:  # its upper word tells
            x = Expression(f"({x.text} >> 32)").cast(INT32.ctype)
            lo, hi = lo >> 32, hi >> 32
            node = dataclasses.replace(node, lo=int(node.lo) >> 32, hi=int(node.hi) >> 32)
        shift, first, count = leading_bits(lo, hi)
        if self.costs.word_bits < 32 or node.is_wide or count > 256:
            return super().outside(x, node, lo, hi)
        return "!" + self.call("within", x, str(shift), str(first), f"{count}u").text

    def _word(self, node: Node) -> IntegerType:
        """What a kernel or an operator gives the value in."""
        return INT64 if node.is_wide else INT32

    def _register(self, node: Node) -> IntegerType:
        return self._word(node)

    def _number_type(self, node: Node) -> str:
        if node.kind is Kind.INTEGER:
            return self._register(node).ctype
        return f"{self.prefix}_scaled"

    def _stored_type(self, variable: Variable) -> str:
        if variable.kind is Kind.INTEGER:
            sign = 1 << variable.least_bits >> 1
            held = fixed_type(min(variable.lo, -sign) if sign else variable.lo, variable.hi).storage
            in_register = variable.role is Role.LOCAL and not variable.length
            return (INT32 if in_register and held.bits < self.costs.word_bits else held).ctype
        return f"{self.prefix}_scaled"

    def _number(self, value: Number, ctype: str) -> str:
        if isinstance(value, tuple):
            packed = self.call("pack", *map(str, value)).text
            if value == ZERO:
                return f"{self.prefix.upper()}_ZERO"
            if abs(value[1]) > MAX_EXPONENT:  # which only an intermediate can have
                return packed
            return f"{packed} /* {math.ldexp(value[0], value[1] - POINT):.6g} */"
        return integer_literal(int(value))

    def operation(self, node: Node, args: list[Expression], flag: Sequence[str]) -> Expression:
        op, result = node.op, self._word(node).ctype
        wide = any(n.kind is Kind.INTEGER and n.is_wide for n in (node, *node.args))
        kernel, own = op.name.lower(), [str(node.value)] * op.kernel_takes_own
        match op:
            case Op.SUM:
                return self._sum(node, args)
            case Op.MUL if wide:
                value = self._wide_product(node, *args)
            case Op.MUL if not self.costs.has_multiplier and Op.CONST not in {
                a.op for a in node.args
            }:
                is_shorter_first = node.args[0].magnitude < node.args[1].magnitude
                return self.call("times", *(args[::-1] if is_shorter_first else args))
            case Op.MUL_ROUND:
                kernel = "mul" if is_best_split(self.costs, node) else "mul_long"
                return self.call(kernel, *args, *own)
            case Op.CURVE:
                return self.look_up(node.curve, self.converted(args[0], node.args[0], result))
            case Op.LOW_BITS | Op.SIGNED_BITS if node.own > INT32.bits:
                return self.call(f"{kernel}64", *args, *own)
            case Op.LOW_BITS | Op.SIGNED_BITS:
                return self.call(kernel, args[0].cast("uint32_t"), *own)
            case Op.ROUND if wide and not node.is_wide:
                return self.call("round_narrow", *args, *own)
            case Op.LIMIT if wide and self._clamps_to_a_word(node):
                return self.call(kernel, self.call("narrowed", args[0]), *args[1:], *flag)
            case Op.ROUND if self._can_add_half(node):
                value = self.call("round_small" + "64" * wide, *args, *own)
            case Op.OUTSIDE:
                ends = (int(end.number) for end in node.args[1:])
                return Expression(self.outside(args[0], node.args[0], *ends), Binding.CHOICE)
            case Op.SHIFT_DOWN:
                value = Expression(f"({args[0].within(Binding.UNARY)} >> {node.value})")
            case Op.TO_SCALED:
                return self._to_scaled(args[0], int(node.args[0].magnitude).bit_length())
            case Op.ROOT if root_words(node) == 1:
                return self.call(kernel, args[0].cast("uint32_t"))
            case Op.QUOTIENT | Op.ROOT:
                value = self.call(kernel + "64" * (op is Op.ROOT), *args, *own)
                return value if node.is_wide else value.cast(result)
            case _ if op.infix or op is Op.PRESENT:
                return super().operation(node, args, flag)
            case _ if op.has_kernel(f"{kernel}64"):
                value = self.call(kernel + "64" * wide, *args, *own, *flag)
            case _:
                return self.call(kernel_of(node), *args, *own, *flag)
        return value.cast(result) if wide and not node.is_wide else value

    def _wide_product(self, node: Node, a: Expression, b: Expression) -> Expression:
        if self.costs.wide_multiply:
            return infix("*", a.cast(INT64.ctype), b)
        if any(factor.is_wide for factor in node.args):
            return self.call("mul64", a, b)
        if self.costs.multiplies_halves and node.counts.words(INT32.bits) == 1:
            return infix("*", a.cast("uint32_t"), b.cast("uint32_t")).cast(INT64.ctype)
        if short := short_factor(self.costs, *node.args):
            return self.call("mul_wide_short", *((a, b) if short is node.args[1] else (b, a)))
        return self.call("mul_wide", a, b)

    def _term(self, weight: int, node: Node, value: Expression, total: IntegerType) -> Term:
        """In an unsigned total, it may wrap."""
        size = abs(weight)
        is_shift = size.bit_count() == 1 and 1 < size <= 2**31 and self.costs.word_bits == 32
        if is_shift and total == INT64 and not node.is_wide:
            return weight < 0, "", self.call("up_wide", value, str(size.bit_length() - 1))
        factor = self._factor(size % (1 << total.bits), total)
        if total.is_signed:
            return weight < 0, factor, self.converted(value, node, total.ctype)
        return weight < 0, factor, value.cast(total.ctype)

    def _up(self, x: Expression, bits: int) -> str:
        return f"{x.within(Binding.UNARY)} * {1 << bits}"

    def _to_scaled(self, x: Expression, bits: int) -> Expression:
        """The leading bits that its range leaves empty need not be counted."""
        if bits <= 30 and self.costs.counts_zeros:
            return self.call("scaled_normalise", self.call("pack", x, "30"))
        if bits < 30:
            return self.call("normalise", self._up(x, 30 - bits), str(bits))
        return self.call("to_scaled64" if bits > 31 else "to_scaled", x)

    def _hides_factors(self) -> bool:
        return not self.costs.wide_multiply and not self.costs.digit

    def _factor(self, k: int, total: IntegerType) -> str:
        ones = (k ^ 3 * k).bit_count()  # in signed digits
        is_wide = total.bits > 32 or fixed_type(k, k).is_wide
        if ones < 3 or is_wide or not self._hides_factors():
            return "" if k == 1 else f"{k}{'u' * (not total.is_signed)}"
        hidden = self.call("factor", str(k))
        return (hidden if total.is_signed else hidden.cast(total.ctype)).text

    def _sum_types(self, node: Node) -> list[IntegerType]:
        """Those that it may be worked out in, from the quickest."""
        return [self._word(node)]

    def _adds_in_a_word(self, terms: Sequence[tuple[float, Node, Expression]]) -> bool:
        """Then one extension to 64 bits does for them all."""
        signed = [intervals.weighted([(weight, span(x))], 0) for weight, x, _ in terms]
        return (
            max(sum(max(0, -lo) for lo, _ in signed), sum(max(0, hi) for _, hi in signed)) < 2**31
        )

    def _sum(self, node: Node, args: list[Expression]) -> Expression:
        """In unsigned arithmetic if a partial sum might not fit. The total is known to."""
        terms = sorted(zip(node.weights, node.args, args, strict=True), key=lambda t: t[0] < 0)
        constant, word = int(node.number), self._word(node)
        total: intervals.Interval = (0, 0)
        most: float = abs(constant)
        for weight, arg, _ in terms:
            total = intervals.weighted([(1, total), (weight, span(arg))], 0)
            most = max(most, abs(weight) * max(arg.magnitude, 1), intervals.magnitude(total))
        fitting = (held for held in self._sum_types(node) if most <= held.span[1])
        held = next(fitting, IntegerType(word.bits, False))
        parts = [self._term(int(w), n, e, held) for w, n, e in terms]
        short = [i for i, (w, n, _) in enumerate(terms) if abs(w) == 1 and not n.is_wide]
        if held == INT64 and short[1:] and self._adds_in_a_word([terms[i] for i in short]):
            inner = weighted_sum(
                [self._term(int(terms[i][0]), *terms[i][1:], INT32) for i in short]
            )
            parts = [part for i, part in enumerate(parts) if i not in short]
            parts.append((False, "", inner.cast(INT64.ctype)))
        literal = f"{abs(constant) % (1 << held.bits)}{'u' * (not held.is_signed)}"
        value = weighted_sum([*parts, *[(constant < 0, literal, None)] * bool(constant)])
        return value if held.is_signed else value.cast(word.ctype)


class Floats(Dialect):
    """The real program as it is, in `float` or `double`."""

    def __init__(self, prefix: str, real: str) -> None:
        super().__init__(prefix)
        self.real = real

    def _number_type(self, node: Node) -> str:
        return "int32_t" if node.kind is Kind.INTEGER else self.real

    def _stored_type(self, variable: Variable) -> str:
        return self.real

    def _number(self, value: Number, ctype: str) -> str:
        assert not isinstance(value, tuple)
        if ctype.endswith("_t"):
            return integer_literal(int(value))
        if self.real == "double":
            return repr(float(max(-1e308, min(value, 1e308))))
        return f"{max(-3e38, min(value, 3e38)) * (abs(value) > 1e-37):.9e}f"

    def operation(self, node: Node, args: list[Expression], flag: Sequence[str]) -> Expression:
        numbers = [
            n for n in (node, *node.args) if n.kind is not Kind.BOOL and n.op is not Op.CONST
        ]
        whole = all(n.kind is Kind.INTEGER for n in numbers)
        whole &= all(float(n.number).is_integer() for n in node.args if n.op is Op.CONST)
        ctype = "int32_t" if whole else self.real
        if node.op is not Op.SELECT:
            pairs = zip(args, node.args, strict=True)
            args = [e if n.kind is Kind.BOOL else self.converted(e, n, ctype) for e, n in pairs]
        if node.op is Op.SUM:
            terms: list[Term] = [
                (w < 0, self.literal(abs(w), ctype) * (abs(w) != 1), e)
                for w, e in zip(node.weights, args, strict=True)
            ]
            constant = (node.number < 0, self.literal(abs(node.number), ctype), None)
            return weighted_sum(sorted(terms, key=lambda t: t[0]) + [constant] * bool(node.value))
        if node.op is Op.RECIPROCAL:
            return self.call("real_divide", args[1] if args[1:] else "1", args[0], *flag)
        if node.op.has_kernel(f"real_{(name := node.op.name.lower())}"):
            args = args[:1] if node.op is Op.FLOOR else args
            return self.call(name if whole else f"real_{name}", *args, *flag)
        if node.op is Op.CURVE:
            return self._curve(node.curve, args[0], flag)
        return super().operation(node, args, flag)

    def _curve(self, curve: Curve, x: Expression, flag: Sequence[str]) -> Expression:
        """A table in floats too: it needs no libm, and is the quicker baseline."""
        if curve.reduction is Reduction.NONE:
            return self.look_up(curve, x)
        self.look_up(curve.table, x)
        table = self.curves[curve.table]
        if curve.reduction is Reduction.TURNS:
            return self.call("real_cos", table, x, self.literal(curve.lag, self.real))
        return self.call(f"real_{curve.name}", table, x, *flag)
