"""What the bridges share: a call for each stream, and the claims and enrollments that belong to it."""

import asyncio
import logging
import math
import time
from collections.abc import Callable, Coroutine
from typing import Any

import msgspec

from streamer.errors import StreamerError
from streamer.transports.bridges.recent import Recent
from streamer.transports.messages import CallResult, Claim, Enroll, Event, Failure, Start, parse_request
from streamer.transports.mqtt.broker import Broker
from streamer.transports.mqtt.gateway import Gateway, OutgoingCall
from streamer.transports.mqtt.history import MAX_HELD_BYTES

MAX_STREAMS = 2000
MAX_REMEMBERED = 10_000
CLAIM_SECONDS = 60
# A stream that has been silent for longer may have hung up, and its name may be the next caller's by now.
PAUSE_SECONDS = 3.0
LATE_CLAIM_SECONDS = 5.0
# For this long after a stream, an enrollment under its name may be meant for its caller, and not for the next.
LATE_ENROLL_SECONDS = 300.0
# Longer than a broker takes to report a worker dead, so that whatever is not kept has been heard.
_REPLAY_SECONDS = 30
_KEEP_ALIVE_SECONDS = 0.25
_FAREWELL_SECONDS = 5.0
# The messages of other errors can name a speaker, and logs hold no names.
_NAMELESS_ERRORS = ("bad_audio", "broker_unavailable", "call_lost", "flood", "no_worker", "overloaded", "shutting_down")

Request = Claim | Enroll
log = logging.getLogger(__name__)


class Stream:
    """What is `held` came while the caller may have been gone, and counts only if this same stream goes on."""

    def __init__(self, name: str, call: OutgoingCall) -> None:
        self.name, self.call_id, self.call = name, call.id, call
        self.opened_at = self.heard_at = time.monotonic()
        self.closed_at: float | None = None
        self.held: dict[type, Request] = {}  # the latest of each kind

    def audio(self, packet: bytes) -> None:
        self.heard_at = time.monotonic()
        while self.held:
            self.ask(self.held.pop(Claim if Claim in self.held else Enroll))
        self.call.audio(packet)

    def ask(self, request: Request) -> None:
        if isinstance(request, Claim):
            self.call.claim(request.claim, request.metadata)
        else:
            self.call.enroll(request)


class Switchboard:
    """A stream has a name that the PBX's side can know. A claim or an enrollment published under that name, during
    the stream or shortly before it, goes to the stream's call, and to any retry of that call."""

    def __init__(self, broker: Broker) -> None:
        self._gateway = Gateway(broker, on_request=self._on_request)
        self._by_call_id: dict[str, Stream] = {}
        self._by_name: dict[str, list[Stream]] = {}
        self.last_closed: Recent[str, Stream] = Recent(MAX_REMEMBERED)
        self._early: Recent[tuple[str, type], tuple[Request, float]] = Recent(MAX_REMEMBERED)

    def open(self, name: str, call_id: str, start: Start, *, bytes_per_second: int, resumes: Stream | None) -> Stream:
        """A stream that `resumes` a closed one keeps its claim and what was found in it."""
        if call_id in self._by_call_id or call_id in self._gateway.calls:
            raise StreamerError(f"The call {call_id} is open already.", code="repeated_call")
        if resumes is not None:
            start = msgspec.structs.replace(
                start, earlier=resumes.call.history.findings, metadata=resumes.call.metadata
            )
        replay_bytes = min(_REPLAY_SECONDS * bytes_per_second, MAX_HELD_BYTES)
        stream = Stream(name, OutgoingCall(self._gateway, call_id, start, _log, replay_bytes=replay_bytes))
        self._by_call_id[call_id] = stream
        self._by_name.setdefault(name, []).append(stream)
        if resumes is not None:
            for request in (*map(Claim, resumes.call.claims), *resumes.held.values()):
                stream.ask(request)
        for kind in (Claim, Enroll):
            early, made_at = self._early.pop((name, kind), (None, 0.0))
            if early is not None and stream.opened_at - made_at <= CLAIM_SECONDS:
                stream.ask(early)
        log.info("call started", extra={"call_id": call_id})
        return stream

    def close(self, stream: Stream, *, broken: bool) -> None:
        """A call whose stream is `broken` cannot end accepted."""
        stream.call.end(broken=broken)
        stream.closed_at = time.monotonic()
        self.last_closed[stream.name] = self._by_call_id.pop(stream.call_id)
        self._by_name[stream.name].remove(stream)
        if not self._by_name[stream.name]:
            del self._by_name[stream.name]

    async def run(self, listen: Callable[[], Coroutine[Any, Any, None]], stop: asyncio.Event) -> None:
        """`listen` closes its streams when it is cancelled; their results are waited for."""
        async with asyncio.TaskGroup() as tasks:
            connection, listener = tasks.create_task(self._gateway.client.run()), tasks.create_task(listen())
            keeping_alive = tasks.create_task(self._keep_calls_alive())
            await stop.wait()
            keeping_alive.cancel()
            listener.cancel()
            await asyncio.wait([listener])
            deadline = time.monotonic() + _FAREWELL_SECONDS
            while self._gateway.calls and time.monotonic() < deadline:
                await asyncio.sleep(0.02)
            connection.cancel()

    async def _keep_calls_alive(self) -> None:
        while True:
            await asyncio.sleep(_KEEP_ALIVE_SECONDS)
            silent_since = time.monotonic() - _KEEP_ALIVE_SECONDS
            for stream in self._by_call_id.values():
                if stream.heard_at < silent_since:
                    stream.call.keep_alive()

    def _on_request(self, name: str, action: str, payload: bytes) -> None:
        try:
            request: Request = parse_request(payload, Claim) if action == "claim" else parse_request(payload, Enroll)
        except StreamerError:  # Its message could quote a name.
            _ignore(action, name, f'It is not a valid message with "{action}": NAME.')
            return
        now, closed = time.monotonic(), self.last_closed.get(name)
        closed_for = math.inf if closed is None or closed.closed_at is None else now - closed.closed_at
        if call := self._by_call_id[name].call if name in self._by_call_id else self._gateway.calls.get(name):
            if isinstance(request, Claim):
                call.claim(request.claim, request.metadata)
            else:
                call.enroll(request, is_published=name == call.id)
        elif streams := self._by_name.get(name):
            _ask_by_name(streams, request, now)
        elif isinstance(request, Enroll) and closed is not None and closed_for <= LATE_ENROLL_SECONDS:
            _enroll_late(closed, request, closed_for)
        elif closed is not None and closed_for <= LATE_CLAIM_SECONDS:
            _hold(closed, request)
        elif len(name) <= 128 and not (isinstance(request, Enroll) and _is_about_the_past(request)):
            self._early[name, type(request)] = (request, now)


