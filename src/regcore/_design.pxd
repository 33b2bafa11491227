from regcore._isa cimport Drift, Enclosure
from regcore._memory cimport Owner
from regcore._team cimport Team
from regcore._working_set cimport WorkingSet

cdef enum:
    # A change of this many roundings in a column cannot be told from none. The certificate and
    # the QR factor's rank must agree on it.
    COLUMN_SLACK = 64


cdef class Design(Owner):
    cdef readonly int n_rows, n_features, n_outputs
    cdef readonly double target_mean, null_loss
    cdef readonly int wild_feature
    cdef readonly list faint_features
    cdef Team team
    cdef WorkingSet held
    cdef bint centred, standardized
    # Whether every output has the same Gram, that of a base design.
    cdef bint shares_gram
    # Roughly how many times a fit will need its Gram anew.
    cdef int n_renewals
    cdef readonly double rounding
    cdef double residual_length
    cdef double* centre
    cdef double* scale
    cdef double* gain
    cdef double* norm
    cdef double* mass
    cdef double* first_gradient
    cdef const double* known_gram
    cdef bint scans_by_gram

    cdef int hold_only(self, const int[::1] features) except -1
    cdef void describe(self, int feature, double shift, double mean_offset, double squares,
                       double magnitude) noexcept
    cdef double intercept(self, int count, const int* features, const double* coef) noexcept nogil
    cdef double intercept_error(self, const double* w) noexcept nogil
    cdef int hold(self, int first) except -1 nogil
    cdef int keep(self, int count, const int* slots) except -1 nogil
    cdef double evaluate(self, const double* w) except? -1 nogil
    cdef int follow(self, const double* w) except -1 nogil
    cdef int gradient(self, int first, double* out) except -1 nogil
    cdef int gram(self, int first, double* out, int ld) except -1 nogil
    cdef int symmetric_gram(self, int first, double* out, int ld) except -1 nogil
    cdef int mirror(self, int first, int size, double* out, int ld) except -1 nogil
    cdef object gram_root(self, bint with_target)
    cdef Drift drift(self) noexcept nogil
    cdef int expect_scans(self, int count) except -1 nogil
    cdef int n_levels(self) noexcept nogil
    cdef int estimate(self, int level, int count, const int* features,
                      Enclosure box) except -1 nogil
    cdef double pass_cost(self) noexcept nogil
    cdef double gram_cost(self, int first) noexcept nogil
