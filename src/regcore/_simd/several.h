/* Part of kernels.c: dense panels and sparse columns times a few vectors at once. BLAS would spend
   most of its time repacking the panel. */

enum { BREADTH = 5, MOST_DEPTH = 4, AHEAD = 48, SHORT_LINE = 256 };

/* A block of sums, so many from the panel by `breadth` vectors, fills the registers. */
TEMPLATE int depth_for(int breadth) {
    return LANES == 8 || breadth <= 3 ? MOST_DEPTH : 7 - breadth;
}

/* Call SOME(first, breadth) on about equal runs of the vectors, with a constant breadth. A lone
   vector would leave too few sums to hide their latency. */
#define BY_BREADTH(count)                                                         \
    for (int runs = ((count) + BREADTH - 1) / BREADTH, first = 0; runs; runs--) { \
        const int breadth = ((count) - first) / runs;                             \
        if (breadth == 1) SOME(first, 1);                                         \
        else if (breadth == 2) SOME(first, 2);                                    \
        else if (breadth == 3) SOME(first, 3);                                    \
        else if (breadth == 4) SOME(first, 4);                                    \
        else SOME(first, BREADTH);                                                \
        first += breadth;                                                         \
    }

/* For n >= LANES. A last, partial vector overlaps the one before, whose lanes it drops. */
TEMPLATE void dot_block(int n, Lines A, int line, int depth, Lines x, int first, int breadth,
                        Lines out) {
    typedef int64_t bits __attribute__((vector_size(8 * LANES)));
    vec sum[MOST_DEPTH][BREADTH] = {0};
    const double *a = A.data + line * A.ld, *v = x.data + first * x.ld;
    int i = 0;
    for (; i + LANES <= n; i += LANES)
        UNROLL for (int l = 0; l < depth; l++) {
            __builtin_prefetch(a + (l + 2 * MOST_DEPTH) * A.ld + i, 0, 2);
            UNROLL for (int k = 0; k < breadth; k++)
                sum[l][k] += VEC(a + l * A.ld + i) * VEC(v + k * x.ld + i);
        }
    if (i < n) {
        bits place = {0};
        UNROLL for (int k = 0; k < LANES; k++) place[k] = k;
        const bits is_new = place >= i - (n - LANES);
        UNROLL for (int l = 0; l < depth; l++)
            UNROLL for (int k = 0; k < breadth; k++)
                sum[l][k] += (vec)(is_new & (bits)(VEC(a + l * A.ld + n - LANES) *
                                                   VEC(v + k * x.ld + n - LANES)));
    }
    UNROLL for (int k = 0; k < breadth; k++)
        UNROLL for (int l = 0; l < depth; l++)
            out.data[(first + k) * out.ld + line + l] += total(sum[l][k]);
}

TEMPLATE void combine_block(int n, Lines A, int i, int depth, Lines x, int first, int breadth,
                            Lines out) {
    /* Further along a long line, and otherwise in the next panel. */
    const ptrdiff_t ahead = n > SHORT_LINE ? AHEAD : A.count * A.ld;
    vec sum[MOST_DEPTH][BREADTH] = {0};
    for (int l = 0; l < A.count; l++) {
        const double *a = A.data + l * A.ld + i;
        UNROLL for (int d = 0; d < depth * LANES; d += 8) __builtin_prefetch(a + ahead + d, 0, 2);
        UNROLL for (int d = 0; d < depth; d++)
            UNROLL for (int k = 0; k < breadth; k++)
                sum[d][k] += x.data[(first + k) * x.ld + l] * VEC(a + d * LANES);
    }
    UNROLL for (int d = 0; d < depth; d++)
        UNROLL for (int k = 0; k < breadth; k++)
            VEC(out.data + (first + k) * out.ld + i + d * LANES) += sum[d][k];
}

TEMPLATE void multiply_some(int n, Lines A, Lines x, int first, int breadth, Lines out, int dots) {
    const int depth = depth_for(breadth);
    int i = 0;
    if (dots && n >= LANES) {
        for (; i + depth <= A.count; i += depth) dot_block(n, A, i, depth, x, first, breadth, out);
        for (; i < A.count; i++) dot_block(n, A, i, 1, x, first, breadth, out);
        return;
    }
    for (; i + depth * LANES <= n; i += depth * LANES)
        combine_block(n, A, i, depth, x, first, breadth, out);
    for (; i + LANES <= n; i += LANES) combine_block(n, A, i, 1, x, first, breadth, out);
    for (int k = first; k < first + breadth && i < n; k++)
        for (int l = 0; l < A.count; l++)
            for (int e = i; e < n; e++)
                out.data[k * out.ld + (dots ? l : e)] +=
                    x.data[k * x.ld + (dots ? e : l)] * A.data[l * A.ld + e];
}

TEMPLATE void multiply_all(int n, Lines A, Lines x, Lines out, int dots) {
#define SOME(first, breadth) multiply_some(n, A, x, first, breadth, out, dots)
    BY_BREADTH(x.count)
#undef SOME
}

static void dots_each(int n, Lines A, Lines x, Lines out) { multiply_all(n, A, x, out, 1); }

static void combine_each(int n, Lines A, Lines x, Lines out) { multiply_all(n, A, x, out, 0); }

TEMPLATE void table_strip(int count, const int *rows, const double *values, ptrdiff_t width,
                          double *table, double *sums, int n_vectors, int scatters) {
    vec sum[2 * TABLE_STEP / LANES] = {0};
    UNROLL for (int c = 0; c < n_vectors * scatters; c++) sum[c] = VEC(sums + c * LANES);
    for (int k = 0; k < count; k++) {
        double *row = table + rows[k] * width;
        const double value = values[k];
        UNROLL for (int c = 0; c < n_vectors; c++) {
            if (scatters) VEC(row + c * LANES) += value * sum[c];
            else sum[c] += value * VEC(row + c * LANES);
        }
    }
    UNROLL for (int c = 0; c < n_vectors * !scatters; c++) VEC(sums + c * LANES) = sum[c];
}

static void sparse_table(int count, const int *rows, const double *values, int width, double *table,
                         double *sums, int scatters) {
    enum { N = TABLE_STEP / LANES };
    for (int c = 0; c < width; c += 2 * TABLE_STEP) {
        const int is_last = c + TABLE_STEP == width;
        if (is_last && scatters) table_strip(count, rows, values, width, table + c, sums + c, N, 1);
        else if (is_last) table_strip(count, rows, values, width, table + c, sums + c, N, 0);
        else if (scatters) table_strip(count, rows, values, width, table + c, sums + c, 2 * N, 1);
        else table_strip(count, rows, values, width, table + c, sums + c, 2 * N, 0);
    }
}
