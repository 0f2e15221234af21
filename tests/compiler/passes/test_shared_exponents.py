"""A loop whose products share a gain tests its exponent once. No bit changes."""

import dataclasses
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ir_tools import COSTS, HERE, assert_step, integer

from qsmith.compiler.ir.arithmetic import Care
from qsmith.compiler.ir.interpreter import Interpreter
from qsmith.compiler.ir.program import Op, Program, Role
from qsmith.compiler.ir.text import program_text
from qsmith.compiler.ir.verifier import verified
from qsmith.compiler.lowering.integers import IntegerBuilder
from qsmith.compiler.passes.shared_exponents import with_shared_exponents
from qsmith.language.flags import Flag

PRODUCTS = [(Op.SCALED_TIMES_SHORT, 0), *((Op.SCALED_TIMES, x) for x in (0, Care.WIDE, Care.FINE))]


def adapting(op, care, length=16, sign=1, shift=3):
    """Each y is its weight, plus or minus a gain times an element. The gain's exponent is x."""
    b, rng = IntegerBuilder(HERE, COSTS), random.Random(0)
    x, y = integer("x", Role.INPUT, 999), integer("y", Role.OUTPUT, 2**31 - 1, length)
    y, line = dataclasses.replace(y, lo=-y.hi), integer("w", Role.STATE, 30_000, length)
    line = dataclasses.replace(line, initial=tuple(rng.randrange(30_000) for _ in range(length)))
    exponent = b.sum([(1, b.limit(b.load(x), 0, 120, Flag.INPUT_RANGE))], -60)
    gain = b.scaled(Op.PACK, b.constant(-987_654_321), exponent)
    with b.loop(length) as i:
        element = b.load(line, i)
        change = b.scaled(op, b.scaled(Op.SCALED_SHIFT, gain, value=shift), element, value=care)
        b.store(y, b.sum([(1, element), (sign, change)]), i)
    return Program(b.finish(), (x, y))


def test_the_usual_loop_only_shifts_down():
    assert_step(
        with_shared_exponents(adapting(Op.SCALED_TIMES_SHORT, 0), COSTS, {}),
        """
        %2: fixed7[-60, 60] = sum 1*%1 + -60
        %3: scaled[-60, 60] = pack -987654321, %2
        %4: fixed26[-16777216, 16777216] = exponent %3
        %5: bool = outside %4, -19, 11
        if %5 rare_arm=0
          for %6 < 16
            %7: ufixed15[0, 30000] = load state.w, %6
            %8: scaled[-57, 63] = scaled_shift %3 value=3
            %9: fixed32[-1073741824, 1073741824] = scaled_times_short %8, %7
            %10: fixed32[-1073741824, 1073771824] = sum 1*%7 + 1*%9
            store output.y, %10, %6
        else
          for %11 < 16
            %12: ufixed15[0, 30000] = load state.w, %11
            %13: scaled[-57, 63] = scaled_shift %3 value=3
            %14: fixed32[-1073741824, 1073771824] = add_times %12, %13, %12 value=3
            store output.y, %14, %11
        """,
    )


def test_a_short_loop_is_not_copied():
    plain = adapting(Op.SCALED_TIMES_SHORT, 0, length=1)
    assert program_text(with_shared_exponents(plain, COSTS, {})) == program_text(plain)


@pytest.mark.parametrize(("op", "care"), PRODUCTS)
@settings(max_examples=5)
@given(st.sampled_from([1, -1]), st.integers(-20, 20))
def test_every_exponent_gives_the_same_bits(op, care, sign, shift):
    plain = adapting(op, care, sign=sign, shift=shift)
    split = verified(with_shared_exponents(plain, COSTS, {}), "it", is_integer=True)
    assert any(node.op is Op.ADD_TIMES for node in split.nodes())
    (x, y), ours, theirs = plain.ports, Interpreter(split), Interpreter(plain)
    for exponent in range(121):
        assert ours.step({x: [exponent]}) == theirs.step({x: [exponent]})
        assert ours.memory[y] == theirs.memory[y]
