"""Opening a bundle of format 1, in memory. Its parts stay as they are, and its folder is never written to.

Its calibrations weighed other features, and there are no labeled calls to fit new ones to. So each system takes the
shipped calibration, with the old bundle's views aligned to the shipped ones.
"""

from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from streamer.decision.alignment import NO_SAY, alignment, between_others, impostors_of
from streamer.decision.calibration import Alignment, Calibration, Impostors, Logistic, same_model
from streamer.embedding.backend import Backend
from streamer.engine.views import EXTERNAL, VIEWS
from streamer.errors import ModelError

if TYPE_CHECKING:
    from streamer.engine.bundle import Bundle

_ADDED_PARTS = (
    "encoder.onnx",
    "backend-encoder.safetensors",
    "rate-check.safetensors",
    "full-band.safetensors",
    "backend-full-band.safetensors",
)


class OldCalibration(msgspec.Struct):
    """What still has a meaning."""

    system: str
    weights: list[list[float]]
    accept_at_one_percent: float
    tail_scale: float
    reject_below: float
    probe: list[float] | None = None

    def __post_init__(self) -> None:
        if self.exact and [len(row) for row in self.weights] != [3, 3]:
            raise ValueError(f"{self.system!r} takes two rows of three weights")

    @property
    def exact(self) -> bool:
        return self.system.startswith("exact ")


class OldIndex(msgspec.Struct):
    sha256: dict[str, str]
    calibrations: list[OldCalibration]


def migrate(bundle: "Bundle", calibrations: list[OldCalibration], shipped: "Bundle") -> None:
    for part in _ADDED_PARTS:
        bundle[part] = shipped[part]
    aligned = view_alignments(bundle, shipped)
    bundle.calibrations = [
        _exact(old, shipped) if old.exact else _cosine(old, shipped, aligned) for old in calibrations
    ]


def view_alignments(bundle: "Bundle", shipped: "Bundle") -> dict[str, Alignment]:
    """For each view whose back end is not the shipped one."""
    parts = {view: f"backend-{view}.safetensors" for view in VIEWS if view != EXTERNAL}
    shared = {view: part for view, part in parts.items() if part in bundle and part in shipped}
    own = {view: bundle.backend(view) for view, part in shared.items() if bundle[part] != shipped[part]}
    # The fewest, since the transform's cohort holds each voice several times.
    voices = min((backend.cohort.shape[1] for backend in own.values()), default=0)
    return {view: _by_cohorts(backend, voices, shipped.backend(view)) for view, backend in own.items()}


def _by_cohorts(own: Backend, voices: int, shipped: Backend) -> Alignment:
    """No view is taken for better than the shipped one: a back end flatters the voices that it was fitted to."""
    if voices < 2:
        return NO_SAY
    measured, target = (impostors_of(between_others(one.cohort.T @ one.cohort)) for one in (own, shipped))
    # Strangers all lie to one side of a center that was found on few voices, which those voices cannot show.
    in_common = max(voices**-0.5 - shipped.cohort.shape[1] ** -0.5, 0)
    assumed = Impostors(max(measured.mean, target.mean) + in_common, max(measured.spread, target.spread))
    found = alignment(assumed, voices, target)
    # Rounded, and with no sign on a zero, since the bundle's fingerprint must be the same on every processor.
    return Alignment(round(found.scale, 2), round(found.shift, 2) + 0.0)


def _cosine(old: OldCalibration, shipped: "Bundle", aligned: dict[str, Alignment]) -> Calibration:
    for known in shipped.calibrations:
        if known.system == old.system and same_model(known.probe, old.probe):
            return replace(known, alignments=aligned)
    # The old bundle does not hold the scale of the user's own model. The built-in views decide until a site's cohort
    # shows it, and from then on that model weighs as much as they do together.
    built_in = _calibration(shipped, old.system.replace(EXTERNAL, "network"))
    return replace(
        built_in,
        system=old.system,
        probe=old.probe,
        view_weights=built_in.view_weights | {EXTERNAL: [1.0, 1.0]},
        alignments=aligned | {EXTERNAL: NO_SAY},
    )


def _exact(old: OldCalibration, shipped: "Bundle") -> Calibration:
    """The papers' score has not changed, so the old weights and boundaries still hold."""
    known = _calibration(shipped, "exact none")
    (score, when_short, when_transformed), (offset, shortness, transformed) = old.weights
    weights = {
        "score": score,
        "score_when_short": when_short,
        "score_when_transformed": when_transformed,
        "call_shortness": shortness,
        "transformed": transformed,
    }
    accept = replace(
        known.accept,
        at_one_percent=[old.accept_at_one_percent] * len(known.accept.peers),
        by_seconds=[max(added, 0.0) for added in known.accept.by_seconds],
        tail_scale=old.tail_scale,
    )
    thresholds = replace(known.thresholds, reject=old.reject_below)
    return replace(known, system=old.system, score=Logistic(weights, offset), accept=accept, thresholds=thresholds)


def _calibration(shipped: "Bundle", system: str) -> Calibration:
    for calibration in shipped.calibrations:
        if calibration.system == system:
            return calibration
    raise ModelError(f"The bundle is calibrated for {system!r}, a system that this release does not know.")
