/* Part of kernels.c: triangular solves.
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
