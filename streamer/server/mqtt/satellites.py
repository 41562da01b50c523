"""Hermes voice satellites. They may stream all day; only a command is heard, and is identified against a household."""

import logging
import secrets
from typing import NamedTuple

from streamer.errors import StreamerError
from streamer.server.calls.hub import Hub
from streamer.server.calls.live_call import LiveCall
from streamer.server.mqtt.results import publish_event
from streamer.server.settings import HermesSettings
from streamer.transports import hermes
from streamer.transports.messages import CallResult, Event, Failure, Start
from streamer.transports.mqtt.client import Client

# A satellite never falls silent, so a lost end would otherwise leave the room being listened to for hours.
MAX_COMMAND_SECONDS = 60

log = logging.getLogger(__name__)


class _Command(NamedTuple):
    session_id: str | None
    call: LiveCall


class Satellites:
    def __init__(self, hub: Hub, client: Client, settings: HermesSettings) -> None:
        self._hub, self._client, self._settings = hub, client, settings
        self._commands: dict[str, _Command] = {}  # by the topic of their audio

    def filters(self) -> dict[str, int]:
        return {hermes.audio_topic("+"): 0} | dict.fromkeys((hermes.START_LISTENING, *hermes.END_OF_COMMAND), 1)

    def handle(self, topic: str, payload: bytes) -> None:
        if command := self._commands.get(topic):
            command.call.audio(payload)
        elif topic == hermes.START_LISTENING or topic in hermes.END_OF_COMMAND:
            try:
                session = hermes.parse_session(payload)
            except StreamerError as error:
                log.warning("Hermes message ignored", extra={"topic": topic, "cause": str(error)})
                return
            audio_topic = hermes.audio_topic(session.site_id)
            command = self._commands.get(audio_topic)
            if topic != hermes.START_LISTENING:
                if command and (not session.session_id or command.session_id in (session.session_id, None, "")):
                    self._commands.pop(audio_topic).call.end()
            elif not (command and session.session_id and command.session_id == session.session_id):
                if command:
                    self._commands.pop(audio_topic).call.end()
                if self._settings.sites is None or session.site_id in self._settings.sites:
                    self._start(session, audio_topic)

    def _start(self, session: hermes.Session, audio_topic: str) -> None:
        call_id = f"hermes-{secrets.token_hex(8)}"

        def emit(event: Event) -> None:
            publish_event(self._client, call_id, event, site_id=session.site_id, session_id=session.session_id or "")
            command = self._commands.get(audio_topic)
            if isinstance(event, CallResult | Failure) and command and command.call.id == call_id:
                del self._commands[audio_topic]

        request = Start(encoding="wav", sample_rate=16000, group=self._settings.group)
        try:
            call = self._hub.start(request, emit, via="hermes", call_id=call_id, counts_lone_member=False)
        except StreamerError as error:
            emit(Failure(error.code, str(error)))
        else:
            call.max_seconds = min(call.max_seconds, MAX_COMMAND_SECONDS)
            self._commands[audio_topic] = _Command(session.session_id, call)
