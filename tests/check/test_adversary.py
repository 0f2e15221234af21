"""The promise holds over the declared ranges, and `check` looks for inputs that break it."""

import dataclasses
import re
from pathlib import Path

import numpy as np
import pytest
from planted import standing_in
from scipy.signal import lfilter

import qsmith as qs
from benchmarks.everyday.attack import attack
from c_tools import with_last_statement
from qsmith.compiler.analysis.memory import longest_wait
from qsmith.compiler.analysis.promise import Examiner, Exceptions, Promise
from qsmith.compiler.analysis.simulation import Twin
from qsmith.compiler.real_program import real_program
from qsmith.language.dataset import Dataset
from qsmith.run.host.trials import HOST

SAMPLE = qs.Signal(-32768, 32767, resolution=1)


def loud(random):
    return {"x": random.normal(0, 8000, 2000).clip(-32768, 32767)}


def meter(**options):
    @qs.estimator(
        inputs={"x": SAMPLE},
        state={"power": 0.0},
        tolerance={"rms": 0.1},
        scenarios=loud,
        **options,
    )
    def rms(s, x):
        s.power += 0.01 * (x * x - s.power)
        return {"rms": np.sqrt(s.power)}

    return rms


def error_after_a_burst(estimator):
    x = np.r_[np.full(300, 30000.0), np.full(4000, 1.0), np.zeros(3000)]
    return abs(estimator.run({"x": x})["rms"] - np.sqrt(lfilter([0.01], [1, -0.99], x * x))).max()


def edited(estimator, statement):
    """With a statement planted at the end of the step."""
    build = estimator.build()
    module = with_last_statement(build.module, statement)
    return standing_in(dataclasses.replace(build, module=module))


def test_friendly_scenarios_do_not_narrow_the_promise():
    assert error_after_a_burst(meter()) <= 0.1
    report = qs.check(meter())
    assert report.passed, report
    assert report.search.steps > 100_000
    assert "adversary" in meter().files()["rms.h"]


def test_the_narrow_promise_is_cheaper_and_the_header_says_so():
    narrow = meter(promise="scenarios")
    assert narrow.build().lowered.cost < meter().build().lowered.cost
    assert 'promise="scenarios"' in narrow.files()["rms.h"]
    assert qs.check(narrow).passed
    with pytest.raises(qs.SpecError, match='"range" or "scenarios"'):
        meter(promise="always")


def test_check_finds_a_fault_that_no_scenario_meets_and_saves_a_log_that_shows_it():
    faulty = edited(meter(), "if (in->x == 0 && s->power == 0) { out->rms = 1000000; }")
    assert qs.check(faulty, loud(np.random.default_rng(0))).runs[0].failures == ()
    report = qs.check(faulty)
    assert not report.passed
    (log,) = Path().glob("rms-breaking-*.csv")
    assert log.name in str(report)
    assert "rms is" in qs.check(faulty, log).runs[0].failures[0]
    assert qs.check(meter(), log).passed


def test_the_separate_attack_catches_a_planted_fault_too():
    assert not attack(meter(), False).is_broken
    assert attack(edited(meter(), "if (in->x == 0) { out->rms = 1000000; }"), False).is_broken


def test_few_input_bits_are_swept_whole():
    @qs.estimator(inputs={"x": qs.Signal(1, 4095, resolution=1)}, tolerance={"y": 1e-3})
    def swept(s, x):
        return {"y": np.log(x)}

    x = np.arange(1.0, 4096)
    assert abs(swept.run({"x": x})["y"] - np.log(x)).max() <= 1e-3
    assert qs.check(swept).search.is_exhaustive
    assert not qs.check(edited(swept, "if (in->x == 2731) { out->y = 0; }")).passed


