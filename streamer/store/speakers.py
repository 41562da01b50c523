"""Saving, finding and erasing speakers."""

import math
import time
from collections.abc import Sequence
from typing import Literal

import msgspec

from streamer.store.audit import write_entry
from streamer.store.database import Database, Record, Transaction
from streamer.store.erasure import note_scrub_due, scrub_or_warn
from streamer.store.errors import ConflictError, speaker_gone, timestamp, unknown_speaker
from streamer.store.groups import is_watchlist, join
from streamer.store.names import MAX_REFERENCE, checked_group, checked_name, folded
from streamer.store.schema import next_revision
from streamer.store.vault import Vault

Mode = Literal["new", "add", "replace"]
SPEECH_BYTES_PER_SECOND = 16000
MAX_PAGE = 1000
_NAMES_IN_A_QUERY = 500
_COLUMNS = "name, speech_seconds, snr_db, consent, enrolled_at, updated_at"


class Speaker(msgspec.Struct, frozen=True):
    """What may be shown of a speaker. `groups` includes the `watchlists`. Times are ISO 8601, in UTC."""

    name: str
    speech_seconds: float
    snr_db: float | None
    consent: str | None
    enrolled_at: str
    updated_at: str
    groups: list[str]
    watchlists: list[str]


class Page(msgspec.Struct, frozen=True):
    speakers: list[Speaker]
    total: int


class Draft(msgspec.Struct, frozen=True):
    """A speaker to be saved. The speech is 16-bit little-endian samples at 8 kHz."""

    name: str
    speech: bytes
    snr_db: float | None = None
    consent: str | None = None
    groups: Sequence[str] = ()
    watchlists: Sequence[str] = ()
    enrolled_at: float | None = None

    def checked(self) -> "Draft":
        return msgspec.structs.replace(
            self,
            name=checked_name(self.name),
            consent=None if self.consent is None else checked_name(self.consent, "A consent reference", MAX_REFERENCE),
            groups=[checked_group(group) for group in self.groups],
            watchlists=[checked_group(group) for group in self.watchlists],
        )


def already_enrolled(name: str) -> ConflictError:
    return ConflictError(f"{name} is enrolled already. Use --add to add speech, or --replace to start again.")


