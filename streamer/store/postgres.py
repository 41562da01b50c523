"""The store on a PostgreSQL server, which workers on many machines share."""

import time
from typing import Any, ClassVar

import psycopg
from psycopg.conninfo import conninfo_to_dict

from streamer.store.database import Access, Database, Transaction
from streamer.store.errors import StoreError

# Without these, a server that has dropped off the network holds a call for minutes. The URL overrides them.
_TIMEOUTS = {"connect_timeout": 3, "tcp_user_timeout": 5000, "keepalives_idle": 10, "keepalives_interval": 2}
_BEGIN = {
    "read": "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY",
    "write": "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL synchronous_commit = off",
    "durable": "BEGIN ISOLATION LEVEL READ COMMITTED",
}
_SCHEMA_LOCK = int.from_bytes(b"streamer")
_SCRUB_PAUSES = (0, 0.05, 0.2, 0.5)


class PostgresDatabase(Database):
    marker = "%s"
    dialect: ClassVar = {
        "name": 'TEXT COLLATE "C"',
        "blob": "BYTEA",
        "serial": "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY",
        # The planner's statistics hold samples of a column, which would outlive their rows. Stating the type again
        # drops those that it has.
        "never_sample_keys": "ALTER TABLE speaker_keys ALTER sealed TYPE BYTEA, ALTER sealed SET STATISTICS 0",
        "random": "random()",
        "call_id": "(details::json ->> 'call_id')",
        "watchlist_match": "(details::json ->> 'watchlist_match')",
    }
    for_update = " FOR NO KEY UPDATE"
    skip_locked = " FOR UPDATE SKIP LOCKED"
    driver_error = psycopg.Error

    def __init__(self, url: str) -> None:
        try:
            given = conninfo_to_dict(url)
        except psycopg.Error:  # Its message may quote the password.
            raise StoreError("The store's URL is not like postgresql://user@host/database.", code="bad_store") from None
        self._settings: dict[str, Any] = {
            "application_name": "streamer",
            **_TIMEOUTS,
            **given,
            "client_encoding": "utf8",
        }
        port = f":{given['port']}" if "port" in given else ""
        super().__init__(f"postgresql://{given.get('host', '')}{port}/{given.get('dbname', '')}")

    def tables(self, transaction: Transaction) -> set[str]:
        rows = transaction.rows("SELECT tablename FROM pg_tables WHERE schemaname = current_schema()")
        return {name for (name,) in rows}

    def lock_schema(self, transaction: Transaction) -> None:
        transaction.run("SELECT pg_advisory_xact_lock(?)", _SCHEMA_LOCK)

    def scrub(self) -> bool:
        # Speech is unreadable without its speaker's key, so only that small table needs to be written afresh.
        with self._connection(None) as connection:
            connection.execute("SET lock_timeout = '1s'")
            try:
                for pause in _SCRUB_PAUSES:  # A busy server always has some short transaction open.
                    time.sleep(pause)
                    if _rewrite_keys(connection):
                        return True
            except psycopg.errors.LockNotAvailable:
                pass
            finally:
                connection.execute("SET lock_timeout = '5s'")
        return False

    def _connect(self) -> psycopg.Connection[Any]:
        connection = psycopg.connect(autocommit=True, **self._settings)
        connection.execute("SET lock_timeout = '5s'")
        return connection

    def _begin(self, connection: psycopg.Connection[Any], access: Access) -> None:
        connection.execute(_BEGIN[access], prepare=False)


def _rewrite_keys(connection: psycopg.Connection[Any]) -> bool:
    """VACUUM succeeds even when it copies deleted rows that an older snapshot can see, so count what it copied.

    The index, which is built anew, counts those rows. The table's own count leaves them out.
    """
    state = "SELECT relfilenode, reltuples, (SELECT count(*) FROM speaker_keys) FROM pg_class WHERE oid = %s::regclass"
    ((old_file, _, live_before),) = connection.execute(state, ["speaker_keys_pkey"])
    connection.execute("VACUUM FULL speaker_keys")
    ((new_file, copied, live_after),) = connection.execute(state, ["speaker_keys_pkey"])
    # For a role that does not own the table, VACUUM only warns.
    return bool(new_file != old_file and copied <= min(live_before, live_after))
