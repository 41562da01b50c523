from importlib.util import find_spec

import numpy as np
import onnxruntime
import pytest

from streamer.audio.features import RATE, level_db, log_mel, windows
from streamer.training.corpus import LabeledAudio
from streamer.training.detector.sounds import SOUNDS
from tests.parts import clip, require


@pytest.fixture(scope="module")
def train():
    require(find_spec("torch"), "torch is not installed")
    from streamer.training.detector.fit import train_detector

    recordings = [LabeledAudio(clip(voice, "enroll", RATE), voice) for voice in ("alice", "bob")]
    return lambda steps: train_detector(recordings, [], steps)


def share_passed(model, samples):
    """Of the loud groups of frames."""
    frames = windows(samples)
    groups = len(frames) // 5
    frames = frames[: 5 * groups]
    session = onnxruntime.InferenceSession(model)
    inputs = {
        "spectra": log_mel(frames).reshape(groups, 1, -1),
        "lengths": np.array([groups], np.int32),
        "state": np.zeros((1, session.get_inputs()[2].shape[1]), np.float32),
    }
    levels = level_db(frames.reshape(groups, -1))
    return (session.run(["speech"], inputs)[0][levels > levels.max() - 20] > 0).mean()


def test_a_short_training_tells_a_new_synthetic_voice_from_other_sounds(train):
    model, rng = train(120), np.random.default_rng(1)
    others = np.mean([share_passed(model, 0.05 * sound(4 * RATE, rng)) for sound in SOUNDS.values()])
    assert share_passed(model, clip("carol", "call", RATE)) > others + 0.3


def test_training_is_reproducible(train):
    assert train(2) == train(2)
