"""The daemon's core, which knows no transport. MQTT, WebSocket, Twilio and uploads are its clients.

    call = hub.start(Start(encoding="pcmu", claim="alice"), emit, via="mqtt", call_id="c1")
    call.audio(packet); call.claim(name); call.enroll(Enroll(name, consent)); call.end()

`emit` is then called on the event loop with `Ready`, an `Update` for every 250 ms of speech, `Stored` or `Refused`
for an enrollment, and exactly one `CallResult` or `Failure` (which may come without `Ready`). Only an enrollment's
answer can follow that. It must not block.
`streamer.transports.messages` has these types, `parse_request` and `encode_event`.
"""

import asyncio
import logging
import secrets
import time
from collections.abc import Callable, Coroutine, Iterable
from typing import Any

import msgspec

from streamer import Update
from streamer.arrays import Samples
from streamer.errors import StreamerError
from streamer.server.calls.audit import CallAudit, RepeatedCallError
from streamer.server.calls.audit_writer import AuditWriter
from streamer.server.calls.batcher import Batcher
from streamer.server.calls.context import CallContext
from streamer.server.calls.ended import EndedCalls
from streamer.server.calls.erasures import Erasures
from streamer.server.calls.live_call import Emit, LiveCall
from streamer.server.calls.load import FULL_LOAD
from streamer.server.calls.model_watch import ModelWatch
from streamer.server.calls.peers import Peers
from streamer.server.calls.records import CallRecord, Records
from streamer.server.calls.site_rate import engine_at
from streamer.server.calls.threads import Threads
from streamer.server.calls.upkeep import keep_up
from streamer.server.household.household import Household
from streamer.server.metrics import Metrics
from streamer.server.settings import Settings
from streamer.server.webhooks.messages import messages_for
from streamer.server.webhooks.sender import WebhookSender
from streamer.store import checked_name
from streamer.store.model_choice import ModelChoice
from streamer.store.outbox import Outbox
from streamer.store.roster import Roster
from streamer.transports.messages import CallResult, Event, Failure, Metadata, Start, check_call_id

_CLOCK_SECONDS = 0.25
_FAREWELL_SECONDS = 5.0
_MAX_LINGERING = 500
_MAX_LEARNING = 8

log = logging.getLogger(__name__)


class Health(msgspec.Struct, frozen=True):
    ok: bool
    draining: bool
    checks: dict[str, bool]


