"""`LegendreFeatures`, against SciPy's polynomials and scikit-learn's list of terms."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from sklearn.utils.estimator_checks import parametrize_with_checks

import regcore as rc
from tests.problems import each_storage, regression


@parametrize_with_checks([rc.LegendreFeatures()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("degree", [1, 4, (2, 3), (3, 5)])
@pytest.mark.parametrize("interaction_only", [False, True])
@pytest.mark.parametrize("include_bias", [False, True])
def test_the_terms_are_those_of_polynomial_features(degree, interaction_only, include_bias):
    X, _ = regression(20, 3)
    options = {"interaction_only": interaction_only, "include_bias": include_bias}
    powers = PolynomialFeatures(degree, **options).fit(X).powers_
    model = rc.LegendreFeatures(degree, **options).fit(X[:10])
    mapped = 2 * (X - X[:10].min(axis=0)) / np.ptp(X[:10], axis=0) - 1
    expected = special.eval_legendre(powers, mapped[:, None]).prod(axis=2)
    assert_array_equal(model.powers_, powers)
    assert model.n_output_features_ == len(model.get_feature_names_out()) == len(powers)
    assert_allclose(model.transform(X), expected, atol=1e-13)


def test_orthonormal_under_gauss_quadrature():
    nodes, weights = special.roots_legendre(7)
    X = np.array([(3 + 2 * a, b - 5) for a in nodes for b in nodes])
    terms = rc.LegendreFeatures(6, domain=([1, -6], [5, -4]), orthonormal=True).fit_transform(X)
    gram = terms.T * np.outer(weights, weights).ravel() / 4 @ terms
    assert_allclose(gram, np.eye(28), atol=1e-13)


@each_storage
def test_storage_and_a_constant_column(store):
    X = np.array([[0, 7], [2, 7], [4, 7.0]])
    given = store(X.copy())
    expected = [[1, -1, 0, 1, 0, -0.5], [1, 0, 0, -0.5, 0, -0.5], [1, 1, 0, 1, 0, -0.5]]
    assert_array_equal(rc.LegendreFeatures().fit_transform(given), expected)
    assert_array_equal(sparse.csr_array(given).toarray(), X)


def test_a_range_as_wide_as_float64():
    terms = rc.LegendreFeatures(1).fit_transform([[-1.7e308], [0], [1.7e308]])
    assert_array_equal(terms[:, 1], [-1, 0, 1])


def test_names():
    frame = pd.DataFrame(regression(5, 2)[0], columns=["a", "b"])
    model = rc.LegendreFeatures().set_output(transform="pandas")
    names = ["1", "P1(a)", "P1(b)", "P2(a)", "P1(a) P1(b)", "P2(b)"]
    assert list(model.fit_transform(frame)) == names
    with pytest.raises(ValueError, match="input_features"):
        model.get_feature_names_out(["b", "a"])
    assert rc.LegendreFeatures(0).fit([[1]]).get_feature_names_out().tolist() == ["1"]
    assert rc.LegendreFeatures(1).fit([[1]]).get_feature_names_out().tolist() == ["1", "P1(x0)"]


def test_a_fit_of_high_degree_far_from_the_origin():
    x = np.linspace(1990, 2020, 400)[:, None]
    model = make_pipeline(rc.LegendreFeatures(40), rc.Ridge(1e-12)).fit(x, np.sin(x[:, 0]))
    assert_allclose(model.predict(x[1:] - 0.03), np.sin(x[1:, 0] - 0.03), atol=1e-9)


@pytest.mark.parametrize(
    ("shape", "degree"), [((2, 1000), 5), ((2, 10**4), 10**9), ((2, 1), 10**30), ((10**6, 2), 2000)]
)
def test_an_output_beyond_memory_is_refused(shape, degree):
    with pytest.raises(MemoryError, match=f"degree={degree}"):
        rc.LegendreFeatures(degree).fit_transform(np.zeros(shape))


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"degree": -1}, ValueError, "degree must be at least 0"),
        ({"degree": 2.5}, TypeError, "degree must be an integer"),
        ({"degree": (3, 2)}, ValueError, r"degree\[1\] must be at least 3"),
        ({"degree": (1, 2, 3)}, ValueError, "degree must be"),
        ({"degree": 0, "include_bias": False}, ValueError, "leaves no terms"),
        ({"domain": 1}, TypeError, "domain must be a pair"),
        ({"domain": (0, [1, 0])}, ValueError, "domain is empty for feature 1"),
        ({"domain": (0, [1, 2, 3])}, ValueError, r"domain\[1\] has shape"),
        ({"domain": (0, np.inf)}, ValueError, "domain contains infinity"),
        ({"domain": (0, 1e-200)}, ValueError, "X lies so far outside"),
        ({"orthonormal": "yes"}, TypeError, "orthonormal must be True or False"),
    ],
)
def test_bad_input(options, error, message):
    with pytest.raises(error, match=message):
        rc.LegendreFeatures(**options).fit_transform(np.eye(2))
