from regcore._local cimport LocalDesign
from regcore._memory cimport Owner, Scratch


cdef class Images(Owner):
    cdef LocalDesign design
    cdef int count, n_parts
    cdef Scratch arrays, partials, weighed
    cdef double* data
    cdef double* means
    cdef double* weights
    cdef double total_weight
    # The weighted image of the last step given to `product`.
    cdef double* last

    cdef int find(self, int count, const int* starts, const int* slots,
                  const double* values) except -1 nogil
    cdef int add_up(self, int kind, const void* given, size_t size, double* out,
                    double cost) except -1 nogil
    cdef int correlate(self, const double* vector, double* out) except -1 nogil
    cdef int product(self, const double* step, double* out) except -1 nogil
    cdef int fill_gram(self, double* out) except -1 nogil
