"""Hermes voice satellites. They may stream all day; only a command is heard, and is identified against a household."""

import logging
import secrets
from dataclasses import dataclass

from streamer.errors import StreamerError
from streamer.server.calls.hub import Hub
from streamer.server.calls.live_call import LiveCall
from streamer.server.mqtt.results import publish_event
from streamer.server.settings import HermesSettings
from streamer.transports import hermes
from streamer.transports.messages import CallResult, Event, Failure, Start
from streamer.transports.mqtt.client import Client
from streamer.transports.wav import mixed_down

# A satellite never falls silent, so a lost end would otherwise leave the room being listened to for hours.
MAX_COMMAND_SECONDS = 60

log = logging.getLogger(__name__)


@dataclass
class _Command:
    session: hermes.Session
    call: LiveCall
    has_own_audio: bool = False

    def hear(self, topic: str, frame: bytes) -> None:
        """Once a session has audio of its own, the room is left out: the two would be shuffled into one another."""
        if topic == hermes.session_audio_topic(self.session.site_id, self.session.session_id or ""):
            self.has_own_audio = True
        elif self.has_own_audio or topic != hermes.audio_topic(self.session.site_id):
            return
        try:
            # A satellite's channels are microphones in one room, not the two sides of a call.
            self.call.audio(mixed_down(frame))
        except StreamerError as error:
            self.call.fail(error)


class Satellites:
    def __init__(self, hub: Hub, client: Client, settings: HermesSettings) -> None:
        self._hub, self._client, self._settings = hub, client, settings
        self._commands: dict[str, _Command] = {}  # by site

    def filters(self) -> dict[str, int]:
        audio = {hermes.audio_topic("+"): 0, hermes.session_audio_topic("+", "+"): 0}
        return audio | dict.fromkeys((hermes.START_LISTENING, *hermes.END_OF_COMMAND), 1)

    def handle(self, topic: str, payload: bytes) -> None:
        if site := hermes.site_of_audio(topic):
            if command := self._commands.get(site):
                command.hear(topic, payload)
        elif topic == hermes.START_LISTENING or topic in hermes.END_OF_COMMAND:
            try:
                session = hermes.parse_session(payload)
            except StreamerError as error:
                log.warning("Hermes message ignored", extra={"topic": topic, "cause": str(error)})
                return
            site, command = session.site_id, self._commands.get(session.site_id)
            if topic != hermes.START_LISTENING:
                if command and (not session.session_id or command.session.session_id in (session.session_id, None, "")):
                    self._commands.pop(site).call.end()
            elif not (command and session.session_id and command.session == session):
                if command:
                    self._commands.pop(site).call.end()
                if self._settings.sites is None or site in self._settings.sites:
                    self._start(session)

    def _start(self, session: hermes.Session) -> None:
        call_id = f"hermes-{secrets.token_hex(8)}"

        def emit(event: Event) -> None:
            publish_event(self._client, call_id, event, site_id=session.site_id, session_id=session.session_id or "")
            command = self._commands.get(session.site_id)
            if isinstance(event, CallResult | Failure) and command and command.call.id == call_id:
                del self._commands[session.site_id]

        request = Start(encoding="wav", sample_rate=16000, group=self._settings.group)
        try:
            call = self._hub.start(request, emit, via="hermes", call_id=call_id, counts_lone_member=False)
        except StreamerError as error:
            emit(Failure(error.code, str(error)))
        else:
            call.max_seconds = min(call.max_seconds, MAX_COMMAND_SECONDS)
            self._commands[session.site_id] = _Command(session, call)
