"""Hermes voice satellites. They may stream all day; only a command is heard, and is identified against a household."""

import asyncio
import logging
from dataclasses import dataclass

from streamer.errors import StreamerError
from streamer.server.calls.hub import Hub
from streamer.server.household.command import MAX_SECONDS, Command
from streamer.server.mqtt.results import publish_event
from streamer.server.settings import HermesSettings
from streamer.transports import hermes
from streamer.transports.messages import Event
from streamer.transports.mqtt.client import Client

log = logging.getLogger(__name__)


@dataclass
class _Listening:
    session: hermes.Session
    command: Command
    expiry: asyncio.TimerHandle
    has_own_audio: bool = False

    def end(self) -> None:
        self.expiry.cancel()
        self.command.end()

    def is_ended_by(self, session: hermes.Session) -> bool:
        return not session.session_id or self.session.session_id in (session.session_id, None, "")

    def hear(self, topic: str, frame: bytes) -> None:
        """Once a session has audio of its own, the room is left out: the two would be shuffled into one another."""
        if topic == hermes.session_audio_topic(self.session.site_id, self.session.session_id or ""):
            self.has_own_audio = True
        elif self.has_own_audio or topic != hermes.audio_topic(self.session.site_id):
            return
        self.command.hear(frame)


class Satellites:
    def __init__(self, hub: Hub, client: Client, settings: HermesSettings) -> None:
        self._hub, self._client, self._settings = hub, client, settings
        self._listenings: dict[str, _Listening] = {}  # by site

    def filters(self) -> dict[str, int]:
        audio = {hermes.audio_topic("+"): 0, hermes.session_audio_topic("+", "+"): 0}
        return audio | dict.fromkeys((hermes.START_LISTENING, *hermes.END_OF_COMMAND), 1)

    def handle(self, topic: str, payload: bytes) -> None:
        if site := hermes.site_of_audio(topic):
            if listening := self._listenings.get(site):
                listening.hear(topic, payload)
        elif topic == hermes.START_LISTENING or topic in hermes.END_OF_COMMAND:
            try:
                session = hermes.parse_session(payload)
            except StreamerError as error:
                log.warning("Hermes message ignored", extra={"topic": topic, "cause": str(error)})
                return
            site, listening = session.site_id, self._listenings.get(session.site_id)
            if topic != hermes.START_LISTENING:
                if listening and listening.is_ended_by(session):
                    if session.text is not None:
                        listening.command.note_text(session.text)
                    self._listenings.pop(site).end()
            elif not (listening and session.session_id and listening.session == session):
                if listening:
                    self._listenings.pop(site).end()
                if self._settings.sites is None or site in self._settings.sites:
                    self._start(session)

    def _start(self, session: hermes.Session) -> None:
        site = session.site_id

        def emit(call_id: str, event: Event) -> None:
            publish_event(self._client, call_id, event, site_id=site, session_id=session.session_id or "")

        # It is followed even after its call has failed: the first member enrolls while there is no one to identify.
        expiry = asyncio.get_running_loop().call_later(MAX_SECONDS, self._listenings.pop, site)
        command = Command(self._hub, self._settings, via="hermes", emit=emit)
        self._listenings[site] = _Listening(session, command, expiry)
