"""The backend that computes at once, and remembers what went wrong with each element."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qsmith.language.backend import EXACT_IN_FLOATS, Innermost, Positions, Primitive, exact_numbers
from qsmith.language.curves import LOG2, Curve, wrapped
from qsmith.language.flags import IF_USED, Flag
from qsmith.language.numpy_types import DType
from qsmith.language.source import error_here
from qsmith.language.value import Value

_ABSENT = 1 << 16
DIVISIONS = ("floor_divide", "remainder")  # of machine integers; by zero: zero, flagged
UFUNCS: dict[Primitive, Any] = {
    Primitive.ADD: np.add,
    Primitive.MULTIPLY: np.multiply,
    Primitive.NEGATE: np.negative,
    Primitive.ABS: np.abs,
    Primitive.MIN: np.minimum,
    Primitive.MAX: np.maximum,
    Primitive.FLOOR: np.floor,
    Primitive.WRAP: wrapped,
    Primitive.PIN: np.copy,
    Primitive.LOWER: lambda x, _: x,
    Primitive.LESS: np.less,
    Primitive.PREFER: np.less,
    Primitive.EQUAL: np.equal,
    Primitive.AND: np.logical_and,
    Primitive.OR: np.logical_or,
    Primitive.NOT: np.logical_not,
}


@dataclass(frozen=True, slots=True)
class Marked:
    """Numbers, each with the flags that it will raise if the step comes to use it."""

    numbers: NDArray[Any]
    marks: NDArray[np.int64]
    is_constant: bool = False

    @property
    def shape(self) -> tuple[int, ...]:
        return self.numbers.shape

    @property
    def is_bool(self) -> bool:
        return bool(self.numbers.dtype == bool)

    @property
    def reals(self) -> NDArray[Any]:
        return self.numbers.astype(float) if self.numbers.dtype.hasobject else self.numbers


def whole(number: float) -> int:
    if isinstance(number, float) and not abs(number) < EXACT_IN_FLOATS:
        raise error_here(
            "This integer has more than 52 bits, and has been held as a real number on its way.",
            "Keep its two halves apart.",
        )
    return int(number)


class Eager(Innermost):
    def __init__(self) -> None:
        self.flags = 0

    def signal(self, array: Any) -> Value:
        numbers = np.array(array, float if np.asarray(array).dtype.kind in "iu" else None)
        return Value(self, Marked(numbers, np.zeros(numbers.shape, np.int64)))

    def use(self, x: Marked) -> Any:
        """The numbers of a result, whose flags now count."""
        self.flags |= int(np.bitwise_or.reduce(x.marks, axis=None)) & ~_ABSENT
        return np.array(x.reals)[()]

    def constant(self, array: NDArray[Any]) -> Marked:
        return Marked(array, np.zeros(array.shape, np.int64), is_constant=True)

    def known(self, x: Marked) -> NDArray[Any] | None:
        return x.numbers if x.is_constant else None

    def apply(self, primitive: Primitive, *args: Marked) -> Marked:
        if primitive is Primitive.SELECT:
            condition, a, b = args
            chosen = np.where(condition.numbers, a.marks, b.marks) | condition.marks
            return Marked(np.where(condition.numbers, a.numbers, b.numbers), chosen)
        numbers = [arg.reals for arg in args]
        marks, x = functools.reduce(operator.or_, [arg.marks for arg in args]), numbers[0]
        for factor in args if primitive is Primitive.MULTIPLY else ():
            if factor.is_constant:  # the C never computes what a zero weight discards
                marks = np.where(factor.numbers == 0, marks & _ABSENT, marks)
        if primitive is Primitive.DIVIDE:
            by_zero = numbers[1] == 0
            quotient = np.where(by_zero, 0.0, x / np.where(by_zero, 1.0, numbers[1]))
            return Marked(quotient, marks | by_zero * int(Flag.DIVIDE_BY_ZERO))
        if primitive is Primitive.SQRT:
            return Marked(np.sqrt(np.maximum(x, 0.0)), marks | (x < 0) * int(Flag.DOMAIN))
        return Marked(UFUNCS[primitive](*numbers), marks)

    def integer(self, name: str, dtype: DType, *args: Marked) -> Marked:
        if name == "where":
            return self.apply(Primitive.SELECT, *args)
        bits = [[whole(n) % 2**64 for n in x.numbers.ravel().tolist()] for x in args]
        numbers = np.array(bits, np.uint64).astype(dtype)
        result = numbers[0] if name == "astype" else getattr(np, name)(*numbers)
        marks = functools.reduce(np.bitwise_or, (arg.marks for arg in args))
        if name in DIVISIONS:
            marks = marks | (args[1].reals == 0) * int(Flag.DIVIDE_BY_ZERO)
        result = result if result.dtype == bool else exact_numbers(result)
        return Marked(result.reshape(args[0].shape), marks, all(x.is_constant for x in args))

    def curve(self, curve: Curve, x: Marked) -> Marked:
        outside = (x.numbers <= 0) & (curve is LOG2)
        return Marked(np.asarray(curve(x.reals)), x.marks | outside * int(Flag.DOMAIN))

    def gather(self, sources: Sequence[Marked], positions: Positions) -> Marked:
        numbers = np.concatenate([source.numbers.ravel() for source in sources])
        marks = np.concatenate([source.marks.ravel() for source in sources])
        picked = np.asarray(numbers[positions], numbers.dtype)
        return Marked(picked, marks[positions], all(s.is_constant for s in sources))

    def reduce(self, primitive: Primitive, x: Marked) -> Marked:
        return Marked(UFUNCS[primitive].reduce(x.reals, -1), np.bitwise_or.reduce(x.marks, -1))

    def take(self, base: Marked, axis: int, index: Marked) -> Marked:
        at = int(index.numbers)
        return Marked(
            np.asarray(base.numbers.take(at, axis), base.numbers.dtype),
            base.marks.take(at, axis) | index.marks,
        )

    def put(self, base: Marked, axis: int, index: Marked, value: Marked) -> Marked:
        key: Any = (*(slice(None),) * axis, int(index.numbers))
        numbers = base.numbers.astype(np.result_type(base.numbers, value.numbers))
        marks = base.marks | index.marks
        numbers[key], marks[key] = value.numbers, value.marks | index.marks
        return Marked(numbers, marks)

    def limit(self, x: Marked, lo: Marked, hi: Marked, flag: int) -> Marked:
        held = np.minimum(np.maximum(x.reals, lo.reals), hi.reals)
        result = Marked(held, x.marks | lo.marks | hi.marks | (held != x.reals) * int(flag))
        if not flag & IF_USED:
            self.use(result)
        return result

    def flag(self, condition: Marked, flag: int) -> None:
        if self.use(condition):
            self.flags |= flag

    def presence(self, x: Marked) -> Marked:
        return Marked(x.marks & _ABSENT == 0, x.marks * 0)

    def with_presence(self, x: Marked, present: Marked | None) -> Marked:
        absent = 0 if present is None else ~present.numbers * _ABSENT
        return Marked(x.numbers, x.marks & ~_ABSENT | absent)

    def writing(self, value: Value) -> None:
        """Only the branch that is taken runs, so there is nothing to merge."""

    def when(self, condition: Value, then: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
        return then() if self.use(condition.payload) else otherwise()

    def loop(
        self,
        count: int,
        body: Callable[[Value, Any], Any],
        carry: Any,
        until: Callable[[Any], Value] | None,
    ) -> Any:
        for index in range(count):
            if until is not None and self.use(until(carry).payload):
                break
            carry = body(self.signal(float(index)), carry)
        return carry
