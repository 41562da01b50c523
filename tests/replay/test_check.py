"""The search by itself, on the synthetic voices."""

import numpy as np
import pytest
import soxr

from streamer.audio.features import BLOCK, speech_spectra
from streamer.channel.simulator import random_channel
from streamer.replay.check import FINGERPRINT_SECONDS, ReplayCheck
from streamer.replay.fingerprint import codes_in, fingerprint
from tests.engine.voices import RATE, speech


@pytest.fixture(scope="module")
def spectra_of(engine):
    def without_silence(samples):
        enrollment = engine.enrollment()
        enrollment.feed(samples.astype(np.float32), sample_rate=RATE)
        return speech_spectra(enrollment.finish().speech / np.float32(32768))

    return without_silence


@pytest.fixture(scope="module")
def enrolled(spectra_of):
    return spectra_of(speech("alice", "enroll"))


@pytest.fixture(scope="module")
def fresh(spectra_of):
    return spectra_of(speech("alice"))


def heard(spectra, **recordings):
    check = ReplayCheck()
    check.compare_with({name: fingerprint(each) for name, each in recordings.items()})
    check.add(spectra)
    return check


def sources(spectra, **recordings):
    return {repeat.source for repeat in heard(spectra, **recordings).search()}


def without_some_packets(samples, rng):
    packets = samples[: len(samples) // 160 * 160].reshape(-1, 160)
    return packets[rng.random(len(packets)) > 0.05].ravel()


@pytest.mark.parametrize(
    "altered",
    [
        lambda samples, rng: samples / 30,
        lambda samples, rng: random_channel(rng, rooms=0, noise=0, wide=0)(samples, rng),
        lambda samples, rng: random_channel(rng, rooms=1, noise=0, wide=0)(samples, rng),
        lambda samples, rng: samples + rng.normal(0, samples.std() / 6, len(samples)),
        lambda samples, rng: soxr.resample(samples, 1.04 * RATE, RATE),
        lambda samples, rng: soxr.resample(samples, 0.96 * RATE, RATE),
        without_some_packets,
    ],
    ids=["quiet", "handset", "room", "noise", "faster", "slower", "lost packets"],
)
def test_an_altered_excerpt_is_traced_to_its_recording(spectra_of, enrolled, fresh, altered):
    excerpt = spectra_of(altered(speech("alice", "enroll")[RATE + 37 :], np.random.default_rng(0)))
    assert sources(excerpt[:250], before=fresh[:300], enrolled=enrolled, after=fresh[300:]) == {"enrolled"}


def test_other_speech_of_the_same_voice_is_no_repeat(enrolled, fresh):
    assert not sources(fresh, enrolled=enrolled)


def test_a_repeat_is_placed_within_the_call(enrolled, fresh):
    check = heard(np.concatenate([fresh[:200], enrolled[100:250], fresh[200:]]), enrolled=enrolled)
    (repeat,) = check.search()
    assert (repeat.start, repeat.end) == pytest.approx((200, 350), abs=50)
    assert check.repeated_share == (repeat.end - repeat.start) / (len(fresh) + 150)
    assert not check.search()


def test_one_word_in_common_raises_doubt_until_fresh_speech_follows(enrolled, fresh):
    check = heard(np.concatenate([fresh[:100], enrolled[100:145]]), enrolled=enrolled)
    assert not check.search() and check.doubtful
    check.add(fresh[100:200])
    assert not check.search() and not check.doubtful


def test_a_call_of_half_a_second_is_judged_at_its_end(enrolled, fresh):
    assert not heard(enrolled[100:150], enrolled=enrolled).search()
    assert heard(enrolled[100:150], enrolled=enrolled).search(final=True)
    assert not heard(fresh[100:150], enrolled=enrolled).search(final=True)


@pytest.mark.parametrize("frames", [31, 100, 333])
def test_a_loop_is_found_with_nothing_to_compare_with(fresh, frames):
    assert sources(np.resize(fresh[:frames], (frames + 150, fresh.shape[1]))) == {None}


def test_evidence_adds_up_from_one_search_to_the_next(enrolled):
    check, repeats = heard(enrolled[:0], enrolled=enrolled), []
    for start in range(200, 300, BLOCK):
        check.add(enrolled[start : start + BLOCK])
        repeats.append(check.search())
    assert not repeats[0] and any(repeats)


def test_a_repeat_that_goes_on_is_reported_from_its_start(enrolled, fresh):
    check = heard(np.concatenate([fresh[:100], enrolled[200:320]]), enrolled=enrolled)
    (first,) = check.search()
    check.add(enrolled[320:440])
    (second,) = check.search()
    assert second.start == first.start > 50 and second.end > first.end + 100


def test_recordings_that_come_late_are_compared_with_what_was_heard(enrolled):
    check = heard(enrolled)
    assert not check.search()
    check.compare_with({"late": fingerprint(enrolled)})
    assert {repeat.source for repeat in check.search()} == {"late"}


def test_a_calls_fingerprint_is_that_of_its_speech_however_it_came(fresh):
    check = ReplayCheck()
    for piece in np.split(fresh, [5, 30, 31, 207]):
        check.add(piece)
        check.search()
    apart = np.bitwise_count(codes_in(check.fingerprint()) ^ codes_in(fingerprint(fresh)))
    assert apart.sum() <= 3  # A sum near zero may round either way.


def test_a_fingerprint_holds_no_level_and_is_bounded(fresh):
    assert np.bitwise_count(codes_in(fingerprint(fresh)) ^ codes_in(fingerprint(fresh - 5))).sum() <= 3
    check = ReplayCheck()
    for _ in range(2 * FINGERPRINT_SECONDS * 100 // len(fresh)):
        check.add(fresh)
        check.encode()
    assert len(check.fingerprint()) < 300 * FINGERPRINT_SECONDS


def test_skimming_long_recordings_still_finds_a_replay_that_goes_on(enrolled, fresh):
    check = heard(enrolled[:300], long=np.tile(fresh, (10, 1)), enrolled=enrolled)
    (repeat,) = check.search(skim=True)
    assert repeat.source == "enrolled" and repeat.start >= 130
