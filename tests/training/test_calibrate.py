from dataclasses import replace

import numpy as np
import pytest

import streamer
from streamer.training import boundaries, calibrate
from streamer.training.corpus import Recording
from streamer.training.traces import Trace
from streamer.training.trials import Take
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
    with pytest.raises(streamer.ModelError, match="not calibrated"):
        streamer.Engine(tmp_path / "bundle", embedder=write_tiny_model(tmp_path / "other.onnx", seed=1)).listen()


def gaussian_traces(speakers, rng):
    """Scores of unit spread around 4 for the speaker and 0 for impostors, whose true ratio is 4 * score - 8."""
    takes = [
        Take(np.zeros(0), Recording(np.zeros(0), str(number), str(part)), part, 0)
        for part in (0, 1)
        for number in range(speakers)
    ]
    traces = []
    for number in [*range(speakers)] * 10:
        scores = rng.normal(4 * (np.arange(speakers) == number))
        terms = np.tile(np.c_[scores, np.ones(speakers)], (2, 1, 1))
        traces.append(
            Trace(takes[speakers + number], takes[:speakers], terms, np.ones((2, 1)), np.array([2, 3]), np.ones(2))
        )
    return traces


def test_calibration_recovers_a_known_ratio_and_keeps_its_rate(engine):
    calibration = boundaries.fit_calibration(engine.listen().model, gaussian_traces(80, np.random.default_rng(0)))
    (scale,), (offset,) = calibration.weights
    assert (scale, offset) == pytest.approx((4, -8), rel=0.25)
    (scale,), (offset,) = calibration.accept_weights
    assert (calibration.accept_at_one_percent - offset) / scale == pytest.approx(2.326, abs=0.08)
    # The normal tail's points for one in a thousand and one in ten thousand.
    assert (calibration.accept_boundary(0.001) - offset) / scale > 3.09 - 0.05
    assert (calibration.accept_boundary(0.01, speakers=100) - offset) / scale > 3.72 - 0.05
    # A looser rate must not overshoot either: these are the points for 5% and 20%.
    assert (calibration.accept_boundary(0.05) - offset) / scale > 1.645 - 0.05
    assert (calibration.accept_boundary(0.2) - offset) / scale > 0.842 - 0.05
    assert calibration.lowest_rate == 0.0005


def test_a_cohort_cannot_earn_an_accept_from_a_portable_calibration(engine):
    """The first term is the network's cohort-normalized score. Here it is the only one that tells speakers apart."""
    rng, model = np.random.default_rng(0), engine.listen().model
    values, conditions = model.weights.shape
    traces = [
        replace(
            trace,
            terms=np.concatenate([trace.terms[..., :1], rng.normal(size=(2, 30, values - 1))], axis=2),
            conditions=np.ones((2, conditions)),
        )
        for trace in gaussian_traces(30, rng)
    ]

    def genuine_accepted(portable):
        fitted = boundaries.fit_calibration(model, traces, portable=portable)
        peaks = [boundaries.peaks(trace, np.array(fitted.accept_weights))[trace.genuine] for trace in traces]
        return np.mean(np.concatenate(peaks) >= fitted.accept_boundary(0.01))

    assert genuine_accepted(portable=False) > 0.5
    assert genuine_accepted(portable=True) < 0.02
