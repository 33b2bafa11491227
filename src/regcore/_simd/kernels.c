/* The vector kernels. Compiled once per instruction set, with KERNEL_TABLE naming the result. */
#include "kernels.h"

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

/* ---- Vectors and panels ---- */

static double dot(int n, const double *x, const double *y) {
    vec sum[4] = {0};
    int i = 0;
    for (; i + 4 * LANES <= n; i += 4 * LANES)
        UNROLL for (int k = 0; k < 4; k++)
            sum[k] += VEC(x + i + k * LANES) * VEC(y + i + k * LANES);
    for (; i + LANES <= n; i += LANES) sum[0] += VEC(x + i) * VEC(y + i);
    double result = total((sum[0] + sum[1]) + (sum[2] + sum[3]));
    for (; i < n; i++) result += x[i] * y[i];
    return result;
}

static double weighted_dot(int n, const double *weights, const double *x, const double *y) {
    double result = 0;
    _Pragma("omp simd reduction(+ : result) simdlen(16)")
    for (int i = 0; i < n; i++) result += weights[i] * x[i] * y[i];
    return result;
}

static double add_up(int n, const double *x) {
    double result = 0;
    _Pragma("omp simd reduction(+ : result) simdlen(16)")
    for (int i = 0; i < n; i++) result += x[i];
    return result;
}

static void square_root(int n, const double *x, double *out) {
    SIMD for (int i = 0; i < n; i++) out[i] = sqrt(x[i]);
}

static void exp_and_less_one(int n, const double *x, double *out, double *less_one) {
    SIMD for (int i = 0; i < n; i++) {
        const double given = x[i];
        out[i] = exponential(given).value;
        less_one[i] = exponential(given).less_one;
    }
}

static void log_of_one_plus(int n, const double *x, double *out) {
    SIMD for (int i = 0; i < n; i++) out[i] = logarithm_of_one_plus(x[i]);
}

static void add_product(int n, double a, const double *x, const double *y, const double *z,
                        double *out) {
    if (z) {
        SIMD for (int i = 0; i < n; i++) out[i] += a * x[i] * y[i] * z[i];
    } else {
        SIMD for (int i = 0; i < n; i++) out[i] += a * x[i] * y[i];
    }
}

static void axpy(int n, double a, const double *x, double *y) {
    SIMD for (int i = 0; i < n; i++) y[i] += a * x[i];
}

static void dots(int n, int count, const double *A, ptrdiff_t ld, const double *x, double *out) {
    int k = 0;
    for (; k + 4 <= count; k += 4, A += 4 * ld) {
        vec sum[4] = {0};
        int i = 0;
        for (; i + LANES <= n; i += LANES)
            UNROLL for (int c = 0; c < 4; c++) sum[c] += VEC(A + c * ld + i) * VEC(x + i);
        double result[4];
        UNROLL for (int c = 0; c < 4; c++) result[c] = total(sum[c]);
        for (; i < n; i++)
            UNROLL for (int c = 0; c < 4; c++) result[c] += A[c * ld + i] * x[i];
        UNROLL for (int c = 0; c < 4; c++) out[k + c] = result[c];
    }
    for (; k < count; k++, A += ld) out[k] = dot(n, A, x);
}

static void add_vectors(int n, int count, const double *const *x, const double *a, double *out) {
    if (count < 4) {
        for (int k = 0; k < count; k++) axpy(n, a[k], x[k], out);
        return;
    }
    const double *x0 = x[0], *x1 = x[1], *x2 = x[2], *x3 = x[3];
    const double a0 = a[0], a1 = a[1], a2 = a[2], a3 = a[3];
    SIMD for (int i = 0; i < n; i++) out[i] += a0 * x0[i] + a1 * x1[i] + a2 * x2[i] + a3 * x3[i];
}

static void combine(int n, int count, const double *A, ptrdiff_t ld, const double *c, double *out) {
    const double *x[4];
    double a[4];
    int held = 0;
    for (int k = 0; k < count; k++) {
        x[held] = A + k * ld;
        a[held] = c[k];
        held += c[k] != 0;
        if (held == 4 || k == count - 1) add_vectors(n, held, x, a, out), held = 0;
    }
}

static void rotate(int n, double c, double s, double *x, double *y) {
    SIMD for (int i = 0; i < n; i++) {
        const double a = x[i], b = y[i];
        x[i] = c * a + s * b;
        y[i] = c * b - s * a;
    }
}

