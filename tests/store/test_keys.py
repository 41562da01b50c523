"""Encryption, erasure and rotation, judged by the bytes in the database's files."""

import base64
import os
import stat
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from streamer.store import open_store
from streamer.store.archive import export_speakers, import_speakers
from streamer.store.keys import Keyring
from tests.store.people import fails_with, save, speech_for, sql, stored_speech


@pytest.fixture
def bytes_on_disk(request, store, location):
    def read():
        if "://" not in location:
            return b"".join(path.read_bytes() for path in Path(location).parent.glob("*.db*") if "shm" not in path.name)
        sql(store, "CHECKPOINT")
        ((folder,),) = sql(store, "SELECT oid FROM pg_database WHERE datname = current_database()")
        files = (request.getfixturevalue("postgres").data / "base" / str(folder)).iterdir()
        return b"".join(path.read_bytes() for path in files)

    return read


def sealed_key(store, name):
    return bytes(sql(store, "SELECT sealed FROM speaker_keys WHERE name = ?", name)[0][0])


def test_no_speech_voiceprint_or_master_key_is_stored_in_the_clear(store, bytes_on_disk, key_file):
    save(store, "alice")
    stored = bytes_on_disk()
    assert b"alice" in stored
    for secret in (speech_for("alice")[:32], b"voiceprint of alice", base64.b64decode(key_file.read_text())):
        assert secret not in stored


def test_deleting_removes_the_speakers_key_from_the_files(store, other_worker, bytes_on_disk):
    save(store, "alice")
    save(store, "bob")
    alices, bobs = sealed_key(other_worker, "alice"), sealed_key(other_worker, "bob")
    assert alices in bytes_on_disk()
    store.speakers.delete("alice", actor="test")
    stored = bytes_on_disk()
    assert alices not in stored
    assert bobs in stored


@pytest.mark.parametrize("by_import", [False, True])
def test_replacing_removes_the_old_key_from_the_files(store, other_worker, bytes_on_disk, tmp_path, by_import):
    save(store, "alice")
    old = sealed_key(other_worker, "alice")
    if by_import:
        options = {"path": tmp_path / "export", "passphrase": "x" * 12, "actor": "test", "progress": lambda *_: None}
        export_speakers(store, **options)
        import_speakers(store, existing="replace", **options)
    else:
        save(store, "alice", mode="replace")
    assert old not in bytes_on_disk()


@pytest.mark.parametrize("change", ["delete", "replace", "rotate"])
def test_an_older_snapshot_holds_an_erasure_up_openly_and_not_for_good(
    store, other_worker, bytes_on_disk, caplog, monkeypatch, change
):
    monkeypatch.setattr("streamer.store.sqlite.SCRUB_SECONDS", 0)
    monkeypatch.setattr(time, "sleep", lambda seconds: None)
    save(store, "alice")
    save(store, "bob")
    alices = sealed_key(store, "alice")
    with other_worker.database.transaction() as reading:
        reading.value("SELECT 1 FROM audit")
        if change == "delete":
            assert not store.speakers.delete("alice", actor="test")
        elif change == "replace":
            save(store, "alice", mode="replace")
        else:
            store.rotate_key(actor="test")
        assert "streamer speakers scrub" in caplog.text
        assert not store.scrub()
    monkeypatch.undo()
    assert alices in bytes_on_disk()
    assert other_worker.scrub()
    assert alices not in bytes_on_disk()


def test_the_planners_statistics_hold_no_speakers_key(postgres):
    with open_store(postgres.new_database()) as store:
        save(store, "alice")
        save(store, "bob")
        sql(store, "ANALYZE speaker_keys")
        assert sql(store, "SELECT attname FROM pg_stats WHERE tablename = 'speaker_keys'") == [("name",)]


