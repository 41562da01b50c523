"""Fitting the back end and the boundaries to a site's own labeled calls."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from streamer.arrays import Floats
from streamer.audio.features import RATE
from streamer.decision.cohort import MOST_VOICES
from streamer.embedding.backend import Backend
from streamer.engine.bundle import Bundle
from streamer.engine.engine import Engine
from streamer.engine.model import Model
from streamer.engine.system import Embedder, System
from streamer.engine.views import EXTERNAL
from streamer.errors import StreamerError
from streamer.training.backends import class_means, fit_backend, whole_backend
from streamer.training.calibration.change import fit_change
from streamer.training.calibration.fit import check_enough, fit_calibration
from streamer.training.calibration.traces import claims_in, directories
from streamer.training.calibration.trials import Trials, cut_trials
from streamer.training.corpus import LabeledAudio, split_speakers
from streamer.training.progress import Progress, in_batches, silently

_FEWEST_SPEAKERS = 16
_FEWEST_FOR_BACKEND = 60
_PAIRS_FOR_ONE_PERCENT = 300
_CLAIMS_CHECKED = 6


@dataclass(frozen=True)
class Share:
    """A share, with its 95% interval from resampling speakers."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.1%} ({self.low:.1%} to {self.high:.1%})"


@dataclass(frozen=True)
class CalibrationReport:
    """Impostors and genuine callers accepted at a rate of 1%, among speakers whom the fit did not see."""

    before: tuple[Share, Share] | None
    after: tuple[Share, Share]
    held_out: int
    pairs: int
    fitted_backend: bool

    def lines(self) -> list[str]:
        lines = [f"On {self.held_out} held-out speakers, at a false-accept rate of 1%, with 95% intervals:"]
        for name, rates in (("before", self.before), ("after", self.after)):
            found = f"impostors accepted {rates[0]}, genuine accepted {rates[1]}" if rates else "not calibrated"
            lines.append(f"  {name + ':':7} {found}")
        lines.append(f"These data bear out rates down to {min(1, 3 / self.pairs):.2%}. A stricter one is extrapolated.")
        if self.pairs < _PAIRS_FOR_ONE_PERCENT:
            lines.append(
                f"The data are too few to bear out 1%: {self.pairs} pairs of speakers, of {_PAIRS_FOR_ONE_PERCENT} "
                "needed. The boundary is extrapolated. Add speakers."
            )
        if not self.fitted_backend:
            lines.append(f"The back end is unchanged: refitting it takes {_FEWEST_FOR_BACKEND} speakers.")
        return lines


def calibrate(
    recordings: Sequence[LabeledAudio],
    out: Path,
    *,
    model: str | Path | None = None,
    embedder: Embedder = "builtin",
    simulate: bool = False,
    progress: Progress = silently,
) -> CalibrationReport:
    """Write a bundle that is calibrated for that embedder, and for no other."""
    speakers = len({recording.speaker for recording in recordings})
    if speakers < _FEWEST_SPEAKERS:
        raise StreamerError(
            f"The data are too few: {speakers} speakers. Calibration takes {_FEWEST_SPEAKERS}; 60 do better.",
            code="too_few_data",
        )
    rng = np.random.default_rng(0)
    old = Model(Bundle.open(model), System(embedder))
    fitting, held_out = split_speakers(recordings, 0.3, rng)
    bundle = Bundle.open(model)
    if refit := speakers >= _FEWEST_FOR_BACKEND:
        # The cohort must not hold the speakers that the boundaries are fitted on.
        fitting, cohort = split_speakers(fitting, 0.4, rng)
        for view, backend in _adapted_backends(
            old, cut_trials(cohort, old.gate, rng, simulate=simulate), progress
        ).items():
            bundle.put(f"backend-{view}", backend)
    check_enough(trials := cut_trials(fitting, old.gate, rng, simulate=simulate))
    new = Model(bundle, System(embedder))
    calibration, pairs = fit_calibration(new, trials, fit_change(new, trials.calls, progress), progress)
    bundle.calibrations = [calibration]

    checks = cut_trials(held_out, old.gate, rng, simulate=simulate)
    before = _shares(Engine(model, embedder=embedder), checks, trials, progress) if old.calibrated else None
    after = _shares(Engine(bundle, embedder=embedder), checks, trials, progress)
    bundle.save(out)
    return CalibrationReport(before, after, len({r.speaker for r in held_out}), pairs, refit)


