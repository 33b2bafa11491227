"""Predict students' ratings of lecturers at ETH Zurich. Data: the authors of lme4."""

import numpy as np
from real_data import load
from scipy import sparse

import regcore as rc

(ratings,) = load("insteval", "csr")
entries = ratings.tocoo()
students, lecturers, scores = entries.row, entries.col, entries.data
print(f"{len(scores):,} ratings, in a matrix of shape {ratings.shape}")
share = np.random.default_rng(0).random(len(scores))
train, validation, test = share < 0.8, (share >= 0.8) & (share < 0.9), share >= 0.9

# Missing entries shrink toward zero, so centre the ratings.
centred = scores - scores[train].mean()
known = sparse.coo_array((centred[train], (students[train], lecturers[train])), ratings.shape)


def error(model, part):
    predicted = model.predict_entries(students[part], lecturers[part])
    return np.sqrt(np.mean((predicted - centred[part]) ** 2))


# Predictions need no more than a loose fit.
models = [rc.SoftImpute(alpha, tol=1e-2).fit(known) for alpha in (18, 12, 8)]
for model in models:
    print(f"  alpha {model.alpha:2}: rank {model.rank_}, validation {error(model, validation):.3f}")

best = min(models, key=lambda model: error(model, validation))
baseline = np.sqrt(np.mean(centred[test] ** 2))
print(f"Root mean squared test error: {error(best, test):.3f}, and {baseline:.3f} for the mean")
