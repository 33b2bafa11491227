"""The loss of a network on a batch of rows, and its gradient."""

from libc.string cimport memset

import numpy as np

from regcore._layers cimport BAND, Layer, SparseRow, address, part, weights_of
from regcore._loss cimport Rows
from regcore._team cimport share

# A strip has about this many weights, so that their gradient is still in the cache when it is used.
cdef int STRIP_SIZE = 4800
cdef int STRIP_STEP = 48
# A sparse row is searched for each strip, which should then hold a few of its entries.
cdef double FEWEST_ENTRIES = 16, TALLEST_SPARSE = 8


cdef class Backprop(Network):
    """`loss` is compiled, and `y` has its runs as columns, or is each row's class."""

    def __init__(self, parameters, sizes, activation, X, team, Loss loss, y, weights,
                 int batch_size):
        Network.__init__(self, parameters, sizes, activation, X, team)
        cdef int index
        self.loss, self.weights, self.batch_size = loss, weights, batch_size
        self.targets, self.codes = (y, None) if y.ndim == 2 else (None, y)
        self.make_slots(batch_size, not self.is_sparse)
        self.deltas = <Grid*>self.allocate(self.n_layers * sizeof(Grid))
        for index in range(self.n_layers):
            self.deltas[index] = self.new_grid(batch_size, self.layers[index + 1].input.ld)
        self.loss_work_size = (6 * <size_t>loss.n_outputs + 1) * BAND
        self.loss_work = self.doubles(self.team.size * self.loss_work_size)
        self.band_losses = self.doubles(batch_size // BAND + 1)
        self.cut([None] * self.n_layers)

    def gradient(self):
        """The weighted mean of the loss over all the rows, and its gradient."""
        cdef const int[::1] rows = np.arange(self.n_rows, dtype=np.intc)
        cdef double value = 0, scale = 1 / self.weight_of(self.n_rows, &rows[0])
        cdef int count, first = 0
        out = np.zeros_like(self.arrays[0])
        self.gradient_out = address(out)
        with nogil:
            while first < self.n_rows:
                count = min(self.batch_size, self.n_rows - first)
                value += self.propagate(count, &rows[first], scale)
                self.team.run(gradient_task, <void*>self, self.n_strips, count * self.row_cost)
                first += count
        return value, out

    def evaluate(self):
        """The weighted mean of the loss over all the rows, and the last layer's values."""
        cdef const int[::1] rows = np.arange(self.n_rows, dtype=np.intc)
        cdef int band
        cdef double total = 0
        predictor = self.predict()
        cdef Grid out = Grid(self.predictions, self.loss.n_outputs)
        with nogil:
            for band in range((self.n_rows + BAND - 1) // BAND):
                total += self.score(min(<int>BAND, self.n_rows - band * BAND), &rows[band * BAND],
                                    part(self, out, band * BAND, 0), Grid(NULL, 0), 0)
        return total / self.weight_of(self.n_rows, &rows[0]), predictor

    cdef int cut(self, heights) except -1:
        """Cut each layer into strips of so many rows, or for None of a number that suits it."""
        cdef int index, first, height, n_in
        strips = []
        for index, given in enumerate(heights):
            n_in = self.layers[index].n_in
            height = given or STRIP_STEP * max(
                1, STRIP_SIZE // STRIP_STEP // max(self.layers[index].n_out, 16))
            if given is None and index == 0 and self.is_sparse:
                entries = (self.starts[self.n_rows] + 1.0) / self.n_rows * height / n_in
                height *= <int>min(1 + FEWEST_ENTRIES / entries, TALLEST_SPARSE)
            for first in range(0, n_in + 1, height):
                strips.append(
                    Strip(index, first, min(height, n_in + 1 - first), min(height, n_in - first)))
        self.n_strips, self.strips = len(strips), <Strip*>self.allocate(len(strips) * sizeof(Strip))
        for index, strip in enumerate(strips):
            self.strips[index] = strip
        return 0

    cdef double weight_of(self, int count, const int* rows) noexcept nogil:
        cdef int i
        cdef double total = 0
        if self.weights is None:
            return count
        for i in range(count):
            total += self.weights[rows[i]]
        return total

    cdef double propagate(self, int count, const int* rows, double scale) except? -1 nogil:
        """`scale` times these rows' weighted loss. It sets every layer's inputs and deltas."""
        cdef int band
        cdef double total = 0
        self.team.poll()
        self.count, self.rows, self.scale = count, rows, scale
        self.n_bands = (count + BAND - 1) // BAND
        self.team.run(band_task, <void*>self, self.n_bands, 1.5 * count * self.row_cost)
        for band in range(self.n_bands):
            total += self.band_losses[band]
        return scale * total

    cdef void pass_band(self, int band, int worker) noexcept nogil:
        cdef int i, index, slot = share(self.count, band, self.n_bands)
        cdef int count = share(self.count, band + 1, self.n_bands) - slot
        cdef Layer* layer
        cdef Grid delta
        for i in range(slot, slot + count):
            self.load(i, self.rows[i])
        self.forward(slot, count, NULL)
        self.band_losses[band] = self.score(
            count, self.rows + slot, part(self, self.layers[self.n_layers].input, slot, 0),
            part(self, self.deltas[self.n_layers - 1], slot, 0), worker)
        for index in range(self.n_layers - 1, 0, -1):
            layer, delta = self.layers + index, part(self, self.deltas[index - 1], slot, 0)
            self.multiply(count, layer.n_in, layer.n_out, part(self, self.deltas[index], slot, 0),
                          False, weights_of(self, layer), True, delta, False)
            self.drop(index, slot, count, delta)
            self.kernels.chain(self.activation, <size_t>count * delta.ld,
                               part(self, layer.input, slot, 0).data, 1 - layer.dropout, delta.data)

    cdef double score(self, int count, const int* rows, Grid out, Grid delta,
                      int worker) noexcept nogil:
        """The weighted sum of a band's losses at `out`. It sets `delta`, unless that is NULL."""
        cdef Py_ssize_t i, k, n_outputs = self.loss.n_outputs, size = n_outputs * count
        cdef double* y = self.loss_work + worker * self.loss_work_size
        cdef Rows terms = Rows(count, count, y, y + 2 * size, y + 5 * size, y + 3 * size,
                               y + 4 * size)
        cdef double total = 0
        if self.targets is None:
            memset(y, 0, size * sizeof(double))
            for i in range(count):
                y[self.codes[rows[i]] * count + i] = 1
        else:
            for k in range(self.targets.shape[1]):
                for i in range(count):
                    y[k * count + i] = self.targets[rows[i], k]
        for k in range(n_outputs):
            self.kernels.widen(count, part(self, out, 0, k).data, out.ld,
                               terms.predictor + k * count)
        self.loss.terms(terms)
        for i in range(count if self.weights is not None else 0):
            terms.value[i] *= self.weights[rows[i]]
            for k in range(n_outputs):
                terms.residual[k * count + i] *= self.weights[rows[i]]
        for k in range(n_outputs if delta.data else 0):
            self.kernels.narrow(count, -self.scale, terms.residual + k * count,
                                part(self, delta, 0, k).data, delta.ld)
        for i in range(count):
            total += terms.value[i]
        return total

    cdef void add_gradient(self, Strip strip, char* out, bint is_first) noexcept nogil:
        """Add the batch's gradient in a strip to `out`, or if it `is_first` overwrite that."""
        cdef Layer* layer = self.layers + strip.layer
        cdef Grid delta = self.deltas[strip.layer]
        cdef SparseRow row
        cdef int i, start, stop, end = strip.first + strip.n_weight_rows
        if strip.layer or not self.is_sparse:
            self.multiply(strip.n_rows, layer.n_out, self.count,
                          part(self, layer.input, 0, strip.first), True, delta, False,
                          Grid(out, layer.n_out), not is_first)
            return
        if is_first:
            memset(out, 0, <size_t>strip.n_rows * layer.n_out * self.itemsize)
        for i in range(self.count):
            row = self.sparse_rows[i]
            start = stop = count_below(row.count, row.indices, strip.first)
            while stop < row.count and row.indices[stop] < end:
                stop += 1
            if stop > start:
                self.kernels.sparse(stop - start, row.indices + start,
                                    row.values + start * self.itemsize, strip.first, layer.n_out,
                                    out, part(self, delta, i, 0).data, True)
            if strip.n_rows > strip.n_weight_rows:
                self.kernels.sparse(1, &end, self.one, strip.first, layer.n_out, out,
                                    part(self, delta, i, 0).data, True)


cdef inline int count_below(int n, const int* rising, int bound) noexcept nogil:
    cdef int half, first = 0
    while n > 1:
        half = n // 2
        first += half * (rising[first + half - 1] < bound)
        n -= half
    return first + 1 if n and rising[first] < bound else first


cdef void band_task(void* job, int start, int stop, int worker) noexcept nogil:
    cdef int band
    for band in range(start, stop):
        (<Backprop>job).pass_band(band, worker)


cdef void gradient_task(void* job, int start, int stop, int worker) noexcept nogil:
    cdef int k
    cdef Strip strip
    cdef Layer* layer
    for k in range(start, stop):
        strip = (<Backprop>job).strips[k]
        layer = (<Backprop>job).layers + strip.layer
        (<Backprop>job).add_gradient(strip, (<Backprop>job).gradient_out + (
            layer.start + <size_t>strip.first * layer.n_out) * (<Backprop>job).itemsize, False)
