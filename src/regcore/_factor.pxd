cimport cython

from regcore._cd cimport GramQuadratic
from regcore._memory cimport Scratch
from regcore._preconditioner cimport Face, Preconditioner


cdef class GramFactor(Preconditioner):
    cdef GramQuadratic source
    cdef int size, ld
    cdef double* lower
    cdef int* features
    cdef int* position_of
    cdef double* shift
    cdef double* work
    cdef Scratch panel
    cdef double floor, wasted

    @cython.final
    cdef inline int slot_at(self, int position) noexcept nogil

    @cython.final
    cdef inline bint stays(self, int position, Face face) noexcept nogil

    @cython.final
    cdef inline double wanted_shift(self, int slot, Face face) noexcept nogil

    cdef bint is_dependent(self, int position) noexcept nogil
    cdef double update_cost(self, Face face, bint* rebuild) noexcept nogil
    cdef void line_up(self) noexcept nogil
    cdef int remove_leavers(self) except -1 nogil
    cdef int make_room(self, int size) except -1 nogil
    cdef int append(self, int count) except -1 nogil
