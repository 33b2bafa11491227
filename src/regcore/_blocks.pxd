from regcore._rays cimport RayFactor
from regcore._subproblem cimport Subproblem


cdef class BlockSubproblem(Subproblem):
    cdef RayFactor rays
    # By how much a round without a full step has lately cut the gap.
    cdef double rate
