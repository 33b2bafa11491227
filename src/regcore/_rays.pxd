from regcore._cd cimport Quadratic
from regcore._images cimport Images
from regcore._memory cimport Scratch


cdef class RayQuadratic(Quadratic):
    cdef Quadratic source
    cdef int form
    # That of `prepare` and `move_source`.
    cdef double first_cost
    # The rays, as compressed rows over the source's slots.
    cdef int* starts
    cdef int* slots
    cdef double* values
    cdef Scratch room, matrix, by_slot
    cdef Images images

    cdef int clear(self, Quadratic source) except -1 nogil
    cdef void add_entry(self, int slot, double value) noexcept nogil
    cdef void end_ray(self, double length) noexcept nogil
    cdef double along(self, int ray, const double* x) noexcept nogil
    cdef void spread(self, const double* lengths, double* out) noexcept nogil
    cdef int prepare(self) except -1 nogil
    cdef int find_images(self) except -1 nogil
    cdef int fill_gram(self, double* out) except -1 nogil
    cdef int fill_shared_gram(self, double* out) except -1 nogil
    cdef double gram_cost(self) noexcept nogil
    cdef int move_source(self, const double* point, const double* changes) except -1 nogil
