import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
from scipy.signal import sosfilt

import qsmith as qs
from benchmarks.subjects import ROOT, example
from c_tools import require
from qsmith.compiler.analysis.simulation import Twin
from qsmith.compiler.formats.trial import Case, Referee
from qsmith.language.dataset import Dataset
from qsmith.run.host.trials import HOST
from qsmith.user_cache import cache_folder, cached_build
from shared_data import shared_log

NAMES = sorted(path.stem for path in (ROOT / "examples").glob("*.py"))
PLACES = ["host", "cortex-m0"]
# One worker builds each example, for the tests in other files too.
GROUPS = {"battery": "ekf", "radar": "ekf", "nlms": "lms", "apa": "lms"}
GROUPED = [pytest.param(n, marks=pytest.mark.xdist_group(GROUPS.get(n, n))) for n in NAMES]
WITH_CURVES = {"radar", "tank"}  # whose last bits, and so the cache's key, depend on the processor
# The BLAS, NumPy and glibc of an x86 processor without AVX or fused multiply-add.
OLDER_PROCESSOR = {
    "OPENBLAS_CORETYPE": "Nehalem",
    "NPY_DISABLE_CPU_FEATURES": " ".join(
        np.show_config("dicts")["SIMD Extensions"].get("found", [])
    ),
    "GLIBC_TUNABLES": "glibc.cpu.hwcaps=-AVX,-AVX2,-FMA,-FMA4",
}


def python(*arguments, **environment):
    return subprocess.run(
        [sys.executable, *arguments],
        cwd=ROOT,
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )


@pytest.fixture(scope="session")
def clang_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("clang")


@pytest.mark.first
@pytest.mark.parametrize("name", GROUPED)
def test_the_committed_c_is_fresh_with_clang_on_an_older_processor(name, clang_cache, monkeypatch):
    """`make generated` used GCC. The other tests then take this search's result, to save time."""
    require("clang")
    line = f"-m qsmith generate examples/{name}.py -o generated --check"
    done = python(*line.split(), CC="clang", QSMITH_CACHE=str(clang_cache), **OLDER_PROCESSOR)
    assert done.returncode == 0, f"Run `make generated`.\n{done.stdout}{done.stderr}"
    if name in WITH_CURVES:
        (found,) = clang_cache.glob("builds/*.choice")

        def adopted(recipe, suffix, _):
            return cached_build(recipe, suffix, lambda folder: Path(shutil.copy(found, folder)))

        monkeypatch.setattr("qsmith.compiler.choice.cached_build", adopted)
        example(name)[name].build()
    shared = cache_folder() / "builds"
    shared.mkdir(exist_ok=True)
    for entry in sorted(clang_cache.glob("builds/*.choice*")):
        entry.replace(shared / entry.name)


def test_no_committed_c_has_lost_its_example():
    found = {path.name for path in (ROOT / "generated").glob("*.[ch]")}
    assert found == {f"{name}.{end}" for name in NAMES for end in "ch"}


@pytest.mark.parametrize("name", GROUPED)
def test_each_example_gives_the_committed_c_which_passes_its_scenarios(name):
    estimator = example(name)[name]
    for file, text in estimator.files().items():
        assert (ROOT / "generated" / file).read_text() == text, "Run `make generated`."
    assert qs.check(estimator).failures == []


@pytest.mark.parametrize("on", PLACES)
def test_the_tracker_follows_the_barometer(on):
    log = shared_log("barometer.txt")
    report = qs.check(example("pressure")["pressure"], log, on=on, map={"y": "p"})
    (run,) = report.runs
    assert report.failures == []
    assert (run.steps, run.recordings, run.flags) == (6150, 3, {})
    for output, tolerance in zip(report.outputs, (0.1, 0.2), strict=True):
        assert 0 < output.max_error <= output.proved_bound <= tolerance


@pytest.mark.parametrize("on", ["reference", *PLACES])
def test_a_repeated_header_gives_fresh_state(on):
    pressure, log = example("pressure")["pressure"], qs.read_log(shared_log("barometer.txt"))
    whole = pressure.run(log, on=on, map={"y": "p"})["estimate"]
    unbroken = pressure.run({"y": log["p"]}, on=on)["estimate"]
    assert log.starts == (0, 50, 350)
    for part in (slice(50, 350), slice(350, None)):
        alone = pressure.run({"y": log["p"][part]}, on=on)["estimate"]
        np.testing.assert_array_equal(whole[part], alone)
        assert abs(unbroken[part] - alone).max() > 0.5


