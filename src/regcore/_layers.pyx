"""The forward pass of a network, in float32 or float64.

A band of rows goes through all the layers on one thread, so that it stays in that core's cache.
Bands depend only on the shapes, and so no result depends on the number of threads.
"""

from libc.string cimport memcpy, memset
from scipy.linalg.cython_blas cimport dgemm, sgemm

import numpy as np

from regcore._isa cimport simd
from regcore._memory cimport padded

ACTIVATIONS = ("identity", "logistic", "tanh", "relu")

# OpenBLAS multiplies in place up to this many terms. Beyond, it first repacks both matrices, which
# for a band costs as much as the arithmetic.
cdef double MOST_UNPACKED = 1e6
cdef int WIDEST_PANEL = 128


cdef class Network(Owner):
    """Layers of these `sizes` on the rows of X, a C-ordered array or canonical CSR matrix.

    `parameters` has X's type. It holds each layer's row-major weights, and then its biases.
    """

    def __init__(self, parameters, sizes, str activation, X, Team team):
        cdef int index
        cdef double one = 1
        self.team, self.itemsize, self.n_rows = team, parameters.itemsize, X.shape[0]
        self.kernels = <const LayerKernels*>simd.layers[self.itemsize == sizeof(float)]
        self.activation = <Activation><int>ACTIVATIONS.index(activation)
        self.n_layers, self.is_sparse = len(sizes) - 1, not isinstance(X, np.ndarray)
        self.layers = <Layer*>self.allocate(len(sizes) * sizeof(Layer))
        for index, n_out in enumerate([*sizes[1:], 0]):
            self.layers[index] = Layer(sizes[index], n_out, self.n_parameters, 0, Grid(NULL, 0))
            self.n_parameters += (sizes[index] + 1) * n_out
        self.arrays, self.parameters, n_terms = [parameters, X], address(parameters), 0
        if self.is_sparse:
            indices = np.require(X.indices, np.intc, ["C", "A"])
            starts = X.indptr.astype(np.longlong)
            self.arrays += indices, starts
            self.indices, self.starts = <int*>address(indices), <long long*>address(starts)
            n_terms = (4 * X.nnz / self.n_rows - sizes[0]) * sizes[1]
        self.values = address(X.data if self.is_sparse else X)
        self.row_cost = (self.n_parameters + n_terms) * self.itemsize / 320.0 + sum(sizes[1:])
        self.one = <char*>self.doubles(1)
        self.kernels.narrow(1, 1, &one, self.one, 1)

    def predict(self):
        """The last layer's values before any link. Unless `is_finite`, X or a weight may not be."""
        cdef int n_bands = (self.n_rows + BAND - 1) // BAND
        out = np.empty((self.n_rows, self.layers[self.n_layers].n_in), self.arrays[0].dtype)
        if not self.predictions:
            self.make_slots(self.n_rows if n_bands == 1 else BAND * self.team.size, False)
        self.predictions, self.is_finite = address(out), True
        with nogil:
            self.team.run(predict_task, <void*>self, n_bands, self.n_rows * self.row_cost)
        return out

    cdef int make_slots(self, size_t count, bint copies_rows) except -1:
        """Room for so many rows at a time."""
        cdef int index
        for index in range(0 if copies_rows else 1, self.n_layers + 1):
            self.layers[index].input = self.new_grid(count, padded(self.layers[index].n_in + 1))
        self.sparse_rows = <SparseRow*>self.allocate(count * sizeof(SparseRow))
        return 0

    cdef Grid new_grid(self, size_t n_rows, int ld) except *:
        cdef size_t n_bytes = n_rows * ld * self.itemsize
        return Grid(<char*>memset(self.allocate(n_bytes), 0, n_bytes), ld)

    cdef void multiply(self, int n_rows, int n_columns, int depth, Grid a, bint flips_a, Grid b,
                       bint flips_b, Grid out, bint adds) noexcept nogil:
        """out = a b, or out += a b, where either may be flipped: transposed."""
        cdef int column = 0, done, width, length, longest
        while column < n_columns:
            width = n_columns - column
            if width > 3 * WIDEST_PANEL // 2 and not flips_b:
                width = WIDEST_PANEL
            longest = depth if flips_b else <int>max(BAND, MOST_UNPACKED / n_rows / width)
            done = 0
            while done < depth:
                length = min(longest, depth - done)
                gemm(self.itemsize, n_rows, width, length,
                     part(self, a, done, 0) if flips_a else part(self, a, 0, done), flips_a,
                     b if flips_b else part(self, b, done, column), flips_b,
                     part(self, out, 0, column), adds or done > 0)
                done += length
            column += width

    cdef void load(self, int slot, int row) noexcept nogil:
        cdef Layer* layer = self.layers
        cdef size_t start = self.starts[row] if self.is_sparse else <size_t>row * layer.n_in
        cdef const char* values = self.values + start * self.itemsize
        cdef char* dropped
        cdef int count
        if not self.is_sparse:
            memcpy(part(self, layer.input, slot, 0).data, values, layer.n_in * self.itemsize)
            if layer.dropout:
                self.drop_inputs(slot, layer.n_in, part(self, layer.input, slot, 0).data, NULL)
            return
        count = self.starts[row + 1] - start
        if layer.dropout:
            values = dropped = <char*>memcpy(self.dropped_values + start * self.itemsize, values,
                                             count * self.itemsize)
            self.drop_inputs(slot, count, dropped, self.indices + start)
        self.sparse_rows[slot] = SparseRow(count, self.indices + start, values)

    cdef void forward(self, int slot, int count, const char* in_place) noexcept nogil:
        """For the rows that are loaded in these slots, or if not NULL those of X from there on."""
        cdef int i, index
        cdef Layer* layer
        cdef Grid given, out
        for index in range(self.n_layers):
            if index == 0 and (self.is_sparse or in_place != NULL):
                self.enter(slot, count, in_place)
                continue
            layer = self.layers + index
            given, out = part(self, layer.input, slot, 0), part(self, layer[1].input, slot, 0)
            if index:
                self.kernels.activate(self.activation, <size_t>count * given.ld, given.data)
                self.drop(index, slot, count, given)
            for i in range(count):
                if self.itemsize == sizeof(float):
                    (<float*>part(self, given, i, layer.n_in).data)[0] = 1
                else:
                    (<double*>part(self, given, i, layer.n_in).data)[0] = 1
            self.multiply(count, layer.n_out, layer.n_in + 1, given, False, weights_of(self, layer),
                          False, out, False)
            # The next activation could hide a NaN.
            if self.predictions and not self.kernels.are_finite(<size_t>count * out.ld, out.data):
                self.is_finite = False

    cdef void enter(self, int slot, int count, const char* in_place) noexcept nogil:
        """The first layer, for rows without a 1. What is not finite in them reaches its output."""
        cdef Layer* layer = self.layers
        cdef Grid out = part(self, layer[1].input, slot, 0), weights = weights_of(self, layer)
        cdef SparseRow row
        cdef int i, zero = 0
        if in_place:
            self.multiply(count, layer.n_out, layer.n_in, Grid(<char*>in_place, layer.n_in), False,
                          weights, False, out, False)
        for i in range(count):
            if self.is_sparse:
                row = self.sparse_rows[slot + i]
                self.kernels.sparse(row.count, row.indices, row.values, 0, layer.n_out,
                                    weights.data, part(self, out, i, 0).data, False)
            self.kernels.sparse(1, &zero, self.one, 0, layer.n_out, part(self, out, i, 0).data,
                                part(self, weights, layer.n_in, 0).data, True)
        if not self.kernels.are_finite(<size_t>count * out.ld, out.data):
            self.is_finite = False

    cdef void drop_inputs(self, int slot, int count, char* values,
                          const int* features) noexcept nogil:
        """A row's mask is by feature, and so is the same however the row is stored."""
        self.kernels.drop(count, values, features, self.layers[0].dropout,
                          (self.key + slot) * self.n_layers)

    cdef void drop(self, int index, int slot, int count, Grid grid) noexcept nogil:
        """Apply a layer's mask for these slots, which is the same until `key` changes."""
        if self.layers[index].dropout:
            self.kernels.drop(<size_t>count * grid.ld, grid.data, NULL, self.layers[index].dropout,
                              (self.key + slot) * self.n_layers + index)


