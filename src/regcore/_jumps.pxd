from regcore._fitted cimport Fitted
from regcore._memory cimport Owner, Scratch
from regcore._model cimport Model
from regcore._penalty cimport Penalty
from regcore._working_set cimport WorkingSet


cdef class Jumps(Owner):
    cdef Model model
    cdef Fitted fitted
    cdef Penalty penalty
    cdef WorkingSet held
    cdef Scratch arrays
    # Along a move from zero, the loss is taken to keep at least this share of its curvature.
    cdef double least_share

    cdef int take(self, double least_gain) except -1 nogil
    cdef double search(self, int slot, double length, double least_gain) except? -1 nogil
