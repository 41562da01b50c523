from statistics import NormalDist

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamer.evaluation.metrics import (
    NO_SCORE,
    cllr,
    equal_error_rate,
    equal_error_threshold,
    error_rates,
    minimum_detection_cost,
)

SCORES = st.lists(st.sampled_from([NO_SCORE, -1.0, 0.0, 0.5, 2.0, 3.0]), min_size=1, max_size=12)


def trials(genuine_scores, impostor_scores):
    scores = np.concatenate([genuine_scores, impostor_scores])
    return scores, np.arange(len(scores)) < len(genuine_scores)


def eer(genuine_scores, impostor_scores):
    return equal_error_rate(*error_rates(*trials(genuine_scores, impostor_scores)))


@given(SCORES, SCORES)
def test_the_curve_is_what_each_threshold_gives(genuine_scores, impostor_scores):
    thresholds = [np.inf, *sorted({*genuine_scores, *impostor_scores} - {NO_SCORE}, reverse=True)]
    false_accepts, misses = error_rates(*trials(genuine_scores, impostor_scores))
    assert false_accepts == pytest.approx([np.mean([s >= t for s in impostor_scores]) for t in thresholds])
    assert misses == pytest.approx([np.mean([s < t for s in genuine_scores]) for t in thresholds])


@given(SCORES, SCORES)
def test_the_threshold_gives_the_equal_error_rate(genuine_scores, impostor_scores):
    threshold = equal_error_threshold(*trials(genuine_scores, impostor_scores))
    if threshold is None:
        assert {*genuine_scores, *impostor_scores} == {NO_SCORE}
    else:
        errors = np.mean(np.less(genuine_scores, threshold)) + np.mean(np.greater(impostor_scores, threshold))
        assert 50 * errors == pytest.approx(eer(genuine_scores, impostor_scores))


def test_a_weight_is_a_repetition():
    rng = np.random.default_rng(0)
    scores, genuine = trials(rng.normal(1, 1, 40), rng.normal(0, 1, 60))
    repeats = rng.integers(1, 4, len(scores))
    weighted = error_rates(scores, genuine, repeats[None].astype(float))
    np.testing.assert_allclose(np.squeeze(weighted), error_rates(scores.repeat(repeats), genuine.repeat(repeats)))


def test_two_gaussians_two_deviations_apart():
    rng = np.random.default_rng(0)
    assert eer(rng.normal(2, 1, 50000), rng.normal(0, 1, 50000)) == pytest.approx(100 * NormalDist().cdf(-1), abs=0.4)


def test_the_ends_of_the_scale():
    assert (eer([2, 3], [0, 1]), eer([1, 1], [1, 1]), eer([0, 1], [2, 3])) == (0, 50, 100)


def test_a_trial_without_a_score_is_a_miss_at_every_threshold():
    assert eer([5, 5, 5, NO_SCORE], [0, 1, 2, 3]) == 25
    assert eer([NO_SCORE], [NO_SCORE]) == 50


def test_detection_cost_weighs_a_false_accept_as_99_misses():
    impostors = [4, *[0] * 199]
    assert minimum_detection_cost(*error_rates(*trials([5, 3, 3, 3], impostors))) == pytest.approx(99 / 200)
    assert minimum_detection_cost(*error_rates(*trials([5, 5, 5, 3], impostors))) == pytest.approx(1 / 4)
    assert minimum_detection_cost(*error_rates(*trials([0], [1]))) == 1


def test_cllr_in_bits():
    assert cllr(*trials([0, NO_SCORE], [0, 0, NO_SCORE])) == pytest.approx(1)
    assert cllr(*trials([np.log(3)], [-np.log(3)] * 5)) == pytest.approx(np.log2(4 / 3))
    assert cllr(*trials([-1000], [-1000])) == pytest.approx(500 / np.log(2))
