"""Put a program into its two C files."""

from __future__ import annotations

import textwrap
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace

from qsmith.compiler.analysis.criteria import Accuracy
from qsmith.compiler.backend.bytewise import integer_dialect
from qsmith.compiler.backend.curves import define_curves
from qsmith.compiler.backend.data import Data, Reader
from qsmith.compiler.backend.dialects import Dialect, Floats
from qsmith.compiler.backend.float_header import float_structs
from qsmith.compiler.backend.header import Describer, Description, declaration
from qsmith.compiler.backend.input_checks import check_ahead
from qsmith.compiler.backend.interface import Interface, lay_out
from qsmith.compiler.backend.kernels import is_called, with_callees
from qsmith.compiler.backend.module import CModule, Member
from qsmith.compiler.backend.names import Namespace
from qsmith.compiler.backend.quick import QuickPrinter
from qsmith.compiler.backend.statements import Printer
from qsmith.compiler.backend.text import (
    WIDTH,
    comment_text,
    float_literal,
    range_text,
    step_text,
)
from qsmith.compiler.backend.unit import CUnit, Function, Line, text_of
from qsmith.compiler.ir.decisions import UNDECIDED, decision_slots
from qsmith.compiler.ir.entry_points import CATCH_UP, QUICK, REFRESH
from qsmith.compiler.ir.program import (
    FAULTS,
    Kind,
    Node,
    Number,
    Op,
    Program,
    Role,
    Variable,
    usual_repeats,
)
from qsmith.compiler.ir.verifier import verified
from qsmith.compiler.lowering.costs import Costs
from qsmith.compiler.lowering.lower import Lowered
from qsmith.compiler.passes.batches import Batch
from qsmith.compiler.passes.configuration import with_configure
from qsmith.language.declarations import Spec
from qsmith.language.flags import MEANINGS, Flag
from qsmith.targets import Target

_MANY_PRODUCTS = 100  # beyond which their halves would crowd the stack
# Clamps, beyond which their rare parts are worth one shared copy: in a step that makes other calls,
# and in one that would have to save registers for that call alone.
_SOME_LIMITS, _MANY_LIMITS = 3, 12
DECISIONS = "decisions__"  # the extra output of a build that logs them; no user's name has "__"


def integer_module(
    spec: Spec,
    lowered: Lowered,
    target: Target,
    accuracy: Mapping[str, Accuracy] | None = None,
    remarks: Sequence[str] = (),
    log_decisions_of: Program | None = None,
) -> tuple[CModule, Interface]:
    """Without `accuracy`, the header is bare: such a build is only for measuring."""

    def describe(node: Node) -> str:
        unit = lowered.units.get(lowered.origins.get(node, node))
        if (
            accuracy is None
            or unit is None
            or node.kind is not Kind.INTEGER
            or node.flag == Flag.INPUT_RANGE
            or node.dtype
        ):
            return ""
        return f"step {step_text(unit)}, in {range_text(node.lo * unit, node.hi * unit)}"

    dialect = integer_dialect(spec.name, Costs(target))
    program = lowered.shipped if log_decisions_of is None else lowered.deciding
    writer = _Writer(spec, program, dialect, describe, target.tables_in_flash)
    if accuracy is not None:
        verified(lowered.program, "lowering", is_integer=True)
        verified(lowered.shipped, "rearranging", is_integer=True)
        writer.structs = Describer(spec, lowered, accuracy).structs(writer.interface)
    if log_decisions_of is not None:
        writer.log_decisions(log_decisions_of)
    command = f"qsmith generate {spec.source.file}:{spec.name} --target {target.name}"
    batch = lowered.batch if accuracy is not None else None
    return writer.module(command, remarks, target, real=None, batch=batch), writer.interface


def float_module(spec: Spec, program: Program, real: str) -> tuple[CModule, Interface]:
    return real_module(spec, program, Floats(spec.name, real))


def real_module(spec: Spec, program: Program, dialect: Floats) -> tuple[CModule, Interface]:
    program = with_configure(program, spec.inputs, {})
    writer, real = _Writer(spec, program, dialect, lambda _: ""), dialect.real
    command = f"the {real} twin of {spec.source.file}:{spec.name}"
    return writer.module(command, (), target=None, real=real), writer.interface


