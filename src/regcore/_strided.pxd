"""The user's dense matrix, as the kernels see it."""

from cpython.buffer cimport PyBUF_STRIDES, PyObject_GetBuffer

from regcore._isa cimport Matrix


cdef inline Matrix view_matrix(X, Py_buffer* buffer) except *:
    """The caller must release the buffer."""
    PyObject_GetBuffer(X, buffer, PyBUF_STRIDES)
    cdef Py_ssize_t n = buffer.shape[0], p = buffer.shape[1], item = buffer.itemsize
    cdef bint row_major = n > 1 and buffer.strides[0] != item or p > 1 == n
    return Matrix(buffer.buf, buffer.strides[0 if row_major else 1] // item, row_major, item == 4)
