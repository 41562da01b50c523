from importlib.util import find_spec

import numpy as np

from streamer.audio.gate import Gate
from streamer.engine.bundle import Bundle
from streamer.training.augment import at_speed
from tests.parts import require
from tests.training.voices import corpus


def test_a_fitted_check_knows_the_speeds_that_it_learned_at_any_level():
    require(find_spec("torch"), "torch is not installed")
    from streamer.training.rate_check import train_rate_check

    gate, recordings = Gate(Bundle.open(None)["detector.onnx"]), corpus([1])
    check = train_rate_check(recordings, [], gate, tries=250, steps=150)
    for slowdown in (0.5, 1, 2):
        stream = gate.start(8000)
        stream.push(at_speed(np.concatenate([r.samples for r in recordings]), 1 / slowdown))
        spectra = np.concatenate([heard.spectra for heard in gate.drain(stream)])
        for gain in (0, -9):
            check.hear(votes := check.start(8000), spectra + gain)
            assert votes.slowdown == slowdown