@pytest.mark.parametrize("counter", [qs.State(0, 0, 50_000), qs.State(0, dtype=np.uint16)])
def test_a_branch_that_fires_late_is_tried(counter):
    @qs.estimator(
        inputs={"x": qs.Signal(-1, 1, resolution=2**-12)},
        state={"n": counter, "y": 0.0},
        tolerance={"y": 1e-3},
    )
    def late(s, x):
        s.n = np.minimum(s.n + 1, 50_000)
        s.y = 0.9 * s.y + np.where(s.n > 30_000, 300, 0.001) * x * x
        return {"y": s.y}

    assert longest_wait(late.build().written) == 30_000
    x = np.random.default_rng(0).integers(-4096, 4097, 40_000) / 4096
    exact = lfilter([1], [1, -0.9], np.where(np.arange(40_000) >= 30_000, 300, 0.001) * x * x)
    assert abs(late.run({"x": x})["y"] - exact).max() <= 1e-3


def test_a_gain_that_shrinks_for_ever_does_not_stall():
    z, t = qs.Signal(-100, 100, resolution=0.01), np.arange(1, 3_000_001)
    mean = qs.Kalman(z, F=[[1]], H=[1], Q=0, R=0.1, x0=[0], P0=100, state_range=(-100, 100))
    readings = np.where(t <= 300_000, 0, 0.1)
    exact = np.cumsum(readings) / (t + 0.1 / 100)
    assert abs(mean.run({"z": readings})["x"][:, 0] - exact).max() <= 0.00091


def test_a_default_tolerance_is_useful_near_a_pole():
    volts, amps = qs.Signal(0, 10, resolution=0.01), qs.Signal(0, 1, resolution=0.001)
    ohms = qs.estimator(inputs={"v": volts, "i": amps}, name="ohms")(
        lambda s, v, i: {"r": v / (i + 1e-9)}
    )
    criterion = ohms.build().accuracy["r"].criterion
    assert criterion.max < 0.01
    assert 0 < criterion.relative <= 1e-3
    found = ohms.run({"v": [5, 0.01, 10], "i": [0.5, 1, 0.001]})["r"]
    assert found == pytest.approx([10, 0.01, 1e4], rel=1e-3, abs=criterion.max[0])


def test_only_a_loop_that_magnifies_dither_is_called_ill_conditioned():
    @qs.estimator(
        inputs={"r": qs.Signal(3, 4, resolution=2**-10)},
        state={"x": qs.State(0.3, 0, 1)},
        tolerance={"x": 0.01},
        scenarios=[{"r": np.full(500, 3.1)}],
    )
    def logistic(s, r):
        s.x = r * s.x * (1 - s.x)
        return {"x": s.x}

    chaos = qs.check(logistic, {"r": np.full(500, 3.9)})
    assert chaos.passed, chaos
    assert 400 < chaos.runs[0].ill_conditioned < 500
    assert qs.check(logistic, {"r": np.full(500, 3.1)}).runs[0].ill_conditioned == 0
    assert "ill-conditioned" not in str(qs.check(meter()))


def test_a_reference_that_diverges_is_flagged_by_the_c_and_counted():
    def gentle(random):
        x = random.normal(0, 0.5, 2000).clip(-4, 4)
        return {"x": x, "d": 0.5 * x}

    signal = qs.Signal(-4, 4, resolution=2**-10)

    @qs.estimator(
        inputs={"x": signal, "d": signal}, state={"w": 0.0}, tolerance={"w": 1e-3}, scenarios=gentle
    )
    def lms(s, x, d):
        s.w += 0.3 * x * (d - s.w * x)
        return {"w": s.w}

    past_float64 = {"x": np.full(2000, 4.0), "d": np.ones(2000)}
    report = qs.check(lms, past_float64)
    assert report.passed, report
    assert report.runs[0].undefined > 1900
    assert report.runs[0].flags["overflow"] > 1900


def test_the_header_says_how_long_an_integrator_holds_and_over_demands_it():
    def totaliser(tolerance):
        @qs.estimator(
            inputs={"dp": qs.Signal(0, 100, resolution=0.1)},
            state={"volume": qs.State(0.0, 0, 1e9)},
            tolerance={"volume": tolerance},
            rate=10,
        )
        def flow(s, dp):
            s.volume += 0.1 * np.sqrt(dp)
            return {"volume": s.volume}

        return flow

    flow = totaliser(0.5)
    assert re.search(r"drift", flow.files()["flow.h"])
    found = flow.run({"dp": np.full(10**7, 73.3)})["volume"][-1]
    assert found == pytest.approx(1e6 * np.sqrt(73.3), abs=0.5)
    with pytest.raises(qs.ToleranceError, match="volume"):
        totaliser(qs.Tolerance(0.5, over=1e13)).build()


