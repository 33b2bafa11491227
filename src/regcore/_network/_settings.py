"""An estimator's parameters, checked, as the trainer reads them."""

import math
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np

from regcore import _penalty, penalties
from regcore._categories import Levels
from regcore._layers import ACTIVATIONS
from regcore._layout import Groups, Layout
from regcore._matrix import Names
from regcore._validation import check_above, check_count, check_flag, check_number, resolve
from regcore.penalties import L0, L2, SLOPE, Nuclear, Penalty
from regcore.penalties._base import BuiltIn


class LayerSettings(NamedTuple):
    """The regularisers of one matrix of weights. `dropout` is of its inputs."""

    dropout: float
    max_norm: float
    penalty: Penalty | None
    strength: float
    # Of the inputs, if some group has several.
    groups: Groups | None

    @property
    def ties_rows(self) -> bool:
        """Whether the prox needs the whole matrix at once."""
        is_whole = self.groups is not None or isinstance(self.penalty, Nuclear | SLOPE)
        return is_whole and self.strength > 0

    @property
    def may_raise(self) -> bool:
        return self.ties_rows or not isinstance(self.penalty, BuiltIn)

    def kernel(self, n_rows: int, width: int) -> _penalty.Penalty:
        """For so many rows of the matrix."""
        assert self.penalty is not None
        layout = Layout(n_rows, width, self.groups or Groups(np.arange(n_rows), np.ones(n_rows)))
        self.penalty._check(layout)
        return self.penalty._kernel(layout)


class Settings:
    """`given` has the estimator's parameters by name."""

    def __init__(
        self, given: Mapping[str, Any], n_features: int, levels: Levels, names: Names
    ) -> None:
        self._given = given
        hidden = given["hidden_layer_sizes"]
        hidden = hidden if np.iterable(hidden) else [hidden]
        self.hidden = [check_count("hidden_layer_sizes", size) for size in hidden]
        self.activation = self._choice("activation", ACTIVATIONS)
        self.solver = self._choice("solver", ("adam", "sgd", "lbfgs"))
        schedule = self._choice("learning_rate", ("constant", "invscaling", "adaptive"))
        self.schedule = schedule if self.solver == "sgd" else "constant"
        self.rate = check_above("learning_rate_init", given["learning_rate_init"], 0)
        self.epsilon = check_above("epsilon", given["epsilon"], 0)
        self.alpha, self.power_t, self.tol, self.weight_decay = (
            check_number(name, given[name]) for name in ("alpha", "power_t", "tol", "weight_decay")
        )
        beta_1, self.beta_2, self.validation_fraction = (
            _below_one(name, given[name]) for name in ("beta_1", "beta_2", "validation_fraction")
        )
        self.shuffle, self.nesterov, self.early_stopping = (
            check_flag(name, given[name])
            for name in ("shuffle", "nesterovs_momentum", "early_stopping")
        )
        momentum = check_number("momentum", given["momentum"], most=1)
        self.memory = beta_1 if self.solver == "adam" else momentum
        self.max_iter, self.max_fun = (check_count(n, given[n]) for n in ("max_iter", "max_fun"))
        patience, size = given["n_iter_no_change"], given["batch_size"]
        self.patience = (
            math.inf if patience == math.inf else check_count("n_iter_no_change", patience)
        )
        self.batch_size = 200 if size == "auto" else check_count("batch_size", size)
        self.verbose = bool(given["verbose"])
        self.layers = self._layers(n_features, levels, names)
        self._check_together()

    @property
    def is_regularised(self) -> bool:
        """Whether by anything but `alpha` and early stopping."""
        return bool(self.weight_decay) or any(
            each.dropout or each.strength or each.max_norm < np.inf for each in self.layers
        )

    def _choice(self, name: str, options: Collection[str]) -> str:
        return check_choice(name, self._given[name], options)

    def _each(self, name: str, count: int, unit: str) -> list[Any]:
        """One value stands for all."""
        value = self._given[name]
        if isinstance(value, str) or not np.iterable(value):
            return [value] * count
        if len(values := list(value)) != count:
            raise ValueError(f"{name} has {len(values)} entries, but there are {count} {unit}")
        return values

    def _layers(self, n_features: int, levels: Levels, names: Names) -> list[LayerSettings]:
        dropouts = [_below_one("input_dropout", self._given["input_dropout"])] + [
            _below_one("dropout", chance)
            for chance in self._each("dropout", len(self.hidden), "hidden layers")
        ]
        columns = (
            self._each(name, len(dropouts), "matrices of weights")
            for name in ("max_norm", "penalty", "penalty_strength")
        )
        layers: list[LayerSettings] = []
        for dropout, radius, given, strength in zip(dropouts, *columns, strict=True):
            radius = math.inf if radius in (None, math.inf) else check_above("max_norm", radius, 0)
            penalty, strength = _as_penalty(given), check_number("penalty_strength", strength)
            # Labels are of the features. Further in, each unit is a group.
            groups = penalty._groups(n_features, levels, names) if penalty and not layers else None
            groups = groups if groups and groups.sizes.max() > 1 else None
            layers.append(
                LayerSettings(dropout, radius, penalty, strength if penalty else 0.0, groups)
            )
        return layers

    def _check_together(self) -> None:
        in_use = {
            "input_dropout": self.layers[0].dropout,
            "dropout": any(layer.dropout for layer in self.layers[1:]),
            "weight_decay": self.weight_decay,
            "penalty": any(layer.strength for layer in self.layers),
            "max_norm": any(layer.max_norm < math.inf for layer in self.layers),
        }
        if self.solver == "lbfgs" and (names := [name for name in in_use if in_use[name]]):
            raise ValueError(f"solver='lbfgs' cannot apply {', '.join(names)}: use 'adam' or 'sgd'")
        if self.rate * self.weight_decay >= 1:
            raise ValueError("weight_decay times learning_rate_init must be below 1")
        if in_use["penalty"] and self.memory == 1:
            raise ValueError("a penalty needs a momentum below 1")


def check_choice(name: str, value: Any, options: Collection[str]) -> str:
    if not isinstance(value, str) or value not in options:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}, not {value!r}")
    return value


def _below_one(name: str, value: Any) -> float:
    if (number := check_number(name, value)) >= 1:
        raise ValueError(f"{name} must be below 1, not {value}")
    return number


def _as_penalty(given: Any) -> Penalty | None:
    if given is None:
        return None
    penalty = resolve("penalty", given, Penalty, penalties._BY_NAME)
    if isinstance(penalty, L0) or (isinstance(penalty, L2) and penalty != L2()):
        raise ValueError(f"a network cannot take the penalty {penalty!r}")
    return penalty
