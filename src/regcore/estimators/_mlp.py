"""`MLPClassifier` and `MLPRegressor`."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import special
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from regcore._labels import accuracy, codes_among, decide, find_classes, read_labels
from regcore._loss import HuberLoss, LogisticLoss, Loss, MultinomialLoss, SummedLoss
from regcore._matrix import is_sparse
from regcore._network._model import Array, Examples
from regcore._network._settings import check_choice
from regcore._results import public
from regcore._validation import as_targets, check_finite, check_given
from regcore.estimators._network_base import NetworkBase, has_minibatches
from regcore.losses import Tweedie


@public
class MLPClassifier(ClassifierMixin, NetworkBase):  # type: ignore[misc]
    """A fully connected network for classes or sets of labels: a drop-in for scikit-learn's.

    With s the sample weights and W the weights but not the biases, each batch takes a step on

        (sum_i s_i * log_loss_i + alpha * |W|^2 / 2) / sum_i s_i  +  penalty_strength * penalty(W)

    The fit ends once more than `n_iter_no_change` epochs in a row have failed to better the best
    loss, or with `early_stopping` the best validation score, by `tol`.

    Args:
        hidden_layer_sizes: The units in each hidden layer. With none, the model is linear.
        activation: "relu", "tanh", "logistic" or "identity".
        solver: "adam", "sgd", or "lbfgs", whose only regulariser is `alpha`.
        batch_size: The rows in a step; "auto" is 200.
        learning_rate: How "sgd" lowers `learning_rate_init`: not at all ("constant"), by the rows
            seen to the power `power_t` ("invscaling"), or fivefold at each stall ("adaptive").
        max_iter, max_fun: The most epochs; for "lbfgs", the most iterations and evaluations.
        momentum, nesterovs_momentum: For "sgd".
        beta_1, beta_2, epsilon: For "adam".
        early_stopping: Hold out `validation_fraction` of the rows, and end with the weights that
            scored best on them.
        dropout: The chance that a hidden unit is left out for a row; or one for each hidden layer.
        input_dropout: The same for a feature.
        weight_decay: Each step first multiplies the weights by 1 - learning rate * weight_decay.
        penalty: A name or an object from `regcore.penalties`, whose prox follows each step. "l1"
            zeroes weights, and "l21" all the weights that leave a unit or feature.
        penalty_strength: Its multiplier.
        max_norm: The longest that a unit's incoming weights may be. This and the last two may be
            lists, with an entry for each matrix in `coefs_`.

    Attributes:
        coefs_, intercepts_: Each layer's weights (inputs by outputs) and biases, float32 if X is.
        loss_, best_loss_, loss_curve_: The last, least and every epoch's training objective.
        validation_scores_, best_validation_score_, validation_loss_curve_: With `early_stopping`,
            the held-out accuracy by epoch, its best, and the held-out loss; otherwise None.
        n_iter_, t_: The epochs of the last call, and the rows seen in all.
        classes_, n_layers_, n_outputs_, out_activation_: The labels, and the network's form.
    """

    def __init__(
        self,
        hidden_layer_sizes: Any = (100,),
        activation: str = "relu",
        *,
        solver: str = "adam",
        alpha: float = 1e-4,
        batch_size: int | str = "auto",
        learning_rate: str = "constant",
        learning_rate_init: float = 1e-3,
        power_t: float = 0.5,
        max_iter: int = 200,
        shuffle: bool = True,
        random_state: Any = None,
        tol: float = 1e-4,
        verbose: bool | int = False,
        warm_start: bool = False,
        momentum: float = 0.9,
        nesterovs_momentum: bool = True,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-8,
        n_iter_no_change: int = 10,
        max_fun: int = 15000,
        dropout: ArrayLike = 0.0,
        input_dropout: float = 0.0,
        weight_decay: float = 0.0,
        penalty: Any = None,
        penalty_strength: ArrayLike = 1e-4,
        max_norm: Any = None,
    ) -> None:
        self.hidden_layer_sizes = hidden_layer_sizes
        self.activation = activation
        self.solver = solver
        self.alpha = alpha
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.learning_rate_init = learning_rate_init
        self.power_t = power_t
        self.max_iter = max_iter
        self.shuffle = shuffle
        self.random_state = random_state
        self.tol = tol
        self.verbose = verbose
        self.warm_start = warm_start
        self.momentum = momentum
        self.nesterovs_momentum = nesterovs_momentum
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.beta_1 = beta_1
        self.beta_2 = beta_2
        self.epsilon = epsilon
        self.n_iter_no_change = n_iter_no_change
        self.max_fun = max_fun
        self.dropout = dropout
        self.input_dropout = input_dropout
        self.weight_decay = weight_decay
        self.penalty = penalty
        self.penalty_strength = penalty_strength
        self.max_norm = max_norm

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to X and y: a label for each row, or a column of ones and zeros for each label."""
        return self._fit(X, y, sample_weight, streams=False)

    @available_if(has_minibatches)  # type: ignore[untyped-decorator]
    def partial_fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        classes: ArrayLike | None = None,
    ) -> Self:
        """One epoch on these rows. The first call needs all the `classes`."""
        if classes is None and not hasattr(self, "classes_"):
            raise ValueError("classes must be passed on the first call to partial_fit")
        return self._fit(X, y, sample_weight, streams=True, classes=classes)

    def predict(self, X: Any) -> Array:
        """The likeliest class, or a 1 for each label that is more likely than not."""
        return self._decide(self._predictor(X), self.classes_)

    def predict_proba(self, X: Any) -> Array:
        """The probability of each of `classes_`."""
        return self._probabilities(self._predictor(X), special.softmax, special.expit)

    def predict_log_proba(self, X: Any) -> Array:
        """The logarithm of `predict_proba`, which does not underflow."""
        return self._probabilities(self._predictor(X), special.log_softmax, special.log_expit)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows that are wholly right."""
        if (predicted := self.predict(X)).ndim == 2:
            return float(super().score(X, y, sample_weight))
        return accuracy(y, predicted, sample_weight)

    @property
    def _is_multilabel(self) -> bool:
        return self.out_activation_ == "logistic" and self.n_outputs_ > 1

    def _decide(self, predictor: Array, classes: Array) -> Array:
        if self._is_multilabel:
            return (predictor > 0).astype(int)
        return decide(classes, predictor if self.n_outputs_ > 1 else predictor[:, 0])

    def _probabilities(self, predictor: Array, of_all: Any, of_each: Any) -> Array:
        if self.out_activation_ == "softmax":
            return np.asarray(of_all(predictor, axis=1))
        both = predictor if self._is_multilabel else np.hstack([-predictor, predictor])
        return np.asarray(of_each(both))

    def _targets(self, y: Any, n_rows: int, resumes: bool, **given: Any) -> tuple[Array, Loss]:
        check_given(y := y.toarray() if is_sparse(y) else y)
        shape = np.asarray(y).shape
        if is_multilabel := len(shape) == 2 and shape[1] > 1:
            marks = np.ascontiguousarray(as_targets(y, n_rows))
            if not ((marks == 0) | (marks == 1)).all():
                raise ValueError("y has several columns, so it must hold only ones and zeros")
            labels = np.arange(shape[1])
        else:
            labels = read_labels(column_or_1d(y, warn=True) if shape[1:] == (1,) else y, n_rows)
            if labels.dtype.kind == "f" and (labels % 1).any():
                check_classification_targets(labels)
        if resumes and is_multilabel != self._is_multilabel:
            raise ValueError(f"y has shape {shape}, but the fit has {self.n_outputs_} output(s)")
        self._keep_classes(labels, given.get("classes"), resumes)
        count = len(self.classes_)
        self.out_activation_ = "logistic" if is_multilabel or count == 2 else "softmax"
        if is_multilabel:
            if count != shape[1]:
                raise ValueError(f"y has {shape[1]} columns, for {count} classes")
            return marks, SummedLoss(LogisticLoss(), count)
        codes = codes_among(self.classes_, labels)
        if count == 2:
            return codes.astype(np.float64)[:, None], LogisticLoss()
        return codes.astype(np.intc), MultinomialLoss(count)

    def _keep_classes(self, labels: Array, declared: Any, resumes: bool) -> None:
        if resumes and declared is None:
            return
        classes = find_classes(labels if declared is None else np.ravel(declared))[0]
        if resumes and not np.array_equal(classes, self.classes_):
            raise ValueError(f"classes is {classes}, but the fit has {self.classes_}")
        if len(classes) < 2:
            raise ValueError("y has only one class, and a classifier needs two")
        self.classes_: Array = classes

    def _strata(self, data: Examples) -> Array | None:
        return data.y if data.loss.n_outputs == 1 else None

    def _score(self, held_out: Examples, predictor: Array) -> float:
        chosen, y = self._decide(predictor, np.arange(len(self.classes_))), held_out.y
        is_right = (chosen.reshape(len(y), -1) == y.reshape(len(y), -1)).all(axis=1)
        return float(np.average(is_right, weights=held_out.weights))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


@public
class MLPRegressor(RegressorMixin, NetworkBase):  # type: ignore[misc]
    """A fully connected network for one target or several: a drop-in for scikit-learn's.

    The objective, parameters and attributes are those of `MLPClassifier`, and the validation score
    is R^2.

    Args:
        loss: "squared_error", for half its sum over the targets; or "poisson", for half the
            deviance of a mean that is the exponential of the last layer.
    """

    def __init__(
        self,
        loss: str = "squared_error",
        hidden_layer_sizes: Any = (100,),
        activation: str = "relu",
        *,
        solver: str = "adam",
        alpha: float = 1e-4,
        batch_size: int | str = "auto",
        learning_rate: str = "constant",
        learning_rate_init: float = 1e-3,
        power_t: float = 0.5,
        max_iter: int = 200,
        shuffle: bool = True,
        random_state: Any = None,
        tol: float = 1e-4,
        verbose: bool | int = False,
        warm_start: bool = False,
        momentum: float = 0.9,
        nesterovs_momentum: bool = True,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-8,
        n_iter_no_change: int = 10,
        max_fun: int = 15000,
        dropout: ArrayLike = 0.0,
        input_dropout: float = 0.0,
        weight_decay: float = 0.0,
        penalty: Any = None,
        penalty_strength: ArrayLike = 1e-4,
        max_norm: Any = None,
    ) -> None:
        self.loss = loss
        self.hidden_layer_sizes = hidden_layer_sizes
        self.activation = activation
        self.solver = solver
        self.alpha = alpha
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.learning_rate_init = learning_rate_init
        self.power_t = power_t
        self.max_iter = max_iter
        self.shuffle = shuffle
        self.random_state = random_state
        self.tol = tol
        self.verbose = verbose
        self.warm_start = warm_start
        self.momentum = momentum
        self.nesterovs_momentum = nesterovs_momentum
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.beta_1 = beta_1
        self.beta_2 = beta_2
        self.epsilon = epsilon
        self.n_iter_no_change = n_iter_no_change
        self.max_fun = max_fun
        self.dropout = dropout
        self.input_dropout = input_dropout
        self.weight_decay = weight_decay
        self.penalty = penalty
        self.penalty_strength = penalty_strength
        self.max_norm = max_norm

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to X and y, which may have a column for each target."""
        return self._fit(X, y, sample_weight, streams=False)

    @available_if(has_minibatches)  # type: ignore[untyped-decorator]
    def partial_fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """One epoch on these rows."""
        return self._fit(X, y, sample_weight, streams=True)

    def predict(self, X: Any) -> Array:
        """The mean response: a vector for one target, and otherwise a column for each."""
        mean = self._mean(self._predictor(X))
        return mean if mean.shape[1] > 1 else mean[:, 0]

    def _mean(self, predictor: Array) -> Array:
        return np.exp(predictor) if self.out_activation_ == "exp" else predictor

    def _targets(self, y: Any, n_rows: int, resumes: bool, **given: Any) -> tuple[Array, Loss]:
        is_poisson = check_choice("loss", self.loss, ("squared_error", "poisson")) == "poisson"
        y = as_targets(y, n_rows)
        check_finite("y", y)
        y = y.reshape(n_rows, -1)
        count, self.out_activation_ = y.shape[1], "exp" if is_poisson else "identity"
        # Without a bend, Huber's loss is the squared error.
        loss: Loss = HuberLoss(np.inf)
        if is_poisson:
            if y.min() < 0:
                raise ValueError("y has a negative value, which loss='poisson' cannot fit")
            poisson = Tweedie(1, "log")
            y, loss = np.vstack([poisson._encode(each) for each in y.T]).T, poisson._kernel(1)
        return np.ascontiguousarray(y), loss if count == 1 else SummedLoss(loss, count)

    def _score(self, held_out: Examples, predictor: Array) -> float:
        y = held_out.y[:, :: held_out.y.shape[1] // predictor.shape[1]]
        mean = self._mean(predictor.astype(np.float64))
        return float(r2_score(y, mean, sample_weight=held_out.weights))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
