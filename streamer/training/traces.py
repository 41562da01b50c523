"""Trials played through a model, keeping at every update all that the calibration turns into a verdict."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from streamer.arrays import Bools, Floats
from streamer.decision import fusion
from streamer.decision.handover import Handover, likenesses
from streamer.engine.exact import Tally, exact_terms
from streamer.engine.model import Model
from streamer.training.progress import Progress, in_batches
from streamer.training.trials import Take, Trials

_MOST_CLAIMS = 120


@dataclass(frozen=True)
class Trace:
    """One call against the enrollments that it claims to be. `terms` is (updates, claims, terms)."""

    call: Take
    claims: list[Take]
    terms: Floats
    conditions: Floats
    seconds: Floats
    likeness: Floats

    @property
    def genuine(self) -> Bools:
        return np.array([claim.source.speaker == self.call.source.speaker for claim in self.claims], bool)

    @property
    def same_line(self) -> Bools:
        return np.array([claim.line == self.call.line for claim in self.claims], bool)

    @property
    def same_session(self) -> Bools:
        return np.array([claim.source.session == self.call.source.session for claim in self.claims], bool)

    def llrs(self, weights: Floats) -> Floats:
        """(updates, claims)."""
        llrs: Floats = (self.terms @ (self.conditions @ weights.T)[..., None])[..., 0]
        return llrs


def trace(model: Model, trials: Trials, progress: Progress) -> list[Trace]:
    batches = in_batches(trials.enrollments, 1, f"Enrolling ({model.system.name})", progress)
    keys = np.array([model.key(take.speech) for (take,) in batches])
    rng = np.random.default_rng(0)
    calls = sorted(trials.calls, key=lambda call: len(call.speech))
    traces = []
    for batch in in_batches(calls, 32, f"Calling ({model.system.name})", progress):
        claims = [_claims(call, trials.enrollments, rng) for call in batch]
        played = _play(model, batch, [keys[indices] for indices in claims])
        for call, indices, parts in zip(batch, claims, played, strict=True):
            if indices:
                traces.append(
                    Trace(call, [trials.enrollments[i] for i in indices], *map(np.array, zip(*parts, strict=True)))
                )
    return traces


def _claims(call: Take, enrollments: Sequence[Take], rng: np.random.Generator) -> list[int]:
    """The caller's own enrollments from other audio, and those of the people whom they could best pass for."""
    own, others, caller = [], [], call.source
    for index, take in enumerate(enrollments):
        if take.source.speaker == caller.speaker:
            if take.part != call.part:
                own.append(index)
        elif (take.source.population, take.source.sex) == (caller.population, caller.sex):
            others.append(index)
    claims: list[int] = own + rng.permutation(np.array(others, int))[:_MOST_CLAIMS].tolist()
    return claims


def _play(model: Model, calls: Sequence[Take], keys: Sequence[Floats]) -> list[list[tuple[Floats | float, ...]]]:
    analyzer, exact = model.analyzer, model.exact
    voices, tallies = [analyzer.voice() for _ in calls], [Tally() for _ in calls]
    handovers = [Handover() for _ in calls]
    played: list[list[tuple[Floats | float, ...]]] = [[] for _ in calls]
    stretches = [analyzer.speech_frames(call.speech) for call in calls]
    for rows, sums, features, final in analyzer.walk(voices, stretches, watched=True):
        reading = analyzer.read([voices[row] for row in rows], sums)
        terms, conditions, summaries = model.call_terms(reading)
        likeness = likenesses([handovers[row] for row in rows], summaries, model.leading_backend)
        if exact:
            conditions = fusion.conditions(reading.seconds, exact.transformed(reading.choice))
        for index, row in enumerate(rows):
            if not len(keys[row]):
                continue
            if exact:
                cluster = exact.clusters(reading.choice)[index]
                pair_terms = exact_terms(
                    exact.scores(tallies[row], keys[row], voices[row], features[index], cluster, final=final)
                )
            else:
                pair_terms = fusion.term_values([term[index] for term in terms], keys[row])
            played[row].append((pair_terms, conditions[index], reading.seconds[index], likeness[index]))
    return played
