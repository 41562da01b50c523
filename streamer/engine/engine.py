"""The public face of the engine."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import TypedDict, Unpack

import numpy as np

from streamer.arrays import Floats, Pcm, Samples
from streamer.audio.features import BLOCK, HOP, RATE
from streamer.audio.inlet import as_samples
from streamer.decision.calibration import Line, checked_rate
from streamer.embedding.backend import unit
from streamer.engine.bundle import Bundle
from streamer.engine.call import Call
from streamer.engine.call_state import CallState
from streamer.engine.comparing import compared_as_call, ratios
from streamer.engine.enrollment import Earlier, Enrollment, as_recordings, voiceprint_of
from streamer.engine.events import Update
from streamer.engine.model import Model
from streamer.engine.step import BatchStep
from streamer.engine.system import Compensation, Embedder, HoleFilling, System
from streamer.engine.voiceprint import Group, Recording, Voiceprint, check_model
from streamer.errors import AudioError, StreamerError

_HIGHEST_RATE = 0.2
_LOOKALIKE_FALSE_ALARMS = 0.02
_MOST_LOOKALIKES = 100
Speakers = Group | Mapping[str, Voiceprint]


class CallOptions(TypedDict, total=False):
    false_accept_rate: float | None
    watchlist: Speakers | None
    cohort: Speakers | None
    """The voices that this site has enrolled. The claimed speaker and the caller may be among them."""
    keep_speech: bool


class Engine:
    """One model, shared by any number of calls and threads. It does no I/O after it is loaded."""

    def __init__(
        self,
        model: str | Path | Bundle | None = None,
        *,
        embedder: Embedder = "builtin",
        hole_filling: HoleFilling = "auto",
        compensation: Compensation = "auto",
        false_accept_rate: float = 0.01,
        allow_replays: bool = False,
    ) -> None:
        system = System(embedder, hole_filling, compensation)
        self._model = Model(model if isinstance(model, Bundle) else Bundle.open(model), system)
        self._step = BatchStep(self._model)
        self.false_accept_rate = checked_rate(false_accept_rate, _HIGHEST_RATE, "the most allowed")
        self.allow_replays = allow_replays
        self._checker = cache(self._load_checker)
        self.fingerprint = self._model.fingerprint
        self.jensen_threshold = float(self._model.mixtures.selector.jensen_threshold)

    def enroll(self, samples: Samples, sample_rate: int) -> Voiceprint:
        """Raises EnrollmentError, with what to do, if the speech is not fit."""
        return self._heard(samples, sample_rate).finish().voiceprint

    def enrollment(self, earlier: Earlier = None) -> Enrollment:
        """For audio that arrives in pieces. With the `earlier` speech of a speaker, it adds to that."""
        return Enrollment(self._model, self._checker, earlier)

    def voiceprint(self, speech: Pcm | Sequence[Recording], wideband: Pcm | None = None) -> Voiceprint:
        """From the speech that an enrollment kept, or from several recordings, under this model or any other."""
        return voiceprint_of(self._model, as_recordings(speech, wideband))

    def group(self, members: Speakers) -> Group:
        if isinstance(members, Group):
            check_model(members.model, self.fingerprint, "The group")
            return members
        return Group(members, self.fingerprint)

    def listen(self, sample_rate: int = RATE, **options: Unpack[CallOptions]) -> Call:
        """A call with no claim yet."""
        return self._call(sample_rate, **options)

    def identify(self, speakers: Speakers, sample_rate: int = RATE, **options: Unpack[CallOptions]) -> Call:
        """A call from one of these speakers, or from no one among them."""
        call = self._call(sample_rate, **options)
        call.score_against(self.group(speakers))
        return call

    def verify(
        self, voiceprint: Voiceprint, sample_rate: int = RATE, *, name: str = "claimed", **options: Unpack[CallOptions]
    ) -> Call:
        """A call that claims to be one speaker, who goes by `name` in its events."""
        return self.identify({name: voiceprint}, sample_rate, **options)

    def feed_many(self, pairs: Iterable[tuple[Call, Samples]]) -> list[list[Update]]:
        """Feed many calls in one step, which is several times cheaper. If any pair is at fault, none is fed."""
        checked = []
        for call, chunk in pairs:
            if call.model is not self._model:
                raise StreamerError("A call can only be fed by the engine that started it.")
            call.check_open()
            checked.append((call.state, as_samples(chunk)))
        updates: list[list[Update]] = []
        batch: dict[CallState, None] = {}
        for state, samples in checked:
            if state in batch:
                updates += self._advance(batch)
                batch = {}
            batch[state] = None
            state.vad.push(samples)
        return updates + self._advance(batch)

    def embed(self, samples: Samples, sample_rate: int) -> Floats:
        """The unit vector of the speech, from the embedder, or from the mixtures where there is none."""
        speech = as_samples(self._heard(samples, sample_rate).recording().speech)
        if len(speech) < BLOCK * HOP:
            raise AudioError("The audio holds no speech to embed.", code="no_speech")
        views = self._model.views
        vector = views.of_calls(self._model.read([speech])).vectors[0]
        return unit(np.concatenate([vector[views.columns[view]] for view in self._model.system.embedding_views]))

    def speech_seconds(self, samples: Samples, sample_rate: int) -> float:
        heard = self._heard(samples, sample_rate)
        heard.recording()
        return heard.speech_seconds

    def voices_differ(self, first: Samples, second: Samples, sample_rate: int) -> bool:
        """True unless the two surely hold the same voice."""
        shorter, longer = sorted((self._heard(x, sample_rate).recording().speech for x in (first, second)), key=len)
        if len(shorter) < BLOCK * HOP:
            return True
        checker, calibration = self._checker(), self._checker().calibration
        template = checker.scorer.template([Recording(longer)], copies=False)
        llr = ratios(checker, checker.scorer, calibration.score, [template], as_samples(shorter)).item()
        return llr < max(calibration.accept(self.false_accept_rate, line=line) for line in Line)

    def lookalikes(self, speech: Pcm, speakers: Speakers) -> list[str]:
        """Whom this enrollment speech would pass for among those speakers, likeliest first."""
        if not len(speakers) or not self._model.calibrated:
            return []
        model, group = self._model, self.group(speakers)
        comparison = compared_as_call(model, model.analyzer.speech_rows(as_samples(speech)), group, None)
        llrs = model.calibration.score(comparison.features)[0]
        lines = np.broadcast_to(comparison.line[0], llrs.shape)
        rate = _LOOKALIKE_FALSE_ALARMS / len(group)
        likeliest = (-llrs).argsort()[:_MOST_LOOKALIKES]
        return [group.names[row] for row in likeliest if llrs[row] >= model.calibration.accept(rate, line=lines[row])]

    def _call(
        self,
        sample_rate: int,
        *,
        false_accept_rate: float | None = None,
        watchlist: Speakers | None = None,
        cohort: Speakers | None = None,
        keep_speech: bool = False,
    ) -> Call:
        rate = self.false_accept_rate
        if false_accept_rate is not None:
            rate = checked_rate(false_accept_rate, rate, "the engine's own: a call may only be stricter")
        state = CallState(
            self._model,
            sample_rate,
            rate,
            self._cohort(cohort),
            keep_speech=keep_speech,
            allow_replays=self.allow_replays,
        )
        call = Call(self._model, self._step, state, self.enrollment)
        if watchlist is not None:
            call.screen_against(self.group(watchlist))
        return call

    def _cohort(self, voices: Speakers | None) -> Group | None:
        """A site that has enrolled no one yet has no cohort."""
        return None if voices is None or voices == {} else self.group(voices)

    def _load_checker(self) -> Model:
        """The model that checks enrollments: the plain default, so that no setting changes who can enroll."""
        if self._model.system == System():
            return self._model
        checker = Model(self._model.bundle, System())
        return checker if checker.calibrated else Model(Bundle.open(None), System())

    def _heard(self, samples: Samples, sample_rate: int) -> Enrollment:
        enrollment = self.enrollment()
        enrollment.feed(samples, sample_rate=sample_rate)
        return enrollment

    def _advance(self, calls: Iterable[CallState]) -> list[list[Update]]:
        updates = self._step.advance([call for call in calls if call.due])
        return [updates.get(call) or [] for call in calls]
