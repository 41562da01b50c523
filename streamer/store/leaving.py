"""How a voice leaves the store: deletion, opting out and expiry."""

import time
from collections.abc import Iterable

import msgspec

from streamer.errors import StreamerError
from streamer.store.audit import forget_name, write_entry
from streamer.store.database import Database, Transaction
from streamer.store.erasure import note_scrub_due, scrub_or_warn
from streamer.store.errors import NotFoundError, opted_out, timestamp, unknown_speaker
from streamer.store.groups import NOT_WATCHED
from streamer.store.names import checked_name
from streamer.store.schema import next_revision

_EXPIRED_AT_ONCE = 500


class OptOut(msgspec.Struct, frozen=True):
    name: str
    opted_out_at: str


def has_opted_out(transaction: Transaction, name: str) -> bool:
    return transaction.row("SELECT 1 FROM opt_outs WHERE name = ?", name) is not None


def no_voice(transaction: Transaction, name: str) -> NotFoundError:
    """Why there is no speaker of this name."""
    return opted_out(name) if has_opted_out(transaction, name) else unknown_speaker(name)


def erase(database: Database, names: Iterable[str], *, forget: bool, actor: str) -> bool:
    with database.transaction("durable") as transaction:
        next_revision(transaction)
        for name in dict.fromkeys(map(checked_name, names)):
            if was_enrolled := _erase_voice(transaction, name):
                write_entry(transaction, "delete", name, actor)
            was_logged = forget and forget_name(database, transaction, name)
            if not (was_enrolled or was_logged):
                raise no_voice(transaction, name)
    return scrub_or_warn(database)


def expire(database: Database, days: float, *, actor: str) -> int:
    if not days > 0:
        raise StreamerError("Voices expire after more than 0 days.", code="bad_request")
    due = f"SELECT name FROM speakers WHERE used_at < ? AND {NOT_WATCHED} LIMIT {_EXPIRED_AT_ONCE}"
    before, count = time.time() - days * 86400, 0
    while True:
        with database.transaction() as transaction:
            if not transaction.rows(due, before):
                break
        with database.transaction("durable") as transaction:
            next_revision(transaction)
            for (name,) in transaction.rows(due + database.for_update, before):
                count += _erase_voice(transaction, name)
                write_entry(transaction, "expire", name, actor, days=days)
    if count:
        scrub_or_warn(database)
    return count


class OptOuts:
    """Names under which no one may be enrolled or verified."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def __contains__(self, name: str) -> bool:
        with self._database.transaction() as transaction:
            return has_opted_out(transaction, checked_name(name))

    def all(self) -> list[OptOut]:
        with self._database.transaction() as transaction:
            rows = transaction.rows("SELECT name, at FROM opt_outs ORDER BY name")
        return [OptOut(name, timestamp(at)) for name, at in rows]

    def add(self, name: str, *, forget: bool = False, at: float | None = None, scrub: bool = True, actor: str) -> bool:
        """Block the name, whether or not it is enrolled, and erase its voice. The rest is as for `Speakers.delete`."""
        name = checked_name(name)
        with self._database.transaction("durable") as transaction:
            next_revision(transaction)
            had_voice = _erase_voice(transaction, name)
            if transaction.run("INSERT INTO opt_outs VALUES (?, ?) ON CONFLICT DO NOTHING", name, at or time.time()):
                write_entry(transaction, "opt_out", name, actor, had_voice=had_voice)
            if forget:
                forget_name(self._database, transaction, name)
        return scrub and scrub_or_warn(self._database)

    def remove(self, name: str, *, actor: str) -> None:
        """The name may be enrolled again."""
        name = checked_name(name)
        with self._database.transaction("durable") as transaction:
            if not transaction.run("DELETE FROM opt_outs WHERE name = ?", name):
                raise NotFoundError(
                    f"{name} has not opted out. `streamer speakers opt-outs` shows who has.", code="not_opted_out"
                )
            write_entry(transaction, "opt_in", name, actor)


def _erase_voice(transaction: Transaction, name: str) -> bool:
    if was_enrolled := bool(transaction.run("DELETE FROM speakers WHERE name = ?", name)):
        note_scrub_due(transaction)
    transaction.run("DELETE FROM attempts WHERE name = ?", name)
    return was_enrolled
