from regcore._design cimport Design
from regcore._memory cimport Owner
from regcore._method cimport Method
from regcore._penalty cimport Penalty, Span
from regcore._screen cimport Screen
from regcore._working_set cimport WorkingSet


cdef class Roster(Owner):
    cdef Design design
    cdef WorkingSet held
    cdef Penalty penalty
    cdef Screen screen
    cdef Method method
    cdef int* kept
    cdef int n_announced
    # False if the solver finds every gradient anew before it moves.
    cdef bint needs_gradients

    cdef Span group(self, int feature) noexcept nogil
    cdef void hold(self, int feature) noexcept nogil
    cdef void hold_unscreenable(self) noexcept nogil
    cdef void hold_all_if_cheaper(self, int n_entering) noexcept nogil
    cdef int announce(self) except -1 nogil
    cdef double crowding(self) noexcept nogil
    cdef int limit(self) noexcept nogil
    cdef int admit(self, int limit) except -1 nogil
    cdef int evict_idle(self, double alpha) except -1 nogil
    cdef double greatest_pressure(self) noexcept nogil
