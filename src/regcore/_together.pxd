from regcore._accelerated cimport Accelerator, Smooth
from regcore._cd cimport Quadratic
from regcore._clusters cimport ClusterNewton
from regcore._memory cimport Scratch
from regcore._subproblem cimport Subproblem


cdef inline double extra_rounds(Subproblem subproblem) noexcept nogil:
    """Where no Newton step is exact, one solve can be the work of many rounds."""
    return subproblem.n_sweeps / 30.0 * (
        subproblem.penalty.is_whole or subproblem.penalty.has_blocks)


cdef class HeldLoss(Smooth):
    cdef Quadratic quadratic
    cdef Scratch arrays
    cdef int size
    cdef double* pull_at_x
    cdef double* image

    cdef int start(self, Quadratic quadratic) except -1 nogil
    cdef void correct(self) noexcept nogil


cdef class WholeSubproblem(Subproblem):
    cdef HeldLoss loss
    cdef Accelerator accelerator
    cdef ClusterNewton clusters

    cdef int restart(self, Quadratic quadratic) except -1 nogil
    cdef int commit(self, Quadratic quadratic) except -1 nogil
    cdef int jump(self, Quadratic quadratic) except -1 nogil
