"""Enrolling a speaker from audio that arrives in pieces."""

from dataclasses import dataclass, field

import numpy as np

from streamer.arrays import Floats, Pcm, Samples
from streamer.audio.features import RATE
from streamer.audio.gate import Ear
from streamer.audio.inlet import as_samples
from streamer.engine.comparing import ratio, ratio_within
from streamer.engine.model import Model
from streamer.engine.voiceprint import Voiceprint
from streamer.enrollment.quality import ENOUGH_SECONDS, Quality
from streamer.errors import EnrollmentError

_KEPT = 30 * RATE
_ONE_VOICE_ABOVE = -1.5
_SAME_VOICE_ABOVE = 0.0


@dataclass(frozen=True, eq=False)
class Enrolled:
    """`speech` is 16-bit at 8 kHz with the silence removed. Keep it: any later model can make a voiceprint from it."""

    speech: Pcm = field(repr=False)
    voiceprint: Voiceprint
    snr_db: float


class Enrollment:
    """Made by `engine.enrollment`. It keeps the first 30 s and the latest 30 s of speech, however much it is fed."""

    def __init__(self, model: Model, checker: Model, earlier: Pcm | None = None) -> None:
        self._model, self._checker, self._earlier = model, checker, earlier
        self._ear: Ear | None = None
        self._quality = Quality()
        self._pieces: list[Floats] = []
        self._length = 0

    @property
    def speech_seconds(self) -> float:
        return round(self._quality.speech_seconds, 2)

    @property
    def progress(self) -> float:
        """From 0 to 1, where more speech no longer helps much."""
        return min(1.0, self.speech_seconds / ENOUGH_SECONDS)

    @property
    def advice(self) -> str | None:
        """What is wrong with the audio so far, and what to do about it."""
        fault = self._quality.fault()
        return None if fault is None else str(fault)

    def feed(self, chunk: Samples, *, sample_rate: int) -> None:
        samples = as_samples(chunk)
        if self._ear is None or self._ear.inlet.sample_rate != sample_rate:
            ear = self._model.gate.ear(sample_rate)
            self._flush()
            self._ear = ear
            self._quality.rate_votes.append(self._model.rate_check.start(sample_rate))
        self._quality.add_samples(samples, sample_rate)
        self._ear.inlet.push(samples)
        self._listen(self._ear, fewest_groups=4)

    def speech(self) -> Floats:
        """What was kept, with no checks."""
        self._flush()
        return _ends(np.concatenate([np.zeros(0, np.float32), *self._pieces]))

    def finish(self) -> Enrolled:
        """Raises EnrollmentError, with what to do, if the speech is not fit. More may be fed after that."""
        speech = self.speech()
        self._quality.check()
        if (within := ratio_within(self._checker, speech)) is not None and within < _ONE_VOICE_ABOVE:
            raise EnrollmentError(
                "The audio seems to hold more than one voice. Record the speaker alone, or give only their part.",
                code="several_voices",
            )
        if self._earlier is not None:
            earlier = as_samples(self._earlier)
            if ratio(self._checker, earlier, speech) < _SAME_VOICE_ABOVE:
                raise EnrollmentError(
                    "This does not sound like the voice that is already enrolled. Check the name. If it is the same "
                    "person, add a longer recording, or replace the enrollment with the old and the new together.",
                    code="different_voice",
                )
            speech = _ends(np.concatenate([earlier, speech]))
        stored = np.clip(np.round(speech * 32768), -32768, 32767).astype(np.int16)
        return Enrolled(stored, voiceprint_of(self._model, stored), self._quality.snr_db)

    def _flush(self) -> None:
        if self._ear is not None:
            self._ear.inlet.close()
            self._listen(self._ear, fewest_groups=1)
            self._ear = None

    def _listen(self, ear: Ear, fewest_groups: int) -> None:
        for heard in self._model.gate.drain(ear, fewest_groups):
            self._quality.add_frames(heard.levels_db, heard.sureness)
            self._model.rate_check.hear(self._quality.rate_votes[-1], heard.spectra)
            if heard.samples.size:
                self._pieces.append(heard.samples.ravel())
                self._length += heard.samples.size
            if self._length > 3 * _KEPT:
                self._pieces, self._length = [_ends(np.concatenate(self._pieces))], 2 * _KEPT


def voiceprint_of(model: Model, speech: Samples) -> Voiceprint:
    samples = as_samples(speech)
    if len(samples) < RATE:
        raise EnrollmentError("A voiceprint needs the speech that an enrollment kept.", code="too_short")
    return Voiceprint(model.fingerprint, len(samples) / RATE, model.key(samples))


def _ends(speech: Floats) -> Floats:
    return speech if len(speech) <= 2 * _KEPT else np.concatenate([speech[:_KEPT], speech[-_KEPT:]])
