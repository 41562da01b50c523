"""Scoring against a site's other voices, which here are the synthetic ones at other speeds."""

import numpy as np
import pytest

import streamer
from streamer.audio.inlet import as_pcm
from streamer.training.augment import at_speed
from tests.engine.voices import RATE, played, speech


@pytest.fixture(scope="module")
def site(engine):
    return {
        f"{voice} at {speed}": engine.voiceprint(as_pcm(at_speed(speech(voice, "enroll")[: 5 * RATE], speed)))
        for voice in ("alice", "bob", "carol")
        for speed in (0.8, 0.87, 1.14, 1.24)
    }


def result(engine, voiceprint, cohort, caller="alice"):
    return played(engine.verify(voiceprint, cohort=cohort), speech(caller)[: 5 * RATE])[1]


def test_a_cohort_moves_the_score_and_is_counted(engine, voiceprints, site):
    alone, empty, among = (result(engine, voiceprints["alice"], cohort) for cohort in (None, {}, site))
    assert alone == empty
    assert (alone.cohort_size, among.cohort_size) == (0, len(site))
    assert among.llr != pytest.approx(alone.llr, abs=0.1)


def test_the_claimed_speaker_repeats_and_the_order_make_no_difference(engine, voiceprints, site):
    alice = voiceprints["alice"]
    expected = result(engine, alice, site).llr
    repeats = {f"{name} again {number}": voice for name, voice in site.items() for number in range(3)}
    for cohort in (site | {"alice": alice}, dict(reversed(site.items())), site | repeats, engine.group(site)):
        assert result(engine, alice, cohort).llr == pytest.approx(expected, abs=1e-3)


def test_a_score_does_not_depend_on_the_other_members_or_calls(engine, voiceprints, site):
    everyone = engine.group(site | voiceprints)
    calls = [engine.identify(everyone, cohort=everyone), engine.identify(voiceprints, cohort=everyone)]
    calls += [engine.verify(voiceprints[name], name=name, cohort=everyone) for name in ("alice", "bob")]
    calls.append(engine.verify(voiceprints["alice"]))
    updates = engine.feed_many((call, speech("alice")[: 5 * RATE]) for call in calls)
    for name, single in zip(("alice", "bob"), updates[2:], strict=False):
        assert updates[1][-1].scores[name] == pytest.approx(single[-1].llr, abs=1e-3)
        alone = result(engine, voiceprints[name], everyone).llr
        assert calls[0].finish().scores[name] == pytest.approx(alone, abs=1e-3)


def test_an_impostor_who_is_enrolled_too_scores_lower(engine, voiceprints, site):
    unknown, known = (result(engine, voiceprints["alice"], c, "carol") for c in (site, site | voiceprints))
    assert known.llr < unknown.llr


def test_a_cohort_from_another_model_is_refused(engine, voiceprints):
    other = streamer.Engine(embedder=None)
    with pytest.raises(streamer.StreamerError, match="was made by model"):
        other.listen(cohort=voiceprints)


def test_only_a_bounded_sample_of_a_large_site_counts(engine, voiceprints, site):
    voices, rng = np.array([voice.template for voice in site.values()]), np.random.default_rng(0)
    blends = rng.dirichlet(np.full(len(voices), 0.1), 1000).astype(np.float32) @ voices
    crowd = {str(row): streamer.Voiceprint(engine.fingerprint, 5, blend) for row, blend in enumerate(blends)}
    assert result(engine, voiceprints["alice"], crowd).cohort_size == 256


def test_a_listed_voice_cannot_hide_by_enrolling_under_other_names(engine, voiceprints, site):
    halves = np.array_split(as_pcm(speech("bob")), 2)
    accounts = {f"account {number}": engine.voiceprint(half) for number, half in enumerate(halves)}
    call = engine.listen(watchlist={"listed": voiceprints["bob"]}, cohort=site | accounts)
    assert played(call, speech("bob"))[1].watchlist_match == "listed"
