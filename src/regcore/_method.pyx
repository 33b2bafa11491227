"""Which kernel solves the working set's problem, by the data's shape and density."""

cimport cython
from cpython.object cimport PyTypeObject
from libc.math cimport INFINITY

from regcore._cd cimport GRAM_LIMIT
from regcore._cost cimport blas_cost, cholesky_cost, gather_cost, stream_cost
from regcore._dense_rows cimport DenseRows
from regcore._factor cimport GramFactor
from regcore._kronecker cimport SharedFactor, SharedGram
from regcore._ledger cimport COLUMN_SWEEPS, FULL_GRAM, GRAM_CACHE, QR, ROW_GRAM
from regcore._model cimport Model
from regcore._penalty cimport Piece
from regcore._rough cimport RoughQuadratic, can_be_rough, has_type, rough_cost

cdef enum:
    QR_LIMIT = 2048
    # The most alphas to come that are counted on to repay a Gram, and a factor.
    GRAM_HORIZON = 100
    FACTOR_HORIZON = 3
    # The Gram of this many features is never too wide: for one output, and if outputs share it.
    SMALL_GRAM = 100
    SMALL_SHARED_GRAM = 256
    # A concave penalty gets no Gram past so many held features, and so many more for each row.
    CONCAVE_GRAM = 256
    CONCAVE_GRAM_PER_ROW = 8

cdef enum:
    DIAGONAL
    GRAM_FACTOR
    ROW_FACTOR
    QR_FACTOR

# Work too small to economise on, in nanoseconds.
cdef double TRIFLE = 30e3
# The sweeps that a problem is expected to take, and that each alpha to come adds.
cdef double SWEEPS_AT_FIRST = 40
cdef double SWEEPS_PER_ALPHA = 6
# A Gram of all features is worth this many more of them than twice those needed: if they outnumber
# the rows, if they do not, and for each alpha to come.
cdef double SPARE_IF_WIDE = 32
cdef double SPARE_IF_TALL = 96
cdef double SPARE_PER_ALPHA = 5
# At the last alpha, a large working set is expected to grow by no more than this.
cdef double LAST_GROWTH = 128
# An n x n factor is for more held features, and more free ones, than these for each row.
cdef double WIDE_HELD = 2.5
cdef double WIDE_FREE = 1.5
# Columns beat a Gram that outputs share past this many features for each row: for one fit, on a
# path, and even where sweeps are slow.
cdef double SHARED_ALONE = 2
cdef double SHARED_ON_A_PATH = 4
cdef double SHARED_AT_MOST = 8
cdef double MOST_CROWDING = 0.9
# A model's factor is worth this many products on a rounded copy, with the passes that go with them.
# On a path it is worth twice that. One alpha's products may cost this many factors, and the
# exact passes of its steps twice as many.
cdef double PRODUCTS_PER_FACTOR = 40
cdef double ROUGH_FACTORS = 2
# Blocks' curvature changes so fast that each step needs a factor of its own: the factors that
# they take to solve and to polish, and the products of a polish.
cdef double BLOCK_FACTORS = 3
cdef double BLOCK_POLISH_FACTORS = 4
cdef double BLOCK_POLISH_PRODUCTS = 20
# What each of those products takes for each coordinate, beside the Gram's part.
cdef double BLOCK_VISIT = 60
# A fit's last alpha is worth this many times the usual polish of its blocks.
cdef double LAST_POLISH = 7


