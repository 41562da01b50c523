import numpy as np
import pytest
from scipy.stats import binomtest

from streamer.evaluation.bootstrap import Estimate, estimate_eer, estimate_share, mean_estimate, resample_speakers


def interval(speakers, repeats=1, seed=0):
    """Each speaker has one luck in all of their genuine trials. The true EER is 15.9%."""
    rng = np.random.default_rng(seed)
    callers, claimed = np.indices((speakers, speakers)).reshape(2, -1)
    genuine = callers == claimed
    scores = rng.normal(2 * genuine)
    repeated = [np.tile(each, repeats) for each in (scores, genuine, callers, claimed)]
    return estimate_eer(*repeated[:2], resample_speakers(speakers), *repeated[2:]).interval


def test_intervals_cover_the_true_rate():
    covered = [low < 15.87 < high for low, high in (interval(30, seed=seed) for seed in range(40))]
    assert np.mean(covered) >= 0.85


def test_more_speakers_narrow_the_interval_and_more_of_the_same_trials_do_not():
    assert np.ptp(interval(120)) < 0.7 * np.ptp(interval(20))
    assert interval(20, repeats=30) == pytest.approx(interval(20), abs=0.01)


def test_a_mean_is_taken_within_each_resample():
    rising, falling = Estimate(10, np.array([0, 10, 20, np.nan]), 50), Estimate(30, np.array([40, 30, 20, np.nan]), 50)
    mean = mean_estimate([rising, falling], 100)
    assert (mean.percent, mean.interval) == (20, (20, 20))


@pytest.mark.parametrize("counted", [0, 20])
def test_twenty_trials_without_an_error_do_not_prove_that_there_is_none(counted):
    speakers, draws = np.arange(20), resample_speakers(20)
    exact = 100 * np.array(binomtest(counted, 20).proportion_ci())
    assert estimate_share(speakers < counted, draws, speakers, speakers).interval == pytest.approx(exact)
