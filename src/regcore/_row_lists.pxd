from libc.stdint cimport uint16_t

from regcore._memory cimport Owner
from regcore._team cimport Team


cdef extern from *:
    void prefetch "__builtin_prefetch"(const void* address) nogil


cdef struct Column:
    const int* rows
    const double* values
    int count


cdef struct Row:
    Py_ssize_t start
    int count
    int capacity


cdef class RowLists(Owner):
    cdef Team team
    cdef int n_rows, n_columns
    cdef double n_entries
    cdef Row* rows
    cdef int* arrivals
    cdef uint16_t* slots
    cdef double* values

    cdef void clear(self) noexcept nogil
    cdef int extend(self, const Column* columns, int n_columns) except -1 nogil
    cdef int make_room(self) except -1 nogil
    cdef int gram(self, const Column* columns, int n_columns, int first, const double* weights,
                  double* out, int ld, double cost) except -1 nogil


cdef inline int entries_above(Column column, int row) noexcept nogil:
    cdef int middle, first = 0, last = column.count
    while first < last:
        middle = first + (last - first) // 2
        if column.rows[middle] < row:
            first = middle + 1
        else:
            last = middle
    return first


cdef inline Column between(Column column, int first_row, int stop_row) noexcept nogil:
    cdef int skipped = entries_above(column, first_row)
    return Column(column.rows + skipped, column.values + skipped,
                  entries_above(column, stop_row) - skipped)
