"""Fitting the selector, its transforms and the background models."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from typing import Literal

import numpy as np

from streamer.arrays import Floats
from streamer.audio.cepstra import CEPSTRA, DELTA_LAG, cepstra, full_band_cepstra, with_deltas
from streamer.channel.fitting import cluster_utterances, fit_transform
from streamer.channel.selector import Selector
from streamer.engine.bundle import Mixtures
from streamer.gmm.fitting import fit_mixture
from streamer.gmm.mixture import Mixture
from streamer.training.rejection import Utterance, fit_rejection

CLUSTERS = 15
_COMPONENTS = 64
_DEFAULT_COMPONENTS = 32
_MOST_FRAMES = 120_000
_MOST_CLUSTER_FRAMES = 40_000
_HELD_OUT = 0.2
"""The share of the speakers on whom rejection is tuned."""


def fit_mixtures(
    microphone: Sequence[Utterance], telephone: Sequence[Utterance], rng: np.random.Generator, order: Literal[0, 1] = 0
) -> Mixtures:
    """From utterances of log-mel spectra: as people enroll, and as they call. No handset is labeled."""
    microphone, telephone = ([u._replace(frames=_features(u.frames)) for u in side] for side in (microphone, telephone))
    callers = sorted({utterance.speaker for utterance in telephone})
    held_out = set(rng.permutation(callers)[: math.ceil(_HELD_OUT * len(callers))].tolist())
    clean, distorted = (
        [u.frames[:, :CEPSTRA] for u in side if u.speaker not in held_out] or [u.frames[:, :CEPSTRA] for u in side]
        for side in (microphone, telephone)
    )
    exact_raw = fit_mixture(_sample(clean, _MOST_FRAMES, rng), _COMPONENTS, rng)
    centered = [u.frames - u.frames.mean(axis=0) for u in (*microphone, *telephone)]
    raw = _sample([u.frames for u in microphone], _MOST_FRAMES, rng)[:, :CEPSTRA]
    mixtures = Mixtures(
        _fit_clusters(distorted, exact_raw, order, rng),
        raw=fit_mixture(raw, _DEFAULT_COMPONENTS, rng),
        cms=fit_mixture(_sample(centered, _MOST_FRAMES, rng), _DEFAULT_COMPONENTS, rng),
        exact_raw=exact_raw,
        exact_cms=fit_mixture(_sample([x - x.mean(axis=0) for x in clean], _MOST_FRAMES, rng), _COMPONENTS, rng),
    )
    unheard = ([u for u in side if u.speaker in held_out] for side in (microphone, telephone))
    return replace(mixtures, selector=fit_rejection(mixtures, *unheard))


def fit_full_band(microphone: Sequence[Utterance], rng: np.random.Generator) -> Mixture:
    """The full-band view's background, from utterances of log-mel spectra."""
    spectra = _sample([utterance.frames for utterance in microphone], _MOST_FRAMES, rng)
    return fit_mixture(full_band_cepstra(spectra), _DEFAULT_COMPONENTS, rng)


def _fit_clusters(
    distorted: Sequence[Floats], clean: Mixture, order: Literal[0, 1], rng: np.random.Generator
) -> Selector:
    """A selector that rejects nothing yet."""
    labels = cluster_utterances(distorted, min(CLUSTERS, len(distorted)), rng)
    models, transforms = [clean], [(np.ones(CEPSTRA, np.float32), np.zeros(CEPSTRA, np.float32))]
    for label in np.unique(labels):
        frames = _sample(list(compress(distorted, labels == label)), _MOST_CLUSTER_FRAMES, rng)
        models.append(fit_mixture(frames, _COMPONENTS, rng))
        transforms.append(fit_transform(frames, clean, order))
    scales, shifts = (np.array(part) for part in zip(*transforms, strict=True))
    return Selector(np.array([model.coefficients for model in models]), scales, shifts, np.zeros(()), np.array(-np.inf))


def _features(spectra: Floats) -> Floats:
    frames = cepstra(spectra.astype(np.float32))
    return with_deltas(frames, frames[:1].repeat(DELTA_LAG, axis=0))


def _sample(utterances: Sequence[Floats], most: int, rng: np.random.Generator) -> Floats:
    frames = np.concatenate(utterances)
    return frames[rng.permutation(len(frames))[:most]]
