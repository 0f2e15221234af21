"""Small real programs, written straight through the builder."""

from textwrap import dedent

from qsmith.compiler.ir.builder import Builder
from qsmith.compiler.ir.program import Kind, Op, Program, Role, Variable
from qsmith.compiler.ir.text import program_text
from qsmith.compiler.lowering.costs import Costs
from qsmith.compiler.lowering.integers import IntegerBuilder
from qsmith.language.flags import Flag
from qsmith.language.source import Source
from qsmith.targets import get_target

HERE = Source("spec.py", 1, "", "")
COSTS = Costs(get_target("cortex-m0"))


def variable(name, role=Role.STATE, **fields):
    fields.setdefault("initial", (0.0,) * (role is Role.STATE))
    return Variable(name, role, Kind.REAL, HERE, **fields)


class Sketch(Builder):
    """`x` is an input's counts, from `lo` to 100."""

    def __init__(self, lo=0.0):
        super().__init__(HERE)
        self.ports = variable("x", Role.INPUT), variable("y", Role.OUTPUT)
        self.x = self.limit(self.load(self.ports[0]), lo, 100.0, Flag.INPUT_RANGE)

    def limit(self, value, lo, hi, flag):
        return self.apply(Op.LIMIT, value, self.constant(lo), self.constant(hi), flag=flag)

    def giving(self, y):
        self.store(self.ports[1], y)
        return Program(self.finish(), self.ports)


def integer(name, role, most, length=None):
    initial = (0,) * (length or 1) * (role is Role.STATE)
    return Variable(name, role, Kind.INTEGER, HERE, length, initial=initial, lo=0, hi=most)


class Window(IntegerBuilder):
    """`x`, from 0 to 9, and a line `w` of its last values."""

    def __init__(self, length=32):
        super().__init__(HERE, COSTS)
        self.ports = integer("x", Role.INPUT, 99), integer("y", Role.OUTPUT, 81 * length)
        self.line = integer("w", Role.STATE, 9, length)
        self.x = self.limit(self.load(self.ports[0]), 0, 9, Flag.INPUT_RANGE)

    def shift(self, by=1):
        last = self.line.size - 1
        oldest = last if by > 0 else 0
        with self.loop(last) as i:
            moved = self.load(self.line, self.sum([(-by, i)], oldest - by))
            self.store(self.line, moved, self.sum([(-by, i)], oldest))
        self.store(self.line, self.x, self.constant(last - oldest))

    def total(self, weights=None):
        total = integer("total", Role.LOCAL, (81 if weights else 9) * self.line.size)
        self.store(total, self.constant(0))
        with self.loop(self.line.size) as i:
            so_far, term = self.load(total), self.load(self.line, i)
            term = self.apply(Op.MUL, self.load(weights, i), term) if weights else term
            self.store(total, self.sum([(1, so_far), (1, term)]))
        return self.load(total)

    def giving(self, y):
        self.store(self.ports[1], y)
        return Program(self.finish(), self.ports)


def assert_step(program, expected):
    """Compares the step's statements, but for the load and the clamp of `x`."""
    lines = program_text(program).partition("output.y):\n")[2].splitlines()
    assert lines[0].endswith("load input.x") and "limit %0" in lines[1]
    found = dedent("\n".join(lines[2:]))
    assert found == dedent(expected).strip(), f"\n{found}"