def test_stores_that_share_a_key_file_can_rotate_at_once(tmp_path, key_file, monkeypatch):
    def slowly(keyring, read=Keyring._read):
        keys = read(keyring)
        time.sleep(0.05)  # Long enough for every other store to read the same keys, unless it has to wait.
        return keys

    def rotate(path):
        with open_store(path) as store:
            store.rotate_key(actor="test")

    paths = [tmp_path / f"{number}.db" for number in range(3)]
    for path in paths:
        with open_store(path) as store:
            save(store, "alice")
    with monkeypatch.context() as patch, ThreadPoolExecutor(3) as pool:
        patch.setattr(Keyring, "_read", slowly)
        list(pool.map(rotate, paths))
    assert len(key_file.read_text().split()) == 4
    for path in paths:
        with open_store(path) as store:
            assert stored_speech(store, "alice") == speech_for("alice")


def test_a_missing_or_wrong_key_is_an_error_that_changes_nothing(store, location, key_file):
    save(store, "alice")
    right = key_file.read_text()
    key_file.unlink()
    with fails_with("bad_key", "is missing"):
        open_store(location)
    assert not key_file.exists()
    for text, message in (
        (base64.b64encode(os.urandom(32)).decode(), "wrong key"),
        ("", "not hold"),
        ("é", "not hold"),
    ):
        key_file.write_text(text)
        with fails_with("bad_key", message):
            open_store(location)
    key_file.write_text(right)
    with open_store(location) as again:
        assert stored_speech(again, "alice") == speech_for("alice")


def test_one_speakers_rows_cannot_stand_in_for_anothers(store):
    save(store, "alice")
    save(store, "mallory")
    for table in ("speaker_keys", "recordings", "voiceprints"):
        sql(store, f"UPDATE {table} SET sealed = (SELECT sealed FROM {table} WHERE name = 'mallory')")
    with fails_with("bad_store", "altered"):
        store.vault.voiceprints(["alice"], "model")
    with fails_with("bad_store", "altered"):
        stored_speech(store, "alice")


def test_after_rotation_only_the_new_key_opens_the_store(store, other_worker, location, key_file, bytes_on_disk):
    save(store, "alice")
    under_the_old_key = sealed_key(store, "alice")
    store.rotate_key(actor="test")
    assert under_the_old_key not in bytes_on_disk()
    save(other_worker, "bob")
    old, new = key_file.read_text().split()
    key_file.write_text(old)
    with fails_with("bad_key"):
        open_store(location)
    key_file.write_text(new)
    with open_store(location) as again:
        assert [stored_speech(again, name) for name in ("alice", "bob")] == [speech_for("alice"), speech_for("bob")]
        assert again.vault.voiceprints(["alice"], "model") == {"alice": b"voiceprint of alice"}


def test_keys_may_come_from_the_environment(location, key_file, monkeypatch):
    old, new = (base64.b64encode(os.urandom(32)).decode() for _ in range(2))
    monkeypatch.setenv("STREAMER_KEY", old)
    with open_store(location) as store:
        save(store, "alice")
        with fails_with("bad_key", "--newest"):
            store.rotate_key(actor="test")
    monkeypatch.setenv("STREAMER_KEY", f"{old} {new}")
    with open_store(location) as store:
        store.rotate_key(newest=True, actor="test")
    monkeypatch.setenv("STREAMER_KEY", new)
    with open_store(location) as store:
        assert stored_speech(store, "alice") == speech_for("alice")
    assert not key_file.exists()


def test_only_the_owner_can_read_the_files(tmp_path):
    with open_store(tmp_path / "data" / "speakers.db") as store:
        save(store, "alice")
        store.rotate_key(actor="test")
        store.backup(tmp_path / "data" / "copy.db", actor="test")
        modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in tmp_path.rglob("*")}
    files = ("speakers.db", "speakers.db-wal", "speakers.db-shm", "copy.db", "store.key", "store.key.lock")
    assert modes == {"data": 0o700, "keys": 0o700, **dict.fromkeys(files, 0o600)}
