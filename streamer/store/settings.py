"""Choices that are recorded in the store, so that every command and worker on it follows them."""

from streamer.store.audit import write_entry
from streamer.store.database import Database


class StoreSettings:
    def __init__(self, database: Database) -> None:
        self._database = database

    def get(self, key: str) -> str | None:
        with self._database.transaction() as transaction:
            value: str | None = transaction.value("SELECT value FROM settings WHERE key = ?", key)
            return value

    def set(self, key: str, value: str, *, actor: str) -> None:
        with self._database.transaction("durable") as transaction:
            sql = "INSERT INTO settings VALUES (?, ?) ON CONFLICT (key) DO UPDATE SET value = excluded.value"
            transaction.run(sql, key, value)
            write_entry(transaction, "set", None, actor, key=key, value=value)
