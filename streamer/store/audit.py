"""Who was enrolled, deleted and verified, when and by whom. It holds no audio and no voiceprints."""

import time
from datetime import UTC, date, datetime, timedelta
from typing import TYPE_CHECKING

import msgspec

from streamer.errors import StreamerError
from streamer.store.database import Database, Transaction
from streamer.store.erasure import note_scrub_due, scrub_or_warn
from streamer.store.errors import timestamp
from streamer.store.names import checked_call_id, checked_name

if TYPE_CHECKING:
    from streamer.engine.events import Result, Update

Detail = str | float | bool | list[str] | None
# Details that would lead back to a person whose name has been forgotten.
_PERSONAL = ("consent", "call_id")


class AuditEntry(msgspec.Struct, frozen=True):
    id: int
    at: str
    action: str
    name: str | None
    actor: str
    details: dict[str, Detail]


def write_entry(transaction: Transaction, action: str, name: str | None, actor: str, **details: Detail) -> None:
    """Log within the transaction that makes the change, so that neither exists without the other."""
    transaction.run(
        "INSERT INTO audit (at, action, name, actor, details) VALUES (?, ?, ?, ?, ?)",
        *(time.time(), action, name, actor, _encoded(details)),
    )


def forget_name(database: Database, transaction: Transaction, name: str) -> bool:
    """Take the name out of every entry. False if none had it."""
    rows = transaction.rows(f"SELECT id, name, details FROM audit WHERE {_about(database)}", name, name)
    changed = []
    for number, subject, details in rows:
        subject, details = _without(name, subject, msgspec.json.decode(details))
        changed.append((subject, _encoded(details), number))
    transaction.run_many("UPDATE audit SET name = ?, details = ? WHERE id = ?", changed)
    note_scrub_due(transaction)
    return bool(rows)


class AuditLog:
    """Changes to the store log themselves. Whoever runs a call records its end.

    An entry is about its `name`, and about the fraudster in its `watchlist_match`.
    """

    def __init__(self, database: Database) -> None:
        self._database = database

    def record(self, action: str, name: str | None, *, actor: str, had_voice: bool = False, **details: Detail) -> None:
        """A name that was forgotten stays out, if it has opted out or if it `had_voice` when the call began."""
        name = name and checked_name(name)
        with self._database.transaction("write") as transaction:
            if details.get("verdict") == "accept":
                transaction.run("UPDATE speakers SET used_at = ? WHERE name = ?", time.time(), name)
            for person, was_enrolled in ((name, had_voice), (details.get("watchlist_match"), True)):
                if isinstance(person, str) and _is_forgotten(transaction, person, was_enrolled=was_enrolled):
                    name, details = _without(person, name, details)
            write_entry(transaction, action, name, actor, **details)

    def record_result(
        self, result: "Result", *, claim: str | None, actor: str, had_voice: bool = True, **details: Detail
    ) -> None:
        """Log a `verify` of the claimed name, or without a claim an `identify` of whoever was accepted or replayed."""
        self.record(
            "verify" if claim else "identify",
            claim or (result.best_match if result.reason == "replayed" else result.speaker),
            actor=actor,
            had_voice=had_voice,
            verdict=result.verdict,
            reason=result.reason,
            llr=_rounded(result.llr),
            watchlist_match=result.watchlist_match,
            watchlist_score=_rounded(result.watchlist_score),
            false_accept_rate=result.false_accept_rate,
            model=result.model,
            **details,
        )

    def record_hit(
        self, state: "Update | Result", *, claim: str | None, actor: str, call_id: str | None = None
    ) -> None:
        self.record(
            "watchlist_hit",
            claim,
            actor=actor,
            watchlist_match=state.watchlist_match,
            watchlist_score=_rounded(state.watchlist_score),
            call_id=call_id,
        )

    def entries(
        self,
        name: str | None = None,
        *,
        action: str | None = None,
        call_id: str | None = None,
        since: str | None = None,
        until: str | None = None,
        limit: int = 100,
        before: int | None = None,
    ) -> list[AuditEntry]:
        """The latest entries that match, newest first. For the next page, pass the last one's id as `before`.

        `since` and `until` are ISO 8601 dates or times, in UTC unless they say otherwise. Both are included.
        """
        conditions: dict[str, object] = {
            _about(self._database): None if name is None else checked_name(name),
            "action = ?": None if action is None else checked_name(action, "An action"),
            f"{self._database.dialect['call_id']} = ?": None if call_id is None else checked_call_id(call_id),
            "at >= ?": None if since is None else _period(since)[0],
            "at < ?": None if until is None else _period(until)[1],
            "id < ?": 2**62 if before is None else max(0, min(before, 2**62)),
        }
        given = {condition: value for condition, value in conditions.items() if value is not None}
        with self._database.transaction() as transaction:
            rows = transaction.rows(
                f"SELECT id, at, action, name, actor, details FROM audit WHERE {' AND '.join(given)} "
                "ORDER BY id DESC LIMIT ?",
                *(value for condition, value in given.items() for _ in range(condition.count("?"))),
                limit,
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


def _rounded(score: float | None) -> float | None:
    return None if score is None else round(score, 3)


def _about(database: Database) -> str:
    return f"(name = ? OR {database.dialect['watchlist_match']} = ?)"


def _encoded(details: dict[str, Detail]) -> str:
    return msgspec.json.encode({key: value for key, value in details.items() if value is not None}).decode()


def _is_forgotten(transaction: Transaction, name: str, *, was_enrolled: bool) -> bool:
    """A deletion or an opt-out that keeps the name leaves an entry with it."""
    tables = ("speakers", "audit", "opt_outs")
    tests = ", ".join(f"EXISTS (SELECT 1 FROM {table} WHERE name = ?)" for table in tables)
    ((is_enrolled, is_logged, has_opted_out),) = transaction.rows(f"SELECT {tests}", *[name] * len(tables))
    return not (is_enrolled or is_logged) and (was_enrolled or bool(has_opted_out))


def _without(name: str, subject: str | None, details: dict[str, Detail]) -> tuple[str | None, dict[str, Detail]]:
    if details.get("watchlist_match") == name:
        details = details | {"watchlist_match": None, "watchlist_match_forgotten": True}
    if subject == name:
        return None, details | dict.fromkeys(_PERSONAL) | {"name_forgotten": True}
    return subject, details


def _period(text: str) -> tuple[float, float]:
    """The start and the end of the day or the second that the text names."""
    try:
        start = datetime.fromisoformat(text := text.strip())
    except ValueError:
        raise StreamerError(
            f"{text[:40]!r} is not a date or a time. Write 2026-03-31, or 2026-03-31T14:05:00Z.", code="bad_request"
        ) from None
    length = timedelta(days=1) if len(text) <= len(date.min.isoformat()) else timedelta(seconds=1)
    seconds = start.replace(tzinfo=start.tzinfo or UTC).timestamp()
    return seconds, seconds + length.total_seconds()
