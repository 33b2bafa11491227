"""`james_stein`, against the published table and its own theorem."""

import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import regcore as rc


def test_the_baseball_table(dataset):
    data = dataset("efron_morris")
    x = np.sqrt(45) * np.arcsin(2 * data["hits"] / 45 - 1)
    shrunk = rc.james_stein(x, toward="mean")
    assert np.std(shrunk) / np.std(x) == pytest.approx(0.209, abs=5e-4)
    assert_allclose((np.sin(shrunk / np.sqrt(45)) + 1) / 2, data["published_js"], atol=5e-4, rtol=0)


def test_small_cases_worked_on_paper():
    # S = 25 / 5, and k = 1.
    assert_allclose(rc.james_stein([3, 0, -4], variance=5), [2.4, 0, -3.2])
    assert_allclose(rc.james_stein([4, 2, -1], variance=5, toward=[1, 2, 3]), [3.4, 2, -0.2])
    # The mean is 10, S = 4, and k = 1.
    assert_allclose(rc.james_stein([9, 11, 9, 11], toward="mean"), [9.25, 10.75, 9.25, 10.75])


def test_it_never_passes_the_centre():
    assert_array_equal(rc.james_stein([1.1, 0.9, 1, 1.2], toward=1), np.ones(4))
    assert_array_equal(rc.james_stein(np.full(5, 2.0), toward="mean"), np.full(5, 2.0))


@pytest.mark.parametrize(("toward", "risk_at_centre"), [(0, 2), ("mean", 3)])
@pytest.mark.parametrize("variance", [4.0, np.geomspace(0.1, 10, 8)])
@pytest.mark.parametrize("spread", [0, 1, 3])
def test_it_beats_the_observations(toward, risk_at_centre, variance, spread):
    noise = np.random.default_rng(0).standard_normal((20_000, 8))
    truth = spread * np.linspace(-1, 1, 8) * np.sqrt(variance)
    shrunk = rc.james_stein(truth + noise * np.sqrt(variance), variance=variance, toward=toward)
    risk = ((shrunk - truth) ** 2 / variance).sum(axis=1).mean()
    assert risk < ((noise**2).sum(axis=1).mean() if spread else risk_at_centre)


@pytest.mark.parametrize("scale", [1e-150, 1e150])
def test_rows_are_separate_and_units_do_not_matter(scale):
    x = 3 * np.random.default_rng(0).standard_normal((3, 6))
    x.flags.writeable = False
    each = [rc.james_stein(row, toward="mean") for row in x]
    assert_allclose(rc.james_stein(x * scale, variance=scale**2, toward="mean") / scale, each)


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        ([1, 2], {}, "x has shape .* at least 3"),
        ([1, 2, 3], {"toward": "mean"}, "at least 4"),
        (1.0, {}, "x has shape"),
        ([1, 2, np.nan], {}, "x contains NaN"),
        ([1, 2, 3], {"variance": 0}, "variance must be positive"),
        ([1, 2, 3], {"variance": np.inf}, "variance contains infinity"),
        ([1, 2, 3], {"toward": [1, 2]}, "toward has shape"),
        ([1, 2, 3], {"toward": "median"}, "toward must be"),
    ],
)
def test_bad_input(x, options, message):
    with pytest.raises(ValueError, match=message):
        rc.james_stein(x, **options)


def test_neither_it_nor_the_diagnostics_import_scikit_learn():
    code = """
import sys, numpy as np, regcore as rc
X = np.random.default_rng(0).standard_normal((9, 3))
rc.james_stein(X)
rc.diagnostics.conditioning(X), rc.diagnostics.shrinkage(X)
rc.diagnostics.generalization_bound(X, 1, max_residual=1)
rc.diagnostics.bias_variance(X, X[:, 0], 3, noise_variance=1, penalty="l1", n_resamples=2)
assert "sklearn" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True)
