"""The last two solutions of a path, from which the next is guessed."""

cimport cython
from libc.math cimport NAN
from libc.string cimport memcpy

from regcore._memory cimport reserve


@cython.final
cdef class History(Owner):
    def __init__(self, WorkingSet held):
        self.held, self.alpha, self.earlier_alpha = held, NAN, NAN

    cdef double advance(self, double alpha, double* step) except? -1 nogil:
        """Go on to a new alpha. Set `step`, by slot, to the held solution less the one before.

        Returns the multiple of it that a path linear in alpha would add; NaN if none is known.
        """
        cdef int k, slot, size = self.held.size
        cdef const double* w = self.held.w
        cdef double length = (alpha - self.alpha) / (self.alpha - self.earlier_alpha)
        memcpy(step, w, size * sizeof(double))
        self.is_partial = False
        for k in range(self.size):
            slot = self.held.slot_of[self.features[k]]
            if slot < 0:
                self.is_partial = True
            else:
                step[slot] -= self.w[k]
        self.earlier_alpha, self.alpha, self.size = self.alpha, alpha, 0
        self.w = reserve(self, &self.arrays, 2 * <size_t>size)
        self.features = <int*>(self.w + size)
        for slot in range(size):
            if w[slot]:
                self.features[self.size], self.w[self.size] = self.held.features[slot], w[slot]
                self.size += 1
        return length
