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
    # The design that the bytes were made from: its columns' norms, in our design's units, and the
    # inverse roots of its weights.
    cdef LocalDesign source
    cdef double* norm
    cdef const double* inverse_root
    cdef double* scaled_residual
    # While building: each worker's columns at full precision.
    cdef double* columns

    cdef int build(self, LocalDesign design, bint keep_low) except -1 nogil
    cdef int borrow(self, ByteCopy copy, LocalDesign source, LocalDesign design) except -1
    cdef int reserve_residual(self, LocalDesign source) except -1 nogil
    cdef int estimate(self, LocalDesign design, bint fine, int count, const int* features,
                      Enclosure box) except -1 nogil
