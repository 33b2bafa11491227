/* The vector kernels, as one table of functions per instruction set. */
#ifndef REGCORE_KERNELS_H
#define REGCORE_KERNELS_H

#include <stddef.h>
#include <stdint.h>

/* The user's dense matrix, read in place. */
typedef struct {
    const void *data;
    ptrdiff_t stride; /* elements between rows if row_major, else between columns */
    int row_major;
    int single;       /* float32 rather than float64 */
} Matrix;

/* Rows [row, row + n_rows) of some columns: features[k], or first + k if features is NULL. */
typedef struct {
    int row, n_rows;
    const int *features;
    int first, n_columns;
} Block;

/* Per feature, sums over rows of d = x - shift. With `sum` NULL only `cross` is formed. */
typedef struct {
    double *cross;     /* residual * d */
    double *sum;       /* weight * d */
    double *squares;   /* weight * d^2 */
    double *magnitude; /* weight * |d| */
} Moments;

/* Per feature: an interval that holds the gradient, the column's 2-norm and 1-norm (`mass`, which
   may be NULL), and the exchange rates from gradient to alpha. */
typedef struct {
    double *centre, *radius;
    const double *norm, *mass, *rise, *fall;
} Enclosure;

/* The new residual is `carry` times the old, plus a vector of 2-norm `distance` whose largest
   entry is `peak`. */
typedef struct {
    double carry, distance, peak;
} Drift;

/* Contiguous vectors, `ld` apart. */
typedef struct {
    double *data;
    ptrdiff_t ld;
    int count;
} Lines;

/* An elementwise proximal map. Beside each kind are its parameters, in order. */
typedef enum {
    MAP_SOFT,    /* threshold */
    MAP_ELASTIC, /* threshold, divisor */
    MAP_HARD,    /* threshold */
    MAP_MCP,     /* step, alpha, gamma */
    MAP_SCAD,    /* step, alpha, gamma */
    MAP_POWER,   /* strength, q */
    MAP_CLIP,    /* radius */
    MAP_LOWER,   /* the least size that stays, and what is left of it */
} MapKind;

typedef struct {
    MapKind kind;
    double first, second, third;
} Map;

/* Per feature outside a subset, which is refitted: minus the gradient, the squared length of the
   part of its column that the subset does not span, and its bounds (or NULL). */
typedef struct {
    double *pull, *room;
    const double *lower, *upper;
} Candidates;

/* A feature that leaves a subset. Its going adds push * row to the pulls, stiffness * row^2 to the
   rooms, and `cost` to the objective. */
typedef struct {
    const double *row;
    double push, stiffness, cost;
} Leaver;

/* With less room than this, a unit column depends on the subset as far as a Gram can tell. */
#define LEAST_ROOM 1e-11

/* Columns and a target, rotated so that the columns are upper triangular. Rows are `ld` apart, and
   padded to a multiple of WIDEST_VECTOR with finite numbers. `rest` is the target's sum of squares
   beyond these rows. */
typedef struct {
    double *data, *target;
    ptrdiff_t ld;
    int n_rows;
    double rest;
} Triangle;

enum { WIDEST_VECTOR = 8 };

/* Byte columns are read in runs of this length: pad their storage, and zero-pad the residual. */
enum { BYTE_RUN = 32 };

enum { PANEL_WIDTH = 32, TABLE_STEP = 8 };

