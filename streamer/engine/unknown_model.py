"""Verdicts from an ONNX model that nothing was calibrated for: the site's enrolled voices show its scale."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from threading import Lock
from typing import NamedTuple
from weakref import WeakKeyDictionary

from msgspec.structs import replace

from streamer.arrays import Bools, Floats
from streamer.channel.selector import Choice
from streamer.decision.alignment import NO_SAY, alignment, between_others, impostors_of
from streamer.decision.calibration import Calibration, Impostors, Line
from streamer.decision.cohort import distinct
from streamer.embedding.backend import unit
from streamer.engine.aligned import AlignedScorer
from streamer.engine.analysis import Reading, RunningStats
from streamer.engine.bundle import Bundle
from streamer.engine.cosine import Claim
from streamer.engine.migration import view_alignments
from streamer.engine.scorer import Comparison
from streamer.engine.views import EXTERNAL, Views
from streamer.engine.voiceprint import Group, Recording

FEWEST_VOICES = 20
_OUT_OF_REACH = 100.0


def borrowed_calibration(bundle: Bundle) -> Calibration | None:
    """The shipped one for an external model. A change of voice is left to the network, whose scale is known."""
    shipped = Bundle.open(None)
    calibrations = {calibration.system: calibration for calibration in shipped.calibrations}
    if EXTERNAL not in calibrations or not calibrations[EXTERNAL].external_impostors:
        return None
    known = calibrations[EXTERNAL]
    return replace(
        known,
        # A cohort says nothing of the model's scale for a speaker who has no peers in it.
        accept=replace(known.accept, at_one_percent=[_OUT_OF_REACH, *known.accept.at_one_percent[1:]]),
        change=calibrations["mixtures"].change,
        alignments=view_alignments(bundle, shipped) | {EXTERNAL: NO_SAY},
        probe=None,
    )


class AlignedClaim(NamedTuple):
    scorer: AlignedScorer
    claim: Claim


class UnknownModelScorer:
    """Keeps a scorer for each cohort. The model has no say in one of fewer than FEWEST_VOICES."""

    def __init__(self, views: Views, calibration: Calibration) -> None:
        self._views, self._calibration = views, calibration
        self._without = AlignedScorer(views, calibration)
        self._sites: WeakKeyDictionary[Group, tuple[int, AlignedScorer]] = WeakKeyDictionary()
        self._lock = Lock()

    def voices(self, cohort: Group | None) -> int:
        """How many different people it holds."""
        return self._site(cohort)[0]

    def template(self, recordings: Sequence[Recording], *, copies: bool) -> Floats:
        return self._without.template(recordings, copies=copies)

    def start(self, group: Group, cohort: Group | None) -> AlignedClaim:
        scorer = self._site(cohort)[1]
        return AlignedClaim(scorer, scorer.start(group, cohort))

    def fewest_peers(self, state: AlignedClaim) -> float:
        return state.scorer.fewest_peers(state.claim)

    def transformed(self, choice: Choice) -> Bools:
        return self._without.transformed(choice)

    def compare(
        self,
        reading: Reading,
        streams: Sequence[RunningStats],
        states: Sequence[tuple[int, AlignedClaim]],
        *,
        final: bool,
    ) -> Iterator[tuple[list[int], Comparison]]:
        together = defaultdict(list)
        for index, (_, state) in enumerate(states):
            together[state.scorer].append(index)
        for scorer, indices in together.items():
            claims = [(states[index][0], states[index][1].claim) for index in indices]
            for some, comparison in scorer.compare(reading, streams, claims, final=final):
                yield [indices[index] for index in some], comparison

    def _site(self, cohort: Group | None) -> tuple[int, AlignedScorer]:
        if cohort is None:
            return 0, self._without
        with self._lock:
            if cohort not in self._sites:
                self._sites[cohort] = self._aligned(self._without.sample(cohort.templates))
            return self._sites[cohort]

    def _aligned(self, voices: Floats) -> tuple[int, AlignedScorer]:
        assert self._calibration.cohort is not None
        # The built-in views say who is enrolled twice, since the model cannot yet.
        voices = voices[distinct(self._without.alike(voices, voices), self._calibration.cohort.same_voice)]
        if len(voices) < FEWEST_VOICES:
            return len(voices), self._without
        # A built-in calibration has no figures for an external model, which then goes by the built-in views' own.
        targets: list[Impostors] = (
            self._calibration.external_impostors
            or [impostors_of(between_others(self._without.alike(voices, voices)))] * 2
        )
        lines = unit(voices[:, : Line.WIDEBAND, self._views.columns[EXTERNAL]].astype(float)).swapaxes(0, 1)
        alignments = [
            alignment(impostors_of(between_others(vectors @ vectors.T)), len(voices), target)
            for vectors, target in zip(lines, targets, strict=True)
        ]
        return len(voices), AlignedScorer(self._views, self._calibration, alignments)
