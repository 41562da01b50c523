"""Trials played through a model at simulated sites, keeping at every update all that becomes a verdict."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streamer.arrays import Bools, Floats
from streamer.decision.calibration import Line
from streamer.engine.analysis import Reading, RunningStats
from streamer.engine.cosine import CosineScorer
from streamer.engine.model import Model
from streamer.engine.scorer import Comparison
from streamer.engine.views import CallVectors
from streamer.engine.voiceprint import Group, Voiceprint
from streamer.training.calibration.trials import Take, Trials
from streamer.training.progress import Progress, in_batches

_MOST_CLAIMS = 40


class Site(NamedTuple):
    """How many other voices are enrolled: of the caller's own population, and of another."""

    kindred: int
    strangers: int = 0


NO_COHORT = Site(0)
SITES = (NO_COHORT, Site(4), Site(10), Site(30))
MINORITY = Site(10, strangers=40)


@dataclass(frozen=True)
class Trace:
    """One call against the enrollments that it claims to be. The comparison is (updates, claims)."""

    call: Take
    claims: list[Take]
    site: Site
    seconds: Floats
    comparison: Comparison

    @property
    def genuine(self) -> Bools:
        return np.array([claim.source.speaker == self.call.source.speaker for claim in self.claims], bool)

    @property
    def another_day(self) -> Bools:
        return np.array([claim.source.session != self.call.source.session for claim in self.claims], bool)


def played(
    model: Model, calls: Sequence[Take], stage: str, progress: Progress
) -> Iterator[tuple[list[Take], Reading, list[RunningStats], bool]]:
    """The calls that each step has moved, how they then stand, and whether that is their end."""
    analyzer = model.analyzer
    for batch in in_batches(sorted(calls, key=lambda call: len(call.speech)), 32, stage, progress):
        streams = [analyzer.start() for _ in batch]
        for moved, block in analyzer.walk(streams, [analyzer.speech_rows(c.speech, c.wideband) for c in batch]):
            own = [streams[index] for index in moved]
            yield [batch[index] for index in moved], analyzer.read(own), own, block.final


def call_vectors(model: Model, calls: Sequence[Take], progress: Progress) -> dict[Take, CallVectors]:
    """A row for each update."""
    updates = defaultdict(list)
    for moved, reading, _, _ in played(model, calls, f"Calling ({model.system.name})", progress):
        vectors = model.views.of_calls(reading)
        for row, call in enumerate(moved):
            updates[call].append(vectors.rows([row]))
    return {call: CallVectors(*map(np.concatenate, zip(*rows, strict=True))) for call, rows in updates.items()}


def directories(call: Take, enrollments: Sequence[Take], rng: np.random.Generator) -> Iterator[list[Take]]:
    """For two kinds of enrollment in turn, everyone once, in a random order. None has the call's own audio."""
    usable = [take for take in enrollments if (take.source.speaker, take.part) != (call.source.speaker, call.part)]
    for kind in sorted({0, int(rng.integers(1, max(2, 1 + max((take.kind for take in usable), default=0))))}):
        shuffled = (usable[index] for index in rng.permutation(len(usable)))
        yield list({take.source.speaker: take for take in shuffled if take.kind == kind}.values())


def claims_in(directory: Sequence[Take], call: Take) -> list[Take]:
    """The caller's own enrollment, and those of the people whom they could best pass for."""
    caller = call.source
    alike = [take for take in directory if (take.source.population, take.source.sex) == (caller.population, caller.sex)]
    return sorted(alike, key=lambda take: take.source.speaker != caller.speaker)[:_MOST_CLAIMS]


def cosine_traces(
    scorer: CosineScorer,
    templates: dict[Take, Floats],
    calls: dict[Take, CallVectors],
    sites: Sequence[Site],
    best_line: Line = Line.MICROPHONE,
) -> list[Trace]:
    rng, traces = np.random.default_rng(0), []
    for call, vectors in calls.items():
        heard = vectors._replace(line=np.minimum(vectors.line, best_line))
        for directory in directories(call, list(templates), rng):
            if not (claims := claims_in(directory, call)):
                continue
            group, others = _group(claims, templates), [t for t in directory if t.source.speaker != call.source.speaker]
            kindred = [
                others[i] for i in rng.permutation(len(others)) if others[i].source.population == call.source.population
            ]
            strangers = [take for take in others if take.source.population != call.source.population]
            for site in sites:
                if site.strangers and not strangers:
                    continue
                voices = kindred[: site.kindred] + strangers[: site.strangers]
                claim = scorer.start(group, _group(voices, templates) if voices else None)
                traces.append(Trace(call, claims, site, vectors.seconds, scorer.against_all(heard, claim)))
    return traces


def exact_traces(model: Model, trials: Trials, calls: Sequence[Take], progress: Progress) -> list[Trace]:
    """The papers' scorer keeps sums for each claim, so it is traced while the call is played."""
    rng, scorer = np.random.default_rng(0), model.scorer
    claims = {
        call: [t for d in directories(call, trials.enrollments, rng) for t in claims_in(d, call)] for call in calls
    }
    templates = {take: model.template([take.recording]) for take in trials.enrollments}
    tallies = {call: scorer.start(_group(takes, templates), None) for call, takes in claims.items() if takes}
    updates = defaultdict(list)
    for moved, reading, streams, final in played(model, list(tallies), f"Calling ({model.system.name})", progress):
        for (row,), comparison in scorer.compare(
            reading, streams, list(enumerate(map(tallies.get, moved))), final=final
        ):
            updates[moved[row]].append((reading.seconds[row], comparison))
    traces = []
    for call, steps in updates.items():
        seconds, comparisons = zip(*steps, strict=True)
        features = {name: np.concatenate([c.features[name] for c in comparisons]) for name in comparisons[0].features}
        traces.append(
            Trace(call, claims[call], NO_COHORT, np.array(seconds), comparisons[0]._replace(features=features))
        )
    return traces


def _group(takes: Sequence[Take], templates: dict[Take, Floats]) -> Group:
    return Group({str(row): Voiceprint("", 0, templates[take]) for row, take in enumerate(takes)}, "")