typedef struct {
    double (*dot)(int n, const double *x, const double *y);
    double (*weighted_dot)(int n, const double *weights, const double *x, const double *y);
    double (*sum)(int n, const double *x);
    /* These three may work in place. `less_one` is out - 1, without the cancellation. */
    void (*sqrt)(int n, const double *x, double *out);
    void (*exp)(int n, const double *x, double *out, double *less_one);
    void (*log1p)(int n, const double *x, double *out);
    /* out += a x y z, elementwise; z may be NULL */
    void (*add_product)(int n, double a, const double *x, const double *y, const double *z,
                        double *out);
    /* y += a x */
    void (*axpy)(int n, double a, const double *x, double *y);
    /* out[k] = A_k . x, where A_k = A + k ld */
    void (*dots)(int n, int count, const double *A, ptrdiff_t ld, const double *x, double *out);
    /* out += sum_k a[k] x[k], for at most four vectors */
    void (*add_vectors)(int n, int count, const double *const *x, const double *a, double *out);
    /* out += sum_k c[k] A_k, skipping zero c[k] */
    void (*combine)(int n, int count, const double *A, ptrdiff_t ld, const double *c, double *out);
    /* out_k[l] += A_l . x_k, and out_k += sum_l x_k[l] A_l, for lines A_l of length n */
    void (*dots_each)(int n, Lines A, Lines x, Lines out);
    void (*combine_each)(int n, Lines A, Lines x, Lines out);
    /* (x, y) = (c x + s y, c y - s x) */
    void (*rotate)(int n, double c, double s, double *x, double *y);
    /* sums += values[k] * band[rows[k] - start] for the leading entries with rows[k] < stop, where
       sums and the band's rows are PANEL_WIDTH long. Returns the number of those entries. */
    int (*sparse_times_band)(int count, const int *rows, const double *values, int start, int stop,
                             const double *band, double *sums);
    /* sums = sum_k values[k] table[rows[k]], or if `scatters` table[rows[k]] += values[k] sums.
       The rows and sums are `width` long, a multiple of TABLE_STEP. */
    void (*sparse_table)(int count, const int *rows, const double *values, int width, double *table,
                         double *sums, int scatters);
    /* B_k = L^-1 B_k, for a lower triangular, column-major L */
    void (*solve_lower)(int n, const double *L, ptrdiff_t ld, int count, double *B, ptrdiff_t ldb);
    /* x = L^-T x */
    void (*solve_upper)(int n, const double *L, ptrdiff_t ld, double *x);
    /* Add a block's sums to `out`. A row-major block must be a run of columns. */
    void (*moments)(const Matrix *X, Block block, const double *shift, const double *weights,
                    const double *residual, Moments out);
    /* out[i] += sum of c[j] (x_ij - shift[j]) over a block, which if row-major must be a run. */
    void (*times)(const Matrix *X, Block block, const double *shift, const double *c, double *out);
    /* Copy (x - centre) * gain * root to `out`, row-major only if X is too. `root` may be NULL. */
    void (*pack)(const Matrix *X, Block block, const double *centre, const double *gain,
                 const double *root, double *out, ptrdiff_t ld, int row_major);
    /* Round x to step * (256 high + low). Returns step, and sets the 2-norm of low. */
    double (*quantise)(int n, const double *x, int8_t *high, int8_t *low, double *low_norm);
    /* out[k] = (column features[k] of Q) . r, exactly */
    void (*byte_dots)(int n, int count, const int *features, const int8_t *Q, const int16_t *r,
                      double *out);
    /* Move the intervals with the residual, and list the features whose
       pressure, max((radius + centre) rise, (radius - centre) fall), exceeds alpha. */
    int (*sift)(int count, Enclosure box, Drift drift, double alpha, int *out);
    /* out = map(x), in float32 if `single`. It may work in place. */
    void (*map)(const Map *map, int n, const void *x, void *out, int single);
    /* The same, for an `out` that is too large to stay in the cache. */
    void (*map_past_cache)(const Map *map, int n, const void *x, void *out, int single);
    /* A_l -= a[l] x */
    void (*rank_one)(int n, Lines A, const double *a, const double *x);
    /* Raise best[j] to the fall in the objective if candidate j replaces the leaver. */
    void (*trade)(int n, Candidates each, Leaver leaver, double *best);
    /* The columns before `column`, and the target, less their parts along it. `work` has room for
       3 n_rows + 1. */
    void (*project_out)(Triangle from, int column, Triangle *to, double *work);
    /* WIDEST_VECTOR columns of R'R + scale cross cross'. From here on, matrices are lower halves,
       padded as a Triangle is. */
    void (*square_strip)(Triangle R, int start, const double *cross, double scale, Lines out);
    /* The Schur complement of one pivot, in the rows before it. */
    void (*complement)(Lines from, int pivot, Lines to);
    /* Whether M - inverse row row' has a principal 2 x 2 block, with a row from `start` on, that is
       not positive definite. `work` gets its diagonal, and from M.ld on inverse * row. */
    int (*has_indefinite_pair)(Lines M, const double *row, double inverse, const double *diagonal,
                               int start, double *work);
    /* The `LayerKernels` of layers.h, for float64 and for float32. */
    const void *layers[2];
    /* Round x to step * out, and return step. */
    double (*shorten)(int n, const double *x, int16_t *out);
    /* out += sum_k factors[k] (A_k . x) A_k, in float32, where A_k = A + k n */
    void (*short_square)(int n, int count, const int16_t *A, const float *factors, const float *x,
                         float *out);
    /* out[k ld + l] = A_l . x_k, where x_k = x + k n */
    void (*short_dots)(int n, int count, const int16_t *A, int n_vectors, const float *x,
                       double *out, ptrdiff_t ld);
    /* out_k += sum_l c[k ld + l] A_l, where out_k = out + k n */
    void (*short_combine)(int n, int count, const int16_t *A, int n_vectors, const float *c,
                          ptrdiff_t ld, float *out);
} Kernels;

/* The table for "baseline", "avx2" or "avx512"; NULL if this build or processor lacks it. */
const Kernels *regcore_kernels(const char *name);

#endif
