"""The papers' scorer: every speaker's mixture on every frame, against the background's."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from streamer.arrays import Bools, Floats
from streamer.audio.cepstra import CEPSTRA, cepstra
from streamer.audio.features import speech_spectra
from streamer.audio.inlet import as_samples
from streamer.channel.selector import Choice, favoring_microphone
from streamer.decision.calibration import shortness
from streamer.embedding.embedder import KEPT_FRAMES, SpeechHistory
from streamer.embedding.mixtures import MEAN_REFRESHES
from streamer.engine.analysis import Reading, RunningStats
from streamer.engine.bundle import Bundle, Mixtures
from streamer.engine.scorer import Comparison
from streamer.engine.system import PAPER_FILLINGS, System
from streamer.engine.voiceprint import Group, Recording
from streamer.gmm.mixture import adapt_means, log_likelihoods, powers

_CMS = -1
_FRAMES_AT_ONCE = 200


@dataclass
class Tally:
    """One call's sums against one group. Each way to compensate has its own, and a cursor into the kept blocks."""

    templates: Floats
    sums: dict[int, tuple[Floats, int]] = field(default_factory=dict)
    mean: Floats | None = None
    later_sum: Floats | float = 0.0
    later_frames: int = 0
    frames: int = 0


class ExactScorer:
    def __init__(self, bundle: Bundle, mixtures: Mixtures, system: System) -> None:
        self._selector = mixtures.selector
        self._filling = system.hole_filling if system.hole_filling in PAPER_FILLINGS else None
        self._compensation = "none" if self._filling else system.compensation
        self._backgrounds = [mixtures.exact_raw, mixtures.exact_cms]
        if self._filling:
            from streamer.enrollment.paper.development import Development

            self._development = bundle.load("development", Development)
            self._backgrounds = [self._development.background]

    def transformed(self, choice: Choice) -> Bools:
        """Which calls take the raw models' route. With no compensation, that is all of them, by the identity."""
        if self._compensation == "transform+rejection":
            return choice.known
        return np.full_like(choice.known, self._compensation != "cms")

    def template(self, recordings: Sequence[Recording], *, copies: bool) -> Floats:
        """The coefficients of the speaker's mixture for each route. Enrollments are compensated as calls are."""
        speech = np.concatenate([as_samples(recording.speech) for recording in recordings])
        if self._filling:
            from streamer.enrollment.paper.systems import speaker_model

            return speaker_model(self._filling, speech, self._development).coefficients.ravel()
        frames = cepstra(speech_spectra(speech))
        cluster = int(favoring_microphone(self._selector.log_likelihoods(frames).mean(axis=0)))
        routes = self._transform(frames, cluster), frames - frames.mean(axis=0)
        models = [adapt_means(prior, prior.statistics(x)) for prior, x in zip(self._backgrounds, routes, strict=True)]
        return np.array([model.coefficients for model in models]).ravel()

    def start(self, group: Group, cohort: Group | None) -> Tally:
        """The papers know no site's cohort."""
        return Tally(group.templates)

    def fewest_peers(self, state: Tally) -> float:
        return 0

    def compare(
        self, reading: Reading, streams: Sequence[RunningStats], states: Sequence[tuple[int, Tally]], *, final: bool
    ) -> Iterator[tuple[list[int], Comparison]]:
        transformed = self.transformed(reading.choice)
        for index, (row, tally) in enumerate(states):
            way = (
                _CMS
                if not transformed[row]
                else 0
                if self._compensation == "none"
                else reading.choice.cluster.item(row)
            )
            score = self._scores(tally, streams[row].history, way, final=final)[None]
            short, route = shortness(reading.seconds[row, None, None]), transformed[row, None, None].astype(np.float32)
            features = {
                "score": score,
                "score_when_short": score * short,
                "score_when_transformed": score * route,
                "call_shortness": short,
                "transformed": route,
            }
            yield [index], Comparison(features, np.zeros((1, 1)), np.zeros((1, 1), int))

    def _scores(self, tally: Tally, history: SpeechHistory, way: int, *, final: bool) -> Floats:
        """The mean log-likelihood ratio a frame for each speaker, by that cluster's transform or else by CMS."""
        if tally.mean is None or history.frames in MEAN_REFRESHES or (final and history.frames <= KEPT_FRAMES):
            tally.mean = np.concatenate(history.features)[:, :CEPSTRA].mean(axis=0)
            tally.sums.pop(_CMS, None)
        total, cursor = tally.sums.get(way, (np.zeros(len(tally.templates)), 0))
        if cursor < len(history.features):
            total = total + self._ratios(tally.templates, np.concatenate(history.features[cursor:]), way, tally.mean)
            tally.sums[way] = total, len(history.features)
        if history.frames > max(KEPT_FRAMES, tally.frames):
            tally.later_sum += self._ratios(tally.templates, history.latest_features, way, tally.mean)
            tally.later_frames += len(history.latest_features)
        tally.frames = history.frames
        return (total + tally.later_sum) / (min(history.frames, KEPT_FRAMES) + tally.later_frames)

    def _ratios(self, templates: Floats, features: Floats, way: int, mean: Floats) -> Floats:
        frames = features[:, :CEPSTRA]
        route = int(way == _CMS)
        frame_powers = powers(frames - mean if route else self._transform(frames, way))
        speakers = templates.reshape(len(templates), len(self._backgrounds), -1, frame_powers.shape[1])[:, route]
        total = np.zeros(len(templates))
        for start in range(0, len(frames), _FRAMES_AT_ONCE):
            part = frame_powers[start : start + _FRAMES_AT_ONCE]
            total += (
                log_likelihoods(speakers, part) - log_likelihoods(self._backgrounds[route].coefficients, part)
            ).sum(1)
        return total

    def _transform(self, frames: Floats, cluster: int) -> Floats:
        if self._compensation == "none":
            return frames
        transformed: Floats = frames * self._selector.scales[cluster] + self._selector.shifts[cluster]
        return transformed
