"""Tables from scores made up so that each rate is known."""

import numpy as np
import pytest

from streamer.evaluation import figures
from streamer.evaluation.bootstrap import resample_speakers
from streamer.evaluation.scoring import Run, Setup
from streamer.evaluation.trials import Clip, all_against_all

SEXES = dict(zip("abcdefgh", "ffffmmmm", strict=True))
TRIALS = all_against_all(
    [[Clip("", None, name, sex, condition=condition)] for condition in ("mic", "phone") for name, sex in SEXES.items()],
    [Clip("", None, name, sex, handset, "same") for handset in ("quiet", "loud") for name, sex in SEXES.items()],
)
EVERY_CALL = np.ones(len(TRIALS.calls), bool)
LOUD = TRIALS.call_labels("handset") == "loud"
DRAWS = resample_speakers(len(SEXES))


def run(scores):
    return Run(Setup("table", "method", None, EVERY_CALL, (4,)), 4, 1.0 * scores, 1.0 * LOUD, np.full(len(LOUD), 4))


def rates(found, *names):
    return {tuple(getattr(figure.key, name) for name in names): figure.estimate.percent for figure in found}


def test_each_handset_has_its_own_threshold_and_pooling_has_one():
    shifted = run(TRIALS.genuine + 10 * LOUD[TRIALS.call_index])
    each = list(figures.by_handset(shifted, TRIALS, DRAWS))
    assert rates(each, "handset") == {("quiet",): 0, ("loud",): 0}
    assert each[1].measures == {"genuine_trials": 8, "impostor_trials": 56, "cms_share": 1}
    assert figures.averaged(each, "handset")[0].measures == {"cms_share": 0.5}
    assert rates(figures.pooled("pooled", shifted, TRIALS, DRAWS, EVERY_CALL), "sex")[None,] == 50
    assert rates(figures.pooled("pooled", shifted, TRIALS, DRAWS, LOUD), "sex")[None,] == 0


def test_conditions_are_kept_apart():
    by_phone = (TRIALS.enrollment_labels("condition") == "phone")[TRIALS.enrollment_index]
    means = figures.averaged(figures.by_handset(run(TRIALS.genuine ^ by_phone), TRIALS, DRAWS), "handset")
    assert rates(means, "table", "condition") == {("table_mean", "mic"): 0, ("table_mean", "phone"): 100}


def test_results_by_sex_have_impostors_of_that_sex():
    women = (TRIALS.callers < 4) & (TRIALS.claimed < 4)
    found = list(figures.pooled("pooled", run(TRIALS.genuine | women), TRIALS, DRAWS, EVERY_CALL))
    by_sex = rates(found, "sex")
    assert (by_sex["f",], by_sex["m",]) == (50, 0)
    assert figures.select(found, sex="m")[0].measures["impostor_trials"] == 2 * 4 * 3


def test_in_set_asks_for_any_member_and_not_the_right_one():
    found = list(figures.in_set(run(TRIALS.genuine), TRIALS, DRAWS))
    assert rates(found, "in_set_share") == {(0.25,): 0, (0.5,): 0, (0.75,): 0}
    assert [figure.measures["group_size"] for figure in found[:3]] == [2, 4, 6]

    # Strangers tie with members if their twin is one, as size / 7 of them have; the EER is half of that share.
    twins = run(TRIALS.callers // 2 == TRIALS.claimed // 2)
    found = rates(figures.in_set(twins, TRIALS, DRAWS), "in_set_share")
    assert found == pytest.approx({(size / 8,): 50 * size / 7 for size in (2, 4, 6)}, abs=6)
