"""Tell good film reviews from bad by their words, in the data of Maas et al. (2011)."""

import numpy as np
from real_data import load

import regcore as rc

X, is_positive, words = load("imdb_tfidf", "csr", "y", "feature_names")
train, validation, test = np.split(np.random.default_rng(0).permutation(X.shape[0]), [15000, 20000])

# X stays sparse. The path ends once the validation rows stop gaining.
path = rc.path(
    X[train],
    is_positive[train],
    alphas=40,
    eps=1e-3,
    loss="logistic",
    validation=(X[validation], is_positive[validation]),
    patience=3,
)
fit = path.select("validation")

accuracy = np.mean((fit.predict(X[test]) > 0.5) == is_positive[test])
print(f"{np.count_nonzero(fit.coef):,} of {len(words):,} words; test accuracy {accuracy:.3f}")
ranked = words[np.argsort(fit.coef)]
print("Most negative:", *ranked[:8])
print("Most positive:", *ranked[::-1][:8])
