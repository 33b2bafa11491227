"""What the two networks share: fitting, streaming, and reading new rows."""

from __future__ import annotations

import warnings
from copy import copy
from dataclasses import fields
from functools import cache
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import train_test_split
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from regcore._categories import Levels, encoded_names, find_levels
from regcore._layers import ACTIVATIONS
from regcore._loss import Loss
from regcore._matrix import read_matrix
from regcore._network._model import Array, Examples, Model, as_rows, check_rows, precision_of
from regcore._network._settings import Settings, check_choice
from regcore._network._training import History, Optimiser, Training, minimise
from regcore._validation import as_weights, check_flag
from regcore.estimators._features import read_for, record_features

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_HISTORY = tuple(each.name for each in fields(History))


def has_minibatches(estimator: Any) -> bool:
    if estimator.solver == "lbfgs":
        raise AttributeError("partial_fit needs solver='adam' or 'sgd', not 'lbfgs'")
    return True


class NetworkBase(BaseEstimator):  # type: ignore[misc]
    coefs_: list[Array]
    intercepts_: list[Array]
    out_activation_: str
    _levels: Levels = None

    def plot(self, *, ax: Axes | None = None) -> Axes:
        """Draw the loss by epoch; with `early_stopping`, the held-out loss and the best epoch."""
        from regcore import plot

        return plot.training(self, ax=ax)

    def _targets(self, y: Any, n_rows: int, resumes: bool, **given: Any) -> tuple[Array, Loss]:
        """y as the loss reads it, and that loss. Sets `out_activation_`."""
        raise NotImplementedError

    def _score(self, held_out: Examples, predictor: Array) -> float:
        raise NotImplementedError

    def _strata(self, data: Examples) -> Array | None:
        return None

    def _fit(self, X: Any, y: Any, sample_weight: Any, streams: bool, **given: Any) -> Self:
        """An error leaves the estimator as it was, and Ctrl-C leaves what has been learnt."""
        earlier = dict(self.__dict__)
        resumes = (check_flag("warm_start", self.warm_start) or streams) and "coefs_" in earlier
        try:
            shortfall = self._learn(X, y, sample_weight, resumes, streams, given)
        except BaseException as error:
            if isinstance(error, Exception) or self.__dict__.get("coefs_") in (None, []):
                self.__dict__.clear()
                self.__dict__.update(earlier)
            raise
        if shortfall:
            warnings.warn(shortfall, ConvergenceWarning, stacklevel=3)
        return self

    def _learn(
        self, X: Any, y: Any, sample_weight: Any, resumes: bool, streams: bool, given: Any
    ) -> str | None:
        """Returns why the fit stopped short, if it did."""
        model = self._model() if resumes else None
        # Until there are new weights, the other attributes may not match the old ones.
        self.coefs_ = []
        X = self._read(X, resumes)
        names = encoded_names(self._levels) or tuple(getattr(self, "feature_names_in_", ()))
        settings = Settings(self.__dict__, X.shape[1], self._levels, names or None)
        if streams and settings.early_stopping:
            raise ValueError("partial_fit cannot hold rows out: set early_stopping=False")
        y, loss = self._targets(y, X.shape[0], resumes, **given)
        weights = None if sample_weight is None else as_weights(sample_weight, X.shape[0])
        X = as_rows(X, precision_of(X) if model is None else model.parameters.dtype)
        check_rows(X)
        data, sizes = Examples(X, y, weights, loss), [X.shape[1], *settings.hidden, loss.n_outputs]
        # Seeding takes as long as a small step, and a step may not need it.
        get_random = cache(lambda: check_random_state(self.random_state))
        if model is None:
            model = Model.drawn(sizes, settings.activation, X.dtype, get_random())
            for name in *_HISTORY, "_optimiser":
                self.__dict__.pop(name, None)
        elif model.sizes == sizes:
            model = model.astype(X.dtype, copy=True)
        else:
            raise ValueError(f"a network of sizes {model.sizes} cannot go on with sizes {sizes}")
        self.n_layers_, self.n_outputs_ = len(sizes), sizes[-1]
        # scikit-learn reports the mean of the outputs' squared errors, and descends on their sum.
        loss_scale = 1 / sizes[-1] if self.out_activation_ == "identity" else 1.0
        if settings.solver != "lbfgs":
            return self._descend(model, settings, data, loss_scale, get_random, streams)
        if settings.early_stopping:
            warnings.warn("solver='lbfgs' ignores early_stopping", UserWarning, stacklevel=4)
        result = minimise(model, settings, data, loss_scale)
        self.__dict__.pop("_optimiser", None)
        self.coefs_, self.intercepts_ = model.split()
        self.loss_, self.n_iter_ = float(result.fun), min(result.nit, settings.max_iter)
        self.t_ = getattr(self, "t_", 0)
        return f"L-BFGS stopped short of tol: {result.message}" if result.status else None

    def _descend(
        self,
        model: Model,
        settings: Settings,
        data: Examples,
        loss_scale: float,
        get_random: Any,
        streams: bool,
    ) -> str | None:
        held_out = None
        if settings.early_stopping:
            data, held_out = self._split(data, settings.validation_fraction, get_random())
        state = self.__dict__
        history = History(**{name: copy(state[name]) for name in _HISTORY if name in state})
        if not streams and settings.is_regularised:
            # An earlier fit's best may be of another objective, and its weights out of bounds.
            history.best_loss_ = history.best_validation_score_ = None
            history._n_stale = 0
        optimiser = Optimiser.resumed(state.get("_optimiser") if streams else None, model, settings)
        training = Training(model, settings, optimiser, history, get_random, loss_scale)
        try:
            has_met = training.run(data, 1 if streams else settings.max_iter, held_out, self._score)
        finally:
            state.update(vars(history), _optimiser=vars(optimiser), n_iter_=training.n_epochs)
            self.loss_ = history.loss_curve_[-1] if history.loss_curve_ else np.nan
            self.coefs_, self.intercepts_ = model.split()
        training.check_finite(model.parameters, optimiser.moments[-1])
        if has_met or streams:
            return None
        return f"the fit was still improving after max_iter={settings.max_iter} epochs"

    def _split(self, data: Examples, fraction: float, random: Any) -> tuple[Examples, Examples]:
        if not fraction * len(data.y) > 1:
            raise ValueError(
                f"validation_fraction={fraction} of {len(data.y)} sample(s) leaves fewer than two"
                " for early_stopping"
            )
        kept, held_out = train_test_split(
            np.arange(len(data.y)),
            test_size=fraction,
            random_state=random,
            stratify=self._strata(data),
        )
        return data.take(kept), data.take(held_out)

    def _read(self, X: Any, is_fitted: bool) -> Any:
        """X as a matrix. Its features are checked against those of the fit, or else recorded."""
        if is_fitted:
            return read_for(self, X)
        self._levels = find_levels(X)
        matrix, _ = read_matrix(X, self._levels)
        record_features(self, X, matrix.shape[1])
        return matrix

    def _model(self) -> Model:
        activation = check_choice("activation", self.activation, ACTIVATIONS)
        return Model.of(self.coefs_, self.intercepts_, activation)

    def _predictor(self, X: Any) -> Array:
        if not hasattr(self, "coefs_"):
            check_is_fitted(self, "coefs_")
        X, model = self._read(X, is_fitted=True), self._model()
        if X.shape[1] != model.sizes[0]:
            raise ValueError(f"X has {X.shape[1]} features, but coefs_ has {model.sizes[0]}")
        return model.predictor(X)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "coefs_" in state:
            # As views of one array again, they are not copied for each prediction.
            self.coefs_, self.intercepts_ = Model.of(self.coefs_, self.intercepts_, "").split()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
