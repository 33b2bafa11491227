/* Part of kernels.c: the table of layers.h. Included once for each type `real`. */
#include "layers.h"
#include "shrink.h"

/* Unused weights and their moments decay into the subnormal numbers, on which many processors are a
   hundred times slower. They stop at TINY, a thousandth of whose square is still normal. */
#define TINY ((real)(sizeof(real) == sizeof(float) ? 0x1p-56 : 0x1p-400))
#define SIZE(x) _Generic(x, float: fabsf, double: fabs)(x)
#define ROOT(x) _Generic(x, float: sqrtf, double: sqrt)(x)

TEMPLATE real NAMED(flush)(real x, real least) { return SIZE(x) < least ? 0 : x; }

static int NAMED(are_finite)(ptrdiff_t n, const void *values) {
    const real *x = values;
    int is_bad = 0;
    _Pragma("omp simd reduction(| : is_bad)")
    for (ptrdiff_t i = 0; i < n; i++) is_bad |= !(SIZE(x[i]) < INFINITY);
    return !is_bad;
}

static void NAMED(widen)(ptrdiff_t n, const void *x, ptrdiff_t step, double *out) {
    for (ptrdiff_t i = 0; i < n; i++) out[i] = ((const real *)x)[i * step];
}

static void NAMED(narrow)(ptrdiff_t n, double scale, const double *x, void *out, ptrdiff_t step) {
    for (ptrdiff_t i = 0; i < n; i++) ((real *)out)[i * step] = NAMED(flush)(scale * x[i], TINY);
}

static void NAMED(activate)(Activation kind, ptrdiff_t n, void *values) {
    real *x = values;
    if (kind == RELU) {
        SIMD for (ptrdiff_t i = 0; i < n; i++) x[i] = x[i] < 0 ? 0 : x[i];
    } else if (kind == LOGISTIC) {
        SIMD for (ptrdiff_t i = 0; i < n; i++)
            x[i] = NAMED(flush)(1 / (real)(1 + exponential(-x[i]).value), TINY);
    } else if (kind == TANH) {
        SIMD for (ptrdiff_t i = 0; i < n; i++) {
            const real rise = exponential(smaller(40, 2 * x[i])).less_one;
            x[i] = rise / (rise + 2);
        }
    }
}

static void NAMED(chain)(Activation kind, ptrdiff_t n, const void *values, double kept,
                         void *deltas) {
    const real *x = values, share = kept;
    real *delta = deltas;
    SIMD for (ptrdiff_t i = 0; i < n; i++) {
        const real a = share * x[i];
        const real slope = kind == RELU       ? (a > 0 ? 1 : 0)
                           : kind == TANH     ? 1 - a * a
                           : kind == LOGISTIC ? a * (1 - a)
                                              : 1;
        delta[i] = NAMED(flush)(slope * delta[i], TINY);
    }
}

TEMPLATE uint32_t NAMED(scramble)(uint32_t bits, uint32_t salt) {
    bits *= 0x9e3779b1;
    bits = (bits ^ bits >> 16 ^ salt) * 0x85ebca6b;
    bits = (bits ^ bits >> 13) * 0xc2b2ae35;
    return bits ^ bits >> 16;
}

/* The random bits are a hash of the key and the position, so no mask is stored. */
static void NAMED(drop)(ptrdiff_t n, void *values, const int *places, double chance,
                        uint64_t key) {
    key = (key ^ key >> 32) * 0x9e3779b97f4a7c15;
    key = (key ^ key >> 29) * 0xbf58476d1ce4e5b9;
    key ^= key >> 32;
    const uint32_t low = key, high = key >> 32, bar = chance * 0x1p32;
    const real gain = 1 / (1 - chance);
    real *x = values;
    if (places) {
        SIMD for (ptrdiff_t i = 0; i < n; i++)
            x[i] = NAMED(scramble)(places[i] + low, high) < bar ? 0 : gain * x[i];
    } else {
        SIMD for (ptrdiff_t i = 0; i < n; i++)
            x[i] = NAMED(scramble)((uint32_t)i + low, high) < bar ? 0 : gain * x[i];
    }
}

/* So many vectors of so many bytes, which stay in registers, while that many are left. */
#define STRIPS(n_vectors, n_bytes)                                                              \
    for (const int lanes = (n_bytes) / sizeof(real); c + n_vectors * lanes <= width;            \
         c += n_vectors * lanes) {                                                              \
        typedef real part __attribute__((vector_size(n_bytes), aligned(4), may_alias));         \
        part sum[n_vectors] = {0}, *own = (part *)(line + c);                                   \
        UNROLL for (int v = 0; v < n_vectors * scatters; v++) sum[v] = own[v];                  \
        for (int k = 0; k < count; k++) {                                                       \
            part *row = (part *)(table + (ptrdiff_t)(rows[k] - first) * width + c);             \
            const real value = values[k];                                                       \
            UNROLL for (int v = 0; v < n_vectors; v++) {                                        \
                if (scatters) row[v] += value * sum[v];                                         \
                else sum[v] += value * row[v];                                                  \
            }                                                                                   \
        }                                                                                       \
        if (!scatters) UNROLL for (int v = 0; v < n_vectors; v++) own[v] = sum[v];              \
    }

