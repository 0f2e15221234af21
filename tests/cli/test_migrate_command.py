"""What the released commit saved is carried over by running that commit."""

import io
import json
import runpy
import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np
import pytest

from benchmarks.saving_instance import Instance
from benchmarks.subjects import ROOT
from doctools.snippets import run_apart
from shared_data import released

COMMIT = "697c183"
pytestmark = pytest.mark.xdist_group("migrate")


@pytest.fixture(scope="module")
def old_python(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    archive = subprocess.run(["git", "archive", COMMIT], cwd=ROOT, capture_output=True, check=False)
    if archive.returncode:
        pytest.skip(f"this copy lacks the commit {COMMIT}")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder)
    for name in ("templates", "firmware_sim"):
        (folder / name).rename(folder / "codegen" / "qsmith" / name)
    python = folder / "python"
    python.write_text(f'#!/bin/sh\nPYTHONPATH="{folder}/codegen" exec "{sys.executable}" "$@"\n')
    python.chmod(0o755)
    where = subprocess.check_output([python, "-c", "import qsmith; print(qsmith.__file__)"])
    assert str(folder) in where.decode()
    return python


@pytest.mark.parametrize("name", ["slow", "wall", "gauge"])
def test_a_released_state_keeps_its_values(name, old_python, qsmith):
    specs = released(COMMIT) / "specs.py"
    stored = json.loads(specs.with_name("saved.json").read_text())[name]
    Path("old.bin").write_bytes(bytes.fromhex(stored["saved"]))
    Path("old-venv/bin").mkdir(parents=True)
    Path("old-venv/bin/python").symlink_to(old_python)
    line = run_apart("saved-state.md").strip().removeprefix("qsmith ")
    done = qsmith(line.replace("level.py", f"{specs}:{name}"))
    assert done.status == 0, done.err
    estimator = runpy.run_path(specs)[name]
    device = Instance(estimator)
    assert not device.load(Path("old.bin").read_bytes())
    assert device.load(Path("new.bin").read_bytes())
    states = estimator.decode_state(device.save())
    assert list(states) == list(stored["states"])
    for state, values in stored["states"].items():
        np.testing.assert_allclose(states[state], np.array(values, float), rtol=1e-6)


def test_format_2_needs_no_other_python(qsmith, specs):
    halver = runpy.run_path("one.py")["halver"]
    Path("old.bin").write_bytes(halver.encode_state({}, target="atmega328p"))
    assert qsmith("migrate one.py old.bin -o new.bin").status == 0
    assert Path("new.bin").read_bytes() == halver.encode_state({})


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("one.py old.bin --python {old} -o new.bin", "could not decode the state. The saved state"),
        ("one.py old.bin -o new.bin", "has format 1, which only"),
        ("one.py old.bin --python ./nowhere -o new.bin", "Cannot run ./nowhere"),
        ("one.py old.bin --python {old} -o old.bin", "would be lost"),
        ("two.py old.bin --python {old} -o new.bin", "two.py:NAME"),
    ],
)
def test_bad_input_names_its_cause_and_writes_nothing(
    arguments, cause, old_python, qsmith, specs, snapshot
):
    Path("old.bin").write_bytes(b"QS\x01" + bytes(12))
    before = snapshot()
    done = qsmith("migrate " + arguments.format(old=old_python))
    assert (done.status, snapshot()) == (2, before)
    assert cause in " ".join(done.err.split())
