"""The default scorer: the weighted cosine of the views, measured from the nearest voices that the site has enrolled."""

import zlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from threading import Lock
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from streamer.arrays import Bools, Floats, Ints
from streamer.channel.selector import Choice
from streamer.decision import cohort as site
from streamer.decision.calibration import CohortLevels, Line, shortness
from streamer.decision.cohort import Standing
from streamer.engine.analysis import Reading, RunningStats
from streamer.engine.scorer import Comparison
from streamer.engine.views import EXTERNAL, CallVectors, SpeakerVectors, Views
from streamer.engine.voiceprint import Group, Recording

# A template ends with the speaker's nearness to the reference voices, their best line and their shortness.
_FACTS = 3
_MEMBERS_AT_ONCE = 4096


class Cohort:
    """A bounded, distinct sample of a site's voices, and where each group that has met it stands."""

    def __init__(self, templates: Floats, shares: Floats, same_voice: float) -> None:
        self.templates, self.shares, self.same_voice = templates, shares, same_voice
        self.standings: WeakKeyDictionary[Group, Floats] = WeakKeyDictionary()


class Claim(NamedTuple):
    """A group against a cohort. `facts` (members, _FACTS + Standing) are what the score needs of each."""

    group: Group
    templates: Floats
    facts: Floats
    cohort: Cohort | None


