from regcore._isa cimport Candidates, Leaver
from regcore._memory cimport Owner, Scratch


cdef class Rows(Owner):
    cdef readonly int n_features
    # By feature; NULL where the row is not at hand.
    cdef const double** of
    cdef list arrays


cdef class Tableau(Owner):
    cdef Rows rows
    cdef const double[::1] first_pulls
    cdef int size, capacity, width, ld
    cdef int* members
    cdef int* order
    cdef double* lines
    cdef double* factor
    cdef double* turned
    cdef double* work
    cdef Scratch store
    cdef Candidates outside
    cdef double residual

    cdef int make_room(self, int capacity, int width) except -1 nogil
    cdef double fit(self, int count, const int* features) noexcept nogil
    cdef void spread(self, int first, int count) noexcept nogil
    cdef Leaver leaver(self, int position, double price) noexcept nogil
    cdef void find_entries(self, int count, double* gains) noexcept nogil
    cdef void find_swaps(self, int count, const double* prices, double* gains) noexcept nogil


cdef inline double* line_of(Tableau tableau, int position) noexcept nogil:
    return tableau.lines + <size_t>position * tableau.ld
