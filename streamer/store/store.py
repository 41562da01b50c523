"""The store as a whole."""

import os
import time
from pathlib import Path
from typing import Self

from streamer.store.attempts import Attempts
from streamer.store.audit import AuditLog
from streamer.store.database import Database
from streamer.store.erasure import scrub, scrub_or_warn
from streamer.store.errors import StoreError
from streamer.store.groups import Groups
from streamer.store.keys import Keyring
from streamer.store.leaving import OptOuts
from streamer.store.names import checked_call_id
from streamer.store.remembered import RememberedCalls
from streamer.store.schema import prepare
from streamer.store.settings import StoreSettings
from streamer.store.speakers import Speakers
from streamer.store.sqlite import SqliteDatabase
from streamer.store.vault import Vault

_PRUNING_SECONDS = 1.0


class Store:
    """Safe to share between threads; each process opens its own. Every method blocks, and may raise StoreError."""

    def __init__(self, database: Database, keyring: Keyring) -> None:
        self.database, self.keyring = database, keyring
        self.vault = Vault(database, keyring)
        self.speakers = Speakers(database, self.vault)
        self.remembered_calls = RememberedCalls(database, self.vault.speaker_key)
        self.groups = Groups(database)
        self.attempts = Attempts(database)
        self.audit = AuditLog(database)
        self.opt_outs = OptOuts(database)
        self.settings = StoreSettings(database)
        self._next_pruning = 0.0

    def revision(self) -> int:
        """A number that grows with every change to speakers or groups. It reads one row, so it suits a health check."""
        with self.database.transaction() as transaction:
            return int(transaction.value("SELECT revision FROM streamer"))

    def take_call(self, call_id: str, *, remember_seconds: float = 86400) -> bool:
        """True for the first worker to offer this id: a broker hands a repeated `start` to another one."""
        now = time.time()
        with self.database.transaction("write") as transaction:
            if now >= self._next_pruning:
                self._next_pruning = now + _PRUNING_SECONDS
                # A bounded bite, so that the first call after a pause does not pay for a whole day.
                expired = f"SELECT id FROM calls WHERE expires_at < ? LIMIT 2000{self.database.skip_locked}"
                transaction.run(f"DELETE FROM calls WHERE id IN ({expired})", now)
            sql = (
                "INSERT INTO calls VALUES (?, ?) ON CONFLICT (id) DO UPDATE SET expires_at = excluded.expires_at "
                "WHERE calls.expires_at < ?"
            )
            return bool(transaction.run(sql, checked_call_id(call_id), now + remember_seconds, now))

    def rotate_key(self, *, newest: bool = False, actor: str) -> None:
        """Move to a new master key, or with `newest` to the last one in the keyring, in one transaction."""
        self.vault.rotate(newest=newest, actor=actor)
        scrub_or_warn(self.database)

    def scrub(self) -> bool:
        """Finish any erasure that a crash or another program's reading held up. False if it is still held up."""
        return scrub(self.database)

    def backup(self, path: Path, *, actor: str) -> None:
        if not isinstance(self.database, SqliteDatabase):
            raise StoreError("Back up a PostgreSQL store with pg_dump.", code="bad_store")
        self.database.backup(path)
        self.audit.record("backup", None, actor=actor)

    def close(self) -> None:
        self.database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def open_store(location: str | Path | None = None, *, key_file: Path | None = None) -> Store:
    """Open or make the store: a SQLite file or a postgresql:// URL; by default STREAMER_STORE, else the user's own."""
    database = _database(str(location or os.environ.get("STREAMER_STORE") or _default_file()))
    keyring = Keyring(key_file)
    try:
        prepare(database, keyring)
    except BaseException:
        database.close()
        raise
    return Store(database, keyring)


def _database(location: str) -> Database:
    if location.startswith(("postgresql://", "postgres://")):
        from streamer.store.postgres import PostgresDatabase

        return PostgresDatabase(location)
    if "://" in location:
        raise StoreError("A store is a file's path or a postgresql:// URL.", code="bad_store")
    return SqliteDatabase(Path(location).expanduser())


def _default_file() -> Path:
    from platformdirs import user_data_path

    return user_data_path("streamer", appauthor=False) / "speakers.db"
