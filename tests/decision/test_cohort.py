import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamer.decision.calibration import CohortLevels
from streamer.decision.cohort import mean_of_nearest, standing, voice_shares

LEVELS = CohortLevels(peer=0.1, trusted=0.3, same_voice=0.7, width=0.1, reference=0)


def stands(similarities, shares=None):
    row = np.array([similarities], np.float32)
    return standing(row, np.ones(row.shape[1]) if shares is None else shares, LEVELS)


@given(seed=st.integers(0, 999), voices=st.integers(5, 40), nearest=st.floats(1, 3.9), own=st.integers(-1, 4))
def test_the_nearest_voices_are_those_of_a_plain_sort_without_the_speakers_own(seed, voices, nearest, own):
    similarities = np.random.default_rng(seed).uniform(-1, 1, (3, voices)).astype(np.float32)
    others = -np.sort(-np.delete(similarities, [own] if own >= 0 else [], axis=1))
    expected = others @ np.clip(nearest - np.arange(others.shape[1]), 0, 1) / nearest
    found = mean_of_nearest(similarities, np.array([[nearest]]), np.array([[own]]))
    assert found[:, 0] == pytest.approx(expected, abs=1e-5)


def test_trust_grows_with_voices_of_the_speakers_kind():
    assert [stands([0.45] * count).peers.item() for count in (1, 4, 10, 100)] == pytest.approx([0.5, 4, 10, 16])


def test_voices_that_are_all_far_away_earn_no_trust():
    assert stands([0.2] * 100).trust.item() == 0


def test_junk_changes_nothing():
    kin = [0.5, 0.45, 0.3, 0.2]
    assert np.ravel(stands(kin + [0.0] * 200)) == pytest.approx(np.ravel(stands(kin)))


def test_many_enrollments_of_one_person_count_as_one_voice():
    shares = voice_shares(np.full((30, 30), 0.8) + 0.2 * np.eye(30), LEVELS)
    assert np.ravel(stands([0.45] * 30, shares)) == pytest.approx(np.ravel(stands([0.45])))
