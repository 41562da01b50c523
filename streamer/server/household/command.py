"""One spoken command, as a call that is identified against a household."""

import asyncio
import secrets
import time
from collections.abc import Callable

from streamer.errors import StreamerError
from streamer.server.calls.hub import Hub
from streamer.server.calls.live_call import LiveCall
from streamer.server.household.recording import Recording
from streamer.server.settings import SatelliteSettings
from streamer.transports.messages import CallResult, Event, Failure, Start
from streamer.transports.wav import mixed_down

# A satellite never falls silent, so a lost end would otherwise leave the room being listened to for hours.
MAX_SECONDS = 60


class Command:
    """Nothing here raises: a command that cannot be heard has a `Failure` as its outcome."""

    def __init__(
        self,
        hub: Hub,
        settings: SatelliteSettings,
        *,
        via: str,
        needs_end: bool = False,
        emit: Callable[[str, Event], None] = lambda call_id, event: None,
    ) -> None:
        self.id = f"{via}-{secrets.token_hex(8)}"
        self.outcome: asyncio.Future[CallResult | Failure] = asyncio.get_running_loop().create_future()
        self._hub, self._emit = hub, emit
        # Only a command that began during an enrollment is meant for it.
        self._enrollment = hub.household.enrollment
        self._recording = Recording() if hub.household.wants_audio else None
        self._deadline = time.monotonic() + MAX_SECONDS
        self._call: LiveCall | None = None
        try:
            call = hub.start(
                Start(encoding="wav", sample_rate=16000, group=settings.group, needs_end=needs_end),
                self._on_event,
                via=via,
                call_id=self.id,
                counts_lone_member=False,
                false_accept_rate=settings.false_accept_rate,
            )
        except StreamerError as error:
            self._on_event(Failure(error.code, str(error)))
        else:
            call.max_seconds = min(call.max_seconds, MAX_SECONDS)
            self._call = call

    def hear(self, packet: bytes) -> None:
        """A WAV file. Its channels are microphones in one room, not the two sides of a call, so they are mixed."""
        if self._call is None:
            return
        try:
            packet = mixed_down(packet)
        except StreamerError as error:
            self.fail(error)
            return
        self._call.audio(packet)
        if self._recording is not None:
            self._recording.add(packet)

    def note_text(self, text: str) -> None:
        if self._recording is not None:
            self._recording.note_text(text)

    def end(self, *, broken: bool = False) -> None:
        call, self._call = self._call, None
        if call is not None:
            call.end("broken" if broken else "end", interrupted=broken)
            self._hub.batcher.hurry()
            if not broken and self._recording is not None and time.monotonic() < self._deadline:
                self.outcome.add_done_callback(self._hand_over)

    def fail(self, error: StreamerError) -> None:
        call, self._call = self._call, None
        if call is not None:
            call.fail(error)

    def _on_event(self, event: Event) -> None:
        if isinstance(event, CallResult | Failure):
            self.outcome.set_result(event)
        self._emit(self.id, event)

    def _hand_over(self, _: object) -> None:
        assert self._recording is not None
        self._hub.household.take(self.id, self._recording, self.outcome.result(), self._enrollment)
