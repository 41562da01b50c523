"""Embedders that cost too much to hear everything, and take windows of speech: the cascade's upper half.

They hear the opening of a call, where the verdict falls, and after that a window now and then. When they run depends
on the audio alone, so that a score never depends on the claim.
"""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import numpy as np

from streamer.arrays import Floats
from streamer.audio.features import FRAMES_PER_SECOND
from streamer.embedding.backend import unit
from streamer.embedding.embedder import RECENT_FRAMES, Block, SpeechHistory

FIRST_LOOK = 125
"""In frames of speech, as all lengths here are."""
CHECK_WINDOW = 250
ROUTINE_CHECKS = 15 * FRAMES_PER_SECOND


class Window(NamedTuple):
    rows: Floats
    """As in `SpeechHistory.recent`."""
    mean_spectrum: Floats
    """Of all its stream's speech so far."""


class WindowState:
    """The sum of the embeddings, each times its new frames, as it stood after each of the last looks."""

    __slots__ = ("sums",)

    def __init__(self, dimensions: int) -> None:
        self.sums: deque[tuple[int, Floats]] = deque([(0, np.zeros(dimensions, np.float32))], maxlen=4)

    def before(self, frame: int) -> Floats:
        """Of speech that had ended by then, or else of the earliest."""
        looks = [look for look in self.sums if look[0]]
        return next((total for end, total in reversed(looks) if end <= frame), looks[0][1])


class WindowEmbedder(ABC):
    looks: ClassVar[tuple[int, ...]]
    """When it runs in the opening."""
    whole_until: ClassVar[int]
    """Up to here a look takes all the speech afresh. A later one takes what is new."""
    checks_the_end: ClassVar[bool]
    """Whether it is worth running on the last seconds of every call."""
    dimensions: int

    @abstractmethod
    def embed(self, windows: Sequence[Window]) -> Floats:
        """Unit vectors (windows, dimensions)."""

    def start(self) -> WindowState:
        return WindowState(self.dimensions)

    def advance(self, states: Sequence[WindowState], block: Block) -> None:
        due = [
            (row, new)
            for row, history in enumerate(block.histories)
            if (new := self._frames_due(states[row], history, final=block.final))
        ]
        if not due:
            return
        windows = [
            Window(block.histories[row].latest(max(new, FIRST_LOOK)), block.mean_spectra[row]) for row, new in due
        ]
        for (row, new), embedding in zip(due, self.embed(windows), strict=True):
            frames, sums = block.histories[row].frames, states[row].sums
            sums.append((frames, new * embedding + (sums[-1][1] if new < frames else 0)))

    def read(self, states: Sequence[WindowState]) -> Floats:
        return unit(np.array([state.sums[-1][1] for state in states]))

    def has_checked(self, state: WindowState, history: SpeechHistory) -> bool:
        """Whether it has just heard the last seconds, in its routine, so that their `likeness` costs nothing."""
        return history.frames == state.sums[-1][0] > self.looks[-1]

    def likeness(self, states: Sequence[WindowState], histories: Sequence[SpeechHistory], means: Floats) -> Floats:
        """The cosine between each stream's last seconds and its voice before them. A first look must have passed."""
        lengths = [min(CHECK_WINDOW, history.frames - FIRST_LOOK) for history in histories]
        latest = np.array([state.sums[-1][1] - state.sums[-2][1] for state in states])
        if rows := [row for row, pair in enumerate(zip(states, histories, strict=True)) if not self.has_checked(*pair)]:
            latest[rows] = self.embed([Window(histories[row].latest(lengths[row]), means[row]) for row in rows])
        starts = [history.frames - length for history, length in zip(histories, lengths, strict=True)]
        cosines: Floats = np.vecdot(unit(latest), unit(np.array(list(map(WindowState.before, states, starts)))))
        return cosines

    def _frames_due(self, state: WindowState, history: SpeechHistory, *, final: bool) -> int:
        """How many of the latest frames to embed now."""
        frames = history.frames
        if not history.live:
            return frames if final else 0
        unheard = frames - state.sums[-1][0]
        if not unheard:
            return 0
        if frames in self.looks or (final and frames < self.looks[-1]):
            return frames if frames <= self.whole_until else min(unheard, RECENT_FRAMES)
        return CHECK_WINDOW if unheard >= ROUTINE_CHECKS else 0
