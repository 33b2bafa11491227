from regcore._curvature cimport Curvature
from regcore._fitted cimport Fitted
from regcore._memory cimport Scratch
from regcore._outputs cimport Outputs


cdef class Model(Outputs):
    cdef Fitted fitted
    cdef Curvature curvature
    cdef bint is_smooth
    # The leading features of `base.held` that `means` and the held norms are up to date for.
    cdef int n_described
    cdef bint has_means
    cdef double* means
    cdef size_t means_capacity
    cdef Scratch pair_gram

    cdef int reweigh(self, double damping, int stride) except -1 nogil
    cdef void expand(self) noexcept nogil
    cdef double aim(self, const double* step) except? -1 nogil
    cdef int add_to_direction(self, const double* step) except -1 nogil
    cdef int describe_held(self, bint exactly) except -1 nogil
    cdef int make_room(self) except -1 nogil
    cdef int add_pair_grams(self, int first, double* out, int ld) except -1 nogil
    cdef const double* root_of_entry(self, const double* weights) noexcept nogil
    cdef void find_intercepts(self, double* out) noexcept nogil
