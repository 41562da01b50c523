import numpy as np
import pytest

from streamer.audio.features import BANDS
from streamer.decision.change import ChangeDetector, change_features
from streamer.embedding.backend import Backend


@pytest.mark.parametrize("updates_before", [12, 40, 4000])
def test_three_seconds_of_another_voice_stand_alone_however_long_the_call(updates_before):
    first, second = np.array([1, 0]), np.array([0.6, 0.8])
    blocks = np.array([first] * updates_before + [second] * 12)
    counts = np.arange(1, len(blocks) + 1)
    detector, flat = ChangeDetector(), np.zeros((1, BANDS))
    steps = [
        change_features([detector], mean[None], flat, np.array([count / 4]), Backend.plain(2))
        for mean, count in zip(blocks.cumsum(axis=0) / counts[:, None], counts, strict=True)
    ]
    assert min(step["likeness"] for step in steps[:updates_before]) > 0.999
    assert steps[-1]["likeness"] == pytest.approx(first @ second, abs=1e-3)
    # What is usual in the call knows nothing of the new voice yet.
    assert steps[-1]["usual_likeness"] == pytest.approx(steps[-1]["usual_is_known"], abs=1e-3)