@cython.final
cdef class Method:
    """Pairs a quadratic (Gram or columns) with a preconditioner for its Newton steps.

    `horizon` is the number of alphas still to come, over which a Gram would pay off. Sweeps on
    columns are tried where they look cheaper; once they have cost as much as a factor would
    (see `patience`), `hard_size` records the size of the working set. `needs_rows` is set when
    the Gram, which squares the condition number, has proved too coarse. A problem that
    `is_provisional` is solved only roughly, and then replaced.
    """

    def __init__(self, Design design, Penalty penalty):
        self.design, self.penalty, self.held = design, penalty, design.held
        self.is_model = design.n_renewals > 0
        self.width = design.n_outputs if design.shares_gram else 1
        self.quadratic = self.gram = (SharedGram if design.shares_gram else GramQuadratic)(design)
        self.preconditioner = self.gram_factor = (
            SharedFactor if design.shares_gram else GramFactor)(self.gram)

    cdef bint wants_all_features(self, int size) noexcept nogil:
        """Whether one Gram of all features beats scans, given that `size` of them are needed."""
        cdef int p = self.design.n_features // self.width, n = self.design.n_rows // self.width
        size //= self.width
        if self.design.known_gram:
            return not self.design.scans_by_gram
        if p > n:
            return p <= min(GRAM_LIMIT, 2.0 * min(size, n) + SPARE_IF_WIDE)
        # A model reads its held columns at every alpha, Gram or no Gram.
        cdef int horizon = 0 if self.is_model else min(self.horizon, GRAM_HORIZON)
        cdef double growth = size if self.horizon else min(size, LAST_GROWTH)
        return p <= min(GRAM_LIMIT, size + growth + SPARE_IF_TALL + SPARE_PER_ALPHA * horizon)

    cdef bint needs_factor(self) noexcept nogil:
        """Whether sweeps have proved slow on a working set of about this size."""
        return 2.0 * self.held.size < 3.0 * self.hard_size

    cdef bint outgrows_gram(self) noexcept nogil:
        """Whether the Gram is too large, or an n x n factor would be much smaller than its own."""
        cdef int slot, n_free = 0
        cdef Piece piece
        if self.held.size // self.width > GRAM_LIMIT:
            return True
        if self.width > 1:
            return self.held.size > max(SHARED_AT_MOST * self.design.n_rows,
                                        <double>SMALL_SHARED_GRAM * self.width)
        if self.penalty.is_whole or self.held.size <= WIDE_HELD * self.design.n_rows + SMALL_GRAM:
            return False
        for slot in range(self.held.size):
            n_free += self.penalty.piece(self.held.features[slot], self.held.w[slot], &piece)
        return n_free > WIDE_FREE * self.design.n_rows

    cdef double growth_cost(self) noexcept nogil:
        """Of the entries that the Gram lacks."""
        return self.design.gram_cost(self.gram.size * self.width)

    cdef double factor_cost(self) noexcept nogil:
        cdef double n = self.design.n_rows, size = self.held.size
        if not self.is_wide:
            return self.growth_cost() + cholesky_cost(size / self.width)
        if n > GRAM_LIMIT // 2 or self.design.n_outputs > 1:
            return INFINITY
        return blas_cost(n * n * (size + n))

    cdef double patience(self) noexcept nogil:
        """How much the chosen kernel may work on one alpha before a factor is the better buy."""
        if self.preconditioner.is_direct:
            return INFINITY
        if self.penalty.has_blocks:
            return BLOCK_FACTORS * self.factor_cost()
        if suits_rough_products(self):
            return ROUGH_FACTORS * self.factor_cost()
        cdef int n_served = 1 + min(self.horizon, FACTOR_HORIZON)
        return ((1 + self.design.n_renewals) * self.factor_cost() / n_served
                + 10 * self.gram.sweep_cost() * (not self.is_wide))

    cdef bint polish_is_cheap(self) noexcept nogil:
        cdef double size = self.held.support_size()
        if not self.quadratic.is_gram:
            return self.design.pass_cost() < TRIFLE
        cdef double cost = cholesky_cost(size / self.width), trifle = TRIFLE
        if self.penalty.has_blocks:
            cost = BLOCK_POLISH_FACTORS * cost + BLOCK_POLISH_PRODUCTS * (
                self.gram.sweep_cost() + BLOCK_VISIT * self.held.size)
            trifle *= 1 if self.horizon else LAST_POLISH
        return cost < trifle or (not self.horizon and cost < self.design.pass_cost())

    cdef bint prefers_gram(self) noexcept nogil:
        if self.is_wide:
            return False
        if self.design.known_gram or self.needs_factor() or self.factor_cost() < TRIFLE:
            return True
        if suits_rough_products(self):
            return False
        # A concave penalty may hold thousands of zeros, only to try each. They need no Gram.
        if not self.penalty.is_convex and self.held.size > CONCAVE_GRAM + (
            <double>CONCAVE_GRAM_PER_ROW * self.design.n_rows
        ):
            return False
        if self.width > 1 and self.held.size > self.design.n_rows * (
            SHARED_ON_A_PATH if self.horizon else SHARED_ALONE
        ):
            return False
        # Random columns grow ill-conditioned as they come to number as many as the rows.
        cdef double size = self.held.size, crowding = min(size / self.design.n_rows, MOST_CROWDING)
        cdef double n_sweeps = PROVISIONAL_SWEEPS if self.is_provisional else SWEEPS_AT_FIRST
        n_sweeps += SWEEPS_PER_ALPHA * min(self.horizon, GRAM_HORIZON)
        if self.penalty.has_blocks or self.penalty.is_whole:
            # These take as many steps with a Gram as without.
            crowding = 0
        if self.penalty.bounded and self.penalty.l2_share == 1 and self.design.mass:
            # A ridge holds sparse columns apart. If sweeps are slow even so, `patience` runs out.
            crowding = 0
        cdef double by_gram = (
            self.growth_cost() / self.design.team.size
            + n_sweeps * stream_cost(size * size / self.width / (1 if self.width == 1 else 2))
            + crowding * cholesky_cost(size))
        if self.is_model and not self.gram.size:
            by_gram += 2 * cholesky_cost(size)
        return by_gram < n_sweeps * (
            2 * self.design.pass_cost() + turning_cost(self.design)) / (1 - crowding) ** 2

    cdef int choose(self) except -1 nogil:
        """Set `quadratic` and `preconditioner` for the working set as it now is."""
        cdef int factor = DIAGONAL
        if self.design.pass_cost() == INFINITY:
            return self.gram.activate()
        self.is_wide = self.outgrows_gram()
        if self.quadratic is self.columns and can_be_rough(self.design) and (
            (<RoughQuadratic>self.columns).charge_step(self.penalty.alpha)
            > 2 * ROUGH_FACTORS * self.factor_cost()
        ):
            self.hard_size = self.held.size
        if self.needs_rows and 0 < self.held.size <= QR_LIMIT and self.design.n_outputs == 1:
            factor = QR_FACTOR
        elif self.prefers_gram():
            factor = GRAM_FACTOR
        elif self.is_wide and self.factor_cost() < (
            INFINITY if self.needs_factor() else 10 * TRIFLE
        ):
            factor = ROW_FACTOR
        if factor != GRAM_FACTOR and self.quadratic.is_gram:
            self.quadratic.publish()
        if factor != GRAM_FACTOR or not self.quadratic.is_gram:
            with gil:
                self.switch(factor)
        return self.quadratic.activate()

    cdef int switch(self, int factor) except -1:
        if self.columns is None:
            kind = RoughQuadratic if can_be_rough(self.design) else ColumnQuadratic
            self.columns, self.diagonal = kind(self.design), Preconditioner(self.held)
            self.row_factor = RowFactor(self.design)
        if can_be_rough(self.design):
            (<RoughQuadratic>self.columns).is_rough = factor == DIAGONAL and not (
                self.needs_factor() or 2 * self.held.size < self.design.n_features)
        if factor == QR_FACTOR and self.qr_factor is None:
            self.qr_factor = QRFactor(self.gram)
        self.quadratic = self.gram if factor == GRAM_FACTOR else self.columns
        self.preconditioner = (
            self.diagonal, self.gram_factor, self.row_factor, self.qr_factor)[factor]
        return 0

    cdef void keep(self, int count, const int* slots) noexcept nogil:
        self.gram.keep(count, slots)
        if self.row_factor is not None:
            self.row_factor.forget()

    cdef void forget(self) noexcept nogil:
        """Take note that the design has new row weights."""
        self.gram.size = 0
        self.gram_factor.forget()
        if self.row_factor is not None:
            self.row_factor.forget()
        if self.qr_factor is not None:
            with gil:
                self.qr_factor = None

    cdef double renewal_cost(self) noexcept nogil:
        """What `forget` would throw away."""
        if not self.preconditioner.is_direct:
            return 0
        if self.is_wide:
            return self.factor_cost()
        return self.design.gram_cost(0) + 2 * cholesky_cost(self.held.support_size())

    cdef bint can_use_rows(self) noexcept nogil:
        """Whether setting `needs_rows` would change the method."""
        return not self.needs_rows and self.design.n_outputs == 1 and 0 < self.held.size <= QR_LIMIT

    cdef int kernel(self) noexcept nogil:
        if self.preconditioner is self.gram_factor:
            return FULL_GRAM if self.gram.size == self.gram.source.n_features else GRAM_CACHE
        if self.preconditioner is self.qr_factor:
            return QR
        return ROW_GRAM if self.preconditioner is self.row_factor else COLUMN_SWEEPS


cdef bint suits_rough_products(Method method) noexcept nogil:
    if not can_be_rough(method.design) or 2 * method.held.size < method.design.n_features:
        return False
    return (method.design.gram_cost(0) + 2 * cholesky_cost(method.held.size)
            > PRODUCTS_PER_FACTOR * (2 if method.horizon else 1) * rough_cost(method.design))


cdef double turning_cost(Design design) noexcept nogil:
    """What a model's sweep pays to read its columns out of rows, if they have no copy."""
    if not has_type(<void*>design, <PyTypeObject*>Model) or (<Model>design).is_smooth:
        return 0
    cdef void* base = <void*>(<Model>design).base
    if not (has_type(base, <PyTypeObject*>DenseRows) and (<DenseRows>base).tiles_by_rows()):
        return 0
    return gather_cost(4.0 * (<DenseRows>base).n_rows * (<DenseRows>base).held.size)
