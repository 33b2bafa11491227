from regcore._certificate cimport Certificate, Certifier
from regcore._design cimport Design
from regcore._ledger cimport Ledger
from regcore._memory cimport Owner
from regcore._method cimport Method
from regcore._penalty cimport Penalty
from regcore._roster cimport Roster
from regcore._screen cimport Screen
from regcore._subproblem cimport Subproblem
from regcore._working_set cimport WorkingSet

cdef enum:
    MOST_IDLE_ROUNDS = 8


cdef class Solver(Owner):
    cdef Design design
    cdef Penalty penalty
    cdef WorkingSet held
    cdef Screen screen
    cdef Method method
    cdef Roster roster
    cdef Certifier certifier
    cdef Subproblem subproblem
    cdef Certificate certificate
    cdef int max_iter, n_iter
    # The last alpha asked for, not counting stages; infinite after a restart.
    cdef double last_alpha

    cdef int begin(self) except -1
    cdef int record(self, Ledger ledger, int status) except -1 nogil
    cdef double count_free(self) noexcept nogil
    cdef int run(self, double alpha) except -1 nogil
    cdef int approach(self, double alpha) except -1 nogil
    cdef double stage_before(self, double alpha, double stage) noexcept nogil
    cdef bint has_spare_iteration(self) noexcept nogil
    cdef int admit_violators(self, int n_idle) except -1 nogil
    cdef int minimise(self, bint roughly) except -1 nogil
    cdef int solve_held(self, double reduction, bint polish) except -1 nogil
    cdef double scan(self, double alpha, int n_to_come) except -1 nogil
    cdef bint can_polish(self, bint is_rough, bint is_anchored, double most_theta) noexcept nogil
    cdef int anchor(self) except -1 nogil
    cdef double move_to(self, const double* w) except? -1 nogil
    cdef double evaluate(self) except? -1 nogil
