"""Scoring the trials with several engines, while each recording is read only once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from streamer import Engine, EnrollmentError, Group, ModelError, Voiceprint
from streamer.arrays import Bools, Floats, Samples
from streamer.audio.features import RATE
from streamer.evaluation.metrics import NO_SCORE
from streamer.evaluation.trials import Clip, TrialList

Progress = Callable[[str, float], None]

_BATCH = 32


@dataclass(frozen=True, eq=False)
class Setup:
    """One row of a table: an engine, the calls (a mask) that it is given, and how much speech. None is all of it."""

    table: str
    method: str
    engine: Engine
    calls: Bools
    lengths: tuple[float | None, ...]
    enrollment_seconds: int | None = None
    left_out: str | None = None


@dataclass(frozen=True, eq=False)
class Run:
    """A setup at one length: a score for each trial, NaN if it was not tried, and each call's route and speech."""

    setup: Setup
    seconds: float | None
    scores: Floats
    sent_to_cms: Floats
    speech_seconds: Floats


def enroll(
    engine: Engine, setups: Sequence[Setup], trials: TrialList, notes: list[str], progress: Progress
) -> tuple[dict[Setup, dict[int, Voiceprint]], dict[int, str]]:
    """Each setup's voiceprints, and why the others were refused, by enrollment.

    `engine` decides for all setups. One that lacks a part, as SRS may, is dropped with a note.
    """
    voiceprints: dict[Setup, dict[int, Voiceprint]] = {setup: {} for setup in setups}
    refusals = {}
    for index, clips in enumerate(trials.enrollments):
        progress("Enrolling", index / len(trials.enrollments))
        try:
            enrollment = engine.enrollment()
            for samples, rate in (clip.read() for clip in clips):
                enrollment.feed(samples, sample_rate=rate)
            enrolled = enrollment.finish()
        except EnrollmentError as refusal:
            refusals[index] = str(refusal)
            continue
        for setup in list(voiceprints):
            speech = enrolled.speech[: setup.enrollment_seconds and setup.enrollment_seconds * RATE]
            made_already = setup.engine is engine and len(speech) == len(enrolled.speech)
            try:
                voiceprints[setup][index] = enrolled.voiceprint if made_already else setup.engine.voiceprint(speech)
            except ModelError as lack:
                notes.append(f"The method {setup.method} is left out. {lack}")
                del voiceprints[setup]
    progress("Enrolling", 1)
    return voiceprints, refusals


def score(voiceprints: dict[Setup, dict[int, Voiceprint]], trials: TrialList, progress: Progress) -> list[Run]:
    def unscored(setup: Setup, seconds: float | None) -> Run:
        scores = np.where(setup.calls[trials.call_index], NO_SCORE, np.nan).astype(np.float32)
        return Run(setup, seconds, scores, *np.full((2, len(trials.calls)), np.nan))

    runs = [unscored(setup, seconds) for setup in voiceprints for seconds in setup.lengths]
    for start in range(0, len(trials.calls), _BATCH):
        progress("Scoring calls", start / len(trials.calls))
        audio = {}
        for index, clip in enumerate(trials.calls[start : start + _BATCH], start):
            if lengths := {run.seconds for run in runs if run.setup.calls[index]}:
                audio[index] = cut_to_speech(runs[0].setup.engine, clip, lengths)
        for setup, known in voiceprints.items():
            _score_batch([run for run in runs if run.setup is setup], known, trials, audio)
    progress("Scoring calls", 1)
    return runs


def cut_to_speech(engine: Engine, clip: Clip, lengths: set[float | None]) -> dict[float | None, tuple[Samples, int]]:
    """For each length, the clip up to the update that has so many seconds of speech; all of it if none has.

    Each length is then a call of its own, because an update holds only the best ten scores.
    """
    samples, rate = clip.read()
    call, waiting = engine.listen(sample_rate=rate), sorted(seconds for seconds in lengths if seconds is not None)
    ends: dict[float | None, int] = {}
    for start in range(0, len(samples), rate):
        if not waiting:
            break
        for update in call.feed(samples[start : start + rate]):
            while waiting and update.speech_seconds >= waiting[0]:
                ends[waiting.pop(0)] = round(update.seconds * rate)
    return {seconds: (samples[: ends.get(seconds)].copy(), rate) for seconds in lengths}


def _score_batch(
    runs: Sequence[Run],
    voiceprints: dict[int, Voiceprint],
    trials: TrialList,
    audio: dict[int, dict[float | None, tuple[Samples, int]]],
) -> None:
    setup = runs[0].setup

    @cache
    def group(members: tuple[int, ...]) -> Group:
        return setup.engine.group({str(member): voiceprints[member] for member in members})

    claims = {index: trials.enrollment_index[trials.of_call(index)].tolist() for index in audio if setup.calls[index]}
    for run in runs:
        calls = {}
        for index, claimed in claims.items():
            if members := tuple(member for member in claimed if member in voiceprints):
                samples, rate = audio[index][run.seconds]
                calls[index] = setup.engine.identify(group(members), sample_rate=rate), samples
        setup.engine.feed_many(list(calls.values()))
        for index, (call, _) in calls.items():
            result = call.finish()
            run.scores[trials.of_call(index)] = [result.scores.get(str(member), NO_SCORE) for member in claims[index]]
            run.sent_to_cms[index] = np.nan if result.route is None else result.route == "cms"
            run.speech_seconds[index] = result.speech_seconds
