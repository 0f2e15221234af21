"""Print a program's statements, with the user's names and the spec's lines."""

from __future__ import annotations

import bisect
import textwrap
from collections import Counter
from collections.abc import Callable, Collection, Mapping

from qsmith.compiler.backend.data import Reader
from qsmith.compiler.backend.dialects import Dialect
from qsmith.compiler.backend.expressions import Binding, Expression
from qsmith.compiler.backend.machine_integers import needs_a_name
from qsmith.compiler.backend.names import Namespace
from qsmith.compiler.backend.slots import Slots
from qsmith.compiler.backend.text import WIDTH, comment, wrapped
from qsmith.compiler.backend.unit import Line
from qsmith.compiler.ir.guards import flag_guards
from qsmith.compiler.ir.operations.paired import PAIR
from qsmith.compiler.ir.program import (
    Block,
    Kind,
    Node,
    Op,
    Program,
    Role,
    Variable,
    users,
    usual_repeats,
    walk,
)
from qsmith.language.flags import Flag
from qsmith.language.source import Source

_MAX_INLINE = 76  # characters; a longer expression gets a name, so that its user fits a line
_MAX_HEADING = 280  # characters of a spec line that are quoted: about three lines
_INDENT = "    "
_INVERSES = (Op.SCALED_RECIPROCAL, Op.SCALED_INVERSE_ROOT)


def _element(variable: Variable) -> str:
    name = variable.name or "value"
    return f"{name}{variable.element}" if variable.shape and not variable.length else name


