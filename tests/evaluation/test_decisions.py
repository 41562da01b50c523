"""Which claims are tried, and which accepts count."""

import math
from types import SimpleNamespace

import numpy as np

from streamer.evaluation import decisions
from streamer.evaluation.decisions import chosen_claims, seconds_to_accept
from streamer.evaluation.trials import Clip, all_against_all


def test_a_withdrawn_accept_counts_against_the_product_either_way():
    *updates, result = (
        SimpleNamespace(verdict=verdict, seconds=seconds)
        for seconds, verdict in enumerate(["undecided", "accept", "accept", "undecided"])
    )
    assert seconds_to_accept(updates, result, genuine=False) == 1
    assert seconds_to_accept(updates, result, genuine=True) == math.inf
    assert seconds_to_accept(updates[:-1], updates[-1], genuine=True) == 1


def test_each_call_claims_itself_and_a_few_enrolled_others_of_its_sex(monkeypatch):
    monkeypatch.setattr(decisions, "CLAIMS_OF_EACH_KIND", 12)
    people = [Clip("", None, name, sex) for name, sex in zip("abcdef", "fffffm", strict=True)]
    trials = all_against_all([[each] for each in people], people)
    chosen = chosen_claims(trials, np.ones(6, bool), enrolled=range(1, 6))
    genuine, false = chosen[trials.genuine[chosen]], chosen[~trials.genuine[chosen]]
    assert trials.call_index[genuine].tolist() == [*range(6)]
    assert np.bincount(trials.call_index[false]).tolist() == [2] * 6
    assert set(trials.enrollment_index[false]) <= {1, 2, 3, 4}
