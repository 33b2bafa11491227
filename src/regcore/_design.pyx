"""The design seam: all that a solver may ask about the data. Nothing in it has length n."""

from libc.float cimport DBL_EPSILON
from libc.math cimport fabs, sqrt

import numpy as np

# Column sizes whose squares and products are safe from overflow and underflow.
cdef double LARGEST = 1e120
cdef double SMALLEST = 1e-120
size_limits = (SMALLEST, LARGEST)
column_slack = COLUMN_SLACK


cdef class Design(Owner):
    """The columns z_j = (x_j - centre_j) / scale_j, a target, and row weights that sum to 1.

    Norms and Gram entries are weighted. A design keeps one residual, set by `evaluate`, and
    gradients refer to it; "gradient" means minus the gradient of the loss. `held` is the solver's
    working set, whose slots order the vectors. Runs of `n_outputs` features are held together.

    `wild_feature` is a column that is not finite or is too large, or -1. `faint_features` are too
    small to square, and count as zero columns. `known_gram`, unless NULL, is that of all features;
    it serves scans too, in place of the residual, while `scans_by_gram`.
    """

    def __init__(self, int n_rows, int n_features, Team team, bint fit_intercept, bint standardize):
        self.n_rows, self.n_features, self.n_outputs, self.team = n_rows, n_features, 1, team
        self.centred, self.standardized = fit_intercept, standardize
        self.held = WorkingSet(n_features)
        self.wild_feature, self.faint_features = -1, []
        # The relative error of a weighted sum over the rows.
        self.rounding = DBL_EPSILON * (4 + sqrt(n_rows) / 16)
        self.centre = self.doubles(n_features)
        self.scale = self.doubles(n_features)
        self.gain = self.doubles(n_features)
        self.norm = self.doubles(n_features)
        self.first_gradient = self.zeros(n_features)

    @property
    def scales(self):
        return np.array(<double[:self.n_features]>self.scale)

    @property
    def norms(self):
        return np.array(<double[:self.n_features]>self.norm)

    @property
    def centres(self):
        return np.array(<double[:self.n_features]>self.centre)

    @property
    def first_gradients(self):
        """The gradient at zero, for the first target."""
        return np.array(<double[:self.n_features]>self.first_gradient)

    def gram_of(self, const int[::1] features):
        """The Gram of these features. No solver can use the design afterwards."""
        cdef int size = self.hold_only(features)
        gram = np.zeros((size, size))
        cdef double[:, ::1] out = gram
        if size:
            with nogil:
                self.symmetric_gram(0, &out[0, 0], size)
        return gram

    @property
    def has_gram(self):
        """Whether it was given the Gram of all features."""
        return self.known_gram != NULL

    def root_of(self, const int[::1] features, bint with_target=False):
        """`gram_root` for these features. No solver can use the design afterwards."""
        self.hold_only(features)
        return self.gram_root(with_target)

    cdef int hold_only(self, const int[::1] features) except -1:
        cdef Py_ssize_t k
        with nogil:
            self.held.keep(0, NULL)
            self.keep(0, NULL)
            for k in range(features.shape[0]):
                self.held.add(features[k], self.norm[features[k]])
            self.hold(0)
        return self.held.size

    cdef void describe(self, int feature, double shift, double mean_offset, double squares,
                       double magnitude) noexcept:
        """Set a column's statistics from the weighted means of d = x - shift, d^2 and |d|."""
        cdef double mean = shift + mean_offset
        cdef double deviation = sqrt(max(squares - mean_offset * mean_offset, 0))
        if not (squares <= LARGEST * LARGEST and fabs(mean) <= LARGEST):
            self.wild_feature = feature
        # Magnitudes survive where squares underflow, and so tell a null column from a faint one.
        cdef bint is_null = magnitude <= DBL_EPSILON * fabs(mean) and (self.centred or not mean)
        # A column that varies only in its last bit is constant.
        if deviation <= DBL_EPSILON * fabs(mean):
            deviation = 0
        cdef double size = deviation if self.centred else sqrt(deviation * deviation + mean * mean)
        if size < SMALLEST:
            size = deviation = 0
            if fabs(mean) < SMALLEST / DBL_EPSILON and not is_null:
                self.faint_features.append(feature)
        self.centre[feature] = mean if self.centred else 0
        self.scale[feature] = deviation if self.standardized and deviation else 1
        self.gain[feature] = 1 / self.scale[feature] if size else 0
        self.norm[feature] = size * self.gain[feature]

    cdef double intercept(self, int count, const int* features, const double* coef) noexcept nogil:
        """The best intercept for coefficients in the user's units, by a compensated sum."""
        cdef int k
        cdef double total = self.target_mean, lost = 0, term, rounded, taken
        for k in range(count):
            term = -self.centre[features[k]] * coef[k]
            rounded = total + term
            taken = rounded - total
            lost += (total - (rounded - taken)) + (term - taken)
            total = rounded
        return total + lost

    cdef double intercept_error(self, const double* w) noexcept nogil:
        """How far rounding the means and their sum may put the intercept from the best one."""
        cdef int slot, j
        cdef double term = DBL_EPSILON * self.target_mean * (self.null_loss > 0)
        cdef double total = term, squares = term * term
        for slot in range(self.held.size):
            j = self.held.features[slot]
            term = DBL_EPSILON * self.centre[j] * self.gain[j] * w[slot]
            total -= term
            squares += term * term
        return sqrt(squares + total * total / 4)

    cdef int hold(self, int first) except -1 nogil:
        """Take note that the slots from `first` on are new."""
        pass

    cdef int keep(self, int count, const int* slots) except -1 nogil:
        """Take note that the working set has kept only these slots."""
        pass

    cdef double evaluate(self, const double* w) except? -1 nogil:
        """Return the loss at w, and keep its residual."""
        pass

    cdef int follow(self, const double* w) except -1 nogil:
        """Have gradients refer to w. Unlike `evaluate`, this need not find the residual."""
        self.evaluate(w)
        return 0

    cdef int gradient(self, int first, double* out) except -1 nogil:
        """Set out[slot] for the slots from `first` on."""
        pass

    cdef int gram(self, int first, double* out, int ld) except -1 nogil:
        """Set out[s * ld + t] = z_s . z_t for slots s >= first and t <= s."""
        pass

    cdef int symmetric_gram(self, int first, double* out, int ld) except -1 nogil:
        """As `gram`, and set out[t * ld + s] too."""
        cdef int s, t, size = self.held.size
        cdef const double* row
        if not self.known_gram:
            self.gram(first, out, ld)
        for s in range(first, size if self.known_gram else 0):
            row = self.known_gram + <size_t>self.held.features[s] * self.n_features
            for t in range(s + 1):
                out[<size_t>s * ld + t] = row[self.held.features[t]]
        return self.mirror(first, size, out, ld)

    cdef int mirror(self, int first, int size, double* out, int ld) except -1 nogil:
        cdef int strip, s, t
        for strip in range(first, size, 32):
            for t in range(min(strip + 32, size)):
                for s in range(max(strip, t + 1), min(strip + 32, size)):
                    out[<size_t>t * ld + s] = out[<size_t>s * ld + t]
            self.team.poll()
        return 0

    cdef object gram_root(self, bint with_target):
        """An R whose R'R is the Gram of the held columns (and target), found without squaring."""
        pass

    cdef Drift drift(self) noexcept nogil:
        """How the residual has moved since the last call. Also sets `residual_length`.

        Beside the carry, a gradient has moved by at most norm * distance. If the design keeps
        `mass`, it has also moved by at most mass * peak, which is far less for a short column.
        """
        pass

    cdef int expect_scans(self, int count) except -1 nogil:
        """Prepare for about this many more calls of `estimate` on most features."""
        pass

    cdef int n_levels(self) noexcept nogil:
        """How many levels of precision `estimate` has, the last of which is exact."""
        return 1

    cdef int estimate(self, int level, int count, const int* features,
                      Enclosure box) except -1 nogil:
        """Enclose the gradient of some features, as of the last `drift`."""
        pass

    cdef double pass_cost(self) noexcept nogil:
        """The cost of reading the held columns once."""
        pass

    cdef double gram_cost(self, int first) noexcept nogil:
        pass
