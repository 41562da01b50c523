"""The store in one file."""

import os
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import BinaryIO, ClassVar

from streamer.store.database import Access, Database, Transaction
from streamer.store.errors import StoreError
from streamer.store.private_files import create_private, new_file, partial_name

BUSY_SECONDS = 5.0
SCRUB_SECONDS = 1.0  # Every writer waits while a scrub waits for readers.
_BACKUP_STEP_PAGES = 4096
_MOVE_BYTES = 16 << 20


class SqliteDatabase(Database):
    marker = "?"
    dialect: ClassVar = {
        "name": "TEXT",
        "blob": "BLOB",
        "serial": "INTEGER PRIMARY KEY",
        "never_sample_keys": "",
        "random": "abs(random() / 9223372036854775808.0)",
        "call_id": "json_extract(details, '$.call_id')",
        "watchlist_match": "json_extract(details, '$.watchlist_match')",
    }
    for_update = skip_locked = ""  # A writer holds the whole file.
    driver_error = sqlite3.Error

    def __init__(self, path: Path) -> None:
        super().__init__(str(path))
        self._path = path.absolute()
        # SQLite makes a waiting writer sleep and poll. Threads of one process can do better by queueing.
        self._writing = threading.Lock()
        try:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            # SQLite gives its side files the mode of this one. Closing a file drops the locks that the process has on
            # it, so one that exists is left alone.
            if not path.exists():
                os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
        except OSError as error:
            raise StoreError(f"The store at {path} cannot be made: {error.strerror}.") from None

    @contextmanager
    def transaction(self, access: Access = "read") -> Iterator[Transaction]:
        with nullcontext() if access == "read" else self._writing, super().transaction(access) as transaction:
            yield transaction

    def tables(self, transaction: Transaction) -> set[str]:
        return {name for (name,) in transaction.rows("SELECT name FROM sqlite_master WHERE type = 'table'")}

    def lock_schema(self, transaction: Transaction) -> None:
        """The transaction holds the whole file already."""

    def scrub(self) -> bool:
        # secure_delete has zeroed the rows, but only in the write-ahead log, which also holds their old pages.
        with self._writing, self._connection(None) as connection:
            connection.execute(f"PRAGMA busy_timeout = {1000 * SCRUB_SECONDS:.0f}")
            busy, _, _ = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
            connection.execute(f"PRAGMA busy_timeout = {1000 * BUSY_SECONDS:.0f}")
        return not busy

    def backup(self, path: Path) -> None:
        """Copy one consistent state of the store, which may be in use."""
        # SQLite writes only to a file that it opens by name. That name goes at once, so a kill leaves nothing.
        scratch_name = partial_name(path)
        with new_file(path) as file:
            try:
                with create_private(scratch_name) as scratch:
                    with closing(sqlite3.connect(scratch_name)) as copy, closing(self._connect()) as source:
                        copy.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")
                        with suppress(PermissionError):  # Windows keeps the name of an open file.
                            scratch_name.unlink()
                        # One snapshot, copied in steps between which Python can act on a signal.
                        source.executescript("BEGIN; SELECT 1 FROM streamer")
                        source.backup(copy, pages=_BACKUP_STEP_PAGES, progress=lambda *_: None)
                    _move(scratch, file)
            except sqlite3.Error as error:
                raise StoreError(f"The store cannot be copied to {path}: {error}.") from None
            finally:
                scratch_name.unlink(missing_ok=True)

    def _connect(self) -> sqlite3.Connection:
        # mode=rw: a file that has been removed is an error, not the start of an empty store.
        connection = sqlite3.connect(
            f"{self._path.as_uri()}?mode=rw",
            timeout=BUSY_SECONDS,
            isolation_level=None,
            check_same_thread=False,
            uri=True,
        )
        try:
            connection.executescript("PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON; PRAGMA temp_store = MEMORY")
            if not connection.execute("PRAGMA page_count").fetchone()[0]:
                _use_write_ahead_log(connection)
        except sqlite3.Error:
            connection.close()
            raise
        return connection

    def _begin(self, connection: sqlite3.Connection, access: Access) -> None:
        if access == "read":
            connection.execute("BEGIN")
        else:
            connection.execute(f"PRAGMA synchronous = {'FULL' if access == 'durable' else 'NORMAL'}")
            connection.execute("BEGIN IMMEDIATE")


def _move(source: BinaryIO, target: BinaryIO) -> None:
    """From the end, so that the disk never holds the data twice."""
    for start in reversed(range(0, source.seek(0, os.SEEK_END), _MOVE_BYTES)):
        source.seek(start)
        target.seek(start)
        target.write(source.read())
        source.truncate(start)


def _use_write_ahead_log(connection: sqlite3.Connection) -> None:
    """SQLite does not wait for its lock here, and workers that start together all find the file new."""
    deadline = time.monotonic() + BUSY_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL").fetchall()
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
