import numpy as np
import pytest

import streamer
from streamer.channel.simulator import random_channel
from streamer.training.detector.music import music
from tests.engine.voices import RATE, played, speech

ENROLLED, FRESH = speech("alice", "enroll"), speech("alice")


def by_telephone(samples, seed=0):
    rng = np.random.default_rng(seed)
    return random_channel(rng, rooms=0, noise=0, wide=0)(samples, rng)


def assert_refused(updates, result, *, repeats):
    assert "accept" not in {update.verdict for update in updates}
    assert (result.verdict, result.reason, result.speaker) == ("undecided", "replayed", None)
    assert repeats in result.advice and "--allow-replays" in result.advice


def after(engine, voiceprint, earlier_audio):
    """A call that knows an earlier one."""
    earlier, call = engine.verify(voiceprint), engine.verify(voiceprint)
    played(earlier, earlier_audio)
    call.compare_with("claimed", {"Monday's call": earlier.speech_fingerprint()})
    return call


@pytest.mark.parametrize(
    "audio",
    [ENROLLED, by_telephone(ENROLLED[3 * RATE :]), ENROLLED[RATE : 2 * RATE]],
    ids=["whole", "the middle, by telephone", "one second"],
)
def test_the_enrollment_is_never_accepted_as_a_call(engine, replay_engine, voiceprints, audio):
    alice = streamer.Voiceprint.from_bytes(voiceprints["alice"].to_bytes())
    assert played(replay_engine.verify(alice), audio)[1].verdict == "accept"
    assert_refused(*played(engine.verify(alice), audio), repeats="the speech that was enrolled")
    assert_refused(*played(engine.identify(voiceprints), audio), repeats="the speech that was enrolled")


def test_a_late_claim_does_not_hide_a_replay(engine, voiceprints):
    call = engine.listen()
    call.feed(ENROLLED)
    assert_refused(call.claim(voiceprints["alice"]), call.finish(interrupted=True), repeats="enrolled")


def test_a_loop_loses_its_accept_before_the_call_ends(engine, voiceprints):
    updates, result = played(engine.verify(voiceprints["alice"]), np.tile(FRESH[: 4 * RATE], 4))
    assert "accept" in {update.verdict for update in updates}
    assert_refused(updates[len(updates) * 3 // 4 :], result, repeats="a piece of itself")


def test_the_engine_remembers_only_the_calls_that_it_is_given(engine, voiceprints):
    alice = voiceprints["alice"]
    assert [played(engine.verify(alice), FRESH)[1].verdict for _ in range(2)] == ["accept", "accept"]
    assert_refused(*played(after(engine, alice, FRESH), by_telephone(FRESH[RATE:])), repeats="Monday's call")
    assert played(after(engine, alice, FRESH[: 4 * RATE]), FRESH[4 * RATE :])[1].verdict == "accept"


def test_earlier_calls_can_come_after_the_result(engine, voiceprints):
    call = engine.identify(voiceprints)
    assert played(call, FRESH)[1].speaker == "alice"
    assert call.compare_with("bob", {"his": call.speech_fingerprint()}) is None
    assert call.compare_with("alice", {"hers": call.speech_fingerprint()}) == "replayed"
    assert_refused([], call.finish(), repeats="hers")
    with pytest.raises(streamer.StreamerError, match="speech_fingerprint"):
        call.compare_with("alice", {"cut": call.speech_fingerprint()[:-1]})


@pytest.mark.parametrize(
    "shared",
    [speech("bob")[RATE : 5 * RATE // 2], music(4 * RATE, np.random.default_rng(1)) / 20],
    ids=["a prompt", "hold music"],
)
def test_what_every_call_shares_is_no_replay(engine, voiceprints, shared):
    shared = shared.astype(np.float32)
    call = after(engine, voiceprints["alice"], np.r_[shared, FRESH[: 2 * RATE]])
    assert played(call, np.r_[shared, FRESH[2 * RATE :], shared])[1].reason != "replayed"


def test_a_replay_cannot_be_added_to_a_voiceprint(engine, voiceprints):
    call = engine.verify(voiceprints["alice"], keep_speech=True)
    call.feed(np.r_[FRESH, ENROLLED[: 3 * RATE]])
    with pytest.raises(streamer.EnrollmentError, match="repeats") as refusal:
        call.enrollment()
    assert refusal.value.code == "replayed"
    call.feed(ENROLLED[3 * RATE :])
    assert call.finish().reason == "replayed"