cdef void predict_task(void* network, int start, int stop, int worker) noexcept nogil:
    cdef int band
    for band in range(start, stop):
        predict_band(<Network>network, band * BAND, worker * BAND)


cdef void predict_band(Network net, int first, int slot) noexcept nogil:
    cdef int i, count = min(<int>BAND, net.n_rows - first)
    cdef Layer* last = net.layers + net.n_layers
    cdef Grid X = Grid(<char*>net.values, net.layers.n_in)
    for i in range(count if net.is_sparse else 0):
        net.load(slot + i, first + i)
    net.forward(slot, count, NULL if net.is_sparse else part(net, X, first, 0).data)
    for i in range(count):
        memcpy(part(net, Grid(net.predictions, last.n_in), first + i, 0).data,
               part(net, last.input, slot + i, 0).data, last.n_in * net.itemsize)


cdef inline void gemm(size_t itemsize, int n_rows, int n_columns, int depth, Grid a, bint flips_a,
                      Grid b, bint flips_b, Grid out, bint adds) noexcept nogil:
    cdef double one = 1, kept = adds
    cdef float single_one = 1, single_kept = adds
    cdef char* first = "T" if flips_b else "N"
    cdef char* second = "T" if flips_a else "N"
    if itemsize == sizeof(float):
        sgemm(first, second, &n_columns, &n_rows, &depth, &single_one, <float*>b.data, &b.ld,
              <float*>a.data, &a.ld, &single_kept, <float*>out.data, &out.ld)
    else:
        dgemm(first, second, &n_columns, &n_rows, &depth, &one, <double*>b.data, &b.ld,
              <double*>a.data, &a.ld, &kept, <double*>out.data, &out.ld)


cdef char* address(array) except NULL:
    return <char*><size_t>array.__array_interface__["data"][0]