class Speakers:
    def __init__(self, database: Database, vault: Vault) -> None:
        self._database, self._vault = database, vault

    def __contains__(self, name: str) -> bool:
        with self._database.transaction() as transaction:
            return transaction.row("SELECT 1 FROM speakers WHERE name = ?", checked_name(name)) is not None

    def get(self, name: str) -> Speaker:
        with self._database.transaction() as transaction:
            return _get(transaction, checked_name(name))

    def enrollment_revisions(self, names: Sequence[str]) -> dict[str, int]:
        """For those of these checked names that are enrolled, the store's revision that gave each its present voice."""
        found: dict[str, int] = {}
        with self._database.transaction() as transaction:
            for first in range(0, len(names), _NAMES_IN_A_QUERY):
                some = names[first : first + _NAMES_IN_A_QUERY]
                sql = f"SELECT name, enrollment_revision FROM speakers WHERE name IN ({', '.join('?' * len(some))})"
                found.update(transaction.rows(sql, *some))
        return found

    def check_unchanged(self, name: str, since: int) -> None:
        """Raise if the speaker has been deleted or replaced since that revision of the store."""
        if self.enrollment_revisions([name]).get(name, math.inf) > since:
            raise speaker_gone()

    def page(self, *, search: str = "", group: str | None = None, offset: int = 0, limit: int = 100) -> Page:
        """Up to 1,000 speakers in order of name. `search` finds a part of a name, whatever its case and accents."""
        conditions, parameters = ["TRUE"], []
        with self._database.transaction() as transaction:
            if search:
                conditions.append("folded LIKE ? ESCAPE '!'")
                parameters.append("%" + "".join("!" + c if c in "!%_" else c for c in folded(search[:1000])) + "%")
            if group is not None:
                is_watchlist(transaction, group := checked_group(group))
                conditions.append("name IN (SELECT name FROM members WHERE group_name = ?)")
                parameters.append(group)
            chosen = f"FROM speakers WHERE {' AND '.join(conditions)}"
            total = transaction.value(f"SELECT count(*) {chosen}", *parameters)
            rows = transaction.rows(
                f"SELECT {_COLUMNS} {chosen} ORDER BY folded, name LIMIT ? OFFSET ?",
                *(*parameters, max(0, min(limit, MAX_PAGE)), max(0, min(offset, total))),
            )
            return Page(_describe(transaction, rows), total)

    def save(
        self,
        draft: Draft,
        *,
        mode: Mode = "new",
        voiceprints: dict[str, bytes] | None = None,
        extends: int | None = None,
        action: str | None = None,
        scrub: bool = True,
        actor: str,
    ) -> Speaker:
        """Return once the speaker is on the disk. Groups are only ever added to.

        For `add`, the draft holds the merged speech, and `extends` is the revision of the speech that went into it.
        Whoever replaces many speakers may pass `scrub=False`, and scrub the store once at the end.
        """
        draft, now = draft.checked(), time.time()
        name, seconds = draft.name, len(draft.speech) / SPEECH_BYTES_PER_SECOND
        with self._database.transaction("durable") as transaction:
            revision = next_revision(transaction)
            earlier = transaction.row(
                "SELECT speech_revision, consent, enrolled_at, enrollment_revision FROM speakers WHERE name = ?", name
            )
            if mode == "new" and earlier:
                raise already_enrolled(name)
            consent, since, enrollment = draft.consent, draft.enrolled_at or now, revision
            if mode == "add":
                if not earlier or earlier[0] != extends:
                    raise ConflictError(
                        f"{name} was changed or deleted meanwhile. Try again.", code="changed_meanwhile"
                    )
                consent, since, enrollment = consent or earlier[1], earlier[2], earlier[3]
            elif earlier:
                note_scrub_due(transaction)
            columns = ("folded", *_COLUMNS.split(", ")[1:], "speech_revision", "revision", "enrollment_revision")
            transaction.run(
                f"INSERT INTO speakers (name, {', '.join(columns)}) VALUES (?{', ?' * len(columns)}) "
                f"ON CONFLICT (name) DO UPDATE SET {', '.join(f'{column} = excluded.{column}' for column in columns)}",
                *(name, folded(name), seconds, draft.snr_db, consent, since, now, revision, revision, enrollment),
            )
            self._vault.put(transaction, name, draft.speech, voiceprints or {})
            groups = sorted({*draft.groups, *draft.watchlists})
            for group in groups:
                join(transaction, revision, group, [name], watchlist=group in draft.watchlists)
            action = action or (mode if earlier else "enroll")
            write_entry(transaction, action, name, actor, speech_seconds=seconds, consent=draft.consent, groups=groups)
            speaker = _get(transaction, name)
        if earlier and mode == "replace" and scrub:
            scrub_or_warn(self._database)
        return speaker

    def delete(self, *names: str, actor: str) -> bool:
        """Erase the speakers' speech, voiceprints, memberships and attempts, or nothing if one of them is unknown.

        False means that they are deleted, but that the database's files still hold their rows: see `Store.scrub`.
        """
        with self._database.transaction("durable") as transaction:
            next_revision(transaction)
            note_scrub_due(transaction)
            for name in dict.fromkeys(map(checked_name, names)):
                if not transaction.run("DELETE FROM speakers WHERE name = ?", name):
                    raise unknown_speaker(name)
                write_entry(transaction, "delete", name, actor)
        return scrub_or_warn(self._database)


def _get(transaction: Transaction, name: str) -> Speaker:
    rows = transaction.rows(f"SELECT {_COLUMNS} FROM speakers WHERE name = ?", name)
    if not rows:
        raise unknown_speaker(name)
    return _describe(transaction, rows)[0]


def _describe(transaction: Transaction, rows: list[Record]) -> list[Speaker]:
    speakers = {
        name: Speaker(name, seconds, snr_db, consent, timestamp(enrolled_at), timestamp(updated_at), [], [])
        for name, seconds, snr_db, consent, enrolled_at, updated_at in rows
    }
    if speakers:
        for name, group, watchlist in transaction.rows(
            "SELECT name, group_name, watchlist FROM members JOIN speaker_groups USING (group_name) "
            f"WHERE name IN ({', '.join('?' * len(speakers))}) ORDER BY group_name",
            *speakers,
        ):
            speakers[name].groups.append(group)
            if watchlist:
                speakers[name].watchlists.append(group)
    return list(speakers.values())