TEMPLATE void NAMED(strips)(int count, const int *rows, const real *values, int first, int width,
                            real *table, real *line, int scatters) {
    int c = 0;
    STRIPS(6, 8 * LANES) STRIPS(2, 8 * LANES) STRIPS(1, 8 * LANES)
    STRIPS(1, 4 * sizeof(real)) STRIPS(1, sizeof(real))
}

static void NAMED(sparse)(int count, const int *rows, const void *values, int first, int width,
                          void *table, void *line, int scatters) {
    if (scatters) NAMED(strips)(count, rows, values, first, width, table, line, 1);
    else NAMED(strips)(count, rows, values, first, width, table, line, 0);
}

/* The optimiser gives a slope and a step length. The prox takes that same length, so that the
   weights can rest only where the penalised objective is stationary. Momentum lengthens a steady
   step by 1 / (1 - momentum). */
TEMPLATE double NAMED(advance)(Rule rule, ptrdiff_t n, Slice slice, Proposal out, int is_adam,
                               int proposes, int shrinks) {
    real *weights = slice.weights, *mean = slice.mean, *square = slice.square, squares = 0;
    const real *gradient = slice.gradient;
    const real rate = rule.rate, memory = rule.memory, square_memory = rule.square_memory;
    const real fresh = 1 - rule.memory, square_fresh = 1 - rule.square_memory;
    const real ridge = rule.ridge, kept = rule.kept, epsilon = rule.epsilon;
    const real steady = rule.rate / (1 - rule.memory), l1 = rule.l1, l2 = rule.l2;
    const real ahead = rule.optimiser == NESTEROV ? memory : 1, own = rule.optimiser == NESTEROV;
    const double inverse_rate = 1 / rule.rate;
    _Pragma("omp simd reduction(+ : squares)")
    for (ptrdiff_t i = 0; i < n; i++) {
        const real old = weights[i], g = NAMED(flush)(gradient[i] + ridge * old, TINY);
        real slope, scale = 0, step = steady, move;
        squares += old * old;
        if (is_adam) {
            const real v = square_memory * square[i] + square_fresh * g * g;
            mean[i] = slope = NAMED(flush)(memory * mean[i] + fresh * g, TINY);
            square[i] = NAMED(flush)(v, TINY * TINY / 1024);
            scale = ROOT(v) + epsilon;
            step = rate / scale;
            move = step * slope;
        } else {
            mean[i] = move = NAMED(flush)(memory * mean[i] + rate * g, TINY);
            move = ahead * move + own * rate * g;
        }
        if (proposes) {
            out.start[i] = kept * old;
            out.stiffness[i] = (is_adam ? scale : fresh) * inverse_rate;
            out.slope[i] = is_adam ? slope : move * fresh * inverse_rate;
        } else {
            real w = kept * old - move;
            if (shrinks) w = (real)soft_threshold(w, step * l1) / (1 + step * l2);
            weights[i] = NAMED(flush)(w, TINY);
        }
    }
    return squares;
}

static double NAMED(update)(const Rule *rule, ptrdiff_t n, Slice slice, const Proposal *out) {
#define ADVANCE(out, ...)                                                           \
    (rule->optimiser == ADAM ? NAMED(advance)(*rule, n, slice, out, 1, __VA_ARGS__) \
                             : NAMED(advance)(*rule, n, slice, out, 0, __VA_ARGS__))
    if (out) return ADVANCE(*out, 1, 0);
    return rule->l1 || rule->l2 ? ADVANCE((Proposal){0}, 0, 1) : ADVANCE((Proposal){0}, 0, 0);
}

static void NAMED(column_squares)(int n_rows, int width, const void *matrix, double *out) {
    const real *x = matrix;
    for (int j = 0; j < width; j++) out[j] = 0;
    for (int i = 0; i < n_rows; i++, x += width)
        SIMD for (int j = 0; j < width; j++) out[j] += (double)x[j] * x[j];
}

static void NAMED(scale_columns)(int n_rows, int width, void *matrix, const double *factors) {
    real *x = matrix;
    for (int i = 0; i < n_rows; i++, x += width)
        SIMD for (int j = 0; j < width; j++) x[j] *= factors[j];
}

static const LayerKernels NAMED(layers) = {
    NAMED(are_finite), NAMED(widen), NAMED(narrow), NAMED(activate), NAMED(chain), NAMED(drop),
    NAMED(sparse), NAMED(update), NAMED(column_squares), NAMED(scale_columns),
};

#undef real
#undef NAMED
