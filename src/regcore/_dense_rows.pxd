from regcore._blas cimport Tile
from regcore._bytes cimport ByteCopy
from regcore._isa cimport Matrix, Moments
from regcore._tiled cimport TiledDesign

cdef enum:
    TILE_ROWS = 512
    TILE_COLUMNS = 64


cdef struct Job:
    void* design
    const double* weights
    const double* vector
    double* out
    int first
    const int* features
    Moments sums
    bint skips_rows
    int n_parts
    int n_vectors


cdef class DenseRows(TiledDesign):
    cdef Py_buffer buffer
    cdef Matrix X
    cdef ByteCopy byte_copy
    cdef double scans_done
    cdef double* sums

    cdef int describe_columns(self) except -1
    cdef int adopt_moments(self, const double[::1] means,
                           const double[:, ::1] covariance) except -1
    cdef int add_moments(self, const double* weights, const double* vector, int count,
                         const int* features, Moments out) except -1 nogil
    cdef int cross(self, const double* vector, int count, const int* features) except -1 nogil
    cdef int gather(self, int count, const double* vectors, int n_listed, const int* features,
                    double* out) except -1 nogil
    cdef bint is_plain(self) noexcept nogil
    cdef Tile whole(self) noexcept nogil
    cdef void sum_columns(self, Job* job, int start, int stop) noexcept nogil
    cdef void sum_rows(self, Job* job, int item, int worker) noexcept nogil
    cdef void gather_columns(self, Job* job, int start, int stop, int worker) noexcept nogil


cdef Py_ssize_t count_idle(int n_rows, const double* weights) noexcept nogil
