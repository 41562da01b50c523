import numpy as np
import pytest

import streamer
from streamer.engine.scorer import Comparison
from streamer.training.calibration import boundaries
from streamer.training.calibration import site as calibrate
from streamer.training.calibration.traces import NO_COHORT, Trace
from streamer.training.calibration.trials import Take
from streamer.training.corpus import LabeledAudio
from tests.embedding.tiny_model import write_tiny_model
from tests.engine.voices import RATE, played, speech
from tests.training.voices import corpus


def test_any_embedder_gives_verdicts_once_it_is_calibrated(tmp_path, monkeypatch):
    monkeypatch.setattr(calibrate, "_FEWEST_FOR_BACKEND", 20)
    embedder = write_tiny_model(tmp_path / "tiny.onnx")
    report = calibrate.calibrate(
        corpus([0.7, 0.77, 0.84, 0.92, 1.09, 1.19, 1.3]), tmp_path / "bundle", embedder=embedder
    )
    assert report.before is None
    assert report.fitted_backend
    impostors, genuine = report.after
    assert impostors.low <= impostors.value < 0.1 <= impostors.high
    assert genuine.value > 0.5
    assert "too few" in " ".join(report.lines())

    engine = streamer.Engine(tmp_path / "bundle", embedder=embedder)
    alice = engine.enroll(speech("alice", "enroll"), RATE)
    verdicts = [played(engine.verify(alice), speech(voice))[1].verdict for voice in ("alice", "bob")]
    assert verdicts == ["accept", "reject"]
    # This model finds all voices alike.
    assert [0 < one.spread < 0.5 < one.mean for one in engine.listen().model.calibration.external_impostors] == [1, 1]
    with pytest.raises(streamer.ModelError, match="not calibrated"):
        streamer.Engine(tmp_path / "bundle", embedder=write_tiny_model(tmp_path / "other.onnx", seed=1)).listen()


def gaussian_traces(speakers, rng, shifts):
    """Scores of unit spread around 4 for the speaker and 0 for impostors, whose true ratio is 4 * score - 8.

    Each population's are all higher by its shift.
    """
    traces = []
    for population, shift in enumerate(shifts):
        takes = [
            Take(
                np.zeros(0),
                LabeledAudio(np.zeros(0), f"{population} {number}", str(part), "", str(population)),
                part,
                0,
                0,
            )
            for part in (0, 1)
            for number in range(speakers)
        ]
        for number in [*range(speakers)] * 10:
            scores = np.tile(rng.normal(4 * (np.arange(speakers) == number) + shift), (2, 1))
            comparison = Comparison({"score": scores}, np.zeros((1, 1)), np.zeros((1, 1), int))
            traces.append(Trace(takes[speakers + number], takes[:speakers], NO_COHORT, np.array([2, 3]), comparison))
    return traces


def boundaries_in_scores(traces):
    score = boundaries.fit_score(traces)
    accept = boundaries.fit_accept(score, traces, [], [])
    return score, lambda rate: (accept(rate) - score.offset) / score.weights["score"]


def test_calibration_recovers_a_known_ratio_and_keeps_its_rate():
    score, boundary = boundaries_in_scores(gaussian_traces(80, np.random.default_rng(0), [0]))
    assert (score.weights["score"], score.offset) == pytest.approx((4, -8), rel=0.25)
    assert boundary(0.01) == pytest.approx(2.326, abs=0.08)
    # The normal tail's points, for stricter rates and for looser ones.
    for rate, point in ((0.001, 3.09), (0.0001, 3.72), (0.05, 1.645), (0.2, 0.842)):
        assert point - 0.05 < boundary(rate) < point + 0.5


def test_the_boundary_holds_for_the_hardest_population():
    boundary = boundaries_in_scores(gaussian_traces(40, np.random.default_rng(0), [0, 0, 1.5]))[1]
    # At least the normal tail's point for 2%, in the population that scores highest.
    assert 1.5 + 2.054 < boundary(0.01) < 1.5 + 2.326
