from libc.stdint cimport uint16_t

from regcore._memory cimport Owner


cdef struct Column:
    const int* rows
    const double* values
    int count


cdef struct Row:
    Py_ssize_t start
    int count
    int capacity


cdef class RowLists(Owner):
    cdef int n_rows, n_columns
    cdef Row* rows
    cdef int* arrivals
    cdef uint16_t* slots
    cdef double* values

    cdef void clear(self) noexcept nogil
    cdef int extend(self, int n_rows, int n_columns, const Column* columns) except -1 nogil
    cdef int make_room(self) except -1 nogil
    cdef void add_products(self, int slot, Column column, const double* weights,
                           double* out) noexcept nogil
