"""A FormatPlan as text: the real program, with what is known and chosen of each value."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from qsmith.compiler.analysis.ranges import is_finite
from qsmith.compiler.ir.program import Kind, Variable
from qsmith.compiler.ir.text import program_text
from qsmith.compiler.lowering.plan import FormatPlan
from qsmith.compiler.lowering.pricing import Prices
from qsmith.compiler.lowering.scales import Key
from qsmith.compiler.lowering.storage import choose_storage
from qsmith.language.signal import Signal


def plan_text(plan: FormatPlan, inputs: Mapping[str, Signal]) -> str:
    """A gain is the share of a tolerance that one unit of error in a value uses up."""
    program, guide = plan.program, plan.guide
    formats = choose_storage(Prices(plan), program, inputs, {}).formats

    def facts(key: Key) -> Iterator[str]:
        if isinstance(key, Variable) and key in formats:
            yield f"{formats[key].type} of {formats[key].unit:.4g}"
        elif key in plan.scales.steps:
            yield f"step {plan.scales.steps[key]:.4g}"
        else:
            yield f"scale {plan.scales.bases[key]:.4g}"
        for name, ranges in (("derived", guide.derived), ("seen", guide.seen)):
            if key in ranges and is_finite(ranges[key]):
                yield f"{name} [{ranges[key][0]:.4g}, {ranges[key][1]:.4g}]"
        if key in guide.weights and guide.weights[key].absolute:
            yield f"gain {guide.weights[key].absolute:.2g}"
        yield from ["enforced"] * (key in plan.distrusted)

    keys: list[Key] = [*program.variables(), *program.nodes()]
    notes = {key: ", ".join(facts(key)) for key in keys if key.kind is Kind.REAL}
    allowed = (f"{name}={x}" for name, x in vars(plan.policy).items() if x)
    return f"price {plan.price:.4g}; {' '.join(allowed)}\n{program_text(program, notes=notes)}"