class CosineScorer:
    """A template has a vector for each `Line` that a call may come over, with the views' weights in it."""

    def __init__(self, views: Views, weights: Mapping[str, Sequence[float]], levels: CohortLevels | None) -> None:
        self.views, self._levels = views, levels
        self._weights = np.array([weights[view] for view in views.columns], np.float32).T
        self._spread = np.zeros((2, views.dimensions), np.float32)
        for view, columns in views.columns.items():
            self._spread[:, columns] = np.array(weights[view])[:, None]
        self._unweighting = np.divide(1, self._spread[0], out=np.zeros_like(self._spread[0]), where=self._spread[0] > 0)
        self._usual_reference = 2 * levels.reference if levels else 0
        self._lines = len(Line) if EXTERNAL in views.columns else Line.WIDEBAND
        self._cohorts: WeakKeyDictionary[Group, Cohort] = WeakKeyDictionary()
        self._lock = Lock()

    def template(self, recordings: Sequence[Recording], *, copies: bool) -> Floats:
        return self.template_of(self.views.of_speaker(recordings, copies=copies))

    def template_of(self, speaker: SpeakerVectors) -> Floats:
        """Handset copies help a telephone call, and harm a call on a microphone."""
        carried, recorded = speaker.vectors
        microphone = recorded * self._spread[min(speaker.line, Line.MICROPHONE)]
        wide = microphone.copy()
        if speaker.line == Line.WIDEBAND:
            narrow, columns = self.views.columns[EXTERNAL], self.views.wide_columns
            wide[narrow], wide[columns] = 0, recorded[columns] * self._spread[Line.MICROPHONE, narrow]
        facts = np.array([speaker.reference @ self._weights[0], speaker.line, shortness(np.array(speaker.seconds))])
        vectors = [carried * self._spread[Line.TELEPHONE], microphone, wide][: self._lines]
        return np.concatenate([*vectors, facts], dtype=np.float32)

    def start(self, group: Group, cohort: Group | None) -> Claim:
        templates, facts = self.vectors(group.templates), group.templates[:, -_FACTS:]
        if cohort is None or self._levels is None:
            return Claim(group, templates, np.pad(facts, ((0, 0), (0, len(Standing._fields)))), None)
        with self._lock:
            if (voices := self._cohorts.get(cohort)) is None:
                voices = self._cohorts[cohort] = self._cohort(cohort.templates, self._levels)
            if (known := voices.standings.get(group)) is None:
                parts = np.array_split(templates, -(-len(group) // _MEMBERS_AT_ONCE))
                standings = [site.standing(self.alike(p, voices.templates), voices.shares, self._levels) for p in parts]
                known = voices.standings[group] = np.hstack(
                    [facts, np.concatenate(standings, axis=1).T], dtype=np.float32
                )
        return Claim(group, templates, known, voices)

    def fewest_peers(self, state: Claim) -> float:
        return float(Standing(*state.facts.T[_FACTS:]).peers.min())

    def transformed(self, choice: Choice) -> Bools:
        return choice.known

    def compare(
        self, reading: Reading, streams: Sequence[RunningStats], states: Sequence[tuple[int, Claim]], *, final: bool
    ) -> Iterator[tuple[list[int], Comparison]]:
        """One pass for all single claims at a site, and one matrix product for each larger group."""
        calls = self.call_vectors(reading)
        together = defaultdict(list)
        for index, (_, claim) in enumerate(states):
            together[claim.cohort, claim.group if len(claim.facts) > 1 else None].append(index)
        for (_, shared), indices in together.items():
            some, claims = calls.rows([states[index][0] for index in indices]), [states[index][1] for index in indices]
            if shared:
                yield indices, self.against_all(some, claims[0])
                continue
            own = np.array([claim.templates[0, line] for claim, line in zip(claims, some.line.tolist(), strict=True)])
            facts = np.array([claim.facts for claim in claims])
            yield indices, self._comparison(some, np.vecdot(some.vectors, own)[:, None], facts, claims[0].cohort)

    def call_vectors(self, reading: Reading) -> CallVectors:
        return self.views.of_calls(reading)

    def against_all(self, calls: CallVectors, claim: Claim) -> Comparison:
        similarity = _similarities(calls.vectors, calls.line, claim.templates)
        return self._comparison(calls, similarity, claim.facts[None], claim.cohort)

    def vectors(self, templates: Floats) -> Floats:
        """(speakers, lines, dimensions)."""
        return templates[:, :-_FACTS].reshape(len(templates), self._lines, -1)

    def sample(self, templates: Floats) -> Floats:
        """The `vectors` of as many voices as a cohort takes."""
        # By a checksum, so that neither the names nor the order of the voices can show in a score.
        order = np.argsort([zlib.crc32(row) for row in np.ascontiguousarray(templates[:, :8])], kind="stable")
        return self.vectors(templates[order[: site.MOST_VOICES]])

    def reference_nearness(self, templates: Floats) -> Floats:
        return templates[:, -_FACTS]

    def alike(self, some: Floats, others: Floats) -> Floats:
        """The similarities between two sets of enrollments (speakers, lines, dimensions), as telephones carry them."""
        similarities: Floats = (some[:, Line.TELEPHONE] * self._unweighting) @ others[:, Line.TELEPHONE].T
        return similarities

    def _comparison(self, calls: CallVectors, similarity: Floats, facts: Floats, cohort: Cohort | None) -> Comparison:
        reference, best_line, enrollment_shortness, *rest = np.moveaxis(facts, -1, 0)
        standing = Standing(*rest)
        # The views that have spoken stand in for the rest.
        whole = 1 / np.maximum(calls.heard @ self._weights[0], 0.05)[:, None]
        similarity = similarity * whole
        if cohort is not None:
            others = _similarities(calls.vectors, calls.line, cohort.templates) * whole
            nearness = site.mean_of_nearest(np.minimum(others, cohort.same_voice), standing.nearest, standing.own_row)
            similarity -= standing.trust * (nearness + standing.nearness) / 2
        line = np.minimum(calls.line[:, None], best_line.astype(int))
        reference = (calls.reference @ self._weights[0])[:, None] + reference
        features = {
            "similarity": similarity,
            "trust_in_cohort": standing.trust,
            "reference_nearness": (1 - standing.trust) * np.maximum(reference - self._usual_reference, 0),
            "enrollment_shortness": enrollment_shortness,
            "both_on_microphones": (line > Line.TELEPHONE).astype(np.float32),
        }
        return Comparison(features, standing.peers, line)

    def _cohort(self, templates: Floats, levels: CohortLevels) -> Cohort:
        voices = self.sample(templates)
        similarities = self.alike(voices, voices)
        kept = site.distinct(similarities)
        return Cohort(voices[kept], site.voice_shares(similarities[np.ix_(kept, kept)], levels), levels.same_voice)


def _similarities(vectors: Floats, lines: Ints, templates: Floats) -> Floats:
    """(calls, speakers), each call with the templates for its own line."""
    similarities = np.empty((len(vectors), len(templates)), np.float32)
    for line in set(lines.tolist()):
        rows = lines == line
        similarities[rows] = vectors[rows] @ templates[:, line].T
    return similarities
