from libc.stdint cimport int8_t, int16_t

from regcore._isa cimport Enclosure
from regcore._local cimport LocalDesign
from regcore._memory cimport Owner


cdef class ByteCopy(Owner):
    cdef int n_rows
    cdef int8_t* high
    cdef int8_t* low
    cdef double* step
    cdef double* low_norm
    cdef int16_t* residual
    # While building: each worker's columns at full precision.
    cdef double* columns

    cdef int build(self, LocalDesign design, bint keep_low) except -1 nogil
    cdef int estimate(self, LocalDesign design, bint fine, int count, const int* features,
                      Enclosure box) except -1 nogil
