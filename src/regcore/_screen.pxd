from regcore._design cimport Design
from regcore._isa cimport Enclosure
from regcore._memory cimport Owner
from regcore._penalty cimport Penalty


cdef class Screen(Owner):
    cdef Design design
    cdef Penalty penalty
    cdef Enclosure box
    cdef double* norm
    cdef double* scores
    cdef int* doubtful
    cdef int n_doubtful, n_outside

    cdef double pressure(self, int feature, double radius) noexcept nogil
    cdef void close(self, int feature) noexcept nogil
    cdef void reopen(self, int feature) noexcept nogil
    cdef double scan(self, double alpha, int enough) except -1 nogil
    cdef int count_violators(self, double alpha) noexcept nogil
    cdef bint is_vaguer_than(self, double margin) noexcept nogil
    cdef int scan_exactly(self) except -1 nogil
    cdef void predict(self, double alpha) noexcept nogil
    cdef void winnow(self, double alpha, bint at_worst) noexcept nogil
    cdef double pressure_of_rank(self, int rank) noexcept nogil
    cdef bint shortlist(self, double alpha, int limit) noexcept nogil


cdef inline double pressure(Penalty penalty, int feature, double v, double radius) noexcept nogil:
    """The alpha below which a feature may leave its rest, if its gradient is v +- radius."""
    return max((radius + v) * penalty.rise[feature], (radius - v) * penalty.fall[feature])
