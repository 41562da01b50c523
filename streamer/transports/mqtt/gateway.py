"""A gateway's side of calls: start, wait for a worker, stream, and start again elsewhere if that worker dies."""

import asyncio
import logging
import unicodedata
from collections.abc import Callable
from functools import partial

import msgspec

from streamer.engine.events import Update
from streamer.transports.messages import (
    MAX_CLAIMS,
    CallResult,
    Claim,
    End,
    Enroll,
    Event,
    Failure,
    Metadata,
    Ready,
    Refused,
    Start,
    Stored,
    check_call_id,
    retry_call_id,
)
from streamer.transports.mqtt import topics
from streamer.transports.mqtt.broker import Broker
from streamer.transports.mqtt.client import Client
from streamer.transports.mqtt.history import CallHistory

MAX_RETRIES = 3
_ANSWER_SECONDS = 15.0
_NO_WORKER_SECONDS = 3.0
_KINDS = ("ready", "score", "enrolled", "refused", "result", "error")
_EVENTS = msgspec.json.Decoder(Event)

log = logging.getLogger(__name__)


class Gateway:
    """Run `client.run` as a task. `on_request` hears each `claim` and `enroll` that anyone publishes: the call's id,
    the action and the payload."""

    def __init__(self, broker: Broker, *, on_request: Callable[[str, str, bytes], None] | None = None) -> None:
        self.client = Client(broker, on_message=self._on_message, on_connect=self._on_connect)
        self.connected = asyncio.Event()
        self.workers: set[str] = set()
        self.calls: dict[str, OutgoingCall] = {}
        self._on_request = on_request

    def _on_connect(self) -> None:
        self.workers.clear()
        requests = {topics.call(topics.ANY, action): 1 for action in ("claim", "enroll")} if self._on_request else {}
        self.client.subscribe({topics.status(topics.ANY): 1} | requests, then=self.connected.set)
        for call in list(self.calls.values()):
            call.restart("the broker was lost")  # and with it audio, and perhaps the result

    def _on_message(self, topic: str, payload: bytes, retained: bool) -> None:
        _, root, name, action = topic.split("/")
        if root == "workers":
            self._on_status(name, online=payload == topics.ONLINE)
        elif retained:
            return
        elif root == "calls" and self._on_request:
            self._on_request(name, action, payload)
        elif call := self.calls.get(name):
            try:
                event = _EVENTS.decode(payload)
            except (msgspec.DecodeError, UnicodeError, RecursionError):
                log.warning("malformed message ignored", extra={"topic": topic})
            else:
                call.hear(event)

    def _on_status(self, worker: str, *, online: bool) -> None:
        (self.workers.add if online else self.workers.discard)(worker)
        for call in list(self.calls.values()):
            if online:
                call.offer()
            elif call.worker == worker:
                call.restart(f"the worker {worker} died")


