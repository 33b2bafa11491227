"""A sparse matrix in compressed columns, centred and scaled implicitly."""

cimport cython
from libc.float cimport DBL_EPSILON
from libc.math cimport fabs
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

import numpy as np

from regcore._cost cimport gather_cost, stream_cost
from regcore._isa cimport Block, Enclosure, simd
from regcore._local cimport LocalDesign, View, add_weighted, view_dot
from regcore._memory cimport reserve
from regcore._panels cimport PanelGram
from regcore._row_lists cimport Column, RowLists, between, prefetch
from regcore._table cimport Table

# Implicit centring magnifies rounding by mean^2 / variance. Past the first ratio a column is stored
# again in full, with its mean taken off, if it is nearly full anyway. Only very uneven weights give
# such a ratio to a short column, which stays short up to the second.
cdef double HARMLESS_RATIO = 16
cdef double TOLERABLE_RATIO = 1e5

cdef enum:
    # Sums go by runs, since the rounding of many equal terms adds up rather than cancels.
    RUN = 256

# Beside its entries, visiting a column costs as much as this many.
cdef double COLUMN_OVERHEAD = 16


cdef struct Sums:
    double cross
    double sum
    double squares
    double magnitude
    double mass


cdef struct Job:
    void* design
    const double* vector
    double vector_sum
    double* out
    double* squares
    const int* features
    int first
    int n_parts
    Enclosure box
    Sums* sums


