"""The limit on claims that do not end accepted, shared by every worker.

A claim counts from the moment that it is made, and only its acceptance takes it back. So open calls, early hang-ups and
calls whose worker died all count, with nothing to clean up.
"""

import secrets
import time
from collections.abc import Sequence
from dataclasses import dataclass

from streamer.store.audit import write_entry
from streamer.store.database import Database, Transaction
from streamer.store.errors import LockedError, unknown_speaker
from streamer.store.names import checked_name

MAX_ATTEMPTS = 5
WINDOW_SECONDS = 900.0


@dataclass(frozen=True, slots=True)
class Attempt:
    name: str
    id: str
    window: float


class Attempts:
    def __init__(self, database: Database) -> None:
        self._database = database

    def begin(
        self, name: str, *, limit: int = MAX_ATTEMPTS, window: float = WINDOW_SECONDS, enrolled: bool = True
    ) -> Attempt | None:
        """Count a claim for `window` seconds, or raise LockedError. A limit of 0 counts nothing and gives None.

        A claim on a name that is not `enrolled` counts too, until its time is up or the name is given a voice.
        """
        if not limit:
            return None
        attempt = Attempt(checked_name(name), secrets.token_hex(8), window)
        with self._database.transaction("write") as transaction:
            if not self._lock(transaction, attempt.name) and enrolled:
                raise unknown_speaker(attempt.name)
            now = time.time()
            expiries = _expiries(transaction, attempt.name)
            _refuse_if_locked(attempt.name, expiries, limit)
            if expiries and expiries[-1] <= now:
                transaction.run("DELETE FROM attempts WHERE name = ? AND expires_at <= ?", attempt.name, now)
            transaction.run("INSERT INTO attempts VALUES (?, ?, ?)", attempt.name, attempt.id, now + window)
        return attempt

    def check_unlocked(self, name: str, *, limit: int = MAX_ATTEMPTS) -> None:
        """Raise LockedError if a claim would, but count nothing."""
        with self._database.transaction() as transaction:
            _refuse_if_locked(name, _expiries(transaction, checked_name(name)), limit)

    def end(self, attempt: Attempt | None, *, accepted: bool) -> None:
        """Take an accepted claim back; count any other from now on.

        Earlier failures stay, or each genuine call would hand an impostor a fresh set of tries.
        """
        if attempt is None:
            return
        with self._database.transaction("write") as transaction:
            if accepted:
                transaction.run("DELETE FROM attempts WHERE name = ? AND id = ?", attempt.name, attempt.id)
            else:
                # The row has expired if the call outlasted the window, and the speaker may have been deleted.
                transaction.run(
                    f"INSERT INTO attempts SELECT name, ?, ? FROM speakers WHERE name = ?{self._database.for_update} "
                    "ON CONFLICT (name, id) DO UPDATE SET expires_at = excluded.expires_at",
                    *(attempt.id, time.time() + attempt.window, attempt.name),
                )

    def count(self, name: str) -> int:
        """How many claims count against the name now."""
        with self._database.transaction() as transaction:
            sql = "SELECT count(*) FROM attempts WHERE name = ? AND expires_at > ?"
            return int(transaction.value(sql, checked_name(name), time.time()))

    def expiries(self, names: Sequence[str]) -> dict[str, list[float]]:
        """For each of a page of checked names, when the claims that count against it stop counting, latest first."""
        found: dict[str, list[float]] = {name: [] for name in names}
        if names:
            marks = ", ".join("?" * len(names))
            sql = f"SELECT name, expires_at FROM attempts WHERE expires_at > ? AND name IN ({marks})"
            with self._database.transaction() as transaction:
                for name, expiry in transaction.rows(f"{sql} ORDER BY expires_at DESC", time.time(), *names):
                    found[name].append(expiry)
        return found

    def unlock(self, name: str, *, actor: str) -> None:
        name = checked_name(name)
        with self._database.transaction("durable") as transaction:
            enrolled = self._lock(transaction, name)
            if not (transaction.run("DELETE FROM attempts WHERE name = ?", name) or enrolled):
                raise unknown_speaker(name)
            write_entry(transaction, "unlock", name, actor)

    def prune(self) -> None:
        """Forget the claims that no longer count. A mistyped name may never be claimed again."""
        with self._database.transaction("write") as transaction:
            expired = f"SELECT name, id FROM attempts WHERE expires_at <= ?{self._database.skip_locked}"
            transaction.run(f"DELETE FROM attempts WHERE (name, id) IN ({expired})", time.time())

    def _lock(self, transaction: Transaction, name: str) -> bool:
        """False if there is no such speaker."""
        return transaction.row(f"SELECT 1 FROM speakers WHERE name = ?{self._database.for_update}", name) is not None


def _expiries(transaction: Transaction, name: str) -> list[float]:
    rows = transaction.rows("SELECT expires_at FROM attempts WHERE name = ? ORDER BY expires_at DESC", name)
    return [expiry for (expiry,) in rows]


def locked_until(expiries: list[float], limit: int) -> float | None:
    """`expiries` are those of one name's claims, latest first."""
    return expiries[limit - 1] if 0 < limit <= len(expiries) and expiries[limit - 1] > time.time() else None


def _refuse_if_locked(name: str, expiries: list[float], limit: int) -> None:
    if until := locked_until(expiries, limit):
        raise LockedError(name, until)
