"""Messages that wait for a webhook's receiver. They outlive their worker, and any other may send them."""

import secrets
import time
from typing import NamedTuple

from streamer.store.database import Database
from streamer.store.keys import Keyring, key_id, seal, unseal


class Delivery(NamedTuple):
    position: int
    message_id: str
    created_at: float
    tries: int
    key_id: str
    sealed: bytes


class Outbox:
    """One queue of the store's. A message is encrypted, since it holds names and the site's metadata."""

    def __init__(self, database: Database, keyring: Keyring, queue: str) -> None:
        self._database, self._keyring, self._queue = database, keyring, queue

    def put(self, call_id: str, body: bytes) -> None:
        message_id, now = f"msg_{secrets.token_hex(12)}", time.time()
        with self._database.transaction("write") as transaction:
            key = self._keyring.find(transaction.value("SELECT key_id FROM streamer"))
            transaction.run(
                "INSERT INTO outbox (queue, call_id, message_id, created_at, due_at, tries, key_id, sealed) "
                "VALUES (?, ?, ?, ?, ?, 0, ?, ?)",
                *(self._queue, call_id, message_id, now, now, key_id(key), seal(key, body, f"webhook {message_id}")),
            )

    def size(self) -> int:
        with self._database.transaction() as transaction:
            return int(transaction.value("SELECT count(*) FROM outbox WHERE queue = ?", self._queue))

    def lease(self, most: int, seconds: float) -> list[Delivery]:
        """Messages that are due, each the oldest of its call. No one else is given them for that many seconds."""
        now = time.time()
        with self._database.transaction("write") as transaction:
            rows = transaction.rows(
                "SELECT id, message_id, created_at, tries, key_id, sealed FROM outbox WHERE queue = ? AND due_at <= ? "
                "AND NOT EXISTS (SELECT 1 FROM outbox older WHERE older.call_id = outbox.call_id "
                "AND older.queue = outbox.queue AND older.id < outbox.id) "
                f"ORDER BY due_at LIMIT ?{self._database.skip_locked}",
                *(self._queue, now, most),
            )
            transaction.run_many("UPDATE outbox SET due_at = ? WHERE id = ?", [(now + seconds, row[0]) for row in rows])
        return [Delivery(*row) for row in rows]

    def body(self, delivery: Delivery) -> bytes:
        return unseal(self._keyring.find(delivery.key_id), delivery.sealed, f"webhook {delivery.message_id}")

    def remove(self, delivery: Delivery) -> None:
        with self._database.transaction("write") as transaction:
            transaction.run("DELETE FROM outbox WHERE id = ? AND message_id = ?", *delivery[:2])

    def postpone(self, delivery: Delivery, seconds: float) -> None:
        with self._database.transaction("write") as transaction:
            sql = "UPDATE outbox SET due_at = ?, tries = tries + 1 WHERE id = ? AND message_id = ?"
            transaction.run(sql, time.time() + seconds, *delivery[:2])
