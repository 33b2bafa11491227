"""The held columns of a sparse matrix, by rows, so that a Gram costs only its nonzero products."""

cimport cython
from libc.string cimport memcpy, memset

from regcore._cost cimport gather_cost
from regcore._team cimport share


cdef enum:
    # Entries arrive by bands of rows whose ends stay in cache, unless that would cut the columns
    # into pieces too short to be worth finding.
    BAND_ROWS = 2048
    SHORTEST_PIECE = 64
    # One pass over the rows fills as much of the Gram as stays in the level 2 cache.
    GROUP_ENTRIES = 1 << 16
    AHEAD = 6


cdef struct Job:
    void* lists
    const Column* columns
    int first
    int stop
    int n_parts
    const double* weights
    double* out
    size_t ld


@cython.final
cdef class RowLists(Owner):
    """For each row, its entries in the order of their slots, with room for more."""

    def __init__(self, int n_rows, Team team):
        self.n_rows, self.team = n_rows, team

    cdef void clear(self) noexcept nogil:
        cdef int i
        for i in range(self.n_rows if self.n_columns else 0):
            self.rows[i].count = 0
        self.n_columns, self.n_entries = 0, 0

    cdef int extend(self, const Column* columns, int n_columns) except -1 nogil:
        """Append those of the columns that are not here yet."""
        cdef int i, n = self.n_rows
        if not self.rows:
            self.rows = <Row*>memset(self.allocate(n * sizeof(Row)), 0, n * sizeof(Row))
            self.arrivals = self.ints(n)
        cdef double n_new = count_entries(columns, self.n_columns, n_columns)
        self.n_entries += n_new
        cdef int n_bands = <int>max(1, min(n / BAND_ROWS,
                                           n_new / (n_columns - self.n_columns) / SHORTEST_PIECE))
        cdef Job job = Job(<void*>self, columns, self.n_columns, n_columns, n_bands, NULL, NULL, 0)
        memset(self.arrivals, 0, n * sizeof(int))
        self.team.run(count_task, &job, job.n_parts, gather_cost(n_new))
        for i in range(n):
            if self.rows[i].count + self.arrivals[i] > self.rows[i].capacity:
                self.make_room()
                break
        self.team.run(append_task, &job, job.n_parts, gather_cost(6 * n_new))
        self.n_columns = n_columns
        return 0

    cdef int make_room(self) except -1 nogil:
        """Grow every row, so that none overflows again before the whole has about doubled."""
        cdef int i, spare = 8 + <int>(self.n_entries / self.n_rows / 2)
        cdef Py_ssize_t total = 0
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

    cdef int gram(self, const Column* columns, int n_columns, int first, const double* weights,
                  double* out, int ld, double cost) except -1 nogil:
        """out[s * ld + t] = the weighted product of columns s >= first and t <= s."""
        cdef int i
        cdef bint are_all_new = first >= self.n_columns
        if n_columns > self.n_columns:
            self.extend(columns, n_columns)
        for i in range(self.n_rows):
            self.arrivals[i] = (weights[i] != 0) * (
                self.arrivals[i] if are_all_new else self.rows[i].count)
        cdef int count = n_columns - first, threads = self.team.parts(cost)
        cdef int n_groups = <int>(count * (first + n_columns) / 2.0 / GROUP_ENTRIES / threads + 1)
        cdef Job job = Job(<void*>self, columns, first, n_columns, min(count, n_groups * threads),
                           weights, out, ld)
        return self.team.run(products_task, &job, job.n_parts, cost)


cdef double count_entries(const Column* columns, int first, int stop) noexcept nogil:
    cdef int slot
    cdef double total = 0
    for slot in range(first, stop):
        total += columns[slot].count
    return total


cdef inline Column piece(Job* job, int slot, int band, int stop_band) noexcept nogil:
    cdef int n = (<RowLists>job.lists).n_rows
    return between(job.columns[slot], share(n, band, job.n_parts), share(n, stop_band, job.n_parts))


cdef void count_task(void* context, int start, int stop, int worker) noexcept nogil:
    cdef Job* job = <Job*>context
    cdef int* arrivals = (<RowLists>job.lists).arrivals
    cdef int slot, k
    cdef Column column
    for slot in range(job.first, job.stop):
        column = piece(job, slot, start, stop)
        for k in range(column.count):
            arrivals[column.rows[k]] += 1


cdef void append_task(void* context, int start, int stop, int worker) noexcept nogil:
    cdef Job* job = <Job*>context
    cdef uint16_t* slots = (<RowLists>job.lists).slots
    cdef double* values = (<RowLists>job.lists).values
    cdef int band, slot, k
    cdef Column column
    cdef Row* row
    for band in range(start, stop):
        for slot in range(job.first, job.stop):
            column = piece(job, slot, band, band + 1)
            for k in range(column.count):
                row = (<RowLists>job.lists).rows + column.rows[k]
                slots[row.start + row.count], values[row.start + row.count] = slot, column.values[k]
                row.count += 1


cdef void products_task(void* context, int start, int stop, int worker) noexcept nogil:
    cdef Job* job = <Job*>context
    cdef int group, count = job.stop - job.first
    for group in range(start, stop):
        add_products(<RowLists>job.lists, job, job.first + share(count, group, job.n_parts),
                     job.first + share(count, group + 1, job.n_parts), worker)


cdef void add_products(RowLists lists, Job* job, int first, int stop, int worker) noexcept nogil:
    """Fill the Gram's rows `first` to `stop`, in one pass over the rows that have new entries."""
    cdef int i, slot
    cdef Py_ssize_t k, end, ahead
    cdef const uint16_t* slots
    cdef const double* values
    cdef double* upper
    cdef double* lower
    cdef double x, y
    for slot in range(first, stop):
        memset(job.out + slot * job.ld, 0, (slot + 1) * sizeof(double))
    for i in range(lists.n_rows):
        if i % 256 == 0 and lists.team.cancelled(worker):
            return
        if i + AHEAD < lists.n_rows and lists.arrivals[i + AHEAD]:
            ahead = lists.rows[i + AHEAD].start
            for k in range(0, lists.rows[i + AHEAD].count + 7, 8):
                prefetch(lists.values + ahead + k)
                prefetch(lists.slots + ahead + k)
        if not lists.arrivals[i]:
            continue
        slots, values = lists.slots + lists.rows[i].start, lists.values + lists.rows[i].start
        end = lists.rows[i].count
        while end and slots[end - 1] >= stop:
            end -= 1
        # Two new entries at a time share the reading of those before them.
        while end > 1 and slots[end - 2] >= first:
            upper, lower = job.out + slots[end - 2] * job.ld, job.out + slots[end - 1] * job.ld
            x, y = job.weights[i] * values[end - 2], job.weights[i] * values[end - 1]
            for k in range(end - 1):
                upper[slots[k]] += x * values[k]
                lower[slots[k]] += y * values[k]
            lower[slots[end - 1]] += y * values[end - 1]
            end -= 2
        if end and slots[end - 1] >= first:
            lower, y = job.out + slots[end - 1] * job.ld, job.weights[i] * values[end - 1]
            for k in range(end):
                lower[slots[k]] += y * values[k]
