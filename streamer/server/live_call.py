"""One call on the event loop, from its `start` to its one result or error."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Awaitable, Callable, Iterable
from functools import partial
from typing import TYPE_CHECKING, Any

from streamer import Update
from streamer.arrays import Samples
from streamer.errors import StreamerError
from streamer.server.case import Case, RepeatedCallError
from streamer.server.records import CallRecord
from streamer.server.track import PACKET_OVERHEAD, Ending, Errand, Track
from streamer.store import checked_name
from streamer.transports.encodings import decoder_for
from streamer.transports.messages import CallResult, EndedBy, Event, Failure, Findings, Ready, Start

if TYPE_CHECKING:
    from streamer.server.hub import Hub

MAX_BACKLOG_BYTES = 8 << 20
MAX_TOTAL_BACKLOG_BYTES = 256 << 20
_USUAL_BACKLOG_BYTES = 256 << 10  # a call within this is never the one to pay for the floods of others

Emit = Callable[[Event], None]
log = logging.getLogger(__name__)


class LiveCall:
    """What `Hub.start` returns. Use it on the event loop.

    No method blocks or raises: a fault ends the call with a `Failure`, and anything after the end is ignored.
    Audio may follow the start at once; it waits until the call is ready. Await `outcome` through `asyncio.shield`.
    """

    def __init__(self, hub: "Hub", start: Start, record: CallRecord, case: Case, emit: Emit) -> None:
        self.id, self.record = record.call_id, record
        self.outcome: asyncio.Future[CallResult | Failure] = asyncio.get_running_loop().create_future()
        self._hub, self._stepper, self._start, self._case, self._emit = hub, hub.stepper, start, case, emit
        self.max_seconds = hub.settings.calls.max_seconds
        self._track = Track(decoder_for(start), self.max_seconds, start.earlier or Findings())
        self._requests: asyncio.Queue[Callable[[], Awaitable[None]] | None] = asyncio.Queue()
        self._recording: Iterable[Samples] | None = None
        self._listening, self._enrolling = True, False
        self._unsent: deque[Update] = deque()  # from an accept on, until the store has confirmed its speaker
        self._confirming = self._watchlisted = False
        self._claim_settled = asyncio.Event()
        self._started = self._last_heard = time.monotonic()
        self._received_by_then, self._received_at_loss = 0, -1
        if start.enroll is not None:
            self.enroll(start.enroll, start.consent)

    def audio(self, packet: bytes) -> None:
        """One packet in the call's encoding. It is decoded later, in the batched step."""
        if self._listening:
            track, stepper, size = self._track, self._stepper, len(packet) + PACKET_OVERHEAD
            track.inbox.append(packet)
            track.received += size
            stepper.backlog += size
            stepper.schedule(track, self._after_step)
            if track.backlog > (
                _USUAL_BACKLOG_BYTES if stepper.backlog > MAX_TOTAL_BACKLOG_BYTES else MAX_BACKLOG_BYTES
            ):
                self.fail(StreamerError("Audio comes faster than it can be heard. Send it more slowly.", code="flood"))

    @property
    def backlog(self) -> int:
        """Bytes of audio not yet heard. A transport that can push back awaits `caught_up` when this grows."""
        return self._track.backlog

    async def caught_up(self) -> None:
        await self._after_audio(lambda: None)

    def claim(self, name: str) -> None:
        """The caller says who they are. The same claim again is ignored; another one fails the call."""
        try:
            name, record = checked_name(name), self.record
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
        self._track.holds += 1
        self._errand(lambda: setattr(self._track, "enrollment", self._case.pending.enrollment))
        self._requests.put_nowait(partial(self._begin_enrollment, name, consent))

    def end(self, by: EndedBy = "end", *, interrupted: bool = False) -> None:
        """The result follows once all audio is heard. `interrupted` stops at once, and it is then never an accept."""
        if self._listening or (interrupted and not self._track.ending.interrupted):
            if not self._track.ending.interrupted:
                self._track.ending = Ending(by, interrupted)
            self._listening = False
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
        self._received_at_loss = self._track.received

    def check_clock(self, now: float) -> None:
        received = self._track.received
        if received != self._received_by_then or self._track.backlog:
            self._received_by_then, self._last_heard = received, now
        if now - self._started > self.max_seconds:
            self.end("limit", interrupted=True)
        elif self._listening and now - self._last_heard >= self._hub.settings.calls.idle_seconds:
            self.end("idle", interrupted=self._start.needs_end or received == self._received_at_loss)

    async def run(self, *, is_new: bool, everyone: bool) -> None:
        outcome: CallResult | Failure
        try:
            await self._hub.in_store_thread(self._open, is_new, everyone)
            self._send(Ready(self._hub.worker))
            if self._start.claim is not None:
                self._claim_settled.set()
            self._track.holds -= 1
            while not self.outcome.done() and (request := await self._requests.get()):
                await request()
            outcome = await self._finish()
        except Exception as error:
            outcome = self.abandon(error)
        if not (isinstance(outcome, Failure) and outcome.code == RepeatedCallError.code):
            await self._hub.ledger.write(partial(self._case.close, outcome, self.record.claim, self.record.group))
        self._send(outcome)

    def _open(self, is_new: bool, everyone: bool) -> None:
        if not is_new and not self._case.take():
            raise RepeatedCallError(self.id)
        self._track.open(self._case.opener(self._start, everyone=everyone))
        self._case.begin_attempt(self._start.claim)

    async def _claim(self, name: str) -> None:
        voiceprint = await self._hub.in_store_thread(self._case.late_claim, name)
        self._errand(partial(self._track.claim, voiceprint, name)).add_done_callback(
            lambda _: self._claim_settled.set()
        )

    async def _begin_enrollment(self, name: str, consent: str | None) -> None:
        if not self._hub.settings.calls.allow_enrollment:
            raise StreamerError(
                "Enrollment in calls is off. Start the daemon with --allow-enrollment.", code="enrollment_disabled"
            )
        await self._hub.in_store_thread(self._case.begin_enrollment, name, consent)
        self._enrolling = True
        self._track.holds -= 1

    async def _commit_enrollment(self) -> None:
        if self._watchlisted:
            raise StreamerError("The voice matches the watch list, so it is not enrolled.", code="watchlisted")
        self._send(await self._hub.in_work_thread(self._case.commit_enrollment))

    async def _finish(self) -> CallResult | Failure:
        result: CallResult
        if self._recording is not None and not self.outcome.done():
            result = await self._hub.in_work_thread(self._track.finish, self._recording)
            self._after_step()
        else:
            result = await self._after_audio(self._track.finish)
        await self._confirm_unsent()
        if self._enrolling and not self.outcome.done() and not self._track.ending.interrupted:
            await self._commit_enrollment()
        if not self.outcome.done() and result.speaker is not None:
            await self._confirm(result.speaker)
        return self.outcome.result() if self.outcome.done() else result

    async def _confirm(self, speaker: str) -> None:
        if self._hub.ledger.store_is_up or speaker != self._case.confirmed:
            await self._hub.in_store_thread(self._case.confirm, speaker)

    async def _confirm_unsent(self) -> None:
        while not self.outcome.done() and (speaker := self._send_updates()) is not None:
            await self._confirm(speaker)
        self._confirming = False

    def _send_updates(self) -> str | None:
        """Stops at an accept that the store has not confirmed, and gives its speaker."""
        while self._unsent:
            if (speaker := self._unsent[0].speaker) not in (None, self._case.confirmed):
                return speaker
            self._send(self._unsent.popleft())
        return None

    def _errand(self, work: Callable[[], Any]) -> asyncio.Future[Any]:
        done = asyncio.get_running_loop().create_future()
        if not self.outcome.done():
            self._track.inbox.append(Errand(work, done))
            self._stepper.schedule(self._track, self._after_step)
        return done

    async def _after_audio(self, work: Callable[[], Any]) -> Any:
        """What `work` returns, or None if the call fails first."""
        done = self._errand(work)
        await asyncio.wait([done, self.outcome], return_when=asyncio.FIRST_COMPLETED)
        return done.result() if done.done() else None

    def _after_step(self) -> None:
        track, record = self._track, self.record
        if track.error is not None:
            self.abandon(track.error)
        if self.outcome.done():
            return
        if track.updates:
            updates, track.updates = track.updates, []
            record.cluster_posteriors, record.boundaries = track.cluster_posteriors, track.boundaries
            self._watchlisted = updates[-1].watchlist_match is not None
            self._unsent += updates
            if self._send_updates() is not None and not self._confirming:
                self._confirming = True
                self._requests.put_nowait(self._confirm_unsent)
        if self._listening and track.ending.interrupted:
            self.end(track.ending.by, interrupted=True)
        if self._listening and self._enrolling and track.enrollment_is_full:
            self._enrolling = False
            self._requests.put_nowait(self._commit_enrollment)
        if track.has_work:
            self._stepper.schedule(track, self._after_step)

    def abandon(self, error: Exception) -> CallResult | Failure:
        """Unlike `fail`, this also ends a call whose result is being worked out."""
        if not isinstance(error, StreamerError):
            log.error("bug in a call", exc_info=error, extra={"call_id": self.id})
            error = StreamerError("The call failed because of a bug in streamer. See the log.", code="internal")
        self._listening = False
        self._stepper.drop(self._track)
        self._requests.put_nowait(None)
        self._send(Failure(error.code, str(error)))
        return self.outcome.result()

    def _send(self, event: Event) -> None:
        if not self.outcome.done():
            if isinstance(event, CallResult | Failure):
                self.outcome.set_result(event)
                self._claim_settled.set()
            self._hub.note(self.record, event)
            try:
                self._emit(event)
            except Exception:
                log.exception("bug in a transport", extra={"call_id": self.id})
