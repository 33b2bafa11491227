"""Newton's method on the coordinates where the penalty is locally quadratic."""

cimport cython
from libc.math cimport INFINITY, fabs, sqrt
from libc.string cimport memcpy, memset

from regcore._design cimport COLUMN_SLACK
from regcore._isa cimport simd
from regcore._memory cimport padded, reserve
from regcore._penalty cimport Piece
from regcore._prox cimport clip
from regcore._select cimport kth_smallest

cdef enum:
    N_ARRAYS = 18
    BOLDEST = 1 << 24
    MOST_DIRECT_ITERATIONS = 50
    MOST_ITERATIONS = 300
    # Without a factor, each new face starts conjugate gradients from scratch.
    MOST_INDIRECT_FACES = 4
    MOST_REFINEMENTS = 4
    # Of a step that fails to descend because the pieces are not quadratics.
    MOST_CURVED_HALVINGS = 12


cdef class Newton(Owner):
    """Minimises the objective over a face: each free coordinate keeps to its quadratic piece.

    The Newton system is solved by preconditioned conjugate gradients. Coordinates that the
    solution would carry off their piece (for the lasso, through zero) stop at its end and leave the
    face, and the rest is solved again. Stopping one at a time always descends; stopping many at
    once nearly always does, and is far quicker. So `boldness`, the most that stop together, is
    cut when a step fails to descend and grows when one succeeds.

    If the pieces are not quadratics, a step is checked against the penalty itself. With `forcing`,
    a solve ends once its energy has fallen by that factor.
    """

    def __init__(self, WorkingSet held, Penalty penalty, double rounding):
        self.held, self.penalty, self.rounding, self.boldness = held, penalty, rounding, BOLDEST

    cdef int find_face(self) except -1 nogil:
        """Read the face off the coefficients."""
        cdef int slot
        cdef size_t ld = padded(self.held.size)
        cdef double* a = reserve(self, &self.arrays, N_ARRAYS * ld)
        self.face, self.concavity = Face(a, a + ld, a + 16 * ld), a + 17 * ld
        self.slope, self.lower, self.upper = a + 2 * ld, a + 3 * ld, a + 4 * ld
        self.point, self.step, self.descent = a + 5 * ld, a + 6 * ld, a + 7 * ld
        self.direction, self.residual, self.search = a + 8 * ld, a + 9 * ld, a + 10 * ld
        self.preconditioned, self.image = a + 11 * ld, a + 12 * ld
        self.preimage, self.excess, self.damping = a + 13 * ld, a + 14 * ld, a + 15 * ld
        cdef Piece piece
        cdef bint free
        self.n_free, self.penalty_size, self.is_curved = 0, 0, False
        for slot in range(self.held.size):
            free = self.held.norm[slot] != 0 and self.penalty.piece(
                self.held.features[slot], self.held.w[slot], &piece)
            if not free:
                piece = Piece(self.held.w[slot], self.held.w[slot], 0, 0)
            self.n_free += free
            self.is_curved |= piece.curvature > 1e-9 * self.held.norm[slot] * self.held.norm[slot]
            self.face.free[slot], self.face.curvature[slot] = free, max(piece.curvature, 0)
            self.concavity[slot] = min(piece.curvature, 0)
            self.slope[slot], self.lower[slot], self.upper[slot] = (
                piece.slope, piece.lower, piece.upper)
        self.bend_face()
        for slot in range(self.held.size):
            self.penalty_size += fabs(self.slope[slot] * self.held.w[slot])
        return 0

    cdef int bend_face(self) except -1 nogil:
        """Complete the face with the derivatives that `piece` cannot know."""
        return 0

    cdef void add_bends(self, const double* x, double* out) noexcept nogil:
        """Add the part of the penalty's Hessian times x that is off its diagonal."""

    cdef double plain_gap(self) noexcept nogil:
        """The share of the face's curved coordinates in the gap of the unscaled residual."""
        cdef int slot
        cdef double total = 0
        for slot in range(self.held.size):
            if self.face.curvature[slot]:
                total += (self.held.v[slot] - self.slope[slot]) ** 2 / self.face.curvature[slot]
        return total / 2

    cdef int descend(self, Quadratic quadratic, Preconditioner preconditioner,
                     double target) except -1 nogil:
        """Step from the face last found, until the face's share of the gap is below `target`."""
        cdef int slot, n_stopped = 1, most_stopped = 0, n_faces = 0, n_refinements = 0
        cdef bint is_ray
        quadratic.refresh()
        for slot in range(self.held.size):
            self.point[slot], self.step[slot] = self.held.w[slot], 0
            self.descent[slot] = self.face.free[slot] * (self.held.v[slot] - self.slope[slot])
        self.n_products, self.n_singular_faces = 1, 0
        while preconditioner.is_direct or n_faces < MOST_INDIRECT_FACES:
            if n_stopped:
                preconditioner.prepare(self.face)
            self.solve(quadratic, preconditioner, target)
            is_ray = n_refinements > 1 and self.lengthen(quadratic)
            # Along a ray, as on a singular face, only the first obstacle has meaning.
            n_stopped = self.advance(
                quadratic, 1 if is_ray or preconditioner.is_singular else self.boldness)
            most_stopped = max(most_stopped, n_stopped)
            n_faces += 1
            self.n_singular_faces += preconditioner.is_singular & (n_stopped > 0)
            n_refinements += not n_stopped
            if not n_stopped and (not preconditioner.is_direct or self.is_solved(target)
                                  or self.penalty.is_curved and self.penalty_size
                                  or n_refinements == MOST_REFINEMENTS):
                break
        self.reached_minimum = not n_stopped
        # Damping has outweighed the true curvature, in a direction that matters.
        self.crawled = n_refinements == MOST_REFINEMENTS and not self.is_solved(target)
        self.took_whole_step = self.commit(quadratic)
        if self.took_whole_step:
            self.boldness = min(2 * self.boldness, BOLDEST)
        else:
            self.boldness, self.reached_minimum = max(1, most_stopped // 4), False
        return 0

    cdef int solve(self, Quadratic quadratic, Preconditioner preconditioner,
                   double target) except -1 nogil:
        """Solve (H + damping) direction = descent; only roughly if an obstacle is in the way.

        Leaves in `residual` what is left of the undamped system.
        """
        cdef int slot, n_iterations = 0, size = self.held.size
        cdef double energy = 0, first_energy = 0, last_energy, carry, curvature, length
        cdef bint is_shifted = quadratic.is_gram and preconditioner.excess_curvature(self.excess)
        for slot in range(size):
            self.damping[slot] = preconditioner.damping(slot) if self.face.free[slot] else 0
            self.excess[slot] = self.damping[slot] + self.concavity[slot] + (
                self.excess[slot] if is_shifted else self.face.curvature[slot])
        memcpy(self.residual, self.descent, size * sizeof(double))
        memset(self.direction, 0, size * sizeof(double))
        memset(self.search, 0, size * sizeof(double))
        memset(self.preimage, 0, size * sizeof(double))
        while n_iterations < (MOST_DIRECT_ITERATIONS if preconditioner.is_direct
                              else MOST_ITERATIONS):
            preconditioner.apply(self.residual, self.preconditioned)
            last_energy, energy = energy, simd.dot(size, self.residual, self.preconditioned)
            if not 0 < energy < INFINITY:
                break
            first_energy = max(first_energy, energy)
            if energy < self.forcing * first_energy:
                break
            carry = energy / last_energy if n_iterations else 0
            for slot in range(size):
                self.search[slot] = self.preconditioned[slot] + carry * self.search[slot]
            if is_shifted:
                for slot in range(size):
                    self.preimage[slot] = self.residual[slot] + carry * self.preimage[slot]
                    self.image[slot] = self.preimage[slot] + self.excess[slot] * self.search[slot]
            else:
                quadratic.product(self.search, self.image)
                self.n_products += 1
                for slot in range(size):
                    self.image[slot] = self.face.free[slot] * (
                        self.image[slot] + self.excess[slot] * self.search[slot])
            self.add_bends(self.search, self.image)
            curvature = simd.dot(size, self.search, self.image)
            if curvature <= 0 and not self.penalty.is_convex:
                # There is no minimum along this line. Without the concavity, it is at 1.
                curvature = 0 if n_iterations else energy
            elif not preconditioner.is_direct:
                # Along a null direction the computed curvature is rounding, of either sign.
                curvature = max(curvature, self.rounding * self.held.length(self.search) ** 2)
            if not curvature > 0:
                break
            length = energy / curvature
            simd.axpy(size, length, self.search, self.direction)
            simd.axpy(size, -length, self.image, self.residual)
            n_iterations += 1
            if not self.forcing and self.is_solved(target):
                break
            if (preconditioner.is_direct or energy < 1e-3 * first_energy
                    or n_iterations % 50 == 0) and self.list_obstacles(self.image):
                break
            quadratic.design.team.poll()
        for slot in range(size):
            self.residual[slot] += self.damping[slot] * self.direction[slot]
        preconditioner.charge(n_iterations)
        return 0

    cdef bint lengthen(self, Quadratic quadratic) noexcept nogil:
        """Undo the damping of a nearly flat direction, if it leads downhill to an obstacle."""
        cdef int slot, size = self.held.size
        cdef double unit = (
            self.rounding if quadratic.is_gram else (COLUMN_SLACK * self.rounding) ** 2)
        cdef double slope = simd.dot(size, self.descent, self.direction), nearest = INFINITY
        cdef double curvature = max(slope - simd.dot(size, self.residual, self.direction),
                                    4 * unit * self.held.length(self.direction) ** 2)
        for slot in range(size):
            nearest = min(nearest, self.reach(slot))
        cdef double stretch = 1.001 * nearest
        if not 1 < stretch < slope / curvature:
            return False
        for slot in range(size):
            self.direction[slot] *= stretch
            self.residual[slot] += (stretch - 1) * (self.residual[slot] - self.descent[slot])
        return True

    cdef bint is_solved(self, double target) noexcept nogil:
        """Estimate the gap that the residual would leave, under either kind of dual point."""
        cdef int slot
        cdef double error, unscaled = 0, shrinkage = 0
        cdef double slack = self.rounding * self.held.spread / 2, squares = 0
        for slot in range(self.held.size):
            error = fabs(self.residual[slot])
            if error > slack * self.held.norm[slot]:
                unscaled += error / self.face.curvature[slot] * error
                shrinkage = max(shrinkage, error / fabs(self.slope[slot]))
                squares += (error / self.held.norm[slot]) ** 2
        if not self.penalty.is_convex:
            return 4 * sqrt(squares) * sqrt(max(self.held.loss, 0) + self.penalty_size) <= target
        return unscaled <= target or 4 * shrinkage * self.penalty_size < target

    @cython.final
    cdef inline double reach(self, int slot) noexcept nogil:
        """The fraction of the direction that takes a coordinate to the end of its piece."""
        cdef double d = self.direction[slot]
        cdef double own = (
            (self.upper[slot] if d > 0 else self.lower[slot]) - self.point[slot]) / d if d else (
            INFINITY)
        return min(own, self.block_reach[slot]) if self.block_reach and d else own

    cdef int list_obstacles(self, double* reaches) noexcept nogil:
        cdef int slot, count = 0
        cdef double end
        for slot in range(self.held.size):
            end = self.point[slot] + self.direction[slot]
            if (end < self.lower[slot] or end > self.upper[slot] or (
                self.block_reach and self.block_reach[slot] < 1
            )) and self.reach(slot) < 1:
                reaches[count] = self.reach(slot)
                count += 1
        return count

    cdef int advance(self, Quadratic quadratic, int most_stops) except -1 nogil:
        """Move along the direction, and return how many coordinates stopped on the way."""
        cdef int slot, size = self.held.size, n_stopped = 0
        cdef int n_obstacles = self.list_obstacles(self.image)
        cdef double fraction = 1, move, end
        cdef double* overshoot = self.search
        if n_obstacles >= most_stops:
            fraction = kth_smallest(self.image, n_obstacles, most_stops - 1)
        for slot in range(size):
            move, overshoot[slot] = fraction * self.direction[slot], 0
            self.descent[slot] += fraction * (self.residual[slot] - self.descent[slot])
            if n_obstacles and self.reach(slot) <= fraction:
                end = self.upper[slot] if self.direction[slot] > 0 else self.lower[slot]
                if self.block_reach and self.block_reach[slot] <= fraction:
                    end = 0
                overshoot[slot] = move - (end - self.point[slot])
                self.point[slot], self.step[slot] = end, end - self.held.w[slot]
                self.face.free[slot] = self.descent[slot] = 0
                n_stopped += 1
            else:
                self.step[slot] += move
                self.point[slot] = clip(self.held.w[slot] + self.step[slot],
                                        self.lower[slot], self.upper[slot])
        if n_stopped and (most_stops > 1 or self.block_reach):
            quadratic.product(overshoot, self.image)
            self.n_products += 1
            for slot in range(size):
                self.descent[slot] += self.face.free[slot] * self.image[slot]
        return n_stopped

    cdef int commit(self, Quadratic quadratic) except -1 nogil:
        """Take the step if it descends. Return whether it was taken whole."""
        cdef int slot, size = self.held.size
        if self.penalty.is_curved:
            return quadratic.try_step(self.penalty, self.point, self.step, self.image,
                                      MOST_CURVED_HALVINGS) == 2
        quadratic.product(self.step, self.image)
        cdef double gain = 0
        for slot in range(size):
            gain += self.step[slot] * (
                self.held.v[slot] - self.slope[slot]
                - (self.image[slot] + self.face.curvature[slot] * self.step[slot]) / 2)
        if not 0 <= gain < INFINITY:
            return False
        quadratic.take(self.point, self.step, self.image)
        return True
