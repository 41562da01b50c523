import numpy as np
import pytest

import streamer
from streamer.channel.simulator import random_channel
from streamer.decision.rule import Evidence
from streamer.training.augment import at_speed
from streamer.training.detector.sounds import SOUNDS
from tests.engine.voices import RATE, played, silence, speech


@pytest.mark.parametrize("caller", ["alice", "bob", "carol"])
def test_only_the_speaker_is_accepted_through_a_handset(engine, voiceprints, caller):
    rng = np.random.default_rng(5)
    samples = random_channel(rng, rooms=0, noise=0, wide=0)(speech(caller), rng)
    for name, voiceprint in voiceprints.items():
        updates, result = played(engine.verify(voiceprint, name=name), samples)
        if name == caller:
            assert (result.verdict, result.speaker, result.reason) == ("accept", name, None)
            assert next(update for update in updates if update.verdict == "accept").speech_seconds < 5
        else:
            assert (result.verdict, result.speaker, result.reason) == ("reject", None, "different_speaker")
            assert all(update.verdict != "accept" for update in updates)
    assert (result.model, result.false_accept_rate) == (engine.fingerprint, 0.01)


@pytest.mark.parametrize("speed", [0.82, 1.22])
def test_another_voice_with_the_same_words_and_line_is_not_accepted(engine, speed):
    rng = np.random.default_rng(5)
    line, words = random_channel(rng, rooms=1, noise=0, wide=0), speech("carol", "enroll")
    call = engine.verify(engine.enroll(line(words, rng), RATE))
    updates, result = played(call, line(at_speed(words, speed), rng))
    assert all(event.verdict != "accept" for event in (*updates, result))


def test_a_stranger_is_no_one(engine, voiceprints):
    result = played(engine.identify({name: voiceprints[name] for name in ("alice", "bob")}), speech("carol"))[1]
    assert (result.verdict, result.speaker) == ("reject", None)
    assert result.best_match in ("alice", "bob")


def test_two_names_for_one_voice_are_not_guessed_between(engine, voiceprints):
    result = played(engine.identify({"one": voiceprints["bob"], "two": voiceprints["bob"]}), speech("bob"))[1]
    assert (result.verdict, result.reason, result.speaker) == ("undecided", "inconclusive", None)


def test_the_boundary_rises_with_the_group_and_with_strictness(engine, voiceprints):
    one = engine.verify(voiceprints["bob"]).boundaries[1]
    stricter = engine.verify(voiceprints["bob"], false_accept_rate=0.01 / 3).boundaries[1]
    assert stricter > one + 0.5
    assert engine.identify(voiceprints).boundaries[1] == pytest.approx(stricter)


def test_silence_has_no_score(engine, voiceprints):
    updates, result = played(engine.verify(voiceprints["alice"]), silence(3))
    assert updates == []
    assert (result.verdict, result.reason, result.llr, result.scores, result.seconds) == (
        "undecided",
        "no_speech",
        None,
        {},
        3,
    )


def test_a_short_utterance_is_judged_at_its_end_and_a_syllable_is_not(engine, voiceprints):
    updates, result = played(engine.verify(voiceprints["alice"]), speech("alice")[: int(1.6 * RATE)])
    assert result.speech_seconds < 1.25
    assert [event.verdict for event in (*updates, result)] == ["undecided"] * len(updates) + ["accept"]
    for caller, seconds in (("alice", 0.7), ("bob", 1.6)):
        result = played(engine.verify(voiceprints["alice"]), speech(caller)[: int(seconds * RATE)])[1]
        assert (result.verdict, result.reason) == ("undecided", "too_short")


@pytest.mark.parametrize("kind", SOUNDS)
def test_only_speech_counts(engine, voiceprints, kind):
    sound = (0.05 * SOUNDS[kind](10 * RATE, np.random.default_rng(1))).astype(np.float32)
    assert played(engine.verify(voiceprints["bob"]), sound)[1].reason == "no_speech"
    with pytest.raises(streamer.EnrollmentError):
        engine.enroll(sound, RATE)
    plain, held = (
        played(engine.verify(voiceprints["bob"]), np.r_[speech("bob"), silence(1), x])[1] for x in (silence(10), sound)
    )
    assert held.llr == pytest.approx(plain.llr, abs=0.1)


