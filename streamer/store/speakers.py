"""Saving, finding and erasing speakers."""

import math
import random
import time
from collections.abc import Sequence
from typing import Literal

import msgspec

from streamer.store.audit import write_entry
from streamer.store.database import Database, Record, Transaction
from streamer.store.erasure import note_scrub_due, scrub_or_warn
from streamer.store.errors import ConflictError, NotFoundError, opted_out, speaker_gone, timestamp
from streamer.store.groups import is_watchlist, join
from streamer.store.leaving import erase, expire, has_opted_out, no_voice
from streamer.store.names import MAX_REFERENCE, checked_group, checked_name, folded
from streamer.store.recordings import FIRST, RecordingInfo, StoredRecording, with_room_for_one
from streamer.store.schema import next_revision
from streamer.store.vault import Vault

Mode = Literal["new", "add", "replace"]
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
    """A speaker to be saved, with one recording: see `StoredRecording`. An export also gives the `later` ones."""

    name: str
    speech: bytes
    snr_db: float | None = None
    consent: str | None = None
    groups: Sequence[str] = ()
    watchlists: Sequence[str] = ()
    enrolled_at: float | None = None
    wideband: bytes | None = None
    call_id: str | None = None
    later: Sequence[StoredRecording] = ()
    used_at: float | None = None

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

        For `add`, the draft's recording joins those that `with_room_for_one` keeps, and `extends` is the revision of
        the speech that it was compared with.
        Whoever replaces many speakers may pass `scrub=False`, and scrub the store once at the end.
        """
        draft, now = draft.checked(), time.time()
        name, since = draft.name, draft.enrolled_at or now
        new = StoredRecording(FIRST, since, draft.snr_db, draft.call_id, draft.speech, draft.wideband)
        with self._database.transaction("durable") as transaction:
            revision = next_revision(transaction)
            if has_opted_out(transaction, name):
                raise opted_out(name)
            earlier = transaction.value("SELECT speech_revision FROM speakers WHERE name = ?", name)
            if mode == "new" and earlier is not None:
                raise already_enrolled(name)
            if mode == "add":
                if earlier is None or earlier != extends:
                    raise ConflictError(
                        f"{name} was changed or deleted meanwhile. Try again.", code="changed_meanwhile"
                    )
                stored, _ = self._vault.recordings(transaction, name)
                recordings = [*with_room_for_one(stored), msgspec.structs.replace(new, number=stored[-1].number + 1)]
                sql = "UPDATE speakers SET consent = coalesce(?, consent), used_at = ? WHERE name = ?"
                transaction.run(sql, draft.consent, now, name)
            else:
                recordings = [new, *draft.later]
                _give_new_voice(transaction, draft, since, revision)
                if earlier is None:
                    transaction.run("DELETE FROM attempts WHERE name = ?", name)  # they were not tries at this voice
                else:
                    note_scrub_due(transaction)
            self._put(transaction, name, recordings, voiceprints or {}, revision)
            groups = sorted({*draft.groups, *draft.watchlists})
            for group in groups:
                join(transaction, revision, group, [name], watchlist=group in draft.watchlists)
            write_entry(
                transaction,
                action or ("enroll" if earlier is None else mode),
                name,
                actor,
                speech_seconds=sum(recording.seconds for recording in recordings),
                recording=recordings[-1].number,
                consent=draft.consent,
                groups=groups,
                call_id=None if action else draft.call_id,
            )
            speaker = _get(transaction, name)
        if earlier is not None and mode == "replace" and scrub:
            scrub_or_warn(self._database)
        return speaker

    def recordings(self, name: str) -> list[RecordingInfo]:
        with self._database.transaction() as transaction:
            rows = transaction.rows(
                "SELECT number, recorded_at, speech_seconds, snr_db, has_wideband, call_id FROM recordings "
                "WHERE name = ? ORDER BY number",
                name := checked_name(name),
            )
            if not rows:
                raise no_voice(transaction, name)
        return [
            RecordingInfo(number, timestamp(at), seconds, snr_db, bool(wideband), call_id)
            for number, at, seconds, snr_db, wideband, call_id in rows
        ]

    def remove_recording(self, name: str, number: int, *, actor: str) -> bool:
        """Erase one, as `delete` would. It may have been an impostor's, so the speaker's open calls are void."""
        name = checked_name(name)
        with self._database.transaction("durable") as transaction:
            revision = next_revision(transaction)
            stored, _ = self._vault.recordings(transaction, name)
            if number == FIRST:
                raise ConflictError(
                    "The first recording stays, because every addition must match it. Replace the speaker instead.",
                    code="first_recording",
                )
            if len(kept := [recording for recording in stored if recording.number != number]) == len(stored):
                raise NotFoundError(
                    f"{name} has no recording {number}. `streamer speakers show` lists them.", code="unknown_recording"
                )
            self._put(transaction, name, kept, {}, revision)
            transaction.run("UPDATE speakers SET enrollment_revision = ? WHERE name = ?", revision, name)
            note_scrub_due(transaction)
            write_entry(transaction, "remove_recording", name, actor, recording=number)
        return scrub_or_warn(self._database)

    def delete(self, *names: str, forget: bool = False, actor: str) -> bool:
        """Erase the speakers' speech, voiceprints, memberships and attempts, or nothing if one of them is unknown.

        `forget` takes the names out of the audit log too, and also serves for those who were deleted earlier.
        False means that they are deleted, but that the database's files still hold their rows: see `Store.scrub`.
        """
        return erase(self._database, names, forget=forget, actor=actor)

    def expire(self, days: float, *, actor: str) -> int:
        """Erase and count those who were not accepted, enrolled or added to for so long. Watch lists are spared."""
        return expire(self._database, days, actor=actor)

    def _put(
        self,
        transaction: Transaction,
        name: str,
        recordings: Sequence[StoredRecording],
        voiceprints: dict[str, bytes],
        revision: int,
    ) -> None:
        transaction.run(
            "UPDATE speakers SET speech_seconds = ?, updated_at = ?, speech_revision = ?, revision = ? WHERE name = ?",
            *(sum(recording.seconds for recording in recordings), time.time(), revision, revision, name),
        )
        self._vault.put(transaction, name, recordings, voiceprints)


def _give_new_voice(transaction: Transaction, draft: Draft, since: float, revision: int) -> None:
    """The columns that describe the recordings are left to `Speakers._put`."""
    columns = ("snr_db", "consent", "enrolled_at", "used_at", "enrollment_revision")
    transaction.run(
        f"INSERT INTO speakers (name, folded, lot, {', '.join(columns)}, speech_seconds, updated_at, speech_revision, "
        f"revision) VALUES (?, ?, ?{', ?' * len(columns)}, 0, 0, 0, 0) "
        f"ON CONFLICT (name) DO UPDATE SET {', '.join(f'{column} = excluded.{column}' for column in columns)}",
        *(draft.name, folded(draft.name), random.random()),
        *(draft.snr_db, draft.consent, since, draft.used_at or time.time(), revision),
    )


def _get(transaction: Transaction, name: str) -> Speaker:
    rows = transaction.rows(f"SELECT {_COLUMNS} FROM speakers WHERE name = ?", name)
    if not rows:
        raise no_voice(transaction, name)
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