class Hub:
    """Make it and use it on one event loop, with `run` as a task.

    `roster` (with its `store` and `engine`) blocks, so reach it through `threads`.
    `records` holds live and recent calls, `calls` the live ones by id, and `metrics.render()` the Prometheus page.
    """

    def __init__(self, roster: Roster, settings: Settings, model: ModelChoice | None = None) -> None:
        self.roster, self.settings, self.worker = roster, settings, settings.worker_name
        self.records, self.metrics, self.audit_writer = Records(), Metrics(), AuditWriter(roster.store)
        self.batcher = Batcher(roster.engine, self.metrics.step_seconds.observe)
        self.threads = Threads()
        self.model_watch = ModelWatch(roster.store, self.threads, model or ModelChoice())
        self.household = Household(roster, settings, self.threads)
        self.calls: dict[str, LiveCall] = {}
        self._ended = EndedCalls(self.records, settings.calls.keep_ended_seconds)
        self.erasures = Erasures(roster.store, self.records, self.calls, self.threads, self.audit_writer)
        self._context = CallContext(
            self.worker,
            settings.calls,
            self.threads,
            self.batcher,
            self.audit_writer,
            self._note,
            asyncio.Semaphore(_MAX_LEARNING),
            self._spawn,
        )
        self.peers = Peers()
        self.webhooks: WebhookSender | None = None
        if settings.webhook is not None:
            outbox = Outbox(roster.store.database, roster.store.keyring, settings.share or "")
            self.webhooks = WebhookSender(settings.webhook, outbox, self.audit_writer, self.metrics)
        self.draining = asyncio.Event()
        self.checks: dict[str, Callable[[], bool]] = {"store": lambda: self.audit_writer.store_is_up}
        self._tasks: set[asyncio.Task[None]] = set()
        self.metrics.gauge("calls_open", "Calls being followed", lambda: len(self.calls))
        self.metrics.gauge("load", f"How busy the worker is; full at {FULL_LOAD}", lambda: self.batcher.load.now)
        self.metrics.gauge("audit_waiting", "Audit entries that wait for the store", lambda: self.audit_writer.waiting)
        self.metrics.gauge(
            "model_differs", "1 when the store has another model", lambda: bool(self.model_watch.instead)
        )
        self.metrics.gauge("healthy", "1 when the health check passes", lambda: self.health().ok)

    def start(
        self,
        request: Start,
        emit: Emit,
        *,
        via: str,
        call_id: str | None = None,
        everyone: bool = False,
        counts_lone_member: bool = True,
        false_accept_rate: float | None = None,
        notes_refusal: bool = True,
    ) -> LiveCall:
        """Opens a call, with a random id if none is given. `via` names the transport in records and the audit log.

        Raises StreamerError when it is refused outright: `bad_request`, `bad_name`, `repeated_call`, `overloaded` or
        `shutting_down`. What the store has to say comes as a `Failure`: `unknown_speaker`, `unknown_group`,
        `empty_group`, `locked`, `store_unavailable`, or `repeated_call` from another worker or an earlier run.
        `everyone` identifies among all who are on no watch list, when the request names no claim or group.
        A group of one counts as a claim on its member. A source that hears a whole room turns `counts_lone_member` off,
        or each guest and each short command would bring a lock nearer. `false_accept_rate` is one that the settings
        give this source in place of the engine's. It may be looser, so it must never come from a client.
        Whoever cannot tell yet if a refused start is a repeat of another worker's turns `notes_refusal` off, and
        calls `note_refusal` when it knows.
        """
        is_new, call_id = call_id is None, secrets.token_hex(8) if call_id is None else call_id
        check_call_id(call_id)
        if self.records.get(call_id) is not None:
            raise RepeatedCallError(call_id)
        try:
            self._admit()
            if request.claim is not None:
                request = msgspec.structs.replace(request, claim=checked_name(request.claim))
            for name in filter(None, (request.enroll, request.earlier.watchlist_match if request.earlier else None)):
                checked_name(name)
        except StreamerError as error:
            if notes_refusal:
                self.note_refusal(call_id, error, via=via, metadata=request.metadata)
            raise Failure.of(error, request.metadata).as_error() from None
        audit = self._audit(call_id, via, counts_lone_member=counts_lone_member)
        if false_accept_rate is not None:
            audit.engine = engine_at(audit.engine, false_accept_rate)
        record = CallRecord(
            call_id, via, request.claim, request.group, metadata=request.metadata, subjects=audit.subjects
        )
        self.records.open(record)
        call = self.calls[call_id] = LiveCall(self._context, request, record, audit, emit)
        self._spawn(call.run(is_new=is_new, everyone=everyone))
        return call

    def call_to_enroll(self, call_id: str) -> LiveCall | None:
        """A call that is live, or has just ended and still has its speech."""
        return self.calls.get(call_id) or self._ended.get(call_id)

    async def judge(
        self, request: Start, recording: Iterable[Samples], *, via: str, everyone: bool = False
    ) -> tuple[str, CallResult]:
        """A whole recording as one call, as fast as it can be heard, without waiting on or holding up the live calls.

        `recording` gives chunks at `request.sample_rate` and is read on the work thread, so it may decode as it goes.
        The request's encoding is not used. Limits, attempts and the audit log apply. Gives the call's
        id and its result, or raises StreamerError.
        """
        call = self.start(request, lambda event: None, via=via, everyone=everyone)
        call.end_with(recording)
        outcome = await asyncio.shield(call.outcome)
        if isinstance(outcome, Failure):
            raise outcome.as_error()
        return call.id, outcome

    def health(self) -> Health:
        checks, draining = {name: check() for name, check in self.checks.items()}, self.draining.is_set()
        return Health(all(checks.values()) and not draining, draining, checks)

    async def is_repeat(self, call_id: str) -> bool:
        """Whether another worker has had this id. If none has, none will."""
        return not await self.threads.store(self._audit(call_id, "").take)

    def note_refusal(self, call_id: str, error: StreamerError, *, via: str, metadata: Metadata | None = None) -> None:
        if self.records.get(call_id) is None:
            self.records.open(record := CallRecord(call_id, via, metadata=metadata))
            self._note(record, Failure.of(error, metadata))

    def _note(self, record: CallRecord, event: Event) -> None:
        is_repeat, before = isinstance(event, Failure) and event.code == RepeatedCallError.code, record.state
        self.records.note(record, event)
        if self.webhooks is not None and not is_repeat:
            for body in messages_for(record, event, before):
                self.webhooks.send(record.call_id, body)
        if isinstance(event, Update):
            return
        self.metrics.count(event, record.via)
        if isinstance(event, CallResult | Failure):
            if call := self.calls.pop(record.call_id, None):
                self._ended.add(call)
            fields = ("code",) if isinstance(event, Failure) else ("verdict", "reason", "ended_by", "seconds")
            details = {field: getattr(event, field) for field in fields}
            log.info("call ended", extra={"call_id": record.call_id, "via": record.via, **details})
            if is_repeat:
                self.records.forget(record)  # the call is another worker's to report

    async def run(self) -> None:
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self.batcher.run())
                tasks.create_task(self.audit_writer.run())
                tasks.create_task(self.erasures.watch())
                tasks.create_task(self.model_watch.run())
                tasks.create_task(
                    keep_up(self.roster, self.threads, self.settings.expire_days, f"upkeep:{self.worker}")
                )
                if self.webhooks is not None:
                    tasks.create_task(self.webhooks.run())
                while True:
                    await asyncio.sleep(_CLOCK_SECONDS)
                    self._ended.prune()
                    now = time.monotonic()
                    for call in list(self.calls.values()):
                        call.check_clock(now)
        finally:
            self.threads.close()

    async def drain(self, hurry: asyncio.Event) -> None:
        """Takes no new calls, and lets the open ones finish until their time is up or `hurry` is set."""
        self.draining.set()
        deadline = time.monotonic() + self.settings.calls.drain_seconds
        while self._tasks and not hurry.is_set() and time.monotonic() < deadline:
            await asyncio.sleep(0.02)
        for call in list(self.calls.values()):
            call.end("shutdown", interrupted=True)
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=_FAREWELL_SECONDS)
        for call in list(self.calls.values()):
            call.abandon(_shutting_down())
        await self.audit_writer.flush(_FAREWELL_SECONDS)
        if self.webhooks is not None:
            await self.webhooks.flush(_FAREWELL_SECONDS)

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)
        return task

    def _admit(self) -> None:
        if self.draining.is_set():
            raise _shutting_down()
        # A call that has failed still has its task until the store has answered it.
        followed = max(len(self.calls), len(self._tasks) - _MAX_LINGERING)
        if followed >= self.settings.calls.max_calls or (self.calls and self.batcher.load.now > FULL_LOAD):
            raise StreamerError(
                f"The worker is full, with {len(self.calls)} calls. Try again, or add workers.", code="overloaded"
            )

    def _audit(self, call_id: str, via: str, *, counts_lone_member: bool = True) -> CallAudit:
        actor = f"{via}:{self.worker}"
        return CallAudit(self.roster, self.settings.calls, call_id, actor, counts_lone_member=counts_lone_member)


def _shutting_down() -> StreamerError:
    return StreamerError("The worker is shutting down. Start the call again.", code="shutting_down")
