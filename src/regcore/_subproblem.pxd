from regcore._cd cimport Quadratic
from regcore._certificate cimport Certificate, Certifier
from regcore._history cimport History
from regcore._memory cimport Owner, Scratch
from regcore._newton cimport Newton
from regcore._preconditioner cimport Preconditioner
from regcore._penalty cimport Penalty

cdef enum:
    MOST_NEWTON_STEPS = 500
    MOST_IDLE_STEPS = 4


cdef struct Goal:
    # Stop once the gap has fallen to this fraction of what it was, if that comes first.
    double reduction
    # With a reduction, stop after this many sweeps at the most.
    int most_sweeps
    # Go on past the tolerance, to rounding.
    bint polish
    # Give up after this much work.
    double budget


cdef class Subproblem(Owner):
    cdef Penalty penalty
    cdef Certifier certifier
    cdef Newton newton
    cdef Certificate certificate
    # Whether that is of the held coefficients as they now stand.
    cdef bint is_certified
    cdef bint alpha_is_new
    # Whether every coordinate is always free, so that sweeps have nothing to find.
    cdef bint is_smooth
    # The cost of this alpha's sweeps and products since a factor was last in use.
    cdef double work
    cdef int appetite, n_sweeps
    cdef Scratch arrays
    # None if the caller extrapolates.
    cdef History history

    cdef int extrapolate(self, Quadratic quadratic) except -1 nogil
    cdef int leap(self, Quadratic quadratic, double length) except -1 nogil
    cdef double entry_threshold(self) noexcept nogil
    cdef int minimise(self, Quadratic quadratic, Preconditioner preconditioner,
                      Goal goal) except -1 nogil
