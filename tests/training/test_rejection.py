import numpy as np

from streamer.audio.cepstra import cepstra
from streamer.audio.features import BANDS
from streamer.training.mixtures import fit_mixtures
from streamer.training.rejection import Utterance, best_threshold

JENSEN = np.linspace(0, 0.5, 400)


def rejected(transform_costs, cms_costs):
    return np.mean(best_threshold(JENSEN, transform_costs, cms_costs) > JENSEN)


def test_calls_are_rejected_as_far_as_cms_serves_them_better():
    assert rejected(np.where(JENSEN < 0.15, 2, 0.5), np.ones(400)) == 0.3
    assert rejected(np.full(400, 0.5), np.ones(400)) == 0.05


def test_a_gain_within_chance_does_not_raise_the_threshold():
    noise = np.resize([1.0, -1.0], 400)
    assert rejected(2.01 + noise, 2 - noise) == 0.05


def test_new_voices_on_the_training_handsets_stay_above_the_floor():
    rng = np.random.default_rng(0)
    handsets = rng.normal(0, 2, (3, BANDS))

    def utterances(speakers, lines):
        return [
            Utterance((rng.normal(size=(100, BANDS)) + voice + line).astype(np.float32), str(speaker), cut)
            for speaker, voice in enumerate(speakers)
            for cut, line in enumerate(lines, len(lines) * 100 + speaker * len(lines))
        ]

    known, new = rng.normal(0, 0.5, (2, 40, BANDS))
    selector = fit_mixtures(utterances(known, [0, 0]), utterances(known, handsets), rng).selector

    def under_the_floor(lines):
        fits = [selector.log_likelihoods(cepstra(each.frames)).mean(axis=0).max() for each in utterances(new, lines)]
        return np.mean(fits < selector.likelihood_floor)

    assert under_the_floor(handsets) < 0.25
    assert under_the_floor(rng.normal(0, 6, (1, BANDS))) == 1
