from regcore._isa cimport Map


cdef object apply(Map map, v, out)
