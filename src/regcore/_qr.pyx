"""A factor from the columns themselves, for faces too ill-conditioned for their Gram."""

cimport cython
from libc.math cimport sqrt

import numpy as np
from scipy.linalg import qr

from regcore._design cimport COLUMN_SLACK
from regcore._preconditioner cimport Face


@cython.final
cdef class QRFactor(GramFactor):
    """The same L as the Gram's, by pivoted QR: good to condition numbers of 1e13, not 1e6.

    Only columns that depend on the others to within rounding are damped. Features leave by
    rotations, but an arrival or a new curvature means a new factor.
    """

    cdef double cost(self, Face face, double sweep_cost) noexcept nogil:
        # Sweeps make no headway on such a face.
        return 0

    cdef int prepare(self, Face face) except -1 nogil:
        cdef int slot, position, n_free = 0
        self.face = face
        for slot in range(self.held.size):
            position = self.position_of[self.held.features[slot]]
            n_free += face.free[slot] != 0
            if face.free[slot] and (position < 0 or self.shift[position] not in (
                face.curvature[slot], self.wanted_shift(slot, face)
            )):
                with gil:
                    return self.rebuild()
        # A damped column may have depended only on those that have left since.
        if self.is_singular and 0 < n_free == self.size < self.built_size:
            with gil:
                return self.rebuild()
        return self.remove_leavers()

    cdef int rebuild(self) except -1:
        cdef int i, k, slot, size = self.held.size
        features = np.array(<int[:size]>self.held.features)
        if not np.array_equal(features, self.root_features):
            self.root, self.root_features = self.source.design.gram_root(False), features
        slots = np.flatnonzero(<double[:size]>self.face.free)
        stiffness = np.sqrt(np.asarray(<double[:size]>self.face.curvature)[slots])
        lengths = np.hypot(np.asarray(<double[:size]>self.held.norm)[slots], stiffness)
        columns = np.vstack([self.root[:, slots], np.diag(stiffness)]) / lengths
        upper, order = qr(columns, mode="r", pivoting=True, check_finite=False)
        cdef double least_pivot = COLUMN_SLACK * self.source.design.rounding
        cdef int rank = np.count_nonzero(np.abs(np.diag(upper)) > least_pivot)
        cdef const double[:, :] factor = upper * lengths[order]
        self.forget()
        self.make_room(len(slots))
        self.size = self.built_size = len(slots)
        self.is_singular = rank < self.size
        for k, slot in enumerate(slots[order]):
            self.features[k] = self.held.features[slot]
            self.position_of[self.features[k]] = k
            self.shift[k] = self.face.curvature[slot]
            for i in range(k, self.size):
                self.lower[<size_t>k * self.ld + i] = factor[k, i] if k < rank else 0
            if k >= rank:
                self.shift[k] = self.wanted_shift(slot, self.face)
                self.lower[<size_t>k * self.ld + k] = sqrt(self.shift[k])
        return self.source.design.team.poll()

    cdef bint is_dependent(self, int position) noexcept nogil:
        return self.damping(self.slot_at(position)) > 0

    cdef double damping(self, int slot) noexcept nogil:
        return self.shift[self.position_of[self.held.features[slot]]] - self.face.curvature[slot]
