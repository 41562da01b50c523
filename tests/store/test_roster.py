"""The store together with the engine."""

import numpy as np
import pytest

import streamer
from streamer.store import Draft, cohort
from streamer.store.enrolling import Lookalikes, PendingEnrollment
from streamer.store.roster import Roster
from tests.parts import CLIP_RATE, clip
from tests.store.people import fails_with, sql


@pytest.fixture(scope="module")
def enrolled(engine):
    def enroll(voice):
        enrollment = engine.enrollment()
        enrollment.feed(clip(voice, "enroll"), sample_rate=CLIP_RATE)
        return enrollment.finish()

    return {voice: enroll(voice) for voice in ("alice", "bob", "carol")}


@pytest.fixture
def put(store, engine, enrolled):
    def put(name, voice=None, **fields):
        one = enrolled[voice or name]
        cache = {engine.fingerprint: one.voiceprint.to_bytes()}
        store.speakers.save(
            Draft(name, one.speech.tobytes(), **fields), mode="replace", voiceprints=cache, actor="test"
        )

    return put


def test_groups_are_prepared_once_and_follow_another_workers_changes(store, other_worker, engine, put):
    roster = Roster(other_worker, engine)
    with fails_with("empty_group"):
        roster.group()
    with fails_with("unknown_group"):
        roster.group("home")
    put("alice", groups=["home"])
    put("bob")
    home = roster.group("home")
    put("carol")
    assert roster.group("home") is home
    put("alice", "carol")
    assert roster.group("home") is not home
    store.groups.add("home", ["bob"], actor="test")
    store.groups.remove("home", ["alice"], actor="test")
    assert list(roster.group("home").names) == ["bob"]
    store.speakers.delete("bob", actor="test")
    with fails_with("empty_group"):
        roster.group("home")
    with fails_with("unknown_speaker"):
        roster.voiceprint("bob")


def test_identification_never_searches_a_watch_list(store, engine, put):
    roster = Roster(store, engine)
    put("alice", groups=["home"])
    put("bob", groups=["fraud", "home"])
    assert list(roster.group().names) == list(roster.group("home").names) == ["alice", "bob"]
    store.groups.add("fraud", [], watchlist=True, actor="test")
    assert list(roster.group().names) == list(roster.group("home").names) == ["alice"]
    assert list(roster.watchlist("fraud").names) == list(roster.watchlist("home").names)[1:] == ["bob"]
    with fails_with("watchlist"):
        roster.group("fraud")
    store.groups.delete("fraud", actor="test")
    assert list(roster.group().names) == ["alice", "bob"]


def test_another_model_makes_its_own_voiceprints_from_the_stored_speech(store, engine, enrolled, put):
    put("alice")
    mixtures = streamer.Engine(embedder=None)
    roster = Roster(store, mixtures)
    assert roster.stale() == ["alice"]
    assert roster.voiceprint("alice").to_bytes() == mixtures.voiceprint(enrolled["alice"].speech).to_bytes()
    assert roster.stale() == Roster(store, engine).stale() == []
    assert roster.rebuild(prune=True) == 0
    assert Roster(store, engine).stale() == ["alice"]


def test_adding_keeps_the_earlier_speech(store, engine, enrolled, put):
    roster = Roster(store, engine)
    with fails_with("unknown_speaker"):
        PendingEnrollment(roster, "alice", mode="add")
    put("alice")
    with fails_with("already_enrolled"):
        PendingEnrollment(roster, "alice")
    pending = PendingEnrollment(roster, "alice", mode="add")
    pending.enrollment.feed(clip("alice", "call"), sample_rate=CLIP_RATE)
    earlier = enrolled["alice"].speech
    assert pending.commit(actor="test").speech_seconds > len(earlier) / 8000 + 5
    assert np.array_equal(roster.speech("alice")[0][: len(earlier)], earlier)


def test_lookalikes_include_watch_lists_and_not_the_speaker(store, engine, put):
    put("alice")
    put("bob", watchlists=["fraud"])
    put("robert", "bob")
    assert Lookalikes(Roster(store, engine)).of("robert") == ["bob"]


def test_several_watch_lists_are_one_group(store, engine, put):
    put("alice", watchlists=["ours"])
    put("bob", watchlists=["ours", "theirs"])
    put("carol", watchlists=["theirs"])
    roster = Roster(store, engine)
    assert roster.watchlist("ours", "theirs").names == ("alice", "bob", "carol")
    with fails_with("unknown_group", "thiers"):
        roster.watchlist("ours", "thiers")


def test_the_cohort_is_a_bounded_sample_that_follows_every_worker(store, other_worker, engine, put, monkeypatch):
    monkeypatch.setattr(cohort, "MAX_COHORT", 4)
    roster = Roster(other_worker, engine)
    assert roster.cohort() is None
    for number in range(7):
        put(str(number), "alice")
    sample = roster.cohort()
    assert len(sample) == 4
    assert Roster(store, engine).cohort().names == sample.names

    store.speakers.delete(next(name for name in "0123456" if name not in sample.names), actor="test")
    assert roster.cohort() is sample

    read, voiceprints = [], other_worker.vault.voiceprints
    monkeypatch.setattr(
        other_worker.vault, "voiceprints", lambda names, model: read.extend(names) or voiceprints(names, model)
    )
    store.opt_outs.add(sample.names[0], actor="test")
    *stayed, new = roster.cohort().names
    assert (stayed, read) == (list(sample.names[1:]), [new])
    put(new, "bob")
    roster.cohort()
    assert read == [new, new]


def test_the_cohort_makes_missing_voiceprints_and_passes_over_a_damaged_one(store, engine, put):
    for name in ("alice", "bob", "carol"):
        put(name)
    sql(store, "DELETE FROM voiceprints WHERE name = 'alice'")
    sql(store, "UPDATE voiceprints SET sealed = ? WHERE name = 'bob'", b"damaged")
    roster = Roster(store, engine)
    assert roster.site_voices.group().names == ("carol",)
    assert set(roster.cohort().names) == {"alice", "carol"}


def test_a_voiceprint_is_made_again_from_every_recording_with_its_wide_band(store, engine):
    roster = Roster(store, engine)
    for mode, samples in (("new", clip("alice", "enroll")), ("add", clip("alice", "call")[: 2 * CLIP_RATE])):
        pending = PendingEnrollment(roster, "alice", mode=mode)
        pending.enrollment.feed(samples, sample_rate=CLIP_RATE)
        pending.commit(actor="test")
    assert [one.wideband for one in store.speakers.recordings("alice")] == [True, True]
    cached = roster.voiceprint("alice").to_bytes()
    sql(store, "DELETE FROM voiceprints")
    assert roster.voiceprint("alice").to_bytes() == cached


def test_a_large_cohort_gathers_enrollments_but_drops_an_erased_voice_at_once(store, engine, put, monkeypatch):
    monkeypatch.setattr(cohort, "_LARGE", 2)
    monkeypatch.setattr(cohort, "_GATHER_SECONDS", 3600)
    roster = Roster(store, engine)
    put("alice")
    put("bob")
    before = roster.cohort()
    put("carol")
    assert roster.cohort() is before
    store.speakers.delete("bob", actor="test")
    assert set(roster.cohort().names) == {"alice", "carol"}
