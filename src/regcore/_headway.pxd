"""How long a loop has gone without bettering its best gap or objective."""

from libc.float cimport DBL_EPSILON

from regcore._certificate cimport Certificate


cdef struct Headway:
    double best_gap
    double best_objective
    int n_idle


cdef inline void note_step(Headway* headway, const Certificate* state, double share,
                           bint heeds_objective) noexcept nogil:
    """On the working set. A step gains if it cuts the gap to this share of the best."""
    headway.n_idle += 1
    note(headway, state.gap, share, state.objective,
         heeds_objective and state.objective < (1 - 16 * DBL_EPSILON) * headway.best_objective)


cdef inline void note_round(Headway* headway, const Certificate* state, bint counts) noexcept nogil:
    """In an outer loop, which allows for rounding. A round is idle only if it `counts`."""
    headway.n_idle += counts
    note(headway, state.gap + state.rounding, 0.9, state.objective,
         state.objective < headway.best_objective - state.rounding)


cdef inline void note(Headway* headway, double gap, double share, double objective,
                      bint has_descended) noexcept nogil:
    if gap < share * headway.best_gap or has_descended:
        headway.n_idle = 0
    headway.best_gap = min(headway.best_gap, gap)
    headway.best_objective = min(headway.best_objective, objective)