@cython.final
cdef class SparseDesign(LocalDesign):
    """Columns must have float64 values, and int32 rows in increasing order.

    z_j = gain_j * (stored column - lag_j): `lag` is the part of the centre still to be taken off.
    """

    cdef object arrays
    cdef Column* columns
    cdef Column* held_columns
    cdef Py_ssize_t* entries_before
    cdef double* lag
    cdef int* counted_rows
    cdef RowLists row_lists
    cdef PanelGram panels
    cdef Table table
    cdef int n_grams_to_come
    # In a series of moves, the true residual is residual + pending * weights.
    cdef double pending

    def __init__(self, int n_rows, const double[::1] values, const int[::1] rows,
                 const int64_t[::1] starts, y, weights, team, bint fit_intercept,
                 bint standardize):
        cdef int j, p = starts.shape[0] - 1
        LocalDesign.__init__(self, n_rows, p, team, fit_intercept, standardize)
        self.start(y, weights)
        self.arrays = values, rows
        self.row_lists, self.panels = RowLists(n_rows, team), PanelGram(n_rows, team)
        self.table = Table()
        self.columns = <Column*>self.allocate(p * sizeof(Column))
        self.held_columns = <Column*>self.allocate(p * sizeof(Column))
        self.entries_before = <Py_ssize_t*>self.allocate((p + <size_t>1) * sizeof(Py_ssize_t))
        self.entries_before[0] = 0
        self.lag, self.mass = self.doubles(p), self.doubles(p)
        cdef const int* first_row = &rows[0] if starts[p] else NULL
        cdef const double* first_value = &values[0] if starts[p] else NULL
        for j in range(p):
            self.columns[j] = Column(first_row + starts[j], first_value + starts[j],
                                     starts[j + 1] - starts[j])
        self.describe_columns(starts[p])

    def stored(self, const int[::1] features):
        """These columns, compressed, and the lag of each: x - centre = column - lag."""
        cdef Py_ssize_t k, count = features.shape[0]
        cdef int64_t[::1] starts = np.zeros(count + 1, np.int64)
        cdef Column column
        for k in range(count):
            starts[k + 1] = starts[k] + self.columns[features[k]].count
        cdef double[::1] values = np.empty(starts[count])
        cdef int[::1] rows = np.empty(starts[count], np.intc)
        with nogil:
            for k in range(count):
                column = self.columns[features[k]]
                if column.count:
                    memcpy(&values[starts[k]], column.values, column.count * sizeof(double))
                    memcpy(&rows[starts[k]], column.rows, column.count * sizeof(int))
        lags = np.asarray(<double[:self.n_features]>self.lag)[features]
        return (values.base, rows.base, starts.base), lags

    cdef int describe_columns(self, double n_entries) except -1:
        cdef int j
        cdef Job job
        job.design, job.sums = <void*>self, <Sums*>self.allocate(self.n_features * sizeof(Sums))
        with nogil:
            self.team.run(sums_task, &job, self.n_features, gather_cost(2 * n_entries))
        cdef Sums sums
        cdef Column shifted
        cdef double shift, variance, magnification = 1
        cdef double residual_sum = simd.sum(self.n_rows, self.residual)
        cdef int longest = 0, n_counted = 0
        for j in range(self.n_rows):
            n_counted += self.weights[j] > 0
        for j in range(self.n_features):
            sums, shift = job.sums[j], 0
            variance = sums.squares - sums.sum * sums.sum
            longest = max(longest, self.columns[j].count)
            if sums.sum * sums.sum > variance * (
                HARMLESS_RATIO if 4.0 * self.columns[j].count > n_counted else TOLERABLE_RATIO
            ):
                self.team.poll()
                shift = sums.sum
                shifted = self.subtract(self.columns[j], shift, n_counted)
                sums = self.sums(shifted)
                if self.centred:
                    self.columns[j] = shifted
                else:
                    self.release(shifted.values)
            elif variance > 0 and self.centred:
                magnification = max(magnification, sums.squares / variance / HARMLESS_RATIO)
            self.describe(j, shift, sums.sum, sums.squares, sums.magnitude)
            self.lag[j] = sums.sum if self.centred else 0
            # The lag adds nothing, since a centred residual sums to zero.
            self.mass[j] = self.gain[j] * (sums if self.centred else job.sums[j]).mass
            self.first_gradient[j] = self.gain[j] * (
                sums.cross + (-sums.sum if self.centred else shift) * residual_sum)
        self.rounding = magnification * (
            4 * self.rounding + DBL_EPSILON * (min(longest, 4 * RUN) + longest / 1024.0) / 8)
        self.release(job.sums)
        return 0

    cdef Column subtract(self, Column column, double shift, int n_counted) except *:
        """The column minus `shift`, on every row of nonzero weight."""
        cdef int i, k = 0
        if not self.counted_rows:
            self.counted_rows = self.ints(n_counted)
            for i in range(self.n_rows):
                if self.weights[i] > 0:
                    self.counted_rows[k] = i
                    k += 1
        cdef double* values = self.doubles(n_counted)
        k = 0
        for i in range(n_counted):
            while k < column.count and column.rows[k] < self.counted_rows[i]:
                k += 1
            values[i] = -shift
            if k < column.count and column.rows[k] == self.counted_rows[i]:
                values[i] += column.values[k]
        return Column(self.counted_rows, values, n_counted)

    cdef inline Sums sums(self, Column column) noexcept nogil:
        cdef Sums out = Sums(0, 0, 0, 0, 0)
        cdef int k, stop = 0
        cdef double x, weighted, run_sum, run_squares
        while stop < column.count:
            run_sum = run_squares = 0
            stop += RUN
            for k in range(stop - RUN, min(stop, column.count)):
                x = column.values[k]
                weighted = x * self.weights[0 if self.uniform else column.rows[k]]
                run_sum += weighted
                run_squares += weighted * x
                out.cross += x * self.residual[column.rows[k]]
                out.magnitude += fabs(weighted)
                out.mass += fabs(x)
            out.sum += run_sum
            out.squares += run_squares
        return out

    cdef inline double product(self, int j, const double* vector, double vector_sum) noexcept nogil:
        return self.gain[j] * (dot(self.columns[j], vector) - self.lag[j] * vector_sum)

    cdef int estimate(self, int level, int count, const int* features,
                      Enclosure box) except -1 nogil:
        cdef int k
        cdef double entries = COLUMN_OVERHEAD * count
        for k in range(count):
            entries += self.columns[features[k]].count
        cdef Job job
        job.design, job.features, job.box = <void*>self, features, box
        job.vector_sum = simd.sum(self.n_rows, self.residual)
        return self.team.run(estimate_task, &job, count, gather_cost(entries))

    cdef int scan_each(self, int count, const double* vectors, int n_listed, const int* features,
                       double* out) except -1 nogil:
        cdef size_t k
        cdef Enclosure box
        box.radius = reserve(self, &self.scratch, self.n_features)
        for k in range(count):
            memcpy(self.residual, vectors + k * self.n_rows, self.n_rows * sizeof(double))
            box.centre = out + k * self.n_features
            self.estimate(0, n_listed, features, box)
        return 0

    # ---- The held columns

    cdef int hold(self, int first) except -1 nogil:
        cdef int slot
        for slot in range(first, self.held.size):
            self.held_columns[slot] = self.columns[self.held.features[slot]]
            self.entries_before[slot + 1] = (
                self.entries_before[slot] + self.held_columns[slot].count)
        return 0

    cdef int keep(self, int count, const int* slots) except -1 nogil:
        self.row_lists.clear()
        return self.hold(0)

    cdef double cost_from(self, int first) noexcept nogil:
        return gather_cost(self.entries_before[self.held.size] - self.entries_before[first]
                           + COLUMN_OVERHEAD * (self.held.size - first))

    cdef double pass_cost(self) noexcept nogil:
        return self.cost_from(0)

    cdef int split(self, int first, int part, int n_parts) noexcept nogil:
        cdef int middle, last = self.held.size
        cdef double before = self.entries_before[first]
        cdef double wanted = before + (self.entries_before[last] - before) * part / n_parts
        if part == n_parts:
            return last
        while first < last:
            middle = first + (last - first) // 2
            if self.entries_before[middle] < wanted:
                first = middle + 1
            else:
                last = middle
        return first

    cdef double column_gradient(self, int slot) noexcept nogil:
        return self.product(self.held.features[slot], self.residual, -self.pending)

    cdef void column_move(self, int slot, double step) noexcept nogil:
        cdef int j = self.held.features[slot]
        self.pending += step * self.lag_of(slot)
        if self.uniform:
            scatter(self.columns[j], -step * self.gain[j] * self.weights[0], self.residual)
        else:
            add_weighted(self.view(slot), -step, self.weights, NULL, self.residual)

    cdef View view(self, int slot) noexcept nogil:
        cdef Column column = self.held_columns[slot]
        return View(column.rows, column.values, column.count, self.gain[self.held.features[slot]])

    cdef double lag_of(self, int slot) noexcept nogil:
        return self.gain[self.held.features[slot]] * self.lag[self.held.features[slot]]

    cdef int weighted_sums(self, const double* weights, int first, double* sums,
                           double* squares) except -1 nogil:
        cdef Job job
        job.design, job.vector, job.out, job.squares = <void*>self, weights, sums, squares
        job.first, job.n_parts = first, self.held.size - first
        return self.team.run(weigh_task, &job, job.n_parts, self.cost_from(first))

    cdef void weigh_parts(self, Job* job, int start, int stop) noexcept nogil:
        cdef int k, slot
        cdef double weighted, total, squares
        cdef View column
        for slot in range(self.split(job.first, start, job.n_parts),
                          self.split(job.first, stop, job.n_parts)):
            column, total, squares = self.view(slot), 0, 0
            for k in range(column.count):
                weighted = column.values[k] * job.vector[column.rows[k]]
                total += weighted
                squares += weighted * column.values[k]
            job.out[slot], job.squares[slot] = column.gain * total, column.gain ** 2 * squares

    cdef void end_moves(self) noexcept nogil:
        simd.axpy(self.n_rows, self.pending, self.weights, self.residual)
        self.pending = 0

    cdef int multiply(self, const double* w, double* out) except -1 nogil:
        cdef int part
        cdef Job job
        job.design, job.vector, job.out = <void*>self, w, out
        job.n_parts = self.team.parts(self.pass_cost() - stream_cost(4.0 * self.n_rows))
        cdef double* parts = reserve(self, &self.partials, (job.n_parts - 1) * <size_t>self.n_rows)
        self.team.run(multiply_task, &job, job.n_parts, self.pass_cost())
        for part in range(job.n_parts - 1):
            simd.axpy(self.n_rows, 1, parts + part * <size_t>self.n_rows, out)
        return 0

    cdef void multiply_part(self, Job* job, int part, int worker) noexcept nogil:
        cdef size_t n = self.n_rows
        cdef double* out = self.partials.data + (part - 1) * n if part else job.out
        cdef int i, j, slot, start = self.split(0, part, job.n_parts)
        cdef int stop = self.split(0, part + 1, job.n_parts)
        cdef double constant = 0, step
        memset(out, 0, n * sizeof(double))
        for slot in range(start, stop):
            if slot % 64 == 0 and self.team.cancelled(worker):
                return
            if job.vector[slot]:
                j = self.held.features[slot]
                step = job.vector[slot] * self.gain[j]
                constant -= step * self.lag[j]
                scatter(self.held_columns[slot], step, out)
        for i in range(self.n_rows):
            out[i] += constant

    cdef int correlate(self, const double* vector, int first, double* out) except -1 nogil:
        cdef Job job
        job.design, job.vector, job.out, job.first = <void*>self, vector, out, first
        job.vector_sum = simd.sum(self.n_rows, vector)
        job.n_parts = self.held.size - first
        return self.team.run(correlate_task, &job, job.n_parts, self.cost_from(first))

    cdef void correlate_parts(self, Job* job, int start, int stop) noexcept nogil:
        cdef int slot
        for slot in range(self.split(job.first, start, job.n_parts),
                          self.split(job.first, stop, job.n_parts)):
            job.out[slot] = self.product(self.held.features[slot], job.vector, job.vector_sum)

    cdef int multiply_each(self, int count, const double* w, double* out) except -1 nogil:
        if count == 1:
            return self.multiply(w, out)
        return self.table.multiply(self, count, w, out)

    cdef int correlate_each(self, int count, const double* vectors, double* out) except -1 nogil:
        if count == 1:
            return self.correlate(vectors, 0, out)
        return self.table.correlate(self, count, vectors, out)

    cdef void fill(self, Block block, const double* root, double* out) noexcept nogil:
        cdef int i, j, k, entry
        cdef Column column
        for k in range(block.n_columns):
            j = block.features[k]
            column = between(self.columns[j], block.row, block.row + block.n_rows)
            for i in range(block.n_rows):
                out[i] = -self.lag[j] * self.gain[j]
            for entry in range(column.count):
                out[column.rows[entry] - block.row] = (
                    (column.values[entry] - self.lag[j]) * self.gain[j])
            for i in range(block.n_rows if root else 0):
                out[i] *= root[block.row + i]
            out += block.n_rows

    # ---- The Gram: by row lists if the held columns seldom overlap, else by panels

    cdef int expect_scans(self, int count) except -1 nogil:
        self.n_grams_to_come = count
        return 0

    cdef double lists_cost(self, int first) noexcept nogil:
        cdef double old = self.entries_before[first], entries = self.entries_before[self.held.size]
        cdef double products = (entries * entries - old * old) / (2.0 * self.n_rows)
        cdef double listed = self.entries_before[self.row_lists.n_columns]
        return gather_cost(2 * products + 6 * (entries - old) + 24 * (entries - max(old, listed))
                           + 24 * max(old - listed, 0) / (1 + self.n_grams_to_come))

    cdef double panels_cost(self, int first) noexcept nogil:
        cdef double entries = self.entries_before[self.held.size]
        return self.panels.cost(self.held.size, first, entries,
                                entries - self.entries_before[first])

    cdef double gram_cost(self, int first) noexcept nogil:
        cdef double size = self.held.size
        if first == size:
            return 0
        return (min(self.lists_cost(first), self.panels_cost(first))
                + gather_cost(2 * size * (size - first)))

    cdef int weighted_gram(self, const double* weights, const double* root, int first, double* out,
                           int ld) except -1 nogil:
        cdef double cost = self.gram_cost(first), gain
        cdef int s, t, size = self.held.size
        if self.lists_cost(first) < self.panels_cost(first):
            self.row_lists.gram(self.held_columns, size, first, weights, out, ld, cost)
        else:
            self.panels.gram(self.held_columns, size, first, weights, out, ld, cost)
        cdef double* gains = reserve(self, &self.partials, size)
        for s in range(size):
            gains[s] = self.gain[self.held.features[s]]
        for s in range(first, size):
            gain = gains[s]
            for t in range(s + 1):
                out[<size_t>s * ld + t] *= gain * gains[t]
        return 0

    cdef int gram(self, int first, double* out, int ld) except -1 nogil:
        cdef int s, size = self.held.size
        self.weighted_gram(self.weights, self.root, first, out, ld)
        cdef double* lags = reserve(self, &self.partials, size)
        for s in range(size):
            lags[s] = self.lag_of(s)
        for s in range(first, size):
            simd.axpy(s, -lags[s], lags, out + <size_t>s * ld)
            out[<size_t>s * ld + s] = self.norm[self.held.features[s]] ** 2
        return 0


