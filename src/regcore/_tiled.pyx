"""The Gram of dense columns, and their products with several vectors, a tile at a time."""

from libc.string cimport memset

from regcore._blas cimport add_cross_product, add_square, transposed
from regcore._cost cimport blas_cost, stream_cost
from regcore._isa cimport Lines, simd
from regcore._memory cimport reserve
from regcore._team cimport share

cdef enum:
    # A tile is at most this wide, and about this many entries, to stay in the level 2 cache.
    PANEL = 512
    TILE_ENTRIES = 1 << 15
    FEWEST_TILE_ROWS = 256
    # A tile for products has this many contiguous rows or columns.
    PRODUCT_LINES = 16


cdef struct GramJob:
    void* design
    const double* root
    int first
    int n_old_panels
    int n_new_panels
    int n_parts
    int tile_rows
    size_t tile_size
    double* out
    int ld


cdef struct ProductJob:
    void* design
    const Tile* whole
    int size
    int count
    const double* given
    double* out
    bint is_transposed
    int n_parts


cdef class TiledDesign(LocalDesign):
    cdef Tile tile(self, Block slots, const double* root, double* buffer) noexcept nogil:
        """A run of held columns, in `buffer` or wherever they lie.

        They are times `root` unless that is NULL, and may then lack the rows where it is zero.
        """
        pass

    cdef bint tiles_by_rows(self) noexcept nogil:
        pass

    cdef double gram_cost(self, int first) noexcept nogil:
        cdef double size = self.held.size
        if first == size:
            return 0
        return (blas_cost(self.n_rows * (size * size - <double>first * first))
                + stream_cost(self.n_rows * size))

    cdef int gram(self, int first, double* out, int ld) except -1 nogil:
        return self.weighted_gram(self.weights, NULL if self.uniform else self.root, first, out, ld)

    cdef int weighted_gram(self, const double* weights, const double* root, int first, double* out,
                           int ld) except -1 nogil:
        """Tasks are pairs of column panels, over a part of the rows if the pairs are few."""
        cdef int slot, part, size = self.held.size, n_new = size - first
        cdef double cost = self.gram_cost(first)
        cdef int threads = self.team.parts(cost)
        cdef GramJob job
        job.design, job.root, job.first, job.out, job.ld = <void*>self, root, first, out, ld
        job.n_new_panels = (n_new + PANEL - 1) // PANEL
        job.n_old_panels = max((first + PANEL - 1) // PANEL, min(first // 32, 2 * threads - 2))
        cdef int n_pairs = count_pairs(&job)
        job.tile_rows = min(self.n_rows, max(FEWEST_TILE_ROWS, TILE_ENTRIES // size // 8 * 8))
        job.tile_size = <size_t>job.tile_rows * min(size, PANEL)
        job.n_parts = max(1, min((2 * threads - 1) // n_pairs, threads,
                                 self.n_rows // (4 * job.tile_rows)))
        reserve(self, &self.scratch, 2 * job.tile_size * self.team.size)
        cdef size_t part_size = <size_t>n_new * ld
        cdef double* parts = reserve(self, &self.partials, (job.n_parts - 1) * part_size)
        self.team.run(gram_task, &job, n_pairs * job.n_parts, cost)
        for part in range(job.n_parts - 1):
            for slot in range(first, size):
                simd.axpy(slot + 1, 1, parts + part * part_size + <size_t>(slot - first) * ld,
                          out + <size_t>slot * ld)
        return 0

    cdef int multiply_each(self, int count, const double* w, double* out) except -1 nogil:
        if count == 1:
            return self.multiply(w, out)
        return self.products(count, w, out, False, NULL)

    cdef int correlate_each(self, int count, const double* vectors, double* out) except -1 nogil:
        if count == 1:
            return self.correlate(vectors, 0, out)
        return self.products(count, vectors, out, True, NULL)

    cdef int products(self, int count, const double* given, double* out, bint is_transposed,
                      const Tile* whole) except -1 nogil:
        """With the held columns, or unless NULL a `whole` matrix. Tasks are parts of the rows."""
        cdef double cost = count / 2.0 * (
            stream_cost(<double>self.n_rows * whole.n_columns) if whole else self.pass_cost())
        cdef ProductJob job = ProductJob(
            <void*>self, whole, whole.n_columns if whole else self.held.size, count, given, out,
            is_transposed, min(self.team.parts(cost), self.n_rows))
        cdef size_t part, size = <size_t>count * job.size * is_transposed
        memset(out, 0, (size if is_transposed else <size_t>count * self.n_rows) * sizeof(double))
        reserve(self, &self.scratch, TILE_ENTRIES * <size_t>self.team.size)
        cdef double* parts = reserve(self, &self.partials, (job.n_parts - 1) * size)
        memset(parts, 0, (job.n_parts - 1) * size * sizeof(double))
        self.team.run(product_task, &job, job.n_parts, cost)
        for part in range(job.n_parts - 1):
            simd.axpy(size, 1, parts + part * size, out)
        return 0


cdef inline Tile part_of(Tile whole, Block block) noexcept nogil:
    cdef size_t row = block.row, column = block.first
    cdef size_t skipped = row * whole.ld + column if whole.row_major else column * whole.ld + row
    return Tile(whole.data + skipped, whole.ld, block.n_rows, block.n_columns, whole.row_major)


cdef void product_task(void* context, int start, int stop, int worker) noexcept nogil:
    cdef int part
    for part in range(start, stop):
        add_products(<TiledDesign>(<ProductJob*>context).design, <ProductJob*>context, part, worker)


cdef void add_products(TiledDesign design, ProductJob* job, int part, int worker) noexcept nogil:
    cdef int n = design.n_rows, size = job.size, stop = share(n, part + 1, job.n_parts)
    cdef size_t count = job.count
    cdef double* given = <double*>job.given
    cdef double* sums = design.partials.data + (part - 1) * count * size if part else job.out
    cdef Block block = Block(share(n, part, job.n_parts), 0, NULL, 0, 0)
    cdef bint by_rows = job.whole.row_major if job.whole else design.tiles_by_rows()
    cdef int height = PRODUCT_LINES if by_rows else TILE_ENTRIES // PRODUCT_LINES
    cdef Tile tile
    cdef Lines by_row, by_column
    while block.row < stop and not design.team.cancelled(worker):
        block.first, block.n_rows = 0, min(height, stop - block.row)
        while block.first < size:
            block.n_columns = min(TILE_ENTRIES // height, size - block.first)
            tile = part_of(job.whole[0], block) if job.whole else design.tile(
                block, NULL, design.scratch.data + worker * TILE_ENTRIES)
            by_row = Lines((given if job.is_transposed else job.out) + block.row, n, count)
            by_column = Lines((sums if job.is_transposed else given) + block.first, size, count)
            if job.is_transposed:
                add_tile_times(transposed(tile), by_row, by_column)
            else:
                add_tile_times(tile, by_column, by_row)
            block.first += block.n_columns
        block.row += block.n_rows


cdef inline void add_tile_times(Tile tile, Lines x, Lines out) noexcept nogil:
    if tile.row_major:
        simd.dots_each(tile.n_columns, Lines(<double*>tile.data, tile.ld, tile.n_rows), x, out)
    else:
        simd.combine_each(tile.n_rows, Lines(<double*>tile.data, tile.ld, tile.n_columns), x, out)


cdef int count_pairs(GramJob* job) noexcept nogil:
    return job.n_new_panels * job.n_old_panels + job.n_new_panels * (job.n_new_panels + 1) // 2


cdef Block panel(GramJob* job, int index) noexcept nogil:
    """The slots of a panel. Old slots' panels come first."""
    cdef int start = 0, count = job.first, n_panels = job.n_old_panels
    if index >= job.n_old_panels:
        index -= job.n_old_panels
        start, n_panels = job.first, job.n_new_panels
        count = (<TiledDesign>job.design).held.size - start
    return Block(0, 0, NULL, start + share(count, index, n_panels),
                 share(count, index + 1, n_panels) - share(count, index, n_panels))


cdef void gram_task(void* context, int start, int stop, int worker) noexcept nogil:
    cdef GramJob* job = <GramJob*>context
    cdef int item, left, right
    for item in range(start, stop):
        left, right = item // job.n_parts, job.n_old_panels
        while left > right:
            left -= right + 1
            right += 1
        add_panel_pair(<TiledDesign>job.design, job, panel(job, left), panel(job, right),
                       item % job.n_parts, worker)


cdef void add_panel_pair(TiledDesign design, GramJob* job, Block left, Block right, int part,
                         int worker) noexcept nogil:
    cdef double* buffer = design.scratch.data + 2 * worker * job.tile_size
    cdef double* out = job.out + <size_t>right.first * job.ld + left.first
    if part:
        out = design.partials.data + left.first + job.ld * (
            <size_t>(part - 1) * (design.held.size - job.first) + right.first - job.first)
    cdef double scale = 1 if job.root else design.weights[0]
    cdef int row = share(design.n_rows, part, job.n_parts)
    cdef int stop = share(design.n_rows, part + 1, job.n_parts)
    cdef Tile columns
    cdef size_t k
    for k in range(<size_t>right.n_columns):
        memset(out + k * job.ld, 0, left.n_columns * sizeof(double))
    while row < stop and not design.team.cancelled(worker):
        left.row = right.row = row
        left.n_rows = right.n_rows = min(job.tile_rows, stop - row)
        columns = design.tile(right, job.root, buffer)
        if not columns.n_rows:
            pass
        elif left.first == right.first:
            add_square("U", scale, columns, out, job.ld)
        else:
            add_cross_product(scale, design.tile(left, job.root, buffer + job.tile_size),
                              columns, out, job.ld)
        row += right.n_rows
