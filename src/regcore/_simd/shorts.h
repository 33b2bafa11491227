/* Part of kernels.c: lines rounded to 16 bits, and their products in float32. The length n of a
   line is a multiple of 32. */

enum { SINGLES = 2 * LANES, SHORT_TILE = 16 };

typedef float singles __attribute__((vector_size(4 * SINGLES), aligned(4), may_alias));

TEMPLATE singles widened(const int16_t *a) {
    int32_t wide __attribute__((vector_size(4 * SINGLES))) = {0};
    UNROLL for (int i = 0; i < SINGLES; i++) wide[i] = a[i];
    return __builtin_convertvector(wide, singles);
}

TEMPLATE float singles_total(singles x) {
    typedef float half __attribute__((vector_size(4 * LANES)));
    const union { singles whole; half halves[2]; } both = {x};
    half sum = both.halves[0] + both.halves[1];
    UNROLL for (int width = LANES / 2; width; width /= 2)
        UNROLL for (int k = 0; k < width; k++) sum[k] += sum[k + width];
    return sum[0];
}

static double shorten(int n, const double *x, int16_t *out) {
    const double step = largest_size(n, x) / INT16_MAX, scale = step >= DBL_MIN ? 1 / step : 0;
    /* The bias makes truncation round to nearest. */
    SIMD for (int i = 0; i < n; i++) out[i] = (int16_t)((int)(x[i] * scale + 32768.5) - 32768);
    return step;
}

/* Four lines come from memory for their products with x, while the last four are added from the
   cache. They are from the four quarters of A, so that each is a stream that the hardware foresees.
   A short quarter repeats the last line, with no weight. */
static void short_square(int n, int count, const int16_t *A, const float *factors, const float *x,
                         float *out) {
    const int16_t *old[4] = {A, A, A, A}, *next[4];
    float weights[4] = {0};
    const int quarter = (count + 3) / 4;
    for (int k = 0; count && k <= quarter; k++) {
        float a = 0, b = 0, c = 0, d = 0;
        UNROLL for (int l = 0; l < 4; l++)
            next[l] = A + (ptrdiff_t)least(k + l * quarter, count - 1) * n;
        _Pragma("omp simd reduction(+ : a, b, c, d)")
        for (int i = 0; i < n; i++) {
            a += next[0][i] * x[i], b += next[1][i] * x[i];
            c += next[2][i] * x[i], d += next[3][i] * x[i];
            out[i] += (weights[0] * old[0][i] + weights[1] * old[1][i]) +
                      (weights[2] * old[2][i] + weights[3] * old[3][i]);
        }
        const float dots[4] = {a, b, c, d};
        UNROLL for (int l = 0; l < 4; l++) {
            const int line = k + l * quarter;
            old[l] = next[l], weights[l] = line < count ? factors[line] * dots[l] : 0;
        }
    }
}

TEMPLATE void short_dot_block(int n, const int16_t *A, int depth, const float *x, int breadth,
                              double *out, ptrdiff_t ld) {
    singles sum[4][BREADTH] = {0};
    for (int i = 0; i < n; i += SINGLES)
        UNROLL for (int l = 0; l < depth; l++) {
            const singles a = widened(A + (ptrdiff_t)l * n + i);
            __builtin_prefetch(A + (ptrdiff_t)(l + 2 * depth) * n + i);
            UNROLL for (int k = 0; k < breadth; k++)
                sum[l][k] += a * *(const singles *)(x + (ptrdiff_t)k * n + i);
        }
    UNROLL for (int l = 0; l < depth; l++)
        UNROLL for (int k = 0; k < breadth; k++) out[k * ld + l] = singles_total(sum[l][k]);
}

TEMPLATE void short_combine_block(int n, int count, const int16_t *A, int depth, const float *c,
                                  ptrdiff_t ld, int breadth, float *out) {
    singles sum[4][BREADTH] = {0};
    for (ptrdiff_t l = 0; l < count; l++) {
        __builtin_prefetch(A + (l + count) * n, 0, 2);
        UNROLL for (int d = 0; d < depth; d++) {
            const singles a = widened(A + l * n + d * SINGLES);
            UNROLL for (int k = 0; k < breadth; k++) sum[d][k] += c[k * ld + l] * a;
        }
    }
    UNROLL for (int d = 0; d < depth; d++)
        UNROLL for (int k = 0; k < breadth; k++)
            *(singles *)(out + (ptrdiff_t)k * n + d * SINGLES) += sum[d][k];
}

/* The output is `dots` if `is_dots`, and otherwise `sums`. */
TEMPLATE void short_tile(int n, int count, const int16_t *A, const float *x, int first, int breadth,
                         double *dots, float *sums, ptrdiff_t ld, int is_dots) {
    const int depth = breadth <= 2 && (is_dots || LANES < 8) ? 4 : 2;
    if (!is_dots) {
        for (int i = 0; i < n; i += depth * SINGLES)
            short_combine_block(n, count, A + i, depth, x + first * ld, ld, breadth,
                                sums + (ptrdiff_t)first * n + i);
        return;
    }
    ptrdiff_t l = 0;
    x += (ptrdiff_t)first * n, dots += first * ld;
    for (; l + depth <= count; l += depth)
        short_dot_block(n, A + l * n, depth, x, breadth, dots + l, ld);
    for (; l < count; l++) short_dot_block(n, A + l * n, 1, x, breadth, dots + l, ld);
}

TEMPLATE void short_vectors(int n, int count, const int16_t *A, int n_vectors, const float *x,
                            double *dots, float *sums, ptrdiff_t ld, int is_dots) {
#define SOME(first, breadth) short_tile(n, count, A, x, first, breadth, dots, sums, ld, is_dots)
    BY_BREADTH(n_vectors)
#undef SOME
}

static void short_dots(int n, int count, const int16_t *A, int n_vectors, const float *x,
                       double *out, ptrdiff_t ld) {
    for (ptrdiff_t l = 0; l < count; l += SHORT_TILE) {
        const int some = least(SHORT_TILE, count - l);
        short_vectors(n, some, A + l * n, n_vectors, x, out + l, NULL, ld, 1);
    }
}

static void short_combine(int n, int count, const int16_t *A, int n_vectors, const float *c,
                          ptrdiff_t ld, float *out) {
    for (ptrdiff_t l = 0; l < count; l += SHORT_TILE) {
        const int some = least(SHORT_TILE, count - l);
        short_vectors(n, some, A + l * n, n_vectors, c + l, NULL, out, ld, 0);
    }
}