static int sparse_times_band(int count, const int *rows, const double *values, int start, int stop,
                             const double *band, double *sums) {
    enum { N = PANEL_WIDTH / LANES };
    vec sum[N] = {0};
    int k = 0;
    for (; k < count && rows[k] < stop; k++) {
        const double *row = band + (ptrdiff_t)(rows[k] - start) * PANEL_WIDTH;
        UNROLL for (int c = 0; c < N; c++) sum[c] += values[k] * VEC(row + c * LANES);
    }
    UNROLL for (int c = 0; c < N; c++) VEC(sums + c * LANES) += sum[c];
    return k;
}

#include "several.h"

/* ---- Triangular solves ----
   BLAS repacks the triangle on each call, which dwarfs the work on a few right-hand sides. */

/* Eliminate the first four of n unknowns from `count` right-hand sides. */
TEMPLATE void eliminate(int n, const double *L, ptrdiff_t ld, int count, double *B, ptrdiff_t ldb) {
    double x[4][4];
    UNROLL for (int c = 0; c < 4; c++) {
        const double inverse = 1 / L[c * ld + c];
        UNROLL for (int r = 0; r < count; r++) {
            double value = B[r * ldb + c];
            UNROLL for (int k = 0; k < c; k++) value -= L[k * ld + c] * x[r][k];
            B[r * ldb + c] = x[r][c] = value * inverse;
        }
    }
    SIMD for (int i = 4; i < n; i++) {
        const double l0 = L[i], l1 = L[ld + i], l2 = L[2 * ld + i], l3 = L[3 * ld + i];
        UNROLL for (int r = 0; r < count; r++)
            B[r * ldb + i] =
                B[r * ldb + i] - l0 * x[r][0] - l1 * x[r][1] - l2 * x[r][2] - l3 * x[r][3];
    }
}

static void solve_lower(int n, const double *L, ptrdiff_t ld, int count, double *B, ptrdiff_t ldb) {
    int j = 0;
    for (; j + 4 <= n; j += 4) {
        int r = 0;
        for (; r + 4 <= count; r += 4)
            eliminate(n - j, L + j * ld + j, ld, 4, B + r * ldb + j, ldb);
        for (; r < count; r++) eliminate(n - j, L + j * ld + j, ld, 1, B + r * ldb + j, ldb);
    }
    for (; j < n; j++)
        for (double *x = B; x < B + count * ldb; x += ldb) {
            x[j] /= L[j * ld + j];
            for (int i = j + 1; i < n; i++) x[i] -= L[j * ld + i] * x[j];
        }
}

static void solve_upper(int n, const double *L, ptrdiff_t ld, double *x) {
    for (int stop = n; stop > 0; stop -= 4) {
        const int start = stop - least(stop, 4);
        double known[4];
        dots(n - stop, stop - start, L + start * ld + stop, ld, x + stop, known);
        for (int j = stop - 1; j >= start; j--) {
            double value = x[j] - known[j - start];
            for (int i = stop - 1; i > j; i--) value -= L[j * ld + i] * x[i];
            x[j] = value * (1 / L[j * ld + j]);
        }
    }
}

/* ---- Reading the user's matrix ---- */

TEMPLATE double entry(const void *data, ptrdiff_t index, int single) {
    return single ? ((const float *)data)[index] : ((const double *)data)[index];
}

TEMPLATE int feature(Block block, int k) {
    return block.features ? block.features[k] : block.first + k;
}

TEMPLATE vec entries(const void *data, ptrdiff_t index, int single) {
    typedef float narrow __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
    if (!single) return VEC((const double *)data + index);
    return __builtin_convertvector(*(const narrow *)((const float *)data + index), vec);
}

TEMPLATE void fetch(Matrix X, ptrdiff_t index, int single) {
    __builtin_prefetch((const char *)X.data + index * (single ? 4 : 8));
}

typedef struct {
    vec cross, sum, squares, magnitude;
} Lanes;

TEMPLATE void accumulate(Lanes *lanes, vec d, vec weight, vec residual, int all) {
    typedef int64_t bits __attribute__((vector_size(8 * LANES)));
    lanes->cross += residual * d;
    if (!all) return;
    const vec weighted = weight * d;
    lanes->sum += weighted;
    lanes->squares += weighted * d;
    lanes->magnitude += (vec)((bits)weighted & INT64_MAX);
}

TEMPLATE void store(Moments out, int j, double cross, double sum, double squares, double magnitude,
                    int all) {
    out.cross[j] += cross;
    if (all) out.sum[j] += sum, out.squares[j] += squares, out.magnitude[j] += magnitude;
}

