"""Fitting the fusion's weights by logistic regression: one set for the score, and a wary one for accepts."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from streamer.arrays import Bools, Floats
from streamer.training.traces import Trace

_DRAWS = 3
_EVENNESS = 0.7
_FEWEST_WITH_SESSIONS = 10


def realistic(traces: Sequence[Trace]) -> Sequence[Trace]:
    """Real calls come on another day than the enrollment. These are the calls that do, if there are enough of them."""
    later = [trace for trace in traces if (trace.genuine & ~trace.same_session).any()]
    return later if len({trace.call.source.speaker for trace in later}) >= _FEWEST_WITH_SESSIONS else traces


def all_weights(traces: Sequence[Trace]) -> Bools:
    return np.ones((traces[0].terms.shape[2], traces[0].conditions.shape[1]), bool)


def score_weights(traces: Sequence[Trace]) -> Floats:
    """For the ratio that is reported."""
    later = realistic(traces)
    return _fit(later, [np.ones(len(trace.claims)) for trace in later], all_weights(traces), prior=0.5, ridge=2e-3)


def accept_weights(traces: Sequence[Trace], free: Bools) -> Floats:
    """For the ratio that must cross the accept boundary: a low prior stresses the impostors who score highest."""
    shares = [np.where(t.genuine, 1, share) for t, share in zip(traces, impostor_shares(traces), strict=True)]
    return _fit(traces, shares, free, prior=0.01, ridge=5e-5)


def impostor_shares(traces: Sequence[Trace]) -> list[Floats]:
    """For each claim, a weight that gives more say to small populations, and to impostors on the speaker's own line."""
    strata = [[(trace.call.source.population, same) for same in trace.same_line.tolist()] for trace in traces]
    sizes = Counter(stratum for claims in strata for stratum in claims)
    return [np.array([sizes[stratum] ** -_EVENNESS for stratum in claims]) for claims in strata]


def _fit(traces: Sequence[Trace], shares: Sequence[Floats], free: Bools, *, prior: float, ridge: float) -> Floats:
    """Weights (values, conditions), which are zero but for the `free` ones."""
    rng = np.random.default_rng(0)
    rows = []
    for trace in traces:
        # Evenly on a logarithmic scale of time, since most verdicts come early.
        updates = (len(trace.seconds) ** rng.uniform(0.2, 1, (_DRAWS, len(trace.claims)))).astype(int) - 1
        terms = trace.terms[updates, np.arange(len(trace.claims))]
        rows.append((terms[..., None] * trace.conditions[updates][..., None, :])[..., free].reshape(updates.size, -1))
    labels = np.concatenate([np.tile(trace.genuine, _DRAWS) for trace in traces])
    importance = np.concatenate([np.tile(share, _DRAWS) for share in shares])
    fitted = _logistic(np.concatenate(rows).astype(float), labels, importance, prior, ridge)
    weights = np.zeros(free.shape, np.float32)
    weights[free] = fitted
    return weights


def _logistic(rows: Floats, labels: Bools, importance: Floats, prior: float, ridge: float) -> Floats:
    """Newton's method. The prior's log odds stay out of the weights, which so give a likelihood ratio."""
    importance = importance / np.where(
        labels, importance[labels].sum() / prior, importance[~labels].sum() / (1 - prior)
    )
    penalty = np.diag(ridge * rows.var(axis=0) + 1e-7)
    weights = np.zeros(rows.shape[1])

    def loss(candidate: Floats) -> float:
        odds = rows @ candidate + np.log(prior / (1 - prior))
        return float(importance @ np.logaddexp(0, np.where(labels, -odds, odds)) + candidate @ penalty @ candidate / 2)

    for _ in range(16):
        chances = (1 + np.tanh((rows @ weights + np.log(prior / (1 - prior))) / 2)) / 2
        curvature = (rows.T * (importance * chances * (1 - chances))) @ rows + penalty
        step = np.linalg.solve(curvature, rows.T @ (importance * (labels - chances)) - penalty @ weights)
        # A whole step overshoots when the classes are far apart.
        weights = min((weights + size * step for size in (1, 0.3, 0.1, 0)), key=loss)
    return weights
