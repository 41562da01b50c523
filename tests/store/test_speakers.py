from concurrent.futures import ThreadPoolExecutor

import pytest

from streamer.store import ConflictError, Draft, GroupInfo
from tests.store.people import fails_with, names, save, speech_for, sql, stored_speech


def test_a_saved_speaker_is_there_for_every_worker(store, other_worker):
    before = other_worker.revision()
    saved = save(store, "alice", snr_db=31.5, consent="form 7", groups=["home"])
    assert (saved.speech_seconds, saved.snr_db, saved.consent, saved.groups) == (1.0, 31.5, "form 7", ["home"])
    assert other_worker.speakers.get("alice") == saved
    assert stored_speech(other_worker, "alice") == speech_for("alice")
    assert other_worker.vault.voiceprints(["alice"], "model") == {"alice": b"voiceprint of alice"}
    assert other_worker.vault.voiceprints(["alice"], "another model") == {}
    assert other_worker.revision() > before


def test_a_name_is_overwritten_only_on_request(store):
    save(store, "alice", consent="form 7", groups=["home"])
    with fails_with("already_enrolled", "--add.*--replace"):
        store.speakers.save(Draft("alice", b"other speech"), actor="test")
    assert stored_speech(store, "alice") == speech_for("alice")
    replaced = store.speakers.save(Draft("alice", b"other speech"), mode="replace", actor="test")
    assert (replaced.consent, replaced.groups) == (None, ["home"])
    assert stored_speech(store, "alice") == b"other speech"
    assert store.vault.voiceprints(["alice"], "model") == {}


def test_of_two_additions_to_the_same_speech_the_second_is_refused(store):
    save(store, "alice", consent="form 7")
    revision = store.revision()
    assert store.speakers.save(Draft("alice", b"11"), mode="add", extends=revision, actor="test").consent == "form 7"
    with fails_with("changed_meanwhile"):
        store.speakers.save(Draft("alice", b"22"), mode="add", extends=revision, actor="test")
    assert stored_speech(store, "alice") == speech_for("alice") + b"11"


def test_one_of_many_workers_gets_a_new_name(store, other_worker):
    def attempt(worker):
        try:
            return save(worker, "alice")
        except ConflictError:
            return None

    with ThreadPoolExecutor(8) as pool:
        assert sum(map(bool, pool.map(attempt, [store, other_worker] * 4))) == 1


def test_a_voiceprint_of_replaced_speech_is_not_cached(store):
    save(store, "alice")
    revision = store.revision()
    store.speakers.save(Draft("alice", b"other speech"), mode="replace", actor="test")
    store.vault.cache("alice", revision, "slow model", b"of the old speech")
    assert store.vault.voiceprints(["alice"], "slow model") == {}


@pytest.mark.parametrize("name", ["", " alice", "a\nb", "a\0b", "a\x1b[2J", "a\u202eb", "\udc80", "x" * 129])
def test_unsafe_names_are_refused(name):
    with fails_with("bad_name"):
        Draft(name, b"").checked()


def test_names_stay_text_and_are_found_by_any_part(store):
    odd = ["'; DROP TABLE speakers; --", "100%", "a_b", "axb", "Bob?", "José", "李雷"]
    for name in reversed(odd):
        save(store, name)
    assert names(store) == odd
    assert store.speakers.get("Jose\u0301").name == "José"
    for search, found in {"%": "100%", "_": "a_b", "?": "Bob?", "JOSE": "José", "雷": "李雷", "bo\0b": "Bob?"}.items():
        assert names(store, search=search) == [found]
    page = store.speakers.page(offset=2, limit=3)
    assert ([speaker.name for speaker in page.speakers], page.total) == (odd[2:5], 7)
    assert names(store, offset=10**30) == []


def test_groups_and_watch_lists(store):
    for name in ("alice", "bob", "mallory"):
        save(store, name)
    store.groups.add("home", ["alice", "bob"], actor="test")
    store.groups.add("fraud", [], watchlist=True, actor="test")
    store.groups.add("fraud", ["mallory"], actor="test")
    store.groups.remove("home", ["bob"], actor="test")
    with fails_with("unknown_speaker"):
        store.groups.add("home", ["mallory", "nobody"], actor="test")
    assert store.groups.all() == [GroupInfo("fraud", True, 1), GroupInfo("home", False, 1)]
    assert names(store, group="home") == ["alice"]
    assert store.speakers.get("mallory").watchlists == ["fraud"]
    store.groups.delete("home", actor="test")
    assert store.speakers.get("alice").groups == []
    with fails_with("unknown_group"):
        names(store, group="home")


def test_deleting_leaves_only_the_audit_log(store):
    save(store, "alice", groups=["home"])
    store.attempts.begin("alice")
    with fails_with("unknown_speaker", "nobody"):
        store.speakers.delete("alice", "nobody", actor="test")
    assert "alice" in store.speakers
    store.speakers.delete("alice", actor="operator")
    for table in ("speakers", "speaker_keys", "recordings", "voiceprints", "members", "attempts"):
        assert sql(store, f"SELECT * FROM {table}") == []
    log = [(entry.action, entry.actor) for entry in store.audit.entries("alice")]
    assert log == [("delete", "operator"), ("enroll", "test")]


def test_the_audit_log_pages_and_forgets(store):
    for number in range(3):
        store.audit.record("verify", "alice", actor="test", call_id=str(number))
    latest = store.audit.entries(limit=2)
    assert [entry.details for entry in latest] == [{"call_id": "2"}, {"call_id": "1"}]
    (oldest,) = store.audit.entries(before=latest[-1].id)
    sql(store, "UPDATE audit SET at = at - 2 * 86400 WHERE id = ?", oldest.id)
    assert store.audit.prune(1, actor="test") == 1
    assert store.audit.entries("alice") == latest
