"""Logistic regression that gives a log-likelihood ratio over named features."""

from collections.abc import Mapping

import numpy as np

from streamer.arrays import Bools, Floats
from streamer.decision.calibration import Logistic

_STRENGTH = 3000
"""Of the data against the ridge, on features of unit spread."""


def fit_logistic(features: Mapping[str, Floats], labels: Bools, importance: Floats, prior: float) -> Logistic:
    """A low `prior` stresses the negatives that score highest. Its log odds are taken out again."""
    from sklearn.linear_model import LogisticRegression

    rows = np.column_stack(list(features.values())).astype(float)
    spreads = rows.std(axis=0) + 1e-6
    totals = np.where(labels, importance[labels].sum() / prior, importance[~labels].sum() / (1 - prior))
    regression = LogisticRegression(C=_STRENGTH / prior, solver="newton-cholesky")
    regression.fit((rows - rows.mean(axis=0)) / spreads, labels, importance / totals)
    weights = regression.coef_[0] / spreads
    offset = regression.intercept_[0] - weights @ rows.mean(axis=0) - np.log(prior / (1 - prior))
    return Logistic(dict(zip(features, weights.round(4).tolist(), strict=True)), round(float(offset), 4))
