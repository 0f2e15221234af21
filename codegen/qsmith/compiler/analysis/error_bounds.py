"""How errors travel to the outputs of a linear program, and the bound that follows."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence

import numpy as np

from qsmith.compiler.analysis.dependence import multiplicative
from qsmith.compiler.analysis.forms import ONE, Cell, Form, Origin, combine, matrix
from qsmith.compiler.analysis.guide import Ranges, Weight, coarse
from qsmith.compiler.analysis.linear import Model, Row, System, model
from qsmith.compiler.analysis.ranges import derive_ranges, is_finite, limits
from qsmith.compiler.analysis.response import dense
from qsmith.compiler.analysis.sweep import Assumptions
from qsmith.compiler.ir import intervals
from qsmith.compiler.ir.entry_points import INIT_FROM
from qsmith.compiler.ir.intervals import Interval
from qsmith.compiler.ir.program import Kind, Node, Op, Program, Role, Variable
from qsmith.language.flags import Flag

ALL_PRESENT = "every input is present"
_BOUNDS = Flag.STATE_BOUND | Flag.INNER_RANGE | Flag.OVERFLOW
_FLOAT_ROUNDING = 2.0**-49  # allowed for each operation of the float64 reference
_STATE_SLACK = 1 / 32  # the share of a state's range that its error may take


def output_cells(program: Program) -> list[Cell]:
    return [(v, i) for v in program.ports if v.role is Role.OUTPUT for i in range(v.size)]


def proof_assumptions(program: Program, noisy: bool = False) -> Assumptions:
    """Clamping a pinned output on both sides cannot widen an error, so it is left out too."""
    return Assumptions(True, limits(program, _BOUNDS | Flag.OUTPUT_RANGE), noisy)


class LinearView:
    """A real program with every input present and no state at its bounds."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.cells, excluded = output_cells(program), multiplicative(program)
        cells = [cell for cell in self.cells if cell[0] not in excluded]
        self.linear = {cell: self.model.row(cell) for cell in cells if self._is_linear(cell)}

    @functools.cached_property
    def ranges(self) -> Ranges:
        return derive_ranges(self.program, proof_assumptions(self.program))

    @functools.cached_property
    def model(self) -> Model:
        states = self.program.variables(Role.STATE)
        spans = {
            (state, i): self.ranges[state] for state in states for i in self.program.cells(state)
        }
        return model(self.program, proof_assumptions(self.program, noisy=True), spans)

    def _is_linear(self, cell: Cell) -> bool:
        return cell[0].kind is Kind.REAL and self.model.is_linear(self.model.row(cell))

    @property
    def is_complete(self) -> bool:
        return len(self.linear) == len(self.cells)

    @property
    def conditions(self) -> tuple[str, ...]:
        """What a proof about this program has to assume."""
        found = {
            ALL_PRESENT: any(n.op is Op.PRESENT for n in self.program.nodes()),
            "nothing is held at a declared bound": bool(limits(self.program, _BOUNDS)),
            "the state comes from init, not init_from": INIT_FROM in self.program.entries,
        }
        return tuple(condition for condition, needed in found.items() if needed)

    def _size(self, node: Node) -> float:
        span = self.ranges.get(node, (node.lo, node.hi))
        return intervals.magnitude(span) if is_finite(span) else 0.0

    def _node_gains(self, rows: Sequence[Row]) -> dict[Node, np.ndarray]:
        """The ℓ1 norm from each operation's result to each row."""
        drives, gains = self.model.system.gains(rows)
        noises: dict[Node, Form] = {}
        for drive in drives:
            if drive.origin is Origin.NOISE and isinstance(drive.owner, Node):
                noises.setdefault(drive.owner, {})[drive] = 1.0
        return dict(
            zip(noises, dense(matrix(list(noises.values()), drives) @ gains.T), strict=True)
        )

    def weights(self, tolerances: Mapping[Cell, float]) -> dict[Node | Variable, Weight]:
        if not self.linear:
            return {}
        scaled = [
            (self.linear[c], 1 / limit) for c, limit in tolerances.items() if c in self.linear
        ]
        # A state's error must also stay within the margin that its format leaves.
        for cell in self.model.cells:
            span = self.ranges[cell[0]]
            slack = _STATE_SLACK * intervals.magnitude(span)
            is_simple = not cell[0].length and 0 < slack < np.inf
            if is_simple and self.model.is_linear(self.model.row(cell)):
                scaled.append((self.model.row(cell), 1 / slack))
        shares = np.array([share for _, share in scaled])
        totals: dict[Node | Variable, float] = {
            node: float(shares @ gains)
            for node, gains in self._node_gains([row for row, _ in scaled]).items()
        }
        noisy = set(totals)
        operands: dict[Node | Variable, tuple[float, float]] = {}
        for node in reversed(list(self.program.nodes())):
            total = totals.get(node, 0.0)
            if node.op is Op.STORE or (node.op is Op.LOAD and node.target.role is Role.TABLE):
                totals[node.target] = totals.get(node.target, 0.0) + total
            passed = [total * abs(weight) for weight in node.weights] or [total] * len(node.args)
            if node.op is Op.MUL:
                passed = [coarse(total * self._size(other)) for other in node.args[::-1]]
                operands[node] = (passed[0], passed[1])
            # What only passes a value on, such as a select, has no noise symbol of its own.
            for arg, weight in zip(node.args, passed, strict=True):
                if arg not in noisy:
                    totals[arg] = totals.get(arg, 0.0) + weight
        return {
            key: Weight(coarse(total), coarse(total), 0.0, operands.get(key, (0.0, 0.0)))
            for key, total in totals.items()
        }

    @functools.cached_property
    def float_error(self) -> dict[Cell, float]:
        """An allowance for the reference's own rounding."""
        total = np.zeros(len(self.linear))
        for node, gains in self._node_gains(list(self.linear.values())).items():
            terms = sum(abs(weight) * self._size(arg) for weight, arg in node.terms)
            total += gains * _FLOAT_ROUNDING * max(terms, self._size(node))
        return dict(zip(self.linear, total.tolist(), strict=True))

    def quantisation_noise(self) -> dict[Cell, float]:
        """The deviation of each output that comes from rounding the inputs to counts."""
        if not self.linear:
            return {}
        system, rows = self.model.system, list(self.linear.values())
        states, _, drives = system.behind(rows)
        inputs = [drive for drive in drives if drive.origin is Origin.INPUT]
        later = [form for _, form in rows]
        energy = (matrix(later, inputs) ** 2).sum(1)
        if states and inputs:
            for block in system.response(states, inputs, later)[0]:
                energy += np.einsum("rkc,rkc->r", block, block)
        return dict(zip(self.linear, np.sqrt(energy / 12).tolist(), strict=True))


