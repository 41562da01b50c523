"""The mixtures as embedders: how a voice's Baum-Welch statistics depart from a background's."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from streamer.arrays import Floats
from streamer.audio.cepstra import CEPSTRA, FEATURES, cepstra, full_band_cepstra
from streamer.audio.features import BLOCK
from streamer.embedding.embedder import KEPT_FRAMES, Block, SpeechHistory
from streamer.gmm.mixture import Mixture, powers

MEAN_REFRESHES = frozenset({*(BLOCK * 4**step for step in range(4)), KEPT_FRAMES})
"""The frame counts at which the cepstral mean is brought up to date. It also is at the finish."""
_RELEVANCE = 6
_WEIGHTS_SHARE = 0.5


class MixtureState:
    """The statistics of every frame so far, under one compensation: a cluster's transform, or a cepstral mean."""

    __slots__ = ("cluster", "mean", "statistics")

    def __init__(self, background: Mixture) -> None:
        self.statistics = np.zeros(background.standardizer[0].shape, np.float32)
        self.cluster = 0
        self.mean = np.zeros((1, FEATURES), np.float32)


class _MixtureEmbedder(ABC):
    def __init__(self, background: Mixture) -> None:
        self._background = background

    def start(self) -> MixtureState:
        return MixtureState(self._background)

    def advance(self, states: Sequence[MixtureState], block: Block) -> None:
        """Add the block, or score a stream's past again where its compensation has changed."""
        stale = self._choose(states, block)
        if any(history.live or history.frames > KEPT_FRAMES for history in block.histories):
            latest = first_statistics(self._background, self._compensated(states, block.features), block.mask)
            for state, statistics in zip(states, latest, strict=True):
                state.statistics += statistics
        for row in stale:
            past = self._compensated([states[row]], np.concatenate(block.histories[row].features)[None])
            states[row].statistics = first_statistics(self._background, past)[0]

    def read(self, states: Sequence[MixtureState]) -> Floats:
        return supervectors(self._background, np.array([state.statistics for state in states]))

    @abstractmethod
    def _choose(self, states: Sequence[MixtureState], block: Block) -> list[int]:
        """Bring each stream's compensation up to date. Returns the rows whose past must be scored again."""

    @abstractmethod
    def _compensated(self, states: Sequence[MixtureState], features: Floats) -> Floats: ...


class TransformEmbedder(_MixtureEmbedder):
    """Takes the cepstra back to the microphone's by the transform of the handset's cluster."""

    def __init__(self, background: Mixture, scales: Floats, shifts: Floats) -> None:
        super().__init__(background)
        self._scales, self._shifts = scales, shifts

    def _choose(self, states: Sequence[MixtureState], block: Block) -> list[int]:
        stale = []
        for row, (state, history, cluster) in enumerate(
            zip(states, block.histories, block.clusters.tolist(), strict=True)
        ):
            if history.frames <= KEPT_FRAMES and (
                cluster != state.cluster if history.live else _settles(history, block)
            ):
                stale.append(row)
            state.cluster = cluster
        return stale

    def _compensated(self, states: Sequence[MixtureState], features: Floats) -> Floats:
        clusters = [state.cluster for state in states]
        transformed: Floats = features[..., :CEPSTRA] * self._scales[clusters, None] + self._shifts[clusters, None]
        return transformed


class CmsEmbedder(_MixtureEmbedder):
    """Subtracts the cepstral mean, which needs no knowledge of the handset."""

    def _choose(self, states: Sequence[MixtureState], block: Block) -> list[int]:
        stale = [
            row
            for row, history in enumerate(block.histories)
            if (history.live and history.frames in MEAN_REFRESHES) or _settles(history, block)
        ]
        for row in stale:
            states[row].mean[0, :CEPSTRA] = cepstra(block.mean_spectra[row])
        return stale

    def _compensated(self, states: Sequence[MixtureState], features: Floats) -> Floats:
        centered: Floats = features - np.array([state.mean for state in states])
        return centered


class FullBandEmbedder:
    """Compensates for nothing, and hears the edges of the band. It serves calls from microphone to microphone."""

    def __init__(self, background: Mixture) -> None:
        self._background = background

    def start(self) -> Floats:
        return np.zeros(self._background.standardizer[0].shape, np.float32)

    def advance(self, states: Sequence[Floats], block: Block) -> None:
        latest = first_statistics(self._background, full_band_cepstra(block.spectra), block.mask)
        for state, statistics in zip(states, latest, strict=True):
            state += statistics

    def read(self, states: Sequence[Floats]) -> Floats:
        return supervectors(self._background, np.array(states))


def _settles(history: SpeechHistory, block: Block) -> bool:
    """Whether this is the last chance to score the stream's past again."""
    return history.frames == KEPT_FRAMES or (block.final and history.frames < KEPT_FRAMES)


def first_statistics(background: Mixture, frames: Floats, mask: Floats | None = None) -> Floats:
    """Occupancy and sums (calls, components, 1 + dimensions) of frames (calls, frames, dimensions)."""
    frame_powers = powers(frames)
    posteriors = background.posteriors(frame_powers.reshape(-1, frame_powers.shape[-1])).reshape(-1, *frames.shape[:2])
    if mask is not None:
        posteriors *= mask
    return posteriors.transpose(1, 0, 2) @ frame_powers[..., : 1 + frames.shape[-1]]


def supervectors(background: Mixture, statistics: Floats) -> Floats:
    """The adapted weights and means of each call in one row, scaled by how much speech bears on each."""
    occupancy = statistics[..., 0]
    frames = occupancy.sum(axis=1, keepdims=True)
    centers, scales = background.standardizer
    rows = statistics - occupancy[..., None] * centers
    rows *= scales
    rows *= (((occupancy + _RELEVANCE) * (frames + _RELEVANCE * len(centers))) ** -0.5)[..., None]
    rows[..., 0] = _WEIGHTS_SHARE * (np.sqrt(occupancy / frames) - np.sqrt(background.weights))
    return rows.reshape(len(statistics), -1)
