"""States that are bounded get their ranges found, and those that are not are all named."""

import numpy as np
import pytest
from scipy.signal import lfilter

import qsmith as qs
from qsmith.compiler.analysis.ranges import derive_ranges
from qsmith.compiler.analysis.stability import require_stable
from qsmith.compiler.ir.program import Role
from qsmith.compiler.real_program import real_program

ADC = qs.Signal(-2048, 2047, resolution=1)
VOLTS = qs.Signal(0.5, 4.5, resolution=0.001, offset=0.5)
LONG = 240_000  # steps, which no scenario lasts


def spec(step, x=ADC, inputs=None, start=None, **state):
    """The state `t` is under test."""

    def stepping(s, x, **others):
        step(s, x, **others)
        return {"y": s.t}

    inputs, state = {"x": x, **(inputs or {})}, {"t": 0.0} | state
    options = {"name": "found", "start": start, "tolerance": {"y": 0.01}}
    return qs.estimator(inputs=inputs, state=state, **options)(stepping)


def becomes(update, *args, **options):
    return spec(lambda s, x, **k: setattr(s, "t", update(s.t, x, **k)), *args, **options)


def derived(estimator):
    program = real_program(estimator.spec)
    require_stable(program)
    (state,) = (v for v in program.variables(Role.STATE) if v.name == "t")
    return derive_ranges(program)[state]


def reset_in_a_branch(s, x):
    s.t += 1
    qs.when(s.t == LONG, lambda: setattr(s, "t", 0))


def tare(s, x):
    s.t, s.started = np.where(s.started, s.t, x), True


def running(entering, leaving, stored=lambda x: x):
    def step(s, x):
        s.t += entering(x) - leaving(s.w[-1])
        s.w = np.append(stored(x), s.w[:-1])

    return step


def same(x):
    return x


def ring(offset):
    def step(s, x):
        s.t += x - s.w[s.k.astype(int)]
        s.w[((s.k + offset) % 64).astype(int)] = x
        s.k = (s.k + 1) % 64

    def same_place(s, x):
        k = s.k.astype(int)
        s.t += x - s.w[k]
        s.w[k], s.k = x, (s.k + 1) % 64

    return step if offset else same_place


def pan_tompkins(s, x):
    s.w = np.append(x, s.w[:-1])
    s.old, s.t = s.t, 2 * s.t - s.old + s.w[0] - 2 * s.w[6] + s.w[12]


def blocked_then_summed(s, x):
    s.high, s.last = 0.75 * s.high + x - s.last, x
    s.t += s.high


def held_line(s, x):
    s.t, s.w = np.where(x > 9, s.w[-1], s.t), np.where(x != 0, np.append(x, s.w[:-1]), s.w)


def count_beside_a_line(s, x):
    s.t, s.w = (s.t + 1) % 8 * (s.w[-1] > 0), np.append(x, s.w[:-1])


def block(count, resets):
    """`count` gives the counter after a step, and whether the block is complete."""

    def step(s, x):
        s.t += x
        s.n, is_complete = count(s.n, x)
        qs.when(resets(is_complete, x), lambda: setattr(s, "t", 0))

    return spec(step, n=0)


def up_to(length):
    return lambda n, x: (np.where(n + 1 >= length, 0, n + 1), n + 1 >= length)


def modulo(n, x):
    return (n + 1) % LONG, (n + 1) % LONG == 0


def down_by_two(n, x):
    return np.where(n <= 0, 2 * LONG, n - 2), n <= 0


def while_positive(n, x):
    return np.where(n >= 99, 0, n + (x > 0)), n >= 99


def always(is_complete, x):
    return is_complete


