"""Error rates of scored trials. A trial without a score has NO_SCORE, and is refused at every threshold."""

import numpy as np

from streamer.arrays import Bools, Floats, Ints

NO_SCORE = -np.inf
TARGET_PRIOR = 0.01


def error_rates(scores: Floats, genuine: Bools, weights: Floats | None = None) -> tuple[Floats, Floats]:
    """The DET curve: shares of false accepts and of misses (..., thresholds), from the strictest threshold down.

    Tied scores are accepted together. `weights` (..., trials) say how often each trial counts; where a kind of trial
    has no weight at all, its rates are NaN.
    """
    order = np.argsort(-scores)
    ranked = scores[order]
    counted = np.ones(len(scores)) if weights is None else weights[..., order]
    last_of_a_tie = np.append(ranked[1:] != ranked[:-1], True) & (ranked > NO_SCORE)

    def accepted(kind: Bools) -> Floats:
        running = np.cumsum(counted * kind, axis=-1)
        steps = np.concatenate([np.zeros_like(running[..., :1]), running[..., last_of_a_tie]], axis=-1)
        with np.errstate(invalid="ignore"):
            shares: Floats = steps / running[..., -1:]
        return shares

    return accepted(~genuine[order]), 1 - accepted(genuine[order])


def equal_error_rate(false_accepts: Floats, misses: Floats) -> Floats:
    """(...,) in percent: the mean of the two rates at the threshold where they are nearest."""
    return 50 * np.take_along_axis(false_accepts + misses, _nearest(false_accepts, misses), axis=-1)[..., 0]


def equal_error_threshold(scores: Floats, genuine: Bools) -> float | None:
    """Midway between the lowest score that the equal error rate accepts and the highest that it refuses."""
    distinct = np.unique(scores[scores > NO_SCORE])[::-1]
    if not distinct.size:
        return None
    (accepted,) = _nearest(*error_rates(scores, genuine))
    return float(np.concatenate([distinct[:1] + 1, distinct, distinct[-1:] - 1])[accepted : accepted + 2].mean())


def minimum_detection_cost(false_accepts: Floats, misses: Floats) -> float:
    """At the best threshold, with unit costs and TARGET_PRIOR. Refusing everyone costs 1."""
    return float(np.min(misses + false_accepts * (1 - TARGET_PRIOR) / TARGET_PRIOR))


def cllr(scores: Floats, genuine: Bools) -> float:
    """The cost in bits of believing the scores as natural-log likelihood ratios. No score is no evidence: one bit."""
    ratios = np.where(scores > NO_SCORE, scores, 0)
    return float((np.logaddexp(0, -ratios[genuine]).mean() + np.logaddexp(0, ratios[~genuine]).mean()) / np.log(4))


def _nearest(false_accepts: Floats, misses: Floats) -> Ints:
    """(..., 1): the point of the curve at which the two rates differ least."""
    nearest: Ints = np.argmin(abs(false_accepts - misses), axis=-1, keepdims=True)
    return nearest
