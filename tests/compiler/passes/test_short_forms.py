"""Operations that become shorter ones. None changes a bit."""

import dataclasses

import pytest
from hypothesis import given
from hypothesis import strategies as st
from ir_tools import COSTS, HERE, integer

from qsmith.compiler.ir.interpreter import Interpreter
from qsmith.compiler.ir.program import Op, Program, Role
from qsmith.compiler.ir.rewrite import without_dead_code
from qsmith.compiler.ir.text import program_text
from qsmith.compiler.ir.verifier import verified
from qsmith.compiler.lowering.integers import IntegerBuilder
from qsmith.compiler.passes.short_forms import with_short_forms


def program_of(most, result):
    builder = IntegerBuilder(HERE, COSTS)
    x, y = (
        dataclasses.replace(integer(name, role, size), lo=-size)
        for name, role, size in (("x", Role.INPUT, most), ("y", Role.OUTPUT, 2**62))
    )
    builder.store(y, result(builder, builder.load(x)))
    return without_dead_code(Program(builder.finish(), (x, y)))


def low_half(builder, x):
    return builder.halves(x, 30)[1]


def turn(builder, x):
    left = builder.sum([(1, x), (-1 << 50, builder.shifted(x, -50))])
    return builder.known(left, -1 << 49, (1 << 49) - 1)


def square(builder, x):
    return builder.shifted(builder.product(x, x), -30)


def kept_square(builder, x):
    return builder.sum([(1, square(builder, x)), (1, builder.product(x, x))])


SHORTENED = [
    (2**58, low_half, "ufixed30[0, 1073741823] = low_bits %0 value=30"),
    (2**58, turn, "= signed_bits %0 value=50"),
    (2**30, square, "ufixed31[0, 1073741824] = mul_round %0, %0 value=30"),
]


@pytest.mark.parametrize(("most", "result", "statement"), SHORTENED)
@given(st.data())
def test_two_operations_become_one_with_the_same_result(most, result, statement, data):
    program = program_of(most, result)
    short = verified(with_short_forms(program, 32, {}), "shortening", is_integer=True)
    assert statement in program_text(short)
    assert [node.op for node in short.body][::2] == [Op.LOAD, Op.STORE]
    (x, y), runs = program.ports, (Interpreter(program), Interpreter(short))
    value = data.draw(st.integers(-most, most))
    for run in runs:
        run.step({x: [value]})
    assert runs[0].memory[y] == runs[1].memory[y]


@pytest.mark.parametrize(("offset", "multiples"), [(50, "0, 80"), (0, "-80, 0"), (130, "80, 160")])
def test_a_remainder_within_two_periods_is_a_comparison(offset, multiples):
    def remainder(builder, x):
        count = builder.sum([(1, x)], offset)
        return builder.sum([(1, count), (-80, builder.divided(count, builder.constant(80)))])

    program = program_of(45, remainder)
    short = verified(with_short_forms(program, 32, {}), "shortening", is_integer=True)
    (choice,) = (line for line in program_text(short).splitlines() if "select" in line)
    assert choice.endswith(multiples) and "divide" not in program_text(short)
    (x, y), run = program.ports, Interpreter(short)
    for value in range(-45, 46):
        run.step({x: [value]})
        assert run.memory[y] == [(value + offset) % 80]


def test_a_product_that_is_also_needed_whole_is_not_made_twice():
    assert "mul_round" not in program_text(with_short_forms(program_of(2**30, kept_square), 32, {}))
