"""A bundle loaded for one system: everything that calls share. It never changes."""

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from streamer.arrays import Floats
from streamer.audio.gate import Gate
from streamer.audio.rate_check import RateCheck
from streamer.decision.calibration import Calibration, same_model
from streamer.embedding.backend import Backend
from streamer.embedding.embedder import Embedder
from streamer.embedding.encoder import EncoderEmbedder
from streamer.embedding.external import ExternalEmbedder, ExternalModel
from streamer.embedding.mixtures import CmsEmbedder, FullBandEmbedder, TransformEmbedder
from streamer.embedding.network import NetworkEmbedder
from streamer.embedding.windows import WindowEmbedder
from streamer.engine.aligned import AlignedScorer
from streamer.engine.analysis import Analyzer, Reading
from streamer.engine.bundle import Bundle, Mixtures
from streamer.engine.cosine import CosineScorer
from streamer.engine.exact import ExactScorer
from streamer.engine.scorer import AnyScorer
from streamer.engine.system import System
from streamer.engine.unknown_model import FEWEST_VOICES, UnknownModelScorer, borrowed_calibration
from streamer.engine.views import EXTERNAL, VIEWS, Views
from streamer.engine.voiceprint import Group, Recording
from streamer.errors import ModelError
from streamer.gmm.mixture import Mixture

SELECTOR_STRIDE = 9
WATCHER = "network"
"""The embedder that watches every call for a change of voice, whether or not the system scores by it."""


class Model:
    def __init__(self, bundle: Bundle, system: System) -> None:
        self.bundle, self.system = bundle, system
        self.gate, self.rate_check = Gate(bundle["detector.onnx"]), bundle.load("rate-check", RateCheck)
        self.mixtures = bundle.load("mixtures", Mixtures)
        external = None if system.external is None else ExternalModel(system.external)
        self.probe = external.probe if external else None
        self._probes: Sequence[list[float] | None] = external.probes if external else [None]
        self._calibration = next((c for c in bundle.calibrations if c.system == system.name and self._fits(c)), None)
        self._borrowed = borrowed_calibration(bundle) if external and self._calibration is None else None

        weighed = self._calibration.view_weights if self._calibration else {}
        views = sorted({*system.views, *weighed}, key=VIEWS.index)
        embedders = {name: load_embedder(name, bundle, self.mixtures, external) for name in (WATCHER, *views)}
        stride = 1 if system.exact else SELECTOR_STRIDE
        self.analyzer = Analyzer(self.mixtures.selector, embedders, stride, samples=external is not None)
        self.watcher_backend = bundle.backend(WATCHER)
        self.checker = next(((name, e) for name, e in embedders.items() if isinstance(e, WindowEmbedder)), None)
        """The larger embedder, by name, that has the last word on a change of voice."""
        backends = {view: bundle.backend(view) for view in views if view != EXTERNAL}
        if external:
            backends[EXTERNAL] = Backend.plain(external.dimensions)
        self.views = Views(self.analyzer, backends)
        self.scorer = self._scorer()
        # A calibrated embedder goes by the probe in the bundle: its own differs in the last digits between processors.
        probe = self._calibration.probe if self._calibration else self.probe and np.round(self.probe, 2).tolist()
        # Templates hold the views' weights, and borrowed ones are not in the bundle.
        settings = f"{system.name} {probe}{self._borrowed.view_weights if self._borrowed else ''}"
        self.fingerprint = hashlib.sha256(bundle.index() + settings.encode()).hexdigest()[:16]

    @property
    def calibrated(self) -> bool:
        return self._calibration is not None

    @property
    def calibration(self) -> Calibration:
        if (calibration := self._calibration or self._borrowed) is None:
            raise ModelError(self._why_not_calibrated(None), code="not_calibrated")
        return calibration

    def check_gives_verdicts(self, cohort: Group | None) -> None:
        if not self.calibrated and self._voices(cohort) < FEWEST_VOICES:
            raise ModelError(self._why_not_calibrated(cohort), code="not_calibrated")

    def read(self, stretches: Sequence[Floats]) -> Reading:
        """Of whole stretches of speech, in samples, from which the silence is already gone."""
        return self.analyzer.read_whole([self.analyzer.speech_rows(speech) for speech in stretches])

    def template(self, recordings: Sequence[Recording]) -> Floats:
        return self.scorer.template(recordings, copies=self.system.hole_filling is not None)

    def _scorer(self) -> AnyScorer:
        if self.system.exact:
            return ExactScorer(self.bundle, self.mixtures, self.system)
        if (calibration := self._calibration or self._borrowed) is None:
            return CosineScorer(self.views, dict.fromkeys(self.system.views, [1 / len(self.system.views)] * 2), None)
        if EXTERNAL in calibration.alignments:
            return UnknownModelScorer(self.views, calibration)
        if calibration.alignments:
            return AlignedScorer(self.views, calibration)
        return CosineScorer(self.views, calibration.view_weights, calibration.cohort)

    def _voices(self, cohort: Group | None) -> int:
        return self.scorer.voices(cohort) if isinstance(self.scorer, UnknownModelScorer) else 0

    def _fits(self, calibration: Calibration) -> bool:
        if not self.system.exact and not calibration.view_weights.keys() >= set(self.system.views):
            return False
        return any(same_model(calibration.probe, probe) for probe in self._probes)

    def _why_not_calibrated(self, cohort: Group | None) -> str:
        if self.system == System() and [c.system for c in self.bundle.calibrations] == ["external"]:
            return (
                "This bundle is calibrated for an ONNX model, and only that embedder is missing. "
                "Give it too: --embedder campplus, or --embedder FILE."
            )
        what = self.system.external or f"The system {self.system.name!r}"
        option = "" if self.system.embedder == "builtin" else f" --embedder {self.system.embedder or 'none'}"
        how = f"`streamer calibrate MANIFEST{option} --out FOLDER` on labeled calls and use FOLDER as the model"
        if self._borrowed:
            return (
                f"{what} is not calibrated in this bundle, so it gives verdicts only once {FEWEST_VOICES} different "
                f"people are enrolled (`cohort=` in Python), and there are {self._voices(cohort)}. "
                f"Enroll more, or run {how}."
            )
        return f"{what} is not calibrated in this bundle, so it gives no verdicts. Run {how}."


def load_embedder(
    name: str, bundle: Bundle, mixtures: Mixtures, external: ExternalModel | None = None
) -> Embedder[Any]:
    match name:
        case "network":
            return NetworkEmbedder(bundle["network.onnx"])
        case "encoder":
            return EncoderEmbedder(bundle["encoder.onnx"])
        case "cms":
            return CmsEmbedder(mixtures.cms)
        case "full-band":
            return FullBandEmbedder(bundle.load("full-band", Mixture))
        case "transform":
            return TransformEmbedder(mixtures.raw, mixtures.selector.scales, mixtures.selector.shifts)
    assert external is not None
    return ExternalEmbedder(external)