FILL = qs.Start(lambda s, w: setattr(s, "w", w * np.ones(100)), w=qs.Signal(0, 3000, resolution=1))
GAIN, WINDOW = {"a": qs.Tunable(0.1, 0, 1)}, np.zeros(100)
START = qs.Start(lambda s, t: setattr(s, "t", t), t=qs.Signal(0.5, 2, resolution=1e-4))
BOUNDED = {
    "modulo": (becomes(lambda t, x: (t + 1) % LONG), 0, LONG - 1),
    "reset on equality": (becomes(lambda t, x: np.where(t == LONG, 0, t + 1)), 0, LONG),
    "reset in a branch": (spec(reset_in_a_branch), 0, LONG - 1),
    "reset by either": (becomes(lambda t, x: np.where((t >= LONG) | (x < 0), 0, t + 1)), 0, LONG),
    "count down": (becomes(lambda t, x: np.where(x > 0, LONG, np.where(t > 0, t - 1, 0))), 0, LONG),
    "count while under": (becomes(lambda t, x: t + (t < LONG)), 0, LONG),
    "real modulo": (becomes(lambda t, x: (t + x * 1e-6) % 360), 0, 360),
    "one turn less": (becomes(lambda t, x: t + 0.001 - 360 * (t + 0.001 >= 360)), 0, 360),
    "only the start sets it": (spec(lambda s, x: None, start=START, t=1.0), 0.5, 2),
    "the first step sets it": (spec(tare, started=False), -2048, 2047),
    "a line that the start fills": (spec(held_line, start=FILL, w=WINDOW), -2048, 3000),
    "left alone by the start": (spec(count_beside_a_line, start=FILL, w=WINDOW), 0, 7),
    "lag": (becomes(lambda t, x, a: t + a * (x - t), inputs=GAIN), -2048, 2047),
    "mix": (becomes(lambda t, x, a: (1 - a) * t + a * x, inputs=GAIN), -2048, 2047),
    "running sum": (spec(running(same, same), w=WINDOW), -204_800, 204_700),
    "running sum, offset": (spec(running(same, same), VOLTS, w=WINDOW + 1, t=7.0), -43, 357),
    "running squares": (spec(running(np.square, np.square), w=WINDOW), 0, 100 * 2048**2),
    "stored squares": (spec(running(np.square, same, np.square), w=WINDOW), 0, 100 * 2048**2),
    "a block's total": (block(up_to(200), always), -2048 * 199, 2047 * 199),
    "a block by modulo": (block(modulo, always), -2048 * (LONG - 1), 2047 * (LONG - 1)),
    "a block counted down": (block(down_by_two, always), -2048 * LONG, 2047 * LONG),
    "ring": (spec(ring(0), w=np.zeros(64), k=0), -64 * 2048, 64 * 2047),
    "double pole": (spec(pan_tompkins, w=np.zeros(13), old=0.0), -36 * 2048, 36 * 2047),
    "zero upstream": (spec(blocked_then_summed, high=0.0, last=0.0), -8192, 8188),
}


@pytest.mark.parametrize("name", BOUNDED)
def test_the_derived_range_holds_the_true_one_and_little_more(name):
    estimator, least, most = BOUNDED[name]
    lo, hi = derived(estimator)
    room, rounding = (most - least) / 32, (most - least) * 1e-9
    assert least - room <= lo <= least + rounding and most - rounding <= hi <= most + room


GROWING = {
    "steps over its reset": becomes(lambda t, x: np.where(t == 5, 0, t + 2)),
    "reset only from above": becomes(lambda t, x: np.where(t > 5, 0, t + x)),
    "reset by both": becomes(lambda t, x: np.where((t >= 9) & (x < 0), 0, t + 1)),
    "turns too fast": becomes(lambda t, x: t + 400.5 - 360 * (t >= 360)),
    "another divisor": becomes(lambda t, x: t + 0.3 - 2 * np.floor(t / 1.5) * -1),
    "overshooting lag": becomes(lambda t, x, a: t + 2.5 * a * (x - t), inputs=GAIN),
    "leaks too little": spec(running(same, lambda x: 0.999 * x), w=WINDOW),
    "another function": spec(running(np.square, np.abs), w=WINDOW),
    "a block that may not be reset": block(up_to(200), lambda complete, x: complete & (x > 0)),
    "a block whose counter may wait": block(while_positive, always),
    "another place": spec(ring(1), w=np.zeros(64), k=0),
    "double pole, off rest": spec(pan_tompkins, w=np.zeros(13), old=1.0),
}


@pytest.mark.parametrize("name", GROWING)
def test_a_near_miss_gets_no_range(name):
    try:
        assert not np.isfinite(derived(GROWING[name])).all()
    except qs.SpecError as error:
        assert "`t`" in str(error)


def test_a_cancelled_pole_is_exact_and_proved():
    estimator = BOUNDED["double pole"][0]
    x = np.random.default_rng(0).integers(-2048, 2048, 20_000)
    triangle = np.convolve(np.ones(6), np.ones(6))
    assert (estimator.run({"x": x})["y"] == lfilter(triangle, 1, x)).all()
    assert estimator.build().accuracy["y"].proved.max() < 1e-6


