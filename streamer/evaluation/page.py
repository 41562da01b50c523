"""report.html: one page that loads nothing and runs no script."""

from collections.abc import Iterator, Sequence
from importlib.resources import files
from xml.etree.ElementTree import Element

from streamer.evaluation import sections
from streamer.evaluation.bootstrap import RESAMPLES
from streamer.evaluation.experiment import Evaluation
from streamer.evaluation.figures import Figure, select
from streamer.evaluation.markup import Content, document, table, tag

_SUMMARY = {
    "pairs": "EER",
    "pooled": "EER, one threshold",
    "compensation_mean": "EER, mean over handsets",
    "in_set_mean": "In-set EER, mean",
}


def page(evaluation: Evaluation) -> str:
    trials = evaluation.trials
    parts = dict.fromkeys((figure.key.condition, figure.key.session) for figure in evaluation.figures)
    body = tag(
        "body",
        tag("h1", "streamer evaluation"),
        tag(
            "p",
            f"{len(trials.speakers):,} speakers, {len(trials.enrollments):,} enrollments, {len(trials.calls):,} calls "
            f"and {len(trials.genuine):,} trials. The method “default” is the product as it was set up for this run: "
            f"embedder {evaluation.plan.embedder}, fingerprint {evaluation.plan.engine.fingerprint}.",
        ),
        tag(
            "p",
            "Equal error rates (EER) are in percent, and lower is better. "
            f"The ranges beside them are 95% confidence intervals from {RESAMPLES} resamples of the speakers. "
            "Where no error was seen, the range shows how many a test of this size could have missed.",
        ),
        *_notes(evaluation),
        *_summary(evaluation.figures, list(parts)),
    )
    for number, (condition, session) in enumerate(parts):
        own = select(evaluation.figures, condition=condition, session=session)
        body.append(tag("h2", title(condition, session), id=f"part-{number}"))
        body.extend(sections.decisions(own))
        body.extend(sections.compensation(own, evaluation.plan.microphone))
        body.extend(sections.unseen_handsets(own, evaluation.plan.microphone))
        body.extend(sections.one_threshold(own))
        body.extend(sections.in_set(own))
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", "streamer evaluation"),
        tag("style", files(__package__).joinpath("report.css").read_text(encoding="utf-8")),
    )
    return document(tag("html", head, body, lang="en"))


def title(condition: str, session: str) -> str:
    labels = (condition and f"Condition {condition}", session and f"Session {session}")
    return " · ".join(filter(None, labels)) or "Results"


def _notes(evaluation: Evaluation) -> Iterator[Element]:
    if evaluation.notes:
        yield tag("aside", tag("ul", *(tag("li", note) for note in evaluation.notes)))
    if evaluation.refusals:
        enrollments = evaluation.trials.enrollments
        reasons = (tag("li", f"{enrollments[index][0].name}: {why}") for index, why in evaluation.refusals.items())
        yield tag("details", tag("summary", "Refused enrollments"), tag("ul", *reasons))


def _summary(figures: Sequence[Figure], parts: Sequence[tuple[str, str]]) -> Iterator[Element]:
    default = select(figures, method="default", sex=None)
    tables = [name for name in _SUMMARY if select(default, table=name)]
    if len(parts) > 1 and tables:
        rows: list[list[Content]] = []
        for number, (condition, session) in enumerate(parts):
            cells = (
                sections.rate(select(default, table=name, condition=condition, session=session)) for name in tables
            )
            rows.append([tag("a", title(condition, session), href=f"#part-{number}"), *cells])
        yield table(["The default at a glance", *(_SUMMARY[name] for name in tables)], rows)
