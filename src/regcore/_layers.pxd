from libc.stdint cimport uint64_t

from regcore._memory cimport Owner
from regcore._team cimport Team


cdef extern from "_simd/layers.h" nogil:
    ctypedef enum Activation:
        IDENTITY

    ctypedef enum Optimiser:
        ADAM
        MOMENTUM
        NESTEROV

    ctypedef struct Rule:
        Optimiser optimiser
        double rate
        double memory
        double square_memory
        double epsilon
        double ridge
        double kept
        double l1
        double l2

    ctypedef struct Slice:
        void* weights
        void* mean
        void* square
        const void* gradient

    ctypedef struct Proposal:
        double* start
        double* slope
        double* stiffness

    ctypedef struct LayerKernels:
        bint (*are_finite)(Py_ssize_t, const void*) noexcept nogil
        void (*widen)(Py_ssize_t, const void*, Py_ssize_t, double*) noexcept nogil
        void (*narrow)(Py_ssize_t, double, const double*, void*, Py_ssize_t) noexcept nogil
        void (*activate)(Activation, Py_ssize_t, void*) noexcept nogil
        void (*chain)(Activation, Py_ssize_t, const void*, double, void*) noexcept nogil
        void (*drop)(Py_ssize_t, void*, const int*, double, uint64_t) noexcept nogil
        void (*sparse)(int, const int*, const void*, int, int, void*, void*, bint) noexcept nogil
        double (*update)(const Rule*, Py_ssize_t, Slice, const Proposal*) noexcept nogil
        void (*column_squares)(int, int, const void*, double*) noexcept nogil
        void (*scale_columns)(int, int, void*, const double*) noexcept nogil


cdef enum:
    # The most rows that go through the layers together, on one thread.
    BAND = 64


cdef struct Grid:
    # A row-major matrix of the network's type.
    char* data
    int ld


cdef struct Layer:
    int n_in
    int n_out
    # Where its weights start among the parameters. The biases are one more row of them.
    size_t start
    double dropout
    # A row for each slot, with a 1 after the last unit.
    Grid input


cdef struct SparseRow:
    int count
    const int* indices
    const char* values


cdef class Network(Owner):
    cdef Team team
    cdef const LayerKernels* kernels
    cdef object arrays
    cdef Activation activation
    cdef int n_layers, n_rows
    cdef size_t itemsize, n_parameters
    # One more than `n_layers`: the last one's input is the network's output.
    cdef Layer* layers
    cdef char* parameters
    cdef char* one
    cdef bint is_sparse
    cdef readonly bint is_finite
    cdef const char* values
    cdef const int* indices
    cdef const long long* starts
    cdef SparseRow* sparse_rows
    cdef char* dropped_values
    cdef uint64_t key
    cdef double row_cost
    cdef char* predictions

    cdef int make_slots(self, size_t count, bint copies_rows) except -1
    cdef Grid new_grid(self, size_t n_rows, int ld) except *
    cdef void multiply(self, int n_rows, int n_columns, int depth, Grid a, bint flips_a, Grid b,
                       bint flips_b, Grid out, bint adds) noexcept nogil
    cdef void load(self, int slot, int row) noexcept nogil
    cdef void forward(self, int slot, int count, const char* in_place) noexcept nogil
    cdef void enter(self, int slot, int count, const char* in_place) noexcept nogil
    cdef void drop_inputs(self, int slot, int count, char* values,
                          const int* features) noexcept nogil
    cdef void drop(self, int index, int slot, int count, Grid grid) noexcept nogil


cdef inline Grid part(Network net, Grid grid, size_t row, size_t column) noexcept nogil:
    return Grid(grid.data + (row * grid.ld + column) * net.itemsize, grid.ld)


cdef inline Grid weights_of(Network net, Layer* layer) noexcept nogil:
    return Grid(net.parameters + layer.start * net.itemsize, layer.n_out)


cdef char* address(array) except NULL
