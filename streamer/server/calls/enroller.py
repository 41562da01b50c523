"""What a call's speech becomes in the store: a new speaker, another recording of one, or a listed fraudster."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol

from streamer import Enrollment
from streamer.errors import EnrollmentError, StreamerError
from streamer.server.calls.audit import CallAudit
from streamer.server.calls.context import CallContext
from streamer.server.calls.enrollment_speech import EnrollmentSpeech, said_by_one
from streamer.server.calls.stream import EngineStream
from streamer.store.enrolling import PendingEnrollment
from streamer.transports.messages import CallResult, Enroll, Failure, Refused, Stored

# With this much speech a customer is enrolled at once, and not at the end of the call.
PLENTY_SECONDS = 15

Answer = Stored | Refused
log = logging.getLogger(__name__)


class EnrollingCall(Protocol):
    """What an enroller asks of its call."""

    @property
    def ending(self) -> CallResult | Failure | None: ...

    @property
    def watchlist_match(self) -> str | None: ...

    def on_engine(self, work: Callable[[], Any]) -> Awaitable[Any]: ...


@dataclass
class _Request:
    enroll: Enroll
    claim: str | None
    # The answer, or None as soon as it has to wait for more of the call.
    settled: asyncio.Future[Answer | None] = field(default_factory=asyncio.Future)
    answer: Answer | None = None
    is_withdrawn: bool = False


class Enroller:
    """One call's, on the event loop. A call can enroll or add to one customer, and list one fraudster."""

    def __init__(self, context: CallContext, call: EnrollingCall, stream: EngineStream, audit: CallAudit) -> None:
        self._context, self._call, self._stream, self._audit = context, call, stream, audit
        self._threads, self._least_seconds = context.threads, context.settings.min_enrollment_seconds
        self._requests: dict[bool, _Request] = {}  # by whether it is a listing
        self._tasks: set[asyncio.Task[None]] = set()
        self._changed = asyncio.Event()

    def request(self, enroll: Enroll, claim: str | None, report: Callable[[Answer], None]) -> Awaitable[Answer | None]:
        """A repeat of one that is open or done shares its answer. Raises if the call has another of its kind."""
        is_listing = bool(enroll.watchlists)
        if (earlier := self._requests.get(is_listing)) and not earlier.is_withdrawn:
            if (earlier.enroll.enroll, earlier.enroll.mode) != (enroll.enroll, enroll.mode):
                raise StreamerError("A call enrolls one speaker.", code="bad_request")
            return asyncio.shield(earlier.settled)
        self._requests[is_listing] = request = _Request(enroll, claim)
        work = self._add(request) if enroll.mode == "add" else self._enroll(request, self._gather(enroll))
        self._tasks.add(task := self._context.spawn(self._answer(request, work, report)))
        task.add_done_callback(self._tasks.discard)
        return asyncio.shield(request.settled)

    def note_claim(self, name: str) -> None:
        """A request under a claim that has now been corrected was under a mistyped name."""
        if (request := self._requests.get(False)) and request.answer is None:
            request.is_withdrawn |= request.claim == request.enroll.enroll != name
        self.wake()

    def wake(self) -> None:
        """The call has been heard further, or has ended."""
        self._changed.set()
        self._changed.clear()

    async def until_answered(self) -> None:
        self.wake()
        while self._tasks:
            await asyncio.wait(self._tasks)

    def _gather(self, enroll: Enroll) -> Awaitable[EnrollmentSpeech]:
        """Queued at once, so that the request keeps its place among the packets."""
        is_listing = bool(enroll.watchlists)
        seconds = self._least_seconds if is_listing else max(self._least_seconds, PLENTY_SECONDS)
        make = partial(
            EnrollmentSpeech,
            engine=self._audit.engine,
            seconds=seconds,
            is_listing=is_listing,
            any_voices=enroll.allow_several_voices,
        )
        return self._call.on_engine(partial(self._stream.gather, make))

    async def _answer(self, request: _Request, work: Awaitable[Stored], report: Callable[[Answer], None]) -> None:
        try:
            request.answer = await work
        except Exception as error:
            if not isinstance(error, StreamerError):
                log.exception("bug in an enrollment")
                error = StreamerError("The enrollment failed because of a bug in streamer.", code="internal")
            request.answer, request.is_withdrawn = Refused(request.enroll.enroll, error.code, str(error)), True
        report(request.answer)
        if request.settled.done():  # It had to wait. A repeat is told the answer.
            request.settled = asyncio.Future()
        request.settled.set_result(request.answer)

    async def _enroll(self, request: _Request, gathering: Awaitable[EnrollmentSpeech]) -> Stored:
        speech = await gathering
        try:
            pending = await self._threads.store(self._audit.begin_enrollment, request.enroll)
            for enrollment in filter(None, (speech.whole, speech.since)):
                await self._until(request, partial(speech.is_full, enrollment))
                self._check(request)
                if speech.since not in (None, enrollment) and await self._has_voice_changed():
                    continue
                try:
                    return await self._commit(request, pending, enrollment, self._least_seconds)
                except EnrollmentError as error:
                    if error.code not in ("several_voices", "too_short" if enrollment is speech.since else None):
                        raise
            raise _several_voices(request.enroll)
        finally:
            speech.discard()

    async def _add(self, request: _Request) -> Stored:
        """Only once the call has ended, because until then its accept can be withdrawn."""
        name = request.enroll.enroll
        if request.claim in (None, name):
            await self._until(request, lambda: False)
        if not (isinstance(result := self._call.ending, CallResult) and result.speaker == name):
            raise StreamerError("Only a call that ends accepted as that speaker can be added.", code="not_accepted")
        self._check(request)
        pending = await self._threads.store(self._audit.begin_enrollment, request.enroll)
        enrollment = await self._context.batcher.between_steps(partial(self._stream.call.enrollment, pending.earlier))
        return await self._commit(request, pending, enrollment, None)

    async def _has_voice_changed(self) -> bool:
        return await self._context.batcher.between_steps(lambda: said_by_one(self._stream.call)) is None

    async def _until(self, request: _Request, is_ready: Callable[[], bool]) -> None:
        while not (is_ready() or request.is_withdrawn or self._call.ending):
            if not request.settled.done():
                request.settled.set_result(None)
            await self._changed.wait()

    def _check(self, request: _Request) -> None:
        if self._stream.is_open and (replay := self._stream.call.replay):  # A listing too: the voice is the victim's.
            raise EnrollmentError(replay.advice(), code="replayed")
        if request.enroll.watchlists:
            return
        listing, ending = self._requests.get(True), self._call.ending
        if self._call.watchlist_match is not None or (listing and not listing.is_withdrawn):
            raise StreamerError("The voice matches the watch list, so it is not enrolled.", code="watchlisted")
        if request.is_withdrawn:
            raise StreamerError("The claim was corrected. Enroll under the new name.", code="claim_changed")
        if isinstance(ending, Failure) or (ending is not None and self._stream.was_cut_off):
            raise StreamerError("The call was cut short, so no one is enrolled from it.", code="interrupted")

    async def _commit(
        self, request: _Request, pending: PendingEnrollment, enrollment: Enrollment, least_seconds: float | None
    ) -> Stored:
        if isinstance(self._call.ending, Failure):  # Its last step may still be feeding the enrollment.
            await self._context.batcher.between_steps(lambda: None)
        return await self._threads.work(
            self._audit.commit_enrollment, request.enroll, pending, enrollment, least_seconds
        )


def enrollment_disabled() -> StreamerError:
    return StreamerError(
        "Enrollment in calls is off. Start the daemon with --allow-enrollment.", code="enrollment_disabled"
    )


def _several_voices(enroll: Enroll) -> EnrollmentError:
    way_out = (
        'To list it all the same, give "allow_several_voices": true.'
        if enroll.watchlists
        else "Ask again, and let the customer speak alone after that."
    )
    return EnrollmentError(f"The call seems to hold more than one voice. {way_out}", code="several_voices")