class OutgoingCall:
    """`on_event` gets the current id and each event, and last exactly one result or failure.

    A retry has the id `<first id>.retry<N>`, hears the last `replay_bytes` of audio again, and is told what the call
    has shown so far.
    """

    def __init__(
        self,
        gateway: Gateway,
        call_id: str,
        start: Start,
        on_event: Callable[[str, Event], None],
        *,
        replay_bytes: int,
    ) -> None:
        check_call_id(call_id)
        self.id = self._first_id = call_id
        self.worker: str | None = None
        self.is_over = False
        self.history = CallHistory(replay_bytes, start.earlier)
        self.claims = [] if start.claim is None else [unicodedata.normalize("NFC", start.claim)]
        self._gateway, self._client, self._on_event = gateway, gateway.client, on_event
        # If this process dies, its calls fall idle, and that must not pass for a hang-up.
        self._start = msgspec.structs.replace(start, needs_end=True)
        self._enrolls: list[Enroll] = []  # those that have had no answer
        self._claim_has_voice = False
        self._end: End | None = None
        self._retries, self._subscribed = 0, False
        self._timer: asyncio.TimerHandle | None = None
        self._begin(_ANSWER_SECONDS if gateway.workers else _NO_WORKER_SECONDS)

    def audio(self, packet: bytes) -> None:
        if self.is_over:
            return
        sent = self.worker is not None and self._client.connected
        self.history.add(packet, sent=sent)
        if sent:
            self._client.publish(self._audio_topic, packet)

    def keep_alive(self) -> None:
        """For a call on hold, which the worker would otherwise end as idle."""
        if self.worker is not None:
            self._client.publish(self._audio_topic, b"")

    @property
    def metadata(self) -> Metadata | None:
        return self._start.metadata

    @property
    def has_final_claim(self) -> bool:
        """Whether another claim would void the call, and not correct it."""
        return bool(self.claims) and (self._claim_has_voice or not self._start.allow_unenrolled)

    def claim(self, name: str, metadata: Metadata | None = None) -> None:
        """Another name goes to the worker too, which takes it as a correction or ends the call with `claim_changed`."""
        name = unicodedata.normalize("NFC", name)
        is_new = name not in self.claims and len(self.claims) <= MAX_CLAIMS
        if is_new:
            self.claims.append(name)
        if has_news := metadata not in (None, self._start.metadata):
            self._start = msgspec.structs.replace(self._start, metadata=metadata)
        if (is_new or has_news) and self.worker is not None:
            self._send("claim", Claim(name, metadata))

    def enroll(self, request: Enroll, *, is_published: bool = False) -> None:
        """It is kept for a retry until it is answered. One that `is_published` under this id needs no passing on."""
        if request not in self._enrolls:
            self._enrolls = [*self._enrolls[-MAX_CLAIMS:], request]
        if not is_published and (self.worker is not None or self.is_over):
            self._send("enroll", request)

    def end(self, *, broken: bool = False) -> None:
        self._end = End(broken or self.history.lost_unsent_audio)
        if self.worker is not None:
            self._client.publish(topics.call(self.id, "end"), msgspec.json.encode(self._end), qos=1)
            self._expect_answer(_ANSWER_SECONDS)

    def offer(self) -> None:
        """Workers ignore a repeated start, so it is safe to offer it again to one that has just come."""
        if self._subscribed and self.worker is None:
            self._client.publish(topics.call(self.id, "start"), msgspec.json.encode(self._start), qos=1)

    def hear(self, event: Event) -> None:
        if isinstance(event, Update | CallResult):
            self.history.note(event)
            self._claim_has_voice = event.best_match is not None
        elif isinstance(event, Stored | Refused):
            self._enrolls = [one for one in self._enrolls if unicodedata.normalize("NFC", one.enroll) != event.name]
        if _another_worker_may_help(event) and len(self._gateway.workers) > 1 and self._retries < MAX_RETRIES:
            self.restart("its worker is full or shutting down")
        elif isinstance(event, CallResult | Failure):
            self._finish(event)
        else:
            self._on_event(self.id, event)
            if isinstance(event, Ready) and self.worker is None:
                self._catch_up(event.worker)
            elif self._end is not None:
                self._expect_answer(_ANSWER_SECONDS)

    def restart(self, cause: str) -> None:
        if self._retries == MAX_RETRIES:
            self._finish(Failure("call_lost", f"The call was given up after {MAX_RETRIES} retries: {cause}."))
            return
        self._leave()
        self._retries += 1
        self._start = msgspec.structs.replace(self._start, earlier=self.history.begin_retry())
        lost_id, self.id = self.id, retry_call_id(self._first_id, self._retries)
        log.warning("The call %s starts again as %s: %s.", lost_id, self.id, cause)
        self._begin(_ANSWER_SECONDS)

    def _begin(self, patience: float) -> None:
        self._gateway.calls[self.id], self._audio_topic = self, topics.call(self.id, "audio")
        self._client.subscribe(self._filters(), then=partial(self._on_subscribed, self.id))
        self._expect_answer(patience)

    def _on_subscribed(self, call_id: str) -> None:
        if call_id == self.id and not self.is_over:
            self._subscribed = True
            self.offer()

    def _catch_up(self, worker: str) -> None:
        self.worker = worker
        self._expect_answer(None)
        for name in self.claims:
            if name != self._start.claim or self._start.metadata is not None:
                self._send("claim", Claim(name, self._start.metadata))
        for packet in self.history.packets:
            self._client.publish(self._audio_topic, packet)
        for request in self._enrolls:
            self._send("enroll", request)
        if self._end is not None:
            self.end(broken=self._end.broken)

    def _send(self, action: str, request: Claim | Enroll) -> None:
        self._client.publish(topics.call(self.id, action), msgspec.json.encode(request), qos=1)

    def _expect_answer(self, seconds: float | None) -> None:
        if self._timer is not None:
            self._timer.cancel()
        self._timer = None if seconds is None else asyncio.get_running_loop().call_later(seconds, self._on_silence)

    def _on_silence(self) -> None:
        if not self._client.connected:
            self._finish(Failure("broker_unavailable", "The broker went away during the call."))
        elif self._gateway.workers:
            self.restart("no worker answered (its id was used before, or the broker's ACL stops this user's calls)")
        else:
            self._finish(Failure("no_worker", "No worker is online on this broker. Start one with `streamer serve`."))

    def _finish(self, event: CallResult | Failure) -> None:
        self._leave()
        self.is_over = True
        self.history.packets.clear()
        self._on_event(self.id, event)

    def _leave(self) -> None:
        self._expect_answer(None)
        self._client.unsubscribe(list(self._filters()))
        del self._gateway.calls[self.id]
        self.worker, self._subscribed = None, False

    def _filters(self) -> dict[str, int]:
        return {topics.result(self.id, kind): 1 for kind in _KINDS}


def _another_worker_may_help(event: Event) -> bool:
    if isinstance(event, Failure):
        return event.code in ("overloaded", "shutting_down")
    return isinstance(event, CallResult) and event.ended_by == "shutdown"
