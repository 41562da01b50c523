"""The tables and charts for one enrollment condition and one session."""

from collections.abc import Iterator, Sequence
from itertools import product
from xml.etree.ElementTree import Element

import numpy as np

from streamer.evaluation import plots
from streamer.evaluation.bootstrap import Estimate
from streamer.evaluation.figures import IN_SET_GROUPS, Figure, averaged, labels, select
from streamer.evaluation.markup import Content, table, tag
from streamer.evaluation.metrics import NO_SCORE, TARGET_PRIOR, error_rates
from streamer.evaluation.plan import IN_SET_ENROLLMENT_SECONDS

_MISSING = "\N{EN DASH}"
_SEXES = {"f": "Women", "m": "Men"}


def decisions(figures: Sequence[Figure]) -> Iterator[Element]:
    for figure in select(figures, table="decisions"):
        measures = figure.measures
        wait = measures.get("seconds_to_accept")
        yield tag("h3", "Whom the product accepts")
        yield tag(
            "p",
            f"Its own verdicts at a false accept rate of {100 * measures['false_accept_rate']:g}%, from "
            f"{_heard([figure])}: {measures['genuine_trials']:,} genuine and {measures['impostor_trials']:,} false "
            "claims. A genuine caller counts if the call ends accepted, and an impostor if accepted at any moment. "
            "Genuine callers who are neither accepted nor rejected are left undecided.",
        )
        cells: dict[str, Content] = {
            "Method": figure.key.method,
            "Genuine accepted (%)": _with_interval(figure.rates["genuine_accepted"]),
            "Impostors accepted (%)": _with_interval(figure.rates["impostors_accepted"]),
            "Genuine rejected (%)": f"{measures['genuine_rejected']:.1f}",
            "Median time to accept": _MISSING if wait is None else f"{wait:.1f} s",
        }
        yield table(list(cells), [list(cells.values())])


def compensation(figures: Sequence[Figure], microphone: str | None) -> Iterator[Element]:
    if own := select(figures, table="compensation"):
        yield tag("h3", "Handset compensation")
        yield tag("p", f"EER with a threshold for each handset, from {_heard(own)}.")
        yield _handset_table(own, select(figures, table="compensation_mean"), microphone)


def unseen_handsets(figures: Sequence[Figure], microphone: str | None) -> Iterator[Element]:
    if own := select(figures, table="unseen_handset"):
        yield tag("h3", "Handsets that training never saw")
        yield tag("p", "Each table is a model trained on the manifest without one handset.")
        for number, handset in enumerate(labels(own, "left_out")):
            means = select(figures, table="unseen_handset_mean", left_out=handset)
            rates = _handset_table(select(own, left_out=handset), means, microphone)
            yield tag("details", tag("summary", f"Without {handset}"), rates, **({} if number else {"open": ""}))


def one_threshold(figures: Sequence[Figure]) -> Iterator[Element]:
    own = select(figures, table="pooled") + select(figures, table="pairs")
    if not (everyone := select(own, sex=None)):
        return
    counts, sexes = everyone[0].measures, list(filter(None, labels(own, "sex")))
    yield tag("h3", "One threshold for all calls")
    yield tag(
        "p",
        f"{counts['genuine_trials']:,} genuine and {counts['impostor_trials']:,} impostor trials, from {_heard(own)}. "
        "The threshold is the score at the EER. "
        f"minDCF is the least detection cost when {TARGET_PRIOR:.0%} of trials are genuine, and Cllr the cost of "
        "believing the scores; at 1 either is useless." + (" By sex, impostors are of the same sex." if sexes else ""),
    )
    rows = (
        [
            figure.key.method,
            *(rate(select(own, method=figure.key.method, sex=sex)) for sex in (None, *sexes)),
            _MISSING if figure.threshold is None else f"{figure.threshold:+.2f}",
            *(f"{figure.measures[cost]:.3f}" for cost in ("min_dcf", "cllr")),
        ]
        for figure in everyone
    )
    yield table(["Method", "EER", *(_SEXES.get(sex, sex) for sex in sexes), "Threshold", "minDCF", "Cllr"], rows)
    scored = {figure.key.method: figure.scored for figure in everyone if figure.scored}
    det = plots.det_plot({method: error_rates(*trials) for method, trials in scored.items()})
    histograms = [
        plots.histogram(f"Scores: {method}", scores, genuine)
        for method, (scores, genuine) in scored.items()
        if (scores > NO_SCORE).any()
    ]
    yield tag("div", det, *histograms[-1:], class_="charts")
    if others := histograms[:-1]:
        yield tag("details", tag("summary", "The other methods' scores"), tag("div", *others, class_="charts"))


