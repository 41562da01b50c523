"""Fitting what the default scorer needs before it can score: the views' weights, and the levels of a cohort."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np
from msgspec.structs import astuple

from streamer.arrays import Floats
from streamer.decision.alignment import between_others, impostors_of
from streamer.decision.calibration import SECONDS_TO_ACCEPT, CohortLevels, Impostors, Line
from streamer.engine.cosine import CosineScorer
from streamer.engine.views import EXTERNAL, CallVectors, SpeakerVectors, Views
from streamer.training.calibration.logistic import fit_logistic
from streamer.training.calibration.traces import claims_in, directories
from streamer.training.calibration.trials import Take

_FEWEST_GENUINE = 40
_LEAST_WEIGHT = 0.02
_USUAL_COHORT = 30
_USUAL_REFERENCE = 0.3
# Shares of one population's pairs of speakers, and of its speakers.
_TOO_UNLIKE, _ONE_VOICE, _WITHOUT_KIN = 0.25, 0.999, 0.03


def fit_view_weights(
    views: Views, speakers: Mapping[Take, SpeakerVectors], calls: Mapping[Take, CallVectors]
) -> dict[str, list[float]]:
    """By logistic regression on the cosines, for each kind of line. Calls from another day count most."""
    rng, rows = np.random.default_rng(0), []
    for call, heard in calls.items():
        update = rng.choice(np.flatnonzero(heard.seconds >= SECONDS_TO_ACCEPT)[:24])
        microphone = int(heard.line[update] > Line.TELEPHONE)
        for claim in (take for d in directories(call, list(speakers), rng) for take in claims_in(d, call)):
            products = heard.vectors[update] * speakers[claim].vectors[microphone]
            facts = (
                min(microphone, speakers[claim].line),
                claim.source.speaker == call.source.speaker,
                claim.source.session != call.source.session,
            )
            rows.append([*facts, *(products[columns].sum() for columns in views.columns.values())])
    table = np.array(rows)
    lines, genuine, another_day, cosines = table[:, 0], table[:, 1] > 0, table[:, 2] > 0, table[:, 3:]
    importance = np.where(genuine & ~another_day, 0.1, 1)
    weights = []
    for line in (Line.TELEPHONE, Line.MICROPHONE):
        chosen = lines == line if np.sum(genuine & (lines == line)) >= _FEWEST_GENUINE else lines >= 0
        fitted = fit_logistic(
            dict(zip(views.columns, cosines[chosen].T, strict=True)), genuine[chosen], importance[chosen], 0.2
        )
        shares = np.maximum(list(fitted.weights.values()), 0) + 1e-9
        shares = np.maximum(shares / shares.sum(), _LEAST_WEIGHT)
        weights.append((shares / shares.sum()).round(3).tolist())
    return {view: list(pair) for view, *pair in zip(views.columns, *weights, strict=True)}


def fit_external_impostors(views: Views, speakers: Mapping[Take, SpeakerVectors]) -> list[Impostors]:
    """Within each population, as a site's cohort would show them. Empty without an external model."""
    if EXTERNAL not in views.columns:
        return []
    sites: defaultdict[object, dict[str, Floats]] = defaultdict(dict)
    for take, speaker in speakers.items():
        sites[take.kind, take.source.population][take.source.speaker] = speaker.vectors[:, views.columns[EXTERNAL]]
    lines = [np.stack(list(site.values()), axis=1) for site in sites.values() if len(site) > 1]
    fitted = []
    for line in (Line.TELEPHONE, Line.MICROPHONE):
        each = [astuple(impostors_of(between_others(voices[line] @ voices[line].T))) for voices in lines]
        mean, spread = np.average(each, axis=0, weights=[voices.shape[1] - 1 for voices in lines]).round(4).tolist()
        fitted.append(Impostors(mean, spread))
    return fitted


def fit_cohort_levels(scorer: CosineScorer, templates: Mapping[Take, Floats]) -> CohortLevels:
    """From how near the speakers of one population are to each other."""
    rng, pairs, nearest = np.random.default_rng(0), [], []
    for kind, population in sorted({(take.kind, take.source.population) for take in templates}):
        takes = {t.source.speaker: t for t in templates if (t.kind, t.source.population) == (kind, population)}
        voices = scorer.vectors(np.array([templates[take] for take in takes.values()]))
        for row, similarities in enumerate(scorer.alike(voices, voices)):
            if len(others := rng.permutation(np.delete(similarities, row))[:_USUAL_COHORT]):
                pairs.append(others)
                nearest.append(np.sort(others)[-2:].mean())
    every = np.concatenate(pairs)
    levels = *np.quantile(every, [_TOO_UNLIKE, _ONE_VOICE]), np.quantile(nearest, _WITHOUT_KIN), 0.6 * every.std()
    peer, same_voice, trusted, width = (round(float(level), 3) for level in levels)
    reference = np.quantile(scorer.reference_nearness(np.array(list(templates.values()))), _USUAL_REFERENCE)
    return CohortLevels(peer, trusted, same_voice, width, round(float(reference), 3))
