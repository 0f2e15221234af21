"""Seeded random nonlinear specs, and an independent attack on their proved bounds.

Each is lowered once, at a random price, and its C is compared with its step in plain NumPy.
"""

import dataclasses
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

import qsmith as qs
from qsmith.compiler.analysis.error_bounds import LinearView
from qsmith.compiler.analysis.ranges import failed_claims
from qsmith.compiler.formats.first_goals import first_goals
from qsmith.compiler.formats.settling import settling
from qsmith.compiler.formats.study import Study, TuningData
from qsmith.compiler.lowering.costs import Costs
from qsmith.compiler.lowering.lower import Lowered, lower
from qsmith.compiler.lowering.plan import FormatPlan, Policy
from qsmith.compiler.passes.simplify import number_decisions
from qsmith.compiler.proofs.bounds import prove
from qsmith.compiler.proofs.boxes import Limit
from qsmith.compiler.proofs.idle_checks import without_idle_checks
from qsmith.compiler.real_program import real_program
from qsmith.language.dataset import Dataset
from qsmith.run.host.trials import HOST
from qsmith.targets import get_target

RECORDINGS, STEPS = 48, 320
_LIMIT = 1 / 16  # a looser bound than this is not sought

MAPS: list[Callable[..., Any]] = [
    lambda a, b, k: a * b,
    lambda a, b, k: a - k * b,
    lambda a, b, k: a / (k + b * b),
    lambda a, b, k: np.sqrt(k + a * a) * b,
    lambda a, b, k: np.hypot(a, k * b),
    lambda a, b, k: np.exp(np.tanh(a) * 4 * k) / 64 + b,
    lambda a, b, k: np.log(k + 40 * abs(a)) + b,
    lambda a, b, k: np.sin(k * a) * np.cos(b),
    lambda a, b, k: np.arctan(a) * b,
    lambda a, b, k: np.arctan2(a, k + abs(b)),
    lambda a, b, k: np.minimum(a, k * b) * np.clip(b, -k, 1),
    lambda a, b, k: np.where(a > k, a * b, b),
    lambda a, b, k: abs(a / (k + abs(b))) ** 2,
]


def _lag(s: Any, x: Any, _: Any, rate: float) -> Any:
    s.u += rate * (x - s.u)
    return s.u


def _tuned_lag(s: Any, x: Any, y: Any, rate: float) -> Any:
    s.u += (rate + 0.2 * abs(y)) * (x - s.u)
    return s.u


def _peak_hold(s: Any, x: Any, _: Any, rate: float) -> Any:
    s.u = np.maximum(abs(x), (1 - rate) * s.u)
    return s.u


def _clipped_leak(s: Any, x: Any, _: Any, rate: float) -> Any:
    s.u = np.clip((1 - rate) * s.u + 0.3 * x, -1.5, 1.5)
    return s.u


def _attack_and_release(s: Any, x: Any, _: Any, rate: float) -> Any:
    gap = abs(x) - s.u
    s.u += np.where(gap > 0, 0.4, rate) * gap
    return s.u


def _soft_feedback(s: Any, x: Any, y: Any, rate: float) -> Any:
    s.u = np.tanh((0.9 - rate) * s.u + 0.3 * x) + rate * y
    return s.u


def _resonator(s: Any, x: Any, _: Any, rate: float) -> Any:
    s.u, s.v = 0.9 * s.u - 0.3 * s.v + rate * x, 0.3 * s.u + 0.9 * s.v
    return s.v


def _two_lags(s: Any, x: Any, y: Any, rate: float) -> Any:
    s.u += rate * (x * y - s.u)
    s.v += 0.25 * (s.u * s.u - s.v)
    return np.sqrt(s.v + 0.01)


def _kalman(s: Any, x: Any, _: Any, rate: float) -> Any:
    p = s.p + rate * rate
    gain = p / (p + 0.5)
    s.u += gain * (x - s.u)
    s.p = (1 - gain) * p
    return s.u


