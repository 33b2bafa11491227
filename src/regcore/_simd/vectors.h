/* Part of kernels.c: sums and updates of vectors and panels. */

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
