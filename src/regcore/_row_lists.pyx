"""The held columns of a sparse matrix, by rows, so that a Gram costs only its nonzero products."""

cimport cython
from libc.string cimport memcpy, memset


cdef extern from *:
    void prefetch "__builtin_prefetch"(const void* address) nogil


@cython.final
cdef class RowLists(Owner):
    """For each row, its entries in the order of their slots, with room for more."""

    cdef void clear(self) noexcept nogil:
        cdef int i
        self.n_columns = 0
        for i in range(self.n_rows):
            self.rows[i].count = 0

    cdef int extend(self, int n_rows, int n_columns, const Column* columns) except -1 nogil:
        """Append those of the columns that are not here yet."""
        cdef int slot, k, i
        cdef bint overflow = False
        cdef Py_ssize_t end
        if not self.rows:
            self.rows = <Row*>memset(self.allocate(n_rows * sizeof(Row)), 0, n_rows * sizeof(Row))
            self.arrivals, self.n_rows = self.ints(n_rows), n_rows
        memset(self.arrivals, 0, n_rows * sizeof(int))
        for slot in range(self.n_columns, n_columns):
            for k in range(columns[slot].count):
                i = columns[slot].rows[k]
                self.arrivals[i] += 1
                overflow |= self.rows[i].count + self.arrivals[i] > self.rows[i].capacity
        if overflow:
            self.make_room()
        for slot in range(self.n_columns, n_columns):
            for k in range(columns[slot].count):
                i = columns[slot].rows[k]
                end = self.rows[i].start + self.rows[i].count
                self.slots[end], self.values[end] = slot, columns[slot].values[k]
                self.rows[i].count += 1
        self.n_columns = n_columns
        return 0

    cdef int make_room(self) except -1 nogil:
        """Grow every row, so that none overflows again before the whole has about doubled."""
        cdef int i
        cdef Py_ssize_t total = 0
        for i in range(self.n_rows):
            total += self.rows[i].count + self.arrivals[i]
        cdef int spare = 8 + total // self.n_rows // 2
        total = 0
        for i in range(self.n_rows):
            self.rows[i].capacity = 2 * (self.rows[i].count + self.arrivals[i]) + spare
            total += self.rows[i].capacity
        cdef uint16_t* slots = <uint16_t*>self.allocate(total * sizeof(uint16_t))
        cdef double* values = self.doubles(total)
        cdef Row* row
        total = 0
        for i in range(self.n_rows):
            row = self.rows + i
            if row.count:
                memcpy(slots + total, self.slots + row.start, row.count * sizeof(uint16_t))
                memcpy(values + total, self.values + row.start, row.count * sizeof(double))
            row.start = total
            total += row.capacity
        self.release(self.slots)
        self.release(self.values)
        self.slots, self.values = slots, values
        return 0

    cdef void add_products(self, int slot, Column column, const double* weights,
                           double* out) noexcept nogil:
        """out[t] += the weighted product of columns t and `slot`, for t <= slot."""
        cdef int k
        cdef Py_ssize_t entry
        cdef double x
        cdef const uint16_t* slots = self.slots
        cdef const double* values = self.values
        for k in range(column.count):
            if k + 8 < column.count:
                prefetch(self.rows + column.rows[k + 8])
                entry = self.rows[column.rows[k + 3]].start
                prefetch(slots + entry)
                prefetch(values + entry)
                prefetch(values + entry + 8)
            entry = self.rows[column.rows[k]].start
            x = column.values[k] * weights[column.rows[k]]
            # The row holds `slot` itself, which ends the loop.
            while slots[entry] != slot:
                out[slots[entry]] += x * values[entry]
                entry += 1
            out[slot] += x * values[entry]