/* What is too short for a vector: rows [start, stop) of one column. */
TEMPLATE void add_entries(Matrix X, int start, int stop, int j, double shift, const double *weights,
                          const double *residual, Moments out, int single, int all) {
    double cross = 0, sum = 0, squares = 0, magnitude = 0;
    for (ptrdiff_t i = start; i < stop; i++) {
        const ptrdiff_t index = X.row_major ? i * X.stride + j : j * X.stride + i;
        const double d = entry(X.data, index, single) - shift;
        cross += residual[i] * d;
        sum += weights[i] * d;
        squares += weights[i] * d * d;
        magnitude += fabs(weights[i] * d);
    }
    store(out, j, cross, sum, squares, magnitude, all);
}

/* Lanes are columns. A last, partial vector overlaps the one before, whose lanes it drops. */
TEMPLATE void add_rows(Matrix X, Block block, int start, int stop, const double *shift,
                       const double *weights, const double *residual, Moments out, int single,
                       int all) {
    const int end = block.first + block.n_columns;
    for (int next = block.first; next < end; next += LANES) {
        const int j = least(next, end - LANES);
        Lanes s = {0};
        for (ptrdiff_t i = start; i < stop; i++) {
            fetch(X, (i + stop - start) * X.stride + j, single);
            accumulate(&s, entries(X.data, i * X.stride + j, single) - VEC(shift + j),
                       weights[i] - (vec){0}, residual[i] - (vec){0}, all);
        }
        if (j == next) {
            VEC(out.cross + j) += s.cross;
            if (!all) continue;
            VEC(out.sum + j) += s.sum, VEC(out.squares + j) += s.squares;
            VEC(out.magnitude + j) += s.magnitude;
        } else {
            for (int k = next - j; k < LANES; k++)
                store(out, j + k, s.cross[k], s.sum[k], s.squares[k], s.magnitude[k], all);
        }
    }
}

/* Lanes are rows. Several columns at once keep more of memory's bandwidth busy. */
TEMPLATE void add_columns(Matrix X, Block block, int first, int count, const double *shift,
                          const double *weights, const double *residual, Moments out, int single,
                          int all) {
    const int stop = block.row + block.n_rows;
    Lanes s[4] = {0};
    int j[4], i = block.row;
    UNROLL for (int c = 0; c < count; c++) j[c] = feature(block, first + c);
    for (; i + LANES <= stop; i += LANES)
        UNROLL for (int c = 0; c < count; c++)
            accumulate(s + c, entries(X.data, j[c] * X.stride + i, single) - shift[j[c]],
                       VEC(weights + i), VEC(residual + i), all);
    UNROLL for (int c = 0; c < count; c++) {
        store(out, j[c], total(s[c].cross), total(s[c].sum), total(s[c].squares),
              total(s[c].magnitude), all);
        add_entries(X, i, stop, j[c], shift[j[c]], weights, residual, out, single, all);
    }
}

TEMPLATE void add_block(Matrix X, Block block, const double *shift, const double *weights,
                        const double *residual, Moments out, int single, int all) {
    const int stop = block.row + block.n_rows;
    if (!X.row_major) {
        int k = 0;
        for (; k + 4 <= block.n_columns; k += 4)
            add_columns(X, block, k, 4, shift, weights, residual, out, single, all);
        for (; k < block.n_columns; k++)
            add_columns(X, block, k, 1, shift, weights, residual, out, single, all);
        return;
    }
    const int height = 8 + 512 / block.n_columns;
    for (int row = block.row; row < stop; row += height) {
        const int end = least(row + height, stop);
        if (block.n_columns >= LANES)
            add_rows(X, block, row, end, shift, weights, residual, out, single, all);
        else
            for (int j = block.first; j < block.first + block.n_columns; j++)
                add_entries(X, row, end, j, shift[j], weights, residual, out, single, all);
    }
}

static void moments(const Matrix *X, Block block, const double *shift, const double *weights,
                    const double *residual, Moments out) {
    if (X->single && out.sum) add_block(*X, block, shift, weights, residual, out, 1, 1);
    else if (X->single) add_block(*X, block, shift, weights, residual, out, 1, 0);
    else if (out.sum) add_block(*X, block, shift, weights, residual, out, 0, 1);
    else add_block(*X, block, shift, weights, residual, out, 0, 0);
}

