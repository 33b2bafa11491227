/* The vector kernels. Compiled once per instruction set, with KERNEL_TABLE naming the result. */
#include "kernels.h"

#include <float.h>
#include <math.h>

#include "elementary.h"

#if defined(__AVX512F__)
#define LANES 8
#elif defined(__AVX2__)
#define LANES 4
#else
#define LANES 2
#endif

#define SIMD _Pragma("omp simd")

typedef double vec __attribute__((vector_size(8 * LANES), aligned(8), may_alias));
#define VEC(pointer) (*(vec *)(pointer))

TEMPLATE int least(int a, int b) { return a < b ? a : b; }

TEMPLATE double total(vec v) {
    UNROLL for (int half = LANES / 2; half; half /= 2)
        UNROLL for (int k = 0; k < half; k++) v[k] += v[k + half];
    return v[0];
}

/* The other parts use the first. */
#include "vectors.h"

#include "several.h"
#include "triangles.h"
#include "matrix.h"
#include "screening.h"
#include "maps.h"
#include "subsets.h"

#define real double
#define NAMED(name) name##_double
#include "layer_kernels.h"
#include "shorts.h"
#define real float
#define NAMED(name) name##_single
#include "layer_kernels.h"

const Kernels KERNEL_TABLE = {
    dot, weighted_dot, add_up, square_root, exp_and_less_one, log_of_one_plus, add_product, axpy,
    dots, add_vectors, combine, dots_each, combine_each, rotate, sparse_times_band, sparse_table,
    solve_lower, solve_upper, moments, times, pack, quantise, byte_dots, sift, map_array,
    map_past_cache, rank_one, trade, project_out, square_strip, complement, has_indefinite_pair,
    {&layers_double, &layers_single}, shorten, short_square, short_dots, short_combine,
};
