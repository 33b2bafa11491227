"""The solutions along a path, gathered without the GIL so that folds can run side by side."""

cimport cython
from cpython.bytearray cimport PyByteArray_FromStringAndSize
from libc.string cimport memcpy

import numpy as np

record_type = np.dtype(
    [(name, "f8") for name in ("intercept", "objective", "loss", "gap", "df")]
    + [(name, "i8") for name in ("status", "n_iter", "method")]
)
cdef object frombuffer = np.frombuffer
cdef object float64 = np.dtype(np.float64), intc = np.dtype(np.intc), int64 = np.dtype(np.int64)


@cython.final
cdef class Ledger(Owner):
    def __init__(self, Design design, Py_ssize_t most_records):
        self.design = design
        self.records = <Record*>self.allocate(most_records * sizeof(Record))
        self.starts = <int64_t*>self.zeros(most_records + 1)

    cdef int add(self, Record record) except -1 nogil:
        """Add the working set's nonzeros, in the user's units, and return their number."""
        cdef Py_ssize_t start = self.starts[self.n_records], end = start
        cdef int slot, j, count = self.design.held.support_size()
        cdef double* old_values = self.values
        cdef int* old_features = self.features
        if start + count >= self.capacity:
            self.capacity = 2 * (start + count) + 64
            self.values = self.doubles(self.capacity)
            self.features = <int*>self.allocate(self.capacity * sizeof(int))
            if start:
                memcpy(self.values, old_values, start * sizeof(double))
                memcpy(self.features, old_features, start * sizeof(int))
            self.release(old_values)
            self.release(old_features)
        for slot in range(self.design.held.size):
            if self.design.held.w[slot]:
                j = self.features[end] = self.design.held.features[slot]
                self.values[end] = self.design.held.w[slot] / self.design.scale[j]
                end += 1
        record.intercept = self.design.intercept(count, self.features + start, self.values + start)
        self.records[self.n_records] = record
        self.n_records += 1
        self.starts[self.n_records] = end
        return count

    cdef tuple export(self):
        """The records, and the coefficients as compressed rows: values, features and starts."""
        cdef Py_ssize_t n_entries = self.starts[self.n_records]
        return (copy(self.records, self.n_records * sizeof(Record), record_type),
                copy(self.values, n_entries * sizeof(double), float64),
                copy(self.features, n_entries * sizeof(int), intc),
                copy(self.starts, (self.n_records + 1) * sizeof(int64_t), int64))


cdef object copy(const void* data, Py_ssize_t n_bytes, dtype):
    return frombuffer(PyByteArray_FromStringAndSize(<const char*>data, n_bytes), dtype)
