from regcore._cd cimport GramQuadratic
from regcore._memory cimport Scratch
from regcore._preconditioner cimport Face, Preconditioner


cdef class SharedGram(GramQuadratic):
    cdef int n_outputs
    # This sweep's moves, with a row for each output, and then room for their images.
    cdef Scratch moves
    cdef int n_moved

    cdef int apply_moves(self, double scale, double* out) except -1 nogil


cdef class SharedFactor(Preconditioner):
    cdef SharedGram source
    cdef int size
    cdef Scratch lower, by_feature, vectors
    # By position: the base's feature, and its shift.
    cdef int* features
    cdef double* shift

    cdef double wanted_shift(self, int row, Face face) noexcept nogil
    cdef bint fits(self, Face face) noexcept nogil
