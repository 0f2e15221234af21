"""The search pays a little for a proof, and any price for one that is required."""

import dataclasses

import numpy as np
import pytest

import qsmith as qs
from benchmarks.formulas import FORMULAS, estimator_of
from qsmith.cli import main
from qsmith.compiler.formats import aiming


@qs.estimator(
    inputs={"dp": qs.Signal(0, 7000, resolution=0.5), "p": qs.Signal(2e4, 1.1e5, resolution=2)},
    tolerance={"mach": 4e-4},
)
def pitot(s, dp, p):
    return {"mach": np.sqrt(5 * ((dp / p + 1) ** (2 / 7) - 1))}


def test_a_proof_is_bought_if_it_is_cheap_or_required(monkeypatch):
    aimed = pitot.build()
    monkeypatch.setattr(aiming, "_MOST_COST", 0.0)
    monkeypatch.setattr("qsmith.compiler.pipeline.remembered", lambda search, *_: search())
    specs = (dataclasses.replace(pitot.spec, require_proof=x) for x in (False, True))
    measured, required = (qs.Estimator(spec).build() for spec in specs)
    assert "too loose" in measured.accuracy["mach"].unproved
    assert all(build.accuracy["mach"].proved[0] <= 4e-4 for build in (aimed, required))
    assert aimed.lowered.cost <= 1.15 * (measured.lowered.cost + measured.lowered.saved_by_tables)


def test_a_required_proof_that_cannot_be_had_is_refused_with_its_line(tmp_path, capsys):
    (spec := tmp_path / "tie.py").write_text(
        "import numpy as np, qsmith as qs\n"
        "X = qs.Signal(-1, 1, resolution=1e-4)\n"
        "@qs.estimator(inputs={'a': X, 'b': X})\n"
        "def tie(s, a, b):\n"
        "    return {'above': np.sin(a) > b}\n"
    )
    with pytest.raises(SystemExit) as stopped:
        main(["generate", str(spec), "-o", str(tmp_path), "--require-proof"])
    assert stopped.value.code and not (tmp_path / "tie.c").exists()
    assert "`above`: the proof stops at tie.py:5, which may be a tie" in capsys.readouterr().err


def test_finer_formats_enforce_the_ranges_that_they_cannot_vouch_for():
    bell = estimator_of(FORMULAS["Gaussian"]).build().accuracy["y"]
    assert bell.proved[0] <= bell.criterion.max[0]
