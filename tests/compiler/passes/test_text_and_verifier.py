"""The text tells programs apart, and the verifier catches each planted fault."""

import dataclasses
from textwrap import dedent

import numpy as np
import pytest
from ir_tools import HERE, Sketch, variable

import qsmith as qs
from qsmith.compiler.frontend.tracer import trace
from qsmith.compiler.frontend.unroll import unroll
from qsmith.compiler.ir.program import Kind, Node, Op, Program, Role, Variable
from qsmith.compiler.ir.rewrite import Rewriter
from qsmith.compiler.ir.text import graph_text, program_text
from qsmith.compiler.ir.verifier import InvalidProgramError, verified
from qsmith.language.curves import Curve
from qsmith.language.source import Source


def spec_of(function):
    @qs.estimator(inputs={"x": qs.Signal(0, 4, resolution=0.5)}, state={"y": 1.0})
    def lag(s, x):
        s.y = function(s.y, x)
        return {"y": s.y}

    return lag.spec


def test_the_array_graph_as_text():
    assert graph_text(trace(spec_of(lambda y, x: y * x))) == dedent("""\
        state y = 1.0
        step(x) -> (y):
          takes %0: real
          %1: real = input 'x'
          %2: real = select True, %1, 0.0
          %3: real = limit %2, 0.0, 8.0, 1
          %4: real = multiply %3, 0.5
          %5: real = add %4, 0.0
          %6: real = multiply %0, %5
          gives %6, %6
        """)


def test_two_traces_have_one_text_and_the_last_of_many_constants_changes_it():
    def texts(last):
        taps = np.append(np.arange(40.0), last)
        graph = trace(spec_of(lambda y, x: qs.loop(2, lambda i, z: z + np.sin(taps * x).sum(), y)))
        return graph_text(graph, sources=True), program_text(unroll(graph), sources=True)

    first, again, other = texts(0.1), texts(0.1), texts(np.nextafter(0.1, 1))
    assert first == again and not set(first) & set(other)
    assert all("test_text_and_verifier.py:" in text for text in first)


def test_curves_of_one_name_and_range_differ_by_their_tables():
    def text(function):
        b = Sketch()
        return program_text(b.giving(b.apply(Op.CURVE, b.x, curve=Curve("f", function, 0, 1))))

    assert text(np.sin) == text(lambda x: np.sin(x)) != text(np.tanh)


def test_every_field_of_a_node_and_of_a_variable_shows():
    cell = variable("cell", shape=(2,))
    load = Node(Op.LOAD, Kind.REAL, variable=cell)
    shared = {"kind": Kind.INTEGER, "lo": -1, "hi": 1, "slack": 1, "source": Source("a", 2, "", "")}
    of_node = {"value": 3, "weights": (1,), "flag": 2, "site": 0, "free": True, "claimed": True}
    of_cell = {"name": "c", "role": Role.LOCAL, "length": 2, "shape": (3,), "element": 1}
    of_cell |= {"initial": (2.0,), "unit": 0.5}
    cells = [dataclasses.replace(cell, **{k: v}) for k, v in (shared | of_cell).items()]
    nodes = [dataclasses.replace(load, **{k: v}) for k, v in (shared | of_node).items()]
    nodes += [load, *(dataclasses.replace(load, variable=changed) for changed in cells)]
    assert len({program_text(Program((n,), ()), sources=True) for n in nodes}) == len(nodes)


def node(op, kind, *args, **fields):
    return Node(op, kind, args, HERE, **fields)


YES = node(Op.CONST, Kind.BOOL, value=True)
TWO = node(Op.CONST, Kind.INTEGER, value=2, lo=2, hi=2)
ROOT = node(Op.SQRT, Kind.REAL, TWO)
USE = node(Op.ABS, Kind.REAL, ROOT)
COUNTER = node(Op.COUNTER, Kind.INTEGER, lo=0, hi=2)
WIDE = node(Op.CONST, Kind.INTEGER, value=2**31, lo=2**31, hi=2**31)
LONG = node(Op.TO_LONG, Kind.INTEGER, TWO, lo=-(2**62), hi=2**62)
GAIN = Variable("gain", Role.STATE, Kind.SCALED, HERE)
PAIR = Variable("pair", Role.TABLE, Kind.INTEGER, HERE, length=2, lo=0, hi=9)


def branch(then, otherwise=()):
    return node(Op.IF, Kind.NONE, YES, blocks=(then, otherwise))


def loop(*body):
    return node(Op.FOR, Kind.NONE, blocks=(body,), counter=COUNTER, lo=0, hi=2)


@pytest.mark.parametrize(
    ("body", "is_integer", "fault"),
    [
        ((USE, ROOT), False, "not defined before"),
        ((branch((ROOT,)), USE), False, "in its scope"),
        ((branch((ROOT,), (USE,)),), False, "in its scope"),
        ((loop(), node(Op.ABS, Kind.REAL, COUNTER)), False, "in its scope"),
        ((ROOT, ROOT), False, "defined twice"),
        ((loop(branch((node(Op.BREAK, Kind.NONE, YES),))),), False, "not directly in a loop"),
        ((node(Op.MUL, Kind.REAL, TWO),), False, "wrong number"),
        ((node(Op.SUM, Kind.REAL, TWO, weights=(1, 2)),), False, "wrong number"),
        ((node(Op.LOAD, Kind.INTEGER, variable=PAIR),), False, "wrong number"),
        ((node(Op.AND, Kind.BOOL, YES, TWO),), False, "types bool, ufixed2, bool"),
        ((node(Op.MUL_HIGH, Kind.INTEGER, WIDE, TWO, lo=0, hi=1),), True, "types ufixed32, "),
        ((LONG, node(Op.ROUND, Kind.INTEGER, LONG, lo=0, hi=1)), True, "types long, ufixed1"),
        ((node(Op.STORE, Kind.NONE, TWO, variable=GAIN),), True, "puts ufixed2 in .* scaled"),
        ((node(Op.STORE, Kind.NONE, TWO, TWO, variable=PAIR),), False, "only read"),
        ((node(Op.ROUND, Kind.INTEGER, TWO, lo=0, hi=1),), False, "in a real program"),
        ((node(Op.SQRT, Kind.INTEGER, TWO, lo=0, hi=1),), True, "in an integer program"),
        ((node(Op.ABS, Kind.REAL, TWO),), True, "in an integer program"),
        ((node(Op.ABS, Kind.INTEGER, TWO, lo=3, hi=2),), True, "empty bounds"),
        ((node(Op.ABS, Kind.INTEGER, TWO, lo=0, hi=2**63),), True, "64 bits"),
        ((loop(node(Op.LOAD, Kind.INTEGER, COUNTER, variable=PAIR, lo=0, hi=9)),), True, "index"),
    ],
)
def test_a_planted_fault_is_caught(body, is_integer, fault):
    with pytest.raises(InvalidProgramError, match=f"After planting, .* at spec.py:1 .*{fault}"):
        verified(Program(body, ()), "planting", is_integer)


def test_a_faulty_pass_is_named():
    class Forgetful(Rewriter):
        def statement(self, old):
            return old if old.op is Op.SQRT else super().statement(old)

    b = Sketch()
    with pytest.raises(InvalidProgramError, match="After Forgetful, STORE"):
        Forgetful(b.giving(b.apply(Op.SQRT, b.x))).run()


def test_the_text_tells_long_numbers_from_counts():
    sketch = Sketch()
    text = program_text(sketch.giving(sketch.load(variable("total", is_long=True))))
    assert "state.total: long initial=[0.0]\n" in text
