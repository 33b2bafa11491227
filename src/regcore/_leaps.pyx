"""Leaps and bounds: no subset fits better than all of its candidates together."""

cimport cython
from libc.float cimport DBL_EPSILON
from libc.math cimport NAN, sqrt
from libc.string cimport memcpy, memset

from regcore._isa cimport WIDEST_VECTOR, Lines, Triangle, simd
from regcore._memory cimport Scratch, padded, reserve
from regcore._reflections cimport Reflections
from regcore._tree cimport Node, Tree, is_late

# A node's own search may take this many times the work of finding its factor.
cdef double SETUPS_PER_VISIT = 10
# A test matrix is formed afresh if its pivots have lost more than this of their size.
cdef double LEAST_HEALTH = 1e-6


cdef struct Level:
    # The candidates, and their factor once the chosen features have been projected out.
    int count
    int* features
    Triangle factor
    # The residual that the first j candidates leave together.
    double* bounds
    # The test matrix; its diagonal, now and when it was formed; and the incumbent that it is for.
    Lines test
    double* diagonal
    double* sizes
    double health
    double incumbent
    Scratch store


@cython.final
cdef class Leaps(Tree):
    """A node's `others` are its candidates, which are put in order with the most useful last.

    Child j chooses candidate j, and keeps those before it. The residual of the first j + 1 is its
    bound, and is read off the triangular factor. That needs no inverse, and so holds for dependent
    columns and for more columns than rows.

    The last three choices are not branched on. With A the candidates' Gram, b their products with
    the target, and t the gain that would beat the incumbent, a subset falls short just if its
    block of the test matrix A - bb' / t is positive definite. The diagonal is lowered by more than
    rounding can add, so no better subset passes. Any that fails is fitted from the root.
    """

    cdef Reflections reflections
    cdef Level* levels
    cdef double* work_space
    cdef double spare_bytes, least_length

    def __init__(self, root, double least_length, double most_bytes, *arguments):
        Tree.__init__(self, *arguments)
        self.reflections, self.least_length = Reflections(root, least_length), least_length
        self.spare_bytes = most_bytes
        self.levels = <Level*>self.allocate((self.most + 1) * sizeof(Level))
        memset(self.levels, 0, (self.most + 1) * sizeof(Level))
        self.work_space = self.zeros(3 * padded(root.shape[1]))

    cdef int visit(self, Node node) except -1 nogil:
        cdef Level* level = self.levels
        cdef const int* candidates = node.features + node.n_chosen
        cdef double work = self.work
        self.reflections.load(node.n_others, candidates, self.n_chosen, self.chosen)
        self.make_room(level, node.n_others, True)
        memcpy(level.features, candidates, level.count * sizeof(int))
        if not self.reflections.arrange(level.count, level.features, &level.factor, self):
            return self.postpone(node.bound, node.n_others, candidates)
        self.budget = max(self.budget, work + SETUPS_PER_VISIT * (self.work - work))
        return self.search(level, True)

    cdef int make_room(self, Level* level, int count, bint is_needed) except -1 nogil:
        """Return whether there was room, within the limit unless it `is_needed`."""
        cdef size_t ld = padded(count)
        cdef size_t n_rows = min(count, self.reflections.root.shape[0] * 2)
        cdef size_t n_tested = count if 2 <= self.most - self.n_chosen <= 4 else 0
        cdef size_t size = (n_rows + n_tested + 5) * ld + 1
        if size > level.store.capacity:
            if not is_needed and 8.0 * (size - level.store.capacity) > self.spare_bytes:
                return False
            self.spare_bytes -= 8.0 * (size - level.store.capacity)
            self.release(level.store.data)
            level.store = Scratch(NULL, 0)
            memset(reserve(self, &level.store, size), 0, size * sizeof(double))
        cdef double* data = level.store.data
        level.count, level.incumbent = count, NAN
        level.features, level.diagonal, level.sizes = <int*>data, data + ld, data + 2 * ld
        level.factor = Triangle(data + 4 * ld, data + 3 * ld, ld, 0, 0)
        level.test = Lines(level.factor.data + n_rows * ld, ld, count)
        level.bounds = level.test.data + n_tested * ld
        return True

    # ---- Branching

    cdef int search(self, Level* level, bint is_arranged) except -1 nogil:
        cdef int j, count = level.count, n_left = self.most - self.n_chosen
        cdef int n_closed = self.find_bounds(level)
        self.n_nodes += 1
        self.spend(100 + count * (3 + level.factor.n_rows / 10.0))
        if level.bounds[0] < self.incumbent:
            self.try_with(0, NULL)
        if not n_left or n_closed >= count:
            return 0
        if count <= n_left:
            return self.try_with(count, level.features)
        if n_left <= 2:
            return self.search_last(level, n_left)
        if not is_arranged and self.repays_arranging(count, count - n_closed, n_left):
            self.reflections.take(level.factor, count)
            if not self.reflections.arrange(count, level.features, &level.factor, self):
                return self.postpone(level.bounds[count], count, level.features)
            level.incumbent = NAN
            self.find_bounds(level)
        for j in range(count - 1, n_left - 1, -1):
            if level.bounds[j + 1] >= self.cutoff:
                return 0
            if self.spend(0) and (n_left > 4 or is_late(self) or self.work > 4 * self.budget):
                return self.postpone(level.bounds[j + 1], j + 1, level.features)
            if n_left > 3 or not self.passes_with(level, j):
                self.branch(level, j)
        return level.bounds[n_left] < self.cutoff and self.try_with(n_left, level.features)

    cdef int find_bounds(self, Level* level) noexcept nogil:
        """Return how many leading candidates fall short together."""
        cdef int j, n_closed = 0
        cdef double total = level.factor.rest
        for j in range(level.count, -1, -1):
            if j < level.factor.n_rows:
                total += level.factor.target[j] * level.factor.target[j]
            level.bounds[j] = total
            n_closed += total >= self.cutoff
        return n_closed - 1

    cdef bint repays_arranging(self, int count, int n_open, int n_left) noexcept nogil:
        """Whether the tree below is likely to cost more than a new order, which shrinks it."""
        cdef int k
        # The nodes that are tested, if so many stay open at each depth. Each costs some count^2.
        cdef double size = 1
        for k in range(min(n_left - 2, 8)):
            size *= (n_open + k) / (k + 1.0)
        return n_left > 3 and size > 3 * count

    cdef int branch(self, Level* level, int j) except -1 nogil:
        cdef Level* child = level + 1
        cdef int i
        cdef double square = 0
        for i in range(min(j + 1, level.factor.n_rows)):
            square += level.factor.data[i * level.factor.ld + j] ** 2
        # Other children have all that it would add.
        if sqrt(square) <= self.least_length:
            return 0
        self.chosen[self.n_chosen] = level.features[j]
        self.n_chosen += 1
        if not self.make_room(child, j, False):
            self.postpone(level.bounds[j + 1], j, level.features)
        else:
            memcpy(child.features, level.features, j * sizeof(int))
            simd.project_out(level.factor, j, &child.factor, self.work_space)
            if self.most - self.n_chosen == 3:
                self.hand_down_test(level, j)
            self.search(child, False)
        self.n_chosen -= 1
        return 0

    cdef int try_with(self, int count, const int* features) except -1 nogil:
        """Fit the chosen features and these from the root. Return whether that is the best yet."""
        cdef int size = self.n_chosen + count
        if count:
            memcpy(self.chosen + self.n_chosen, features, count * sizeof(int))
        self.reflections.load(0, NULL, size, self.chosen)
        self.spend(size * (4 + size / 8.0) * self.reflections.root.shape[0])
        return self.offer(self.reflections.residual(), size, self.chosen)

    # ---- The last choices

    cdef int form_test(self, Level* level) except -1 nogil:
        """Return whether the level's test matrix is ready, as it is unless time ran out."""
        if level.incumbent == self.incumbent:
            return True
        cdef Triangle R = level.factor
        cdef int i, j, count = level.count
        cdef double* cross = self.work_space
        cdef double* entry
        # Each entry is off by some roundings of its sum, and of each of four eliminations.
        cdef double slack = 16 * DBL_EPSILON * (5 + sqrt(R.n_rows))
        cdef double scale = -1 / max(level.bounds[0] * (1 - slack) - self.incumbent, 1e-100)
        memset(cross, 0, R.ld * sizeof(double))
        memset(level.sizes, 0, count * sizeof(double))
        for i in range(R.n_rows):
            entry = R.data + i * (R.ld + 1)
            simd.axpy(count - i, R.target[i], entry, cross + i)
            simd.add_product(count - i, 1, entry, entry, NULL, level.sizes + i)
        for i in range((count - 1) // WIDEST_VECTOR + 1 if self.most - self.n_chosen > 1 else 0):
            j = i * WIDEST_VECTOR
            simd.square_strip(R, j, cross, scale, level.test)
            self.spend((count - j) * (2 + min(R.n_rows, j) / 3.0))
            if is_late(self):
                return False
        for j in range(count):
            level.diagonal[j] = level.sizes[j] * (1 - slack) + scale * cross[j] * cross[j]
            if level.sizes[j] <= self.least_length * self.least_length:
                # It depends on the chosen features, and so is made to pass with anything.
                level.diagonal[j] = level.sizes[j] = 1e20
            if self.most - self.n_chosen > 1:
                level.test.data[j * (level.test.ld + 1)] = level.diagonal[j]
        level.incumbent, level.health = self.incumbent, 1
        return True

    cdef inline double health_after(self, Level* level, int j) noexcept nogil:
        return level.health * level.diagonal[j] / level.sizes[j]

    cdef int hand_down_test(self, Level* level, int j) except -1 nogil:
        """An elimination gives a child's test matrix for far less than its factor would."""
        cdef Level* child = level + 1
        cdef int k
        cdef bint is_sound = True
        if not (self.form_test(level) and self.health_after(level, j) > LEAST_HEALTH):
            return 0
        simd.complement(level.test, j, child.test)
        for k in range(j):
            child.diagonal[k] = child.test.data[k * (child.test.ld + 1)]
            child.sizes[k] = level.sizes[k]
            is_sound &= child.diagonal[k] > 0
        if is_sound:
            child.incumbent, child.health = level.incumbent, self.health_after(level, j)
        return self.spend(j * j / 16.0)

    cdef int first_open(self, Level* level, int j) noexcept nogil:
        """The first candidate that, with those before it and candidate j, is below the cutoff."""
        cdef Triangle R = level.factor
        cdef double square = 0, cross = 0, entry, excess
        cdef int i
        for i in range(min(j, R.n_rows - 1), 0, -1):
            entry = R.data[i * R.ld + j]
            square, cross = square + entry * entry, cross + entry * R.target[i]
            excess = level.bounds[i] * (1 - 1e-13) - self.cutoff
            if excess > 0 and excess * square >= cross * cross:
                return i
        return 0

    cdef int passes_with(self, Level* level, int j) except -1 nogil:
        """Whether no two candidates before j beat the incumbent with it, by the test alone."""
        if not (self.form_test(level) and self.health_after(level, j) > LEAST_HEALTH):
            return False
        cdef int start = self.first_open(level, j)
        self.work += 40 + (j - start) * (2 + (j + start) / 20.0)
        return not simd.has_indefinite_pair(
            Lines(level.test.data, level.test.ld, j), level.test.data + j * level.test.ld,
            1 / level.diagonal[j], level.diagonal, start, self.work_space)

    cdef int search_last(self, Level* level, int n_left) except -1 nogil:
        """Fit each candidate, or pair of them, that fails the test."""
        cdef int pair[2]
        cdef int a, b
        cdef double tie, size
        for a in range(level.count - 1, -1, -1):
            if level.bounds[a + 1] >= self.cutoff:
                break
            if not self.form_test(level) or is_late(self):
                return self.postpone(level.bounds[a + 1], a + 1, level.features)
            pair[0], size = level.features[a], level.diagonal[a]
            if not size > 0:
                self.try_with(1, pair)
            for b in range(a if n_left == 2 else 0):
                tie, pair[1] = level.test.data[a * level.test.ld + b], level.features[b]
                if not (size > 0 and size * level.diagonal[b] > tie * tie):
                    self.try_with(2, pair)
            self.spend(a)
        return 0
