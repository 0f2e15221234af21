"""Print the quick step, which returns at its first fault, and before it sets any state."""

from __future__ import annotations

from qsmith.compiler.backend.expressions import Expression
from qsmith.compiler.backend.statements import Printer
from qsmith.compiler.ir.program import FAULTS, Node, Op
from qsmith.language.flags import Flag


class QuickPrinter(Printer):
    _raised = 0  # the faults that kernels may have put among the flags

    def _give_up(self, node: Node, test: str) -> None:
        self._write(node.source, f"if ({test}) {{ return {self.flag_macros[Flag.OVERFLOW]}; }}")

    def _flag(self, node: Node) -> list[str]:
        self._raised |= node.flag & FAULTS
        return super()._flag(node)

    def _value(self, node: Node, inline: bool) -> None:
        if not node.checks_a_format or node in self.guards:
            return super()._value(node, inline)
        given, dialect = node.args[0], self.dialect
        x = self._expression(given)
        if not x.text.isidentifier():
            is_stored = any(user.op is Op.STORE for user in self.users[node])
            is_named = is_stored or (node.source.target and given.op is not Op.LOAD)
            name = self.names.claim(self._name(node if is_named else given))  # nothing is held
            declared = f"const {dialect.value_type(given)} {name} = {x.argument};"
            self._write(node.source, declared, self.describe(node))
            x = Expression(name)
        self._give_up(node, dialect.outside(x, given, *(int(end.number) for end in node.args[1:])))
        self.expressions[node] = dialect.converted(x, given, dialect.value_type(node))
        return None

    def _statement(self, node: Node) -> None:
        if node.op is Op.RAISE and node.flag & FAULTS:
            return self._give_up(node, self._expression(node.args[0]).text)
        if node.sets_a_state and self._raised:
            faults = [macro for bit, macro in self.flag_macros.items() if bit & self._raised]
            mask = f"({' | '.join(faults)})" if faults[1:] else faults[0]
            self._give_up(node, f"(flags & {mask}) != 0u")
            self._raised = 0
        return super()._statement(node)
