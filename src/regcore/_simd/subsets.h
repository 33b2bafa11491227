/* Part of kernels.c: the inner loops of the searches for a best subset. */

typedef int64_t flags __attribute__((vector_size(8 * LANES)));

static void rank_one(int n, Lines A, const double *a, const double *x) {
    for (int l = 0; l < A.count; l++) {
        double *line = A.data + l * A.ld;
        const double scale = a[l];
        SIMD for (int i = 0; i < n; i++) line[i] -= scale * x[i];
    }
}

TEMPLATE void trade_within(int n, Candidates each, Leaver leaver, double *best, int is_bounded) {
    SIMD for (int j = 0; j < n; j++) {
        const double u = leaver.row[j], pull = each.pull[j] + leaver.push * u;
        const double room = each.room[j] + leaver.stiffness * u * u;
        double step = pull / room;
        if (is_bounded) {
            step = step < each.lower[j] ? each.lower[j] : step;
            step = step > each.upper[j] ? each.upper[j] : step;
        }
        const double gain = step * (2 * pull - step * room) - leaver.cost;
        best[j] = room > LEAST_ROOM && gain > best[j] ? gain : best[j];
    }
}

static void trade(int n, Candidates each, Leaver leaver, double *best) {
    if (each.lower) trade_within(n, each, leaver, best, 1);
    else trade_within(n, each, leaver, best, 0);
}

/* The rotations all follow from the lengths of the column's tails, so none waits for another. */
static void project_out(Triangle from, int column, Triangle *to, double *work) {
    const int last = least(column, from.n_rows - 1);
    double *cosine = work, *sine = work + from.n_rows, *length = sine + from.n_rows;
    double sum = length[last + 1] = 0;
    for (int i = last; i >= 0; i--) {
        cosine[i] = from.data[i * from.ld + column];
        length[i] = sum += cosine[i] * cosine[i];
    }
    SIMD for (int i = 0; i <= last; i++) length[i] = sqrt(length[i]);
    SIMD for (int i = 0; i <= last; i++) {
        const double inverse = 1 / length[i];
        cosine[i] = length[i] > 0 ? cosine[i] * inverse : 1;
        sine[i] = length[i] > 0 ? length[i + 1] * inverse : 0;
    }
    for (int first = 0; first < column; first += LANES) {
        const int bottom = least(last, first + LANES - 1);
        vec carried = {0};
        for (int i = bottom; i >= 0; i--) {
            const vec row = VEC(from.data + i * from.ld + first);
            if (i < last) VEC(to->data + i * to->ld + first) = sine[i] * row - cosine[i] * carried;
            carried = cosine[i] * row + sine[i] * carried;
        }
    }
    double carried = cosine[last] * from.target[last];
    to->rest = from.rest;
    for (int i = last + 1; i < from.n_rows; i++) to->rest += from.target[i] * from.target[i];
    for (int i = last - 1; i >= 0; i--) {
        to->target[i] = sine[i] * from.target[i] - cosine[i] * carried;
        carried = cosine[i] * from.target[i] + sine[i] * carried;
    }
    to->n_rows = last;
}

TEMPLATE void square_block(Triangle R, int first, int a, int depth, const double *cross,
                           double scale, Lines out) {
    vec sum[4];
    UNROLL for (int k = 0; k < depth; k++) sum[k] = scale * cross[a + k] * VEC(cross + first);
    for (int i = 0; i < least(R.n_rows, first + LANES); i++)
        UNROLL for (int k = 0; k < depth; k++)
            sum[k] += R.data[i * R.ld + a + k] * VEC(R.data + i * R.ld + first);
    UNROLL for (int k = 0; k < depth; k++) VEC(out.data + (a + k) * out.ld + first) = sum[k];
}

static void square_strip(Triangle R, int start, const double *cross, double scale, Lines out) {
    for (int first = start; first < start + WIDEST_VECTOR; first += LANES) {
        int a = first;
        for (; a + 4 <= out.count; a += 4) square_block(R, first, a, 4, cross, scale, out);
        for (; a < out.count; a++) square_block(R, first, a, 1, cross, scale, out);
    }
}

static void complement(Lines from, int pivot, Lines to) {
    const double *row = from.data + pivot * from.ld, inverse = 1 / row[pivot];
    for (int first = 0; first < pivot; first += LANES) {
        const vec multiples = inverse * VEC(row + first);
        for (int i = first; i < pivot; i++)
            VEC(to.data + i * to.ld + first) =
                VEC(from.data + i * from.ld + first) - row[i] * multiples;
    }
}

static int has_indefinite_pair(Lines M, const double *row, double inverse, const double *diagonal,
                               int start, double *work) {
    flags lanes;
    UNROLL for (int k = 0; k < LANES; k++) lanes[k] = k;
    const int stop = M.count;
    double *left = work, *multiple = work + M.ld, least_left = INFINITY;
    for (int first = 0; first < stop; first += LANES) {
        VEC(multiple + first) = inverse * VEC(row + first);
        VEC(left + first) = VEC(diagonal + first) - VEC(multiple + first) * VEC(row + first);
    }
    /* With these positive, a pair's determinant tells all. */
    _Pragma("omp simd reduction(min : least_left)")
    for (int a = start; a < stop; a++) least_left = left[a] < least_left ? left[a] : least_left;
    flags fails = {0};
    for (int first = 0; first < stop; first += LANES) {
        const vec across = VEC(row + first), sizes = VEC(left + first);
        const double *entry = M.data + first;
        int a = start > first ? start : first + 1;
        for (; a < least(stop, first + LANES); a++) {
            const vec tie = VEC(entry + a * M.ld) - multiple[a] * across;
            fails |= (tie * tie >= left[a] * sizes) & (lanes < a - first);
        }
        flags signs = {0};
        for (; a < stop; a++) {
            const vec tie = VEC(entry + a * M.ld) - multiple[a] * across;
            signs |= (flags)(left[a] * sizes - tie * tie);
        }
        fails |= signs < 0;
    }
    int64_t any = !(least_left > 0);
    UNROLL for (int k = 0; k < LANES; k++) any |= fails[k];
    return any != 0;
}
