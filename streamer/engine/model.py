"""A bundle loaded for one system: everything that calls share. It never changes."""

import hashlib
from collections.abc import Sequence

import numpy as np

from streamer.arrays import Floats
from streamer.audio.cepstra import cepstra
from streamer.audio.features import BANDS
from streamer.audio.gate import Gate
from streamer.audio.rate_check import RateCheck
from streamer.channel.selector import favoring_microphone
from streamer.decision import fusion
from streamer.decision.calibration import Calibration
from streamer.decision.fusion import Placed, Side
from streamer.decision.handover import summaries
from streamer.embedding.backend import Backend, unit
from streamer.embedding.external import ExternalModel
from streamer.embedding.network import Network
from streamer.engine.analysis import Analyzer, Reading
from streamer.engine.bundle import Bundle, Mixtures
from streamer.engine.exact import ExactScorer
from streamer.engine.system import System
from streamer.enrollment.copies import handset_copies
from streamer.enrollment.decoys import decoys
from streamer.errors import ModelError

SELECTOR_STRIDE = 9
# How many handset copies the enrollment itself is worth in each view. The transform needs none: it undoes the handset.
_ORIGINAL_WEIGHTS = {"network": 7, "cms": 1, "transform": 1e6, "external": 1}
_SAME_PROBE = 0.999


class Model:
    def __init__(self, bundle: Bundle, system: System) -> None:
        self.bundle, self.system = bundle, system
        self.gate = Gate(bundle["detector.onnx"])
        # Bundles of the first release lack this part.
        self.rate_check = (bundle if "rate-check.safetensors" in bundle else Bundle.open(None)).load(
            "rate-check", RateCheck
        )
        mixtures = bundle.load("mixtures", Mixtures)
        external = None if system.external is None else ExternalModel(system.external)
        network = None if system.embedder is None else Network(bundle["network.onnx"])
        self.analyzer = Analyzer(mixtures, network, external, 1 if system.exact else SELECTOR_STRIDE)
        self.exact = ExactScorer(bundle, mixtures, system) if system.exact else None
        self.probe = external.probe if external else None
        self._calibration = next((c for c in bundle.calibrations if c.system == system.name and self._fits(c)), None)
        both = [self._calibration.weights, self._calibration.accept_weights] if self._calibration else [[], []]
        self.weights, self.accept_weights = np.array(both, np.float32)

        self.strongest = -1 if external else 0
        self.backends = {view: bundle.backend(view) for view in self.analyzer.views if view != "external"}
        if external:
            fitted = self._calibration and "backend-external.safetensors" in bundle
            self.backends["external"] = bundle.backend("external") if fitted else Backend.plain(external.dimensions)
        # A calibrated embedder goes by the probe in the bundle: its own differs in the last digits between processors.
        probe = self._calibration.probe if self._calibration else self.probe and np.round(self.probe, 2).tolist()
        self.fingerprint = hashlib.sha256(bundle.index() + f"{system.name} {probe}".encode()).hexdigest()[:16]

    @property
    def leading_backend(self) -> Backend:
        return self.backends[self.analyzer.views[0]]

    @property
    def calibrated(self) -> bool:
        return self._calibration is not None

    @property
    def calibration(self) -> Calibration:
        if self._calibration is None:
            what = self.system.external or f"The system {self.system.name!r}"
            option = "" if self.system.embedder == "builtin" else f" --embedder {self.system.embedder or 'none'}"
            raise ModelError(
                f"{what} is not calibrated in this bundle, so it gives no verdicts. "
                f"Run `streamer calibrate MANIFEST{option} --out FOLDER` on labeled calls and use FOLDER as the model.",
                code="not_calibrated",
            )
        return self._calibration

    def read(self, stretches: Sequence[Floats]) -> Reading:
        """Of whole stretches of speech, in samples, from which the silence is already gone."""
        return self.analyzer.read_whole([self.analyzer.speech_frames(speech) for speech in stretches])

    def projected(self, reading: Reading) -> list[Floats]:
        """Each view's vectors, before they are brought to unit length."""
        return [backend.projected(reading.raw[view]) for view, backend in self.backends.items()]

    def side(self, vectors: Sequence[Floats], leading: Floats, reading: Reading) -> Side:
        """Of the reading's first rows, as many as there are unit vectors. `leading` is the first view, projected."""
        placed = [
            Placed(v, *backend.neighborhood(v)) for backend, v in zip(self.backends.values(), vectors, strict=True)
        ]
        rows = slice(len(vectors[0]))
        strangeness = np.log(np.vecdot(leading, leading)[rows, None] + 1e-20) / 2
        return Side(
            placed,
            self.strongest,
            strangeness,
            reading.choice.posteriors[rows],
            reading.mean_spectra[rows],
            reading.seconds[rows],
        )

    def call_terms(self, reading: Reading) -> tuple[list[Floats], Floats, Floats]:
        """The terms and conditions of the fusion, and the summaries that the hand-over check takes."""
        projected = self.projected(reading)
        vectors = [unit(rows) for rows in projected]
        side = self.side(vectors, projected[0], reading)
        terms = fusion.call_terms(side)
        flags = [reading.choice.known, reading.untransformed]
        if "external" in reading.raw:
            flags.append(pending := np.count_nonzero(reading.raw["external"], axis=1) == 0)
            terms[len(vectors) - 1][pending] = 0
        steady = projected[0] if reading.unrevised is None else self.leading_backend.projected(reading.unrevised)
        return terms, fusion.conditions(reading.seconds, *flags), summaries(steady, side)

    def key(self, speech: Floats, *, quick: bool = False) -> Floats:
        """What calls are scored against. A `quick` key does without the handset copies."""
        if self.exact:
            return self.exact.key(speech)
        frames, others = self.analyzer.speech_frames(speech), decoys(speech)
        microphone = self._from_microphone(frames[:, :BANDS])
        # Speech that has been through one handset is less like any call once it has been through two.
        filled = microphone and self.system.hole_filling and not quick
        copies, decoy_copies = (handset_copies(speech), handset_copies(*others)) if filled else ([], [])
        made = map(self.analyzer.speech_frames, [*others, *copies, *decoy_copies])
        reading = self.analyzer.read_whole([frames, *made])
        projected = self.projected(reading)
        vectors, decoy_vectors = [], []
        for view, rows in zip(self.backends, projected, strict=True):
            own, other, own_copies, other_copies = np.split(unit(rows), np.cumsum([1, len(others), len(copies)]))
            weight = _ORIGINAL_WEIGHTS[view]
            vectors.append(unit(weight * own + own_copies.sum(axis=0)))
            decoy_vectors.append((weight * other.mean(axis=0) + other_copies.sum(axis=0)) / (weight + len(copies)))
        side = self.side(vectors, projected[0], reading)
        key: Floats = fusion.keys(side, decoy_vectors[self.strongest][None], microphone=microphone)[0]
        return key

    def _from_microphone(self, spectra: Floats) -> bool:
        frames = cepstra(spectra[::SELECTOR_STRIDE])
        return not favoring_microphone(self.analyzer.mixtures.selector.log_likelihoods(frames).mean(axis=0))

    def _fits(self, calibration: Calibration) -> bool:
        if not self.exact and len(calibration.weights) != len(self.analyzer.views) + fusion.VALUES_BESIDE_VIEWS:
            return False
        if calibration.probe is None or self.probe is None:
            return calibration.probe == self.probe
        return len(calibration.probe) == len(self.probe) and np.dot(calibration.probe, self.probe) > _SAME_PROBE
