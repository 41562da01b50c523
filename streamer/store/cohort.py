"""The site's voices that a score is normalized against: a bounded sample that follows the store."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from typing import TypeVar

from streamer import Engine, Group, Voiceprint
from streamer.decision.cohort import MOST_VOICES
from streamer.errors import StreamerError
from streamer.store.errors import NotFoundError, StoreError
from streamer.store.store import Store

MAX_COHORT = MOST_VOICES
_BATCH = 500
# Each open call holds the cohort that it began with. A large one gains little from one more voice, so it takes
# enrollments in together, and a busy worker holds a few copies and not one for each call.
_LARGE, _GATHER_SECONDS = 100, 30.0

A = TypeVar("A")
T = TypeVar("T")
log = logging.getLogger(__name__)


class Cohort:
    """Each speaker draws a lot once, and the lowest lots are in. So every worker has the same sample, and an
    enrollment or an erasure changes at most one member. Safe to share between threads."""

    def __init__(self, store: Store, engine: Engine, make: Callable[[str], Voiceprint]) -> None:
        self._store, self._engine, self._make = store, engine, make
        self._lock = threading.Lock()
        self._revision, self._erasures, self._followed_at = -1, -1, 0.0
        self._sample: dict[str, int] = {}  # the revision of each member's speech
        self._voiceprints: dict[str, Voiceprint | None] = {}  # None for one that cannot be read or made
        self._group: Group | None = None
        self._is_grouped = True

    def group(self) -> Group | None:
        """The members whose voiceprints are made. While the store is unchanged, this costs one row's read."""
        with self._store.database.transaction() as transaction:
            ((revision, erasures),) = transaction.rows("SELECT revision, erasures FROM streamer")
        with self._lock:
            can_wait = len(self._sample) >= _LARGE and time.monotonic() - self._followed_at < _GATHER_SECONDS
            if erasures > self._erasures or (revision > self._revision and not can_wait):
                self._follow()
            if not self._is_grouped:
                ready = {name: one for name in self._sample if (one := self._voiceprints.get(name)) is not None}
                self._group, self._is_grouped = self._engine.group(ready) if ready else None, True
            return self._group

    def complete(self) -> Iterator[float]:
        """Makes the members' missing voiceprints, one for each step, and yields the share that is done."""
        self.group()
        with self._lock:
            missing = [member for member in self._sample.items() if member[0] not in self._voiceprints]
        for done, (name, speech_revision) in enumerate(missing, 1):
            voiceprint = _unless_damaged(self._make, name)
            with self._lock:
                if self._sample.get(name) == speech_revision:
                    self._voiceprints[name], self._is_grouped = voiceprint, False
            yield done / len(missing)

    def _follow(self) -> None:
        with self._store.database.transaction() as transaction:
            ((revision, erasures),) = transaction.rows("SELECT revision, erasures FROM streamer")
            sql = "SELECT name, speech_revision FROM speakers ORDER BY lot, name LIMIT ?"
            sample: dict[str, int] = dict(transaction.rows(sql, MAX_COHORT))
        if sample != self._sample:
            kept = {name: one for name, one in self._voiceprints.items() if sample.get(name) == self._sample[name]}
            new = [name for name in sample if name not in kept]
            for first in range(0, len(new), _BATCH):
                kept |= self._cached(new[first : first + _BATCH])
            self._sample, self._voiceprints, self._group, self._is_grouped = sample, kept, None, False
        self._revision, self._erasures, self._followed_at = revision, erasures, time.monotonic()

    def _cached(self, names: list[str]) -> dict[str, Voiceprint]:
        """One speaker's damaged row must not fail everyone's calls, so a batch that has one is halved."""
        found = _unless_damaged(self._read, names)
        if found is None and len(names) > 1:
            return self._cached(names[::2]) | self._cached(names[1::2])
        return found or {}

    def _read(self, names: list[str]) -> dict[str, Voiceprint]:
        cached = self._store.vault.voiceprints(names, self._engine.fingerprint)
        return {name: Voiceprint.from_bytes(data) for name, data in cached.items()}


def _unless_damaged(read: Callable[[A], T], argument: A) -> T | None:
    try:
        return read(argument)
    except NotFoundError:
        return None
    except StreamerError as error:
        if isinstance(error, StoreError) and error.code != "bad_store":
            raise
        log.warning("A voice is left out of the cohort: %s.", error.code)
        return None
