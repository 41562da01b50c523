"""The fingerprints of each speaker's latest accepted calls, by which every worker recognizes a replay of one."""

from collections.abc import Callable
from contextlib import suppress
from itertools import accumulate
from typing import NamedTuple

from streamer.store.database import Database, Transaction
from streamer.store.errors import StoreError
from streamer.store.keys import seal, unseal
from streamer.store.names import checked_call_id, checked_name

MAX_CALLS = 20
# Three minutes of speech. Every call that claims the speaker is searched for in all of it.
MAX_BYTES = 49_000
_OF_SPEAKER = "FROM remembered_calls WHERE name = ? ORDER BY ended_at DESC"


class RememberedCall(NamedTuple):
    call_id: str
    ended_at: float
    fingerprint: bytes


class RememberedCalls:
    """They are sealed with the speaker's own key, which `key_of` gives, and go when the speaker does."""

    def __init__(self, database: Database, key_of: Callable[[Transaction, str], bytes]) -> None:
        self._database, self._key_of = database, key_of

    def of(self, name: str) -> list[RememberedCall]:
        """Newest first."""
        with self._database.transaction() as transaction:
            rows = transaction.rows(f"SELECT call_id, ended_at, sealed {_OF_SPEAKER}", name := checked_name(name))
            key = self._key_of(transaction, name) if rows else b""
        return [RememberedCall(call_id, at, unseal(key, sealed, _purpose(name))) for call_id, at, sealed in rows]

    def add(self, name: str, call: RememberedCall, *, since: int) -> None:
        """Forget the oldest to make room. Does nothing if the name lost its voice after the revision `since`."""
        name, call_id = checked_name(name), checked_call_id(call.call_id)
        with self._database.transaction("write") as transaction:
            sql = f"SELECT 1 FROM speakers WHERE name = ? AND enrollment_revision <= ?{self._database.for_update}"
            if transaction.row(sql, name, since) is None:
                return
            sealed = seal(self._key_of(transaction, name), call.fingerprint, _purpose(name))
            sql = "INSERT INTO remembered_calls VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING"
            transaction.run(sql, name, call.ended_at, call_id, sealed)
            rows = transaction.rows(f"SELECT ended_at, length(sealed) {_OF_SPEAKER}", name)
            kept = min(MAX_CALLS, sum(total <= MAX_BYTES for total in accumulate(size for _, size in rows)))
            if kept < len(rows):
                transaction.run("DELETE FROM remembered_calls WHERE name = ? AND ended_at <= ?", name, rows[kept][0])


def move_to_key(transaction: Transaction, name: str, old_key: Callable[[], bytes], key: bytes) -> None:
    """For a speaker who gets a new key. What is damaged is dropped, or the speaker could never be replaced."""
    rows, moved = transaction.rows(f"SELECT ended_at, call_id, sealed {_OF_SPEAKER}", name), []
    for ended_at, call_id, sealed in rows:
        with suppress(StoreError):
            fingerprint = unseal(old_key(), sealed, _purpose(name))
            moved.append((name, ended_at, call_id, seal(key, fingerprint, _purpose(name))))
    if rows:
        transaction.run("DELETE FROM remembered_calls WHERE name = ?", name)
        transaction.run_many("INSERT INTO remembered_calls VALUES (?, ?, ?, ?)", moved)


def _purpose(name: str) -> str:
    return f"fingerprint of a call from {name}"
