"""Random recordings of the kinds that break fixed point: held, faint, sudden and resonant.

They are made with sums and products alone, so that every machine makes the same counts.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from qsmith.language.signal import Floats
from qsmith.scenarios.input_space import InputSpace

_PARAMETER_RATIO = 2.0**12  # of largest to least, for a Parameter whose range takes in zero


class Made(NamedTuple):
    name: str
    counts: Floats
    is_steady: bool


def sine(turns: Floats) -> Floats:
    """A sine to about 1e-4, without libm, whose last bits differ between machines."""
    x = abs((turns - 0.25) - np.floor(turns - 0.25) - 0.5) * 4 - 1
    square = x * x
    return np.asarray(x * (1.5703200 + square * (-0.6421130 + square * 0.0718610)))


class HardInputs:
    def __init__(
        self,
        space: InputSpace,
        random: np.random.Generator,
        scenarios: Sequence[Floats],
        tones: Sequence[float] = (),
    ) -> None:
        """`scenarios` are the spec's own recordings, and `tones` its resonances."""
        self.space, self.random, self._scenarios, self._tones = space, random, scenarios, tones
        self._span = space.hi - space.lo
        self._groups = np.arange(space.width)  # columns of one group get the same draws
        self.steady: dict[str, Callable[[int], Floats]] = {
            "a held level": self._held,
            "a faint signal": self._faint,
            "a tone": self._tone_on_level,
            "a loud signal": self._loud,
        }
        self.changing: dict[str, Callable[[int], Floats]] = {
            "a burst and then silence": self._burst_then_silence,
            "a long wait and then a change": self._wait_then_change,
            "a pause": self._pause,
            "a slow ramp": self._ramp,
            "one level after another": self._levels_in_turn,
            "correlated inputs": self._correlated,
        }
        if scenarios:
            self.steady["a scenario at rest"] = self._scenario_at_rest
            self.changing |= {
                "a scenario, louder or fainter": self._rescaled_scenario,
                "a scenario with a pause": self._paused_scenario,
                "a scenario with one input changed": self._scenario_with_stranger,
            }

    def make(self, name: str, steps: int) -> Made:
        self._regroup()
        counts = (self.steady | self.changing)[name](steps) + np.zeros((steps, self.space.width))
        counts = np.clip(counts, self.space.lo, self.space.hi)
        settings = self.space.is_setting
        if settings.any() and self.chance(7 / 8):  # they seldom change on every step
            counts[:, settings] = self.levels(1)[:, settings]
        if self.space.is_parameter.any():
            counts = np.where(self.space.is_parameter, self.levels(), counts)
        if self.space.may_be_absent.any() and self.chance(1 / 2):
            return Made(f"{name}, with dropouts", self._with_dropouts(counts), False)
        return Made(name, counts, name in self.steady)

    def outage(self, steps: int) -> Floats:
        """After a start, optional inputs are absent to the end, and the others are mostly held."""
        self._regroup()
        start = self._lively(steps // 16) if self.chance(1 / 2) else self._held(steps // 16)
        left = steps - len(start)
        rest = self._held(left) if self.chance(3 / 4) else self._faint(left)
        counts = np.clip(np.vstack([start, rest]), self.space.lo, self.space.hi)
        counts = np.where(self.space.is_fixed, self.levels(), counts)
        is_lost = self.space.may_be_absent
        if self.chance(1 / 2) and (some := is_lost & self._some_inputs()).any():
            is_lost = some
        counts[len(start) :, is_lost] = np.nan
        return counts

    def nudged(self, level: Floats) -> Floats:
        """One row, with one of its inputs moved by any amount."""
        return np.asarray(level + self._one_input() * (self.sizes() * self._noise(1))[0])

    def rows(self, count: int) -> Floats:
        """Unrelated samples, for a spec that has no memory."""
        self._regroup()
        counts = self.levels(count)
        if self._scenarios and self.chance(1 / 2):
            usual = self._scenario(count)
            counts = np.where(self._draws(count) < self.random.random(), usual, counts)
        if self.chance(1 / 3):  # nearly equal, so that differences cancel
            counts = counts + self.sizes(count) * self._noise(count)
        return np.where(self.space.may_be_absent & (self._draws(count) < 1 / 8), np.nan, counts)

    def chance(self, probability: float) -> bool:
        return bool(self.random.random() < probability)

    def between(self, least: float, most: float) -> float:
        """A random number between two others, as likely in each octave."""
        return float(_over_octaves(self.random.random(1), np.array([most / least]))[0] * least)

    def _regroup(self) -> None:
        ways = np.arange(self.space.width), self.space.owner, np.zeros(self.space.width, int)
        self._groups = ways[self.random.choice([0, 0, 1, 2])]

    def _draws(self, rows: int) -> Floats:
        return self.random.random((rows, self._groups.max() + 1))[:, self._groups]

    def sizes(self, rows: int = 1) -> Floats:
        """Random sizes from one count to the whole range, as likely in each octave."""
        return _over_octaves(self._draws(rows), self._span)

    def levels(self, rows: int = 1) -> Floats:
        space, kind, sign = self.space, self._draws(rows), np.sign(self._draws(rows) - 0.5)
        sign = np.where(space.rest == space.lo, 1, np.where(space.rest == space.hi, -1, sign))
        rail, size = np.where(self._draws(rows) < 0.5, space.lo, space.hi), self.sizes(rows)
        near_rail = rail + np.where(rail == space.lo, size, -size)
        found = np.where(
            kind < 0.65, space.rest + sign * size, space.lo + self._span * self._draws(rows)
        )
        for share, level in ((0.3, near_rail), (0.25, rail), (0.1, space.rest)):
            found = np.where(kind < share, level, found)
        if space.is_parameter.any():
            found = np.where(space.is_parameter, self._parameters(rows), found)
        return np.asarray(np.minimum(np.maximum(np.rint(found), space.lo), space.hi))

    def _parameters(self, rows: int) -> Floats:
        """Often at an end, where a filter is slowest or a gain largest. Else in any octave."""
        space, kind, draws = self.space, self._draws(rows), self._draws(rows)
        ratios = np.where(space.lo > 0, space.hi / np.maximum(space.lo, 1), _PARAMETER_RATIO)
        by_octaves = np.where(space.lo + space.hi < 0, space.lo, space.hi) / _over_octaves(
            draws, ratios
        )
        return np.select(
            [kind < 0.1, kind < 0.35, kind < 0.6, kind < 0.8],
            [space.rest, space.lo, space.hi, by_octaves],
            space.lo + self._span * draws,
        )

    def _noise(self, steps: int) -> Floats:
        return self.random.random((steps, self.space.width)) * 2 - 1

    def _turns(self, steps: int) -> Floats:
        """One frequency for all columns, in phase, in quadrature or anyhow."""
        if self._tones and self.chance(1 / 2):
            frequency = self._tones[int(self.random.integers(len(self._tones)))]
        else:
            frequency = self.between(min(1 / steps, 0.01), 0.5)
        ladder = np.arange(self.space.width) * self.random.choice([0, 1 / 4, 1 / 3, frequency])
        phase = ladder + self.random.random() if self.chance(3 / 4) else self._draws(1)
        return np.asarray(np.arange(steps)[:, None] * frequency + phase)

    def _tone(self, steps: int) -> Floats:
        return sine(self._turns(steps))

    def _square(self, steps: int) -> Floats:
        return np.sign(self._tone(steps))

    def _wandering(self, steps: int) -> Floats:
        """Random values, held or joined by straight lines."""
        place = np.arange(steps) / self.between(2, max(steps / 2, 4))
        knots, before = self._noise(int(place[-1]) + 2), place.astype(int)
        share = (place - before)[:, None] * self.chance(1 / 2)
        return np.asarray(knots[before] * (1 - share) + knots[before + 1] * share)

    def _spikes(self, steps: int) -> Floats:
        return self._noise(steps) * (self._draws(steps) < self.between(2 / steps, 0.25))

    def _texture(self, steps: int) -> Floats:
        kinds = self._noise, self._noise, self._tone, self._square, self._wandering, self._spikes
        return kinds[self.random.integers(len(kinds))](steps)

    def _held(self, steps: int) -> Floats:
        return np.repeat(self.levels(), steps, axis=0)

    def _faint(self, steps: int) -> Floats:
        size = self.between(0.6, 8) if self.chance(1 / 2) else self.sizes()
        return np.asarray(self.levels() + size * self._texture(steps))

    def _quiet(self, steps: int) -> Floats:
        """A signal at rest or at a level, perhaps with a count or two of noise."""
        level = self.space.rest if self.chance(1 / 2) else self.levels()
        noise = self.between(0.6, 4) * self._noise(steps) if self.chance(1 / 3) else 0.0
        return np.asarray(level + noise + np.zeros((steps, 1)))

    def _swinging(self, texture: Floats) -> Floats:
        size = self._span / 2 * (1 if self.chance(1 / 2) else self.between(1 / 16, 1))
        return np.asarray((self.space.lo + self.space.hi) / 2 + size * texture)

    def _loud(self, steps: int) -> Floats:
        return self._swinging(self._texture(steps))

    def _tone_on_level(self, steps: int) -> Floats:
        if self.chance(1 / 2):
            return self._swinging(self._tone(steps))
        return np.asarray(self.levels() + self.sizes() * self._tone(steps))

    def _lively(self, steps: int) -> Floats:
        kinds = [self._loud, self._loud, self._held, self._faint]
        kinds += [self._scenario] * 2 * bool(self._scenarios)
        return kinds[self.random.integers(len(kinds))](steps)

    def _brief(self, steps: int) -> int:
        return int(self.between(1, max(steps / 4, 2))) if self.chance(1 / 2) else steps // 8

    def _burst_then_silence(self, steps: int) -> Floats:
        burst = self._brief(steps)
        return np.vstack([self._lively(burst), self._quiet(steps - burst)])

    def _wait_then_change(self, steps: int) -> Floats:
        """A gain that has shrunk all that time then meets a change, which may be a small one."""
        wait = steps - steps // self.random.choice([8, 2]) if self.chance(2 / 3) else steps // 8
        before = self._quiet(wait)
        if self.chance(1 / 2):
            return np.vstack([before, self._lively(steps - wait)])
        change = self.sizes() * np.sign(self._draws(1) - 0.5)
        return np.vstack([before, np.repeat(before[-1:] + change, steps - wait, axis=0)])

    def _pause(self, steps: int) -> Floats:
        part = steps // 8
        return np.vstack([self._lively(part), self._quiet(steps - 2 * part), self._lively(part)])

    def _ramp(self, steps: int) -> Floats:
        start = self.levels()
        end = self.levels() if self.chance(2 / 3) else start + self.sizes() * self._noise(1)
        return np.asarray(start + (end - start) * (np.arange(steps)[:, None] / steps))

    def _levels_in_turn(self, steps: int) -> Floats:
        count = int(self.between(2, 32))
        return self.levels(count)[np.arange(steps) * count // steps]

    def _correlated(self, steps: int) -> Floats:
        """One signal in every column, each with a gain and a delay of its own."""
        width, lag = self.space.width, int(self.chance(1 / 3))
        shared = self._texture(steps + width)[:, 0]
        delayed = shared[np.arange(steps)[:, None] + lag * np.arange(width)]
        gains = (
            self._span / 2 * self.between(1 / 64, 1) * (self._noise(1) if self.chance(1 / 2) else 1)
        )
        level = np.where(self.space.rest == self.space.lo, self.levels(), self.space.rest)
        return np.asarray(level + gains * delayed + self.between(0.1, 8) * self._noise(steps))

    def _scenario(self, steps: int) -> Floats:
        """One of the user's scenarios, repeated to this length, with its gaps filled."""
        found = self._scenarios[int(self.random.integers(len(self._scenarios)))]
        found = found[np.arange(steps) % len(found)]
        return np.where(np.isnan(found), self.space.rest, found)

    def _rescaled_scenario(self, steps: int) -> Floats:
        counts = self._scenario(steps)
        centre = np.rint(counts[:256].mean(0)) if self.chance(1 / 2) else self.space.rest
        gain = self.between(1, 32) if self.chance(1 / 2) else self.between(2.0**-12, 1)
        return np.asarray(centre + (counts - centre) * np.where(self._some_inputs(), gain, 1))

    def _scenario_at_rest(self, steps: int) -> Floats:
        row = self._scenario(int(self.random.integers(1, 2048)))[-1:]
        if self.chance(1 / 2):
            row = np.where(self._some_inputs(), self.levels(), row)
        return np.asarray(row + self.between(0.25, 16) * self._noise(steps))

    def _paused_scenario(self, steps: int) -> Floats:
        counts, start = self._scenario(steps), steps // 8
        paused = counts[start : steps - start]
        paused[:] = (
            paused[0]
            if self.chance(1 / 2)
            else np.where(self._some_inputs(), self.space.rest, paused)
        )
        return counts

    def _scenario_with_stranger(self, steps: int) -> Floats:
        return np.where(self._one_input(), self._lively(steps), self._scenario(steps))

    def _one_input(self) -> np.ndarray:
        """The columns of one input."""
        return np.asarray(self.space.owner == self.random.integers(self.space.owner[-1] + 1))

    def _some_inputs(self) -> np.ndarray:
        """The columns of one input at least."""
        count = self.space.owner[-1] + 1
        chosen = self.random.random(count) < 0.5
        chosen[self.random.integers(count)] = True
        return np.asarray(chosen[self.space.owner])

    def _with_dropouts(self, counts: Floats) -> Floats:
        steps = len(counts)
        missing = self._draws(steps) < self.between(1 / 64, 1) * self.chance(1 / 2)
        start = self.random.integers(steps // 2 + 1)
        missing[start : start + int(self.between(1, steps))] |= self._draws(1) < 0.75
        return np.where(missing & self.space.may_be_absent, np.nan, counts)


def _over_octaves(draws: Floats, most: Floats) -> Floats:
    """From draws in [0, 1) to numbers from 1 to about `most`."""
    mantissa, exponent = np.frexp(np.maximum(most, 1))
    octaves = draws * (exponent + 2 * mantissa - 2)
    whole = np.floor(octaves)
    return np.asarray(np.ldexp(1 + octaves - whole, whole.astype(int)))
