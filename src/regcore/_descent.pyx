"""Minibatch descent on a network, with its regularisers.

A step has two shared jobs. First bands of rows go forward and back. Then, strip by strip, a thread
forms the gradient of some weights and updates them: decay, the optimiser's step, and the prox.
Last, any unit whose incoming weights have left their ball is scaled back to it.
"""

cimport cython
from libc.math cimport INFINITY, isfinite, sqrt
from libc.stdint cimport uint64_t

from regcore._backprop cimport Backprop, Strip
from regcore._isa cimport simd
from regcore._layers cimport (
    ADAM, MOMENTUM, NESTEROV, Layer, Proposal, Rule, Slice, address, part, weights_of,
)
from regcore._memory cimport Owner
from regcore._penalty cimport Penalty


cdef struct Limits:
    # A layer's. The elastic net's prox is part of the update, and any other is a `Shrinker`'s.
    double l1
    double l2
    bint is_proposed
    bint may_raise
    double max_norm
    bint is_outside
    double* factors


@cython.final
cdef class Shrinker(Owner):
    """One thread's means of applying a penalty to the strips of a layer."""

    cdef Penalty penalty
    cdef const int[::1] features
    cdef Proposal proposal
    cdef double* z
    cdef double* steps

    def __init__(self, Penalty penalty, double strength):
        cdef int size = penalty.n_features
        self.penalty, self.features, penalty.alpha = penalty, penalty.in_order(), strength
        self.proposal = Proposal(self.doubles(size), self.doubles(size), self.doubles(size))
        self.z, self.steps = self.doubles(size), self.doubles(size)

    cdef int settle(self, int count) except -1 nogil:
        """Take the proposed step and its prox, into `proposal.start`.

        Weights that the penalty ties together share the harmonic mean of their step lengths.
        """
        cdef const int* features = &self.features[0]
        cdef Proposal given = self.proposal
        cdef int k, width, first = 0
        cdef double step
        if not (self.penalty.has_blocks or self.penalty.is_whole):
            for k in range(count):
                self.steps[k] = 1 / given.stiffness[k]
                given.start[k] -= self.steps[k] * given.slope[k]
            return self.penalty.prox_all(count, features, given.start, self.steps)
        while first < count:
            width = count if self.penalty.is_whole else self.penalty.width(features[first])
            for k in range(first, first + width):
                self.steps[k] = given.stiffness[features[k]]
            step = width / simd.sum(width, self.steps + first)
            for k in range(first, first + width):
                self.z[k] = given.start[features[k]] - step * given.slope[features[k]]
                self.steps[k] = step
            first += width
        self.penalty.prox_all(count, features, self.z, self.steps)
        for k in range(count):
            given.start[features[k]] = self.z[k]
        return 0

    cdef double value(self, int count) except? -1 nogil:
        """The penalty of the weights in `proposal.start`."""
        cdef int k
        for k in range(count):
            self.z[k] = self.proposal.start[self.features[k]]
        return self.penalty.value(count, &self.features[0], self.z)


