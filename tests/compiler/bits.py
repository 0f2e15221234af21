"""Feed arbitrary input bits to the C and to the interpreter that defines it."""

import numpy as np

from qsmith.compiler.backend.module import struct_dtype
from qsmith.compiler.ir.interpreter import Interpreter
from qsmith.compiler.ir.program import Role
from qsmith.compiler.passes.settled_path import with_settled_path


def arbitrary_rows(build, steps, seed=0):
    """Stretches of counts within range, at its ends, and anywhere in the C type."""
    random = np.random.default_rng(seed)
    rows = np.zeros(steps, struct_dtype(build.module.inputs))
    for item in build.interface.inputs:
        column, signal = rows[item.member.name], build.spec.inputs[item.name]
        if item.is_validity:
            column[...] = random.random(column.shape) < 0.8
            continue
        ends = np.iinfo(column.dtype)
        anywhere = random.integers(ends.min, ends.max, column.shape, endpoint=True)
        inside = random.integers(signal.count_lo, signal.count_hi, column.shape, endpoint=True)
        rails = np.where(random.random(column.shape) < 0.2, ends.max, ends.min)
        which = np.arange(steps).reshape(-1, *[1] * len(signal.shape)) * 6 // steps % 3
        column[...] = np.choose(which, [inside, rails, anywhere])
    return rows


def interpreted(build, rows):
    """The outputs, laid flat, and then the flags, for each step."""
    program = with_settled_path(build.lowered.program, build.lowered.settled, {})
    interpreter, quick, found = Interpreter(program), build.lowered.quick, []
    others = [Interpreter(x) for x in (quick.program, quick.catch_up) if x] if quick else []
    for other in others:
        interpreter.memory |= other.memory | interpreter.memory
        other.memory = interpreter.memory
    for row in rows:
        fields = build.interface.inputs
        inputs = {f.variables[0]: row[f.member.name].ravel().tolist() for f in fields}
        if not others or (flags := others[0].attempt(inputs)) is None:
            for catch_up in others[1:]:
                catch_up.step({})
            flags = interpreter.step(inputs)
        outputs = build.lowered.program.variables(Role.OUTPUT)
        found.append([*(int(n) for v in outputs for n in interpreter.memory[v]), flags])
    return found


def printing_main(build, rows):
    """A C program that prints what `interpreted` gives."""
    name = build.module.name
    prints = [
        f'printf("%lld ", (long long)out.{member.name}{f"[{i}]" if member.shape else ""});'
        for member in build.module.outputs
        for i in range(int(np.prod(member.shape)))
    ]
    return f"""
#include <stdio.h>
#include <string.h>
#include "{name}.h"
static const unsigned char rows[] = {{{",".join(map(str, rows.tobytes()))}}};
int main(void) {{
    {name}_state s; {name}_input in; {name}_output out;
    {name}_init(&s);
    for (size_t at = 0; at < sizeof rows; at += sizeof in) {{
        memcpy(&in, rows + at, sizeof in);
        const unsigned flags = {name}_step(&s, &in, &out);
        {" ".join(prints)}
        printf("%u\\n", flags);
    }}
    return 0;
}}
"""
