from regcore._loss cimport Loss, Rows
from regcore._memory cimport Owner
from regcore._team cimport Team


cdef struct Trial:
    double loss
    # Minus the loss's slope along the direction.
    double pull


cdef class Fitted(Owner):
    cdef Loss kernel
    cdef Team team
    cdef object arrays
    cdef int n_rows, n_outputs, n_batches, batch_size
    cdef Py_ssize_t size
    cdef const double* weights
    cdef const double* offset
    cdef bint has_idle_rows
    cdef Rows now, trial
    cdef double loss
    cdef double* levels
    cdef double* direction
    cdef double* lift
    cdef double* sums

    cdef Rows new_rows(self, const double* y) except *
    cdef int attempt(self, double length, Trial* out) except -1 nogil
    cdef void accept(self, double length, double loss) noexcept nogil
    cdef double gap(self, const double* dual, double theta, double* change) except? -1 nogil
    cdef int add_up(self, void* job, Trial* out) except -1 nogil
    cdef double cost(self) noexcept nogil
