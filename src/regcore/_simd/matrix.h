/* Part of kernels.c: the user's matrix, read in place for its moments, products and copies. */

TEMPLATE double entry(const void *data, ptrdiff_t index, int single) {
    return single ? ((const float *)data)[index] : ((const double *)data)[index];
}

TEMPLATE int feature(Block block, int k) {
    return block.features ? block.features[k] : block.first + k;
}

TEMPLATE vec entries(const void *data, ptrdiff_t index, int single) {
    if (!single) return VEC((const double *)data + index);
    /* GCC makes one instruction of this loop, and several of a widening __builtin_convertvector. */
    vec wide = {0};
    UNROLL for (int k = 0; k < LANES; k++) wide[k] = ((const float *)data)[index + k];
    return wide;
}

TEMPLATE void fetch(Matrix X, ptrdiff_t index, int single) {
    __builtin_prefetch((const char *)X.data + index * (single ? 4 : 8));
}

typedef struct {
    vec cross, sum, squares, magnitude;
} Lanes;

TEMPLATE void accumulate(Lanes *lanes, vec d, vec weight, vec residual, int all) {
    typedef int64_t bits __attribute__((vector_size(8 * LANES)));
    lanes->cross += residual * d;
    if (!all) return;
    const vec weighted = weight * d;
    lanes->sum += weighted;
    lanes->squares += weighted * d;
    lanes->magnitude += (vec)((bits)weighted & INT64_MAX);
}

TEMPLATE void store(Moments out, int j, double cross, double sum, double squares, double magnitude,
                    int all) {
    out.cross[j] += cross;
    if (all) out.sum[j] += sum, out.squares[j] += squares, out.magnitude[j] += magnitude;
}

/* What is too short for a vector: rows [start, stop) of one column. */
TEMPLATE void add_entries(Matrix X, int start, int stop, int j, double shift, const double *weights,
                          const double *residual, Moments out, int single, int all) {
    double cross = 0, sum = 0, squares = 0, magnitude = 0;
    for (ptrdiff_t i = start; i < stop; i++) {
        const ptrdiff_t index = X.row_major ? i * X.stride + j : j * X.stride + i;
        const double d = entry(X.data, index, single) - shift;
        cross += residual[i] * d;
        sum += weights[i] * d;
        squares += weights[i] * d * d;
        magnitude += fabs(weights[i] * d);
    }
    store(out, j, cross, sum, squares, magnitude, all);
}

/* Lanes are columns. A last, partial vector overlaps the one before, whose lanes it drops. */
TEMPLATE void add_rows(Matrix X, Block block, int start, int stop, const double *shift,
                       const double *weights, const double *residual, Moments out, int single,
                       int all) {
    const int end = block.first + block.n_columns;
    for (int next = block.first; next < end; next += LANES) {
        const int j = least(next, end - LANES);
        Lanes s = {0};
        for (ptrdiff_t i = start; i < stop; i++) {
            fetch(X, (i + stop - start) * X.stride + j, single);
            accumulate(&s, entries(X.data, i * X.stride + j, single) - VEC(shift + j),
                       weights[i] - (vec){0}, residual[i] - (vec){0}, all);
        }
        if (j == next) {
            VEC(out.cross + j) += s.cross;
            if (!all) continue;
            VEC(out.sum + j) += s.sum, VEC(out.squares + j) += s.squares;
            VEC(out.magnitude + j) += s.magnitude;
        } else {
            for (int k = next - j; k < LANES; k++)
                store(out, j + k, s.cross[k], s.sum[k], s.squares[k], s.magnitude[k], all);
        }
    }
}

/* Lanes are rows. Several columns at once keep more of memory's bandwidth busy. */
TEMPLATE void add_columns(Matrix X, Block block, int first, int count, const double *shift,
                          const double *weights, const double *residual, Moments out, int single,
                          int all) {
    const int stop = block.row + block.n_rows;
    Lanes s[4] = {0};
    int j[4], i = block.row;
    UNROLL for (int c = 0; c < count; c++) j[c] = feature(block, first + c);
    for (; i + LANES <= stop; i += LANES)
        UNROLL for (int c = 0; c < count; c++)
            accumulate(s + c, entries(X.data, j[c] * X.stride + i, single) - shift[j[c]],
                       VEC(weights + i), VEC(residual + i), all);
    UNROLL for (int c = 0; c < count; c++) {
        store(out, j[c], total(s[c].cross), total(s[c].sum), total(s[c].squares),
              total(s[c].magnitude), all);
        add_entries(X, i, stop, j[c], shift[j[c]], weights, residual, out, single, all);
    }
}

TEMPLATE void add_block(Matrix X, Block block, const double *shift, const double *weights,
                        const double *residual, Moments out, int single, int all) {
    const int stop = block.row + block.n_rows;
    if (!X.row_major) {
        int k = 0;
        for (; k + 4 <= block.n_columns; k += 4)
            add_columns(X, block, k, 4, shift, weights, residual, out, single, all);
        for (; k < block.n_columns; k++)
            add_columns(X, block, k, 1, shift, weights, residual, out, single, all);
        return;
    }
    const int height = 8 + 512 / block.n_columns;
    for (int row = block.row; row < stop; row += height) {
        const int end = least(row + height, stop);
        if (block.n_columns >= LANES)
            add_rows(X, block, row, end, shift, weights, residual, out, single, all);
        else
            for (int j = block.first; j < block.first + block.n_columns; j++)
                add_entries(X, row, end, j, shift[j], weights, residual, out, single, all);
    }
}

