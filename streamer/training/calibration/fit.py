"""From trials to one system's whole calibration."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamer.audio.features import RATE
from streamer.decision.calibration import (
    Calibration,
    ChangeCalibration,
    CohortLevels,
    Impostors,
    Line,
    Logistic,
    Thresholds,
)
from streamer.engine.comparing import ratio_within
from streamer.engine.cosine import CosineScorer
from streamer.engine.model import Model
from streamer.engine.scorer import AnyScorer
from streamer.engine.system import System
from streamer.engine.views import CallVectors, SpeakerVectors
from streamer.errors import StreamerError
from streamer.training.calibration import boundaries
from streamer.training.calibration.similarity import fit_cohort_levels, fit_external_impostors, fit_view_weights
from streamer.training.calibration.traces import (
    MINORITY,
    NO_COHORT,
    SITES,
    Trace,
    call_vectors,
    cosine_traces,
    exact_traces,
)
from streamer.training.calibration.trials import Take, Trials
from streamer.training.progress import Progress, in_batches

_EXACT_SPEAKERS = 40
_MOST_ENROLLMENTS_CHECKED = 400
_SINGLE_VOICES_REFUSED = 0.05
# To the built-in networks, actors who all say the same sentences in one studio are far more alike than any callers.
# Holding that extreme to the rate, with no cohort to go by, would turn nearly every genuine caller away.
_BUILT_IN_RATES = (0.12, 0.065)


class Traced(NamedTuple):
    scorer: AnyScorer
    view_weights: dict[str, list[float]]
    levels: CohortLevels | None
    calls: list[Trace]
    utterances: list[Trace]
    wideband: list[Trace]
    external_impostors: Sequence[Impostors] = ()


def fit_calibration(
    model: Model, trials: Trials, change: ChangeCalibration, progress: Progress
) -> tuple[Calibration, int]:
    """Also returns how many ordered pairs of speakers bear it out."""
    if model.system.exact:
        traced = _trace_exact(model, trials, progress)
    else:
        copies = model.system.hole_filling is not None
        batches = in_batches(trials.enrollments, 1, f"Enrolling ({model.system.name})", progress)
        speakers = {take: model.views.of_speaker([take.recording], copies=copies) for (take,) in batches}
        vectors = call_vectors(model, [*trials.calls, *trials.utterances], progress)
        traced = trace_cosine(model, trials, speakers, vectors)
    return fit_to_traces(model, trials, traced, change), boundaries.impostor_pairs(traced.calls)


def check_enough(trials: Trials) -> None:
    enrolled = {(take.source.speaker, take.source.population, take.source.sex) for take in trials.enrollments}
    callers = {(take.source.speaker, take.source.population, take.source.sex) for take in trials.calls}
    kinds = [(population, sex) for _, population, sex in enrolled & callers]
    if len(kinds) == len(set(kinds)):
        raise StreamerError(
            "There is too little to calibrate on. It takes several speakers of one sex, each with 10 s of speech.",
            code="too_few_data",
        )


def trace_cosine(
    model: Model, trials: Trials, speakers: dict[Take, SpeakerVectors], vectors: dict[Take, CallVectors]
) -> Traced:
    calls, utterances = ({take: vectors[take] for take in takes} for takes in (trials.calls, trials.utterances))
    weights = fit_view_weights(model.views, speakers, calls)
    plain = CosineScorer(model.views, weights, None)
    templates = {take: plain.template_of(speaker) for take, speaker in speakers.items()}
    scorer = CosineScorer(model.views, weights, levels := fit_cohort_levels(plain, templates))
    wide = {take: heard for take, heard in calls.items() if heard.line[-1] == Line.WIDEBAND}
    return Traced(
        scorer,
        weights,
        levels,
        cosine_traces(scorer, templates, calls, [*SITES, MINORITY]),
        cosine_traces(scorer, templates, utterances, [NO_COHORT]),
        cosine_traces(scorer, templates, wide, [NO_COHORT], Line.WIDEBAND),
        fit_external_impostors(model.views, speakers),
    )


def fit_to_traces(model: Model, trials: Trials, traced: Traced, change: ChangeCalibration) -> Calibration:
    score = boundaries.fit_score([*(trace for trace in traced.calls if trace.site != MINORITY), *traced.utterances])
    # Only the plain default checks enrollments, and an ONNX model their additions.
    checks_additions = model.system == System() or model.system.external
    at_end = boundaries.fit_reject_at_end(score, traced.calls) if model.system == System() else 0
    addition = boundaries.fit_addition(score, traced.calls) if checks_additions else 0
    one_voice = _fit_one_voice(model, traced.scorer, score, trials.enrollments) if model.system == System() else 0
    rates = _BUILT_IN_RATES if model.system.embedder == "builtin" else (boundaries.RATE, boundaries.RATE)
    return Calibration(
        system=model.system.name,
        view_weights=traced.view_weights,
        cohort=traced.levels,
        score=score,
        accept=boundaries.fit_accept(score, traced.calls, traced.utterances, traced.wideband, rates),
        thresholds=Thresholds(boundaries.fit_reject(score, traced.calls), addition, one_voice, at_end),
        change=change,
        probe=model.probe and [round(value, 4) for value in model.probe],
        external_impostors=list(traced.external_impostors),
    )


def _trace_exact(model: Model, trials: Trials, progress: Progress) -> Traced:
    """That scorer is slow, so it is calibrated on the first speakers alone."""
    speakers = list(dict.fromkeys(take.source.speaker for take in trials.enrollments))[:_EXACT_SPEAKERS]
    fewer = Trials(*([t for t in takes if t.source.speaker in speakers] for takes in vars(trials).values()))
    calls = [call.excerpt(0, 12 * RATE) for call in fewer.calls]
    traces = (exact_traces(model, fewer, takes, progress) for takes in (calls, fewer.utterances))
    return Traced(model.scorer, {}, None, next(traces), next(traces), [])


def _fit_one_voice(model: Model, scorer: AnyScorer, score: Logistic, enrollments: Sequence[Take]) -> float:
    some = enrollments[:: 1 + len(enrollments) // _MOST_ENROLLMENTS_CHECKED]
    within = [llr for take in some if (llr := ratio_within(model, scorer, score, take.speech)) is not None]
    return round(min(0.0, float(np.quantile(within or [0], _SINGLE_VOICES_REFUSED))), 3)
