"""A worker's one connection to the broker, and its status there."""

import asyncio
import logging
from functools import partial

from streamer.server.calls.answers import answer_peer
from streamer.server.calls.hub import Hub
from streamer.server.mqtt.calls import OVER_MQTT, CallTopics
from streamer.server.mqtt.satellites import Satellites
from streamer.server.mqtt.share import Share
from streamer.server.mqtt.site_topics import SiteTopics
from streamer.server.settings import Settings
from streamer.transports.mqtt import topics
from streamer.transports.mqtt.broker import Broker
from streamer.transports.mqtt.client import Client
from streamer.transports.mqtt.connection import Message

log = logging.getLogger(__name__)


async def serve_mqtt(hub: Hub, settings: Settings) -> None:
    """Runs until cancelled."""
    assert settings.broker is not None
    await _Service(hub, settings, settings.broker).run()


class _Service:
    def __init__(self, hub: Hub, settings: Settings, broker: Broker) -> None:
        self._hub, self._status, self._online = hub, topics.status(hub.worker), False
        self._client = client = Client(
            broker,
            on_message=self._on_message,
            on_connect=self._on_connect,
            on_disconnect=self._on_disconnect,
            will=Message(self._status, topics.OFFLINE, qos=1, retain=True),
        )
        self._calls = CallTopics(hub, client, settings.share)
        self._sources: list[CallTopics | SiteTopics | Satellites] = [
            self._calls,
            *(SiteTopics(hub, client, site) for site in settings.topics),
            *([Satellites(hub, client, settings.hermes)] if settings.hermes else []),
        ]
        self._share: Share | None = None
        if settings.share:
            store, answer = hub.roster.store, partial(answer_peer, hub)
            hub.peers = self._share = Share(settings.share, hub.worker, client, store, hub.threads, answer)
        hub.checks["broker"] = lambda: self._online

    async def run(self) -> None:
        connection = asyncio.create_task(self._client.run())
        draining = asyncio.create_task(self._hub.draining.wait())
        greeting = asyncio.create_task(self._share.run()) if self._share else None
        draining.add_done_callback(lambda _: self._calls.leave_share())
        try:
            await asyncio.shield(connection)
        finally:
            if not connection.done():
                await self._client.flush()  # the last results, before the will says that this worker is gone
                connection.cancel()
                await asyncio.wait([connection])
            for task in filter(None, (draining, greeting)):
                task.cancel()

    def _on_message(self, topic: str, payload: bytes, retained: bool) -> None:
        if retained:  # a replay of something old, which the broker hands to every new subscriber
            return
        if (call := self._calls.by_audio_topic.get(topic)) is not None:
            call.audio(payload)
        else:
            for source in self._sources:
                source.handle(topic, payload)
            if self._share:
                self._share.handle(topic, payload)

    def _on_connect(self) -> None:
        if self._share:
            self._share.join()
        filters = {name: qos for source in self._sources for name, qos in source.filters().items()}
        if filters:
            self._client.subscribe(filters, then=self._go_online)

    def _go_online(self) -> None:
        self._online = True
        self._client.publish(self._status, topics.ONLINE, qos=1, retain=True)
        log.info("online")

    def _on_disconnect(self) -> None:
        self._online = False
        for call in self._hub.calls.values():
            if call.record.via in OVER_MQTT:
                call.contact_lost()
