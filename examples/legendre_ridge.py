"""A degree-15 curve through 40 diamond prices, with and without ridge. Data: ggplot2's authors."""

import numpy as np
from real_data import load

import regcore as rc

X, price = load("diamonds", "X", "y")
log_carat, log_price = np.log(X[:, :1]), np.log(price)
train = np.random.default_rng(0).choice(len(X), 40, replace=False)

# Test on every other diamond within the range of those, so that neither curve extrapolates.
test = (log_carat[train].min() <= log_carat[:, 0]) & (log_carat[:, 0] <= log_carat[train].max())
test[train] = False

basis = rc.LegendreFeatures(15, include_bias=False).fit(log_carat[train])
terms, y = basis.transform(log_carat[train]), log_price[train]
# A penalty that grows with the degree prefers smooth curves. Leave-one-out is exact for ridge.
cv = rc.cross_validate(
    terms, y, np.logspace(-8, 0), cv="loo", penalty="l2", penalty_factor=np.arange(1, 16) ** 2
)

print("Root mean squared error in log price:")
test_terms = basis.transform(log_carat[test])
for name, fit in ("Least squares", rc.solve(terms, y, alpha=0)), ("Ridge", cv.best):
    train_error = np.sqrt(np.mean((fit.predict(terms) - y) ** 2))
    test_error = np.sqrt(np.mean((fit.predict(test_terms) - log_price[test]) ** 2))
    print(f"  {name}: training {train_error:.3f}, test {test_error:.3f}")
