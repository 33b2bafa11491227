"""The input and the output of a proximal map."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from regcore._validation import as_numbers

# Whether two strided arrays share an entry is NP-hard, though not for those met in practice.
_OVERLAP_WORK: Any = 10**6


def as_operands(v: Any, out: Any) -> tuple[NDArray[Any], NDArray[Any]]:
    """v as float32 if it is that and otherwise as float64, and where the result goes.

    The two are laid out alike unless `out` is given. They coincide or are apart.
    """
    if hasattr(v, "toarray"):
        raise TypeError("v must be dense, not a sparse matrix")
    given = as_numbers("v", v)
    x = np.asarray(given, np.float32 if given.dtype.type is np.float32 else np.float64)
    if out is None:
        return x, np.empty_like(x)
    if not isinstance(out, np.ndarray):
        raise TypeError(f"out must be a NumPy array, not a {type(out).__name__}")
    if out.dtype.type is not x.dtype.type:
        raise TypeError(f"out holds {out.dtype}, but the result is {x.dtype}")
    if out.shape != x.shape:
        raise ValueError(f"out has shape {out.shape}, but v has shape {x.shape}")
    if not out.flags.writeable:
        raise ValueError("out is read-only")
    if out is not given and _overlap_in_part(given, out):
        raise ValueError("out overlaps v: it must be v itself or share no entry with it")
    return x, np.asarray(out)


def _overlap_in_part(a: NDArray[Any], b: NDArray[Any]) -> bool:
    if not np.may_share_memory(a, b):
        return False
    steps = zip(a.shape, a.strides, b.strides, strict=True)
    if a.ctypes.data == b.ctypes.data and all(n == 1 or s == t for n, s, t in steps):
        return False
    try:
        return np.shares_memory(a, b, max_work=_OVERLAP_WORK)
    except np.exceptions.TooHardError:
        return True
