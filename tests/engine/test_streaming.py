"""A score depends on the bundle, the voiceprint and the audio alone."""

from concurrent.futures import ThreadPoolExecutor

import msgspec
import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import streamer
from tests.engine.voices import RATE, played, silence, speech
from tests.parts import clip


def assert_same(updates, expected):
    assert len(updates) == len(expected) > 10
    for update, other in zip(updates, expected, strict=True):
        assert update.scores == pytest.approx(other.scores, abs=1e-3)
        assert update.jensen == pytest.approx(other.jensen, abs=1e-4)
        for field in ("verdict", "reason", "speaker", "seconds", "speech_seconds", "route", "cluster"):
            assert getattr(update, field) == getattr(other, field)


@given(cuts=st.lists(st.integers(0, 6 * RATE), max_size=60), rate=st.sampled_from([8000, 16000, 44100]))
@example(cuts=[2995], rate=44100)
def test_updates_do_not_depend_on_chunking(engine, voiceprints, cuts, rate):
    samples = clip("alice", "call", rate)[: 6 * rate]
    whole, result = played(engine.identify(voiceprints, rate), samples)
    cut, cut_result = played(engine.identify(voiceprints, rate), samples, [cut * rate // RATE for cut in cuts])
    assert_same([*cut, cut_result], [*whole, result])


def test_updates_do_not_depend_on_the_batch(engine, voiceprints):
    rng = np.random.default_rng(0)
    audio = [speech(voice)[rng.integers(RATE) :] for voice in list(voiceprints) * 20]
    calls = [engine.identify(voiceprints) for _ in audio]
    chunks = [np.split(samples, np.sort(rng.integers(len(samples), size=15))) for samples in audio]
    updates = [[] for _ in calls]
    for turn in zip(*chunks, strict=True):
        for heard, new in zip(updates, engine.feed_many(zip(calls, turn, strict=True)), strict=True):
            heard += new
    for call, samples, heard in list(zip(calls, audio, updates, strict=True))[::7]:
        alone, result = played(engine.identify(voiceprints), samples)
        assert_same([*heard, call.finish()], [*alone, result])


def test_a_call_may_stand_twice_in_a_batch(engine, voiceprints):
    call, twin = engine.identify(voiceprints), engine.identify(voiceprints)
    first, second = np.array_split(speech("bob"), 2)
    for batched, alone in zip(
        engine.feed_many([(call, first), (call, second)]), (twin.feed(first), twin.feed(second)), strict=True
    ):
        assert_same(batched, alone)


def test_a_score_does_not_depend_on_who_else_is_enrolled(engine, voiceprints):
    crowd = {f"bob {number}": voiceprints["bob"] for number in range(200)} | voiceprints
    updates, result = played(engine.identify(crowd), speech("alice"))
    alone = played(engine.verify(voiceprints["alice"], name="alice"), speech("alice"))[1]
    assert result.scores["alice"] == pytest.approx(alone.llr, abs=1e-3)
    assert len(result.scores) == 203
    assert len(updates[-1].scores) == 10
    assert list(updates[-1].scores.values()) == sorted(updates[-1].scores.values(), reverse=True)
    assert updates[-1].best_match == "alice"


def test_threads_share_an_engine(engine, voiceprints):
    def llr(voice):
        return played(engine.verify(voiceprints["alice"]), speech(voice), range(0, 80000, 800))[1].llr

    voices = list(voiceprints) * 3
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(llr, voices)) == pytest.approx([llr(voice) for voice in voices], abs=1e-3)


def test_an_update_comes_with_the_packet_that_completes_250_ms_of_speech(engine, voiceprints):
    call, samples, count = engine.verify(voiceprints["alice"]), np.r_[silence(2), speech("alice")], 0
    for end in range(80, len(samples), 80):
        for update in call.feed(samples[end - 80 : end]):
            count += 1
            assert update.speech_seconds == count / 4
            assert update.seconds >= 2 + update.speech_seconds
            assert 0 <= end / RATE - update.seconds < 0.05
    assert count > 20


def test_the_caller_may_reuse_its_buffer(engine, voiceprints):
    call, buffer, samples = engine.verify(voiceprints["alice"]), np.zeros(160, np.float32), speech("alice")[:48000]
    for packet in samples.reshape(-1, 160):
        buffer[:] = packet
        call.feed(buffer)
    assert call.finish().llr == pytest.approx(played(engine.verify(voiceprints["alice"]), samples)[1].llr, abs=1e-3)


@pytest.mark.parametrize(
    "line",
    [lambda x: x * 0.01, lambda x: x / abs(x).max(), lambda x: x / 2 + 0.3, lambda x: (x * 32767).astype(np.int16)],
    ids=["quiet", "loud", "offset", "int16"],
)
def test_level_and_offset_do_not_matter(engine, voiceprints, line):
    plain, changed = (played(engine.verify(voiceprints["bob"]), x)[1] for x in (speech("bob"), line(speech("bob"))))
    assert changed.verdict == "accept"
    assert changed.speech_seconds == pytest.approx(plain.speech_seconds, rel=0.08)
    assert changed.llr == pytest.approx(plain.llr, abs=1)


def test_a_long_call_keeps_only_its_first_features(replay_engine, voiceprints):
    call = replay_engine.verify(voiceprints["carol"])
    call.feed(np.tile(speech("carol"), 8))
    assert sum(map(len, call.state.stats.history.features)) == 3000
    assert call.finish().speech_seconds > 50
    assert call.finish().verdict == "accept"


def test_a_voiceprint_survives_its_bytes(engine, voiceprints):
    again = streamer.Voiceprint.from_bytes(voiceprints["bob"].to_bytes())
    results = [played(engine.verify(voiceprint), speech("bob"))[1] for voiceprint in (voiceprints["bob"], again)]
    assert msgspec.json.encode(results[0]) == msgspec.json.encode(results[1])
