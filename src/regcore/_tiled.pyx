"""The Gram of dense columns, by BLAS on tiles that stay in cache."""

from libc.string cimport memset

from regcore._blas cimport add_cross_product, add_square
from regcore._cost cimport blas_cost, stream_cost
from regcore._isa cimport simd
from regcore._memory cimport reserve
from regcore._team cimport share

cdef enum:
    # A tile is at most this wide, and about this many entries, to stay in the level 2 cache.
    PANEL = 512
    TILE_ENTRIES = 1 << 15
    FEWEST_TILE_ROWS = 256


cdef struct GramJob:
    void* design
    int first
    int n_old_panels
    int n_new_panels
    int n_parts
    int tile_rows
    size_t tile_size
    double* out
    int ld


cdef class TiledDesign(LocalDesign):
    cdef Tile tile(self, Block slots, bint weighted, double* buffer) noexcept nogil:
        """A run of held columns, times `root` if weighted, in `buffer` or wherever they lie."""
        pass

    cdef double gram_cost(self, int first) noexcept nogil:
        cdef double size = self.held.size
        if first == size:
            return 0
        return (blas_cost(self.n_rows * (size * size - <double>first * first))
                + stream_cost(self.n_rows * size))

    cdef int gram(self, int first, double* out, int ld) except -1 nogil:
        """Tasks are pairs of column panels, over a part of the rows if the pairs are few."""
        cdef int slot, part, size = self.held.size, n_new = size - first
        cdef double cost = self.gram_cost(first)
        cdef int threads = self.team.parts(cost)
        cdef GramJob job
        job.design, job.first, job.out, job.ld = <void*>self, first, out, ld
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
    cdef double scale = design.weights[0] if design.uniform else 1
    cdef int row = share(design.n_rows, part, job.n_parts)
    cdef int stop = share(design.n_rows, part + 1, job.n_parts)
    cdef Tile columns
    cdef size_t k
    for k in range(<size_t>right.n_columns):
        memset(out + k * job.ld, 0, left.n_columns * sizeof(double))
    while row < stop and not design.team.cancelled(worker):
        left.row = right.row = row
        left.n_rows = right.n_rows = min(job.tile_rows, stop - row)
        columns = design.tile(right, not design.uniform, buffer)
        if left.first == right.first:
            add_square("U", scale, columns, out, job.ld)
        else:
            add_cross_product(scale, design.tile(left, not design.uniform, buffer + job.tile_size),
                              columns, out, job.ld)
        row += right.n_rows
