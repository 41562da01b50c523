"""A quick guard on accuracy, with the speakers that the bundle is tuned on. The manual's figures are from others."""

import numpy as np
import pytest

from streamer.channel.simulator import random_channel
from streamer.datasets.manifests import read_entry, read_manifest
from streamer.evaluation.metrics import equal_error_rate, error_rates
from tests.engine.voices import RATE
from tests.parts import BESIDE_THE_CHECKOUT


@pytest.fixture(scope="module")
def site(engine):
    """Each speaker's voiceprint from one session, and a telephone call from another."""
    if not (manifest := BESIDE_THE_CHECKOUT / "corpus" / "dev.tsv").exists():
        pytest.skip("there is no corpus of real speech beside the checkout")
    rng, voiceprints, calls = np.random.default_rng(0), {}, {}
    for entry in read_manifest(manifest):
        samples = read_entry(entry, sample_rate=RATE)[0]
        if entry.speaker in voiceprints:
            calls[entry.speaker] = random_channel(rng, rooms=0, noise=0, wide=0)(samples[: 12 * RATE], rng)
        else:
            enrollment = engine.enrollment()
            enrollment.feed(samples[: 10 * RATE], sample_rate=RATE)
            # Readers who act out a dialogue can be taken for two, and this guards the scores.
            voiceprints[entry.speaker] = enrollment.finish(allow_several_voices=True).voiceprint
    return voiceprints, calls


def test_speakers_are_told_apart_through_handsets(engine, site):
    voiceprints, audio = site
    everyone = engine.group(voiceprints)
    calls = [engine.identify(everyone) for _ in audio]
    engine.feed_many(zip(calls, audio.values(), strict=True))
    scores = np.array([[call.finish().scores[name] for name in audio] for call in calls])
    assert equal_error_rate(*error_rates(scores.ravel(), np.eye(len(audio), dtype=bool).ravel())) < 13


def test_a_site_accepts_most_genuine_callers_and_few_impostors(engine, site):
    voiceprints, audio = site
    names, genuine, false = list(audio), [], []
    for row, caller in enumerate(names):
        others = engine.group({name: voiceprints[name] for name in names if name != caller})
        calls = [engine.verify(voiceprints[names[row - step]], cohort=others) for step in range(5)]
        _, *heard = engine.feed_many((call, audio[caller]) for call in calls)
        genuine.append(calls[0].finish().verdict == "accept")
        false += [any(update.verdict == "accept" for update in updates) for updates in heard]
    assert np.mean(genuine) > 0.5
    assert np.mean(false) < 0.025
