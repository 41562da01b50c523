"""The interface that every speaker model stands behind, and the speech that it is given."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, TypeVar

import numpy as np

from streamer.arrays import Floats, Ints
from streamer.audio.features import BLOCK, FRAMES_PER_SECOND

KEPT_FRAMES = 30 * FRAMES_PER_SECOND
"""Cepstra are kept, and scored again when the compensation changes, for this much speech."""
RECENT_FRAMES = 5 * FRAMES_PER_SECOND
"""How far back in a live call an embedder can look."""

State = TypeVar("State")


class SpeechHistory:
    """What one stream keeps of its speech, block by block.

    A row of `recent` is a frame's log-mel spectrum, followed by its samples where an embedder needs them.
    A stream that is not `live` is read only at its end, and keeps every row until then.
    """

    __slots__ = ("features", "frames", "latest_features", "live", "recent")

    def __init__(self, *, live: bool) -> None:
        self.live = live
        self.frames = 0
        self.features: list[Floats] = []
        self.recent: deque[Floats] = deque(maxlen=RECENT_FRAMES // BLOCK + 1 if live else None)

    def add(self, rows: Floats, features: Floats) -> None:
        features = features.copy()
        if self.frames < KEPT_FRAMES:
            self.features.append(features)
        self.latest_features = features
        self.recent.append(rows)
        self.frames += len(rows)

    def latest(self, frames: int) -> Floats:
        return np.concatenate(self.recent)[-frames:]


@dataclass(frozen=True)
class Block:
    """The next BLOCK frames of several streams, which their `histories` already hold. Only a `final` one has fewer."""

    histories: Sequence[SpeechHistory]
    spectra: Floats
    """(streams, BLOCK, BANDS)."""
    features: Floats
    """(streams, BLOCK, FEATURES): cepstra and their deltas."""
    mask: Floats
    """(streams, BLOCK): one for each frame that is there."""
    frames_before: Floats
    spectrum_before: Floats
    """(streams, BANDS): the sum of the earlier frames."""
    mean_spectra: Floats
    """(streams, BANDS), with this block."""
    clusters: Ints
    """The handset cluster to compensate for."""
    final: bool


class Embedder(Protocol[State]):
    """A state belongs to one stream. Each step takes many streams at once."""

    def start(self) -> State: ...

    def advance(self, states: Sequence[State], block: Block) -> None: ...

    def read(self, states: Sequence[State]) -> Floats:
        """The embeddings (streams, dimensions) of all the speech so far. A row of zeros means none yet."""
        ...
