"""The Gram of sparse columns that overlap a good deal, as sparse times dense products.

A panel of columns is spread out densely, a band of rows at a time, and each sparser column then
meets the whole panel with a few vector operations an entry.
"""

cimport cython
from libc.stdlib cimport qsort
from libc.string cimport memset

from regcore._cost cimport gather_cost, stream_cost
from regcore._isa cimport PANEL_WIDTH, simd
from regcore._memory cimport reserve
from regcore._row_lists cimport prefetch

cdef enum:
    # A band of a panel takes a quarter of the level 2 cache.
    BAND_ROWS = 1024


cdef struct Ranked:
    int count
    int slot


cdef struct Job:
    void* team
    const Column* columns
    const Ranked* ranking
    int n_rows
    int n_columns
    int first
    const double* weights
    double* out
    size_t ld
    double* work
    size_t work_size


@cython.final
cdef class PanelGram(Owner):
    def __init__(self, int n_rows, Team team):
        self.n_rows, self.team = n_rows, team

    cdef double cost(self, int n_columns, int first, double entries,
                     double new_entries) noexcept nogil:
        cdef double n_new = n_columns - first, n_bands = self.n_rows // BAND_ROWS + 1
        cdef double n_panels = (first + n_new / 3) / PANEL_WIDTH + 1
        return (stream_cost(PANEL_WIDTH / 3.0) * new_entries * n_panels
                + stream_cost(<double>self.n_rows * n_columns / 2)
                + gather_cost(3 * entries + 24 * n_bands * (n_new * n_panels + n_columns)))

    cdef int gram(self, const Column* columns, int n_columns, int first, const double* weights,
                  double* out, int ld, double cost) except -1 nogil:
        """out[s * ld + t] = the weighted product of columns s >= first and t <= s."""
        cdef Ranked* ranking = <Ranked*>reserve(self, &self.ranking, n_columns)
        cdef int slot
        for slot in range(n_columns):
            ranking[slot] = Ranked(columns[slot].count, slot)
        qsort(ranking + first, n_columns - first, sizeof(Ranked), longer_first)
        # For each worker: a band, and for each column its sums and its unread entries.
        cdef size_t size = (BAND_ROWS + n_columns - first) * PANEL_WIDTH + 8 * (
            (n_columns - first) * sizeof(Column) // 64 + 1)
        cdef double* work = reserve(self, &self.work, size * self.team.size)
        cdef Job job = Job(<void*>self.team, columns, ranking, self.n_rows, n_columns, first,
                           weights, out, ld, work, size)
        return self.team.run(panel_task, &job, (n_columns - 1) // PANEL_WIDTH + 1, cost)


cdef int longer_first(const void* left, const void* right) noexcept nogil:
    cdef Ranked a = (<const Ranked*>left)[0], b = (<const Ranked*>right)[0]
    return a.slot - b.slot if a.count == b.count else b.count - a.count


cdef void panel_task(void* context, int start, int stop, int worker) noexcept nogil:
    cdef int panel
    for panel in range(start, stop):
        multiply_panel(<Job*>context, panel * PANEL_WIDTH, worker)


cdef inline Column skip(Column column, int count) noexcept nogil:
    return Column(column.rows + count, column.values + count, column.count - count)


cdef inline void fetch(Column column) noexcept nogil:
    cdef int k
    for k in range(0, 32, 16):
        prefetch(column.rows + k)
        prefetch(column.values + k)
        prefetch(column.values + k + 8)


cdef inline Column spread(Column column, const double* weights, int start, int stop,
                          double* out) noexcept nogil:
    """Write a column's weighted entries above row `stop` into a band, and return the rest."""
    cdef int k = 0
    while k < column.count and column.rows[k] < stop:
        out[(column.rows[k] - start) * PANEL_WIDTH] = column.values[k] * weights[column.rows[k]]
        k += 1
    return skip(column, k)


cdef void multiply_panel(Job* job, int start, int worker) noexcept nogil:
    """The products of the panel that begins at this rank with the new columns from there on."""
    cdef int width = min(PANEL_WIDTH, job.n_columns - start), first = max(start, job.first)
    cdef int count = job.n_columns - first, row = 0, stop, c, k, s, t
    cdef double* band = job.work + worker * job.work_size
    cdef double* sums = band + BAND_ROWS * PANEL_WIDTH
    cdef Column* unread = <Column*>(sums + count * PANEL_WIDTH)
    cdef Column panel[PANEL_WIDTH]
    memset(sums, 0, count * PANEL_WIDTH * sizeof(double))
    for c in range(width):
        panel[c] = job.columns[job.ranking[start + c].slot]
    for k in range(count):
        unread[k] = job.columns[job.ranking[first + k].slot]
    while row < job.n_rows and not (<Team>job.team).cancelled(worker):
        stop = row + min(BAND_ROWS, job.n_rows - row)
        memset(band, 0, (stop - row) * PANEL_WIDTH * sizeof(double))
        for c in range(width):
            fetch(panel[(c + 2) % width])
            panel[c] = spread(panel[c], job.weights, row, stop, band + c)
        for k in range(count):
            if k + 3 < count:
                fetch(unread[k + 3])
            unread[k] = skip(unread[k], simd.sparse_times_band(
                unread[k].count, unread[k].rows, unread[k].values, row, stop, band,
                sums + k * PANEL_WIDTH))
        row = stop
    for k in range(count):
        for c in range(width):
            s, t = job.ranking[first + k].slot, job.ranking[start + c].slot
            job.out[max(s, t) * job.ld + min(s, t)] = sums[k * PANEL_WIDTH + c]
