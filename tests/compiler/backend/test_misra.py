"""cppcheck's MISRA addon finds nothing but the deviations that docs/misra.md lists."""

import re
import subprocess

import pytest
from scipy import signal

import qsmith as qs
from benchmarks.subjects import ROOT
from c_tools import require
from doctools.snippets import run_apart

DEVIATIONS = set(re.findall(r"(?m)^\| (\d+\.\d+) \|", (ROOT / "docs/misra.md").read_text("utf-8")))


def broken_rules(files, folder):
    require("cppcheck")
    for name, text in files.items():
        (folder / name).write_text(text, encoding="utf-8")
    command = [*run_apart("misra.md").split()[:-1], "--quiet", "--template={id} {code}"]
    command += [name for name in files if name.endswith(".c")]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
    found = re.findall(r"(?m)^(?:misra-c2012-)?(\S+) (.*)\n *\^", done.stdout + done.stderr)
    return {rule for rule, code in found if not (rule == "12.1" and ") : " in code)}


def committed(name):
    return {p.name: p.read_text("utf-8") for p in (ROOT / "generated").glob(f"{name}.[ch]")}


# Between them: static formats, 64 bits, exponents, roots, tables, loops and Parameters.
@pytest.mark.parametrize("name", ["lowpass", "altitude", "grid", "energy", "barometer", "nlms"])
def test_the_examples_break_only_the_listed_rules(name, tmp_path):
    assert {"2.5"} <= broken_rules(committed(name), tmp_path) <= DEVIATIONS


def test_so_does_all_that_can_be_added_for_an_avr(tmp_path):
    sos = signal.butter(2, 0.002, output="sos")
    slow = qs.Filter(qs.Signal(-2048, 2047, resolution=1), sos=sos, tolerance={"y": 0.5})
    files = slow.files("atmega328p", save_state=True, self_test=True, block=True)
    assert {"2.5"} <= broken_rules(files, tmp_path) <= DEVIATIONS


def test_a_planted_violation_is_caught(tmp_path):
    files = committed("level")
    planted = "flags = 0;\n    flags = 010;\n    flags = in->gyro + 2 * in->tilt;"
    files["level.c"] = files["level.c"].replace("flags = 0;", planted)
    assert {"7.1", "12.1"} <= broken_rules(files, tmp_path) - DEVIATIONS
