"""Give types to the variables that only hold machine integers, and refuse what would lose bits.

Between two operations an integer has up to 64 bits. Anywhere else it is a real number, which the
reference and the twin hold in float64.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterator, Mapping

from qsmith.compiler.analysis.ranges import derive_ranges, first_step_ranges
from qsmith.compiler.ir import intervals
from qsmith.compiler.ir.arithmetic import WIDE
from qsmith.compiler.ir.builder import span
from qsmith.compiler.ir.program import Kind, Node, Op, Program, Role, Variable, users
from qsmith.compiler.ir.rewrite import Rewriter
from qsmith.compiler.ir.types import IntegerType
from qsmith.language.signal import MAX_COUNT_BITS


def has_integers(program: Program) -> bool:
    parts = program, *program.entries.values()
    return any(n.dtype or (n.variable and n.target.dtype) for part in parts for n in part.nodes())


def with_integer_variables(program: Program) -> Program:
    """A local has the type of all that is stored in it, and a table that of all its readers."""
    found: dict[Variable, set[IntegerType | None]] = {}
    constants: dict[Variable, list[float]] = {}
    for node, readers in users(program.body).items():
        if node.op is Op.STORE and node.target.role is Role.LOCAL:
            if node.args[0].op is Op.CONST:
                constants.setdefault(node.target, []).append(node.args[0].number)
            else:
                found.setdefault(node.target, set()).add(node.args[0].dtype)
        elif node.op is Op.LOAD and node.target.role is Role.TABLE:
            types = (None if reader.op is Op.CAST else reader.dtype for reader in readers)
            found.setdefault(node.target, set()).update(types)
    typed = {}
    for variable, (dtype, *others) in ((v, types) for v, types in found.items() if types):
        if dtype and not others and dtype.bits < 64 and variable.kind is Kind.REAL:
            lo, hi = dtype.span
            if all(lo <= n <= hi and n == int(n) for n in constants.get(variable, ())):
                typed[variable] = dataclasses.replace(variable, dtype=dtype, lo=lo, hi=hi)
    return _Retyped(program, typed).run() if typed else program


class _Retyped(Rewriter):
    def __init__(self, program: Program, typed: Mapping[Variable, Variable]) -> None:
        super().__init__(program)
        self.typed = typed

    def statement(self, node: Node) -> Node | None:
        if node.variable in self.typed:
            node = dataclasses.replace(node, variable=self.typed[node.target])
        return super().statement(node)


def _crossings(program: Program) -> Iterator[tuple[Node, Node, bool, float]]:
    """Each value that real arithmetic and machine integers share: its user, whether that takes it
    as an integer, and its largest magnitude."""
    for part in (program, *program.entries.values()):
        ranges = derive_ranges(part) if part is program else first_step_ranges(part)
        for user in part.nodes():
            is_stored = user.op is Op.STORE and bool(user.target.dtype)
            for value in user.args[:1] if is_stored else user.args:
                is_integer = is_stored or (bool(user.dtype) and user.op is not Op.LOAD)
                if value.kind is Kind.BOOL or (value.op is Op.CONST and not is_stored):
                    continue
                if is_integer != bool(value.dtype) or (is_stored and user.target.hi > 2**32):
                    size = intervals.magnitude(ranges.get(value, span(value)))
                    yield value, user, is_integer, size if user in ranges else 0


def require_every_bit(program: Program) -> None:
    for value, user, is_integer, size in _crossings(program):
        line = (user if value.source.is_implicit or not value.source.line else value).source
        bits = min(math.ceil(math.log2(max(size, 1))), 64) if size < math.inf else 64
        if is_integer and size > 2**MAX_COUNT_BITS:
            raise line.error(
                f"This integer may need {bits} bits. A state, an output, a table, a long array, "
                f"np.sum, qs.when and qs.loop hold {MAX_COUNT_BITS} at most.",
                "Shift, mask or clip it first, or keep its two halves apart.",
            )
        if size > WIDE:
            raise line.error(
                f"This integer may need {bits} bits, too many to store or to use as a real number.",
                "Shift, mask or clip it first, or narrow it with .astype(np.int32).",
            )


def first_too_long(program: Program, bits: int) -> Node | None:
    """A real value that an integer is made from, and that may need more than so many bits."""
    found = _crossings(program) if has_integers(program) else ()
    return next(
        (x for x, _, is_integer, size in found if is_integer and not x.dtype and size > 2**bits),
        None,
    )