def test_a_tolerance_that_no_32_bit_mantissa_holds_gets_the_long_format():
    counts = qs.Signal(1, 2**24, resolution=1)

    @qs.estimator(inputs={"a": counts, "b": counts}, tolerance={"y": 1e-5})
    def ratio(s, a, b):
        return {"y": a / b}

    a, b = np.random.default_rng(0).integers(1, [[2**24], [100]], (2, 1000))
    assert abs(ratio.run({"a": a, "b": b})["y"] - a / b).max() <= 1e-5


def test_a_state_that_coasts_through_a_long_outage_keeps_its_tolerance():
    """The probe corrects it within a few steps, but without the probe it remembers for long."""

    def lost(t):
        return 800 * ((t + 273.15) / 1000) ** 4 + 2 * (t - 20)

    @qs.estimator(
        inputs={
            "probe": qs.Signal(0, 400, resolution=0.25, optional=True),
            "duty": qs.Signal(0, 1, resolution=1 / 256),
        },
        state={"t": qs.State(20.0, 0, 450)},
        tolerance={"t": 0.05, "loss": 0.5},
    )
    def oven(s, probe, duty):
        loss = lost(s.t)
        s.t += (1500 * duty - loss) / 900
        s.t = np.where(qs.present(probe), s.t + 0.2 * (probe - s.t), s.t)
        return {"t": s.t, "loss": loss}

    probe = np.r_[np.zeros(100), np.full(4000, np.nan)]
    for duty in np.arange(16) / 256:
        t, ideal = 20.0, []
        for reading in probe:
            t += (1500 * duty - lost(t)) / 900
            t += 0 if np.isnan(reading) else 0.2 * (reading - t)
            ideal.append(t)
        found = oven.run({"probe": probe, "duty": np.full(len(probe), duty)}, on="host")
        np.testing.assert_allclose(found["t"], ideal, rtol=0, atol=0.05)


def test_an_ill_conditioned_input_is_named_although_the_c_held_on_it():
    @qs.estimator(
        inputs={"z": qs.Signal(0, 1023, resolution=1)},
        state={"x": 0.0, "p": 2.0},
        tolerance={"x": 0.5},
    )
    def knob(s, z):
        gain = s.p / (s.p + 2)
        move = gain * (z - s.x)
        s.x, s.p = s.x + move, (1 - gain) * s.p + 0.1 * abs(move)
        return {"x": s.x}

    report = qs.check(knob)
    assert report.passed and "steps were ill-conditioned" in str(report)


def test_dither_goes_both_ways_on_an_input_that_rests_on_its_rail():
    @qs.estimator(
        inputs={"x": qs.Signal(0, 100, resolution=1)}, state={"mean": 0.0}, tolerance={"y": 0.01}
    )
    def average(s, x):
        s.mean += (x - s.mean) / 8
        return {"y": s.mean}

    program = real_program(average.spec)
    twin = Twin(average.spec, program, HOST.load)
    (recording,) = twin.recordings(Dataset("", {"x": np.zeros(200)}))
    carried = np.tile(twin.first_states(recording), (33, 1))
    rules = {"dither": np.array([1 / 256]), "periods": np.array([np.inf])}
    twin.run(recording, copies=32, carried=carried, spread=np.zeros((200, 1)), **rules)
    assert carried[1:].min() < 0 < carried[1:].max()


def test_dither_is_the_same_however_a_recording_is_cut_into_pieces():
    spec = meter().spec
    twin, inputs = Twin(spec, real_program(spec), HOST.load), np.arange(300.0)[:, None]
    rules = Exceptions(twin, Promise({}))
    rules.periods = np.array([np.inf])

    def spread(cuts):
        examiner = Examiner(rules, twin.first_states(twin.afresh(inputs)))
        return np.vstack([examiner.observe(twin.afresh(x)).spread for x in np.split(inputs, cuts)])

    assert spread([]).min() > 0
    assert spread([]).tolist() == spread([7, 200]).tolist()
