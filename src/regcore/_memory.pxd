cdef class Owner:
    cdef void* _blocks

    cdef void* allocate(self, size_t n_bytes) except NULL nogil
    cdef double* doubles(self, size_t count) except NULL nogil
    cdef double* zeros(self, size_t count) except NULL nogil
    cdef int* ints(self, size_t count, int fill=*) except NULL nogil
    cdef void release(self, const void* data) noexcept nogil


cdef struct Scratch:
    double* data
    size_t capacity


cdef double* reserve(Owner owner, Scratch* scratch, size_t count) except NULL nogil
cdef int padded(int length) noexcept nogil
