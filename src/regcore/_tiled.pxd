from regcore._blas cimport Tile
from regcore._isa cimport Block
from regcore._local cimport LocalDesign


cdef class TiledDesign(LocalDesign):
    cdef Tile tile(self, Block slots, bint weighted, double* buffer) noexcept nogil
