"""Calls on a site's own topics. The first packet starts one; an `end` topic or silence on the topic ends it."""

from collections import OrderedDict
from functools import partial

from streamer.errors import StreamerError
from streamer.server.calls.hub import Hub
from streamer.server.calls.live_call import LiveCall
from streamer.server.mqtt.results import publish_event
from streamer.server.settings import TopicSettings
from streamer.transports.messages import CallResult, Event, Failure, Start
from streamer.transports.mqtt.client import Client
from streamer.transports.mqtt.patterns import TopicPattern

_MAX_ENDED = 5000


class SiteTopics:
    def __init__(self, hub: Hub, client: Client, settings: TopicSettings) -> None:
        self._hub, self._client, self._settings = hub, client, settings
        self._audio = TopicPattern(settings.audio)
        self._end = TopicPattern(settings.end) if settings.end else None
        self._calls: dict[str, LiveCall] = {}
        # Audio goes on after an error or a limit, and each packet of it would start the call again.
        self._ended: OrderedDict[str, None] = OrderedDict()

    def filters(self) -> dict[str, int]:
        return {self._audio.filter: 0} | ({self._end.filter: 1} if self._end else {})

    def handle(self, topic: str, payload: bytes) -> None:
        if self._end and (fields := self._end.match(topic)):
            if call := self._calls.get(fields["call"]):
                call.end()
        elif fields := self._audio.match(topic):
            call_id = fields["call"]
            if call_id in self._ended:
                self._ended.move_to_end(call_id)
            elif call := self._calls.get(call_id) or self._start(call_id, fields):
                if fields.get("claim", call.record.claim) != call.record.claim:
                    call.claim(fields["claim"])
                call.audio(payload)

    def _start(self, call_id: str, fields: dict[str, str]) -> LiveCall | None:
        settings = self._settings
        request = Start(
            encoding=settings.encoding,
            sample_rate=settings.sample_rate,
            l16_payload_type=settings.l16_payload_type,
            claim=fields.get("claim"),
            group=fields.get("group", settings.group),
            watchlist=settings.watchlist,
            allow_unenrolled=settings.allow_unenrolled,
            needs_end=self._end is not None,
        )
        try:
            call = self._hub.start(request, partial(self._on_event, call_id), via="topic", call_id=call_id)
        except StreamerError as error:
            self._on_event(call_id, Failure(error.code, str(error)))
            return None
        self._calls[call_id] = call
        return call

    def _on_event(self, call_id: str, event: Event) -> None:
        publish_event(self._client, call_id, event)
        if isinstance(event, CallResult | Failure):
            self._calls.pop(call_id, None)
            self._ended[call_id] = None
            if len(self._ended) > _MAX_ENDED:
                self._ended.popitem(last=False)
