"""Speakers whose speech is arbitrary bytes, for tests that need no engine."""

import hashlib

import pytest

from streamer.errors import StreamerError
from streamer.store import Draft


def speech_for(name, size=16000):
    return hashlib.shake_128(name.encode()).digest(size)


def save(store, name, *, mode="new", **fields):
    voiceprints = {"model": b"voiceprint of " + name.encode()}
    return store.speakers.save(
        Draft(name, speech_for(name), **fields), mode=mode, voiceprints=voiceprints, actor="test"
    )


def stored_speech(store, name):
    with store.database.transaction() as transaction:
        return b"".join(recording.speech for recording in store.vault.recordings(transaction, name)[0])


def names(store, **filters):
    return [speaker.name for speaker in store.speakers.page(**filters).speakers]


def sql(store, statement, *parameters):
    with store.database.transaction("durable") as transaction:
        return (transaction.rows if statement.startswith("SELECT") else transaction.run)(statement, *parameters)


def fails_with(code, match=None):
    return pytest.raises(StreamerError, match=match, check=lambda error: error.code == code)