static void moments(const Matrix *X, Block block, const double *shift, const double *weights,
                    const double *residual, Moments out) {
    if (X->single && out.sum) add_block(*X, block, shift, weights, residual, out, 1, 1);
    else if (X->single) add_block(*X, block, shift, weights, residual, out, 1, 0);
    else if (out.sum) add_block(*X, block, shift, weights, residual, out, 0, 1);
    else add_block(*X, block, shift, weights, residual, out, 0, 0);
}

TEMPLATE void times_rows(Matrix X, Block block, ptrdiff_t i, int count, const double *shift,
                         const double *c, double *out, int single) {
    const int end = block.first + block.n_columns;
    vec sum[4] = {0};
    int j = block.first;
    for (; j + LANES <= end; j += LANES)
        UNROLL for (int r = 0; r < count; r++) {
            fetch(X, (i + r + 8) * X.stride + j, single);
            sum[r] += (entries(X.data, (i + r) * X.stride + j, single) - VEC(shift + j)) * VEC(c + j);
        }
    UNROLL for (int r = 0; r < count; r++) {
        double result = total(sum[r]);
        for (int k = j; k < end; k++)
            result += (entry(X.data, (i + r) * X.stride + k, single) - shift[k]) * c[k];
        out[i + r] += result;
    }
}

TEMPLATE void times_block(Matrix X, Block block, const double *shift, const double *c, double *out,
                          int single) {
    const int stop = block.row + block.n_rows;
    int i = block.row;
    if (X.row_major) {
        for (; i + 4 <= stop; i += 4) times_rows(X, block, i, 4, shift, c, out, single);
        for (; i < stop; i++) times_rows(X, block, i, 1, shift, c, out, single);
        return;
    }
    for (int k = 0; k < block.n_columns; k++) {
        const int j = feature(block, k);
        const double factor = c[j], centre = shift[j];
        if (factor == 0) continue;
        SIMD for (i = block.row; i < stop; i++)
            out[i] += factor * (entry(X.data, j * X.stride + i, single) - centre);
    }
}

static void times(const Matrix *X, Block block, const double *shift, const double *c, double *out) {
    if (X->single) times_block(*X, block, shift, c, out, 1);
    else times_block(*X, block, shift, c, out, 0);
}

TEMPLATE void pack_by_rows(Matrix X, Block block, const double *centre, const double *gain,
                           const double *root, double *out, ptrdiff_t ld, int single, int run) {
    for (int i = block.row; i < block.row + block.n_rows; i++, out += ld) {
        const double weight = root ? root[i] : 1;
        for (int next = 0; next < block.n_columns; next += run ? LANES : 1) {
            const int k = run ? least(next, block.n_columns - LANES) : next, j = feature(block, k);
            const ptrdiff_t index = i * X.stride + j;
            if (run)
                VEC(out + k) =
                    (entries(X.data, index, single) - VEC(centre + j)) * VEC(gain + j) * weight;
            else
                out[k] = (entry(X.data, index, single) - centre[j]) * gain[j] * weight;
        }
    }
}

/* Pack `count` rows from the block's row `start` on, into columns. */
TEMPLATE void pack_strip(Matrix X, Block block, int start, int count, const double *centre,
                         const double *gain, const double *root, double *out, ptrdiff_t ld,
                         int single, int from_rows) {
    const int row = block.row + start;
    for (int k = 0; k < block.n_columns; k++) {
        const int j = feature(block, k);
        const double shift = centre[j], factor = gain[j];
        double *column = out + k * ld + start;
        /* The hardware does not prefetch across rows that lie pages apart. */
        if (from_rows && (block.features || k % 8 == 0))
            UNROLL for (int i = row + count; i < row + 2 * count; i++)
                fetch(X, i * X.stride + j, single);
        SIMD for (int i = 0; i < count; i++) {
            const ptrdiff_t index = from_rows ? (row + i) * X.stride + j : j * X.stride + row + i;
            const double weight = root ? root[row + i] : 1;
            column[i] = (entry(X.data, index, single) - shift) * factor * weight;
        }
    }
}

TEMPLATE void pack_block(Matrix X, Block block, const double *centre, const double *gain,
                         const double *root, double *out, ptrdiff_t ld, int row_major, int single) {
    if (row_major && (block.features || block.n_columns < LANES)) {
        pack_by_rows(X, block, centre, gain, root, out, ld, single, 0);
    } else if (row_major) {
        pack_by_rows(X, block, centre, gain, root, out, ld, single, 1);
    } else if (!X.row_major) {
        pack_strip(X, block, 0, block.n_rows, centre, gain, root, out, ld, single, 0);
    } else {
        int i = 0;
        for (; i + 8 <= block.n_rows; i += 8)
            pack_strip(X, block, i, 8, centre, gain, root, out, ld, single, 1);
        for (; i < block.n_rows; i++)
            pack_strip(X, block, i, 1, centre, gain, root, out, ld, single, 1);
    }
}

static void pack(const Matrix *X, Block block, const double *centre, const double *gain,
                 const double *root, double *out, ptrdiff_t ld, int row_major) {
    if (X->single && root) pack_block(*X, block, centre, gain, root, out, ld, row_major, 1);
    else if (X->single) pack_block(*X, block, centre, gain, NULL, out, ld, row_major, 1);
    else if (root) pack_block(*X, block, centre, gain, root, out, ld, row_major, 0);
    else pack_block(*X, block, centre, gain, NULL, out, ld, row_major, 0);
}
