"""How long a loop has gone without bettering its best gap or objective."""

from libc.float cimport DBL_EPSILON

from regcore._certificate cimport Certificate

cdef enum:
    MOST_SLOW_ROUNDS = 80
    MOST_EXTRA_ROUNDS = 600


cdef struct Pace:
    # As of the last large gain, and the rounds' worth of work since.
    double gap
    double objective
    double effort
    # Of the inner solves, in all.
    double extra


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


cdef inline void note_pace(Pace* pace, Headway* headway, const Certificate* state, bint counts,
                           double extra) noexcept nogil:
    """After `note_round`. Once gains have long been too small to close the gap, they are none.

    The round's inner solve did the work of `extra` more.
    """
    cdef double gap = state.gap + state.rounding
    pace.effort, pace.extra = pace.effort + counts + extra, pace.extra + extra
    if pace.extra < MOST_EXTRA_ROUNDS and (
        gap < pace.gap / 2 or state.objective < pace.objective - pace.gap / 4
    ):
        pace.gap, pace.objective, pace.effort = gap, state.objective, 0
    headway.n_idle = max(headway.n_idle, <int>pace.effort - MOST_SLOW_ROUNDS)


cdef inline void forgive(Pace* pace, Headway* headway) noexcept nogil:
    """A new method gets a few rounds to do better."""
    pace.effort, headway.n_idle = min(pace.effort, MOST_SLOW_ROUNDS), 0


cdef inline void note(Headway* headway, double gap, double share, double objective,
                      bint has_descended) noexcept nogil:
    if gap < share * headway.best_gap or has_descended:
        headway.n_idle = 0
    headway.best_gap = min(headway.best_gap, gap)
    headway.best_objective = min(headway.best_objective, objective)
