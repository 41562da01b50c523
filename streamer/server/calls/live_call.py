"""One call on the event loop, from its `start` to its one result or error."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Awaitable, Callable, Iterable
from functools import partial
from typing import Any

import msgspec

from streamer import Update
from streamer.arrays import Samples
from streamer.errors import StreamerError
from streamer.server.calls.audit import CallAudit, RepeatedCallError
from streamer.server.calls.context import CallContext
from streamer.server.calls.enroller import Answer, Enroller, enrollment_disabled
from streamer.server.calls.inbox import Inbox, Job
from streamer.server.calls.memory import CallMemory
from streamer.server.calls.records import CallRecord
from streamer.server.calls.stream import EngineStream
from streamer.store import checked_name
from streamer.transports.encodings import decoder_for
from streamer.transports.messages import (
    MAX_CLAIMS,
    CallResult,
    EndedBy,
    Enroll,
    EnrollAtStart,
    Event,
    Failure,
    Findings,
    Metadata,
    Ready,
    Refused,
    Start,
)

MAX_BACKLOG_BYTES = 8 << 20
MAX_TOTAL_BACKLOG_BYTES = 256 << 20
_USUAL_BACKLOG_BYTES = 256 << 10  # a call within this is never the one to pay for the floods of others

Emit = Callable[[Event], None]
log = logging.getLogger(__name__)


class LiveCall:
    """What `Hub.start` returns. Use it on the event loop.

    No method blocks or raises: a fault ends the call with a `Failure`, and anything but `enroll` after the end is
    ignored.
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
        self._listening = True
        self._claims = [] if start.claim is None else [start.claim]
        self._enroller: Enroller | None = None
        self._result: CallResult | None = None
        self._unsent: deque[Update] = deque()  # from an accept on, until the store has confirmed its speaker
        self._confirming = False
        self._memory = audit.memory(start)
        self._accepted_as: str | None = None  # at any moment
        self.watchlist_match = (start.earlier or Findings()).watchlist_match
        self._started = self._last_heard = time.monotonic()
        self._received_by_then, self._received_at_loss = 0, -1
        if start.enroll is not None:
            record.note_request(checked_name(start.enroll))
            if context.settings.allow_enrollment:  # Here, to be ahead of any audio. A refusal has to wait for `run`.
                self.enroll(EnrollAtStart(start.enroll, start.consent, groups=start.groups))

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

    @property
    def allows_unenrolled(self) -> bool:
        return self._start.allow_unenrolled

    @property
    def ending(self) -> CallResult | Failure | None:
        """The outcome, as soon as it is known. It is sent once the enrollments that wait for it are answered."""
        return self.outcome.result() if self.outcome.done() else self._result

    @property
    def has_speech(self) -> bool:
        """Whether anything could be enrolled from it after its end."""
        return self._context.settings.allow_enrollment and self._stream.is_open and self._stream.error is None

    def claim(self, name: str, metadata: Metadata | None = None) -> None:
        """The caller says who they are. A name that the call has had is ignored. See `check_claim` for another."""
        try:
            name = checked_name(name)
            if self._listening and name not in self._claims:
                self.check_claim(name)
                self._claims.append(name)
                self.record.claim = self.record.claim or name
                self._requests.put_nowait(partial(self._claim, name))
            if self._listening and metadata is not None:
                self.record.metadata = metadata
        except StreamerError as error:
            self.fail(error)

    def check_claim(self, name: str) -> None:
        """Only a claim on a name that has no voice can be corrected: it cannot have told the caller a score."""
        is_open = not self._claims or (self.allows_unenrolled and self._audit.confirmed is None)
        is_new = name not in self._claims and len(self._claims) < MAX_CLAIMS
        if name != self.record.claim and not (is_open and is_new and self.record.group is None):
            raise _claim_changed()

    async def claim_settled(self) -> None:
        """After `claim`: returns once its update has been sent, or the call has ended."""

        async def mark() -> None:
            reached.set_result(None)

        reached = asyncio.Future[Any]()
        self._requests.put_nowait(mark)
        await asyncio.wait([reached, self.outcome], return_when=asyncio.FIRST_COMPLETED)
        await self.caught_up()

    def enroll(self, request: Enroll, *, may_fail: bool = True) -> Awaitable[Answer | None]:
        """`Stored` or `Refused` follows, also for a call that has just ended. See `refuse` for `may_fail`.

        What is returned need not be awaited. It gives that answer, or None once the request waits for more speech.
        """
        name = None
        try:
            name = checked_name(request.enroll)
            if not self._context.settings.allow_enrollment:
                raise enrollment_disabled()
            return self._ask_enroller(msgspec.structs.replace(request, enroll=name), may_fail=may_fail)
        except StreamerError as error:
            refused = asyncio.Future[Answer | None]()
            refused.set_result(self.refuse(error, name, may_fail=may_fail and not request.watchlists))
            return refused

    def refuse(self, error: StreamerError, name: str | None = None, *, may_fail: bool = True) -> Refused:
        """Answers a request to enroll. If it `may_fail`, a call that has nothing else to tell ends with that error."""
        if name is not None:
            self.record.note_request(name)
        self._answer(refused := Refused(name, error.code, str(error)), may_fail=may_fail and self._listening)
        return refused

    def on_engine(self, work: Callable[[], Any]) -> Awaitable[Any]:
        """Done after the audio that has come so far, or without it if the call fails."""

        async def result() -> Any:
            await asyncio.wait([done, self.outcome], return_when=asyncio.FIRST_COMPLETED)
            return done.result() if done.done() else await self._batcher.between_steps(work)

        done = self._queue_job(work)
        return result()

    def let_go(self) -> None:
        """Drops the speech of a call that has ended, which a reference cycle could otherwise keep for long."""

        async def close() -> None:
            if self._enroller is not None:
                await self._enroller.until_answered()
            await self._batcher.between_steps(self._stream.close)

        if self._context.settings.keeps_speech:
            self._context.spawn(close())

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
            if self._start.enroll is not None and not self._context.settings.allow_enrollment:
                raise enrollment_disabled()
            self._inbox.resume()
            while not self.outcome.done() and (request := await self._requests.get()):
                await request()
            outcome = await self._finish()
        except Exception as error:
            outcome = self.abandon(error)
        if not (isinstance(outcome, Failure) and outcome.code == RepeatedCallError.code):
            await self._context.audit_writer.write(
                partial(self._audit.close, outcome, self.record.claim, self.record.group, self.watchlist_match)
            )
        self._send(outcome)
        if self._context.settings.learn_from_accepts:
            await self._learn()

    def _open(self, is_new: bool, everyone: bool) -> None:
        audit, claim = self._audit, self._start.claim
        if not is_new and not audit.take():
            raise RepeatedCallError(self.id)
        voice = None if claim is None else audit.voice_of(claim, allow_unenrolled=self.allows_unenrolled)
        self._stream.open(audit.opener(self._start, voice, everyone=everyone))
        audit.begin_attempt(claim, voice)
        if self._memory and audit.confirmed is not None:
            self._stream.compare_with(audit.confirmed, self._memory.recall(audit.confirmed))
        if claim is not None and isinstance(voice, str):
            self._stream.claim(voice, claim)

    async def _claim(self, name: str) -> None:
        if (mistyped := self.record.claim) is not None and mistyped != name:
            if self._audit.confirmed is not None:
                raise _claim_changed()
            self._context.audit_writer.submit(partial(self._audit.note_correction, mistyped))
            self.record.claim = name
            if self._enroller is not None:
                self._enroller.note_claim(name)
        voice = await self._threads.store(
            partial(self._audit.late_claim, name, allow_unenrolled=self.allows_unenrolled)
        )
        if self._memory and not isinstance(voice, str):
            earlier_calls = await self._threads.store(self._memory.recall, name)
            self._queue_job(partial(self._stream.compare_with, name, earlier_calls))
        self._queue_job(partial(self._stream.claim, voice, name))

    def _ask_enroller(self, request: Enroll, *, may_fail: bool) -> Awaitable[Answer | None]:
        is_plain, was_listening = request.mode == "new" and not request.watchlists, self._listening

        def report(answer: Answer) -> None:
            # An error has ended the call, and has answered for what was asked during it.
            if not (was_listening and isinstance(self.ending, Failure) and isinstance(answer, Refused)):
                self._answer(answer, may_fail=may_fail and is_plain and was_listening)

        self._enroller = self._enroller or Enroller(self._context, self, self._stream, self._audit)
        settled = self._enroller.request(request, self._claims[-1] if self._claims else None, report)
        self.record.note_request(request.enroll)
        return settled

    def _answer(self, answer: Answer, *, may_fail: bool) -> None:
        if isinstance(answer, Refused):
            self._context.audit_writer.submit(partial(self._audit.note_refusal, answer, self.watchlist_match))
            is_judged = bool(self._claims) or self.record.group is not None
            if may_fail and not is_judged and answer.code != "interrupted" and not self.outcome.done():
                self.abandon(StreamerError(answer.message, code=answer.code))
                return
        self._tell(answer)

    async def _learn(self) -> None:
        """After the result, so as not to delay it, and with no wait before the request, so that the speech is still
        there. A worker with no time for it passes the call over."""
        result, learning = self.ending, self._context.learning
        if not (isinstance(result, CallResult) and result.speaker and self._stream.call.strongly_accepted):
            return
        if self._enroller is None and not learning.locked():
            async with learning:
                await self._ask_enroller(Enroll(result.speaker, mode="add"), may_fail=False)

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
        if not self.outcome.done() and result.speaker is not None and result.speaker != self._audit.confirmed:
            await self._confirm(result.speaker)
        if not self.outcome.done():
            result = await self._settle_replays(result)
        self._result = result
        if self._enroller is not None:
            await self._enroller.until_answered()
        if not self.outcome.done() and result.speaker is not None:
            await self._confirm(result.speaker)
        return self.outcome.result() if self.outcome.done() else result

    async def _settle_replays(self, result: CallResult) -> CallResult:
        """The result as it stands now that the speaker's earlier calls are known. An accepted call joins them."""
        call, result = self._stream.call, self._stream.result(result.ended_by)
        if self._memory and (name := self._accepted_as or result.speaker) is not None:
            since = self._audit.subjects.get(name) or 0
            self._context.audit_writer.submit(self._memory.writer(name, call.speech_fingerprint(), since=since))
        if call.replay:
            return msgspec.structs.replace(result, advice=await self._threads.store(self._audit.advice_on, call.replay))
        return result

    async def _compare_with_earlier_calls(self, memory: CallMemory, speaker: str) -> None:
        """An identification learns only from its accept whose calls to recall, so that accept waits."""
        earlier_calls = await self._threads.store(memory.recall, speaker)
        if reason := await self._after_audio(partial(self._stream.compare_with, speaker, earlier_calls)):
            withheld = partial(msgspec.structs.replace, verdict="undecided", reason=reason, speaker=None)
            self._unsent = deque(withheld(update) if update.speaker else update for update in self._unsent)

    def _note_hit(self, state: Update | CallResult) -> None:
        """Logged at once, since the call may last for hours or be lost with its worker."""
        if state.watchlist_match not in (None, self.watchlist_match):
            self.watchlist_match = state.watchlist_match
            self._context.audit_writer.submit(partial(self._audit.note_hit, state, self.record.claim))

    async def _confirm(self, speaker: str) -> None:
        if self._memory and speaker != self._audit.confirmed:
            await self._compare_with_earlier_calls(self._memory, speaker)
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
            self._accepted_as = speaker or self._accepted_as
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
        if self._enroller is not None:
            self._enroller.wake()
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
        if self._enroller is not None:
            self._enroller.wake()
        return self.outcome.result()

    def _send(self, event: Event) -> None:
        if not self.outcome.done():
            if isinstance(event, CallResult | Failure):
                if self.record.metadata is not None:
                    event = msgspec.structs.replace(event, metadata=self.record.metadata)
                self.outcome.set_result(event)
            self._tell(event)

    def _tell(self, event: Event) -> None:
        self._context.note(self.record, event)
        try:
            self._emit(event)
        except Exception:
            log.exception("bug in a transport", extra={"call_id": self.id})


def _claim_changed() -> StreamerError:
    return StreamerError("The call has a claim or a group already, and keeps it.", code="claim_changed")