@pytest.mark.parametrize("on", PLACES)
def test_the_level_follows_the_imu(on):
    level, data = example("level")["level"], example("level")["read_imu"](shared_log("imu.csv"))
    report = qs.check(level, data, on=on)
    (angle,) = report.outputs
    assert report.failures == []
    assert report.runs[0].steps == 3500
    assert 0 < angle.max_error <= angle.proved_bound <= 0.01
    assert np.corrcoef(level.run(data, on=on)["angle"], data["tilt"])[0, 1] > 0.98


def test_the_level_runs_as_a_script():
    done = python("examples/level.py", shared_log("imu.csv"))
    assert done.returncode == 0, done.stderr
    assert [line for line in done.stdout.splitlines() if "PASSED" in line] == [
        f"PASSED level for cortex-m0, on {on}" for on in PLACES
    ]


def test_the_lowpass_is_within_a_count_of_scipy():
    x = np.random.default_rng(0).integers(-2048, 2048, 5000)
    found = example("lowpass")["lowpass"].run({"x": x})["y"]
    assert abs(found - sosfilt(example("lowpass")["design"], x)).max() <= 1


def test_the_vario_coasts_through_gaps_and_sends_its_pinned_scales():
    height = 500 + 2 * np.arange(500) / 25  # a climb of 2 m/s
    pressure = 101_325 * (1 - height / 44_330.77) ** 5.25588
    pressure[-25:] = np.nan
    result = example("vario")["vario"].run({"pressure": pressure})
    assert result.raw["height"][-1] == pytest.approx(10 * height[-1], abs=30)
    assert result.raw["climb"][-1] == pytest.approx(200, abs=15)
    assert result.flag_counts() == {}


def test_the_readme_shows_the_c_that_is_generated():
    shown = (ROOT / "README.md").read_text("utf-8").split("```c\n")[1].partition("```")[0]
    assert textwrap.indent(shown, "    ") in (ROOT / "generated" / "level.c").read_text()


def referee_and_runner(name):
    build = example(name)[name].build()
    referee = Referee(Twin(build.spec, build.written, HOST.load), build.promise)
    return referee, HOST.runner(build.spec, build.written, build.lowered, build.target)


@pytest.mark.xdist_group("tank")
def test_the_tank_s_estimate_does_not_stall_while_its_inputs_are_held():
    """Each change is then far under a 30-bit mantissa's last bit."""
    (referee, run), random = referee_and_runner("tank"), np.random.default_rng(0)
    for _ in range(20):
        first = np.array([1, *random.uniform(-3.9, 3.9, 3)])
        moved = first + np.array([0, *random.integers(-8, 9, 3)]) * 2.0**-12
        held = {"phi": np.array([first, moved]), "y": np.array([random.uniform(0, 0.1), 0])}
        data = {name: np.repeat(rows, [3000, 24_000], axis=0) for name, rows in held.items()}
        assert referee.judge(run, Case(Dataset("held", data))).share <= 1


@pytest.mark.xdist_group("tank")
@pytest.mark.parametrize("hold", [6117, 200_000])
def test_the_tank_s_covariance_has_room_after_a_long_hold(hold):
    """The regressor that then starts to move is coupled to the others a thousandfold."""
    referee, run = referee_and_runner("tank")
    rows = np.array([[4096, 643, 11687, 0], [4096, 641, 11703, -13248]]) * 2.0**-12
    phi = np.repeat(rows, [hold, hold // 3], axis=0)
    data = Dataset("held", {"phi": phi, "y": np.full(len(phi), 6.68)})
    assert referee.judge(run, Case(data)).share <= 1


@pytest.mark.xdist_group("ekf")
def test_the_radar_keeps_its_tolerance_while_it_is_lost():
    """Echoes from the north, which no boat could give. Its gains then need over 20 bits."""
    bearings = [
        *(-158, 426, 27, 313, -8, 163, 528, 738, -30, 7, -508, 209, -490, 201, -705, -319, -7),
        *(680, 380, -352, 486, 610, -391, 483, 439, -122, 78, -265, 584, 195, -461, 651, -611),
        *(596, 443, 536, 142, 545, 207, -148, -382, -395, -748, 145, -48, -497, -191, 242, -449),
        *(-307, -340, 437, 108, -181),
    ]
    ranges = np.rint(27335.4 + 0.5398 * np.array(bearings))
    referee, run = referee_and_runner("radar")
    data = Dataset("lost", {"z": np.c_[ranges * 0.1, np.array(bearings) * 0.01]})
    assert referee.judge(run, Case(data)).share <= 1


def test_only_a_sum_that_is_exact_is_said_not_to_drift():
    claim = "its sums are exact"
    headers = {n: (ROOT / f"generated/{n}.h").read_text() for n in ("energy", "attitude")}
    words = {name: " ".join(text.replace("*", " ").split()) for name, text in headers.items()}
    assert claim in words["energy"]
    assert claim not in words["attitude"]  # its heading drifts, though it also has a counter
