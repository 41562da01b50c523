"""Whether audio is fit to enroll, measured as it streams past."""

import numpy as np

from streamer.arrays import Floats
from streamer.audio.features import FRAMES_PER_SECOND
from streamer.audio.rate_check import RateVotes
from streamer.errors import EnrollmentError

LEAST_SECONDS = 2.2
ENOUGH_SECONDS = 7.0
_LEAST_SNR_DB = 9.0
_MOST_CLIPPED = 0.04
# Minutes of music can slip seconds past the detector, but only just: speech averages about 6, and such music 2.
_LEAST_SURENESS = 3.4
_AT_THE_PEAK = 0.97
_QUIETEST_DB = -130
_AUDIBLE_DB = -60


class Quality:
    """Counts of frame levels and of samples at the peak, so that its size does not grow with the audio."""

    def __init__(self) -> None:
        self._levels = np.zeros(20 - _QUIETEST_DB, int)
        self._peak = 0.0
        self._seconds_at_peak = 0.0
        self._sureness = 0.0
        self.speech_seconds = 0.0
        self.rate_votes: list[RateVotes] = []
        """For each stretch that came at one stated rate."""

    def add_samples(self, samples: Floats, sample_rate: int) -> None:
        """Before resampling, which would round a clipped wave off."""
        magnitudes = abs(samples)
        peak = float(magnitudes.max(initial=self._peak))
        if self._peak < _AT_THE_PEAK * peak:
            self._seconds_at_peak = 0
        self._peak = peak
        if peak:
            self._seconds_at_peak += np.count_nonzero(magnitudes >= _AT_THE_PEAK * peak) / sample_rate

    def add_frames(self, levels_db: Floats, sureness: Floats) -> None:
        """The level of every frame, and the detector's sureness of each that is speech."""
        bins = np.clip(levels_db.ravel().astype(int) - _QUIETEST_DB, 0, len(self._levels) - 1)
        self._levels += np.bincount(bins, minlength=len(self._levels))
        self._sureness += float(sureness.sum()) / FRAMES_PER_SECOND
        self.speech_seconds += len(sureness) / FRAMES_PER_SECOND

    @property
    def snr_db(self) -> float:
        """How far the louder speech stands above the pauses."""
        frames = self._levels.sum()
        loud = frames - 0.2 * (self.speech_seconds * FRAMES_PER_SECOND or frames)
        pauses, speech = np.searchsorted(self._levels.cumsum(), [0.05 * frames, loud])
        return float(min(speech - pauses, 60))

    def fault(self) -> EnrollmentError | None:
        """What is wrong with the sound itself, once there is enough of it to tell."""
        if self.speech_seconds < 1:
            return None
        for votes in self.rate_votes:
            if advice := votes.advice:
                return EnrollmentError(advice, code="wrong_sample_rate")
        if (share := self._seconds_at_peak / self.speech_seconds) > _MOST_CLIPPED:
            return EnrollmentError(
                f"The audio is clipped: {min(share, 1):.0%} of the speech is at its peak. "
                "Lower the input level or move back from the microphone, and record again.",
                code="clipped",
            )
        if self.snr_db < _LEAST_SNR_DB:
            return EnrollmentError(
                f"The audio is too noisy: speech is {self.snr_db:.0f} dB above the background and enrollment needs "
                f"{_LEAST_SNR_DB:.0f} dB. Record somewhere quieter, or closer to the microphone.",
                code="too_noisy",
            )
        return None

    def check(self, least_seconds: float) -> None:
        if fault := self.fault():
            raise fault
        if self.speech_seconds < least_seconds:
            audible = self._levels[_AUDIBLE_DB - _QUIETEST_DB :].sum() / FRAMES_PER_SECOND
            drowned = audible > 2 * least_seconds and self.speech_seconds < audible / 3
            raise EnrollmentError(
                f"The audio holds {int(10 * self.speech_seconds) / 10} s of speech "
                f"and enrollment needs {least_seconds:g} s. " + (self._not_speech() if drowned else _LONGER),
                code="too_short",
            )
        if self._sureness < _LEAST_SURENESS * self.speech_seconds:
            raise EnrollmentError(
                "The audio sounds more like music or noise than speech. Record plain speech somewhere quiet.",
                code="too_noisy",
            )

    def _not_speech(self) -> str:
        """The gate turns much speech at a wrong rate away before the rate check can hear it."""
        rates = " and ".join(dict.fromkeys(f"{votes.sample_rate:.0f}" for votes in self.rate_votes))
        return (
            f"The rest is noise, tones or music, or its sample rate is not the stated {rates} Hz. "
            "Record speech somewhere quiet, and check the rate."
        )


_LONGER = "Record a longer sample, or give several files."
