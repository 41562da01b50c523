"""Transactions over a pool of connections. The SQL in this package is what SQLite and PostgreSQL have in common."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, ClassVar, Literal

from streamer.store.errors import StoreError

# A `write` survives a crash of the process. A `durable` one also survives a power cut, and waits for the disk.
Access = Literal["read", "write", "durable"]
Record = tuple[Any, ...]
MAX_IDLE_CONNECTIONS = 8


class Transaction:
    """Runs statements whose parameters are marked with `?`."""

    def __init__(self, connection: Any, marker: str) -> None:
        self._connection, self._marker = connection, marker

    def run(self, sql: str, *parameters: object) -> int:
        """Return how many rows changed."""
        return int(self._connection.execute(sql.replace("?", self._marker), parameters).rowcount)

    def run_many(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        self._connection.cursor().executemany(sql.replace("?", self._marker), rows)

    def rows(self, sql: str, *parameters: object) -> list[Record]:
        return list(self._connection.execute(sql.replace("?", self._marker), parameters).fetchall())

    def row(self, sql: str, *parameters: object) -> Record | None:
        return next(iter(self.rows(sql, *parameters)), None)

    def value(self, sql: str, *parameters: object) -> Any:
        """The first column of the first row, or None."""
        row = self.row(sql, *parameters)
        return row[0] if row else None


class Database(ABC):
    """Safe to share between threads, but not across a fork."""

    marker: ClassVar[str]
    dialect: ClassVar[dict[str, str]]  # the SQL that differs between the databases
    for_update: ClassVar[str]
    skip_locked: ClassVar[str]
    driver_error: ClassVar[type[Exception]]

    def __init__(self, label: str) -> None:
        self.label = label
        self._idle: deque[Any] = deque()

    @contextmanager
    def transaction(self, access: Access = "read") -> Iterator[Transaction]:
        """Commit if the block ends well, else roll back. Reads see one snapshot."""
        with self._connection(access) as connection:
            try:
                yield Transaction(connection, self.marker)
            except BaseException:
                connection.rollback()
                raise
            connection.commit()

    def close(self) -> None:
        with suppress(IndexError):
            while True:
                self._idle.pop().close()

    @contextmanager
    def _connection(self, access: Access | None) -> Iterator[Any]:
        """Lend a connection on which a transaction has begun, unless `access` is None."""
        connection = None
        try:
            connection = self._begin_on_any(access)
            yield connection
        except self.driver_error as error:
            if connection is not None:
                connection.close()
                connection = None
            raise self._failure(error) from error
        finally:
            if connection is not None and len(self._idle) < MAX_IDLE_CONNECTIONS:
                self._idle.append(connection)
            elif connection is not None:
                connection.close()

    def _begin_on_any(self, access: Access | None) -> Any:
        try:
            connection, pooled = self._idle.pop(), True
        except IndexError:
            connection, pooled = self._connect(), False
        try:
            if access is not None:
                self._begin(connection, access)
        except self.driver_error:
            stale = pooled and getattr(connection, "broken", False)
            connection.close()
            if not stale:
                raise
            # The server has restarted since this connection was last used, so the other idle ones are dead too.
            self.close()
            return self._begin_on_any(access)
        return connection

    def _failure(self, error: Exception) -> StoreError:
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        return StoreError(f"The store at {self.label} cannot be used: {cause}.")

    @abstractmethod
    def _connect(self) -> Any: ...

    @abstractmethod
    def _begin(self, connection: Any, access: Access) -> None: ...

    @abstractmethod
    def tables(self, transaction: Transaction) -> set[str]: ...

    @abstractmethod
    def lock_schema(self, transaction: Transaction) -> None:
        """Make any other process that would migrate wait until this transaction ends."""

    @abstractmethod
    def scrub(self) -> bool:
        """Remove deleted rows from the database's files. Return False if another program's reading prevented it."""