@pytest.mark.parametrize("intruder", ["bob", "carol"])
def test_a_long_genuine_start_does_not_hide_a_handover(replay_engine, voiceprints, intruder):
    start = np.tile(speech("alice"), 6)
    updates, result = played(
        replay_engine.verify(voiceprints["alice"]), np.r_[start, speech(intruder), speech("alice")]
    )
    change = next(index for index, update in enumerate(updates) if update.reason == "speaker_changed")
    assert updates[change - 1].verdict == "accept"
    assert 0 < updates[change].seconds - len(start) / RATE < 6
    assert {update.verdict for update in updates[change:]} == {"undecided"}
    assert (result.reason, result.speaker) == ("speaker_changed", None)


def test_the_mixtures_alone_notice_a_handover():
    engine = streamer.Engine(embedder=None, allow_replays=True)
    bob, start = engine.enroll(speech("bob", "enroll"), RATE), np.tile(speech("bob"), 6)
    assert played(engine.verify(bob), start)[1].verdict == "accept"
    assert played(engine.verify(bob), np.r_[start, speech("carol")[: 6 * RATE]])[1].reason == "speaker_changed"


def test_a_reject_is_final(engine, voiceprints):
    result = played(engine.verify(voiceprints["alice"]), np.r_[speech("bob"), np.tile(speech("alice"), 8)])[1]
    assert result.llr > 0
    assert result.verdict == "reject"


def test_speech_before_a_late_claim_counts(engine, voiceprints):
    call = engine.listen()
    before = call.feed(speech("carol"))
    assert {(update.verdict, update.reason, update.llr) for update in before} == {("undecided", "no_claim", None)}
    assert call.claim(voiceprints["carol"])[0].verdict == "accept"
    with pytest.raises(streamer.StreamerError, match="already has its claim"):
        call.claim(voiceprints["bob"])
    assert call.finish().llr == pytest.approx(
        played(engine.verify(voiceprints["carol"]), speech("carol"))[1].llr, abs=1e-3
    )


def test_a_handover_before_a_late_claim_bars_an_accept(replay_engine, voiceprints):
    call = replay_engine.listen()
    call.feed(np.r_[np.tile(speech("bob"), 12), speech("carol")[: 5 * RATE]])
    (update,) = call.claim(voiceprints["bob"])
    assert update.llr > call.boundaries[1]
    assert {(event.verdict, event.reason) for event in (update, call.finish())} == {("undecided", "speaker_changed")}


def test_an_accept_is_withdrawn_when_the_ratio_wears_away(engine):
    decision = engine.listen().state.decision
    verdicts = []
    for seconds, llr in enumerate([8, 12, 9, 6, 5, 12], 2):
        decision.weigh(Evidence(seconds, "alice", llr, np.inf, -np.inf), final=False)
        verdicts.append(decision.reason or decision.verdict)
    assert verdicts == ["accept"] * 4 + ["speaker_changed"] * 2


def test_a_watch_list_hit_bars_an_accept(engine, voiceprints):
    updates, result = played(engine.verify(voiceprints["bob"], watchlist=voiceprints), speech("bob"))
    assert all(update.verdict != "accept" for update in updates)
    assert (result.reason, result.watchlist_match) == ("watchlisted", "bob")
    clear = played(engine.verify(voiceprints["bob"], watchlist={"alice": voiceprints["alice"]}), speech("bob"))[1]
    assert (clear.verdict, clear.watchlist_match) == ("accept", None)


def test_an_interrupted_call_is_not_accepted(engine, voiceprints):
    call = engine.verify(voiceprints["bob"])
    assert call.feed(speech("bob"))[-1].verdict == "accept"
    result = call.finish(interrupted=True)
    assert (result.verdict, result.reason, result.speaker) == ("undecided", "interrupted", None)


def test_a_failure_in_the_step_withdraws_the_accept(engine, voiceprints, monkeypatch):
    call = engine.verify(voiceprints["bob"])
    assert call.feed(speech("bob"))[-1].verdict == "accept"
    with monkeypatch.context() as patch:
        patch.setattr(call.model.analyzer, "read", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            call.feed(speech("bob"))
    assert call.finish().verdict == "undecided"
