from regcore._isa cimport Triangle
from regcore._memory cimport Owner, Scratch
from regcore._tree cimport Tree


cdef class Reflections(Owner):
    cdef const double[:, ::1] root
    cdef double least_length
    # The matrix at work, which is not yet triangular. Rows before `top` are finished.
    cdef Triangle matrix
    cdef int n_columns, top
    cdef double* squares
    cdef double* cross
    cdef double* normal
    cdef double* sums
    cdef int* row_of
    cdef Scratch store

    cdef int make_room(self, int n_rows, int n_columns) except -1 nogil
    cdef int load(self, int count, const int* features, int n_chosen,
                  const int* chosen) except -1 nogil
    cdef int take(self, Triangle source, int count) except -1 nogil
    cdef bint reflect(self, int column, int first, int stop, double least_length) noexcept nogil
    cdef double residual(self) noexcept nogil
    cdef int arrange(self, int count, int* features, Triangle* out, Tree tree) except -1 nogil
    cdef void swap(self, int column, int other) noexcept nogil
