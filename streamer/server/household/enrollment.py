"""One person's enrollment from the next few commands that the satellites hear."""

import asyncio
import logging
from functools import partial
from typing import Literal

import msgspec

from streamer.errors import StreamerError
from streamer.server.calls.threads import Threads
from streamer.server.household.recording import Recording
from streamer.store.enrolling import PendingEnrollment
from streamer.transports.messages import CallResult, Failure

# Whoever speaks is enrolled, so one that was forgotten must not wait for the next visitor.
PATIENCE_SECONDS = 120
_NO_MEMBERS_YET = ("unknown_group", "empty_group")

log = logging.getLogger(__name__)


class SatelliteEnrollment(msgspec.Struct):
    """An enrollment through the satellites. Nothing is stored until its status is `enrolled`."""

    name: str
    status: Literal["listening", "saving", "enrolled", "failed", "cancelled"] = "listening"
    progress: float = 0.0
    speech_seconds: float = 0.0
    commands: int = 0
    advice: str | None = None
    error: Failure | None = None


class Enroller:
    """Takes commands until they hold enough speech, and then stores the speaker. `state` follows that."""

    def __init__(self, pending: PendingEnrollment, threads: Threads, actor: str) -> None:
        self.state = SatelliteEnrollment(pending.name)
        self._threads, self._actor = threads, actor
        self._recordings: asyncio.Queue[Recording] = asyncio.Queue()
        self.task = asyncio.create_task(self._run(pending))

    @property
    def is_listening(self) -> bool:
        return self.state.status == "listening"

    def take(self, recording: Recording, outcome: CallResult | Failure) -> None:
        if (doubt := self._doubt(outcome)) is None:
            self._recordings.put_nowait(recording)
        else:
            self.state.advice = f"The last command was left out. {doubt}"

    def cancel(self) -> None:
        """Once it is saving, that goes on."""
        if self.is_listening:
            self.state.status = "cancelled"
            self.task.cancel()

    def _doubt(self, outcome: CallResult | Failure) -> str | None:
        """Why this may not be the person who is enrolling."""
        if isinstance(outcome, Failure):
            return None if outcome.code in _NO_MEMBERS_YET else outcome.message
        if outcome.watchlist_match is not None:
            return "The voice is on the watch list."
        if outcome.speaker not in (None, self.state.name):
            return f"It sounded like {outcome.speaker}."
        if outcome.reason == "replayed":
            return "It repeated audio that was heard before."
        if outcome.reason == "speaker_changed":
            return "It seemed to hold more than one voice."
        return None if outcome.ended_by == "end" else "It was not heard to its end."

    async def _run(self, pending: PendingEnrollment) -> None:
        state = self.state
        try:
            while state.progress < 1:
                await self._hear(pending, await self._next_recording())
            state.status = "saving"
            speaker = await self._threads.work(partial(pending.commit, actor=self._actor))
            state.status, state.name, state.advice = "enrolled", speaker.name, None
        except StreamerError as error:
            state.status, state.error = "failed", Failure(error.code, str(error))
        except Exception:
            log.exception("bug in an enrollment")
            state.status, state.error = "failed", Failure("internal", "This is a bug in streamer. See the log.")

    async def _next_recording(self) -> Recording:
        try:
            return await asyncio.wait_for(self._recordings.get(), PATIENCE_SECONDS)
        except TimeoutError:
            raise StreamerError(
                f"No command could be used for {PATIENCE_SECONDS} s, so nothing is stored. Check that the assistant "
                "sends its audio through streamer, and start again.",
                code="timeout",
            ) from None

    async def _hear(self, pending: PendingEnrollment, recording: Recording) -> None:
        state, enrollment = self.state, pending.enrollment
        await self._threads.work(recording.feed_to, enrollment)
        if enrollment.speech_seconds > state.speech_seconds:
            state.commands, state.advice = state.commands + 1, enrollment.advice
        else:
            state.advice = "The last command held no speech."
        state.progress, state.speech_seconds = round(enrollment.progress, 4), enrollment.speech_seconds