TEMPLATE void times_rows(Matrix X, Block block, ptrdiff_t i, int count, const double *shift,
                         const double *c, double *out, int single) {
    const int end = block.first + block.n_columns;
    vec sum[4] = {0};
    int j = block.first;
    for (; j + LANES <= end; j += LANES)
        UNROLL for (int r = 0; r < count; r++) {
            fetch(X, (i + r + 8) * X.stride + j, single);
            sum[r] += (entries(X.data, (i + r) * X.stride + j, single) - VEC(shift + j)) * VEC(c + j);
        }
    UNROLL for (int r = 0; r < count; r++) {
        double result = total(sum[r]);
        for (int k = j; k < end; k++)
            result += (entry(X.data, (i + r) * X.stride + k, single) - shift[k]) * c[k];
        out[i + r] += result;
    }
}

TEMPLATE void times_block(Matrix X, Block block, const double *shift, const double *c, double *out,
                          int single) {
    const int stop = block.row + block.n_rows;
    int i = block.row;
    if (X.row_major) {
        for (; i + 4 <= stop; i += 4) times_rows(X, block, i, 4, shift, c, out, single);
        for (; i < stop; i++) times_rows(X, block, i, 1, shift, c, out, single);
        return;
    }
    for (int k = 0; k < block.n_columns; k++) {
        const int j = feature(block, k);
        const double factor = c[j], centre = shift[j];
        if (factor == 0) continue;
        SIMD for (i = block.row; i < stop; i++)
            out[i] += factor * (entry(X.data, j * X.stride + i, single) - centre);
    }
}

static void times(const Matrix *X, Block block, const double *shift, const double *c, double *out) {
    if (X->single) times_block(*X, block, shift, c, out, 1);
    else times_block(*X, block, shift, c, out, 0);
}

TEMPLATE void pack_by_rows(Matrix X, Block block, const double *centre, const double *gain,
                           const double *root, double *out, ptrdiff_t ld, int single, int run) {
    for (int i = block.row; i < block.row + block.n_rows; i++, out += ld) {
        const double weight = root ? root[i] : 1;
        for (int next = 0; next < block.n_columns; next += run ? LANES : 1) {
            const int k = run ? least(next, block.n_columns - LANES) : next, j = feature(block, k);
            const ptrdiff_t index = i * X.stride + j;
            if (run)
                VEC(out + k) =
                    (entries(X.data, index, single) - VEC(centre + j)) * VEC(gain + j) * weight;
            else
                out[k] = (entry(X.data, index, single) - centre[j]) * gain[j] * weight;
        }
    }
}

/* Pack `count` rows from the block's row `start` on, into columns. */
TEMPLATE void pack_strip(Matrix X, Block block, int start, int count, const double *centre,
                         const double *gain, const double *root, double *out, ptrdiff_t ld,
                         int single, int from_rows) {
    const int row = block.row + start;
    for (int k = 0; k < block.n_columns; k++) {
        const int j = feature(block, k);
        const double shift = centre[j], factor = gain[j];
        double *column = out + k * ld + start;
        /* The hardware does not prefetch across rows that lie pages apart. */
        if (from_rows && (block.features || k % 8 == 0))
            UNROLL for (int i = row + count; i < row + 2 * count; i++)
                fetch(X, i * X.stride + j, single);
        SIMD for (int i = 0; i < count; i++) {
            const ptrdiff_t index = from_rows ? (row + i) * X.stride + j : j * X.stride + row + i;
            const double weight = root ? root[row + i] : 1;
            column[i] = (entry(X.data, index, single) - shift) * factor * weight;
        }
    }
}

TEMPLATE void pack_block(Matrix X, Block block, const double *centre, const double *gain,
                         const double *root, double *out, ptrdiff_t ld, int row_major, int single) {
    if (row_major && (block.features || block.n_columns < LANES)) {
        pack_by_rows(X, block, centre, gain, root, out, ld, single, 0);
    } else if (row_major) {
        pack_by_rows(X, block, centre, gain, root, out, ld, single, 1);
    } else if (!X.row_major) {
        pack_strip(X, block, 0, block.n_rows, centre, gain, root, out, ld, single, 0);
    } else {
        int i = 0;
        for (; i + 8 <= block.n_rows; i += 8)
            pack_strip(X, block, i, 8, centre, gain, root, out, ld, single, 1);
        for (; i < block.n_rows; i++)
            pack_strip(X, block, i, 1, centre, gain, root, out, ld, single, 1);
    }
}

static void pack(const Matrix *X, Block block, const double *centre, const double *gain,
                 const double *root, double *out, ptrdiff_t ld, int row_major) {
    if (X->single && root) pack_block(*X, block, centre, gain, root, out, ld, row_major, 1);
    else if (X->single) pack_block(*X, block, centre, gain, NULL, out, ld, row_major, 1);
    else if (root) pack_block(*X, block, centre, gain, root, out, ld, row_major, 0);
    else pack_block(*X, block, centre, gain, NULL, out, ld, row_major, 0);
}

