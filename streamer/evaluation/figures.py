"""From runs to error rates. Enrollment conditions and sessions are never mixed."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

import numpy as np

from streamer.arrays import Bools, Floats, Ints
from streamer.evaluation.bootstrap import Estimate, estimate_eer, estimate_share, mean_estimate
from streamer.evaluation.decisions import DecidedRun
from streamer.evaluation.metrics import cllr, equal_error_threshold, error_rates, minimum_detection_cost
from streamer.evaluation.scoring import Run
from streamer.evaluation.trials import TrialList

IN_SET_SHARES = (0.25, 0.5, 0.75)
IN_SET_GROUPS = 20
FEWEST_IN_SET_SPEAKERS = 4


@dataclass(frozen=True)
class Key:
    """What a figure is of. A label is None where the figure covers all of its values, or it does not apply."""

    table: str
    method: str
    condition: str
    session: str
    seconds: float | None
    handset: str | None = None
    in_set_share: float | None = None
    left_out: str | None = None
    sex: str | None = None


@dataclass(frozen=True, eq=False)
class Figure:
    """An equal error rate and its threshold, what else was measured with it, and for pooled trials the scores to plot.

    `rates` are the measures that have an interval.
    """

    key: Key
    estimate: Estimate
    threshold: float | None
    measures: dict[str, float]
    scored: tuple[Floats, Bools] | None = None
    rates: dict[str, Estimate] = field(default_factory=dict)


def decisions(run: DecidedRun, trials: TrialList, draws: Floats) -> Iterator[Figure]:
    """How many callers of each kind the product's own rule accepts."""
    for key, calls, enrollments in _cells(run, trials, by_handset=False):
        chosen = trials.between(calls, enrollments)
        chosen = chosen[~np.isnan(run.scores[chosen])]
        if figure := _verification(key, run, trials, chosen, draws):
            genuine, impostors = chosen[trials.genuine[chosen]], chosen[~trials.genuine[chosen]]
            accepted = np.isfinite(run.accepted_after)
            rates = {
                name: estimate_share(accepted[kind], draws, trials.callers[kind], trials.claimed[kind])
                for name, kind in (("genuine_accepted", genuine), ("impostors_accepted", impostors))
            }
            measures = {
                "genuine_rejected": 100 * float(run.rejected[genuine].mean()),
                "false_accept_rate": run.setup.engine.false_accept_rate,
            }
            if (waits := run.accepted_after[genuine[accepted[genuine]]]).size:
                measures["seconds_to_accept"] = float(np.median(waits))
            yield replace(figure, measures=figure.measures | measures, scored=None, rates=rates)


def by_handset(run: Run, trials: TrialList, draws: Floats) -> Iterator[Figure]:
    """The first paper's table: a threshold for each handset."""
    for key, calls, enrollments in _cells(run, trials, by_handset=True):
        if figure := _verification(key, run, trials, trials.between(calls, enrollments), draws):
            routed = run.sent_to_cms[calls & ~np.isnan(run.sent_to_cms)]
            shares = {"cms_share": float(routed.mean())} if routed.size else {}
            yield replace(figure, measures=figure.measures | shares, scored=None)


def pooled(table: str, run: Run, trials: TrialList, draws: Floats, counted: Bools) -> Iterator[Figure]:
    """One threshold for all the `counted` calls; then for the trials in which both speakers are of one sex."""
    call_sexes, enrolled_sexes = trials.call_labels("sex"), trials.enrollment_labels("sex")
    for key, calls, enrollments in _cells(run, trials, by_handset=False):
        for sex in (None, *filter(None, np.unique(call_sexes).tolist())):
            callers, known = (True, True) if sex is None else (call_sexes == sex, enrolled_sexes == sex)
            chosen = trials.between(calls & counted & callers, enrollments & known)
            if figure := _verification(replace(key, table=table, sex=sex), run, trials, chosen, draws):
                scores, genuine = run.scores[chosen], trials.genuine[chosen]
                costs = {
                    "min_dcf": minimum_detection_cost(*error_rates(scores, genuine)),
                    "cllr": cllr(scores, genuine),
                }
                yield replace(figure, measures=figure.measures | costs)


