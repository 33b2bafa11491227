from regcore._design cimport Design
from regcore._isa cimport Drift, Enclosure
from regcore._memory cimport Owner
from regcore._penalty cimport Penalty


cdef class Screen(Owner):
    cdef Design design
    cdef Penalty penalty
    cdef Enclosure box
    cdef double* norm
    # What `norm` is for a feature that is not held.
    cdef const double* full_norm
    cdef double* scores
    cdef int* doubtful
    cdef int n_doubtful, n_outside

    cdef void close(self, int feature) noexcept nogil
    cdef void reopen(self, int feature) noexcept nogil
    cdef double gradient_of(self, int feature) noexcept nogil
    cdef Drift drift(self) noexcept nogil
    cdef int sift(self, double alpha, Drift drift) except -1 nogil
    cdef int estimate(self, int level) except -1 nogil
    cdef double scan(self, double alpha, int enough) except -1 nogil
    cdef int count_violators(self, double alpha) noexcept nogil
    cdef bint is_vaguer_than(self, double margin) noexcept nogil
    cdef double* scan_exactly(self) except NULL nogil
    cdef int predict(self, double alpha) except -1 nogil
    cdef void winnow(self, double alpha, bint at_worst) noexcept nogil
    cdef double pressure_of_rank(self, int rank) noexcept nogil
    cdef bint shortlist(self, double alpha, int limit) noexcept nogil


cdef inline double pressure(Screen screen, int feature, double radius) noexcept nogil:
    """The alpha below which a feature may leave its rest, if its gradient is within this radius."""
    cdef double v = screen.box.centre[feature]
    return max((radius + v) * screen.box.rise[feature], (radius - v) * screen.box.fall[feature])
