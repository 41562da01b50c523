"""Fitting a system's decision boundaries to traces."""

from collections.abc import Sequence

import numpy as np

from streamer.arrays import Floats
from streamer.decision.calibration import Calibration
from streamer.decision.fusion import portable_weights
from streamer.decision.rule import SECONDS_TO_ACCEPT, SECONDS_TO_REJECT
from streamer.engine.model import Model
from streamer.errors import StreamerError
from streamer.training.traces import Trace
from streamer.training.weights import accept_weights, all_weights, impostor_shares, realistic, score_weights

_GENUINE_REJECTED = 0.015
# The tail is fitted to a mix of populations, but a site has one, which may be as hard as the hardest.
_BUILT_IN_MARGIN, _EXTERNAL_MARGIN = 1.0, 1.1
_LONG_CALL_SECONDS = 15
_SHORT_CALL_ALLOWANCE = 0.08


def fit_calibration(model: Model, traces: Sequence[Trace], *, portable: bool = False) -> Calibration:
    """A `portable` calibration is for callers of whom nothing is known; any other, for callers like these."""
    pairs = impostor_pairs(traces)
    if pairs < 2 or not any(trace.genuine.any() for trace in traces):
        raise StreamerError(
            "There is too little to calibrate on. It takes several speakers of one sex, each with 10 s of speech.",
            code="too_few_data",
        )
    weights, free = score_weights(traces), all_weights(traces)
    # A cohort flatters callers of a kind that it lacks. But the mixtures alone are too weak to do without one.
    if portable and model.system.embedder:
        free = portable_weights(free.shape, built_in=not model.system.external)
    # The papers' systems have one score and no terms to be wary with.
    wary = weights if model.system.exact else accept_weights(traces, free)
    accept, tail_scale = _fit_tail(traces, wary, pairs)
    if portable and not model.system.exact:
        accept += _EXTERNAL_MARGIN if model.system.external else _BUILT_IN_MARGIN
    lowest = np.concatenate([t.llrs(weights)[t.seconds >= SECONDS_TO_REJECT][:, t.genuine].min(axis=0) for t in traces])
    return Calibration(
        system=model.system.name,
        weights=weights.astype(float).round(6).tolist(),
        accept_weights=wary.astype(float).round(6).tolist(),
        accept_at_one_percent=round(accept, 3),
        tail_scale=round(tail_scale, 3),
        # By the rule of three: with fewer pairs than 3 / rate, seeing no false accept would not bear the rate out.
        lowest_rate=next((rate for rate in (1e-5, 1e-4, 2e-4, 5e-4, 1e-3, 2e-3, 5e-3) if rate * pairs >= 3), 0.01),
        reject_below=round(min(-2.0, float(np.quantile(lowest, _GENUINE_REJECTED))), 3),
        change_below=round(_fit_change(realistic(traces)), 3),
        probe=model.probe and [round(value, 4) for value in model.probe],
    )


def impostor_pairs(traces: Sequence[Trace]) -> int:
    pairs = {(trace.call.source.speaker, claim.source.speaker) for trace in traces for claim in trace.claims}
    return sum(caller != claimed for caller, claimed in pairs)


def peaks(trace: Trace, weights: Floats) -> Floats:
    """The highest ratio of each claim at any moment when it could be accepted."""
    highest: Floats = trace.llrs(weights)[trace.seconds >= SECONDS_TO_ACCEPT].max(axis=0)
    return highest


def _fit_tail(traces: Sequence[Trace], weights: Floats, pairs: int) -> tuple[float, float]:
    impostors = ~np.concatenate([trace.genuine for trace in traces])
    highest = np.concatenate([peaks(trace, weights) for trace in traces])[impostors]
    shares = np.concatenate(impostor_shares(traces))[impostors]

    def reached_by(rate: float) -> float:
        return float(np.quantile(highest, 1 - rate, weights=shares, method="inverted_cdf"))

    # With few pairs the rarest rate that can be seen is above 1%, and the rest of the way is along the tail.
    seen = min(0.25, max(0.01, 3 / pairs))
    tail = highest > reached_by(seen)
    scale = float(np.average(highest[tail] - reached_by(seen), weights=shares[tail])) if tail.any() else 0
    return reached_by(seen) + max(1, scale) * float(np.log(seen / 0.01)), scale


def _fit_change(traces: Sequence[Trace]) -> float:
    """Low enough that about one long call in a hundred dips below it with no change of speaker."""
    long = [trace for trace in traces if trace.seconds[-1] >= _LONG_CALL_SECONDS]
    enough = len(long) >= 20
    dips = [trace.likeness.min() for trace in (long if enough else traces)]
    # Short calls have fewer chances to dip than the long ones that will come.
    return float(np.mean(dips) - 2.45 * np.std(dips)) - (0 if enough else _SHORT_CALL_ALLOWANCE)
