from cpython.object cimport PyTypeObject
from libc.stdint cimport int16_t

from regcore._cd cimport ColumnQuadratic
from regcore._design cimport Design
from regcore._model cimport Model


cdef extern from "Python.h" nogil:
    # Unlike isinstance, it needs no GIL, for which folds would queue.
    bint has_type "PyObject_TypeCheck"(void* instance, PyTypeObject* kind)


cdef class RoughQuadratic(ColumnQuadratic):
    cdef Model model
    cdef bint is_rough, has_step
    cdef double alpha, charges
    cdef const int16_t[:, ::1] lines
    cdef const double[::1] steps
    # By output: a vector as long as a line, one as long as a column, and each part's sums.
    cdef float[:, ::1] by_feature, by_row
    cdef float[:, :, ::1] part_sums
    cdef double[:, :, ::1] sums
    # A step that the residual has yet to see, its end, and room for its image.
    cdef double* step
    cdef double* point
    cdef double* image

    cdef double charge_step(self, double alpha) noexcept nogil
    cdef int make_copy(self) except -1
    cdef int rough_times(self, const double* step) except -1 nogil
    cdef int rough_transposed_times(self, const double* vectors, double* out) except -1 nogil
    cdef void find_dots(self, int start, int stop) noexcept nogil
    cdef void add_part(self, int part, int worker) noexcept nogil


cdef bint can_be_rough(Design design) noexcept nogil
cdef double rough_cost(Design design) noexcept nogil
