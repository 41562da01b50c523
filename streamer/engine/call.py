"""One call, as a program sees it."""

from collections.abc import Callable, Mapping

import msgspec

from streamer.arrays import Samples
from streamer.audio.inlet import as_samples
from streamer.decision.rule import Unclaimed
from streamer.engine.call_state import CallState, Scored
from streamer.engine.enrollment import Earlier, Enrollment
from streamer.engine.events import Result, Update
from streamer.engine.model import Model
from streamer.engine.replay_guard import Objection, Replay
from streamer.engine.step import BatchStep
from streamer.engine.voiceprint import Group, Voiceprint
from streamer.errors import EnrollmentError, StreamerError


class Call:
    """Made by the engine's `verify`, `identify` and `listen`. Use it from one thread at a time."""

    def __init__(
        self, model: Model, step: BatchStep, state: CallState, new_enrollment: Callable[[Earlier], Enrollment]
    ) -> None:
        self.model, self.state, self._step, self._new_enrollment = model, state, step, new_enrollment
        self.result: Result | None = None

    @property
    def cluster_posteriors(self) -> list[float]:
        """How well each handset cluster fits, as of the latest update."""
        posteriors: list[float] = self.state.posteriors.tolist()
        return posteriors

    @property
    def boundaries(self) -> tuple[float, float]:
        """The ratios below which the call is rejected, and from which it is accepted, as of the latest update."""
        return self.model.calibration.thresholds.reject, self.state.decision.accept_above

    @property
    def replay(self) -> Replay | None:
        """What was recognized, in a call whose reason is `replayed`."""
        return self.state.replay

    @property
    def strongly_accepted(self) -> bool:
        """Whether it would stand accepted at a ten times stricter rate too."""
        return self.state.decision.strong

    def feed(self, chunk: Samples) -> list[Update]:
        """Mono audio of any length, as floats in [-1, 1] or int16. An update comes for every 250 ms of speech."""
        self.check_open()
        self.state.vad.push(as_samples(chunk))
        return self._step.advance([self.state])[self.state] if self.state.due else []

    def claim(self, voiceprint: Voiceprint, name: str = "claimed") -> list[Update]:
        """Say who the caller claims to be. What was heard so far counts, and gives an update at once."""
        self.check_open()
        if self.state.claimed is not None:
            raise StreamerError("This call already has its claim. Another takes another call.", code="already_claimed")
        self.score_against(Group({name: voiceprint}, self.model.fingerprint))
        return [self._step.look(self.state)] if self.state.stats.history.frames else []

    def compare_with(self, name: str, earlier_calls: Mapping[str, bytes]) -> Objection | None:
        """Refuse replays of these calls from that speaker too: each `speech_fingerprint`, under words that name it.

        Give them before the audio. Given after an accept as that speaker, even after `finish`, they are compared with
        the last 30 s of speech, and this returns the reason if the accept must not stand.
        """
        if (guard := self.state.replay_guard) is None:
            return None
        guard.add_earlier_calls(name, earlier_calls)
        if name not in guard.accepted:
            return None
        objection = self._step.look_for_replay(self.state, name, conclusive=self.result is not None)
        if self.result is not None and self.replay:
            self.result = msgspec.structs.replace(
                self.result, verdict="undecided", reason="replayed", speaker=None, advice=self.replay.advice()
            )
        return objection

    def speech_fingerprint(self) -> bytes:
        """Of the speech so far, for a later call's `compare_with`. It is empty when the engine allows replays."""
        return self.state.replay_guard.check.fingerprint() if self.state.replay_guard else b""

    def await_claim(self, reason: Unclaimed) -> None:
        """Say why the call has no one to be scored against. It goes on being heard and screened."""
        self.state.decision.unclaimed = reason
        if self.state.claimed is None:
            self.state.decision.await_claim()

    def finish(self, *, interrupted: bool = False) -> Result:
        """The last state. A call that was `interrupted` before its end cannot stand as accepted."""
        if self.result is None:
            self.result = self._step.finish(self.state, interrupted=interrupted)
            self.state.stats.history.features.clear()
            self.state.stats.history.recent.clear()
        return self.result

    def enrollment(self, earlier: Earlier = None, *, allow_several_voices: bool = False) -> Enrollment:
        """One that already holds the speech of a call that was started with `keep_speech`."""
        if self.state.speech is None:
            raise StreamerError("This call has kept no speech. Start it with keep_speech=True.")
        if not allow_several_voices and (self.state.change.changed or self.state.decision.reason == "speaker_changed"):
            raise EnrollmentError(
                "The voice changed during this call. Enroll from a call with one speaker.", code="several_voices"
            )
        if guard := self.state.replay_guard:
            if (speaker := self.state.decision.speaker) is not None:
                self._step.look_for_replay(self.state, speaker, conclusive=True)
            # A repeat that is too short to overturn an accept is still nothing to learn from.
            if guard.suspected:
                raise EnrollmentError(guard.suspected.advice(), code="replayed")
        enrollment = self._new_enrollment(earlier)
        enrollment.take(self.state.speech.recording(), self.state.rate_votes)
        return enrollment

    def score_against(self, group: Group) -> None:
        self.state.claimed = claimed = Scored(group, self.model.scorer.start(group, self.state.cohort))
        self.state.decision.allow_for(len(group), self.model.scorer.fewest_peers(claimed.state))

    def screen_against(self, watchlist: Group) -> None:
        """Without the cohort too, since a fraudster who has enrolled under other names would hide among those."""
        cohorts = dict.fromkeys([self.state.cohort, None])
        self.state.watched = [Scored(watchlist, self.model.scorer.start(watchlist, cohort)) for cohort in cohorts]

    def check_open(self) -> None:
        if self.result is not None:
            raise StreamerError("This call is finished. Start another for more audio.", code="call_finished")