cdef inline double dot(Column column, const double* vector) noexcept nogil:
    return view_dot(View(column.rows, column.values, column.count, 1), vector)


cdef inline void scatter(Column column, double scale, double* out) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(column.count):
        out[column.rows[k]] += scale * column.values[k]


cdef void sums_task(void* context, int start, int stop, int worker) noexcept nogil:
    cdef Job* job = <Job*>context
    cdef int j
    for j in range(start, stop):
        job.sums[j] = (<SparseDesign>job.design).sums((<SparseDesign>job.design).columns[j])


cdef void estimate_task(void* context, int start, int stop, int worker) noexcept nogil:
    cdef Job* job = <Job*>context
    cdef const Column* columns = (<SparseDesign>job.design).columns
    cdef int j, k
    for k in range(start, stop):
        # The list skips through short columns, which the hardware cannot foresee.
        if k + 8 < stop:
            j = job.features[k + 8]
            prefetch(columns[j].rows)
            prefetch(columns[j].rows + 16)
            prefetch(columns[j].values)
            prefetch(columns[j].values + 8)
            prefetch(columns[j].values + 16)
        j = job.features[k]
        job.box.centre[j] = (<SparseDesign>job.design).product(
            j, (<SparseDesign>job.design).residual, job.vector_sum)
        job.box.radius[j] = 0


cdef void multiply_task(void* job, int start, int stop, int worker) noexcept nogil:
    cdef int part
    for part in range(start, stop):
        (<SparseDesign>(<Job*>job).design).multiply_part(<Job*>job, part, worker)


cdef void correlate_task(void* job, int start, int stop, int worker) noexcept nogil:
    (<SparseDesign>(<Job*>job).design).correlate_parts(<Job*>job, start, stop)


cdef void weigh_task(void* job, int start, int stop, int worker) noexcept nogil:
    (<SparseDesign>(<Job*>job).design).weigh_parts(<Job*>job, start, stop)
