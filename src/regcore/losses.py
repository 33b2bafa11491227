"""Losses: functions of y and the linear predictor eta that score 0 at a perfect fit."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from regcore import _loss

__all__ = ["Loss", "Squared"]


class Loss(ABC):
    """The base of regcore's losses."""

    @abstractmethod
    def _kernel(self) -> _loss.Loss:
        """The compiled definition."""


@dataclass(frozen=True)
class Squared(Loss):
    """(y - eta)^2 / 2. By name: "squared"."""

    def _kernel(self) -> _loss.Loss:
        return _loss.SquaredLoss()


_BY_NAME = {"squared": Squared()}
