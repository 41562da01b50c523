import hashlib

import pytest

from streamer.store import Draft, open_store
from streamer.store.archive import export_speakers, import_speakers
from tests.store.people import fails_with, names, save, speech_for, stored_speech

PASSPHRASE = "a long enough passphrase"
QUIETLY = {"actor": "test", "progress": lambda stage, share: None}


@pytest.fixture(autouse=True)
def cheap_key_derivation(monkeypatch):
    scrypt = hashlib.scrypt
    monkeypatch.setattr(hashlib, "scrypt", lambda secret, **settings: scrypt(secret, **{**settings, "n": 16}))


@pytest.fixture
def exported(tmp_path):
    """From a store with a key of its own."""
    with open_store(tmp_path / "source.db", key_file=tmp_path / "source.key") as source:
        save(source, "alice", consent="form 7", snr_db=20.0, groups=["home"], enrolled_at=1e9)
        save(source, "mallory", watchlists=["fraud"])
        source.groups.add("empty", [], watchlist=True, actor="test")
        assert export_speakers(source, tmp_path / "export", PASSPHRASE, **QUIETLY) == 2
    return tmp_path / "export"


def test_speakers_move_to_a_store_with_another_key_and_out_again(store, exported, tmp_path):
    assert b"alice" not in exported.read_bytes()
    assert import_speakers(store, exported, PASSPHRASE, **QUIETLY) == 2
    export_speakers(store, tmp_path / "again", PASSPHRASE, **QUIETLY)
    with open_store(tmp_path / "last.db") as last:
        import_speakers(last, tmp_path / "again", PASSPHRASE, **QUIETLY)
        alice = last.speakers.get("alice")
        assert (alice.consent, alice.snr_db, alice.enrolled_at) == ("form 7", 20.0, "2001-09-09T01:46:40Z")
        assert stored_speech(last, "alice") == speech_for("alice")
        groups = [(group.name, group.watchlist, group.size) for group in last.groups.all()]
        assert groups == [("empty", True, 0), ("fraud", True, 1), ("home", False, 1)]


def test_enrolled_names_stop_an_import_unless_it_is_told_what_to_do(store, exported):
    save(store, "mallory", consent="mine")
    with fails_with("already_enrolled", "mallory"):
        import_speakers(store, exported, PASSPHRASE, **QUIETLY)
    assert names(store) == ["mallory"]
    assert import_speakers(store, exported, PASSPHRASE, existing="skip", **QUIETLY) == 1
    assert store.speakers.get("mallory").consent == "mine"
    assert import_speakers(store, exported, PASSPHRASE, existing="replace", **QUIETLY) == 2
    assert store.speakers.get("mallory").consent is None


@pytest.mark.parametrize(
    ("spoil", "passphrase", "message"),
    [
        (lambda data: data, "another passphrase", "passphrase does not open"),
        (lambda data: data[:-32], PASSPHRASE, "cut short"),
        (lambda data: data[:30], PASSPHRASE, "cut short"),
        (lambda data: data[:-100] + bytes([data[-100] ^ 1]) + data[-99:], PASSPHRASE, "damaged"),
        (lambda data: b"RIFF" + data, PASSPHRASE, "not written by"),
    ],
)
def test_a_bad_file_imports_nothing(exported, tmp_path, spoil, passphrase, message):
    exported.write_bytes(spoil(exported.read_bytes()))
    with open_store(tmp_path / "target.db") as store:
        with fails_with("bad_export", message):
            import_speakers(store, exported, passphrase, **QUIETLY)
        assert (names(store), store.groups.all()) == ([], [])


def test_every_recording_and_the_time_of_the_last_accept_move_too(store, tmp_path):
    def held(store):
        with store.database.transaction() as transaction:
            return store.vault.recordings(transaction, "alice")[0], transaction.rows("SELECT used_at FROM speakers")

    save(store, "alice", wideband=b"wide", call_id="first")
    more = Draft("alice", b"more", 12.5, wideband=b"wider", call_id="second")
    store.speakers.save(more, mode="add", extends=store.revision(), actor="test")
    export_speakers(store, tmp_path / "export", PASSPHRASE, **QUIETLY)
    with open_store(tmp_path / "target.db") as target:
        import_speakers(target, tmp_path / "export", PASSPHRASE, **QUIETLY)
        assert held(target) == held(store)


def test_an_opt_out_holds_across_export_and_import_both_ways(store, exported, tmp_path):
    store.opt_outs.add("alice", actor="test")
    assert import_speakers(store, exported, PASSPHRASE, existing="replace", **QUIETLY) == 1
    assert names(store) == ["mallory"]
    export_speakers(store, again := tmp_path / "again", PASSPHRASE, **QUIETLY)
    with open_store(tmp_path / "target.db") as target:
        save(target, "alice")
        with fails_with("already_enrolled", "alice"):
            import_speakers(target, again, PASSPHRASE, **QUIETLY)
        import_speakers(target, again, PASSPHRASE, existing="skip", **QUIETLY)
        assert (names(target), target.opt_outs.all()) == (["alice", "mallory"], [])
        import_speakers(target, again, PASSPHRASE, existing="replace", **QUIETLY)
        assert (names(target), target.opt_outs.all()) == (["mallory"], store.opt_outs.all())
