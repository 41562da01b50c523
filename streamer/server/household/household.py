"""What a worker does with commands besides naming their speakers."""

import asyncio
from collections.abc import Sequence
from functools import partial

import msgspec

from streamer.errors import StreamerError
from streamer.server.calls.threads import Threads
from streamer.server.household.enrollment import Enroller, SatelliteEnrollment
from streamer.server.household.recording import Recording
from streamer.server.household.unnamed import UnnamedCommand, UnnamedCommands
from streamer.server.settings import Settings
from streamer.store import Speaker
from streamer.store.enrolling import PendingEnrollment
from streamer.store.roster import Roster
from streamer.store.speakers import Mode
from streamer.transports.messages import CallResult, Failure

_SHOWN_SECONDS = 60
# Any other reason, such as a second voice or a watch list, makes a command unfit to learn from.
_PLAINLY_UNNAMED = ("too_short", "inconclusive", "different_speaker")


class HouseholdState(msgspec.Struct, frozen=True):
    """`groups` are those that the satellites' commands are compared with: none, if there are no satellites."""

    groups: list[str]
    enrollment: SatelliteEnrollment | None
    keep_unnamed_seconds: float
    unnamed: list[UnnamedCommand]


class Household:
    """Use it on the event loop. One person enrolls at a time, since Wyoming does not say which satellite spoke."""

    def __init__(self, roster: Roster, settings: Settings, threads: Threads) -> None:
        self._roster, self._threads = roster, threads
        self._groups = sorted({satellites.group for satellites in settings.satellites})
        self.unnamed = UnnamedCommands(settings.household.keep_unnamed_seconds)
        self.enrollment: Enroller | None = None

    @property
    def wants_audio(self) -> bool:
        return self.unnamed.keep_seconds > 0 or (self.enrollment is not None and self.enrollment.is_listening)

    def state(self) -> HouseholdState:
        enrollment = self.enrollment.state if self.enrollment else None
        return HouseholdState(self._groups, enrollment, self.unnamed.keep_seconds, self.unnamed.newest_first())

    def take(self, call_id: str, recording: Recording, outcome: CallResult | Failure, during: Enroller | None) -> None:
        """A command that was heard to its end, and the enrollment that there was when it began."""
        if during is not None and during.is_listening:
            during.take(recording, outcome)
        elif isinstance(outcome, CallResult) and outcome.ended_by == "end" and outcome.reason in _PLAINLY_UNNAMED:
            self.unnamed.keep(call_id, recording, outcome.speech_seconds)

    async def enroll(self, name: str, *, mode: Mode, consent: str | None, actor: str) -> SatelliteEnrollment:
        pending = await self._begin(name, mode, consent)
        if self.enrollment is not None and self.enrollment.state.status in ("listening", "saving"):
            raise StreamerError(
                f"{self.enrollment.state.name} is being enrolled. Wait for that, or cancel it.", code="enrolling"
            )
        self.enrollment = enroller = Enroller(pending, self._threads, actor)
        later = partial(asyncio.get_running_loop().call_later, _SHOWN_SECONDS)
        enroller.task.add_done_callback(lambda _: later(self._forget, enroller))
        return enroller.state

    async def assign(self, name: str, call_ids: Sequence[str], *, actor: str) -> Speaker:
        """Adds kept commands to a member's voice, all of them or none."""
        recordings = self.unnamed.recordings(call_ids)
        pending = await self._begin(name, "add", None)
        for recording in recordings:
            await self._threads.work(recording.feed_to, pending.enrollment)
        speaker = await self._threads.work(partial(pending.commit, actor=actor))
        self.unnamed.forget(call_ids)
        return speaker

    async def _begin(self, name: str, mode: Mode, consent: str | None) -> PendingEnrollment:
        if not self._groups:
            raise StreamerError(
                "This daemon hears no satellites. Give it [wyoming] or [hermes] settings.", code="no_satellites"
            )
        begin = partial(PendingEnrollment, self._roster, name, mode=mode, groups=self._groups, consent=consent)
        return await self._threads.store(begin)

    def _forget(self, enroller: Enroller) -> None:
        if self.enrollment is enroller:
            self.enrollment = None
