"""The audio between an `audio-start` and its transcript."""

import asyncio
import logging
import time
from typing import Annotated

import msgspec
from wyoming.event import Event

from streamer.errors import AudioError
from streamer.server.calls.hub import Hub
from streamer.server.household.command import Command
from streamer.server.settings import WyomingSettings
from streamer.transports.messages import CallResult, SampleRate
from streamer.transports.wav import PCM, wav_packet

_MAX_LEAD_SECONDS = 2.0

log = logging.getLogger(__name__)


class _Format(msgspec.Struct):
    rate: SampleRate
    width: Annotated[int, msgspec.Meta(ge=2, le=4)]
    channels: Annotated[int, msgspec.Meta(ge=1, le=32)]


class Utterance:
    def __init__(self, hub: Hub, settings: WyomingSettings) -> None:
        self.command = Command(hub, settings, via="wyoming", needs_end=True)
        self._part_of_a_frame = b""
        self._live_until = time.monotonic()  # when the audio so far would end, had it been spoken live

    def hear(self, chunk: Event) -> None:
        try:
            layout = msgspec.convert(chunk.data, _Format)
        except msgspec.ValidationError as error:
            self.command.fail(AudioError(f"The audio's format is not supported: {error}."))
            return
        data, frame_size = self._part_of_a_frame + (chunk.payload or b""), layout.width * layout.channels
        frames = len(data) // frame_size
        data, self._part_of_a_frame = data[: frames * frame_size], data[frames * frame_size :]
        self._live_until += frames / layout.rate
        self.command.hear(wav_packet(data, PCM, layout.rate, layout.width, layout.channels))

    @property
    def speaker(self) -> str | None:
        """No one, until it is known."""
        outcome = self.command.outcome
        return result.speaker if outcome.done() and isinstance(result := outcome.result(), CallResult) else None

    async def identified(self, patience: float) -> None:
        """Audio that was sent ahead of real time, such as a file, is given longer."""
        lead = min(max(self._live_until - time.monotonic(), 0), _MAX_LEAD_SECONDS)
        outcome = self.command.outcome
        if not outcome.done():
            await asyncio.wait([outcome], timeout=patience + lead)
        if not outcome.done():
            advice = "The speaker was not known in time. Raise wyoming.max_delay_seconds."
            log.warning("transcript sent without a speaker", extra={"call_id": self.command.id, "cause": advice})