def in_set(run: Run, trials: TrialList, draws: Floats) -> Iterator[Figure]:
    """The second paper's figures: is the caller anyone in a group, going by the best member's score?

    Each is the mean over seeded random groups, which are the same for every method.
    """
    for (key, calls, enrollments), share in product(_cells(run, trials, by_handset=True), IN_SET_SHARES):
        speakers = int(enrollments.sum())
        if speakers < FEWEST_IN_SET_SPEAKERS:
            continue
        chosen = trials.between(calls, enrollments).reshape(-1, speakers)
        callers, size, rng = trials.callers[chosen[:, 0]], round(share * speakers), np.random.default_rng(0)
        estimates, thresholds = [], []
        for _ in range(IN_SET_GROUPS):
            members = chosen[:, rng.permutation(speakers)[:size]]
            inside: Bools = trials.genuine[members].max(axis=1)
            if inside.any() and not inside.all():
                best = run.scores[members].max(axis=1)
                estimates.append(estimate_eer(best, inside, draws, callers, callers))
                thresholds.append(equal_error_threshold(best, inside))
        if estimates:
            counts: dict[str, float] = {"calls": len(callers), "group_size": size}
            mean = mean_estimate(estimates, max(each.trials for each in estimates))
            yield Figure(replace(key, in_set_share=share), mean, _mean(thresholds), counts)


def select(figures: Iterable[Figure], **wanted: object) -> list[Figure]:
    """The figures whose keys have these labels."""
    return [figure for figure in figures if wanted.items() <= vars(figure.key).items()]


def labels(figures: Iterable[Figure], name: str) -> list[Any]:
    """The distinct values of one of the keys' labels, in order of appearance."""
    return list(dict.fromkeys(getattr(figure.key, name) for figure in figures))


def averaged(figures: Iterable[Figure], *names: str) -> list[Figure]:
    """Means over the values of some of the keys' labels, in a table of their own."""
    alike = defaultdict(list)
    for figure in figures:
        blanked: dict[str, Any] = dict.fromkeys(names)
        alike[replace(figure.key, table=f"{figure.key.table}_mean", **blanked)].append(figure)
    return [_mean_figure(key, same) for key, same in alike.items()]


def keys_by_handset(run: Run, trials: TrialList) -> list[Key]:
    """Every key that `by_handset` tries to fill."""
    return [key for key, _, _ in _cells(run, trials, by_handset=True)]


def _mean_figure(key: Key, figures: Sequence[Figure]) -> Figure:
    # Each handset has calls of its own, while lengths and group sizes use the same ones again.
    trials = sum(
        max(figure.estimate.trials for figure in select(figures, handset=each)) for each in labels(figures, "handset")
    )
    cms_share = _mean(figure.measures.get("cms_share") for figure in figures)
    return Figure(
        key,
        mean_estimate([figure.estimate for figure in figures], trials),
        _mean(figure.threshold for figure in figures),
        {} if cms_share is None else {"cms_share": cms_share},
    )


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return float(np.mean(known)) if known else None


def _cells(run: Run, trials: TrialList, *, by_handset: bool) -> Iterator[tuple[Key, Bools, Bools]]:
    """Each key with its calls and its enrollments, in the order of the user's tables."""
    setup, conditions = run.setup, trials.enrollment_labels("condition")
    sessions, handsets = trials.call_labels("session"), trials.call_labels("handset")
    kinds = zip(sessions[setup.calls].tolist(), handsets[setup.calls].tolist(), strict=True)
    apart = dict.fromkeys((session, handset if by_handset else None) for session, handset in kinds)
    for condition, (session, handset) in product(dict.fromkeys(conditions.tolist()), apart):
        key = Key(setup.table, setup.method, condition, session, run.seconds, handset, left_out=setup.left_out)
        calls = setup.calls & (sessions == session) & (handset is None or handsets == handset)
        yield key, calls, conditions == condition


def _verification(key: Key, run: Run, trials: TrialList, chosen: Ints, draws: Floats) -> Figure | None:
    scores, genuine = run.scores[chosen], trials.genuine[chosen]
    if genuine.all() or not genuine.any():
        return None
    counts: dict[str, float] = {"genuine_trials": int(genuine.sum()), "impostor_trials": int((~genuine).sum())}
    rate = estimate_eer(scores, genuine, draws, trials.callers[chosen], trials.claimed[chosen])
    return Figure(key, rate, equal_error_threshold(scores, genuine), counts, (scores, genuine))
