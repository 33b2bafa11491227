from regcore._blas cimport Tile
from regcore._isa cimport Block
from regcore._local cimport LocalDesign


cdef class TiledDesign(LocalDesign):
    cdef int products(self, int count, const double* given, double* out, bint is_transposed,
                      const Tile* whole) except -1 nogil
    cdef Tile tile(self, Block slots, const double* root, double* buffer) noexcept nogil
    cdef bint tiles_by_rows(self) noexcept nogil
