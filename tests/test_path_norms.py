"""`Path.norms`, against the definitions."""

import pickle
from pathlib import Path

import numpy as np
import pytest

import regcore as rc
from regcore.penalties import L1L2, L2, MCP
from tests import glms
from tests.balls import (
    KEYWORDS,
    NORMS,
    each_norm,
    each_other_ball,
    norm_of,
    with_outputs,
)
from tests.problems import (
    keywords,
    regression,
)


@each_norm
@pytest.mark.parametrize("name", ["squared", "multinomial"])
def test_a_paths_norms_are_the_radii_of_its_fits(name, penalty):
    X, y = glms.problem(name, 50, 8)
    options = {"loss": name, "penalty": penalty, **keywords(KEYWORDS, 50, 8)}
    path = rc.path(X, y, 4, eps=0.01, **options)
    expected = [norm_of(NORMS[penalty], X, coef, **options) for coef in path.coefs]
    np.testing.assert_allclose(path.norms, expected, rtol=1e-12)
    fit = rc.solve(X, y, radius=path.norms[-1], **options)
    assert fit.alpha == pytest.approx(path.alphas[-1], rel=1e-6)


def test_norms_with_a_centre_and_with_no_ball():
    X, y = regression(30, 5)
    path = rc.path(X, y, [1, 0.1], penalty=L2(center=1.0))
    np.testing.assert_allclose(path.norms, np.linalg.norm(path.coefs - 1, axis=1))
    path = rc.path(X, y, [1, 0.1, 0], penalty=L1L2(0.5))
    np.testing.assert_allclose(path.norms, (np.abs(path.coefs) / 2 + path.coefs**2 / 4).sum(axis=1))
    path = rc.path(X, y, [0.5], penalty=MCP(3))
    sizes = np.minimum(np.abs(path.coefs), 1.5)
    np.testing.assert_allclose(path.norms, (sizes - sizes**2 / 3).sum(axis=1))


@each_other_ball
def test_the_other_norms_along_a_path(penalty, norm):
    X, Y = with_outputs("squared targets")
    path = rc.path(X, Y, 3, eps=0.1, penalty=penalty, standardize=True)
    expected = [norm_of(norm, X, coef, standardize=True) for coef in path.coefs]
    np.testing.assert_allclose(path.norms, expected, rtol=1e-12)


def test_norms_outlive_the_inputs_and_a_pickle():
    X, y = regression(30, 5)
    factors = np.ones(5)
    path = rc.path(X, y, 5, penalty_factor=factors)
    X[:], factors[:] = 0, 7
    stored = pickle.loads(pickle.dumps(path))
    np.testing.assert_allclose(stored.norms, np.abs(path.coefs).sum(axis=1))
    assert not stored.norms.flags.writeable


def test_an_old_pickle_has_no_norms():
    stored = pickle.loads((Path(__file__).parent / "pickles" / "0.3.0.pickle").read_bytes())
    path = stored["path"]
    assert np.isnan(path.norms).all()
    assert path[0].radius is None
