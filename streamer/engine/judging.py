"""From readings to scores, verdicts and events."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import msgspec
import numpy as np

from streamer.arrays import Floats
from streamer.audio.features import FRAMES_PER_SECOND
from streamer.decision.calibration import SECONDS_TO_ACCEPT, SHORTEST_UTTERANCE
from streamer.decision.change import FIRST_COMPARISON, ChangeDetector, change_features
from streamer.decision.cohort import MOST_VOICES
from streamer.decision.rule import Evidence
from streamer.engine.analysis import Reading, RunningStats
from streamer.engine.call_state import CallState
from streamer.engine.comparing import compared_as_call
from streamer.engine.events import Result, Update
from streamer.engine.model import WATCHER, Model
from streamer.engine.replay_guard import Objection
from streamer.engine.scorer import ranked
from streamer.engine.voiceprint import Group
from streamer.errors import ModelError
from streamer.replay.check import Repeat

_SHOWN = 10
# Fixed, so that a call which asks for fewer false accepts does not get fewer hits as well.
_WATCHLIST_FALSE_ALARMS = 0.02


class _Ranking(NamedTuple):
    """Ratios by name, best first, and what the best speaker's boundary depends on."""

    llrs: dict[str, float]
    peers: float
    line: int


class Judge:
    def __init__(self, model: Model) -> None:
        self._model = model

    def watch_for_change(self, calls: Sequence[CallState], reading: Reading, *, final: bool) -> None:
        """The cascade: the small network watches every update, and a larger embedder checks what it suspects."""
        model, calibration = self._model, self._model.calibration.change
        features = watched_features(model, [call.change for call in calls], reading)
        rows = [
            row
            for row, (call, watched) in enumerate(zip(calls, calibration.watch(features).tolist(), strict=True))
            if call.change.updates > FIRST_COMPARISON
            and not (call.change.changed or (call.decision.barred and call.speech is None))
            and (call.change.suspects(watched, calibration, final=final) or self._is_routine(call.stats, final=final))
        ]
        if rows:
            llrs = calibration.check(checked_features(model, [call.stats for call in calls], reading, features, rows))
            for row, llr in zip(rows, llrs.tolist(), strict=True):
                calls[row].change.changed = not llr >= calibration.changed_below

    def updates(self, calls: Sequence[CallState], reading: Reading, *, final: bool) -> list[Update]:
        choice = reading.choice
        rankings = iter(self._rankings(calls, reading, final=final))
        clusters, jensens = choice.cluster.tolist(), choice.jensen.tolist()
        routes = self._model.scorer.transformed(choice).tolist()
        updates = []
        for row, call in enumerate(calls):
            claimed = next(rankings) if call.claimed else None
            call.posteriors = choice.posteriors[row]
            decision, seconds = call.decision, call.stats.history.frames / FRAMES_PER_SECOND
            watched_llr = max([-math.inf, *(self._screen(call, next(rankings), seconds) for _ in call.watched)])
            best, llr = None, None
            if claimed:
                order = iter(claimed.llrs.items())
                best, llr = next(order)
                lead = llr - next(order, ("", -math.inf))[1]
                signs = call.change.changed, call.rate_votes.wrong
                was_accepted = decision.verdict == "accept"
                decision.weigh(Evidence(seconds, best, llr, lead, watched_llr, *claimed[1:], *signs), final=final)
                self._guard(call, best, llr, was_accepted=was_accepted, final=final)
            else:
                decision.await_claim()
                if call.replay_guard and call.replay_guard.check.due:
                    call.replay_guard.check.encode()
            updates.append(
                Update(
                    decision.verdict,
                    decision.reason,
                    decision.speaker,
                    best,
                    llr,
                    claimed.llrs if claimed else {},
                    call.last_frame / FRAMES_PER_SECOND,
                    seconds,
                    "transform" if routes[row] else "cms",
                    clusters[row],
                    jensens[row],
                    call.watchlist_match,
                    call.watchlist_score,
                )
            )
        return updates

    def result(self, call: CallState, last: Update | None) -> Result:
        """There is no `last` update when a call held less than one block of speech, which may be just a click."""
        last = last or Update("undecided", "no_speech", None, None, None, {}, 0.0, 0.0, None, None, None, None)
        decision = call.decision
        final = {
            "verdict": decision.verdict,
            "reason": decision.reason,
            "speaker": decision.speaker,
            "seconds": call.vad.seconds,
            "advice": call.replay.advice() if call.replay else call.rate_votes.advice,
            "cohort_size": min(len(call.cohort or ()), MOST_VOICES),
        }
        fields: dict[str, Any] = msgspec.structs.asdict(last) | final
        return Result(**fields, false_accept_rate=call.false_accept_rate, model=self._model.fingerprint)

    def object_to_replay(self, call: CallState, speaker: str, *, conclusive: bool, final: bool) -> Objection | None:
        assert call.replay_guard and call.claimed
        group = call.claimed.group
        ratio_of, boundary = partial(self._ratio_alone, call, group, speaker), call.decision.accept_above
        objection = call.replay_guard.objection(group, speaker, ratio_of, boundary, conclusive=conclusive, final=final)
        if objection == "replayed":
            call.decision.bar(objection)
        elif objection:
            call.decision.postpone()
        return objection

    def _guard(self, call: CallState, best: str, llr: float, *, was_accepted: bool, final: bool) -> None:
        """The search for replays runs before an accept is given, every few seconds, and at the end."""
        guard, decision = call.replay_guard, call.decision
        if guard is None or decision.barred:
            return
        if guard.check.due or final or (decision.verdict == "accept" and not was_accepted):
            conclusive = was_accepted or (final and llr >= 0)
            self.object_to_replay(call, decision.speaker or best, conclusive=conclusive, final=final)
            if decision.speaker is not None:
                guard.accepted.add(decision.speaker)

    def _ratio_alone(self, call: CallState, group: Group, speaker: str, repeat: Repeat) -> float | None:
        history = call.stats.history
        if not history.recent:
            return None
        rows = history.latest(history.frames - repeat.start)
        rows = rows[: max(0, len(rows) - (history.frames - repeat.end))]
        if len(rows) < SHORTEST_UTTERANCE * FRAMES_PER_SECOND:
            return None
        llrs = self._model.calibration.score(compared_as_call(self._model, rows, group, call.cohort).features)
        return float(llrs[0, group.names.index(speaker)])

    def _is_routine(self, stats: RunningStats, *, final: bool) -> bool:
        if self._model.checker is None:
            return False
        name, embedder = self._model.checker
        return (final and embedder.checks_the_end) or embedder.has_checked(stats.embedders[name], stats.history)

    def _rankings(self, calls: Sequence[CallState], reading: Reading, *, final: bool) -> list[_Ranking]:
        """For each call in turn: of its claim if it has one, then of its watch list."""
        present = [
            (row, scored) for row, call in enumerate(calls) for scored in (call.claimed, *call.watched) if scored
        ]
        if not present:
            return []
        rankings: dict[int, _Ranking] = {}
        states = [(row, scored.state) for row, scored in present]
        for indices, comparison in self._model.scorer.compare(reading, [c.stats for c in calls], states, final=final):
            llrs = self._model.calibration.score(comparison.features)
            if not np.isfinite(llrs).all():
                raise ModelError("The model gave a score that is not a number. Its bundle is damaged.")
            order, rows = ranked(llrs, None if final else _SHOWN), np.arange(len(llrs))[:, None]
            of_best = (np.broadcast_to(part, llrs.shape)[rows[:, 0], order[:, 0]].tolist() for part in comparison[1:])
            for index, columns, values, peers, line in zip(
                indices, order.tolist(), llrs[rows, order].tolist(), *of_best, strict=True
            ):
                names = map(present[index][1].group.names.__getitem__, columns)
                rankings[index] = _Ranking(dict(zip(names, values, strict=True)), peers, line)
        return [rankings[index] for index in range(len(present))]

    def _screen(self, call: CallState, watched: _Ranking, seconds: float) -> float:
        name, llr = next(iter(watched.llrs.items()))
        if call.watchlist_match is None and seconds >= SECONDS_TO_ACCEPT:
            rate = _WATCHLIST_FALSE_ALARMS / len(call.watched[0].group)
            if llr >= self._model.calibration.accept(rate, watched.peers, watched.line):
                call.watchlist_match = name
                call.decision.bar("watchlisted")
        if call.watchlist_match == name:
            call.watchlist_score = max(llr, call.watchlist_score or llr)
        return llr


def watched_features(model: Model, detectors: Sequence[ChangeDetector], reading: Reading) -> dict[str, Floats]:
    voices = model.watcher_backend.projected(reading.embeddings[WATCHER])
    return change_features(detectors, voices, reading.mean_spectra, reading.seconds, model.watcher_backend)


def checked_features(
    model: Model, streams: Sequence[RunningStats], reading: Reading, watched: dict[str, Floats], rows: list[int]
) -> dict[str, Floats]:
    """Those rows of the watched features, with the larger embedder's opinion where there is one."""
    features = {name: values[rows] for name, values in watched.items()}
    if model.checker:
        name, embedder = model.checker
        states, histories = [streams[row].embedders[name] for row in rows], [streams[row].history for row in rows]
        features["checked_likeness"] = embedder.likeness(states, histories, reading.mean_spectra[rows])
    return features
