"""Noticing that someone else has taken over a call.

The last four seconds of speech are compared with the whole call as it stood before them. Both come over the same line,
which makes this much keener than a comparison with the enrollment, and lets the mean spectrum speak of the voice.
"""

from collections import deque
from collections.abc import Sequence

import numpy as np

from streamer.arrays import Floats
from streamer.audio.cepstra import CEPSTRA, cepstra
from streamer.decision.fusion import Side
from streamer.embedding.backend import Backend, unit

_WINDOW = 16
# Fewer updates than this are too little to stand for a voice.
_FEWEST = 10
_SPECTRUM_WEIGHT = 0.08
# A short earlier voice is noisy, and looks unlike for that reason alone.
_SHORTNESS_WEIGHT = 0.15
# By then the window has little in common with the opening that it is compared with.
_SETTLED_SECONDS = 5
_LARGEST_DIP = 0.32
_FLOOR_UPDATES = 16
_VOICE, _SPECTRUM, _COHORT_MEAN, _SECONDS = (
    np.s_[:, : -CEPSTRA - 2],
    np.s_[:, -CEPSTRA - 2 : -2],
    np.s_[:, -2],
    np.s_[:, -1:],
)


def summaries(leading: Floats, side: Side) -> Floats:
    """A row for each call as it stands, given its leading view before that is brought to unit length."""
    return np.concatenate([leading, cepstra(side.mean_spectra), side.views[0].mean, side.seconds[:, None]], axis=1)


class Handover:
    """One call's summaries at its last updates."""

    __slots__ = ("_opening", "_past", "_updates")

    def __init__(self) -> None:
        self._past: deque[Floats] = deque(maxlen=_WINDOW + 1)
        self._updates = 0

    def advance(self, summary: Floats) -> tuple[Floats, Floats]:
        """The summary from just before the window, and the one that stands for the earlier voice."""
        if not self._past:
            self._past.append(np.zeros_like(summary))
        self._past.append(summary.copy())
        self._updates += 1
        if self._updates <= _FEWEST:
            self._opening = self._past[-1]
        return self._past[0], self._opening if self._updates < _FEWEST + _WINDOW else self._past[0]


def likenesses(handovers: Sequence[Handover], now: Floats, backend: Backend) -> list[float]:
    """Take each call's new summary, and say how much nearer its recent and earlier voice are than their cohorts."""
    before, earlier = np.array([one.advance(row) for one, row in zip(handovers, now, strict=True)]).swapaxes(0, 1)
    # A summary is nearly a mean over the call, so the window's mean follows from those at its two ends.
    recent = (now * now[_SECONDS] - before * before[_SECONDS]) / (now[_SECONDS] - before[_SECONDS])
    voices, shifts = unit(recent[_VOICE]), recent[_SPECTRUM] - earlier[_SPECTRUM]
    cohorts = (backend.neighborhood(voices)[0][:, 0] + earlier[_COHORT_MEAN]) / 2
    nearness = np.vecdot(voices, unit(earlier[_VOICE])) - cohorts + _SHORTNESS_WEIGHT * earlier[_SECONDS][:, 0] ** -0.5
    values: list[float] = (nearness - _SPECTRUM_WEIGHT * np.log1p(np.vecdot(shifts, shifts))).tolist()
    return values


class Alarm:
    """It is `raised` for good once the likeness is below the floor, or dips far below what is usual in this call."""

    __slots__ = ("_count", "_floor", "_mean", "raised")

    def __init__(self, floor: float) -> None:
        self._floor = self._mean = floor
        self._count = _FLOOR_UPDATES
        self.raised = False

    def hear(self, likeness: float, seconds: float) -> None:
        self.raised |= not likeness >= self._floor
        if seconds > _SETTLED_SECONDS:
            self._count += 1
            self._mean += (likeness - _LARGEST_DIP - self._mean) / self._count
            self._floor = max(self._floor, self._mean)
