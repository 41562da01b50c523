"""Enrolling a speaker from audio that arrives in pieces."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import cast

import numpy as np

from streamer.arrays import Floats, Pcm, Samples
from streamer.audio.features import HOP, RATE, level_db, speech_spectra
from streamer.audio.gate import VadState
from streamer.audio.inlet import as_pcm, as_samples
from streamer.audio.rate_check import RateVotes
from streamer.decision.calibration import SHORTEST_UTTERANCE
from streamer.engine.comparing import ratio_within, ratios
from streamer.engine.model import Model
from streamer.engine.speech_buffer import SpeechBuffer
from streamer.engine.voiceprint import Recording, Voiceprint
from streamer.enrollment.quality import ENOUGH_SECONDS, LEAST_SECONDS, Quality
from streamer.errors import AudioError, EnrollmentError
from streamer.replay.fingerprint import fingerprint

_KEPT_SECONDS = 30

Earlier = Pcm | Sequence[Recording] | None
"""A speaker's speech so far: one `enrolled.speech`, or their recordings, oldest first."""


@dataclass(frozen=True, eq=False)
class Enrolled:
    """`speech` is 16-bit at 8 kHz with the silence removed. Keep it: any later model can make a voiceprint from it.

    `wideband` is the same speech at 16 kHz, if it had that band. `recording` is the new speech alone.
    """

    speech: Pcm = field(repr=False)
    voiceprint: Voiceprint
    snr_db: float
    wideband: Pcm | None = field(repr=False)
    recording: Recording


class Enrollment:
    """Made by `engine.enrollment`. It keeps the first 30 s and the latest 30 s of speech, however much it is fed."""

    def __init__(self, model: Model, checker: Callable[[], Model], earlier: Earlier = None) -> None:
        self._model, self._checker = model, checker
        self._joins = isinstance(earlier, np.ndarray)
        self._earlier = [] if earlier is None else as_recordings(earlier)
        self._vad: VadState | None = None
        self._quality = Quality()
        self._speech = SpeechBuffer(_KEPT_SECONDS)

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
        if self._vad is None or self._vad.inlet.sample_rate != sample_rate:
            vad = self._model.gate.start(sample_rate, wideband=True)
            self._flush()
            self._vad = vad
            self._quality.rate_votes.append(self._model.rate_check.start(sample_rate))
        self._quality.add_samples(samples, sample_rate)
        self._vad.push(samples)
        self._listen(self._vad, fewest_groups=4)

    def take(self, heard: Recording, rate_votes: RateVotes) -> None:
        """Speech that a call has already found. It is found again, which measures whether it is fit."""
        self._flush()
        self._quality.rate_votes += [rate_votes, self._model.rate_check.start(RATE)]
        samples, vad = as_samples(heard.speech), self._model.gate.start(RATE)
        self._quality.add_samples(samples, RATE)
        vad.push(samples)
        sureness = np.concatenate([samples[:0], *(frames.sureness for frames in self._model.gate.drain(vad))])
        levels = level_db(samples.reshape(-1, HOP))
        self._quality.add_frames(levels, np.resize(sureness, len(levels)))
        if len(samples):
            self._speech.add_recording(heard)

    def recording(self) -> Recording:
        """What was kept, with no checks."""
        self._flush()
        return self._speech.recording()

    def finish(self, *, least_seconds: float | None = None, allow_several_voices: bool = False) -> Enrolled:
        """Raises EnrollmentError, with what to do, if the speech is not fit. More may be fed after that."""
        new = self.recording()
        floor = SHORTEST_UTTERANCE if self._earlier and not self._joins else LEAST_SECONDS
        self._quality.check(max(least_seconds or 0, floor))
        if not allow_several_voices:
            self._check_one_voice(as_samples(new.speech))
        if self._earlier:
            self._check_same_voice(as_samples(new.speech))
        joined = SpeechBuffer(_KEPT_SECONDS)
        for recording in (recordings := [*self._earlier, new]):
            joined.add_recording(recording)
        whole = joined.recording()
        voiceprint = voiceprint_of(self._model, [whole] if self._joins else recordings)
        return Enrolled(whole.speech, voiceprint, self._quality.snr_db, whole.wideband, new)

    def _check_one_voice(self, speech: Floats) -> None:
        checker, calibration = self._checker(), self._checker().calibration
        within = ratio_within(checker, checker.scorer, calibration.score, speech)
        if within is not None and within < calibration.thresholds.one_voice:
            raise EnrollmentError(
                "The audio seems to hold more than one voice. Record the speaker alone, or give only their part.",
                code="several_voices",
            )

    def _check_same_voice(self, speech: Floats) -> None:
        """Against the first recording too, so that additions cannot lead a voiceprint away step by step."""
        model = self._model
        # A calibrated ONNX model is the better judge, and a refusal here does not keep anyone from enrolling.
        checker = model if model.system.external and model.calibrated else self._checker()
        calibration = checker.calibration
        templates = [checker.template(self._earlier[:count]) for count in {1, len(self._earlier)}]
        if (
            ratios(checker, checker.scorer, calibration.score, templates, speech).min()
            < calibration.thresholds.addition
        ):
            raise EnrollmentError(
                "This does not sound like the voice that is already enrolled. Check the name. If it is the same "
                "person, add a longer recording, or replace the enrollment with the old and the new together.",
                code="different_voice",
            )

    def _flush(self) -> None:
        if self._vad is not None:
            self._vad.close()
            self._listen(self._vad, fewest_groups=1)
            self._vad = None

    def _listen(self, vad: VadState, fewest_groups: int) -> None:
        for frames in self._model.gate.drain(vad, fewest_groups):
            self._quality.add_frames(frames.levels_db, frames.sureness)
            self._model.rate_check.hear(self._quality.rate_votes[-1], frames.spectra)
            if frames.samples.size:
                self._speech.add(frames.samples, frames.wideband[0])


def as_recordings(speech: Samples | Sequence[Recording], wideband: Samples | None = None) -> list[Recording]:
    if not isinstance(speech, list | tuple):
        samples = as_samples(cast(Samples, speech))
        speech = [Recording(as_pcm(samples), None if wideband is None else as_pcm(as_samples(wideband)))]
    if not all(isinstance(recording, Recording) for recording in speech):
        raise AudioError("Speech must be a numpy array, or a list of streamer.Recording.")
    recordings = list(speech)
    for recording in recordings:
        if recording.wideband is not None and len(recording.wideband) != 2 * len(recording.speech):
            raise EnrollmentError("The wideband speech must be the same speech at 16 kHz, and so twice as long.")
    return recordings


def voiceprint_of(model: Model, recordings: Sequence[Recording]) -> Voiceprint:
    lengths = [len(recording.speech) / RATE for recording in recordings]
    if sum(lengths) < 1 or min(lengths) < SHORTEST_UTTERANCE / 2:
        raise EnrollmentError("A voiceprint needs the speech that an enrollment kept.", code="too_short")
    fingerprints = tuple(fingerprint(speech_spectra(as_samples(recording.speech))) for recording in recordings)
    return Voiceprint(model.fingerprint, sum(lengths), model.template(recordings), fingerprints)
