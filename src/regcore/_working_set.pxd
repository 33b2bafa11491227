from regcore._memory cimport Owner


cdef class WorkingSet(Owner):
    cdef int size
    cdef int* features
    cdef int* slot_of
    cdef double* norm
    cdef double* w
    cdef double* v
    cdef double loss
    cdef double spread

    cdef void add(self, int feature, double norm) noexcept nogil
    cdef void keep(self, int count, const int* slots) noexcept nogil
    cdef int support_size(self) noexcept nogil
    cdef void lone_steps(self, double* out) noexcept nogil
    cdef double length(self, const double* x) noexcept nogil
