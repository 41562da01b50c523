"""The streamed scorers against a naive batch version of the first paper's equations."""

from dataclasses import replace

import numpy as np
import pytest

import streamer
from streamer.audio.cepstra import cepstra, full_band_cepstra
from streamer.audio.features import RATE, speech_spectra
from streamer.channel.selector import MICROPHONE_LEAD
from streamer.channel.simulator import random_channel
from streamer.engine.bundle import Bundle, Mixtures
from streamer.gmm.mixture import Mixture
from tests.engine.voices import played, speech


def joint(frames, weights, means, variances):
    """log w + log N(x) for each frame and component."""
    squares = (frames[:, None].astype(float) - means) ** 2 / variances
    return np.log(weights) - (squares + np.log(2 * np.pi * variances)).sum(axis=2) / 2


def mean_log_likelihood(frames, *mixture):
    return np.logaddexp.reduce(joint(frames, *mixture), axis=1).mean()


def cluster_likelihoods(frames, selector):
    likelihoods = []
    for coefficients in selector.coefficients.astype(float):
        constant, (linear, square) = coefficients[:, 0], np.split(coefficients[:, 1:], 2, axis=1)
        likelihoods.append(np.logaddexp.reduce(constant + frames @ linear.T + frames**2 @ square.T, axis=1).mean())
    return np.array(likelihoods)


def entropy(shares):
    return -(shares * np.log(shares)).sum()


def papers_score(known, heard, mixtures, compensation):
    selector = mixtures.selector
    likelihoods = cluster_likelihoods(heard, selector)
    alpha = np.exp(likelihoods) / np.exp(likelihoods).sum()
    uniform = np.full_like(alpha, 1 / len(alpha))
    jensen = entropy((alpha + uniform) / 2) - (entropy(alpha) + entropy(uniform)) / 2
    unseen = jensen < selector.jensen_threshold or likelihoods.max() < selector.likelihood_floor
    cms = compensation == "cms" or (compensation == "transform+rejection" and unseen)
    if cms:
        known, heard = known - known.mean(axis=0), heard - heard.mean(axis=0)
    elif compensation != "none":
        own = cluster_likelihoods(known, selector)
        own[0] += MICROPHONE_LEAD
        known = known * selector.scales[own.argmax()] + selector.shifts[own.argmax()]
        heard = heard * selector.scales[alpha.argmax()] + selector.shifts[alpha.argmax()]
    background = mixtures.exact_cms if cms else mixtures.exact_raw
    weights, means, variances = background.weights, background.means, background.variances
    densities = joint(known, weights, means, variances)
    shares = np.exp(densities - np.logaddexp.reduce(densities, axis=1, keepdims=True))
    adapted = (shares.T @ known + 16 * means) / (shares.sum(axis=0)[:, None] + 16)
    score = mean_log_likelihood(heard, weights, adapted, variances) - mean_log_likelihood(
        heard, weights, means, variances
    )
    return score, "cms" if cms else "transform", alpha.argmax(), jensen


def changing_line(seed):
    """A call whose handset changes after two seconds, so that the cluster does too."""
    rng = np.random.default_rng(seed)
    parts = np.split(speech("carol"), [2 * RATE])
    return np.concatenate([random_channel(rng, wide=0)(part, rng) for part in parts])


def spectra_heard(engine, samples):
    gate = engine.listen().model.gate
    stream = gate.start(RATE)
    stream.push(samples)
    return np.concatenate([heard.spectra for heard in gate.drain(stream)])


@pytest.fixture(scope="module")
def rejecting_half(tmp_path_factory):
    """The shipped bundle, with a threshold that sends some of these calls down each route."""
    engine, bundle = streamer.Engine(embedder=None), Bundle.open(None)
    mixtures = bundle.load("mixtures", Mixtures)
    heard = (cepstra(spectra_heard(engine, changing_line(seed))) for seed in range(4))
    fits = np.array([cluster_likelihoods(frames, mixtures.selector) for frames in heard])
    threshold = np.array(np.median(mixtures.selector.choose(fits).jensen))
    bundle.put("mixtures", replace(mixtures, selector=replace(mixtures.selector, jensen_threshold=threshold)))
    bundle.save(folder := tmp_path_factory.mktemp("bundle"))
    return folder


