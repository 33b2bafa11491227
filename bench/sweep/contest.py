"""What the sweep times, and how a call is named."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from bench.sweep.samples import LAYOUTS, OPTIONS, SHAPES, SIZES, Sample

TOLERANCES = [10.0**-power for power in range(1, 12)]
DENSE = "tall", "narrow", "square", "wide"
STORAGES = LAYOUTS[:-1]
EVERY_FORM = *STORAGES, *OPTIONS


@dataclass(frozen=True)
class Contest:
    """One call in regcore, and its peers' calls, each of which takes a tolerance.

    With `objectives`, in units of the intercept-only one, a peer must come within 1e-6 of the best
    known. With `values`, which are read off an answer, it has no tolerance, and must agree.
    A peer's name starts with that of its library.
    """

    ours: Callable[[], Any]
    peers: dict[str, Callable[[float | None], Any]]
    objectives: Callable[[Any], Any] | None = None
    values: Callable[[Any], Any] | None = None


@dataclass(frozen=True)
class Call:
    """A cross-validation's peers take their tolerances from the fit that it `repeats`."""

    build: Callable[[Sample], Contest]
    shapes: Sequence[str] = tuple(SHAPES)
    forms: Sequence[str] = STORAGES
    sizes: Sequence[str] = SIZES
    repeats: str | None = None


def installed(name: str) -> Any:
    """A peer's module, or None."""
    return find_spec(name) and import_module(name)