def _ask_by_name(streams: list[Stream], request: Request, now: float) -> None:
    """In doubt a claim can void a call that has another, but cannot bring about an accept. No one is enrolled."""
    newest, is_claim = streams[-1], isinstance(request, Claim)
    rivals = [stream for stream in streams[:-1] if stream.heard_at > newest.opened_at]
    if rivals:
        cause = "Its sender has several streams at once. Publish it under the call's id."
        _ignore("claim" if is_claim else "enroll", newest.name, cause)
        for stream in (*rivals, newest):
            if is_claim and stream.call.has_final_claim:
                stream.ask(request)
    elif now - newest.heard_at <= PAUSE_SECONDS or (
        newest.call.has_final_claim if isinstance(request, Claim) else _is_about_the_past(request)
    ):
        newest.ask(request)
    else:
        _hold(newest, request)


def _is_about_the_past(request: Enroll) -> bool:
    """An addition or a listing follows what was heard, so it cannot be meant for a caller who is yet to come."""
    return request.mode == "add" or bool(request.watchlists)


def _enroll_late(closed: Stream, request: Enroll, closed_for: float) -> None:
    if closed.name == closed.call.id:
        return  # The worker has heard it too.
    if _is_about_the_past(request) or closed.name == closed.call_id:
        closed.ask(request)
    elif closed_for <= LATE_CLAIM_SECONDS:
        _hold(closed, request)
    else:
        _ignore("enroll", closed.name, "It could be for the last stream or the next. Publish it under the call's id.")


def _hold(stream: Stream, request: Request) -> None:
    stream.held[type(request)] = request
    cause = "The stream is silent or has just ended. The message counts if it goes on, and not for the next stream."
    log.warning(f"{type(request).__name__.lower()} held", extra={"stream": stream.name, "cause": cause})


def _ignore(action: str, name: str, cause: str) -> None:
    log.warning(f"{action} ignored", extra={"stream": name[:128], "cause": cause})


def _log(call_id: str, event: Event) -> None:
    if isinstance(event, CallResult):
        details = {"verdict": event.verdict, "reason": event.reason, "ended_by": event.ended_by}
        log.info("call ended", extra={"call_id": call_id, **details})
    elif isinstance(event, Failure):
        cause = {"cause": event.message} if event.code in _NAMELESS_ERRORS else {}
        log.error("call failed", extra={"call_id": call_id, "code": event.code, **cause})
