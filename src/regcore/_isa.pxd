from libc.stdint cimport int8_t, int16_t


cdef extern from "_simd/kernels.h" nogil:
    enum:
        BYTE_RUN
        PANEL_WIDTH
        TABLE_STEP
        WIDEST_VECTOR

    const double LEAST_ROOM

    ctypedef struct Matrix:
        const void* data
        Py_ssize_t stride
        bint row_major
        bint single

    ctypedef struct Block:
        int row
        int n_rows
        const int* features
        int first
        int n_columns

    ctypedef struct Moments:
        double* cross
        double* sum
        double* squares
        double* magnitude

    ctypedef struct Enclosure:
        double* centre
        double* radius
        const double* norm
        const double* mass
        const double* rise
        const double* fall

    ctypedef struct Drift:
        double carry
        double distance
        double peak

    ctypedef struct Lines:
        double* data
        Py_ssize_t ld
        int count

    ctypedef struct Candidates:
        double* pull
        double* room
        const double* lower
        const double* upper

    ctypedef struct Leaver:
        const double* row
        double push
        double stiffness
        double cost

    ctypedef struct Triangle:
        double* data
        double* target
        Py_ssize_t ld
        int n_rows
        double rest

    ctypedef enum MapKind:
        MAP_SOFT
        MAP_ELASTIC
        MAP_HARD
        MAP_MCP
        MAP_SCAD
        MAP_POWER
        MAP_CLIP
        MAP_LOWER

    ctypedef struct Map:
        MapKind kind
        double first
        double second
        double third

    ctypedef struct Kernels:
        double (*dot)(int, const double*, const double*) noexcept nogil
        double (*weighted_dot)(int, const double*, const double*, const double*) noexcept nogil
        double (*sum)(int, const double*) noexcept nogil
        void (*sqrt)(int, const double*, double*) noexcept nogil
        void (*exp)(int, const double*, double*, double*) noexcept nogil
        void (*log1p)(int, const double*, double*) noexcept nogil
        void (*add_product)(int, double, const double*, const double*, const double*,
                            double*) noexcept nogil
        void (*axpy)(int, double, const double*, double*) noexcept nogil
        void (*dots)(int, int, const double*, Py_ssize_t, const double*, double*) noexcept nogil
        void (*add_vectors)(int, int, const double**, const double*, double*) noexcept nogil
        void (*combine)(int, int, const double*, Py_ssize_t, const double*, double*) noexcept nogil
        void (*dots_each)(int, Lines, Lines, Lines) noexcept nogil
        void (*combine_each)(int, Lines, Lines, Lines) noexcept nogil
        void (*rotate)(int, double, double, double*, double*) noexcept nogil
        int (*sparse_times_band)(int, const int*, const double*, int, int, const double*,
                                 double*) noexcept nogil
        void (*sparse_table)(int, const int*, const double*, int, double*, double*,
                             bint) noexcept nogil
        void (*solve_lower)(int, const double*, Py_ssize_t, int, double*, Py_ssize_t) noexcept nogil
        void (*solve_upper)(int, const double*, Py_ssize_t, double*) noexcept nogil
        void (*moments)(const Matrix*, Block, const double*, const double*, const double*,
                        Moments) noexcept nogil
        void (*times)(const Matrix*, Block, const double*, const double*, double*) noexcept nogil
        void (*pack)(const Matrix*, Block, const double*, const double*, const double*,
                     double*, Py_ssize_t, bint) noexcept nogil
        double (*quantise)(int, const double*, int8_t*, int8_t*, double*) noexcept nogil
        void (*byte_dots)(int, int, const int*, const int8_t*, const int16_t*,
                          double*) noexcept nogil
        int (*sift)(int, Enclosure, Drift, double, int*) noexcept nogil
        void (*map)(const Map*, int, const void*, void*, bint) noexcept nogil
        void (*map_past_cache)(const Map*, int, const void*, void*, bint) noexcept nogil
        void (*rank_one)(int, Lines, const double*, const double*) noexcept nogil
        void (*trade)(int, Candidates, Leaver, double*) noexcept nogil
        void (*project_out)(Triangle, int, Triangle*, double*) noexcept nogil
        void (*square_strip)(Triangle, int, const double*, double, Lines) noexcept nogil
        void (*complement)(Lines, int, Lines) noexcept nogil
        bint (*has_indefinite_pair)(Lines, const double*, double, const double*, int,
                                    double*) noexcept nogil
        const void* layers[2]
        double (*shorten)(int, const double*, int16_t*) noexcept nogil
        void (*short_square)(int, int, const int16_t*, const float*, const float*,
                             float*) noexcept nogil
        void (*short_dots)(int, int, const int16_t*, int, const float*, double*,
                           ptrdiff_t) noexcept nogil
        void (*short_combine)(int, int, const int16_t*, int, const float*, ptrdiff_t,
                              float*) noexcept nogil

    const Kernels* regcore_kernels(const char* name)


cdef const Kernels* simd
