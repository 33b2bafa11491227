/* The elementwise work of a neural network. `void *` arrays are all float64 or all float32. */
#ifndef REGCORE_LAYERS_H
#define REGCORE_LAYERS_H

#include <stddef.h>
#include <stdint.h>

typedef enum { IDENTITY, LOGISTIC, TANH, RELU } Activation;

typedef enum { ADAM, MOMENTUM, NESTEROV } Optimiser;

/* One step, on the gradient plus ridge * w. The weight is first multiplied by `kept`, and last goes
   through the prox of l1 |w| + l2 w^2 / 2. Without Adam, `memory` is the momentum. */
typedef struct {
    Optimiser optimiser;
    double rate, memory, square_memory, epsilon;
    double ridge, kept, l1, l2;
} Rule;

/* Weights, and for each its gradient and the running means of that and (for Adam) its square. */
typedef struct {
    void *weights, *mean, *square;
    const void *gradient;
} Slice;

/* A step that is yet to be taken: it leads to start - slope / stiffness. */
typedef struct {
    double *start, *slope, *stiffness;
} Proposal;

typedef struct {
    int (*are_finite)(ptrdiff_t n, const void *x);
    void (*widen)(ptrdiff_t n, const void *x, ptrdiff_t step, double *out);
    /* out = scale * x */
    void (*narrow)(ptrdiff_t n, double scale, const double *x, void *out, ptrdiff_t step);
    void (*activate)(Activation kind, ptrdiff_t n, void *x);
    /* Multiply by the activation's slope where its value is kept * x. */
    void (*chain)(Activation kind, ptrdiff_t n, const void *x, double kept, void *delta);
    /* Zero each entry with this chance, and scale up the rest. The key decides which, with the
       entry's index, or unless NULL its `places`. */
    void (*drop)(ptrdiff_t n, void *x, const int *places, double chance, uint64_t key);
    /* line = sum_k values[k] table[rows[k]], or if `scatters` table[rows[k] - first] +=
       values[k] line. */
    void (*sparse)(int count, const int *rows, const void *values, int first, int width,
                   void *table, void *line, int scatters);
    /* Take the step, or only propose it if `out` is not NULL. Returns the old sum of squares. */
    double (*update)(const Rule *rule, ptrdiff_t n, Slice slice, const Proposal *out);
    /* For a row-major matrix: each column's sum of squares, and each column times its factor. */
    void (*column_squares)(int n_rows, int width, const void *x, double *out);
    void (*scale_columns)(int n_rows, int width, void *x, const double *factors);
} LayerKernels;

#endif