def _integrator(s: Any, _: Any, y: Any, rate: float) -> Any:
    s.u = np.clip(s.u + y * y / round(64 / rate), -2, 2)
    return s.u


def _counted(s: Any, x: Any, _: Any, rate: float) -> Any:
    s.n = (s.n + 3) % round(2 / rate)
    s.u += 0.125 * (np.where((s.n > 4) & (s.n != 9), x, x * (s.n // 2) / 8) - s.u)
    return s.u


# Each with the states that it uses. A third of the specs have none.
BLOCKS: list[tuple[Callable[..., Any], str]] = [
    *((block, "u") for block in (_lag, _tuned_lag, _peak_hold, _clipped_leak, _integrator)),
    *((_attack_and_release, "u"), (_soft_feedback, "u"), (_resonator, "uv"), (_two_lags, "uv")),
    *((_kalman, "up"), (_counted, "un")),
    *[(lambda s, x, y, rate: x, "")] * 5,
]


def _follow(s: Any, x: Any, y: Any, rate: float, is_present: Any) -> Any:
    error = np.where(is_present, x - s.u, 0.0)
    s.u, s.v = s.u + s.v / 16 + 2 * rate * error, s.v + 16 * rate * rate * error
    return s.u + rate * y


def _holding(block: Callable[..., Any]) -> Callable[..., Any]:
    def held(s: Any, x: Any, y: Any, rate: float, is_present: Any) -> Any:
        before = s.u + 0  # a copy, for a block that adds in place
        block(s, x, y, rate)
        s.u = np.where(is_present, s.u, before)
        return s.u

    return held


# For specs whose first input may be absent.
GAP_BLOCKS: list[tuple[Callable[..., Any], str]] = [
    *((_follow, "uv"), (_follow, "uv")),
    *((_holding(block), "u") for block in (_lag, _tuned_lag, _peak_hold, _clipped_leak)),
]


class Drawn(NamedTuple):
    estimator: qs.Estimator
    first: dict[str, float]  # its states


class Finding(NamedTuple):
    bound: float | None
    error: float  # the largest that was provoked


def draw(seed: int, has_gaps: bool = False) -> Drawn:
    """A map, a block with state or none, and often another map."""
    rng = np.random.default_rng(seed)
    resolutions = rng.choice([1e-3, 2**-13, 1 / 300], 3)
    signals = {
        name: qs.Signal(
            -rng.integers(0, 3),
            rng.integers(1, 3),
            resolution=resolution,
            optional=has_gaps and name == "a",
        )
        for name, resolution in zip("abc", resolutions, strict=True)
    }
    before, after = (MAPS[i] for i in rng.integers(len(MAPS), size=2))
    blocks = GAP_BLOCKS if has_gaps else BLOCKS
    block, names = blocks[seed % len(blocks)]
    (j, k), rate = rng.uniform(0.3, 1.5, 2).tolist(), float(10 ** rng.uniform(-1.7, -0.7))
    has_after = not names or rng.random() < 0.5
    first = {name: {"n": 0, "p": 3.0}.get(name, float(rng.choice([0, 0.3]))) for name in names}

    def step(s: Any, a: Any, b: Any, c: Any, present: Any = qs.present) -> dict[str, Any]:
        y = block(s, before(a, b, j), c, rate, *([present(a)] if has_gaps else []))
        return {"y": after(c, y, k) if has_after else y}

    bounds = {"p": (0, 4)} | ({"u": (-64, 64)} if block in (_tuned_lag, _kalman) else {})
    bounds |= dict.fromkeys("uv", (-1024, 1024)) if has_gaps else {}
    state = {name: qs.State(x, *bounds.get(name, ())) for name, x in first.items()}
    tolerance = {"y": 2.0 ** -int(rng.integers(7, 15))}
    gaps = qs.Gaps(int(rng.integers(1, 12)), int(rng.integers(1, 60))) if has_gaps else None
    return Drawn(
        qs.estimator(inputs=signals, state=state, tolerance=tolerance, gaps=gaps)(step), first
    )


def hard_inputs(estimator: qs.Estimator, seed: int) -> dict[str, Any]:
    """[recording, step]: levels held for 1 to all steps, over the decades and on the rails."""
    rng, data = np.random.default_rng(seed), {}
    holds = rng.choice([1, 1, 2, 10, 50, STEPS], (RECORDINGS, 1))
    for name, signal in estimator.inputs.items():
        lo, hi = int(signal.count_lo), int(signal.count_hi)
        counts = rng.integers(lo, hi + 1, (RECORDINGS, STEPS))
        counts = counts * rng.choice([1, 1, 1, 0.003, 0.05, 30], (RECORDINGS, 1))
        held = np.take_along_axis(counts, np.arange(STEPS) // holds, 1)
        data[name] = signal.values(np.clip(np.rint(held), lo, hi))
    if gaps := estimator.spec.gaps:  # mostly as long and as near as they may be
        for row in data["a"]:
            now, is_dense = int(rng.choice([0, 1, 40])), rng.random() < 0.7
            while now < STEPS:
                length = gaps.longest if is_dense else int(rng.integers(1, gaps.longest + 1))
                row[now : now + length] = np.nan
                now += length + gaps.apart + (0 if is_dense else int(rng.integers(20)))
    return data


def _ideal(drawn: Drawn, data: dict[str, Any]) -> Any:
    s = SimpleNamespace(**{name: np.full(RECORDINGS, float(x)) for name, x in drawn.first.items()})
    steps = ({name: x[:, now] for name, x in data.items()} for now in range(STEPS))
    return np.column_stack(
        [drawn.estimator.spec.step(s, **x, present=np.isfinite)["y"].copy() for x in steps]
    )


def _lowered(drawn: Drawn, view: LinearView, data: Dataset, seed: int) -> tuple[Lowered, Any]:
    rng, spec = np.random.default_rng([seed, 1]), drawn.estimator.spec
    target = get_target(str(rng.choice(["cortex-m0", "cortex-m0", "cortex-m4"])))
    study = Study(spec, view, TuningData(HOST, [data]))
    policy = Policy(is_measured=True, prefers_exponents=bool(rng.random() < 0.3))
    known = view.program, study.guide(first_goals(study)), study.scales, Costs(target)
    plan = FormatPlan(*known, policy, 2.0 ** int(rng.integers(3, 10)))
    lowered = lower(spec, plan)
    while failed := lowered.claims.keys() & failed_claims(lowered.program):
        distrusted = plan.distrusted | {lowered.claims[node] for node in failed}
        lowered = lower(spec, plan := dataclasses.replace(plan, distrusted=distrusted))
    return settling(lowered, plan, study.twin) or lowered, target


@np.errstate(all="ignore")
def examine(seed: int, has_gaps: bool = False) -> Finding:
    drawn = draw(seed, has_gaps)
    spec, data = drawn.estimator.spec, hard_inputs(drawn.estimator, seed)
    view = LinearView(number_decisions(real_program(spec)))
    flat = {name: x.ravel() for name, x in data.items()}
    dataset = Dataset("hard", flat, tuple(range(0, RECORDINGS * STEPS, STEPS)))
    lowered, target = _lowered(drawn, view, dataset.cut(0, 12 * STEPS), seed)
    proof = prove(
        view, lowered, dict.fromkeys(view.cells, Limit(_LIMIT)), may_sweep=False, gaps=spec.gaps
    )
    if proof.missed:
        return Finding(None, np.nan)
    run = HOST.runner(spec, view.program, without_idle_checks(view.program, lowered), target)
    ours = [run(dataset.cut(part.start, part.stop)).outputs[:, 0] for part in dataset.recordings]
    (bound,) = proof.outcomes.values()
    return Finding(float(bound), float(abs(np.array(ours) - _ideal(drawn, data)).max()))
