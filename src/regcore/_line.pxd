from regcore._fitted cimport Fitted
from regcore._history cimport History
from regcore._memory cimport Owner, Scratch
from regcore._model cimport Model
from regcore._penalty cimport Penalty
from regcore._working_set cimport WorkingSet


cdef class LineSearch(Owner):
    cdef Model model
    cdef Fitted fitted
    cdef Penalty penalty
    cdef WorkingSet held
    cdef Scratch arrays
    # By slot.
    cdef double* start
    cdef double* step
    cdef double* excess
    # Of the last step: d'Hd, the share taken, the objective's fall, and the true curvature
    # along it over the model's.
    cdef double energy, length, gain, stiffness
    # The solution before the present one.
    cdef History history
    cdef double* earlier_predictor
    cdef double* earlier_levels

    cdef double penalty_value(self) except? -1 nogil
    cdef int mark(self) except -1 nogil
    cdef int take_step(self) except -1 nogil
    cdef int back_off(self, double pull, double objective) except -1 nogil
    cdef int leap(self, double length) except -1 nogil
    cdef int extrapolate(self, double alpha) except -1 nogil
    cdef double free_reach(self) noexcept nogil
