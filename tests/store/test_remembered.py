from streamer.store import Draft
from streamer.store.remembered import MAX_BYTES, MAX_CALLS, RememberedCall
from tests.store.people import save

CALL = RememberedCall("c1", 1e9, b"a fingerprint")


def remember(store, call=CALL):
    store.remembered_calls.add("alice", call, since=store.revision())


def sealed_rows(store):
    with store.database.transaction() as transaction:
        return [bytes(sealed) for (sealed,) in transaction.rows("SELECT sealed FROM remembered_calls")]


def test_a_call_is_kept_once_encrypted_and_for_every_worker(store, other_worker):
    save(store, "alice")
    save(store, "bob")
    remember(store)
    remember(store)
    assert (other_worker.remembered_calls.of("alice"), other_worker.remembered_calls.of("bob")) == ([CALL], [])
    assert [CALL.fingerprint in sealed for sealed in sealed_rows(store)] == [False]


def test_the_oldest_calls_make_room(store):
    save(store, "alice")
    for number in range(MAX_CALLS + 2):
        remember(store, RememberedCall("reused", number, b"short"))
    assert [call.ended_at for call in store.remembered_calls.of("alice")] == list(range(MAX_CALLS + 1, 1, -1))
    for number in range(100, 105):
        remember(store, RememberedCall("long", number, bytes(MAX_BYTES * 3 // 10)))
    assert [call.ended_at for call in store.remembered_calls.of("alice")] == [104, 103, 102]


def test_calls_outlast_new_speech_and_new_keys(store):
    save(store, "alice")
    remember(store)
    store.speakers.save(Draft("alice", bytes(16000)), mode="add", extends=store.revision(), actor="test")
    store.rotate_key(actor="test")
    store.speakers.save(Draft("alice", bytes(16000)), mode="replace", actor="test")
    assert store.remembered_calls.of("alice") == [CALL]


def test_calls_are_erased_with_the_speaker_even_if_they_end_later(store):
    save(store, "alice")
    remember(store)
    before = store.revision()
    store.speakers.delete("alice", actor="test")
    remember(store)
    save(store, "alice")
    store.remembered_calls.add("alice", CALL, since=before)
    assert sealed_rows(store) == []
