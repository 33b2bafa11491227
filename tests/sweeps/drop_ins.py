"""scikit-learn's own installed tests, with regcore's estimators in place of its own.

python -m tests.sweeps.drop_ins [pytest's options]
"""

import inspect
import re
import sys
from contextlib import nullcontext
from functools import cache

import pytest
from sklearn import linear_model, neural_network, svm

import regcore as rc

MODULES = [
    "linear_model.tests.test_bayes",
    "linear_model.tests.test_common",
    "linear_model.tests.test_coordinate_descent",
    "linear_model.tests.test_sparse_coordinate_descent",
    "linear_model.tests.test_ridge",
    "linear_model.tests.test_logistic",
    "linear_model.tests.test_least_angle",
    "linear_model.tests.test_sag",
    "linear_model._glm.tests.test_glm",
    "svm.tests.test_svm",
    "svm.tests.test_sparse",
    "svm.tests.test_bounds",
    "neural_network.tests.test_mlp",
]
SWAPPED = {
    name: package
    for package in (linear_model, svm, neural_network)
    for name in set(package.__all__) & set(rc.__all__)
}
# The tests that are expected to fail, by reason. docs/scikit-learn.md lists the differences.
DIFFERENCES = {
    "float32 input gives float64 results": """
        dtype_match dtype_match_cholesky enet_float_precision
    """,
    "solvers and their switches are accepted, and change nothing": """
        elasticnet_precompute_incorrect_gram check_input_false enet_copy_X_False_check_input_False
        overridden_gram_matrix lassoCV_does_not_set_precompute ridge_regression
        ridge_fit_intercept_sparse_error ridge_fit_intercept_sparse_sag ridge_positive_error_test
        check_solver_option tags liblinear_dual_random_state large_sparse_matrix
        liblinear_with_large_values liblinear_multiclass_raises step_size_alpha_error
        linearsvc_parameters
    """,
    "it counts another solver's iterations, or expects them to fall short": """
        warm_start_convergence warm_start_convergence_with_regularizer_decrement
        enet_coordinate_descent_raises_convergence sparse_input_convergence_warning
        enet_coordinate_descent_sparse n_iter lbfgs_solver_error max_iter warm_start_newton_solver
        zero_max_iter newton_cholesky_fallback_to_lbfgs linalg_warning_with_newton_solver
        linear_svm_convergence_warnings sag_classifier_computed_correctly
        sag_multiclass_computed_correctly binary_classifier_class_weight
    """,
    "a warm start may move within the tolerance": """
        enet_cd_screening_with_warm_start_at_optimum
    """,
    "the gap includes an allowance for rounding": """
        lasso_dual_gap
    """,
    "alpha=0 and l1_ratio=0 are allowed, and a constant y has a grid": """
        lasso_alpha_warning enet_l1_ratio ridgecv_alphas_zero uniform_targets
    """,
    "alphas are taken from the largest down, which wins a tie": """
        ridge_loo_cv_asym_scoring logistic_cv_mock_scorer
    """,
    "a fold that lacks a class is an error": """
        multinomial_cv_iris logistic_cv_folds_with_classes_missing
    """,
    "groups need no routing, and nothing else is routed": """
        cv_estimators_reject_params_with_no_routing_enabled
        lr_cv_scores_differ_when_sample_weight_is_requested
        passing_params_without_enabling_metadata_routing
        logistic_regression_passing_params_without_enabling_metadata_routing
    """,
    "text among the alphas is a ValueError": """
        lassocv_alphas_validation ridgecv_alphas_validation
    """,
    "LinearSVC has no joint hinge, and never penalises its intercept": """
        linearsvc_crammer_singer crammer_singer_binary dense_liblinear_intercept_handling
        sparse_liblinear_intercept_handling
    """,
    "the networks' listed differences": """
        predict_proba_multilabel preserve_feature_names mlp_diverging_loss
    """,
    "it uses private names": """
        logistic_cv_multinomial_score logreg_predict_proba_multinomial get_default_scorer
        tweedie_link_argument tweedie_link_auto fit gradient learning_rate_warmstart
        adaptive_learning_rate n_iter_no_change n_iter_no_change_inf
    """,
}
# regcore has neither.
UNSUPPORTED = re.compile("array_api|callback")


def pytest_collection_modifyitems(items):
    """Keep the tests that use a drop-in, and expect the known differences."""
    names = re.compile(rf"\b({'|'.join(SWAPPED)})\b")
    source = cache(inspect.getsource)
    items[:] = [item for item in items if names.search(source(item.function) + item.name)]
    items[:] = [item for item in items if not UNSUPPORTED.search(item.name)]
    reasons = {
        f"test_{name}": why for why, listed in DIFFERENCES.items() for name in listed.split()
    }
    for item in items:
        # Several modules have a test of this name.
        is_network = item.originalname == "test_warm_start" and "mlp" in item.module.__name__
        if reason := "a network may lack a class" if is_network else reasons.get(item.originalname):
            item.add_marker(pytest.mark.xfail(reason=reason))


def swap():
    for name, package in SWAPPED.items():
        # The tests of GLMs ask the estimator for the loss, to work out their expected values.
        if hasattr(own := getattr(package, name), "_get_loss"):
            getattr(rc, name)._get_loss = own._get_loss
        setattr(package, name, getattr(rc, name))


def overlook_wording():
    """So that a test goes on past a message in other words, or a deprecation that regcore lacks."""
    raises, warns = pytest.raises, pytest.warns
    pytest.raises = lambda kind, *call, match=None: raises(kind, *call)
    pytest.warns = lambda kind=Warning, match=None: (
        nullcontext() if kind is FutureWarning else warns(kind)
    )


if __name__ == "__main__":
    swap()
    overlook_wording()
    modules = [f"sklearn.{module}" for module in MODULES]
    options = ["-o", "filterwarnings=", "-p", "no:cacheprovider", "--pyargs"]
    sys.exit(pytest.main([*options, *modules, *sys.argv[1:]], [sys.modules[__name__]]))
