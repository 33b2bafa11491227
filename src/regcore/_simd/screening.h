/* Part of kernels.c: rounded columns, and the intervals around gradients. */

TEMPLATE double largest_size(int n, const double *x) {
    double largest = 0;
    _Pragma("omp simd reduction(max : largest)")
    for (int i = 0; i < n; i++) largest = fabs(x[i]) > largest ? fabs(x[i]) : largest;
    return largest;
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
