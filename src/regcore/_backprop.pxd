from regcore._layers cimport Grid, Network
from regcore._loss cimport Loss


cdef struct Strip:
    # Rows of a layer's parameters. All are of weights, but for the biases at the layer's end.
    int layer
    int first
    int n_rows
    int n_weight_rows


cdef class Backprop(Network):
    cdef Loss loss
    cdef const double[:, ::1] targets
    cdef const int[::1] codes
    cdef const double[::1] weights
    cdef int batch_size
    # By layer, the derivatives of the loss in its outputs.
    cdef Grid* deltas
    cdef double* loss_work
    cdef size_t loss_work_size
    cdef double* band_losses
    cdef Strip* strips
    cdef int n_strips
    cdef char* gradient_out
    # The batch in hand.
    cdef const int* rows
    cdef int count, n_bands
    cdef double scale

    cdef int cut(self, heights) except -1
    cdef double weight_of(self, int count, const int* rows) noexcept nogil
    cdef double propagate(self, int count, const int* rows, double scale) except? -1 nogil
    cdef void pass_band(self, int band, int worker) noexcept nogil
    cdef double score(self, int count, const int* rows, Grid out, Grid delta,
                      int worker) noexcept nogil
    cdef void add_gradient(self, Strip strip, char* out, bint is_first) noexcept nogil