def in_set(figures: Sequence[Figure]) -> Iterator[Element]:
    if not (own := select(figures, table="in_set")):
        return
    methods, shares, lengths, handsets = (
        labels(own, each) for each in ("method", "in_set_share", "seconds", "handset")
    )
    cells = averaged(own, "handset")
    where = f"the mean over {len(handsets)} handsets" if len(handsets) > 1 else handsets[0] and f"on {handsets[0]}"
    yield tag("h3", "Is the caller anyone in the group?")
    yield tag(
        "p",
        f"In-set EER from {IN_SET_ENROLLMENT_SECONDS} s of enrollment speech, over {IN_SET_GROUPS} random groups"
        f"{where and f', {where}'}. Seconds are of the call's speech.",
    )
    columns = list(product(shares, lengths))
    rows = (
        [
            method,
            *(
                _bare_rate(select(cells, method=method, in_set_share=share, seconds=seconds))
                for share, seconds in columns
            ),
            rate(select(figures, table="in_set_mean", method=method)),
        ]
        for method in methods
    )
    groups = [("", 1), *((f"{share:.0%} in the group", len(lengths)) for share in shares), ("", 1)]
    yield table(["Method", *(f"{seconds:g} s" for _, seconds in columns), "Mean"], rows, groups)
    if len(handsets) > 1:
        means = averaged(own, "seconds", "in_set_share")
        rows = (
            [method, *(_bare_rate(select(means, method=method, handset=h)) for h in handsets)] for method in methods
        )
        yield table(["Mean by handset", *(handset or "Unlabeled" for handset in handsets)], rows)
    if len(lengths) > 1 and (highest := max(cell.estimate.percent for cell in cells)):
        charts = (_length_plot(select(cells, in_set_share=share), highest) for share in shares)
        yield tag("div", *charts, class_="charts")


def rate(found: Sequence[Figure]) -> Content:
    """The one figure found, if any, with its interval."""
    return _with_interval(found[0].estimate) if found else _MISSING


def _with_interval(estimate: Estimate) -> Element:
    return tag("span", f"{estimate.percent:.1f} ", tag("small", _interval(estimate)))


def _bare_rate(found: Sequence[Figure]) -> Content:
    return tag("span", f"{found[0].estimate.percent:.1f}", title=_interval(found[0].estimate)) if found else _MISSING


def _interval(estimate: Estimate) -> str:
    return "\N{EN DASH}".join(f"{end:.1f}" for end in estimate.interval)


def _heard(figures: Sequence[Figure]) -> str:
    seconds = figures[0].key.seconds
    return "whole calls" if seconds is None else f"up to {seconds:g} s of each call's speech"


def _handset_table(figures: Sequence[Figure], means: Sequence[Figure], microphone: str | None) -> Element:
    """As the paper sets it out: the handsets, their mean, and then the enrollment microphone."""
    handsets = labels(figures, "handset")
    last = [handset for handset in handsets if handset == microphone]
    columns = [*(handset for handset in handsets if handset not in last), None, *last]
    rates: list[list[Content]] = []
    shares: list[list[Content]] = []
    for method in labels(figures, "method"):
        cells = [select([*figures, *means], method=method, handset=handset) for handset in columns]
        rates.append([method, *((rate if h is None else _bare_rate)(c) for h, c in zip(columns, cells, strict=True))])
        if method in ("transform+rejection", "default"):
            sent = (cell[0].measures.get("cms_share") if cell else None for cell in cells)
            texts = (_MISSING if share is None else f"{share:.0%}" for share in sent)
            shares.append([tag("small", text) for text in (f"sent to CMS by {method}", *texts)])
    return table(["Method", *("Mean" if each is None else each or "Unlabeled" for each in columns)], rates + shares)


def _length_plot(cells: Sequence[Figure], highest: float) -> Element:
    lines = {}
    for method in labels(cells, "method"):
        own = select(cells, method=method)
        lines[method] = np.array([cell.key.seconds for cell in own]), np.array([cell.estimate.percent for cell in own])
    return plots.length_plot(f"{cells[0].key.in_set_share:.0%} of the speakers in the group", lines, highest)
