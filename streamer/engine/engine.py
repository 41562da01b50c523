"""The public face of the engine."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path

from streamer.arrays import Floats, Pcm, Samples
from streamer.audio.features import BLOCK, HOP, RATE
from streamer.audio.inlet import as_samples
from streamer.decision.calibration import checked_rate
from streamer.embedding.backend import unit
from streamer.engine.bundle import Bundle
from streamer.engine.call import Call
from streamer.engine.comparing import ratio
from streamer.engine.enrollment import Enrollment, voiceprint_of
from streamer.engine.events import Update
from streamer.engine.model import Model
from streamer.engine.step import Stepper
from streamer.engine.system import Compensation, Embedder, HoleFilling, System
from streamer.engine.voiceprint import Group, Voiceprint, check_model
from streamer.errors import AudioError, StreamerError

_HIGHEST_RATE = 0.2
Speakers = Group | Mapping[str, Voiceprint]


class Engine:
    """One model, shared by any number of calls and threads. It does no I/O after it is loaded."""

    def __init__(
        self,
        model: str | Path | None = None,
        *,
        embedder: Embedder = "builtin",
        hole_filling: HoleFilling = "auto",
        compensation: Compensation = "auto",
        false_accept_rate: float = 0.01,
    ) -> None:
        system = System(embedder, hole_filling, compensation)
        self._model = Model(Bundle.open(model), system)
        self._stepper = Stepper(self._model)
        lowest = self._model.calibration.lowest_rate if self._model.calibrated else 0
        self.false_accept_rate = checked_rate(false_accept_rate, lowest, _HIGHEST_RATE, "the most allowed")
        self.fingerprint = self._model.fingerprint
        self.jensen_threshold = float(self._model.analyzer.mixtures.selector.jensen_threshold)

    def enroll(self, samples: Samples, sample_rate: int) -> Voiceprint:
        """Raises EnrollmentError, with what to do, if the speech is not fit."""
        return self._heard(samples, sample_rate).finish().voiceprint

    def enrollment(self, earlier: Pcm | None = None) -> Enrollment:
        """For audio that arrives in pieces. With the `earlier` speech of a speaker, it adds to that."""
        return Enrollment(self._model, self._checker, earlier)

    def voiceprint(self, speech: Pcm) -> Voiceprint:
        """From the speech that an enrollment kept, under this model or any other."""
        return voiceprint_of(self._model, speech)

    def group(self, members: Speakers) -> Group:
        if isinstance(members, Group):
            check_model(members.model, self.fingerprint, "The group")
            return members
        return Group(members, self.fingerprint)

    def listen(
        self, sample_rate: int = RATE, *, false_accept_rate: float | None = None, watchlist: Speakers | None = None
    ) -> Call:
        """A call with no claim yet."""
        rate, lowest = self.false_accept_rate, self._model.calibration.lowest_rate
        if false_accept_rate is not None:
            rate = checked_rate(false_accept_rate, lowest, rate, "the engine's own: a call may only be stricter")
        return Call(self._model, self._stepper, sample_rate, rate, None if watchlist is None else self.group(watchlist))

    def identify(
        self,
        speakers: Speakers,
        sample_rate: int = RATE,
        *,
        false_accept_rate: float | None = None,
        watchlist: Speakers | None = None,
    ) -> Call:
        """A call from one of these speakers, or from no one among them."""
        call = self.listen(sample_rate, false_accept_rate=false_accept_rate, watchlist=watchlist)
        call.score_against(self.group(speakers))
        return call

    def verify(
        self,
        voiceprint: Voiceprint,
        sample_rate: int = RATE,
        *,
        name: str = "claimed",
        false_accept_rate: float | None = None,
        watchlist: Speakers | None = None,
    ) -> Call:
        """A call that claims to be one speaker, who goes by `name` in its events."""
        return self.identify({name: voiceprint}, sample_rate, false_accept_rate=false_accept_rate, watchlist=watchlist)

    def feed_many(self, pairs: Iterable[tuple[Call, Samples]]) -> list[list[Update]]:
        """Feed many calls in one step, which is several times cheaper. If any pair is at fault, none is fed."""
        checked = []
        for call, chunk in pairs:
            if call.model is not self._model:
                raise StreamerError("A call can only be fed by the engine that started it.")
            call.check_open()
            checked.append((call, as_samples(chunk)))
        updates: list[list[Update]] = []
        batch: dict[Call, None] = {}
        for call, samples in checked:
            if call in batch:
                updates += self._advance(batch)
                batch = {}
            batch[call] = None
            call.ear.inlet.push(samples)
        return updates + self._advance(batch)

    def embed(self, samples: Samples, sample_rate: int) -> Floats:
        """The unit vector of the speech, from the embedder, or from the mixtures where there is none."""
        speech = self._heard(samples, sample_rate).speech()
        if len(speech) < BLOCK * HOP:
            raise AudioError("The audio holds no speech to embed.", code="no_speech")
        return unit(self._model.projected(self._model.read([speech]))[self._model.strongest][0])

    def speech_seconds(self, samples: Samples, sample_rate: int) -> float:
        heard = self._heard(samples, sample_rate)
        heard.speech()
        return heard.speech_seconds

    def voices_differ(self, first: Samples, second: Samples, sample_rate: int) -> bool:
        """True unless the two surely hold the same voice."""
        shorter, longer = sorted((self._heard(x, sample_rate).speech() for x in (first, second)), key=len)
        boundary = self._checker.calibration.accept_boundary(self.false_accept_rate)
        return len(shorter) < BLOCK * HOP or ratio(self._checker, longer, shorter, quick=True, wary=True) < boundary

    def lookalikes(self, speech: Pcm, speakers: Speakers) -> list[str]:
        """Whom this enrollment speech would pass for among those speakers, likeliest first."""
        if not len(speakers) or not self._model.calibrated:
            return []
        call = self.identify(speakers)
        call.feed(speech)
        boundary = self._model.calibration.accept_boundary(self.false_accept_rate)
        return [name for name, llr in call.finish().scores.items() if llr >= boundary]

    @cached_property
    def _checker(self) -> Model:
        """The model that checks enrollments: the plain default, so that no setting changes who can enroll."""
        if self._model.system == System():
            return self._model
        checker = Model(self._model.bundle, System())
        return checker if checker.calibrated else Model(Bundle.open(None), System())

    def _heard(self, samples: Samples, sample_rate: int) -> Enrollment:
        enrollment = self.enrollment()
        enrollment.feed(samples, sample_rate=sample_rate)
        return enrollment

    def _advance(self, calls: Iterable[Call]) -> list[list[Update]]:
        updates = self._stepper.advance([call for call in calls if call.due])
        return [updates.get(call) or [] for call in calls]
