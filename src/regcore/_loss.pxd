cdef enum:
    # The most rows that a compiled loss is given at once.
    BATCH = 256

# Stands for a zero that is divided by.
cdef double TINY


cdef struct Rows:
    int count
    # Each array has a run for each output, this far apart. `value` has their total first.
    Py_ssize_t ld
    const double* y
    double* predictor
    double* value
    double* residual
    double* curvature


cdef class Loss:
    cdef readonly int n_outputs
    # How many runs of `y` an output has.
    cdef int n_runs
    cdef readonly bint has_dual, calls_python, is_classifier, is_never_zero, has_flat_slopes
    cdef bint couples_outputs

    cdef int terms(self, Rows rows) except -1 nogil
    cdef void damp(self, Rows rows, double damping, double* out) noexcept nogil
    cdef int gaps(self, Rows rows, const double* change, double* out) except -1 nogil


cdef inline Rows some_of(Rows rows, int first, int count) noexcept nogil:
    return Rows(count, rows.ld, rows.y + first, rows.predictor + first, rows.value + first,
                rows.residual + first, rows.curvature + first)
