"""Losses: functions of y and the linear predictor eta that score 0 at a perfect fit."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from regcore import _loss
from regcore._validation import Floats

__all__ = ["Loss", "Squared"]


class Loss(ABC):
    """The base of regcore's losses."""

    @abstractmethod
    def _kernel(self) -> _loss.Loss:
        """The compiled definition."""

    @abstractmethod
    def _held_out(self, y: Floats, predictions: Floats) -> Floats:
        """Each prediction's loss, on the scale on which users quote it."""


@dataclass(frozen=True)
class Squared(Loss):
    """(y - eta)^2 / 2. By name: "squared"."""

    def _kernel(self) -> _loss.Loss:
        return _loss.SquaredLoss()

    def _held_out(self, y: Floats, predictions: Floats) -> Floats:
        errors = y - predictions
        return np.square(errors, out=errors)


_BY_NAME = {"squared": Squared()}
