"""Who was enrolled, deleted and verified, when and by whom. It holds no audio and no voiceprints."""

import time
from typing import TYPE_CHECKING

import msgspec

from streamer.store.database import Database, Transaction
from streamer.store.erasure import note_scrub_due, scrub_or_warn
from streamer.store.errors import timestamp
from streamer.store.names import checked_name

if TYPE_CHECKING:
    from streamer.engine.events import Result

Detail = str | float | bool | list[str] | None


class AuditEntry(msgspec.Struct, frozen=True):
    id: int
    at: str
    action: str
    name: str | None
    actor: str
    details: dict[str, Detail]


def write_entry(transaction: Transaction, action: str, name: str | None, actor: str, **details: Detail) -> None:
    """Log within the transaction that makes the change, so that neither exists without the other."""
    given = {key: value for key, value in details.items() if value is not None}
    transaction.run(
        "INSERT INTO audit (at, action, name, actor, details) VALUES (?, ?, ?, ?, ?)",
        *(time.time(), action, name, actor, msgspec.json.encode(given).decode()),
    )


class AuditLog:
    """Changes to the store log themselves. Whoever runs a call records its end."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def record(self, action: str, name: str | None, *, actor: str, **details: Detail) -> None:
        with self._database.transaction("write") as transaction:
            write_entry(transaction, action, name and checked_name(name), actor, **details)

    def record_result(self, result: "Result", *, claim: str | None, actor: str, **details: Detail) -> None:
        """Log a `verify` of the claimed name, or without a claim an `identify` of whoever was accepted."""
        self.record(
            "verify" if claim else "identify",
            claim or result.speaker,
            actor=actor,
            verdict=result.verdict,
            reason=result.reason,
            llr=None if result.llr is None else round(result.llr, 3),
            watchlist_match=result.watchlist_match,
            false_accept_rate=result.false_accept_rate,
            model=result.model,
            **details,
        )

    def entries(self, name: str | None = None, *, limit: int = 100, before: int | None = None) -> list[AuditEntry]:
        """The latest entries, newest first. For the next page, pass the last one's id as `before`."""
        condition, parameters = ("name = ? AND ", [checked_name(name)]) if name is not None else ("", [])
        with self._database.transaction() as transaction:
            rows = transaction.rows(
                f"SELECT id, at, action, name, actor, details FROM audit WHERE {condition}id < ? "
                "ORDER BY id DESC LIMIT ?",
                *(*parameters, 2**62 if before is None else before, limit),
            )
        return [
            AuditEntry(number, timestamp(at), action, who, actor, msgspec.json.decode(details))
            for number, at, action, who, actor, details in rows
        ]

    def prune(self, keep_days: float, *, actor: str) -> int:
        """Forget older entries, and return how many they were."""
        with self._database.transaction("durable") as transaction:
            note_scrub_due(transaction)
            count = transaction.run("DELETE FROM audit WHERE at < ?", time.time() - keep_days * 86400)
            write_entry(transaction, "prune_audit", None, actor, entries=count)
        scrub_or_warn(self._database)
        return count
