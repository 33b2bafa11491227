"""Choose genes that tell two leukaemias apart, in the data of Golub et al. (1999)."""

import numpy as np
from real_data import load

import regcore as rc

X, is_aml, train = load("golub", "X", "y", "train")
print(f"{train.sum()} patients to train on, {(~train).sum()} to test on, {X.shape[1]:,} genes")

# The lasso takes one gene of a correlated set, and the elastic net keeps the set together.
for name, penalty in ("Lasso", "l1"), ("Elastic net", rc.penalties.L1L2(0.3)):
    cv = rc.cross_validate(
        X[train], is_aml[train], loss="logistic", penalty=penalty, standardize=True
    )
    fit = cv.best
    n_wrong = np.sum((fit.predict(X[~train]) > 0.5) != is_aml[~train])
    strongest = np.argsort(-np.abs(fit.coef) * X[train].std(axis=0))[:5]
    print(f"{name}: {np.count_nonzero(fit.coef)} genes, {n_wrong} test errors")
    print(f"  strongest columns: {strongest}")
