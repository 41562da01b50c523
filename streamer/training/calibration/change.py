"""Fitting the change detector, on calls with one voice and on calls that another voice takes over."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from streamer.arrays import Floats
from streamer.audio.features import RATE
from streamer.decision.calibration import SECONDS_TO_ACCEPT, ChangeCalibration, Logistic
from streamer.decision.change import FIRST_COMPARISON, ChangeDetector
from streamer.engine.judging import checked_features, watched_features
from streamer.engine.model import Model
from streamer.training.calibration.logistic import fit_logistic
from streamer.training.calibration.traces import played
from streamer.training.calibration.trials import Take
from streamer.training.progress import Progress

_MOST_CALLS = 160
_SHORTEST_CALL = 7 * RATE
_NEW_VOICE = 3 * RATE
_UPDATES_BETWEEN_CHECKS = 8
# Shares of the updates of calls with one voice, and of the longest of those calls.
_SUSPECTED = 0.06
_FALSE_ALARMS = 0.01


class Look(NamedTuple):
    call: Take
    seconds: float
    features: dict[str, float]


def fit_change(model: Model, calls: Sequence[Take], progress: Progress) -> ChangeCalibration:
    rng = np.random.default_rng(0)
    usable = [replace(call, wideband=None) for call in calls if len(call.speech) >= _SHORTEST_CALL] or list(calls)
    usable = [usable[index] for index in rng.permutation(len(usable))]
    # The longest, since a long call has the most chances of a false alarm, and some of every kind.
    whole = [*dict.fromkeys([*sorted(usable, key=lambda call: -len(call.speech))[: _MOST_CALLS // 3], *usable])][
        :_MOST_CALLS
    ]
    same = _looks(model, whole, progress, every=_UPDATES_BETWEEN_CHECKS)
    moments = rng.permutation(len(same))[: 2 * _MOST_CALLS]
    changed = _looks(model, [_taken_over(same[index], usable, rng) for index in moments], progress, every=None)
    table = {name: np.array([look.features[name] for look in (*same, *changed)]) for name in same[0].features}
    labels = np.arange(len(same) + len(changed)) < len(same)

    def fit(names: Sequence[str]) -> tuple[Logistic, Floats]:
        logistic = fit_logistic({name: table[name] for name in names}, labels, np.ones(len(labels)), prior=0.8)
        return logistic, logistic(table)[labels]

    (watch, watched), (check, checked) = fit([name for name in table if name != "checked_likeness"]), fit(list(table))
    lowest: dict[Take, float] = {}
    for look, llr in zip(same, checked.tolist(), strict=True):
        lowest[look.call] = min(llr, lowest.get(look.call, llr))
    dips = [lowest[call] for call in whole[: _MOST_CALLS // 3] if call in lowest]
    changed_below = NormalDist(float(np.mean(dips)), float(np.std(dips))).inv_cdf(_FALSE_ALARMS)
    return ChangeCalibration(
        watch, round(float(np.quantile(watched, _SUSPECTED)), 3), check, round(float(changed_below), 3)
    )


def _taken_over(look: Look, calls: Sequence[Take], rng: np.random.Generator) -> Take:
    """That call up to that moment, with its last seconds by someone of the caller's kind, on their line if possible.

    So the two classes are alike in everything but the voice.
    """
    call = look.call

    def likeness(other: Take) -> tuple[bool, ...]:
        one, two = call.source, other.source
        return one.speaker != two.speaker, one.population == two.population, one.sex == two.sex, call.line == other.line

    other = max((calls[index] for index in rng.permutation(len(calls))), key=likeness)
    end = round(look.seconds * RATE)
    before = call.speech[: max(end - _NEW_VOICE, int(SECONDS_TO_ACCEPT * RATE))]
    after = other.speech[len(before) - end :]
    return replace(call, speech=np.concatenate([before, after * (before.std() / after.std())]), wideband=None)


def _looks(model: Model, calls: Sequence[Take], progress: Progress, *, every: int | None) -> list[Look]:
    """The features at each call's end, and after `every` so many updates."""
    detectors: dict[Take, ChangeDetector] = defaultdict(ChangeDetector)
    looks = []
    for moved, reading, streams, final in played(model, calls, f"Changing voices ({model.system.name})", progress):
        watched = watched_features(model, [detectors[call] for call in moved], reading)
        since = detectors[moved[0]].updates - FIRST_COMPARISON - 1
        if since >= 0 and (final or (every and since % every == 0)):
            features = checked_features(model, streams, reading, watched, list(range(len(moved))))
            looks += [
                Look(call, reading.seconds.item(row), {name: values[row] for name, values in features.items()})
                for row, call in enumerate(moved)
            ]
    return looks
