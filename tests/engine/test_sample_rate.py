"""Speech that is not at its stated sample rate."""

import numpy as np
import pytest

import streamer
from streamer.channel.simulator import random_channel
from streamer.demo import VOICES
from streamer.training.augment import at_speed
from tests.engine.voices import RATE, played, speech
from tests.parts import clip

# The gate finds next to no speech in the deepest voice at half speed, or in the highest at double speed.
MIX_UPS = [("alice", 16000, 8000), ("carol", 16000, 8000), ("bob", 8000, 16000), ("carol", 8000, 16000)]


def in_telephone_band(voice, purpose, sample_rate):
    return np.tile(at_speed(speech(voice, purpose), RATE / sample_rate), 2)


@pytest.mark.parametrize(("voice", "real", "stated"), [*MIX_UPS, ("alice", 48000, 24000), ("bob", 22050, 44100)])
def test_it_is_not_enrolled_and_the_refusal_names_both_rates(engine, voice, real, stated):
    with pytest.raises(streamer.EnrollmentError, match=f"rate of {stated} Hz: it is probably .*{real}") as refusal:
        engine.enroll(in_telephone_band(voice, "enroll", real), stated)
    assert refusal.value.code == "wrong_sample_rate"


@pytest.mark.parametrize(("voice", "real", "stated"), [*MIX_UPS, ("bob", 16000, 8000)])
def test_it_is_not_accepted_even_against_a_voiceprint_of_itself(replay_engine, voice, real, stated):
    audio, enrollment = np.tile(clip(voice, "call", real), 2), replay_engine.enrollment()
    enrollment.feed(audio, sample_rate=stated)
    updates, result = played(
        replay_engine.verify(replay_engine.voiceprint(enrollment.recording().speech), stated), audio
    )
    assert {update.verdict for update in updates} == {"undecided"}
    assert (result.verdict, result.reason) == ("undecided", "wrong_sample_rate")
    assert f"{stated} Hz: it is probably {real} Hz" in result.advice


def test_an_accept_is_withdrawn_without_touching_the_other_calls_of_its_batch(replay_engine, voiceprints):
    calls = [replay_engine.verify(voiceprints["alice"]) for _ in range(2)]
    first = replay_engine.feed_many((call, speech("alice")[: 6 * RATE]) for call in calls)
    assert [updates[-1].verdict for updates in first] == ["accept", "accept"]
    replay_engine.feed_many(zip(calls, [in_telephone_band("alice", "call", 16000), speech("alice")], strict=True))
    wrong, right = (call.finish() for call in calls)
    assert (wrong.verdict, "16000" in wrong.advice, right.verdict, right.advice) == ("undecided", True, "accept", None)


def test_one_recording_at_a_wrong_rate_spoils_an_enrollment(engine):
    enrollment = engine.enrollment()
    enrollment.feed(speech("alice", "enroll"), sample_rate=16000)
    enrollment.feed(speech("alice"), sample_rate=RATE)
    assert "16000 Hz" in enrollment.advice


def test_no_rate_below_the_lowest_is_suggested(engine):
    with pytest.raises(streamer.EnrollmentError, match="8000 Hz: it was probably resampled from a wrong rate"):
        engine.enroll(in_telephone_band("bob", "enroll", 4000), RATE)


@pytest.mark.parametrize("voice", VOICES)
@pytest.mark.parametrize("speed", [0.85, 1.2])
def test_deep_and_high_voices_pass_on_any_line_and_at_any_level(engine, voice, speed):
    rng, audio = np.random.default_rng(0), at_speed(speech(voice), speed)
    for heard in (audio, audio / 50, random_channel(rng)(audio, rng)):
        assert played(engine.listen(), heard)[1].advice is None


@pytest.mark.parametrize(("real", "stated"), [(16000, 8000), (48000, 8000)])
def test_where_the_gate_hears_too_little_the_refusal_names_the_stated_rate(engine, real, stated):
    with pytest.raises(streamer.EnrollmentError, match=f"sample rate is not the stated {stated} Hz"):
        engine.enroll(in_telephone_band("bob", "enroll", real), stated)
