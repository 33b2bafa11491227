/* Part of kernels.c: dense panels and sparse columns times a few vectors at once. BLAS would spend
   most of its time repacking the panel. */

/* A block of sums, DEPTH from the panel by BREADTH vectors, fills the registers. */
enum { DEPTH = LANES == 8 ? 4 : 2, BREADTH = 5 };

/* Call SOME with a constant: the number of vectors left, or at most BREADTH. */
#define BY_BREADTH(left)           \
    if ((left) == 1) SOME(1);      \
    else if ((left) == 2) SOME(2); \
    else if ((left) == 3) SOME(3); \
    else if ((left) == 4) SOME(4); \
    else SOME(BREADTH)

TEMPLATE void dot_block(int n, Lines A, int line, int depth, Lines x, int first, int breadth,
                        Lines out) {
    vec sum[DEPTH][BREADTH] = {0};
    const double *a = A.data + line * A.ld, *v = x.data + first * x.ld;
    int i = 0;
    for (; i + LANES <= n; i += LANES)
        UNROLL for (int l = 0; l < depth; l++) {
            __builtin_prefetch(a + (l + 2 * DEPTH) * A.ld + i, 0, 2);
            UNROLL for (int k = 0; k < breadth; k++)
                sum[l][k] += VEC(a + l * A.ld + i) * VEC(v + k * x.ld + i);
        }
    UNROLL for (int l = 0; l < depth; l++)
        UNROLL for (int k = 0; k < breadth; k++) {
            double result = total(sum[l][k]);
            for (int e = i; e < n; e++) result += a[l * A.ld + e] * v[k * x.ld + e];
            out.data[(first + k) * out.ld + line + l] += result;
        }
}

TEMPLATE void combine_block(Lines A, int i, int depth, Lines x, int first, int breadth, Lines out) {
    vec sum[DEPTH][BREADTH] = {0};
    for (int l = 0; l < A.count; l++)
        UNROLL for (int d = 0; d < depth; d++) {
            const double *a = A.data + l * A.ld + i + d * LANES;
            __builtin_prefetch(a + A.count * A.ld, 0, 2);
            UNROLL for (int k = 0; k < breadth; k++)
                sum[d][k] += x.data[(first + k) * x.ld + l] * VEC(a);
        }
    UNROLL for (int d = 0; d < depth; d++)
        UNROLL for (int k = 0; k < breadth; k++)
            VEC(out.data + (first + k) * out.ld + i + d * LANES) += sum[d][k];
}

TEMPLATE void multiply_some(int n, Lines A, Lines x, int first, int breadth, Lines out, int dots) {
    int i = 0;
    if (dots) {
        for (; i + DEPTH <= A.count; i += DEPTH) dot_block(n, A, i, DEPTH, x, first, breadth, out);
        for (; i < A.count; i++) dot_block(n, A, i, 1, x, first, breadth, out);
        return;
    }
    for (; i + DEPTH * LANES <= n; i += DEPTH * LANES)
        combine_block(A, i, DEPTH, x, first, breadth, out);
    for (; i + LANES <= n; i += LANES) combine_block(A, i, 1, x, first, breadth, out);
    for (int k = first; k < first + breadth && i < n; k++)
        for (int l = 0; l < A.count; l++)
            for (int e = i; e < n; e++)
                out.data[k * out.ld + e] += x.data[k * x.ld + l] * A.data[l * A.ld + e];
}

TEMPLATE void multiply_all(int n, Lines A, Lines x, Lines out, int dots) {
    for (int k = 0; k < x.count; k += BREADTH) {
#define SOME(breadth) multiply_some(n, A, x, k, breadth, out, dots)
        BY_BREADTH(x.count - k);
#undef SOME
    }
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
