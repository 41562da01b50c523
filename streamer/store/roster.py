"""The store as one engine sees it: voiceprints and prepared groups that are never out of date."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import NamedTuple

import numpy as np

from streamer import Engine, Group, Recording, Voiceprint
from streamer.arrays import Pcm
from streamer.engine.replay_guard import Replay
from streamer.errors import StreamerError
from streamer.store.cohort import Cohort
from streamer.store.database import Record, Transaction
from streamer.store.errors import ConflictError, NotFoundError
from streamer.store.groups import NOT_WATCHED, is_watchlist
from streamer.store.names import checked_group, checked_name
from streamer.store.recordings import StoredRecording
from streamer.store.store import Store

ProgressBar = Callable[[], AbstractContextManager[Callable[[str, float], None]]]
MAX_PREPARED_GROUPS = 256
_BATCH = 500
_MAKING = "Making voiceprints for this model"


def _no_progress_bar() -> AbstractContextManager[Callable[[str, float], None]]:
    return nullcontext(lambda stage, share: None)


class _Selection(NamedTuple):
    """The members of some groups, or with none everyone, with or without those who are on a watch list."""

    groups: tuple[str, ...]
    watched: bool

    def rows(self, transaction: Transaction, columns: str) -> list[Record]:
        allowed = "TRUE" if self.watched else NOT_WATCHED
        members = f"name IN (SELECT name FROM members WHERE group_name IN ({', '.join('?' * len(self.groups))}))"
        sql = f"SELECT {columns} FROM speakers WHERE {members if self.groups else 'TRUE'} AND {allowed}"
        return transaction.rows(sql, *self.groups)


class _Prepared(NamedTuple):
    group: Group
    store_revision: int
    signature: Record


class Roster:
    """Nothing is loaded ahead, and every request asks the database, so a change applies to the very next call.

    Safe to share between threads. Methods block: for about 0.2 s on each speaker whom this model has not met yet.
    """

    def __init__(self, store: Store, engine: Engine, progress_bar: ProgressBar = _no_progress_bar) -> None:
        self.store, self.engine, self._progress_bar = store, engine, progress_bar
        self._prepared: OrderedDict[_Selection, _Prepared] = OrderedDict()
        self.site_voices = Cohort(store, engine, self.voiceprint)
        self._bookkeeping = threading.Lock()
        # A burst of calls prepares its group once, and a large group holds up few others.
        self._preparing = [threading.Lock() for _ in range(64)]

    def voiceprint(self, name: str) -> Voiceprint:
        name = checked_name(name)
        cached = self.store.vault.voiceprints([name], self.engine.fingerprint)
        return Voiceprint.from_bytes(cached[name]) if cached else self._rebuild(name)

    def group(self, name: str | None = None) -> Group:
        """Whom to identify among: a group, or by default everyone, but never anyone who is on a watch list."""
        return self._group(_Selection(() if name is None else (checked_group(name),), watched=False))

    def watchlist(self, name: str, *others: str) -> Group:
        """Whom to watch for: the members of all these. Any group can serve."""
        return self._group(_Selection(tuple(sorted(set(map(checked_group, (name, *others))))), watched=True))

    def cohort(self) -> Group | None:
        """For `cohort=`: a bounded sample of the store's voices. None while it has none."""
        steps = self.site_voices.complete()
        if next(steps, 1) < 1:
            with self._progress_bar() as progress:
                for share in steps:
                    progress(_MAKING, share)
        return self.site_voices.group()

    def recordings(self, name: str) -> tuple[list[StoredRecording], int]:
        """The stored recordings, and the revision at which they were saved."""
        with self.store.database.transaction() as transaction:
            return self.store.vault.recordings(transaction, checked_name(name))

    def speech(self, name: str) -> tuple[Pcm, int]:
        """The recordings' speech at 8 kHz, one after the other, and that revision."""
        recordings, revision = self.recordings(name)
        return np.frombuffer(b"".join(recording.speech for recording in recordings), "<i2"), revision

    def voiceprints(self, names: Sequence[str]) -> dict[str, Voiceprint]:
        """Leaves out anyone who has been deleted since the names were read."""
        found = {}
        for first in range(0, len(names), _BATCH):
            cached = self.store.vault.voiceprints(names[first : first + _BATCH], self.engine.fingerprint)
            found.update({name: Voiceprint.from_bytes(data) for name, data in cached.items()})
        found.update(self._rebuild_each([name for name in names if name not in found]))
        return {name: found[name] for name in names if name in found}

    def advice_on(self, replay: Replay) -> str:
        """With the date of the recording, if it is of an enrollment and the store can still tell."""
        with suppress(StreamerError, IndexError):
            if isinstance(replay.source, int):
                return replay.advice(self.store.speakers.recordings(replay.speaker)[replay.source].recorded_at)
        return replay.advice()

    def stale(self) -> list[str]:
        """Who has no voiceprint for this model yet."""
        with self.store.database.transaction() as transaction:
            sql = "SELECT name FROM speakers EXCEPT SELECT name FROM voiceprints WHERE model = ?"
            return [name for (name,) in transaction.rows(sql, self.engine.fingerprint)]

    def rebuild(self, *, prune: bool = False) -> int:
        """Make the missing voiceprints ahead of the calls, and count them. `prune` drops those of other models."""
        count = sum(1 for _ in self._rebuild_each(self.stale()))
        if prune:
            with self.store.database.transaction("write") as transaction:
                transaction.run("DELETE FROM voiceprints WHERE model <> ?", self.engine.fingerprint)
        return count

    def _rebuild_each(self, names: Sequence[str]) -> Iterator[tuple[str, Voiceprint]]:
        with self._progress_bar() if len(names) > 1 else _no_progress_bar() as progress:
            for done, name in enumerate(names, 1):
                with suppress(NotFoundError):
                    yield name, self._rebuild(name)
                progress(_MAKING, done / len(names))

    def _rebuild(self, name: str) -> Voiceprint:
        recordings, revision = self.recordings(name)
        voiceprint = self.engine.voiceprint(for_the_engine(recordings))
        self.store.vault.cache(name, revision, self.engine.fingerprint, voiceprint.to_bytes())
        return voiceprint

    def _group(self, selection: _Selection) -> Group:
        with self._preparing[hash(selection) % len(self._preparing)]:
            prepared = self._prepared.get(selection)
            with self.store.database.transaction() as transaction:
                revision = transaction.value("SELECT revision FROM streamer")
                if prepared and prepared.store_revision == revision:
                    return prepared.group
                for name in selection.groups:
                    if is_watchlist(transaction, name) and not selection.watched:
                        raise ConflictError(f"{name} is a watch list, so no one is identified in it.", code="watchlist")
                # Joining or changing raises the latest revision among the members; only leaving lowers their number.
                (signature,) = selection.rows(transaction, "count(*), max(revision)")
                group = prepared.group if prepared and prepared.signature == signature else None
                members = sorted(name for (name,) in selection.rows(transaction, "name")) if group is None else []
            if group is None:
                self._forget(selection)
                if not (voiceprints := self.voiceprints(members)):
                    raise _empty(selection)
                group = self.engine.group(voiceprints)
            with self._bookkeeping:
                self._prepared[selection] = _Prepared(group, revision, signature)
                self._prepared.move_to_end(selection)
                if len(self._prepared) > MAX_PREPARED_GROUPS:
                    self._prepared.popitem(last=False)
            return group

    def _forget(self, selection: _Selection) -> None:
        with self._bookkeeping:
            self._prepared.pop(selection, None)


def for_the_engine(recordings: Sequence[StoredRecording]) -> list[Recording]:
    return [
        Recording(np.frombuffer(one.speech, "<i2"), np.frombuffer(one.wideband, "<i2") if one.wideband else None)
        for one in recordings
    ]


def _empty(selection: _Selection) -> NotFoundError:
    if not selection.groups:
        return NotFoundError("There is no one to identify. Enroll someone with `streamer enroll`.", code="empty_group")
    others = "" if selection.watched else ", other than any who are on a watch list"
    return NotFoundError(f"The group {' and '.join(selection.groups)} has no members{others}.", code="empty_group")
