"""A value's type is the narrowest that holds its bounds."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qsmith.compiler.ir import intervals
from qsmith.compiler.ir.types import FixedType, fixed_type

ends = st.builds(
    lambda sign, bits, off: sign * 2**bits + off,
    st.sampled_from([-1, 1]),
    st.integers(0, 62),
    st.integers(-1, 1),
)


@given(ends, ends)
def test_a_fixed_type_holds_its_bounds_and_has_no_bit_to_spare(a, b):
    span = min(a, b), max(a, b)
    found = fixed_type(*span)
    assert intervals.within(span, found.span)
    assert found.is_signed == (span[0] < 0)
    if found.bits > 1:
        assert not intervals.within(span, FixedType(found.bits - 1, found.is_signed).span)
    stored = next(
        name
        for name in ("int16", "uint16", "int32", "uint32", "int64")
        if np.iinfo(name).min <= span[0] and span[1] <= np.iinfo(name).max
    )
    assert repr(found.storage) == stored
    assert found.is_wide == (stored in ("uint32", "int64"))


@pytest.mark.parametrize(
    ("span", "name", "size"),
    [((0, 255), "ufixed8", 1), ((-1, 255), "fixed9", 2), ((-(2**23), 0), "fixed24", 3)],
)
def test_names_and_bytes(span, name, size):
    assert (repr(fixed_type(*span)), fixed_type(*span).bytes) == (name, size)
