"""Brings a deletion or a replacement, by any process, to this worker's calls."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import suppress

from streamer.server.calls.audit_writer import AuditWriter
from streamer.server.calls.live_call import LiveCall
from streamer.server.calls.records import CallRecord, Records
from streamer.server.calls.threads import Threads
from streamer.store import Store, StoreError
from streamer.store.errors import speaker_gone
from streamer.transports.messages import Failure

POLL_SECONDS = 0.5
_PATIENCE_SECONDS = 2.0


class Erasures:
    """A call about a speaker who is gone fails, and its record is emptied. Other records lose the name."""

    def __init__(
        self, store: Store, records: Records, calls: Mapping[str, LiveCall], threads: Threads, audit_writer: AuditWriter
    ) -> None:
        self._store, self._records, self._calls = store, records, calls
        self._threads, self._audit_writer = threads, audit_writer
        self._revision: int | None = None

    async def watch(self) -> None:
        while True:
            await asyncio.sleep(POLL_SECONDS)
            # A call that failed before it asked the store has not looked its names up.
            await self.catch_up([record for record in self._records.recent.values() if _not_looked_up(record)])

    async def catch_up(self, records: Sequence[CallRecord] = ()) -> None:
        """Checks these records, or all if the store has changed. While the store is away, they stay as they are."""
        if not self._audit_writer.store_is_up:
            return
        with suppress(StoreError, TimeoutError):
            async with asyncio.timeout(_PATIENCE_SECONDS):
                revision = await self._threads.store(self._store.revision)
                await self._check(list(records if revision == self._revision else self._records))
                self._revision = revision

    async def _check(self, records: list[CallRecord]) -> None:
        # Copied before the store is asked, so that no answer is held against what a call has learned since.
        asked = [(record, dict(record.subjects), _not_looked_up(record)) for record in records]
        names = {name for record, known, unknown in asked for name in (*known, *unknown, *record.mentions())}
        if not names:
            return
        enrolled = await self._threads.store(self._store.speakers.enrollment_revisions, list(names))
        absent = names - enrolled.keys()
        for record, known, unknown in asked:
            if any(since is not None and (name in absent or enrolled[name] > since) for name, since in known.items()):
                self._erase(record)
                continue
            for name in (*known, *unknown):
                if record.subjects.get(name) is None:
                    record.subjects[name] = enrolled.get(name)
            if absent:
                record.drop_mentions(absent)

    def _erase(self, record: CallRecord) -> None:
        error = speaker_gone()
        if (call := self._calls.get(record.call_id)) is not None and call.record is record:
            call.abandon(error)
        self._records.erase(record, Failure(error.code, str(error)))


def _not_looked_up(record: CallRecord) -> list[str]:
    return [name for name in (record.claim, record.enroll) if name is not None and name not in record.subjects]
