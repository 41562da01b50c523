"""From readings to scores, verdicts and events."""

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import islice
from typing import Any

import msgspec
import numpy as np

from streamer.arrays import Floats
from streamer.audio.features import FRAMES_PER_SECOND
from streamer.decision.fusion import Queries, conditions, queries, ratios
from streamer.decision.handover import likenesses
from streamer.decision.rule import SECONDS_TO_ACCEPT, Evidence
from streamer.engine.analysis import Reading
from streamer.engine.call import Call
from streamer.engine.events import Result, Update
from streamer.engine.exact import ExactScorer, exact_terms
from streamer.engine.model import Model
from streamer.engine.voiceprint import Group
from streamer.errors import ModelError

_SHOWN = 10
# Fixed, so that a call which asks for fewer false accepts does not get fewer hits as well.
_WATCHLIST_FALSE_ALARMS = 0.01
_Scores = dict[str, float]


class Judge:
    def __init__(self, model: Model) -> None:
        self._model = model

    def updates(self, calls: Sequence[Call], reading: Reading, features: Floats, *, final: bool) -> list[Update]:
        """Weigh each call's evidence. `features` are the frames that it has gained since the last time."""
        model, choice = self._model, reading.choice
        most = None if final else _SHOWN
        terms, weighing, summaries = model.call_terms(reading)
        transformed = model.exact.transformed(choice) if model.exact else choice.known
        if model.exact:
            scores, watched = (self._exact(model.exact, calls, reading, features, slot, final=final) for slot in (0, 1))
        else:
            rows = queries(terms, weighing, model.weights)
            scores = _linear(rows, [call.group for call in calls], most)
            watched = _linear(rows, [call.watchlist for call in calls], 1)
            self._set_wariness(calls, scores, terms, weighing)
        likeness = likenesses([call.handover for call in calls], summaries, model.leading_backend)
        clusters, jensens, routes = choice.cluster.tolist(), choice.jensen.tolist(), transformed.tolist()

        updates = []
        for row, call in enumerate(calls):
            call.posteriors = choice.posteriors[row]
            decision, seconds = call.decision, call.voice.frames / FRAMES_PER_SECOND
            decision.change.hear(likeness[row], seconds)
            watched_llr = self._watch(call, watched[row]) if watched[row] else -math.inf
            best, llr = None, None
            if scores[row]:
                ranking = iter(scores[row].items())
                best, llr = next(ranking)
                if not math.isfinite(llr):
                    raise ModelError("The model gave a score that is not a number. Its bundle is damaged.")
                lead = llr - next(ranking, ("", -math.inf))[1]
                decision.weigh(Evidence(seconds, best, llr, lead, watched_llr, call.rate_votes.wrong), final=final)
            else:
                decision.await_claim()
            updates.append(
                Update(
                    decision.verdict,
                    decision.reason,
                    decision.speaker,
                    best,
                    llr,
                    scores[row],
                    call.last_frame / FRAMES_PER_SECOND,
                    seconds,
                    "transform" if routes[row] else "cms",
                    clusters[row],
                    jensens[row],
                    call.watchlist_match,
                )
            )
        return updates

    def result(self, call: Call, last: Update | None, seconds: float) -> Result:
        """There is no `last` update when a call held less than one block of speech, which may be just a click."""
        last = last or Update("undecided", "no_speech", None, None, None, {}, 0.0, 0.0, None, None, None, None)
        decision = call.decision
        final = {
            "verdict": decision.verdict,
            "reason": decision.reason,
            "speaker": decision.speaker,
            "seconds": seconds,
            "advice": call.rate_votes.advice,
        }
        fields: dict[str, Any] = msgspec.structs.asdict(last) | final
        return Result(**fields, false_accept_rate=call.false_accept_rate, model=self._model.fingerprint)

    def _set_wariness(
        self, calls: Sequence[Call], scores: Sequence[_Scores], terms: Sequence[Floats], weighing: Floats
    ) -> None:
        """How far each open call's best ratio stands above the wary one that decides its accept."""
        best = {
            row: (call.group.key(name), llr)
            for row, call in enumerate(calls)
            if call.group and call.decision.open
            for name, llr in islice(scores[row].items(), 1)
        }
        if best:
            wary_queries = queries(terms, weighing, self._model.accept_weights).rows(list(best))
            wary = ratios(wary_queries, np.array([key for key, _ in best.values()]), paired=True)
            for (row, (_, llr)), (wary_llr,) in zip(best.items(), wary.tolist(), strict=True):
                calls[row].decision.wariness = llr - wary_llr

    def _watch(self, call: Call, scores: _Scores) -> float:
        name, llr = next(iter(scores.items()))
        boundary = self._model.calibration.accept_boundary(_WATCHLIST_FALSE_ALARMS, len(call.watchlist or ()))
        if (
            call.watchlist_match is None
            and llr >= boundary
            and call.voice.frames >= SECONDS_TO_ACCEPT * FRAMES_PER_SECOND
        ):
            call.watchlist_match = name
            call.decision.bar("watchlisted")
        return llr

    def _exact(
        self, scorer: ExactScorer, calls: Sequence[Call], reading: Reading, features: Floats, slot: int, *, final: bool
    ) -> list[_Scores]:
        clusters = scorer.clusters(reading.choice)
        weights = conditions(reading.seconds, scorer.transformed(reading.choice)) @ self._model.weights.T
        ranked: list[_Scores] = []
        for row, call in enumerate(calls):
            if group := (call.group, call.watchlist)[slot]:
                scores = scorer.scores(
                    call.tallies[slot], group.keys, call.voice, features[row], clusters[row], final=final
                )
                ranked += group.ranked((exact_terms(scores) @ weights[row])[None], None if final else _SHOWN)
            else:
                ranked.append({})
        return ranked


def _linear(call_queries: Queries, groups: Sequence[Group | None], most: int | None) -> list[_Scores]:
    """One matrix product for each group, over all the calls that share it, and one pass for all single claims."""
    scores: list[_Scores] = [{} for _ in groups]
    sharing = defaultdict(list)
    alone: dict[int, Group] = {}
    for row, group in enumerate(groups):
        if group is None:
            continue
        if len(group.names) == 1:
            alone[row] = group
        else:
            sharing[group].append(row)
    if alone:
        llrs = ratios(
            call_queries.rows(list(alone)), np.concatenate([group.keys for group in alone.values()]), paired=True
        )
        for (row, group), (llr,) in zip(alone.items(), llrs.tolist(), strict=True):
            scores[row][group.names[0]] = llr
    for group, rows in sharing.items():
        for row, ranked in zip(rows, group.ranked(ratios(call_queries.rows(rows), group.keys), most), strict=True):
            scores[row] = ranked
    return scores
