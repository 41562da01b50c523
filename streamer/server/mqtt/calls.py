"""Calls on streamer/calls/<id>/."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from streamer.errors import StreamerError
from streamer.server.calls.ended import speech_gone
from streamer.server.calls.hub import Hub
from streamer.server.calls.live_call import LiveCall
from streamer.server.mqtt.results import publish_event
from streamer.transports.messages import (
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
    metadata_in,
    parse_request,
)
from streamer.transports.mqtt import topics
from streamer.transports.mqtt.client import Client

OVER_MQTT = ("mqtt", "topic", "hermes")
# Every worker hears these, because one may come after its call has ended.
_ENROLLS = topics.call(topics.ANY, "enroll")
_MAX_PENDING_REFUSALS = 100
_MAX_ID_IN_A_TOPIC = 1024

log = logging.getLogger(__name__)


class CallTopics:
    """Alone, a worker hears every call's topics. In a share, it hears starts in turn and then that call's topics."""

    def __init__(self, hub: Hub, client: Client, share: str | None) -> None:
        self._hub, self._client, self._share = hub, client, share
        self._starts = (f"$share/{share}/" if share else "") + topics.call(topics.ANY, "start")
        self._refusals: set[asyncio.Task[None]] = set()
        self.by_audio_topic: dict[str, LiveCall] = {}

    def filters(self) -> dict[str, int]:
        if not self._share:
            return {self._starts: 1, _ENROLLS: 1} | _filters(topics.ANY)
        starts = {_ENROLLS: 1} | ({} if self._hub.draining.is_set() else {self._starts: 1})
        return starts | {name: qos for call in self.by_audio_topic.values() for name, qos in _filters(call.id).items()}

    def leave_share(self) -> None:
        if self._share:
            self._client.unsubscribe([self._starts])

    def handle(self, topic: str, payload: bytes) -> None:
        if not topic.startswith(topics.CALLS):
            return
        call_id, _, action = topic.removeprefix(topics.CALLS).partition("/")
        if action == "enroll":
            self._enroll(call_id, payload)
            return
        call = self.by_audio_topic.get(topics.call(call_id, "audio"))
        if call is None:
            if action == "start" and len(call_id) <= _MAX_ID_IN_A_TOPIC:
                self._start(call_id, payload)
            return
        try:
            if action == "end":
                broken = bool(payload) and parse_request(payload, End).broken
                call.end("broken" if broken else "end", interrupted=broken)
            elif action == "claim":
                claim = parse_request(payload, Claim)
                call.claim(claim.claim, claim.metadata)
        except StreamerError as error:
            call.fail(error)

    def _enroll(self, call_id: str, payload: bytes) -> None:
        """The broker's users have no say in calls that came over HTTP."""
        if (record := self._hub.records.get(call_id)) is None or record.via not in OVER_MQTT:
            return
        if (call := self._hub.call_to_enroll(call_id)) is None:
            gone = speech_gone(self._hub.settings.calls)
            publish_event(self._client, call_id, Refused(None, gone.code, str(gone)))
            return
        try:
            call.enroll(parse_request(payload, Enroll))
        except StreamerError as error:
            call.refuse(error)

    def _start(self, call_id: str, payload: bytes) -> None:
        if self._hub.records.get(call_id) is not None:
            log.info("repeated start ignored", extra={"call_id": call_id})
            return
        try:
            request = parse_request(payload, Start)
            emit = partial(self._on_event, call_id)
            call = self._hub.start(request, emit, via="mqtt", call_id=call_id, notes_refusal=False)
        except StreamerError as error:
            refuse = partial(self._refuse, call_id, error, metadata_in(payload))
            if self._share and len(self._refusals) < _MAX_PENDING_REFUSALS:
                self._refusals.add(task := asyncio.create_task(self._unless_repeated(call_id, refuse)))
                task.add_done_callback(self._refusals.discard)
            else:
                refuse()
        else:
            self.by_audio_topic[topics.call(call_id, "audio")] = call

    async def _unless_repeated(self, call_id: str, refuse: Callable[[], None]) -> None:
        """An error in answer to a repeated start would seem to end a call that another worker follows."""
        with suppress(StreamerError):
            if await self._hub.is_repeat(call_id):
                return
        refuse()

    def _refuse(self, call_id: str, error: StreamerError, metadata: Metadata | None) -> None:
        self._hub.note_refusal(call_id, error, via="mqtt", metadata=metadata)
        publish_event(self._client, call_id, Failure.of(error, metadata))

    def _on_event(self, call_id: str, event: Event) -> None:
        if self._share and isinstance(event, Ready):
            self._client.subscribe(
                _filters(call_id), then=partial(self._announce, call_id, event), otherwise=partial(self._fail, call_id)
            )
            return
        publish_event(self._client, call_id, event)
        if isinstance(event, CallResult | Failure):
            del self.by_audio_topic[topics.call(call_id, "audio")]
            if self._share:
                self._client.unsubscribe(list(_filters(call_id)))

    def _announce(self, call_id: str, ready: Ready) -> None:
        if call_id in self._hub.calls:
            publish_event(self._client, call_id, ready)

    def _fail(self, call_id: str, error: StreamerError) -> None:
        """A broker may limit a connection's subscriptions. The calls that have theirs go on."""
        if call := self._hub.calls.get(call_id):
            call.fail(error)


def _filters(call_id: str) -> dict[str, int]:
    # Audio comes at QoS 0 whatever the gateway chose: an acknowledgement for each packet would double its cost.
    return {topics.call(call_id, action): int(action != "audio") for action in ("audio", "claim", "end")}