@pytest.mark.parametrize("compensation", ["none", "cms", "transform", "transform+rejection"])
def test_streamed_scores_equal_the_papers_equations(rejecting_half, compensation):
    engine = streamer.Engine(rejecting_half, embedder=None, compensation=compensation)
    enrollment = engine.enrollment()
    enrollment.feed(speech("alice", "enroll"), sample_rate=RATE)
    enrolled, routes, changes = enrollment.finish(), set(), 0
    known = cepstra(speech_spectra(enrolled.speech / np.float32(32768)))
    for samples in [speech("alice"), *map(changing_line, range(5))]:
        call = engine.verify(enrolled.voiceprint)
        updates, result = played(call, samples, range(0, len(samples), 777))
        heard = cepstra(spectra_heard(engine, samples))
        score, route, cluster, jensen = papers_score(known, heard, call.model.mixtures, compensation)
        weights, short, transformed = call.model.calibration.score.weights, (len(heard) / 100) ** -0.5, route != "cms"
        scale = weights["score"] + weights["score_when_short"] * short + weights["score_when_transformed"] * transformed
        offset = (
            call.model.calibration.score.offset
            + weights["call_shortness"] * short
            + weights["transformed"] * transformed
        )
        assert result.llr == pytest.approx(scale * score + offset, abs=1e-3)
        assert (result.route, result.cluster, result.jensen) == (route, cluster, pytest.approx(jensen, abs=1e-4))
        routes |= {update.route for update in updates}
        changes += len({update.cluster for update in updates}) - 1
    assert changes > 3
    assert len(routes) == (2 if compensation == "transform+rejection" else 1)


@pytest.mark.parametrize("seed", range(3))
def test_the_default_scorers_sums_are_those_of_all_frames_under_the_last_choice(engine, voiceprints, seed):
    call = engine.verify(voiceprints["alice"])
    updates, result = played(call, changing_line(seed), range(0, 80000, 800))
    assert len({update.cluster for update in updates}) > 1
    mixtures, states = call.model.mixtures, call.state.stats.embedders
    heard = cepstra(spectra_heard(engine, changing_line(seed)))
    cluster = states["transform"].cluster
    assert cluster in (0, result.cluster)
    transformed = heard * mixtures.selector.scales[cluster] + mixtures.selector.shifts[cluster]
    for route, background, frames in (
        ("transform", mixtures.raw, transformed),
        ("cms", mixtures.cms, heard - heard.mean(0)),
    ):
        deltas = frames - frames[np.maximum(np.arange(len(frames)) - 3, 0)]
        frames = np.c_[frames, deltas][:, : background.means.shape[1]]
        densities = joint(frames, background.weights, background.means, background.variances)
        shares = np.exp(densities - np.logaddexp.reduce(densities, axis=1, keepdims=True))
        assert states[route].statistics == pytest.approx(
            shares.T @ np.c_[np.ones(len(frames)), frames], abs=0.02, rel=1e-3
        )


def test_the_full_band_views_sums_are_those_of_all_frames_as_they_came():
    engine = streamer.Engine(embedder=None)
    call = engine.verify(engine.enroll(speech("alice", "enroll"), RATE))
    played(call, changing_line(0), range(0, 80000, 777))
    frames = full_band_cepstra(spectra_heard(engine, changing_line(0)))
    background = call.model.bundle.load("full-band", Mixture)
    densities = joint(frames, background.weights, background.means, background.variances)
    shares = np.exp(densities - np.logaddexp.reduce(densities, axis=1, keepdims=True))
    expected = shares.T @ np.c_[np.ones(len(frames)), frames]
    assert call.state.stats.embedders["full-band"] == pytest.approx(expected, abs=0.02, rel=1e-3)


@pytest.mark.parametrize("filling", ["baseline", "cohort", "pdg", "srs", None, "auto"])
def test_every_filling_ranks_the_caller_first(filling):
    engine = streamer.Engine(embedder=None, hole_filling=filling)
    group = engine.group(
        {voice: engine.enroll(speech(voice, "enroll")[: 6 * RATE], RATE) for voice in ("alice", "carol")}
    )
    assert [played(engine.identify(group), speech(voice))[1].best_match for voice in group.names] == list(group.names)


def test_the_exact_scorer_takes_a_claim_after_its_kept_features_are_full():
    engine = streamer.Engine(embedder=None, compensation="cms")
    call = engine.listen()
    call.feed(np.tile(speech("bob"), 4))
    (update,) = call.claim(engine.enroll(speech("bob", "enroll"), RATE))
    assert update.speech_seconds > 30
    assert update.llr > 0
