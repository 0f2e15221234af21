"""A spec to a Build: through every stage, with the cheapest formats that keep the promise."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import itertools
from collections.abc import Sequence

import numpy as np

from qsmith.compiler.analysis.error_bounds import LinearView
from qsmith.compiler.analysis.stability import require_stable
from qsmith.compiler.backend.build import Build
from qsmith.compiler.backend.files import integer_module
from qsmith.compiler.backend.header import BEYOND_GAPS, QUICK_STEP, on_scenarios, remarks
from qsmith.compiler.choice import Choice, remembered
from qsmith.compiler.formats.accuracy import accuracy_of
from qsmith.compiler.formats.aiming import aimed, require_proofs
from qsmith.compiler.formats.caution import with_margin
from qsmith.compiler.formats.challenge import Challenger, has_room, is_within_tolerance, lessons
from qsmith.compiler.formats.concessions import Concessions, unmet
from qsmith.compiler.formats.first_goals import first_goals
from qsmith.compiler.formats.goals import Goals
from qsmith.compiler.formats.judge import Candidate, Judge
from qsmith.compiler.formats.opponent import Attack, Data
from qsmith.compiler.formats.quick_step import QuickSteps
from qsmith.compiler.formats.refusal import COVARIANCE_ADVICE, has_plain_covariance, refusal
from qsmith.compiler.formats.search import HIGHEST_LEVEL
from qsmith.compiler.formats.settling import settling
from qsmith.compiler.formats.study import Study, TuningData
from qsmith.compiler.formats.trial import Case, affordable, cases_of
from qsmith.compiler.formats.tuning import Tuning
from qsmith.compiler.host import Host
from qsmith.compiler.ir.program import Role
from qsmith.compiler.ir.text import program_text
from qsmith.compiler.lowering.lower import Lowered
from qsmith.compiler.passes.pole_guards import pole_guards
from qsmith.compiler.passes.simplify import number_decisions
from qsmith.compiler.proofs.bounds import Proof, with_proof
from qsmith.compiler.proofs.gaps import conditions_of
from qsmith.compiler.proofs.idle_checks import without_idle_checks
from qsmith.compiler.real_program import real_program
from qsmith.errors import SpecError
from qsmith.language.dataset import Dataset
from qsmith.language.declarations import Spec
from qsmith.targets import Target

_FIRST_SEED = 101  # `check` uses others
_SECOND_SEED_WORK = 5e7  # operations; a large estimator samples its own values often enough
_LONG_RUN_WORK, _LONGEST_RUN = 6e7, 1 << 17
_MOST_ROUNDS = 8  # of searching for cheap formats, after which the widest are taken


class _Unproved(Exception):
    """The spec is linear, but its integer program is beyond the analysis, and is measured."""


def compile_spec(spec: Spec, target: Target, host: Host, data: Data) -> Build:
    written = number_decisions(real_program(spec))
    try:
        require_stable(written)
        with np.errstate(all="ignore"):  # hard inputs may make the reference diverge
            choice = _choose(spec, LinearView(written), target, host, data)
    except SpecError as error:
        if has_plain_covariance(spec, written):
            raise type(error)(f"{error}\n{COVARIANCE_ADVICE}") from None
        raise
    require_proofs(spec, choice.accuracy)
    module, interface = integer_module(spec, choice.lowered, target, choice.accuracy, choice.notes)
    return Build(**vars(choice), spec=spec, target=target, module=module, interface=interface)


def _choose(spec: Spec, view: LinearView, target: Target, host: Host, data: Data) -> Choice:
    if _proof_suffices(spec, view):
        with contextlib.suppress(_Unproved):
            search = functools.partial(_by_proof, spec, view, target, host)
            return remembered(search, spec, view.program, target)
    scenarios = affordable(data.scenarios(_FIRST_SEED), view.program)
    if view.program.operations * sum(d.steps for d in scenarios) < _SECOND_SEED_WORK:
        scenarios += data.scenarios(_FIRST_SEED + 1, only_seeded=True)
    study = functools.partial(Study, spec, view, TuningData(host, scenarios, data.held_extremes()))
    return remembered(
        lambda: _by_trial(study(), target, data), spec, view.program, target, scenarios
    )


def _proof_suffices(spec: Spec, view: LinearView) -> bool:
    pointwise = all(
        t.rms is None and not t.after and not t.relative for t in spec.tolerance.values()
    )
    pointwise &= not spec.enclosures
    decides = any(node.site is not None for node in view.program.nodes())
    return view.is_complete and pointwise and not view.conditions and not decides


def _by_proof(spec: Spec, view: LinearView, target: Target, host: Host) -> Choice:
    study = Study(spec, view, TuningData(host))
    tuning = Tuning(study, target, first_goals(study))
    best = tuning.choose()
    if best.verdict.overflows or not np.isfinite(best.verdict.shares).all():
        raise _Unproved
    if unmet(tuning.goals, best).any():
        raise _refusal(tuning.goals, best)
    return _choice(tuning, tuning.goals.relaxed(best.verdict.shares), best)


def _by_trial(study: Study, target: Target, data: Data) -> Choice:
    """What breaks a choice joins the tuning data, until a fresh search finds nothing."""
    seeds, scenarios = itertools.count(_FIRST_SEED + 2), study.datasets
    study.usual  # noqa: B018  (a state that never settles is refused before any more work)
    opponent = data.opponent(study.twin, scenarios)
    study.data = dataclasses.replace(
        study.data, memory=opponent.memory, has_untested_branch=opponent.misses_a_branch
    )
    hard = opponent.opening(next(seeds))
    tuning = Tuning(study, target, first_goals(study, hard))
    tuning.add([*cases_of(d for d in scenarios if not d.is_stress), *_long_run(study), *hard])
    concessions, challenger, last = Concessions(study), Challenger(opponent, seeds), None
    quick_steps = QuickSteps(challenger)
    upsets, rise, short_steps = 0, 0.0, dict[str, Lowered | None]()
    while True:
        best, judge = tuning.choose(last, rise), tuning.judge
        if not best.passes and (conceded := concessions.next(tuning, best)):
            tuning, last, upsets, short_steps = conceded, None, upsets + 1, {}
            continue
        last = best = with_margin(judge, best, challenger.has_seen_a_tail) if best.passes else best
        best = _with_short_step(judge, best, short_steps)
        tried, attack = challenger.attacked(judge, best)
        if not is_within_tolerance(best):
            raise _refusal(tuning.goals, tried)
        needs_room = best.passes and not attack.is_exhaustive and upsets < _MOST_ROUNDS
        stands = has_room if needs_room else is_within_tolerance
        if stands(tried) and not (needs_room and challenger.doubts(judge, best, tried)):
            tried, proof = aimed(judge, tried, functools.partial(challenger.upheld, judge))
            if not proof.has_bounds and not attack.is_exhaustive:
                tried, attack = quick_steps.added(tuning, tried, attack)
            if not tried.lowered.quick:  # which has faced its own
                tried, attack = challenger.confirmed(judge, tried, attack)
            if stands(tried):
                return _choice(tuning, tuning.goals, tried, attack, proof)
        rise = 0.0
        if not stands(tried):
            if upsets > 2 * _MOST_ROUNDS:
                raise _refusal(tuning.goals, tried)
            upsets += 1
            rise = HIGHEST_LEVEL if upsets >= _MOST_ROUNDS else upsets // 2 / 2
        tuning.add(lessons(judge, tried, attack))


def _with_short_step(judge: Judge, best: Candidate, known: dict[str, Lowered | None]) -> Candidate:
    """A proof is of the whole step, so a spec that has one keeps to that.

    The `known` results are by the program's text, which a further round often leaves as it was.
    """
    may_settle = best.passes and np.isnan(best.verdict.proved).all()
    if not may_settle:
        return best
    if (text := program_text(best.lowered.program)) not in known:
        known[text] = settling(best.lowered, best.plan, best.study.twin)
    if not (lowered := known[text]):
        return best
    verdict = judge.verdict(lowered, thorough=False)
    quicker = dataclasses.replace(best, lowered=lowered, verdict=verdict)
    return quicker if quicker.passes else best


def _long_run(study: Study) -> list[Case]:
    """The first scenario over and over, to show drift, and values that keep shrinking."""
    first, steps = study.datasets[0], min(int(_LONG_RUN_WORK / study.twin.work) + 1, _LONGEST_RUN)
    if not study.twin.sizes[Role.STATE] or len(first.starts) > 1:  # they make no sense end to end
        return []
    return [Case(first.repeated(steps), is_scenario=True)]


def _refusal(goals: Goals, best: Candidate) -> SpecError:
    failing = unmet(goals, best) if unmet(goals, best).any() else True
    return refusal(best, goals, int(np.where(failing, best.verdict.shares, 0).argmax()))


def _choice(
    tuning: Tuning,
    goals: Goals,
    chosen: Candidate,
    attack: Attack | None = None,
    proof: Proof | None = None,
) -> Choice:
    written, accuracy = tuning.written, accuracy_of(tuning.judge, goals, chosen)
    accuracy = with_proof(accuracy, proof) if proof else accuracy
    lowered = without_idle_checks(written.program, chosen.lowered)
    conditions = conditions_of(written.view, lowered, written.spec.gaps)
    notes = remarks(
        accuracy, conditions, _basis(written.spec, written.datasets, attack), chosen.realisation
    )
    notes += [QUICK_STEP] * bool(lowered.quick)
    notes += [BEYOND_GAPS] * bool(written.spec.gaps)
    notes += [
        f"Near a division by zero, a value of {guard.source} saturates at "
        f"{guard.args[2].number:g}, and raises OVERFLOW. The errors do not hold from there on."
        for guard in pole_guards(written.program)
    ]
    return Choice(
        written.program,
        chosen.realisation,
        chosen.plan,
        lowered,
        accuracy,
        conditions,
        goals.promise,
        notes,
    )


def _basis(spec: Spec, scenarios: Sequence[Dataset], attack: Attack | None) -> str:
    """What the measured figures rest on."""
    if attack is None:
        return ""
    if spec.promise == "scenarios":
        return on_scenarios([d.name for d in scenarios if not d.is_stress]) + (
            ' With promise="scenarios", they say nothing of other inputs.'
        )
    if attack.is_exhaustive:
        return "Measured figures are from trying every input."
    return (
        "Measured figures are the worst that an adversary found, searching the inputs' whole "
        "ranges. They leave out ties, ill-conditioned feedback and a reference that diverges."
    )
