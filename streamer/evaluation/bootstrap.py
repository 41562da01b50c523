"""Confidence intervals from resampling speakers. One speaker's trials are far from independent of each other."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from streamer.arrays import Bools, Floats, Ints
from streamer.evaluation.metrics import equal_error_rate, error_rates

RESAMPLES = 200

_TAIL = 0.025
_WEIGHTS_AT_ONCE = 2_000_000


@dataclass(frozen=True, eq=False)
class Estimate:
    """A rate, and the same for each resample: NaN where that lacks a kind of trial. `trials` are of the rarer kind."""

    percent: float
    resampled: Floats
    trials: float

    @property
    def interval(self) -> tuple[float, float]:
        """95%. Resampling finds no error where none was seen, so it reaches at least the binomial bound for none."""
        drawn = self.resampled[~np.isnan(self.resampled)]
        low, high = np.quantile(drawn, [_TAIL, 1 - _TAIL]) if drawn.size else (0, 100)
        could_be_missed = 100 * (1 - _TAIL ** (1 / self.trials))
        return float(min(low, 100 - could_be_missed)), float(max(high, could_be_missed))


def resample_speakers(speakers: int) -> Floats:
    """(RESAMPLES, speakers): how often each is drawn. Estimates made with the same draws can be averaged."""
    return np.random.default_rng(0).multinomial(speakers, np.full(speakers, 1 / speakers), RESAMPLES).astype(np.float32)


def estimate_eer(scores: Floats, genuine: Bools, draws: Floats, callers: Ints, claimed: Ints) -> Estimate:
    resampled = [equal_error_rate(*error_rates(scores, genuine, each)) for each in _weights(draws, callers, claimed)]
    rarer = int(min(genuine.sum(), (~genuine).sum()))
    return Estimate(float(equal_error_rate(*error_rates(scores, genuine))), np.concatenate(resampled), rarer)


def estimate_share(counted: Bools, draws: Floats, callers: Ints, claimed: Ints) -> Estimate:
    with np.errstate(invalid="ignore"):
        resampled = [100 * (each @ counted) / each.sum(axis=1) for each in _weights(draws, callers, claimed)]
    return Estimate(100 * float(counted.mean()), np.concatenate(resampled), len(counted))


def mean_estimate(estimates: Sequence[Estimate], trials: float) -> Estimate:
    """`trials` counts those that the estimates share only once."""
    resampled = np.ma.masked_invalid([each.resampled for each in estimates]).mean(axis=0).filled(np.nan)
    return Estimate(float(np.mean([each.percent for each in estimates])), resampled, trials)


def _weights(draws: Floats, callers: Ints, claimed: Ints) -> Iterator[Floats]:
    """(some resamples, trials): a trial counts as often as its speaker is drawn, or its pair of speakers."""
    for part in np.array_split(draws, min(len(draws), 1 + len(draws) * len(callers) // _WEIGHTS_AT_ONCE)):
        yield part[:, callers] * np.where(callers == claimed, 1, part[:, claimed])
