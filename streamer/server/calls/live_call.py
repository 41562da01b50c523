"""One call on the event loop, from its `start` to its one result or error."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Awaitable, Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

import msgspec

from streamer import Update
from streamer.arrays import Samples
from streamer.errors import StreamerError
from streamer.server.calls.audit import CallAudit, RepeatedCallError
from streamer.server.calls.audit_writer import AuditWriter
from streamer.server.calls.batcher import Batcher
from streamer.server.calls.inbox import Inbox, Job
from streamer.server.calls.records import CallRecord
from streamer.server.calls.stream import EngineStream
from streamer.server.calls.threads import Threads
from streamer.server.settings import CallSettings
from streamer.store import checked_name
from streamer.transports.encodings import decoder_for
from streamer.transports.messages import CallResult, EndedBy, Event, Failure, Findings, Metadata, Ready, Start

MAX_BACKLOG_BYTES = 8 << 20
MAX_TOTAL_BACKLOG_BYTES = 256 << 20
_USUAL_BACKLOG_BYTES = 256 << 10  # a call within this is never the one to pay for the floods of others

Emit = Callable[[Event], None]
log = logging.getLogger(__name__)


class CallContext(NamedTuple):
    """What a worker's calls share. `note` hears every event before the call's transport does."""

    worker: str
    settings: CallSettings
    threads: Threads
    batcher: Batcher
    audit_writer: AuditWriter
    note: Callable[[CallRecord, Event], None]


class LiveCall:
    """What `Hub.start` returns. Use it on the event loop.

    No method blocks or raises: a fault ends the call with a `Failure`, and anything after the end is ignored.
    Audio may follow the start at once; it waits until the call is ready. Await `outcome` through `asyncio.shield`.
    """

    def __init__(self, context: CallContext, start: Start, record: CallRecord, audit: CallAudit, emit: Emit) -> None:
        self.id, self.record = record.call_id, record
        self.outcome: asyncio.Future[CallResult | Failure] = asyncio.get_running_loop().create_future()
        self._context, self._start, self._audit, self._emit = context, start, audit, emit
        self._threads, self._batcher = context.threads, context.batcher
        self.max_seconds = context.settings.max_seconds
        self._inbox = Inbox()
        self._inbox.pause()  # until the store has said whom to listen for
        self._stream = EngineStream(self._inbox, decoder_for(start), self.max_seconds, start.earlier or Findings())
        self._ended_by: EndedBy = "end"
        self._requests: asyncio.Queue[Callable[[], Awaitable[None]] | None] = asyncio.Queue()
        self._recording: Iterable[Samples] | None = None
        self._listening, self._enrolling = True, False
        self._unsent: deque[Update] = deque()  # from an accept on, until the store has confirmed its speaker
        self._confirming = False
        self._watchlist_match = (start.earlier or Findings()).watchlist_match
        self._claim_settled = asyncio.Event()
        self._started = self._last_heard = time.monotonic()
        self._received_by_then, self._received_at_loss = 0, -1
        if start.enroll is not None:
            self.enroll(start.enroll, start.consent)

    def audio(self, packet: bytes) -> None:
        """One packet in the call's encoding. It is decoded later, in the batched step."""
        if self._listening:
            inbox, batcher = self._inbox, self._batcher
            batcher.schedule(self._stream, self._after_step, inbox.put_packet(packet))
            if inbox.backlog > (
                _USUAL_BACKLOG_BYTES if batcher.backlog > MAX_TOTAL_BACKLOG_BYTES else MAX_BACKLOG_BYTES
            ):
                self.fail(StreamerError("Audio comes faster than it can be heard. Send it more slowly.", code="flood"))

    @property
    def backlog(self) -> int:
        """Bytes of audio not yet heard. A transport that can push back awaits `caught_up` when this grows."""
        return self._inbox.backlog

    async def caught_up(self) -> None:
        await self._after_audio(lambda: None)

    def claim(self, name: str, metadata: Metadata | None = None) -> None:
        """The caller says who they are. The same claim again is ignored; another one fails the call."""
        try:
            name, record = checked_name(name), self.record
            if self._listening and metadata is not None:
                record.metadata = metadata
            if self._listening and name != record.claim:
                if record.claim is not None or record.group is not None:
                    raise StreamerError("The call has a claim or a group already, and keeps it.", code="claim_changed")
                record.claim = name
                self._requests.put_nowait(partial(self._claim, name))
        except StreamerError as error:
            self.fail(error)

    async def claim_settled(self) -> None:
        """After `claim`: returns once its update has been sent, or the call has ended."""
        await self._claim_settled.wait()

    def enroll(self, name: str, consent: str | None) -> None:
        """Enrolls the speech from here on. `Stored` follows at the end of the call, or after 30 s of speech."""
        try:
            name = checked_name(name)
        except StreamerError as error:
            self.fail(error)
        if not self._listening or name == self.record.enroll:
            return
        if self.record.enroll is not None:
            self.fail(StreamerError("A call enrolls one speaker.", code="bad_request"))
            return
        self.record.enroll = name
        self._inbox.pause()
        self._queue_job(lambda: self._stream.enroll_into(self._audit.pending.enrollment))
        self._requests.put_nowait(partial(self._begin_enrollment, name, consent))

    def end(self, by: EndedBy = "end", *, interrupted: bool = False) -> None:
        """The result follows once all audio is heard. `interrupted` stops at once, and it is then never an accept."""
        if interrupted:
            self._inbox.interrupt(by)
        if self._listening:
            self._listening, self._ended_by = False, by
            self._requests.put_nowait(None)

    def end_with(self, recording: Iterable[Samples]) -> None:
        """For `Hub.judge`: the call's audio is this, heard apart from the live calls."""
        self._recording = recording
        self.end()

    def fail(self, error: StreamerError) -> None:
        """Ends the call with an error that the transport found."""
        if self._listening:
            self.abandon(error)

    def contact_lost(self) -> None:
        """The transport is down. Unless audio comes again, the call's going idle is no hang-up but an interruption."""
        self._received_at_loss = self._inbox.received

    def check_clock(self, now: float) -> None:
        received = self._inbox.received
        if received != self._received_by_then or self._inbox.backlog:
            self._received_by_then, self._last_heard = received, now
        if now - self._started > self.max_seconds:
            self.end("limit", interrupted=True)
        elif self._listening and now - self._last_heard >= self._context.settings.idle_seconds:
            self.end("idle", interrupted=self._start.needs_end or received == self._received_at_loss)

    async def run(self, *, is_new: bool, everyone: bool) -> None:
        outcome: CallResult | Failure
        try:
            await self._threads.store(self._open, is_new, everyone)
            self._send(Ready(self._context.worker))
            if self._start.claim is not None:
                self._claim_settled.set()
            self._inbox.resume()
            while not self.outcome.done() and (request := await self._requests.get()):
                await request()
            outcome = await self._finish()
        except Exception as error:
            outcome = self.abandon(error)
        if not (isinstance(outcome, Failure) and outcome.code == RepeatedCallError.code):
            await self._context.audit_writer.write(
                partial(self._audit.close, outcome, self.record.claim, self.record.group, self._watchlist_match)
            )
        self._send(outcome)

    def _open(self, is_new: bool, everyone: bool) -> None:
        if not is_new and not self._audit.take():
            raise RepeatedCallError(self.id)
        self._stream.open(self._audit.opener(self._start, everyone=everyone))
        self._audit.begin_attempt(self._start.claim)

    async def _claim(self, name: str) -> None:
        voiceprint = await self._threads.store(self._audit.late_claim, name)
        self._queue_job(partial(self._stream.claim, voiceprint, name)).add_done_callback(
            lambda _: self._claim_settled.set()
        )

    async def _begin_enrollment(self, name: str, consent: str | None) -> None:
        if not self._context.settings.allow_enrollment:
            raise StreamerError(
                "Enrollment in calls is off. Start the daemon with --allow-enrollment.", code="enrollment_disabled"
            )
        await self._threads.store(self._audit.begin_enrollment, name, consent)
        self._enrolling = True
        self._inbox.resume()

    async def _commit_enrollment(self) -> None:
        if self._watchlist_match is not None:
            raise StreamerError("The voice matches the watch list, so it is not enrolled.", code="watchlisted")
        self._send(await self._threads.work(self._audit.commit_enrollment))

    async def _finish(self) -> CallResult | Failure:
        result: CallResult
        if self._recording is not None and not self.outcome.done():
            await self._threads.work_in_turns(self._stream.hear(self._recording))
            result = await self._threads.work(self._stream.finish, self._ended_by)
            self._after_step()
        else:
            result = await self._after_audio(partial(self._stream.finish, self._ended_by))
        if not self.outcome.done():
            self._note_hit(result)
        await self._confirm_unsent()
        if self._enrolling and not self.outcome.done() and not self._inbox.interrupted_by:
            await self._commit_enrollment()
        if not self.outcome.done() and result.speaker is not None:
            await self._confirm(result.speaker)
        return self.outcome.result() if self.outcome.done() else result

    def _note_hit(self, state: Update | CallResult) -> None:
        """Logged at once, since the call may last for hours or be lost with its worker."""
        if state.watchlist_match not in (None, self._watchlist_match):
            self._watchlist_match = state.watchlist_match
            self._context.audit_writer.submit(partial(self._audit.note_hit, state, self.record.claim))

    async def _confirm(self, speaker: str) -> None:
        if self._context.audit_writer.store_is_up or speaker != self._audit.confirmed:
            await self._threads.store(self._audit.confirm, speaker)

    async def _confirm_unsent(self) -> None:
        while not self.outcome.done() and (speaker := self._send_updates()) is not None:
            await self._confirm(speaker)
        self._confirming = False

    def _send_updates(self) -> str | None:
        """Stops at an accept that the store has not confirmed, and gives its speaker."""
        while self._unsent:
            if (speaker := self._unsent[0].speaker) not in (None, self._audit.confirmed):
                return speaker
            self._send(self._unsent.popleft())
        return None

    def _queue_job(self, work: Callable[[], Any]) -> asyncio.Future[Any]:
        done = asyncio.get_running_loop().create_future()
        if not self.outcome.done():
            self._inbox.put_job(Job(work, done))
            self._batcher.schedule(self._stream, self._after_step)
        return done

    async def _after_audio(self, work: Callable[[], Any]) -> Any:
        """What `work` returns, or None if the call fails first."""
        done = self._queue_job(work)
        await asyncio.wait([done, self.outcome], return_when=asyncio.FIRST_COMPLETED)
        return done.result() if done.done() else None

    def _after_step(self) -> None:
        stream, record = self._stream, self.record
        if stream.error is not None:
            self.abandon(stream.error)
        if self.outcome.done():
            return
        if progress := stream.collect():
            updates, record.cluster_posteriors, record.boundaries = progress
            self._note_hit(updates[-1])
            self._unsent += updates
            if self._send_updates() is not None and not self._confirming:
                self._confirming = True
                self._requests.put_nowait(self._confirm_unsent)
        if stream.reached_limit:
            self.end("limit", interrupted=True)
        if self._listening and self._enrolling and stream.enrollment_is_full:
            self._enrolling = False
            self._requests.put_nowait(self._commit_enrollment)
        if stream.has_work:
            self._batcher.schedule(stream, self._after_step)

    def abandon(self, error: Exception) -> CallResult | Failure:
        """Unlike `fail`, this also ends a call whose result is being worked out."""
        if not isinstance(error, StreamerError):
            log.error("bug in a call", exc_info=error, extra={"call_id": self.id})
            error = StreamerError("The call failed because of a bug in streamer. See the log.", code="internal")
        self._listening = False
        self._batcher.drop(self._stream)
        self._inbox.clear()
        self._requests.put_nowait(None)
        self._send(Failure(error.code, str(error)))
        return self.outcome.result()

    def _send(self, event: Event) -> None:
        if not self.outcome.done():
            if isinstance(event, CallResult | Failure):
                if self.record.metadata is not None:
                    event = msgspec.structs.replace(event, metadata=self.record.metadata)
                self.outcome.set_result(event)
                self._claim_settled.set()
            self._context.note(self.record, event)
            try:
                self._emit(event)
            except Exception:
                log.exception("bug in a transport", extra={"call_id": self.id})
