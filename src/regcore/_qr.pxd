from regcore._factor cimport GramFactor


cdef class QRFactor(GramFactor):
    cdef object root, root_features
    cdef int built_size

    cdef int rebuild(self) except -1
