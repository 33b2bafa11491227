from libc.stdint cimport int64_t

from regcore._design cimport Design
from regcore._memory cimport Owner

cpdef enum Status:
    CONVERGED
    OUT_OF_ITERATIONS
    STALLED
    UNBOUNDED
    CROWDED

cpdef enum Kernel:
    FULL_GRAM
    GRAM_CACHE
    COLUMN_SWEEPS
    ROW_GRAM
    QR
    KRYLOV
    DUAL_SWEEPS
    INTERIOR_POINT


cdef struct Record:
    double intercept
    double objective
    double loss
    double gap
    double df
    int64_t status
    int64_t n_iter
    int64_t method


cdef class Ledger(Owner):
    cdef Design design
    cdef Py_ssize_t n_records, capacity
    cdef Record* records
    cdef int64_t* starts
    cdef double* values
    cdef int* features

    cdef int add(self, Record record) except -1 nogil
    cdef tuple export(self)
