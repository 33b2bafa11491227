from regcore._fitted cimport Fitted
from regcore._memory cimport Owner, Scratch
from regcore._model cimport Model
from regcore._penalty cimport Penalty
from regcore._working_set cimport WorkingSet

# Along a move from zero, a loss is taken to keep at least this share of its curvature.
cdef double LEAST_SHARE


cdef class Jumps(Owner):
    cdef Model model
    cdef Fitted fitted
    cdef Penalty penalty
    cdef WorkingSet held
    cdef Scratch arrays

    cdef int find(self, double least_gain, bint takes) except -1 nogil
    cdef double search(self, int slot, double length, double least_gain) except? -1 nogil
