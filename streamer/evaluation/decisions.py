"""The product's own verdicts: each claim is a call, judged while it goes on, as a deployment would judge it."""

import math
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from streamer import Result, Update, Voiceprint
from streamer.arrays import Bools, Floats, Ints
from streamer.decision.cohort import MOST_VOICES
from streamer.evaluation.metrics import NO_SCORE
from streamer.evaluation.scoring import Progress, Run, Setup, cut_to_speech
from streamer.evaluation.trials import TrialList

# Scores are shared among all the claims on a call, but a verdict costs a call of its own.
CLAIMS_OF_EACH_KIND = 1000


@dataclass(frozen=True, eq=False)
class DecidedRun(Run):
    """For each trial, the seconds of audio before an accept that counts (else infinity), and whether it is rejected."""

    accepted_after: Floats
    rejected: Bools


def decide(setup: Setup, voiceprints: dict[int, Voiceprint], trials: TrialList, progress: Progress) -> DecidedRun:
    engine, (seconds,), count = setup.engine, setup.lengths, len(trials.genuine)
    unmeasured = np.full(len(trials.calls), np.nan)
    scores, accepted_after, rejected = np.full(count, np.nan, np.float32), np.full(count, np.inf), np.zeros(count, bool)
    chosen = chosen_claims(trials, setup.calls, voiceprints)
    scores[chosen] = NO_SCORE
    conditions, speakers = trials.enrollment_labels("condition"), trials.enrollment_labels("speaker")
    callers = trials.call_labels("speaker")

    def site(claimed: int, call: int) -> dict[str, Voiceprint]:
        """The other voices that were enrolled under the same condition. A real impostor is not among them."""
        others = (conditions == conditions[claimed]) & ~np.isin(speakers, [speakers[claimed], callers[call]])
        return {speakers[one]: voiceprints[one] for one in others.nonzero()[0][:MOST_VOICES] if one in voiceprints}

    claims_by_call = defaultdict(list)
    for trial in chosen[np.isin(trials.enrollment_index[chosen], list(voiceprints))].tolist():
        claims_by_call[trials.call_index[trial]].append(trial)
    for number, (index, claims) in enumerate(claims_by_call.items()):
        progress("Deciding calls", number / len(claims_by_call))
        samples, rate = cut_to_speech(engine, trials.calls[index], {seconds})[seconds]
        claimed = [trials.enrollment_index[trial] for trial in claims]
        calls = [engine.verify(voiceprints[one], sample_rate=rate, cohort=site(one, index)) for one in claimed]
        for trial, call, updates in zip(claims, calls, engine.feed_many((c, samples) for c in calls), strict=True):
            result = call.finish()
            scores[trial] = NO_SCORE if result.llr is None else result.llr
            accepted_after[trial] = seconds_to_accept(updates, result, genuine=trials.genuine[trial])
            rejected[trial] = result.verdict == "reject"
    progress("Deciding calls", 1)
    return DecidedRun(setup, seconds, scores, unmeasured, unmeasured, accepted_after, rejected)


def seconds_to_accept(updates: Sequence[Update], result: Result, *, genuine: bool) -> float:
    """An impostor who is accepted for a moment may have been served. A genuine caller must stay accepted to the end."""
    if genuine and result.verdict != "accept":
        return math.inf
    states: list[Update | Result] = [*updates, result]
    return next((state.seconds for state in states if state.verdict == "accept"), math.inf)


def chosen_claims(trials: TrialList, calls: Bools, enrolled: Collection[int]) -> Ints:
    """Trials drawn evenly over the calls, for each condition and session.

    An impostor claims someone who is enrolled, and of their own sex where there is one, as a real impostor would.
    """
    rng, chosen = np.random.default_rng(0), []
    conditions, sessions = trials.enrollment_labels("condition"), trials.call_labels("session")
    same_sex = trials.call_labels("sex")[trials.call_index] == trials.enrollment_labels("sex")[trials.enrollment_index]
    false_claims = ~trials.genuine & np.isin(trials.enrollment_index, list(enrolled))
    for index in np.flatnonzero(calls).tolist():
        most = math.ceil(CLAIMS_OF_EACH_KIND / np.count_nonzero(calls & (sessions == sessions[index])))
        rows = trials.of_call(index)
        shuffled = rows.start + rng.permutation(rows.stop - rows.start)
        claimed_under = conditions[trials.enrollment_index[shuffled]]
        for condition in np.unique(claimed_under):
            own = shuffled[claimed_under == condition]
            false = own[false_claims[own]]
            alike = false[same_sex[false]]
            chosen += [own[trials.genuine[own]][:most], (alike if alike.size else false)[:most]]
    return np.sort(np.concatenate(chosen))
