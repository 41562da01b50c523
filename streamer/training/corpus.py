"""Labeled recordings, as training and calibration take them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from streamer.arrays import Floats


@dataclass(frozen=True, eq=False)
class LabeledAudio:
    """One speaker's audio at 8 kHz.

    `weight` scales how often training draws on it. Impostors are drawn from the speaker's own `population`.
    `microphone` marks speech from the enrollment microphone among recordings from telephones.
    """

    samples: Floats
    speaker: str
    session: str = ""
    sex: str = ""
    population: str = ""
    weight: float = 1.0
    microphone: bool = False
    wideband: Floats | None = None
    """The same audio at 16 kHz, where it has that band."""


def split_speakers(
    recordings: Sequence[LabeledAudio], share: float, rng: np.random.Generator
) -> tuple[list[LabeledAudio], list[LabeledAudio]]:
    """The recordings of the rest, and of that share of the speakers. Five are enough for pairs of one sex."""
    speakers = sorted({recording.speaker for recording in recordings})
    apart = {speakers[index] for index in rng.permutation(len(speakers))[: max(5, round(share * len(speakers)))]}
    return [r for r in recordings if r.speaker not in apart], [r for r in recordings if r.speaker in apart]
