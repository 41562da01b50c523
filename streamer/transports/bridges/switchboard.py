"""What the bridges share: a call for each stream, and the claim that belongs to it."""

import asyncio
import logging
import time
from collections.abc import Callable, Coroutine
from typing import Any

import msgspec

from streamer.errors import StreamerError
from streamer.transports.bridges.recent import Recent
from streamer.transports.messages import CallResult, Claim, Event, Failure, Start, parse_request
from streamer.transports.mqtt.broker import Broker
from streamer.transports.mqtt.gateway import Gateway, OutgoingCall
from streamer.transports.mqtt.history import MAX_HELD_BYTES

MAX_STREAMS = 2000
MAX_REMEMBERED = 10_000
CLAIM_SECONDS = 60
# A stream that has been silent for longer may have hung up, and its name may be the next caller's by now.
PAUSE_SECONDS = 3.0
LATE_CLAIM_SECONDS = 5.0
# Longer than a broker takes to report a worker dead, so that whatever is not kept has been heard.
_REPLAY_SECONDS = 30
_KEEP_ALIVE_SECONDS = 0.25
_FAREWELL_SECONDS = 5.0
# The messages of other errors can name a speaker, and logs hold no names.
_NAMELESS_ERRORS = ("bad_audio", "broker_unavailable", "call_lost", "flood", "no_worker", "overloaded", "shutting_down")

log = logging.getLogger(__name__)


class Stream:
    """`held_claim` came while the caller may have been gone, and counts only if this same stream goes on."""

    def __init__(self, name: str, call: OutgoingCall) -> None:
        self.name, self.call_id, self.call = name, call.id, call
        self.opened_at = self.heard_at = time.monotonic()
        self.closed_at: float | None = None
        self.held_claim: str | None = None

    def audio(self, packet: bytes) -> None:
        self.heard_at = time.monotonic()
        if self.held_claim is not None:
            self.call.claim(self.held_claim)
            self.held_claim = None
        self.call.audio(packet)


class Switchboard:
    """A stream has a name that the PBX's side can know. A claim published under that name, during the stream or
    shortly before it, goes to the stream's call, and to any retry of that call."""

    def __init__(self, broker: Broker) -> None:
        self._gateway = Gateway(broker, on_claim=self._on_claim)
        self._by_call_id: dict[str, Stream] = {}
        self._by_name: dict[str, list[Stream]] = {}
        self.last_closed: Recent[str, Stream] = Recent(MAX_REMEMBERED)
        self._early_claims: Recent[str, tuple[str, float]] = Recent(MAX_REMEMBERED)

    def open(self, name: str, call_id: str, start: Start, *, bytes_per_second: int, resumes: Stream | None) -> Stream:
        """A stream that `resumes` a closed one keeps its claim and what was found in it."""
        if call_id in self._by_call_id or call_id in self._gateway.calls:
            raise StreamerError(f"The call {call_id} is open already.", code="repeated_call")
        if resumes is not None:
            start = msgspec.structs.replace(start, earlier=resumes.call.history.findings)
        replay_bytes = min(_REPLAY_SECONDS * bytes_per_second, MAX_HELD_BYTES)
        stream = Stream(name, OutgoingCall(self._gateway, call_id, start, _log, replay_bytes=replay_bytes))
        self._by_call_id[call_id] = stream
        self._by_name.setdefault(name, []).append(stream)
        if resumes is not None:
            for claim in filter(None, [*resumes.call.claims, resumes.held_claim]):
                stream.call.claim(claim)
        early, made_at = self._early_claims.pop(name, (None, 0.0))
        if early is not None and stream.opened_at - made_at <= CLAIM_SECONDS:
            stream.call.claim(early)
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

    def _on_claim(self, name: str, payload: bytes) -> None:
        try:
            claim = parse_request(payload, Claim).claim
        except StreamerError:
            log.warning("claim ignored", extra={"stream": name[:128], "cause": 'It is not {"claim": NAME}.'})
            return
        now, closed = time.monotonic(), self.last_closed.get(name)
        if call := self._by_call_id[name].call if name in self._by_call_id else self._gateway.calls.get(name):
            call.claim(claim)
        elif streams := self._by_name.get(name):
            _claim_by_name(streams, claim, now)
        elif closed is not None and closed.closed_at is not None and now - closed.closed_at <= LATE_CLAIM_SECONDS:
            _hold(closed, claim)
        elif len(name) <= 128:
            self._early_claims[name] = (claim, now)


def _claim_by_name(streams: list[Stream], claim: str, now: float) -> None:
    """In doubt a claim can void a call that has another, but cannot bring about an accept."""
    newest = streams[-1]
    rivals = [stream for stream in streams[:-1] if stream.heard_at > newest.opened_at]
    if rivals:
        cause = "Its sender has several streams at once. Publish it under the call's id."
        log.warning("claim ignored", extra={"stream": newest.name, "cause": cause})
        for stream in (*rivals, newest):
            if stream.call.claims:
                stream.call.claim(claim)
    elif newest.call.claims or now - newest.heard_at <= PAUSE_SECONDS:
        newest.call.claim(claim)
    else:
        _hold(newest, claim)


def _hold(stream: Stream, claim: str) -> None:
    stream.held_claim = claim
    cause = "The stream is silent or has just ended. The claim counts if it goes on, and not for the next stream."
    log.warning("claim held", extra={"stream": stream.name, "cause": cause})


def _log(call_id: str, event: Event) -> None:
    if isinstance(event, CallResult):
        details = {"verdict": event.verdict, "reason": event.reason, "ended_by": event.ended_by}
        log.info("call ended", extra={"call_id": call_id, **details})
    elif isinstance(event, Failure):
        cause = {"cause": event.message} if event.code in _NAMELESS_ERRORS else {}
        log.error("call failed", extra={"call_id": call_id, "code": event.code, **cause})