def test_a_running_sum_off_the_binary_grid_is_measured_and_does_not_drift():
    estimator = spec(running(same, same), qs.Signal(0, 3.3, resolution=3.3 / 4096), w=np.zeros(30))
    x = np.random.default_rng(0).integers(0, 4097, 300_000) * 3.3 / 4096
    assert abs(estimator.run({"x": x})["y"] - lfilter(np.ones(30), 1, x)).max() < 1e-6
    assert np.isnan(estimator.build().accuracy["y"].proved).all()


def test_a_filter_takes_poles_on_the_circle_only_if_zeros_cancel_them():
    b, a = [1, 0, 0, 0, 0, 0, -2, 0, 0, 0, 0, 0, 1], [1, -2, 1]
    x = np.random.default_rng(0).integers(-2048, 2048, 100) * 1.0
    assert (qs.Filter(ADC, ba=(b, a)).run({"x": x}, "reference")["y"] == lfilter(b, a, x)).all()
    with pytest.raises(qs.SpecError, match="unbounded"):
        qs.Filter(ADC, ba=([1, 0, 0, -0.999], [1, -1]))


def test_whole_numbers_stay_exact_beside_a_start_and_from_one():
    def step(s, x):
        s.n = (s.n + 1) % 7
        s.t = (s.t + s.n) % 1000

    start = qs.Start(lambda s, t: setattr(s, "t", t), t=qs.Signal(0, 999, resolution=1))
    estimator = spec(step, start=start, n=0)
    y = estimator.run({"x": np.zeros(5000)}, start={"t": 998})["y"]
    assert (y == (998 + np.cumsum(np.arange(1, 5001) % 7)) % 1000).all()
    assert estimator.build().module.state_bytes == 4


def test_a_notch_that_is_stable_at_every_setting_compiles():
    def notch(s, x, hz):
        w = 2 * np.pi * hz / 1000
        alpha = np.sin(w) / 10
        y = x + s.u[1] - 2 * np.cos(w) * (s.u[0] - s.t) - (1 - alpha) * s.old
        s.u, s.old, s.t = np.array([x, s.u[0]]), s.t, y / (1 + alpha)

    hz = {"hz": qs.Tunable(150, 100, 400, resolution=1)}
    estimator = spec(notch, qs.Signal(-8, 8, resolution=1 / 256), hz, u=np.zeros(2), old=0.0)
    x, w = np.random.default_rng(0).integers(-8, 9, 500), 2 * np.pi * 0.15
    middle, alpha = -2 * np.cos(w), np.sin(w) / 10
    expected = lfilter([1, middle, 1], [1 + alpha, middle, 1 - alpha], x)
    assert abs(estimator.run({"x": x})["y"] - expected).max() < 0.01


def test_every_unbounded_state_is_named_at_once():
    @qs.estimator(inputs={"x": ADC}, state={"a": 0.0, "b": 0.0, "c": 1.0, "fine": 0.0})
    def growing(s, x):
        s.a += x
        s.b = 1.01 * s.b + x
        s.c += np.sqrt(s.c)
        s.fine = 0.5 * s.fine + x
        return {"y": s.a + s.b + s.c + s.fine}

    with pytest.raises(qs.SpecError) as error:
        growing.build()
    assert all(f"`{name}`" in str(error.value) for name in "abc")
    assert "fine" not in str(error.value).replace("s.fine", "")


def test_a_table_keeps_an_entry_that_no_scenario_reads():
    gains = np.r_[np.linspace(0.1, 0.9, 39), 4e5]

    @qs.estimator(
        inputs={"k": qs.Signal(0, 39, resolution=1), "x": qs.Signal(-1, 1, resolution=1e-3)},
        state={"y": 0.0},
        tolerance={"y": 1e-6},
        promise="scenarios",
        scenarios=lambda rng: [{"k": rng.integers(0, 30, 500), "x": rng.uniform(-1, 1, 500)}],
    )
    def far(s, k, x):
        s.y = 0.5 * s.y + 0.1 * np.tanh(qs.array(gains)[k.astype(int)] * x)
        return {"y": s.y}

    assert far.run({"k": [39], "x": [0.002]})["y"] == pytest.approx(0.1, abs=1e-6)
