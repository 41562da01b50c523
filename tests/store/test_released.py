"""What release 0.1.0 wrote opens whole. The files are in `released/`, with what that release itself read from them."""

import hashlib
import json
import shutil
import subprocess
from pathlib import Path

import msgspec
import pytest

from streamer.store import open_store
from streamer.store.archive import import_speakers
from streamer.store.enrolling import PendingEnrollment
from streamer.store.roster import Roster
from tests.parts import CLIP_RATE, clip, program
from tests.store.people import fails_with, names

RELEASED = Path(__file__).with_name("released")
EXPECTED = json.loads((RELEASED / "expected.json").read_text("utf-8"))
PASSPHRASE = "Zoë's passphrase for 0.1.0"
ZOE = "Zoë O'Neil/2"  # has bob's voice, and is locked for a century


@pytest.fixture
def expected(location, key_file):
    """Puts the released store at `location`."""
    key_file.parent.mkdir()
    shutil.copy(RELEASED / "store.key", key_file)
    if "://" in location:
        subprocess.run([program("pg_restore"), "--dbname", location, RELEASED / "postgres.dump"], check=True)
        return EXPECTED["postgres"]
    Path(location).parent.mkdir()
    shutil.copy(RELEASED / "speakers.db", location)
    return EXPECTED["sqlite"]


def assert_holds(found, released, *, apart_from=()):
    """A later release may add fields."""
    for now, then in zip(msgspec.to_builtins(found), released, strict=True):
        fields = then.keys() - apart_from
        assert {field: now[field] for field in fields} == {field: then[field] for field in fields}


def assert_voices_are_whole(roster, expected):
    speech = {name: hashlib.sha256(roster.speech(name)[0]).hexdigest() for name in names(roster.store)}
    assert speech == expected["speech_sha256"]
    assert set(roster.group("home").names) == {"alice", ZOE}
    for voice, accepted in (("alice", True), ("carol", False)):
        call = roster.engine.verify(roster.voiceprint("alice"), sample_rate=CLIP_RATE)
        call.feed(clip(voice, "call"))
        assert (call.finish().verdict == "accept") == accepted


def test_a_released_store_holds_all_that_it_held(expected, location, engine):
    open_store(location).close()
    with open_store(location) as store:
        assert_holds(store.speakers.page().speakers, expected["speakers"])
        assert_holds(store.groups.all(), expected["groups"])
        assert_holds(store.audit.entries(before=expected["audit"][0]["id"] + 1), expected["audit"])
        assert {name: store.attempts.count(name) for name in names(store)} == expected["attempts"]
        with fails_with("locked"):
            store.attempts.begin(ZOE)
        assert not store.take_call("call-1")
        assert store.speakers.expire(1, actor="test") == 0
        (first,) = store.speakers.recordings("alice")
        assert first.recorded_at == store.speakers.get("alice").enrolled_at
        assert_voices_are_whole(Roster(store, engine), expected)


def test_a_released_store_can_be_changed(expected, location, engine):
    with open_store(location) as store:
        before = store.speakers.get("alice")
        pending = PendingEnrollment(Roster(store, engine), "alice", mode="add")
        pending.enrollment.feed(clip("alice", "call"), sample_rate=CLIP_RATE)
        after = pending.commit(actor="test")
        assert (after.enrolled_at, after.consent, after.groups) == (before.enrolled_at, "form 7", before.groups)
        assert after.speech_seconds > before.speech_seconds
        store.attempts.unlock(ZOE, actor="test")
        store.speakers.delete("carol", actor="test")
        store.rotate_key(actor="test")
    with open_store(location) as store:
        assert [entry.action for entry in store.audit.entries(limit=4)] == ["rotate_key", "delete", "unlock", "add"]
        assert hashlib.sha256(Roster(store, engine).speech(ZOE)[0]).hexdigest() == expected["speech_sha256"][ZOE]
        assert store.attempts.begin(ZOE)


def test_a_released_export_imports_whole(store, engine):
    expected = EXPECTED["sqlite"]
    assert import_speakers(store, RELEASED / "speakers.export", PASSPHRASE, actor="test", progress=lambda *_: None) == 3
    assert_holds(store.speakers.page().speakers, expected["speakers"], apart_from={"updated_at"})
    assert_holds(store.groups.all(), expected["groups"])
    assert_voices_are_whole(Roster(store, engine), expected)
