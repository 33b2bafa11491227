"""Every penalty beside its definition, and every way to store X."""

import cvxpy as cp
import numpy as np

from regcore import penalties
from tests import norms, storages


def _not_convex(penalty, height):
    def definition(w, factors, alpha):
        return cp.Constant(np.sum(factors @ height(abs(w.value), alpha)))

    return lambda p: (penalty, definition)


# Each takes the number of features. A definition is an `l1_ratio` as `glms.objective` takes it.
CONVEX = {
    "l1": lambda p: ("l1", 1.0),
    "l2": lambda p: ("l2", 0.0),
    "l1l2": lambda p: (penalties.L1L2(0.4), 0.4),
    **norms.CONVEX,
}
NOT_CONVEX = {
    **{f"concave_{kind}": _not_convex(*pair) for kind, pair in norms.CONCAVE.items()},
    "l0": _not_convex("l0", lambda t, alpha: alpha * (t > 0)),
    "l0_ridge": _not_convex(penalties.L0(0.1), lambda t, alpha: alpha * (t > 0) + 0.05 * t * t),
}
PENALTIES = CONVEX | NOT_CONVEX
# The penalty is scale * norm ** degree.
BALLS = dict.fromkeys(["l1", "groups", "sparse_groups", "l21", "nuclear", "slope"], (1, 1)) | {
    "l2": (0.5, 2),
    "lq": (1, 1.25),
    "lq_steep": (1, 3),
}
# These hold any float64 exactly.
STORAGES = {"C": np.ascontiguousarray, "F": np.asfortranarray} | {
    name: storages.FORMS[name]
    for name in (
        *("csc_array", "csr_array", "coo_matrix", "csr int64", "csc halves", "csr halves"),
        *("row slice", "Fortran slice", "strided", "pandas", "polars"),
    )
}
