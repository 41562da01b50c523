"""One client's connection, passed on event by event to a connection of its own to the speech-to-text service."""

import asyncio
import json
import logging
import time
from collections import deque
from contextlib import suppress

from wyoming.asr import Transcript
from wyoming.audio import AudioChunk, AudioStart, AudioStop
from wyoming.error import Error
from wyoming.event import Event

from streamer.errors import StreamerError
from streamer.server.calls.hub import Hub
from streamer.server.settings import WyomingSettings
from streamer.server.wyoming.peer import Peer
from streamer.server.wyoming.sensor import LastSpeakerSensor
from streamer.server.wyoming.utterance import Utterance
from streamer.transports.addresses import describe

CONNECT_SECONDS = 3
IDLE_SECONDS = 300
_MAX_UNANSWERED = 16
# Of the delay that is allowed. The rest is for the sensor, and for timers that fire late.
_IDENTIFYING_SHARE = 0.8

log = logging.getLogger(__name__)


class Relay:
    def __init__(self, hub: Hub, settings: WyomingSettings, sensor: LastSpeakerSensor | None, client: Peer) -> None:
        self._hub, self._settings, self._sensor, self._client = hub, settings, sensor, client
        self._hearing: Utterance | None = None
        self._unanswered: deque[Utterance] = deque()
        self._has_answered = self._client_has_ended = False
        self._idle = asyncio.timeout(None)

    async def run(self) -> None:
        """Returns when the service hangs up. Raises StreamerError with what the client should be told."""
        service = await self._connect()
        try:
            async with self._idle, asyncio.TaskGroup() as tasks:
                self._note_activity()
                requests = tasks.create_task(self._pass_requests(service))
                await self._pass_answers(service)
                requests.cancel()
        except TimeoutError:
            raise StreamerError(f"Neither side said anything for {IDLE_SECONDS} s.", code="timeout") from None
        except ExceptionGroup as group:
            raise group.exceptions[0] from None
        finally:
            service.close()
            self._drop_unfinished()
            self._unanswered.clear()

    async def _connect(self) -> Peer:
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                return Peer(*await asyncio.open_connection(*self._settings.stt_address))
        except OSError as error:
            raise self._service_error(f"cannot be reached: {describe(error) or 'it does not answer'}") from None

    async def _pass_requests(self, service: Peer) -> None:
        while (event := await self._client.read()) is not None:
            self._note_activity()
            self._listen_to(event)
            await service.write(event)
        # A client may close its half and still wait for the transcript.
        self._client_has_ended = True
        self._drop_unfinished()
        service.stop_writing()

    def _listen_to(self, event: Event) -> None:
        if AudioStart.is_type(event.type):
            self._drop_unfinished()
            self._begin()
        elif AudioChunk.is_type(event.type):
            (self._hearing or self._begin()).hear(event)
        elif AudioStop.is_type(event.type):
            (self._hearing or self._begin()).command.end()
            self._hearing = None

    def _begin(self) -> Utterance:
        if len(self._unanswered) >= _MAX_UNANSWERED:
            raise StreamerError(f"{_MAX_UNANSWERED} commands wait for their transcripts already.", code="overloaded")
        self._hearing = utterance = Utterance(self._hub, self._settings)
        self._unanswered.append(utterance)
        utterance.command.outcome.add_done_callback(lambda _: self._set_sensor_early(utterance))
        return utterance

    def _drop_unfinished(self) -> None:
        utterance, self._hearing = self._hearing, None
        if utterance is not None:
            utterance.command.end(broken=True)
            with suppress(ValueError):
                self._unanswered.remove(utterance)

    async def _pass_answers(self, service: Peer) -> None:
        while (event := await self._read_answer(service)) is not None:
            self._note_activity()
            if Transcript.is_type(event.type):
                await self._add_speaker(event)
            await self._client.write(event)
            self._has_answered = True
            if Error.is_type(event.type) and self._unanswered:
                return  # Home Assistant passes over an error, and waits for a transcript until the connection closes.
        if self._unanswered or not (self._has_answered or self._client_has_ended):
            raise self._service_error("hung up without an answer")

    async def _read_answer(self, service: Peer) -> Event | None:
        try:
            return await service.read()
        except StreamerError:
            raise self._service_error("does not speak Wyoming") from None

    async def _add_speaker(self, transcript: Event) -> None:
        data, speaker = transcript.data, None
        text = data["text"] if isinstance(data.get("text"), str) else ""
        if self._unanswered:
            speaker = await self._name_speaker(self._unanswered.popleft(), text)
        context = data.get("context")
        data["context"] = (context if isinstance(context, dict) else {}) | {"speaker": speaker}
        # An empty text tells the client that nothing was said, so it stays empty.
        if self._settings.tag and text.strip():
            data["text"] = f"{tag(speaker)} {text.lstrip()}"

    async def _name_speaker(self, utterance: Utterance, text: str) -> str | None:
        delay = self._settings.max_delay_seconds
        deadline = time.monotonic() + delay
        utterance.command.note_text(text)
        utterance.command.end()  # a service that finds the end of speech itself answers before `audio-stop`
        await utterance.identified(_IDENTIFYING_SHARE * delay)
        speaker = utterance.speaker
        if self._sensor is not None:
            self._sensor.set(speaker, utterance.command.id)
            await self._sensor.delivered(max(deadline - time.monotonic(), (1 - _IDENTIFYING_SHARE) * delay) / 2)
        return speaker

    def _set_sensor_early(self, utterance: Utterance) -> None:
        """A broker may hold a message back for some 40 ms after it has acknowledged it, so a head start is safer."""
        if self._sensor is not None and utterance in self._unanswered:
            self._sensor.set(utterance.speaker, utterance.command.id)

    def _note_activity(self) -> None:
        if not self._idle.expired():
            self._idle.reschedule(asyncio.get_running_loop().time() + IDLE_SECONDS)

    def _service_error(self, what: str) -> StreamerError:
        return StreamerError(f"The speech-to-text service at {self._settings.stt} {what}.", code="stt_unavailable")


def tag(speaker: str | None) -> str:
    """A name is a JSON string, so that it can neither end the tag nor pass for `unknown`."""
    return f"[speaker: {'unknown' if speaker is None else json.dumps(speaker, ensure_ascii=False)}]"
