/* Part of kernels.c: rounded columns, and the intervals around gradients. */

TEMPLATE double largest_size(int n, const double *x) {
    double largest = 0;
    _Pragma("omp simd reduction(max : largest)")
    for (int i = 0; i < n; i++) largest = fabs(x[i]) > largest ? fabs(x[i]) : largest;
    return largest;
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

static double quantise(int n, const double *x, int8_t *high, int8_t *low, double *low_norm) {
    const double largest = largest_size(n, x);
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
