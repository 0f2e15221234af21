"""The helper functions that generated C may need. Their text is in the templates."""

from __future__ import annotations

from collections.abc import Mapping
from graphlib import TopologicalSorter

from qsmith.compiler.ir import arithmetic
from qsmith.compiler.ir.operations import OPERATIONS
from qsmith.compiler.ir.operations.definition import Inlining, called, inlined, short
from qsmith.compiler.lowering.costs import Costs
from qsmith.targets import Target, avr_products

TEMPLATE_MODULES = {"arithmetic": arithmetic, "avr": avr_products}  # that the kernels' text reads

_TAKING_SLOTS = [f"scaled_add{way}" for way in ("", "_loose", "_rough")]
_TAKING_SLOTS += [f"scaled_mul_{way}" for way in ("fine", "wide", "four_bytes", "three_bytes")]
# Those that serve other kernels or the printer. Each operation lists its own.
_HELPERS = (
    short("factor mul_top down down_bits up up_wide narrowed")
    + short("add_rounded low_half surely_within zeros")
    + inlined(" ".join(avr_products.PRODUCTS))
    + called("normalise", "pack zeros")
    + short("high_word")
    + short("put", "get")
    + short("get fetch", "pack")
    + short("down_narrow", "high_word down")
    + tuple(short(f"{name}_at", f"{name} get")[0] for name in _TAKING_SLOTS)
    + called("times")
    + called("divide_by_inverse", "factor")
    + inlined("shift")
    + inlined("mul_mantissas", "add_rounded factor")
    + inlined("mul_mantissas_rough", "factor")
    + short("long_mantissa long_exponent long_signed")
    + called("long_down long_round")
)
KERNELS = {
    kernel.name: kernel
    for kernels in (_HELPERS, *(op.kernels for op in OPERATIONS.values()))
    for kernel in kernels
}
# What kernels call besides on an 8-bit core, where plain C would shift one bit at a time.
_BYTEWISE = {
    "round shift mul scaled_mul_short scaled_add scaled_add_loose scaled_add_rough": "down",
    "signed_bits": "down up",
    "mul_saturated": "down down_bits up",
    "scaled_sqrt scaled_sqrt_fine scaled_inverse_root": "down down_bits up",
    "scaled_reciprocal scaled_reciprocal_rough scaled_reciprocal_short": "down down_bits up",
    "shift": "round",
    "to_scaled64 round_narrow": "high_word",
}
# And what they call if it has a multiplier.
_BY_BYTE_PRODUCTS = {
    "mul_saturated mul_top": "mul_wide high_word",
    "mul_long": "round_narrow",
    "scaled_times_short": "mul_s24_s24",
}
# And all that they call where a long product is made of halves.
_BY_HALVES = {
    "mul_long": "round add_rounded factor",
    "scaled_times": "round add_rounded shift mantissa exponent",
    "add_times": "round add_rounded mantissa exponent",
    "add_times_short": "round add_rounded mantissa exponent",
}
# And what they call to divide on such a core.
_BY_INVERSE = {
    "divide floor_divide_i32 floor_divide_u32": "divide_by_inverse",
    "remainder_i32": "floor_divide_i32",
    "remainder_u32": "floor_divide_u32",
}
_OFTEN = 3  # calls; with two, passing the arguments takes about the flash that one copy saves
# A call takes about 3 instructions more than a copy, and 16 bytes less, which are worth one.
_CALL_PRICE = 3
# Of an 8-bit chip's flash, for the copies of one product. A call takes 16 cycles more than a copy.
_SHARE_FOR_COPIES = 1 / 128
_SHARE_FOR_SLOTS = 1 / 16  # likewise, for reading and writing every slot in place
_SLOT_COPY_BYTES = 8  # more than a call, for 10 cycles fewer
_LONG_BYTEWISE = ("mul", "mul_high", "mul_mantissas", "mul_mantissas_rough")  # hundreds of bytes

Calls = Mapping[str, float]


def is_called(name: str) -> bool:
    return KERNELS[name].inlining is Inlining.NEVER


def _callees(name: str, costs: Costs | None) -> list[str]:
    callees = KERNELS[name].callees
    if costs is None:
        return list(callees)
    tables = [_BYTEWISE] * (costs.word_bits == 8) + [_BY_BYTE_PRODUCTS] * costs.multiplies_bytes
    tables += [_BY_INVERSE] * costs.divides_by_inverse
    more = (x for table in tables for names, x in table.items() if name in names.split())
    callees = (*callees, *" ".join(more).split())
    if costs.multiplies_halves and name in _BY_HALVES:
        callees = tuple(_BY_HALVES[name].split())
    elif not costs.multiplies_halves:
        callees = tuple("round" if callee == "add_rounded" else callee for callee in callees)
    needless = {
        "times": costs.has_multiplier,
        "factor": costs.wide_multiply or (name.startswith("scaled_sqrt") and costs.word_bits == 8),
        "mul_wide": costs.wide_multiply and not costs.multiplies_bytes,
        "round": name == "scaled_mul_fine" and costs.wide_multiply,
        "low_half": not costs.multiplies_halves,
        "surely_within": not costs.multiplies_halves,
        "normalise": name == "scaled_normalise" and costs.counts_zeros,
        "zeros": costs.counts_zeros or costs.word_bits == 8,
    }
    return [callee for callee in callees if not needless.get(callee)]


def _graph(target: Target | None) -> dict[str, list[str]]:
    """Each kernel's callees, with callers first."""
    costs = Costs(target) if target else None
    graph = {name: _callees(name, costs) for name in KERNELS}
    return {name: graph[name] for name in reversed(list(TopologicalSorter(graph).static_order()))}


def with_callees(calls: Calls, target: Target | None) -> dict[str, float]:
    """Add the calls that the kernels make. Each copy of a short kernel makes its own."""
    found = dict(calls)
    for name, callees in _graph(target).items():
        copies = found.get(name, 0) if KERNELS[name].inlining is Inlining.ALWAYS else 1
        for callee in callees if name in found else ():
            found[callee] = found.get(callee, 0) + copies
    return found


def worth_sharing(places: Calls, runs: Calls, target: Target | None) -> set[str]:
    """The inlined kernels that are better as one copy, by their calls and how often those run."""
    if target and target.word_bits == 8:
        return {name for name, count in places.items() if _is_shared_bytewise(name, count, target)}
    shared = {
        name
        for name, count in places.items()
        if count >= max(_OFTEN, _CALL_PRICE * runs.get(name, 0))
        if KERNELS[name].inlining is Inlining.FOR_SPEED
    }
    return shared - {"mul_long"} if target and not target.has_multiplier else shared


def _is_shared_bytewise(name: str, places: float, target: Target) -> bool:
    """Passing a clamp's or a scaled number's bytes takes as much flash as most kernels do."""
    if name in avr_products.PRODUCTS and target.memory:
        copy = avr_products.PRODUCTS[name].flash
        return (places - 1) * copy > _SHARE_FOR_COPIES * target.memory[0]
    if name == "get" and target.memory:
        return places * _SLOT_COPY_BYTES > _SHARE_FOR_SLOTS * target.memory[0]
    return places >= _OFTEN and name in _LONG_BYTEWISE
