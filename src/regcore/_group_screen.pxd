from regcore._isa cimport Enclosure
from regcore._memory cimport Scratch
from regcore._screen cimport Screen
from regcore._whole cimport SortedPenalty


cdef class BlockScreen(Screen):
    cdef Enclosure members
    cdef int* listed
    cdef double* gathered
    # Whether the members' exact gradients are those of the design's residual.
    cdef bint is_still

    cdef void sum_up(self, int leader) noexcept nogil


cdef class SortedScreen(Screen):
    cdef SortedPenalty sorted
    cdef Scratch pulls

    cdef double acquit(self, double alpha, bint at_worst) except -1 nogil
