import numpy as np
import pytest

import streamer
from streamer.training.detector.music import music
from streamer.training.detector.synthesis import at_level
from tests.engine.voices import RATE, played, silence, speech


def enrolled(engine, samples, earlier=None):
    enrollment = engine.enrollment(earlier)
    for chunk in np.array_split(samples, 17):
        enrollment.feed(chunk, sample_rate=RATE)
    return enrollment.finish()


def noisy(samples):
    return (samples + np.random.default_rng(0).normal(0, 0.7 * samples.std(), len(samples))) / 2


@pytest.mark.parametrize("voice", ["alice", "bob", "carol"])
def test_five_seconds_enroll_and_tell_the_speaker_from_others(engine, voice):
    voiceprint = engine.enroll(speech(voice, "enroll")[: 5 * RATE], RATE)
    for caller in ("alice", "bob", "carol"):
        call = engine.verify(voiceprint)
        result = played(call, speech(caller))[1]
        assert result.llr > call.boundaries[1] - 1 if caller == voice else result.verdict == "reject"


@pytest.mark.parametrize(
    ("spoil", "code"),
    [
        (lambda x: x[: 2 * RATE], "too_short"),
        (lambda x: x[:0], "too_short"),
        (lambda x: silence(9), "too_short"),
        (lambda x: np.clip(x / x.std(), -1, 1) / 2, "clipped"),
        (noisy, "too_noisy"),
        (lambda x: np.r_[x, speech("bob")], "several_voices"),
        (
            lambda x: np.r_[x[:24000], speech("alice")[:24000], x[24000:48000], speech("alice")[24000:48000]],
            "several_voices",
        ),
    ],
)
def test_a_refusal_names_its_cause(engine, spoil, code):
    with pytest.raises(streamer.EnrollmentError, match="ecord") as refusal:
        engine.enroll(spoil(speech("carol", "enroll")), RATE)
    assert refusal.value.code == code


def test_music_that_slips_past_the_detector_is_not_enrolled(engine):
    # Of 500 synthetic tunes, this wah-wah bass is the most like speech.
    tune = np.tile(at_level(music(4 * RATE, np.random.default_rng(442)), -26), 4)
    assert engine.speech_seconds(tune, RATE) > 5
    with pytest.raises(streamer.EnrollmentError, match="more like music") as refusal:
        engine.enroll(tune, RATE)
    assert refusal.value.code == "too_noisy"


def test_only_the_same_voice_can_be_added(engine):
    first = enrolled(engine, speech("alice", "enroll"))
    both = enrolled(engine, speech("alice"), first.speech)
    assert len(both.speech) > len(first.speech)
    assert np.array_equal(both.speech[: len(first.speech)], first.speech)
    with pytest.raises(streamer.EnrollmentError, match="not sound like the voice"):
        enrolled(engine, speech("carol"), first.speech)


def test_kept_speech_gives_the_same_voiceprint_and_serves_another_model(engine):
    kept = enrolled(engine, np.r_[silence(5), speech("bob", "enroll")])
    assert len(kept.speech) < len(speech("bob", "enroll"))
    assert engine.voiceprint(kept.speech).to_bytes() == kept.voiceprint.to_bytes()
    other = streamer.Engine(embedder=None)
    assert played(other.verify(other.voiceprint(kept.speech)), speech("bob"))[1].verdict == "accept"


def test_a_long_enrollment_keeps_its_two_ends(engine):
    long, short = (enrolled(engine, np.tile(speech("bob"), times)).speech for times in (15, 1))
    assert len(long) == 60 * RATE
    assert np.array_equal(long[: 4 * RATE], short[: 4 * RATE])


def test_lookalikes_are_named(engine, voiceprints):
    assert engine.lookalikes(enrolled(engine, speech("carol")).speech, voiceprints) == ["carol"]


def test_embeddings_of_one_voice_are_nearest(engine):
    known, heard = (
        np.array([engine.embed(speech(v, use), RATE) for v in ("alice", "bob", "carol")]) for use in ("enroll", "call")
    )
    assert (heard @ known.T).argmax(axis=1).tolist() == [0, 1, 2]
    with pytest.raises(streamer.AudioError, match="no speech"):
        engine.embed(silence(2), RATE)


def test_a_short_piece_joins_a_speakers_recordings_if_it_is_their_voice(engine):
    first = enrolled(engine, speech("alice", "enroll")).recording
    added = enrolled(engine, speech("alice")[: 2 * RATE], [first])
    assert len(added.recording.speech) < 2 * RATE
    assert added.voiceprint.to_bytes() == engine.voiceprint([first, added.recording]).to_bytes()
    with pytest.raises(streamer.EnrollmentError, match="not sound like the voice"):
        enrolled(engine, speech("bob"), [first, enrolled(engine, speech("bob", "enroll")).recording])


def test_a_call_that_keeps_its_speech_can_enroll_it_unless_the_voice_changed(engine):
    one, two, plain = engine.listen(keep_speech=True), engine.listen(keep_speech=True), engine.listen()
    played(one, np.tile(speech("bob"), 5))
    kept = one.enrollment().finish()
    assert len(kept.speech) == 20 * RATE
    assert played(engine.verify(kept.voiceprint), speech("bob", "enroll"))[1].verdict == "accept"
    two.feed(np.r_[speech("bob"), speech("carol")])
    with pytest.raises(streamer.EnrollmentError, match="voice changed"):
        two.enrollment()
    with pytest.raises(streamer.StreamerError, match="keep_speech"):
        plain.enrollment()
