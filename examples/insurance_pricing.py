"""Price car insurance by claim frequency, in the data of de Jong and Heller (2008)."""

import numpy as np
from real_data import load

import regcore as rc

X, claims, years, names = load("car_claims", "X", "y", "exposure", "feature_names")
train = np.random.default_rng(0).random(len(X)) < 0.7
test = ~train

# The offset makes the model one of claims a year, however long each policy ran.
fit = rc.cross_validate(
    X[train], claims[train], 30, eps=0.01, cv=5, loss="poisson", offset=np.log(years[train])
).best

print(f"Base rate: {np.exp(fit.intercept):.3f} claims a year. It is multiplied by:")
for j in np.flatnonzero(fit.coef):
    print(f"  {np.exp(fit.coef[j]):.3f}  {names[j]}")

print("Held-out policies, from the cheapest fifth to the dearest:")
rates, claims, years = fit.predict(X[test]), claims[test], years[test]
for fifth in np.array_split(np.argsort(rates), 5):
    predicted = np.average(rates[fifth], weights=years[fifth])
    print(f"  predicted {predicted:.3f}, observed {claims[fifth].sum() / years[fifth].sum():.3f}")