def described_float_module(
    spec: Spec, program: Program, accuracy: Mapping[str, Accuracy], remarks: Sequence[str]
) -> CModule:
    """The float32 twin for people to read and use."""
    program = with_configure(program, spec.inputs, {})
    writer = _Writer(spec, program, _ReadableFloats(spec.name, "float"), lambda _: "")
    writer.structs = float_structs(spec, writer.interface, accuracy)
    command = f"qsmith generate {spec.source.file}:{spec.name} --float"
    return writer.module(command, remarks, target=None, real="float")


class _ReadableFloats(Floats):
    def literal(self, value: Number, ctype: str) -> str:
        text = super().literal(value, ctype)
        return float_literal(float(text[:-1])) if text.endswith("f") else text


class _Writer:
    def __init__(
        self,
        spec: Spec,
        program: Program,
        dialect: Dialect,
        describe: Callable[[Node], str],
        tables_in_flash: bool = False,
    ) -> None:
        self.spec, self.program, self.dialect, self.describe = spec, program, dialect, describe
        self.interface = lay_out(program, dialect)
        self.structs = {
            kind: [Description(declaration(item)) for item in fields]
            for kind, fields in self.interface.structs.items()
        }
        self.outputs = [item.member for item in self.interface.outputs]
        self.data = Data(spec.name, dialect, tables_in_flash)
        self.tables: dict[Variable, Reader] = {}
        self.macros = {
            bit: f"{spec.name}_flag_{name}".upper() for name, bit in spec.flag_bits.items()
        }
        self.preamble: list[Line] = []
        self.decided: Callable[[Node, str], str] | None = None

    def log_decisions(self, written: Program) -> None:
        starts, total = decision_slots(written)
        self.outputs.append(Member(DECISIONS, "int32_t", (total,)))
        self.structs["output"].append(Description(f"int32_t {DECISIONS}[{total}];"))
        clear = f"out->{DECISIONS}[i] = {UNDECIDED};"
        self.preamble = [
            Line(f"    int32_t made__[{len(starts)}] = {{0}};"),
            Line(f"    for (int32_t i = 0; i < {total}; i++) {{ {clear} }}", passes=total),
        ]
        place = {site: (i, start) for i, (site, start) in enumerate(starts.items())}

        def decided(node: Node, value: str) -> str:
            assert node.site is not None
            counter, start = place[node.site]
            return f"out->{DECISIONS}[{start} + made__[{counter}]++] = (int32_t)({value});"

        self.decided = decided

    def _function(
        self,
        program: Program,
        name: str,
        parameters: str,
        idle: Collection[Node] = (),
        places: Mapping[Variable, str] | None = None,
        printing: type[Printer] = Printer,
    ) -> Function:
        new = [v for v in program.variables(Role.TABLE) if v not in self.tables]
        self.tables |= {v: self.data.table(v, f"{v.name}_table") for v in new}
        names = Namespace(
            "s", "in", "out", "flags", *self.dialect.own_names, *self.data.names.taken
        )
        printer = printing(
            program, self.dialect, places or self.interface.places(), self.tables, self.macros,
            names, self.describe, self.decided, idle,
        )  # fmt: skip
        used = {node.target.role for node in program.nodes() if node.variable}
        unused = [p for p, role in (("s", Role.STATE), ("in", Role.INPUT)) if role not in used]
        return Function(name, parameters, unused, printer.lines, printer.statements)

    def _batch(self, batch: Batch, parameters: str) -> Function:
        places = self.interface.places()
        for step, ports in enumerate(batch.ports):
            places |= {own: places[port].replace("->", f"[{step}].") for port, own in ports.items()}
        program = verified(batch.program, "batching", is_integer=True)
        return self._function(program, "batch", parameters, places=places)

    def _quick_step(self, parameters: str) -> Function | None:
        if QUICK not in self.program.entries:
            return None
        program = self.program.entries[QUICK]
        quick = self._function(program, QUICK.name, parameters, printing=QuickPrinter)
        return quick._replace(body=self.preamble + quick.body)

    def _flags(self) -> list[tuple[str, int, str]]:
        spec, entries = self.spec, self.program.entries
        raised = {node.flag for node in self.program.nodes()}
        for point, entry in entries.items():  # a quick step's faults never reach the caller
            raised |= {node.flag & ~(FAULTS * (point is QUICK)) for node in entry.nodes()}
        meanings = {int(flag): text for flag, text in MEANINGS.items()}
        meanings |= {spec.flag_bits[name]: text for name, text in spec.user_flags.items()}
        return [
            (macro, bit, comment_text(meanings[bit]) if bit in raised else "never raised here")
            for bit, macro in self.macros.items()
        ]

    def _default_configuration(self) -> list[str]:
        name, members = self.spec.name, []
        for item in self.interface.parameters:
            signal, member = self.spec.parameters[item.name], item.member
            is_real = member.dtype.kind == "f"
            values = signal.default if is_real else signal.counts(signal.default).astype(int)
            text = ", ".join(self.dialect.literal(x, member.ctype) for x in values.ravel().tolist())
            text = f"{{{text}}}," if member.shape else f"{text},"
            members += textwrap.wrap(
                text, WIDTH - 8, initial_indent="    ", subsequent_indent="    "
            )
        opening = f"const {name}_parameters defaults = {{"
        return [opening, *members, "};", f"(void){name}_configure(s, &defaults);"] * bool(members)

    def module(
        self,
        command: str,
        remarks: Sequence[str],
        target: Target | None,
        real: str | None,
        batch: Batch | None = None,
    ) -> CModule:
        name, program, places = self.spec.name, self.program, self.interface.places()
        states = [variable for item in self.interface.stepped for variable in item.variables]
        init = [line for state in states for line in self.data.initialisation(state, places[state])]
        init += self._default_configuration()
        parameters = f"{name}_state *s, const {name}_input *in, {name}_output *out"
        quick = self._quick_step(parameters)
        check = None if quick else check_ahead(program, self.interface, target)
        self.dialect.is_usual = not quick
        step = self._function(program, "step", parameters, [check.limit] if check else [])
        self.dialect.kernels.update(["limit", "within"] * bool(check))
        step_calls = with_callees(self.dialect.kernels, target)
        step_runs = with_callees(self.dialect.runs, target)
        has_calls = bool(self.dialect.curves) or any(map(is_called, step_calls))
        entries = {
            point: self._function(
                entry, point.name, f"{name}_state *s, const {name}_{point.struct} *in"
            )
            for point, entry in program.entries.items()
            if point.struct
        }
        upkeep = {
            point: self._function(program.entries[point], point.name, f"{name}_state *s")
            for point in (REFRESH, CATCH_UP)
            if point in program.entries
        }
        define_curves(self.data)
        operations = Counter(node.op for node in program.nodes())
        unit = CUnit(
            name=name,
            command=comment_text(command),
            remarks=[line for r in remarks for line in textwrap.wrap(comment_text(r), WIDTH - 3)],
            rate=self.spec.rate,
            target=target,
            real=real,
            flags=self._flags(),
            structs=self.structs,
            kernels=with_callees(self.dialect.kernels, target),
            step_calls=step_calls,
            step_runs=step_runs,
            tables=self.data.tables,
            flash_readers=self.data.flash_readers,
            init=init,
            entries=entries,
            upkeep=upkeep,
            step=step._replace(body=self.preamble + step.body),
            quick=quick,
            check=check,
            has_many_products=operations[Op.SCALED_MUL] > _MANY_PRODUCTS,
            has_limits_in_loops=any(
                n.op is Op.LIMIT and x > 1 for n, x in usual_repeats(program.body)
            ),
            # With narrower registers, passing a clamp's arguments is longer than the clamp.
            has_many_limits=bool(target and target.word_bits == 32)
            and operations[Op.LIMIT] > (_SOME_LIMITS if has_calls else _MANY_LIMITS),
        )
        if batch:  # last, so that its kernels do not count in the step
            unit = replace(unit, batch=self._batch(batch, parameters))
        digest, lines = unit.hash_digits(), unit.source()
        return CModule(
            name,
            unit.header(digest),
            text_of(lines),
            unit=unit,
            lines=lines,
            inputs=tuple(item.member for item in self.interface.given),
            parameters=tuple(item.member for item in self.interface.parameters),
            outputs=tuple(self.outputs),
            output_names=tuple(item.name for item in self.interface.outputs),
            starts=tuple(item.member for item in self.interface.starts),
            hash=int(digest, 16),
            target=target.name if target else "",
            state_bytes=sum(
                self.dialect.stored_bytes(item.member) * item.member.size
                for item in self.interface.states
            ),
        )
