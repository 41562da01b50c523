"""A command that is stopped while it writes a file leaves no part of it."""

import os
import signal
import subprocess
import sys

import pytest

from streamer.store import open_store, sqlite
from streamer.store.private_files import new_file
from tests.store.people import names, save, speech_for, stored_speech

# The command sends itself the signal when it first calls the named function.
STOPPED = """
import hashlib, os, sys
from streamer.cli import main
from streamer.store import sqlite
number, function, nameless, *arguments = sys.argv[1:]
hashlib.scrypt = lambda *_, **__: bytes(32)
if nameless == "False":
    vars(os).pop("O_TMPFILE", None)
setattr(os if function == "fsync" else sqlite, function, lambda *_: os.kill(os.getpid(), int(number)))
sys.exit(main(["speakers", *arguments]))
"""
WRITERS = [("_move", "backup copy"), ("fsync", "export copy"), ("fsync", "rotate-key")]


@pytest.fixture
def run_stopped(tmp_path, monkeypatch):
    """Gives the files that the stopped command left."""
    monkeypatch.setenv("STREAMER_STORE", str(tmp_path / "speakers.db"))
    monkeypatch.setenv("STREAMER_PASSPHRASE", "a long enough passphrase")

    def run(number, function, command, *, nameless):
        before = set(tmp_path.rglob("*"))
        arguments = [str(tmp_path / word) if word == "copy" else word for word in command.split()]
        child = subprocess.run(
            [sys.executable, "-c", STOPPED, str(int(number)), function, str(nameless), *arguments], capture_output=True
        )
        stopped = (-number, b"") if number == signal.SIGKILL else (2, b"error: Interrupted.\n")
        assert (child.returncode, child.stderr.removeprefix(b"Exporting: 100%\n")) == stopped
        assert stored_speech(store, "alice") == speech_for("alice")
        return set(tmp_path.rglob("*")) - before

    with open_store() as store:
        save(store, "alice")
        yield run


@pytest.mark.skipif(not hasattr(os, "O_TMPFILE"), reason="only Linux has files without a name")
@pytest.mark.parametrize(("function", "command"), WRITERS)
def test_sigkill_leaves_nothing(run_stopped, function, command):
    assert run_stopped(signal.SIGKILL, function, command, nameless=True) == set()


@pytest.mark.parametrize(("function", "command"), WRITERS)
def test_sigterm_leaves_nothing_even_where_files_need_names(run_stopped, function, command):
    assert run_stopped(signal.SIGTERM, function, command, nameless=False) == set()


def test_what_sigkill_leaves_there_is_plain_to_see_and_goes_next_time(run_stopped):
    (left,) = run_stopped(signal.SIGKILL, "fsync", "rotate-key", nameless=False)
    assert left.match("store.key.*.partial")
    with open_store() as store:
        store.rotate_key(actor="test")
    assert not left.exists()


@pytest.mark.parametrize("nameless", [True, False])
def test_a_file_that_appears_meanwhile_is_not_overwritten(tmp_path, monkeypatch, nameless):
    if not nameless:
        monkeypatch.delattr(os, "O_TMPFILE", raising=False)
    with pytest.raises(FileExistsError), new_file(tmp_path / "copy"):
        (tmp_path / "copy").write_text("someone else's")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["someone else's"]


def test_a_backup_in_many_steps_is_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite, "_BACKUP_STEP_PAGES", 3)
    monkeypatch.setattr(sqlite, "_MOVE_BYTES", 10_000)
    with open_store(tmp_path / "speakers.db") as store:
        for name in "abc":
            save(store, name)
        store.backup(tmp_path / "copy.db", actor="test")
    with open_store(tmp_path / "copy.db") as copy:
        assert [stored_speech(copy, name) for name in names(copy)] == [speech_for(name) for name in "abc"]
