"""Choosing which calls the selector sends to CMS, by trials with speakers that its clusters have not heard."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from streamer.arrays import Bools, Floats
from streamer.audio.cepstra import CEPSTRA
from streamer.audio.features import FRAMES_PER_SECOND
from streamer.channel.selector import Selector
from streamer.engine.bundle import Mixtures
from streamer.gmm.mixture import Mixture, adapt_means, log_likelihoods, powers
from streamer.training.calibration.logistic import fit_logistic

_CALL_FRAMES = 4 * FRAMES_PER_SECOND
_MOST_ENROLLED = 60
_FEWEST_GENUINE = 20
_REJECTED_SHARES = np.linspace(0.05, 0.5, 10)
"""The candidates. They leave both routes in use."""


class Utterance(NamedTuple):
    """Frames of speech. Utterances with one `cut` are the same words, through different channels."""

    frames: Floats
    speaker: str
    cut: int


def fit_rejection(mixtures: Mixtures, microphone: Sequence[Utterance], telephone: Sequence[Utterance]) -> Selector:
    """The selector with its threshold and floor, from utterances of cepstra.

    Clusters fit their own training voices far better than new ones, so limits set on those reject known handsets.
    """
    selector = mixtures.selector
    calls = [call.frames[:_CALL_FRAMES, :CEPSTRA] for call in telephone]
    fits = np.array([selector.log_likelihoods(frames).mean(axis=0) for frames in calls])
    choice = selector.choose(fits)
    threshold = np.quantile(choice.jensen, _REJECTED_SHARES[0])

    enrollments = _enrollments(microphone)
    genuine = np.array([[call.speaker == own[0].speaker for own in enrollments] for call in telephone], bool)
    tried = np.array([[all(call.cut != each.cut for each in own) for own in enrollments] for call in telephone], bool)
    if min(np.sum(tried & genuine), np.sum(~genuine)) >= _FEWEST_GENUINE:
        known = [np.concatenate([each.frames[:, :CEPSTRA] for each in own]) for own in enrollments]
        transformed = [x * selector.scales[k] + selector.shifts[k] for x, k in zip(calls, choice.cluster, strict=True)]
        routes = (
            _scores(mixtures.exact_raw, known, transformed),
            _scores(mixtures.exact_cms, _centered(known), _centered(calls)),
        )
        threshold = best_threshold(choice.jensen, *(_costs(scores, genuine, tried) for scores in routes))
    # The likelihood says more about the voice than about the handset, so the floor is only for the strangest lines.
    return replace(selector, jensen_threshold=np.array(threshold), likelihood_floor=np.array(fits.max(axis=1).min()))


def best_threshold(jensen: Floats, transform_costs: Floats, cms_costs: Floats) -> float:
    """The lowest threshold whose cost is within a standard error of the best one's. Each array has a value a call."""
    thresholds = np.quantile(jensen, _REJECTED_SHARES)
    costs = np.where(jensen >= thresholds[:, None], transform_costs, cms_costs)
    excess = costs - costs[costs.sum(axis=1).argmin()]
    as_good = excess.mean(axis=1) <= excess.std(axis=1) / np.sqrt(len(jensen))
    return float(thresholds[as_good.argmax()])


def _enrollments(microphone: Sequence[Utterance]) -> list[list[Utterance]]:
    """Half the utterances of each of the speakers who have the most. The other half may call."""
    by_speaker: dict[str, list[Utterance]] = {}
    for utterance in microphone:
        by_speaker.setdefault(utterance.speaker, []).append(utterance)
    return [own[::2] for own in sorted(by_speaker.values(), key=len, reverse=True)[:_MOST_ENROLLED]]


def _centered(utterances: Sequence[Floats]) -> list[Floats]:
    return [frames - frames.mean(axis=0) for frames in utterances]


def _scores(background: Mixture, enrollments: Sequence[Floats], calls: Sequence[Floats]) -> Floats:
    """(calls, enrollments): the mean log-likelihood ratio, from one frame in three."""
    speakers = [adapt_means(background, background.statistics(frames)) for frames in enrollments]
    coefficients = np.array([model.coefficients for model in (background, *speakers)])
    fits = np.array([log_likelihoods(coefficients, powers(frames[::3])).mean(axis=1) for frames in calls])
    scores: Floats = fits[:, 1:] - fits[:, :1]
    return scores


def _costs(scores: Floats, genuine: Bools, tried: Bools) -> Floats:
    """Each call's part in the cross-entropy of one route, calibrated first since the routes' scales differ."""
    llrs = fit_logistic({"score": scores[tried]}, genuine[tried], np.ones(tried.sum()), prior=0.5)({"score": scores})
    weights = tried / np.where(genuine, np.sum(tried & genuine), np.sum(tried & ~genuine))
    costs: Floats = (weights * np.logaddexp(0, np.where(genuine, -llrs, llrs))).sum(axis=1)
    return costs