class Printer:
    def __init__(
        self,
        program: Program,
        dialect: Dialect,
        places: Mapping[Variable, str],
        tables: Mapping[Variable, Reader],
        flag_macros: Mapping[int, str],
        names: Namespace,
        describe: Callable[[Node], str],
        decided: Callable[[Node, str], str] | None = None,
        idle: Collection[Node] = (),
    ) -> None:
        """`places` gives the C for each variable of the structs. `decided` logs decisions.

        The `idle` limits are left out, since the caller has seen to them.
        """
        self.idle, self.tables = idle, tables
        self.dialect, self.places, self.flag_macros = dialect, dict(places), flag_macros
        self.names, self.describe, self.decided = names, describe, decided
        self.users = {
            node: [user for user in found if decided or user.op is not Op.DECIDED]
            for node, found in users(program.body).items()
        }
        self.guards = flag_guards(program.body)
        self.conditions = {c for cases in self.guards.values() for case in cases for c, _ in case}
        self.accesses = Counter(n.target for n in program.nodes() if n.variable)
        self.expressions: dict[Node, Expression] = {}
        self.lines: list[Line] = []
        self.statements = 2  # counting the flags' declaration and the return
        self._depth, self._source = 1, Source("", 0, "", "", is_implicit=True)
        self._indices: list[str] = []
        self._loops, self._is_finishing = 0, False
        self._undeclared: dict[Node, str] = {}  # stores that also declare, with the type
        self._pending: dict[Node, str] = {}  # guarded flags, until their conditions are known
        self._times = dict(usual_repeats(program.body))
        self._slots = Slots(self.accesses) if dialect.needs_slots(program) else None
        self._in_slots: set[Variable] = set()
        self._block(program.body)
        if self._slots and self._slots.count:
            self.lines[:0] = Line(_INDENT + dialect.slots_declaration(self._slots.count)), Line("")

    def _write(self, source: Source, text: str, note: str = "", passes: int | None = None) -> None:
        indent = _INDENT * self._depth
        if source != self._source and not (self._is_finishing and source.is_implicit):
            gap = [""] * bool(self.lines and not self.lines[-1].text.endswith("{"))
            heading = comment(textwrap.shorten(source.heading, _MAX_HEADING), len(indent))
            self.lines += map(Line, gap + [indent + line for line in heading])
            self._source = source
        lines = wrapped(text, len(indent))
        if note and len(lines[-1]) + len(note) + 7 <= WIDTH:
            lines[-1] += f" /* {note} */"
        elif note:
            lines.insert(0, f"{indent}/* {note} */")
        self.lines += [Line(line, self._source, passes) for line in lines]
        self.statements += not text.endswith("{")

    def _nested(self, block: Block, closing: str) -> None:
        self._depth += 1
        self._block(block)
        self._depth -= 1
        self.lines.append(Line(_INDENT * self._depth + closing, self._source))

    def _expression(self, node: Node) -> Expression:
        return self.dialect.constant(node) if node.op is Op.CONST else self.expressions[node]

    def _block(self, block: Block) -> None:
        inline = self._inlined(block)
        if self._slots:
            self._slots.enter(block, self.users, inline)
        inside = Counter(n.target for n in walk(block) if n.variable)
        last_written = max((i for i, n in enumerate(block) if not n.source.is_implicit), default=0)
        if any(n.op is Op.STORE and n.source.is_implicit for n in block[:last_written]):
            last_written = len(block)  # a heading over the last few would say that they are all
        for i, node in enumerate(block):
            # A clamp or a store in the midst of the spec's own lines needs no heading.
            self._is_finishing = i < last_written and not self._source.is_implicit
            self._declare_locals(node, inside)
            self.dialect.times = self._times[node]
            if node.op is Op.DECIDED:
                if self.decided:
                    self._write(
                        node.source, self.decided(node, self._expression(node.args[0]).text)
                    )
            elif node.kind is Kind.NONE:
                self._statement(node)
            elif self.users[node] or node.flag:
                self._value(node, node in inline)
            self._raise_guarded()
            if self._slots:
                self._slots.passed(node)

    def _declare_locals(self, node: Node, inside: Counter[Variable]) -> None:
        """Declare each local in the smallest block that holds all its uses."""
        deeper = [Counter(n.target for n in walk(block) if n.variable) for block in node.blocks]
        for variable in (n.target for n in walk((node,)) if n.variable):
            total = self.accesses[variable]
            if variable in self.places or variable in self.tables or inside[variable] < total:
                continue
            if all(counts[variable] < total for counts in deeper):
                self.places[variable] = name = self.names.claim(variable.name or "value")
                ctype, length = self.dialect.storage_type(variable), variable.length
                if self._slots and (slot := self._slots.taken(variable)) is not None:
                    self._in_slots.add(variable)
                    self._write(node.source, f"const int {name} = {slot};", "a slot")
                elif node.op is Op.STORE and not length:
                    self._undeclared[node] = f"{ctype} "
                else:
                    self._write(node.source, f"{ctype} {name}{f'[{length}]' if length else ''};")

    def _inlined(self, block: Block) -> set[Node]:
        """The nodes to print where they are used. A load must not move past a store."""
        owner = {inner: i for i, node in enumerate(block) for inner in walk((node,))}
        stores: dict[Variable, list[float]] = {}
        for inner, i in owner.items():
            if inner.op is Op.STORE:
                # A store runs after its own arguments, but a nested one may not.
                stores.setdefault(inner.target, []).append(i if inner is block[i] else i - 0.5)
        runs_at: dict[Node, int] = {}
        for i, node in reversed(list(enumerate(block))):
            found = self.users[node]
            if not found or node.flag or node in self.conditions or needs_a_name(node, found[0]):
                continue
            last = max(runs_at.get(user, owner[user]) for user in found)
            if node.op is Op.LOAD:
                written = stores.get(node.target, [])
                plain = len(found) == 1 or all(
                    arg.op in (Op.CONST, Op.COUNTER) for arg in node.args
                )
                if plain and bisect.bisect(written, i) >= bisect.bisect_left(written, last):
                    runs_at[node] = last
            elif node.op is Op.PRESENT and node.args[0].op is Op.LOAD:
                runs_at[node] = last
            elif len(found) == 1 and block[owner[found[0]]] is found[0]:
                same_line = found[0].source == node.source or not node.source.target
                same_line |= found[0].op is Op.STORE and found[0].args[0] is node
                runs_at |= {node: last} if same_line else {}
        return set(runs_at)

    def _place(self, node: Node) -> str:
        if node.index is None:
            return self.places[node.target]
        index = self.dialect.index(self._expression(node.index), node.index)
        if node.target in self.tables:
            return self.tables[node.target](index.text)
        return f"{self.places[node.target]}[{index.text}]"

    def _value(self, node: Node, inline: bool) -> None:
        dialect, ctype = self.dialect, self.dialect.value_type(node)
        if node.op is Op.LOAD and node.target in self._in_slots:
            value = dialect.from_slot(self._place(node))
        elif node.op is Op.LOAD and node.value == PAIR:
            value = dialect.call("load_pair", f"&{self._place(node)}")
        elif node.op is Op.LOAD:
            value, stored = (
                dialect.loaded(self._place(node), node),
                dialect.storage_type(node.target),
            )
            if stored != ctype:
                value = value.cast(ctype)._replace(stored=(value.text, stored))
        elif node in self.idle:
            value = self._expression(node.args[0])
        else:
            value = dialect.expression(
                node, list(map(self._expression, node.args)), self._flag(node)
            )
        note = self.describe(node)
        is_stored = inline and self.users[node][0].op is Op.STORE
        length = len(value.text) - 2 * value.text.count(" * ")  # without the products' brackets
        if inline and (node.op is Op.LOAD or is_stored or length <= _MAX_INLINE):
            self.expressions[node] = value
        elif not self.users[node] and node not in self.conditions:
            self._write(node.source, f"{value.cast('void').text};")
        else:
            name = self.names.claim(self._name(node))
            if self._slots and (slot := self._slots.taken(node)) is not None:
                self._write(node.source, f"const int {name} = {dialect.to_slot(str(slot), value)};")
                self.expressions[node] = dialect.from_slot(name)
                return
            self._write(node.source, f"const {ctype} {name} = {value.argument};", note)
            self.expressions[node] = Expression(name)

    def _name(self, node: Node) -> str:
        """After where the value goes, or came from, or else the name that its line assigns."""
        if self.users[node] and all(u.variable and u.index is node for u in self.users[node]):
            return "place"
        stored = [user.target for user in self.users[node] if user.op is Op.STORE]
        if stored and node.op is not Op.LOAD and stored[-1].name and node.flag != Flag.INPUT_RANGE:
            return _element(stored[-1])
        origin = node
        while origin.op in (Op.LIMIT, Op.SELECT, Op.PRESENT) and not node.source.target:
            origin = origin.args[origin.op is Op.SELECT]
        if origin.op is Op.LOAD:
            index = origin.index
            name = _element(origin.target) + (
                f"{index.value}" if index and index.op is Op.CONST else ""
            )
            return name + ("_present" if node.op is Op.PRESENT else "_old" * (origin is node))
        known = self.expressions.get(node.args[0])
        # Other lines may share an inverse that this line only needed on the way to its result.
        is_means = node.op in _INVERSES and any(
            user.source == node.source for user in self.users[node]
        )
        if node.op.suffix or is_means:
            suffix = node.op.suffix or node.op.noun
            if known and known.text.isidentifier():
                return f"{known.text}_{suffix}"
            if is_means:
                return suffix
        name = node.source.target or node.op.noun
        is_part = all(user.source == node.source for user in self.users[node])
        return f"{name}_part" if is_part and node.source.target else name

    def _flag(self, node: Node) -> list[str]:
        if not node.flag:
            return ["&flags", "0"] * (node.op in _INVERSES)  # their kernels take them
        word = "flags"
        if node in self.guards:
            word = self._pending[node] = self.names.claim("if_used")
            self._write(node.source, f"uint_fast16_t {word} = 0;")
        return [f"&{word}", self.flag_macros[node.flag]]

    def _raise_guarded(self) -> None:
        for node, word in list(self._pending.items()):
            cases = self.guards[node]
            if all(condition in self.expressions for case in cases for condition, _ in case):
                tests = [
                    " && ".join("!" * (not on) + self.expressions[c].text for c, on in case)
                    for case in cases
                ]
                test = " || ".join(f"({text})" if len(tests) > 1 else text for text in tests)
                self._write(self._source, f"if ({test or 'false'}) {{ flags |= {word}; }}")
                del self._pending[node]

    def _statement(self, node: Node) -> None:
        if node.op is Op.FOR:
            if len(self._indices) == self._loops:
                self._indices.append(self.names.claim("ijkmn"[min(self._loops, 4)]))
            index, self._loops = self._indices[self._loops], self._loops + 1
            self.expressions[node.loop_counter] = Expression(index)
            passes = int(node.hi) + 1
            ctype = self.dialect.value_type(node.loop_counter)
            opening = f"for ({ctype} {index} = 0; {index} < {passes}; {index}++) {{"
            self._write(node.source, opening, passes=passes)
            self._nested(node.blocks[0], "}")
            self._loops -= 1
            return
        first = self._expression(node.args[0])
        if node.op is Op.STORE and node.target in self._in_slots:
            self._write(node.source, f"(void){self.dialect.to_slot(self._place(node), first)};")
        elif node.op is Op.STORE and node.value == PAIR:
            stored = self.dialect.call("store_pair", f"&{self._place(node)}", first)
            self._write(node.source, f"{stored.text};")
        elif node.op is Op.STORE:
            value = self.dialect.converted(
                first, node.args[0], self.dialect.storage_type(node.target)
            )
            computed = node.args[0].op not in (Op.CONST, Op.LOAD) and not first.text.isidentifier()
            source = node.args[0].source if computed else node.source
            note = (
                self.describe(node.args[0])
                if computed and node.target.role is not Role.OUTPUT
                else ""
            )
            self._write(
                source, f"{self._undeclared.get(node, '')}{self._place(node)} = {value.text};", note
            )
        elif node.op is Op.IF:
            then, otherwise = node.blocks
            test = first.text if then else f"!{first.within(Binding.ATOM)}"
            self._write(node.source, f"if ({test}) {{")
            if then and otherwise:
                self._nested(then, "} else {")
            self._nested(otherwise or then, "}")
        else:
            action = "break" if node.op is Op.BREAK else f"flags |= {self.flag_macros[node.flag]}"
            self._write(node.source, f"if ({first.text}) {{ {action}; }}")
