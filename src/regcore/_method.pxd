from regcore._cd cimport ColumnQuadratic, GramQuadratic, Quadratic
from regcore._design cimport Design
from regcore._preconditioner cimport Preconditioner, RowFactor
from regcore._penalty cimport Penalty
from regcore._qr cimport QRFactor
from regcore._working_set cimport WorkingSet

cdef enum:
    # A model that is about to be replaced gets no more sweeps on its columns than this.
    PROVISIONAL_SWEEPS = 3


cdef class Method:
    cdef Design design
    cdef Penalty penalty
    cdef WorkingSet held
    cdef GramQuadratic gram
    cdef Preconditioner gram_factor
    cdef ColumnQuadratic columns
    cdef Preconditioner diagonal
    cdef RowFactor row_factor
    cdef QRFactor qr_factor
    cdef Quadratic quadratic
    cdef Preconditioner preconditioner
    cdef bint is_wide, needs_rows, is_provisional
    # Whether the design is a loss's model, whose Gram does not last.
    cdef bint is_model
    cdef int horizon, hard_size
    # How many slots share a row of the Gram.
    cdef int width

    cdef bint wants_all_features(self, int size) noexcept nogil
    cdef bint needs_factor(self) noexcept nogil
    cdef bint outgrows_gram(self) noexcept nogil
    cdef double growth_cost(self) noexcept nogil
    cdef double factor_cost(self) noexcept nogil
    cdef double patience(self) noexcept nogil
    cdef bint polish_is_cheap(self) noexcept nogil
    cdef bint prefers_gram(self) noexcept nogil
    cdef int choose(self) except -1 nogil
    cdef int switch(self, int factor) except -1
    cdef void keep(self, int count, const int* slots) noexcept nogil
    cdef void forget(self) noexcept nogil
    cdef double renewal_cost(self) noexcept nogil
    cdef bint can_use_rows(self) noexcept nogil
    cdef int kernel(self) noexcept nogil
