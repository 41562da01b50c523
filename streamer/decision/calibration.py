"""The fitted figures that turn one system's scores into verdicts. They all live in the bundle."""

import math
from collections.abc import Mapping
from enum import IntEnum
from numbers import Real

import msgspec
import numpy as np

from streamer.arrays import Floats
from streamer.errors import StreamerError

LOWEST_RATE = 1e-5
SECONDS_TO_ACCEPT = 1.25
"""Of speech, while a call goes on. A shorter utterance is judged at its end."""
SHORTEST_UTTERANCE = 0.5
_LONGEST_UTTERANCE = 2.5
_SAME_PROBE = 0.999


class Line(IntEnum):
    """What a call and an enrollment have in common. Each is the better the higher it is."""

    TELEPHONE = 0
    MICROPHONE = 1
    WIDEBAND = 2


class _Fitted(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Logistic(_Fitted, frozen=True):
    """A log-likelihood ratio as a weighted sum of named features."""

    weights: dict[str, float]
    offset: float

    def __call__(self, features: Mapping[str, Floats]) -> Floats:
        return np.asarray(self.offset + sum(weight * features[name] for name, weight in self.weights.items()))


class AcceptBoundary(_Fitted, frozen=True):
    """Set on the highest ratio that an impostor reaches in a whole call, since a call is looked at many times."""

    peers: list[float]
    at_one_percent: list[float]
    """For a speaker with that many `peers` in the site's cohort."""
    by_line: list[float]
    """What each `Line` adds, as far as the cohort does not show it."""
    by_seconds: list[float]
    """What is added at the end of the shortest utterance, and of one of SECONDS_TO_ACCEPT. It fades out after that."""
    tail_scale: float
    """Each further step of this size is e times rarer."""

    def __call__(self, rate: float, peers: float = 0, line: int = Line.TELEPHONE, seconds: float = math.inf) -> float:
        boundary = float(np.interp(peers, self.peers, self.at_one_percent))
        boundary += self.by_line[line] * (1 - peers / self.peers[-1])
        if seconds < _LONGEST_UTTERANCE:
            lengths = SHORTEST_UTTERANCE, SECONDS_TO_ACCEPT, _LONGEST_UTTERANCE
            boundary += float(np.interp(seconds, lengths, [*self.by_seconds, 0]))
        return boundary + self.tail_scale * math.log(0.01 / rate)


class CohortLevels(_Fitted, frozen=True):
    """Similarities between enrollments. The first three are each the middle of a soft step of that `width`."""

    peer: float
    """Below it, a voice is too unlike a speaker to say anything of their impostors."""
    trusted: float
    """Below it, a speaker's nearest voices are too far away: the site has no one of their kind."""
    same_voice: float
    width: float
    reference: float
    """The usual nearness to the bundle's own voices. Less than that is no sign of a rare voice, only of a new kind."""


class ChangeCalibration(_Fitted, frozen=True):
    """`watch` runs at every update. Below `suspect_below` a larger embedder, where there is one, has the `check`."""

    watch: Logistic
    suspect_below: float
    check: Logistic
    changed_below: float


class Thresholds(_Fitted, frozen=True):
    """Ratios that are each fitted to their own use."""

    reject: float
    addition: float
    one_voice: float
    reject_at_end: float = 0.0
    """Where a finished call is as often wrongly above as below. The score is fitted to the tail, so it is not 0."""


class Impostors(_Fitted, frozen=True):
    """The cosines between the enrollments of different voices: their mean, and their deviation above it."""

    mean: float
    spread: float


class Alignment(_Fitted, frozen=True):
    """Takes a cosine to the scale that the calibration was fitted on."""

    scale: float
    shift: float


class Calibration(_Fitted, frozen=True):
    system: str
    view_weights: dict[str, list[float]]
    """Each view's share of the similarity: through a telephone, and from microphone to microphone."""
    cohort: CohortLevels | None
    score: Logistic
    accept: AcceptBoundary
    thresholds: Thresholds
    change: ChangeCalibration
    probe: list[float] | None = None
    external_impostors: list[Impostors] = []
    """That view's, for the same two lines as its weights. Another ONNX model is aligned to them."""
    alignments: dict[str, Alignment] = {}
    """For the views that differ from those it was fitted to."""


def same_model(probe: list[float] | None, other: list[float] | None) -> bool:
    if probe is None or other is None:
        return probe == other
    return len(probe) == len(other) and np.dot(probe, other) > _SAME_PROBE


def checked_rate(rate: object, highest: float, why: str) -> float:
    if not isinstance(rate, Real) or not 0 < float(rate) < 1:
        raise StreamerError(f"The false-accept rate is a share such as 0.01, not {rate!r}.", code="bad_rate")
    if float(rate) < LOWEST_RATE:
        raise StreamerError(f"A false-accept rate of {rate} is below {LOWEST_RATE:g}, the lowest.", code="bad_rate")
    if float(rate) > highest:
        raise StreamerError(f"A false-accept rate of {rate} is above {highest:g}, {why}.", code="bad_rate")
    return float(rate)


def shortness(seconds: Floats) -> Floats:
    """How much an embedding of so little speech scatters."""
    return np.minimum(np.maximum(seconds, SHORTEST_UTTERANCE), 20) ** -0.5
