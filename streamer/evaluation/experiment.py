"""A whole evaluation: enroll, score, and fill every table that the trials allow."""

import tempfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from streamer.errors import StreamerError
from streamer.evaluation import figures
from streamer.evaluation.bootstrap import resample_speakers
from streamer.evaluation.decisions import DecidedRun, decide
from streamer.evaluation.figures import FEWEST_IN_SET_SPEAKERS, Figure
from streamer.evaluation.metrics import NO_SCORE
from streamer.evaluation.plan import (
    Plan,
    compensation_setups,
    decision_setup,
    every_call,
    in_set_setups,
    telephone_calls,
    unseen_handset_setups,
)
from streamer.evaluation.scoring import Progress, Run, Setup, enroll, score
from streamer.evaluation.trials import TrialList

_FEW_SPEAKERS = 10


@dataclass(frozen=True)
class Evaluation:
    """`notes` say what was left out and why; `refusals` why each enrollment was refused, by its index."""

    plan: Plan
    trials: TrialList
    runs: Sequence[Run]
    figures: Sequence[Figure]
    notes: Sequence[str]
    refusals: dict[int, str]


def evaluate_folder(plan: Plan, trials: TrialList, progress: Progress) -> Evaluation:
    if plan.microphone is not None and plan.microphone not in trials.call_labels("handset"):
        raise StreamerError(f"No call has the handset {plan.microphone!r}, which is given as the microphone.")
    notes: list[str] = []
    setups = compensation_setups(plan, trials) if "compensation" in plan.tables else []
    if "in_set" in plan.tables:
        speakers = Counter(trials.enrollment_labels("condition").tolist())
        few = [condition for condition, count in speakers.items() if count < FEWEST_IN_SET_SPEAKERS]
        for condition in few:
            where = f" for {condition}" if condition else ""
            notes.append(f"The in-set table is left out{where}: it needs {FEWEST_IN_SET_SPEAKERS} enrolled speakers.")
        if len(few) < len(speakers):
            setups += in_set_setups(plan, trials, notes)
    if "decisions" in plan.tables and plan.wants("default"):
        setups.append(decision_setup(plan, trials))
    with tempfile.TemporaryDirectory() as scratch:
        if plan.training:
            setups += unseen_handset_setups(plan, trials, Path(scratch), notes, progress)
        return _measure(plan, trials, setups, notes, progress)


def evaluate_pairs(plan: Plan, trials: TrialList, progress: Progress) -> Evaluation:
    setup = Setup("pairs", "default", plan.engine, every_call(trials), (plan.seconds,))
    return _measure(plan, trials, [setup, decision_setup(plan, trials)], [], progress)


def _measure(
    plan: Plan, trials: TrialList, setups: Sequence[Setup], notes: list[str], progress: Progress
) -> Evaluation:
    voiceprints, refusals = enroll(plan.engine, setups, trials, notes, progress)
    if not voiceprints:
        raise StreamerError(f"There is nothing to measure. {' '.join(notes) or 'No chosen table has a chosen method.'}")
    if len(refusals) == len(trials.enrollments):
        raise StreamerError(f"Every enrollment was refused. {trials.enrollments[0][0].name}: {refusals[0]}")
    decided = {setup: voiceprints.pop(setup) for setup in setups if setup.table == "decisions"}
    runs = score(voiceprints, trials, progress)
    runs += [decide(setup, known, trials, progress) for setup, known in decided.items()]
    found = _figures(plan, trials, runs, notes, progress)
    notes += _cautions(trials, runs, found, refusals)
    return Evaluation(plan, trials, runs, found, list(dict.fromkeys(notes)), refusals)


def _figures(plan: Plan, trials: TrialList, runs: Sequence[Run], notes: list[str], progress: Progress) -> list[Figure]:
    draws, counted = resample_speakers(len(trials.speakers)), telephone_calls(plan, trials)
    handsets = set(trials.call_labels("handset")[counted].tolist())
    found: list[Figure] = []
    for number, run in enumerate(runs):
        progress("Resampling speakers", number / len(runs))
        table = run.setup.table
        if isinstance(run, DecidedRun):
            found += figures.decisions(run, trials, draws)
        elif table == "pairs":
            found += figures.pooled("pairs", run, trials, draws, every_call(trials))
        elif table != "in_set":
            each = list(figures.by_handset(run, trials, draws))
            found += each + figures.averaged((figure for figure in each if figure.key.handset in handsets), "handset")
        elif _mostly_shorter(run):
            notes.append(f"The in-set table leaves out {run.seconds:g} s: most calls have less speech.")
        else:
            found += figures.in_set(run, trials, draws)
        if table == "compensation":
            found += figures.pooled("pooled", run, trials, draws, counted)
    progress("Resampling speakers", 1)
    in_set = [figure for figure in found if figure.key.table == "in_set"]
    return found + figures.averaged(in_set, "handset", "seconds", "in_set_share")


def _mostly_shorter(run: Run) -> bool:
    # A call is cut at the end of a frame, and its last frames may count as speech or not.
    return bool(np.mean(run.speech_seconds[run.setup.calls] >= 0.95 * (run.seconds or 0)) < 0.5)


def _cautions(trials: TrialList, runs: Sequence[Run], found: Sequence[Figure], refusals: dict[int, str]) -> list[str]:
    notes = []
    if refusals:
        notes.append(f"{len(refusals)} of {len(trials.enrollments)} enrollments were refused. They count as misses.")
    enrolled = ~np.isin(trials.enrollment_index, list(refusals))
    if silent := len(np.unique(trials.call_index[enrolled & (runs[0].scores == NO_SCORE)])):
        notes.append(f"{silent} of {len(trials.calls)} calls had no speech to score. They count as misses.")
    tried = zip(trials.call_index[trials.genuine], trials.enrollment_index[trials.genuine], strict=True)
    if reused := sum(trials.calls[call].name in [clip.name for clip in trials.enrollments[own]] for call, own in tried):
        notes.append(f"{reused} trials test the very recording that was enrolled, which flatters every method.")
    unknown = np.setdiff1d(trials.speakers, trials.enrollment_labels("speaker")).tolist()
    if unknown and runs[0].setup.table != "pairs":
        notes.append(f"{len(unknown)} callers, such as {unknown[0]!r}, are not enrolled. They count as impostors.")
    if len(trials.speakers) < _FEW_SPEAKERS:
        notes.append(f"With only {len(trials.speakers)} speakers, even the confidence intervals are unreliable.")
    if any(figure.key.table == "pooled" for figure in found) and not any(figure.key.sex for figure in found):
        notes.append("Results by sex are left out: they need a sex column in both tables, and two speakers of one sex.")
    filled = {(figure.key.condition, figure.key.session, figure.key.handset) for figure in found}
    for key in figures.keys_by_handset(runs[0], trials) if runs[0].setup.table == "compensation" else ():
        if (labels := (key.condition, key.session, key.handset)) not in filled:
            notes.append(f"{', '.join(filter(None, labels))} is left out: it needs genuine and impostor trials.")
    return notes