@cython.final
cdef class Descent(Backprop):
    """`prepare` it once, and then run each `epoch`."""

    cdef Rule rule
    cdef double alpha, weight_decay
    cdef readonly long long n_steps
    cdef char* means
    cdef char* squares
    cdef char* gradients
    cdef size_t strip_bytes
    cdef Limits* limits
    # By layer and thread.
    cdef void** shrinkers
    # By strip: its sum of squares, its penalty, and its columns' sums of squares.
    cdef double* strip_squares
    cdef double* strip_penalties
    cdef double** column_squares
    cdef bint measures_penalty

    def prepare(self, settings, moments, long long n_steps):
        """Take the `Settings`, and the optimiser's running means, to be updated in place."""
        cdef int k, index
        cdef Strip strip
        cdef bint is_adam = settings.solver == "adam"
        self.rule = Rule(ADAM if is_adam else NESTEROV if settings.nesterov else MOMENTUM, 0,
                         settings.memory, settings.beta_2, settings.epsilon, 0, 1, 0, 0)
        self.alpha, self.weight_decay, self.n_steps = settings.alpha, settings.weight_decay, n_steps
        self.arrays.append(moments)
        self.means, self.squares = address(moments[0]), address(moments[len(moments) - 1])
        if any(each.ties_rows for each in settings.layers):
            self.cut([self.layers[index].n_in + 1 if each.ties_rows else None
                      for index, each in enumerate(settings.layers)])
        self.limits = <Limits*>self.allocate(self.n_layers * sizeof(Limits))
        self.shrinkers = <void**>self.zeros(self.n_layers * self.team.size)
        self.strip_squares = self.zeros(self.n_strips)
        self.strip_penalties = self.zeros(self.n_strips)
        self.column_squares = <double**>self.zeros(self.n_strips)
        for k in range(self.n_strips):
            strip = self.strips[k]
            n_out, each = self.layers[strip.layer].n_out, settings.layers[strip.layer]
            if strip.first == 0:
                self.prepare_layer(strip, each)
                self.strip_bytes = max(self.strip_bytes, n_out * strip.n_rows * self.itemsize)
            if each.max_norm < INFINITY:
                self.column_squares[k] = self.doubles(n_out)
        self.strip_bytes += -self.strip_bytes % 64
        self.gradients = <char*>self.allocate(self.team.size * self.strip_bytes)
        if self.is_sparse and self.layers[0].dropout:
            self.dropped_values = <char*>self.allocate(self.starts[self.n_rows] * self.itemsize)

    cdef int prepare_layer(self, Strip strip, given) except -1:
        cdef Layer* layer = self.layers + strip.layer
        cdef Limits* limits = self.limits + strip.layer
        cdef Penalty penalty
        cdef int worker
        layer.dropout = given.dropout
        limits[0] = Limits(0, 0, False, given.may_raise, given.max_norm, False,
                           self.doubles(layer.n_out))
        for worker in range(self.team.size if given.strength else 0):
            if worker == 0 or not given.ties_rows:
                penalty = given.kernel(strip.n_weight_rows, layer.n_out)
                shrinker = Shrinker(penalty, given.strength)
                self.arrays.append(shrinker)
            self.shrinkers[strip.layer * self.team.size + worker] = <void*>shrinker
            limits.is_proposed = type(penalty) is not Penalty
            if not limits.is_proposed:
                limits.l1 = given.strength * penalty.l1_share
                limits.l2 = given.strength * penalty.l2_share
        return 0

    def epoch(self, const int[::1] order, double rate, uint64_t key):
        """One pass over the rows in this order. Row i of it takes its masks from `key` + i.

        Returns the batches' mean loss and mean ridge term, and the penalty at the end. It stops at
        a loss that is not finite.
        """
        cdef int count, first = 0, n = order.shape[0]
        cdef double weight, loss = 0, ridge = 0
        cdef long long n_used = 0
        self.rule.kept = 1 - rate * self.weight_decay
        with nogil:
            while first < n and isfinite(loss):
                count = min(self.batch_size, n - first)
                weight = self.weight_of(count, &order[first])
                if weight:
                    self.key, self.measures_penalty = key + first, first + count == n
                    self.measures_penalty |= self.weights is not None and not self.weight_of(
                        min(self.batch_size, n - first - count), &order[0] + first + count)
                    loss += count * self.propagate(count, &order[first], 1 / weight)
                    if isfinite(loss):
                        self.step(rate, self.alpha / weight)
                    ridge += count * self.rule.ridge * simd.sum(self.n_strips, self.strip_squares)
                    n_used += count
                first += count
        return loss / n_used, ridge / n_used / 2, simd.sum(self.n_strips, self.strip_penalties)

    cdef int step(self, double rate, double ridge) except -1 nogil:
        cdef double size = self.n_parameters * self.itemsize / 8.0
        self.n_steps += 1
        self.rule.rate, self.rule.ridge = rate, ridge
        if self.rule.optimiser == ADAM:
            self.rule.rate *= sqrt(1 - self.rule.square_memory ** self.n_steps) / (
                1 - self.rule.memory ** self.n_steps)
        self.team.run(update_task, <void*>self, self.n_strips, self.count * self.row_cost + size)
        if self.find_factors():
            self.team.run(project_task, <void*>self, self.n_strips, size / 4)
        return 0

    cdef void update(self, int k, int worker) noexcept nogil:
        cdef Strip strip = self.strips[k]
        cdef Layer* layer = self.layers + strip.layer
        cdef Limits* limits = self.limits + strip.layer
        cdef void* shrinker = self.shrinkers[strip.layer * self.team.size + worker]
        cdef size_t start = layer.start + <size_t>strip.first * layer.n_out
        cdef size_t size = <size_t>strip.n_weight_rows * layer.n_out
        cdef char* gradient = self.gradients + worker * self.strip_bytes
        cdef Slice weights = self.slice_at(start, gradient)
        cdef Rule rule = self.rule
        self.add_gradient(strip, gradient, True)
        rule.l1, rule.l2 = limits.l1, limits.l2
        self.strip_squares[k] = self.kernels.update(
            &rule, size, weights, &(<Shrinker>shrinker).proposal if limits.is_proposed else NULL)
        if shrinker != NULL and size and limits.may_raise:
            with gil:
                self.shrink_or_cancel(<Shrinker>shrinker, k, size, weights.weights)
        elif shrinker != NULL and size:
            self.shrink(<Shrinker>shrinker, k, size, weights.weights)
        if self.column_squares[k]:
            self.kernels.column_squares(strip.n_weight_rows, layer.n_out, weights.weights,
                                        self.column_squares[k])
        if strip.n_rows > strip.n_weight_rows:
            rule.ridge, rule.kept, rule.l1, rule.l2 = 0, 1, 0, 0
            self.kernels.update(&rule, layer.n_out,
                                self.slice_at(start + size, gradient + size * self.itemsize), NULL)

    cdef inline Slice slice_at(self, size_t start, const char* gradient) noexcept nogil:
        start *= self.itemsize
        return Slice(self.parameters + start, self.means + start, self.squares + start, gradient)

    cdef int shrink(self, Shrinker shrinker, int k, int size, void* weights) except -1 nogil:
        if self.limits[self.strips[k].layer].is_proposed:
            shrinker.settle(size)
            self.kernels.narrow(size, 1, shrinker.proposal.start, weights, 1)
        if self.measures_penalty:
            self.kernels.widen(size, weights, 1, shrinker.proposal.start)
            self.strip_penalties[k] = shrinker.value(size)
        return 0

    cdef void shrink_or_cancel(self, Shrinker shrinker, int k, int size, void* weights) noexcept:
        try:
            with nogil:
                self.shrink(shrinker, k, size, weights)
        except BaseException as error:
            self.team._fail(error)

    cdef bint find_factors(self) noexcept nogil:
        """What each unit's weights must be scaled by. Returns whether any must."""
        cdef int j, k, width
        cdef bint is_outside = False
        cdef Strip strip
        cdef Limits* limits
        for k in range(self.n_strips):
            if not self.column_squares[k]:
                continue
            strip = self.strips[k]
            limits, width = self.limits + strip.layer, self.layers[strip.layer].n_out
            for j in range(width if strip.first == 0 else 0):
                limits.factors[j], limits.is_outside = 0, False
            simd.axpy(width, 1, self.column_squares[k], limits.factors)
            for j in range(width if strip.n_rows > strip.n_weight_rows else 0):
                limits.factors[j] = min(1, limits.max_norm / sqrt(limits.factors[j]))
                if limits.factors[j] < 1:
                    is_outside = limits.is_outside = True
        return is_outside

    cdef void project(self, Strip strip) noexcept nogil:
        cdef Layer* layer = self.layers + strip.layer
        if self.limits[strip.layer].is_outside:
            self.kernels.scale_columns(strip.n_weight_rows, layer.n_out,
                                       part(self, weights_of(self, layer), strip.first, 0).data,
                                       self.limits[strip.layer].factors)


cdef void update_task(void* descent, int start, int stop, int worker) noexcept nogil:
    cdef int k
    for k in range(start, stop):
        (<Descent>descent).update(k, worker)


cdef void project_task(void* descent, int start, int stop, int worker) noexcept nogil:
    cdef int k
    for k in range(start, stop):
        (<Descent>descent).project((<Descent>descent).strips[k])
