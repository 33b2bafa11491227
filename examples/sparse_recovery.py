"""Recover a digit's 784 pixels from 400 random sums. Data: LeCun, Cortes and Burges's MNIST."""

import numpy as np
from real_data import load

import regcore as rc

images, digits = load("mnist5k", "X", "y")
image = images[digits == 7][0] / 255
sensing = np.random.default_rng(0).standard_normal((400, image.size))
sums = sensing @ image
print(f"{np.count_nonzero(image)} of {image.size} pixels are inked")

# Many images have these sums. The one of least L2 norm is a blur; that of least L1 is the digit.
blurred = rc.solve(sensing, sums, alpha=0, fit_intercept=False).coef
recovered = rc.basis_pursuit(sensing, sums).coef

for rows in zip(blurred.reshape(28, 28), recovered.reshape(28, 28), strict=True):
    print(*("".join(np.where(abs(row) > 0.25, "#", ".")) for row in rows), sep="   ")
for name, found in ("Least L2 norm", blurred), ("Least L1 norm", recovered):
    print(f"{name}: largest error {np.abs(found - image).max():.1e}")
