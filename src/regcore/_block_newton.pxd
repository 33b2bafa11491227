from regcore._memory cimport Scratch
from regcore._newton cimport Newton


cdef class BlockNewton(Newton):
    cdef Scratch reaches
