"""A "last speaker" sensor, which Home Assistant finds through MQTT discovery."""

import hashlib

import msgspec

from streamer.server.settings import WyomingSettings
from streamer.transports.mqtt import topics
from streamer.transports.mqtt.broker import Broker
from streamer.transports.mqtt.client import Client
from streamer.transports.mqtt.connection import Message


class LastSpeakerSensor:
    """It has its own connection: its will marks the sensor unavailable, and no call's traffic holds a name up."""

    def __init__(self, broker: Broker, settings: WyomingSettings) -> None:
        self._settings = settings
        # A group's name may hold anything, and Home Assistant allows few characters in an id.
        self._id = hashlib.sha256(settings.group.encode()).hexdigest()[:12]
        self._state_topic = topics.household(self._id, "last_speaker")
        self._status_topic = topics.household(self._id, "status")
        self._state: tuple[str | None, str | None] = None, None
        self._client = Client(
            broker,
            on_message=lambda *_: None,
            on_connect=self._announce,
            will=Message(self._status_topic, topics.OFFLINE, qos=1, retain=True),
        )

    async def run(self) -> None:
        await self._client.run()

    def set(self, speaker: str | None, call_id: str) -> None:
        """While the broker is away nothing is held for it: an old name would mislead."""
        if self._client.connected and (speaker, call_id) != self._state:
            self._publish_state(speaker, call_id)

    async def delivered(self, patience: float) -> None:
        if self._client.connected:
            await self._client.flush(patience)

    def _publish_state(self, speaker: str | None, call_id: str | None) -> None:
        self._state = speaker, call_id
        # Not retained, so that the broker stores no name.
        self._client.publish(self._state_topic, msgspec.json.encode({"speaker": speaker, "call_id": call_id}), qos=1)

    def _announce(self) -> None:
        device = f"streamer_{self._id}"
        config = {
            "name": "Last speaker",
            "unique_id": f"{device}_last_speaker",
            "icon": "mdi:account-voice",
            "state_topic": self._state_topic,
            "value_template": "{{ value_json.speaker }}",
            "json_attributes_topic": self._state_topic,
            "availability_topic": self._status_topic,
            "device": {"identifiers": [device], "name": f"streamer {self._settings.group}"},
        }
        config_topic = f"{self._settings.sensor_prefix}/sensor/{device}/last_speaker/config"
        self._client.publish(config_topic, msgspec.json.encode(config), qos=1, retain=True)
        self._publish_state(None, None)
        self._client.publish(self._status_topic, topics.ONLINE, qos=1, retain=True)
