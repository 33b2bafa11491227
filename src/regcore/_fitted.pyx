"""The linear predictor of a fit in progress, and the loss there and along a line from there."""

cimport cython
from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, fabs
from libc.string cimport memset

from regcore._isa cimport simd
from regcore._loss cimport BATCH, some_of

# Of a loss and its derivatives, for one row and output, in nanoseconds.
cdef double ENTRY_COST = 3


cdef struct Job:
    void* fitted
    double length
    # Unless NULL, the job is to find the gap for `length` times this.
    const double* dual
    double* change


@cython.final
cdef class Fitted(Owner):
    """Vectors have a run of rows for each output. Rows of zero weight have zero terms.

    `levels` are the intercepts of the centred columns. A step moves the predictor along
    `direction`, of which `lift` is the intercepts' part.
    """

    def __init__(self, Loss kernel, const double[:, ::1] y, const double[::1] weights,
                 const double[:, ::1] offset, const double[::1] levels, Team team):
        cdef int k, n = weights.shape[0]
        self.kernel, self.team, self.arrays = kernel, team, (y, weights, offset)
        self.n_rows, self.n_outputs = n, kernel.n_outputs
        self.size = <Py_ssize_t>n * self.n_outputs
        self.batch_size = n if kernel.calls_python else BATCH
        self.n_batches = (n - 1) // self.batch_size + 1
        self.weights = &weights[0]
        if offset is not None:
            self.offset = &offset[0, 0]
        self.has_idle_rows = weights.base.min() == 0
        self.now, self.trial = self.new_rows(&y[0, 0]), self.new_rows(&y[0, 0])
        self.direction, self.sums = self.doubles(self.size), self.doubles(2 * self.n_batches)
        self.levels, self.lift = self.doubles(self.n_outputs), self.zeros(self.n_outputs)
        for k in range(self.n_outputs):
            self.levels[k] = levels[k]

    cdef Rows new_rows(self, const double* y) except *:
        cdef size_t n_apart = 0 if self.n_outputs == 1 or self.kernel.couples_outputs else self.size
        return Rows(self.n_rows, self.n_rows, y, self.doubles(self.size),
                    self.doubles(self.n_rows + n_apart), self.doubles(self.size),
                    self.doubles(self.size))

    cdef double cost(self) noexcept nogil:
        return ENTRY_COST * self.size

    cdef int attempt(self, double length, Trial* out) except -1 nogil:
        """Evaluate the loss at this length along the direction. NaN counts as infinity."""
        cdef Job job = Job(<void*>self, length, NULL, NULL)
        return self.add_up(&job, out)

    cdef void accept(self, double length, double loss) noexcept nogil:
        """Move to the last attempt."""
        self.now, self.trial, self.loss = self.trial, self.now, loss
        simd.axpy(self.n_outputs, length, self.lift, self.levels)

    cdef double gap(self, const double* dual, double theta, double* change) except? -1 nogil:
        """The loss's share of the gap for theta * dual, which includes the weights.

        `change` is room for a vector.
        """
        cdef Job job = Job(<void*>self, theta, dual, change)
        cdef Trial out
        self.add_up(&job, &out)
        return max(out.loss, 0)

    cdef int add_up(self, void* job, Trial* out) except -1 nogil:
        cdef int batch
        if self.kernel.calls_python:
            visit(self, <Job*>job, 0)
        else:
            self.team.run(batch_task, job, self.n_batches, self.cost())
        out[0] = Trial(0, 0)
        for batch in range(self.n_batches):
            out.loss += self.sums[2 * batch]
            out.pull += self.sums[2 * batch + 1]
        if not fabs(out.loss) + fabs(out.pull) < INFINITY:
            out.loss = INFINITY
        return 0


cdef void batch_task(void* job, int start, int stop, int worker) noexcept nogil:
    cdef int batch
    for batch in range(start, stop):
        visit(<Fitted>(<Job*>job).fitted, <Job*>job, batch)


cdef int visit(Fitted self, Job* job, int batch) except -1 nogil:
    cdef int i, first = batch * self.batch_size, n = min(self.batch_size, self.n_rows - first)
    cdef const double* weights = self.weights + first
    cdef double* values = self.trial.value + first
    cdef double pull = 0
    if job.dual:
        find_gaps(self, job, first, n)
    else:
        pull = find_terms(self, job.length, first, n)
    for i in range(n if self.has_idle_rows else 0):
        values[i] = values[i] if weights[i] else 0
    self.sums[2 * batch], self.sums[2 * batch + 1] = simd.dot(n, weights, values), pull
    return 0


cdef double find_terms(Fitted self, double length, int first, int n) except? -1 nogil:
    cdef Rows rows = some_of(self.trial, first, n)
    cdef const double* weights = self.weights + first
    cdef const double* start = self.now.predictor + first
    cdef const double* direction = self.direction + first
    cdef Py_ssize_t i, k, at
    cdef double pull = 0
    for k in range(self.n_outputs):
        for i in range(k * rows.ld, k * rows.ld + n):
            rows.predictor[i] = start[i] + length * direction[i]
    self.kernel.terms(rows)
    for k in range(self.n_outputs):
        at = k * rows.ld
        for i in range(n if self.has_idle_rows else 0):
            rows.residual[at + i] = rows.residual[at + i] if weights[i] else 0
            rows.curvature[at + i] = rows.curvature[at + i] if weights[i] else 0
        pull += simd.weighted_dot(n, weights, rows.residual + at, direction + at)
    return pull


cdef int find_gaps(Fitted self, Job* job, int first, int n) except -1 nogil:
    cdef Rows rows = some_of(self.now, first, n)
    cdef const double* weights = self.weights + first
    cdef const double* dual = job.dual + first
    cdef double* change = job.change + first
    cdef double excess, noise, theta = job.length
    cdef Py_ssize_t i, k, at
    for k in range(self.n_outputs):
        at = k * rows.ld
        for i in range(n):
            excess = rows.residual[at + i] - theta * dual[at + i] / weights[i]
            # Rounding alone must not put a dual point on the domain's edge outside it.
            noise = 8 * DBL_EPSILON * fabs(rows.residual[at + i])
            change[at + i] = excess - min(max(excess, -noise), noise)
    memset(self.trial.value + first, 0, n * sizeof(double))
    return self.kernel.gaps(rows, change, self.trial.value + first)