/* ---- Screening ---- */

static double quantise(int n, const double *x, int8_t *high, int8_t *low, double *low_norm) {
    double largest = 0;
    _Pragma("omp simd reduction(max : largest)")
    for (int i = 0; i < n; i++) largest = fabs(x[i]) > largest ? fabs(x[i]) : largest;
    const double step = largest / (127 * 256), scale = largest > 0 ? 1 / step : 0;
    double squares = 0;
    for (int start = 0; start < n; start += 1 << 16) {
        int part = 0;
        for (int i = start; i < start + least(n - start, 1 << 16); i++) {
            /* The bias makes truncation round to nearest, and leaves `low` in [-128, 127]. */
            const int biased = (int)(x[i] * scale + (32768 + 128.5));
            const int fine = (biased & 255) - 128;
            high[i] = (int8_t)((biased >> 8) - 128);
            low[i] = (int8_t)fine;
            part += fine * fine;
        }
        squares += part;
    }
    *low_norm = sqrt(squares);
    return step;
}

TEMPLATE void byte_panel(int n, int count, const int *features, const int8_t *Q, const int16_t *r,
                         double *out) {
    UNROLL for (int c = 0; c < count; c++) out[c] = 0;
    /* 512 products of a byte and a short cannot overflow an int. */
    for (int start = 0; start < n; start += 512) {
        const int length = (least(n - start, 512) + BYTE_RUN - 1) / BYTE_RUN * BYTE_RUN;
        const int8_t *q[4];
        int sum[4] = {0};
        UNROLL for (int c = 0; c < count; c++) q[c] = Q + (ptrdiff_t)features[c] * n + start;
        _Pragma("omp simd reduction(+ : sum[:4]) simdlen(32)")
        for (int i = 0; i < length; i++)
            UNROLL for (int c = 0; c < count; c++) sum[c] += (int16_t)q[c][i] * r[start + i];
        UNROLL for (int c = 0; c < count; c++) out[c] += sum[c];
    }
}

static void byte_dots(int n, int count, const int *features, const int8_t *Q, const int16_t *r,
                      double *out) {
    int k = 0;
    for (; k + 4 <= count; k += 4) byte_panel(n, 4, features + k, Q, r, out + k);
    for (; k < count; k++) byte_panel(n, 1, features + k, Q, r, out + k);
}

TEMPLATE int sift_runs(int count, Enclosure box, Drift drift, double alpha, int *out, int moves,
                       int sparse) {
    enum { RUN = 32 };
    const double stretch = fabs(drift.carry);
    int found = 0;
    for (int start = 0; start < count; start += RUN) {
        const int length = least(count - start, RUN);
        uint64_t doubtful = 0;
        _Pragma("omp simd reduction(| : doubtful)")
        for (int64_t k = 0; k < length; k++) {
            const int64_t j = start + k;
            double centre = box.centre[j], radius = box.radius[j];
            if (moves) {
                const double by_norm = drift.distance * box.norm[j];
                const double by_mass = sparse ? drift.peak * box.mass[j] : by_norm;
                box.centre[j] = centre *= drift.carry;
                box.radius[j] = radius = stretch * radius + (by_mass < by_norm ? by_mass : by_norm);
            }
            const double up = (radius + centre) * box.rise[j];
            const double down = (radius - centre) * box.fall[j];
            doubtful |= (uint64_t)((up > down ? up : down) > alpha) << k;
        }
        for (; doubtful; doubtful &= doubtful - 1) out[found++] = start + __builtin_ctzll(doubtful);
    }
    return found;
}

static int sift(int count, Enclosure box, Drift drift, double alpha, int *out) {
    if (drift.carry == 1 && drift.distance == 0)
        return sift_runs(count, box, drift, alpha, out, 0, 0);
    if (box.mass) return sift_runs(count, box, drift, alpha, out, 1, 1);
    return sift_runs(count, box, drift, alpha, out, 1, 0);
}

#include "maps.h"

const Kernels KERNEL_TABLE = {
    dot, weighted_dot, add_up, square_root, exp_and_less_one, log_of_one_plus, add_product, axpy,
    dots, add_vectors, combine, dots_each, combine_each, rotate, sparse_times_band, sparse_table,
    solve_lower, solve_upper, moments, times, pack, quantise, byte_dots, sift, map_array,
    map_past_cache,
};