class Comparison:
    """The written program and an integer one, side by side on the same inputs."""

    def __init__(
        self, written: LinearView, integer: Program, offsets: Mapping[Variable, float]
    ) -> None:
        self.written = written
        self.model: Model = model(integer, proof_assumptions(integer))
        self.system: System = written.model.system | self.model.system
        self.errors: dict[Cell, Row] = {}
        for cell, theirs in zip(written.cells, output_cells(integer), strict=True):
            row = self.model.row(theirs)
            if cell in written.linear and self.model.is_linear(row):
                first, later = (
                    combine(
                        [(theirs[0].unit, c), (-1, ideal), (offsets.get(theirs[0], 0), {ONE: 1})]
                    )
                    for c, ideal in zip(row, written.linear[cell], strict=True)
                )
                self.errors[cell] = first, later

    @functools.cached_property
    def _extremes(self) -> list[Interval]:
        return self.system.extremes(list(self.errors.values()))

    def biases(self) -> dict[Cell, float]:
        """How far each error's bounds are off centre, as truncation puts them."""
        return {c: abs(sum(span)) / 2 for c, span in zip(self.errors, self._extremes, strict=True)}

    def bounds(self) -> dict[Cell, float]:
        """The most that each linear output can differ by, for every admissible input."""
        return {
            cell: coarse(intervals.magnitude(span) + self.written.float_error[cell])
            for cell, span in zip(self.errors, self._extremes, strict=True)
        }
