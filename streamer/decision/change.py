"""Noticing that someone else has taken over a call.

The last three seconds of speech are compared with the whole call as it stood before them. Both come over the same line,
which makes this much keener than a comparison with the enrollment, and lets the mean spectrum speak of the voice.
"""

from collections import deque
from collections.abc import Sequence

import numpy as np

from streamer.arrays import Floats
from streamer.audio.cepstra import CEPSTRA, cepstra
from streamer.decision.calibration import ChangeCalibration, shortness
from streamer.embedding.backend import Backend, unit

# In updates, of which a second of speech has four.
_WINDOW = 12
_OPENING = 5
FIRST_COMPARISON = 12
_BETWEEN_CHECKS = 4
_LONGEST_BETWEEN_CHECKS = 12
_VOICE, _SPECTRUM, _SECONDS = np.s_[:, : -CEPSTRA - 1], np.s_[:, -CEPSTRA - 1 : -1], np.s_[:, -1:]


class ChangeDetector:
    """One call's summaries at its last updates. Once it finds a change, `changed` stays set."""

    __slots__ = ("_likenesses", "_next_check", "_opening", "_past", "_pause", "_usual", "changed", "updates")

    def __init__(self) -> None:
        self._past: deque[Floats] = deque(maxlen=_WINDOW + 1)
        self._next_check, self._pause = 0, _BETWEEN_CHECKS
        self.updates = 0
        self._likenesses: deque[float] = deque(maxlen=_WINDOW)
        self._usual = 0.0
        self.changed = False

    def advance(self, summary: Floats) -> Floats:
        """Returns the summary of the earlier voice: from just before the window, or from the call's opening."""
        self._past.append(summary.copy())
        self.updates += 1
        if self.updates <= _OPENING:
            self._opening = self._past[-1]
        return self._opening if self.updates <= _OPENING + _WINDOW else self._past[0]

    def usual(self, likeness: float) -> tuple[float, float]:
        """Takes the latest likeness. Returns the mean of those before the window times its weight, and the weight."""
        count = max(0, self.updates - FIRST_COMPARISON - _WINDOW)
        self._usual += self._likenesses[0] if count else 0
        self._likenesses.append(likeness)
        return self._usual / (count + _WINDOW), count / (count + _WINDOW)

    def suspects(self, watched: float, calibration: ChangeCalibration, *, final: bool) -> bool:
        """Whether to check now. A voice that keeps looking suspect, and keeps passing, is checked less often."""
        if watched >= calibration.suspect_below or not (final or self.updates >= self._next_check):
            return False
        self._next_check, self._pause = self.updates + self._pause, min(self._pause + 1, _LONGEST_BETWEEN_CHECKS)
        return True


def change_features(
    detectors: Sequence[ChangeDetector], voices: Floats, mean_spectra: Floats, seconds: Floats, backend: Backend
) -> dict[str, Floats]:
    """Takes each call a step on. `voices` are the network's embeddings after its back end, before any scaling."""
    now = np.concatenate([voices, cepstra(mean_spectra), seconds[:, None]], axis=1)
    earlier = np.array([detector.advance(row) for detector, row in zip(detectors, now, strict=True)])
    # A summary is nearly a mean over the call, so the window's mean follows from those at its two ends.
    window = np.maximum(now[_SECONDS] - earlier[_SECONDS], 0.25)
    recent = earlier + (now - earlier) * now[_SECONDS] / window
    voice, shift = unit(recent[_VOICE]), recent[_SPECTRUM] - earlier[_SPECTRUM]
    likeness = np.vecdot(voice, unit(earlier[_VOICE]))
    usual, known = np.array(list(map(ChangeDetector.usual, detectors, likeness.tolist())), np.float32).T
    return {
        "likeness": likeness,
        "usual_likeness": usual,
        "usual_is_known": known,
        "reference_nearness": backend.nearness(voice),
        "spectrum_shift": np.log1p(np.vecdot(shift, shift)),
        "earlier_shortness": shortness(earlier[_SECONDS][:, 0]),
    }
