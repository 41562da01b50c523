from streamer.store import Draft
from tests.store.people import fails_with, save, speech_for

SECOND = 16000


def add(store, speech, **fields):
    return store.speakers.save(Draft("alice", speech, **fields), mode="add", extends=store.revision(), actor="test")


def numbers(store):
    return [recording.number for recording in store.speakers.recordings("alice")]


def test_each_recording_keeps_its_date_its_call_and_its_wide_band(store):
    save(store, "alice", enrolled_at=1e9)
    assert add(store, bytes(2 * SECOND), wideband=b"wide", call_id="c2").speech_seconds == 3
    first, second = store.speakers.recordings("alice")
    assert (first.recorded_at, first.wideband, first.call_id) == ("2001-09-09T01:46:40Z", False, None)
    assert (second.speech_seconds, second.wideband, second.call_id) == (2, True, "c2")
    assert second.recorded_at > first.recorded_at
    with store.database.transaction() as transaction:
        stored, _ = store.vault.recordings(transaction, "alice")
    assert [(one.speech, one.wideband) for one in stored] == [(speech_for("alice"), None), (bytes(2 * SECOND), b"wide")]


def test_the_first_and_the_latest_recordings_stay(store):
    save(store, "alice")
    for _ in range(11):
        add(store, bytes(SECOND))
    assert numbers(store) == [1, *range(4, 13)]
    for _ in range(4):
        add(store, bytes(25 * SECOND))
    assert numbers(store) == [1, 14, 15, 16]


def test_any_recording_but_the_first_can_be_taken_out(store):
    save(store, "alice")
    add(store, bytes(SECOND))
    add(store, bytes(2 * SECOND))
    store.vault.cache("alice", before := store.revision(), "model", b"of all three")
    for number, code in ((1, "first_recording"), (9, "unknown_recording")):
        with fails_with(code):
            store.speakers.remove_recording("alice", number, actor="test")
    assert store.speakers.remove_recording("alice", 2, actor="test")
    assert (numbers(store), store.speakers.get("alice").speech_seconds) == ([1, 3], 3)
    assert store.vault.voiceprints(["alice"], "model") == {}
    with fails_with("changed_meanwhile"):
        store.speakers.check_unchanged("alice", before)
