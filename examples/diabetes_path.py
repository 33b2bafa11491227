"""A lasso path on the diabetes data of Efron, Hastie, Johnstone and Tibshirani (2004)."""

import numpy as np
from sklearn.datasets import load_diabetes

import regcore as rc

data = load_diabetes(scaled=False)
names = np.array(data.feature_names)
rc.show_config()

path = rc.path(data.data, data.target, standardize=True)
print(f"\n{path}\n\nChosen features, as alpha falls:")
previous = None
for fit in path:
    chosen = " ".join(names[fit.coef != 0]) or "none"
    if chosen != previous:
        print(f"  alpha {fit.alpha:7.3f}: {chosen}")
    previous = chosen

print(
    f"\nCertificate: at each of the {len(path)} alphas the objective is provably within "
    f"{(path.gaps / path.objectives).max():.1e} of its minimum, relatively (the duality gap)."
)