def _adapted_backends(model: Model, trials: Trials, progress: Progress) -> dict[str, Backend]:
    """Centered and gently whitened on the site's speakers, who also join the cohort."""
    takes = [*trials.enrollments, *trials.calls]
    if not takes:
        raise StreamerError("The data are too few: speakers need 10 s of speech or more each.", code="too_few_data")
    classes = np.unique([take.source.speaker for take in takes], return_inverse=True)[1]
    readings = [model.read([take.speech for take in batch]) for batch in in_batches(takes, 32, "Back end", progress)]
    adapted = {}
    for view, old in model.views.backends.items():
        # An external model's cosines stay plain, since its wideband half could not follow.
        if view == EXTERNAL:
            continue
        projected = old.projected(np.concatenate([reading.embeddings[view] for reading in readings]))
        if old.projection.size:
            step = fit_backend(projected, classes, np.eye(projected.shape[1], dtype=np.float32), classes, shrinkage=3)
            projection: Floats = old.projection @ step.projection
            center: Floats = old.center @ step.projection + step.center
        else:
            step = whole_backend(class_means(projected, classes)[0])
            projection, center = old.projection, old.center + step.center
        shipped = step.vectors(old.cohort.T * np.linalg.norm(projected, axis=1).mean()).T
        adapted[view] = Backend(projection, center, np.concatenate([shipped, step.cohort], axis=1))
    return adapted


def _shares(engine: Engine, checks: Trials, enrolled: Trials, progress: Progress) -> tuple[Share, Share]:
    """Of impostors accepted at any moment, and of genuine callers at the end, at a site with those `enrolled`."""
    rng, names = (
        np.random.default_rng(0),
        sorted({take.source.speaker for take in (*checks.enrollments, *checks.calls)}),
    )
    others = {take.source.speaker: take for take in enrolled.enrollments if take.kind == 0}
    cohort = engine.group(
        {name: engine.voiceprint([take.recording]) for name, take in list(others.items())[:MOST_VOICES]}
    )
    voiceprints = {take: engine.voiceprint([take.recording]) for take in checks.enrollments}
    counts = np.zeros((2, len(names), len(names)))
    for (take,) in in_batches(checks.calls, 1, "Checking", progress):
        claims = [c for d in directories(take, checks.enrollments, rng) for c in claims_in(d, take)[:_CLAIMS_CHECKED]]
        calls = [engine.verify(voiceprints[claim], RATE, cohort=cohort) for claim in claims]
        for claim, call, updates in zip(claims, calls, engine.feed_many((c, take.speech) for c in calls), strict=True):
            events = [call.finish(), *(updates if claim.source.speaker != take.source.speaker else ())]
            pair = names.index(take.source.speaker), names.index(claim.source.speaker)
            counts[:, *pair] += any(event.verdict == "accept" for event in events), 1
    own = np.eye(len(names), dtype=bool)
    return _share(counts * ~own, rng), _share(counts * own, rng)


def _share(counts: Floats, rng: np.random.Generator) -> Share:
    """From accepts and trials (2, callers, claimed)."""
    if not counts[1].any():
        raise StreamerError(
            "The data are too few to check the result on. Add speakers, or speech.", code="too_few_data"
        )
    speakers, pairs = counts.shape[1], np.count_nonzero(counts[1])
    draws = rng.multinomial(speakers, np.full(speakers, 1 / speakers), 500)
    accepts, trials = ((draws @ counts) * draws).sum(axis=2)
    low, high = np.quantile(accepts[trials > 0] / trials[trials > 0], [0.025, 0.975])
    # Resampling cannot spread a count of none, or of all. The rule of three can.
    unseen = min(1, 3 / pairs)
    return Share(float(counts[0].sum() / counts[1].sum()), float(min(low, 1 - unseen)), float(max(high, unseen)))
