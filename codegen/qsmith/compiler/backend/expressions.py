"""Expressions in C, which know when they need brackets."""

from __future__ import annotations

import enum
from typing import NamedTuple


class Binding(enum.IntEnum):
    """How tightly an expression holds together."""

    CHOICE = enum.auto()
    LOGIC = enum.auto()
    BITS = enum.auto()  # and shifts; C's order among these is one that few remember
    COMPARISON = enum.auto()
    SUM = enum.auto()
    PRODUCT = enum.auto()
    UNARY = enum.auto()
    ATOM = enum.auto()


class Expression(NamedTuple):
    text: str
    binding: Binding = Binding.ATOM
    stored: tuple[str, str] | None = None  # of a widened load: its text and type before the cast
    promoted: Expression | None = None  # of a narrow integer: the same value, with no cast yet
    unsigned: Expression | None = None  # of one that may wrap: its bits, before the cast back
    word: Expression | None = None  # of a kernel's result that is cast to 16 bits: the call
    slot: str = ""  # of a number that is read from one: its name
    negated: Expression | None = None  # of a comparison
    symbol: str = ""  # of its outermost operator, if it has two operands

    def within(self, binding: Binding) -> str:
        return self.text if self.binding >= binding else f"({self.text})"

    def cast(self, ctype: str) -> Expression:
        operand = self.stored[0] if self.stored else self.within(Binding.UNARY)
        return Expression(f"({ctype}){operand}", Binding.UNARY)

    @property
    def argument(self) -> str:
        """The text for a function's argument or an initial value, where C widens by itself."""
        return self.stored[0] if self.stored else self.text


_BINDINGS = {
    **dict.fromkeys(["*", "/", "%"], Binding.PRODUCT),
    **dict.fromkeys(["+", "-"], Binding.SUM),
    **dict.fromkeys(["<", ">", "==", ">=", "<=", "!="], Binding.COMPARISON),
    **dict.fromkeys(["&", "|", "^", "<<", ">>"], Binding.BITS),
    **dict.fromkeys(["&&", "||"], Binding.LOGIC),
}
_MIRRORED = {"<": ">", ">=": "<="}


def infix(symbol: str, a: Expression, b: Expression, is_constant_first: bool = False) -> Expression:
    if symbol in _MIRRORED and is_constant_first:
        symbol, a, b = _MIRRORED[symbol], b, a
    binding = _BINDINGS[symbol]
    is_chain = binding in (Binding.SUM, Binding.PRODUCT) and a.binding is binding
    is_chain |= symbol == a.symbol and symbol in ("&", "|", "^")
    # MISRA asks for brackets wherever operators of different precedence meet.
    left = a.text if is_chain else a.within(Binding.UNARY)
    return Expression(f"{left} {symbol} {b.within(Binding.UNARY)}", binding, symbol=symbol)
