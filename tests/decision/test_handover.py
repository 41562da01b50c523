import numpy as np
import pytest

from streamer.audio.cepstra import CEPSTRA
from streamer.decision.handover import Alarm, Handover, likenesses
from streamer.embedding.backend import Backend


@pytest.mark.parametrize("updates_before", [12, 40, 4000])
def test_four_seconds_of_another_voice_stand_alone_however_long_the_call(updates_before):
    first, second = np.array([1, 0]), np.array([0.6, 0.8])
    blocks = np.array([first] * updates_before + [second] * 16)
    counts = np.arange(1, len(blocks) + 1)[:, None]
    summaries = np.hstack([blocks.cumsum(axis=0) / counts, np.zeros((len(blocks), CEPSTRA + 1)), counts / 4])
    handover = Handover()
    values = [likenesses([handover], row[None].astype(np.float32), Backend.plain(2))[0] for row in summaries]
    assert min(values[:updates_before]) > 0.999
    assert values[-1] == pytest.approx(first @ second + 0.15 / (updates_before / 4) ** 0.5, abs=1e-3)


@pytest.mark.parametrize(("usual", "dip", "raised"), [(0.3, 0.1, False), (0.6, 0.1, True), (0.1, 0.0, True)])
def test_a_dip_is_judged_by_the_floor_and_by_what_is_usual_in_the_call(usual, dip, raised):
    alarm = Alarm(floor=0.05)
    for update, likeness in enumerate([usual] * 80 + [dip] + [usual] * 80):
        alarm.hear(likeness, update / 4)
    assert alarm.raised == raised
