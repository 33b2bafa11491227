"""Applies an elementwise map to an array.

On a short array the call is the whole cost, so plain contiguous arrays are recognised and reached
through the buffer protocol alone. Anything else is checked and converted first.
"""

from cpython.buffer cimport (
    PyBUF_STRIDES,
    PyBuffer_IsContiguous,
    PyBuffer_Release,
    PyObject_GetBuffer,
)

from regcore._isa cimport MAP_POWER, simd
from regcore._team cimport Team

import numpy as np

from regcore._operands import as_operands
from regcore._threads import default_thread_count


cdef object ndarray = np.ndarray, empty = np.empty, empty_like = np.empty_like
cdef object DOUBLE = np.dtype(np.float64), SINGLE = np.dtype(np.float32)

# Threads share runs of this many entries, which also keeps each count within an int.
cdef Py_ssize_t RUN = 1 << 15
# No cache holds an output of this many bytes beside its input.
cdef Py_ssize_t BEYOND_CACHE = 1 << 25
# In nanoseconds, as in _cost.pxd.
cdef double WORTH_A_TEAM = 300e3


cdef struct Job:
    Map map
    const char* source
    char* out
    Py_ssize_t count
    Py_ssize_t width


cdef object apply(Map map, v, out):
    if type(v) is ndarray:
        dtype = v.dtype
        if dtype is DOUBLE or dtype is SINGLE:
            if out is None or out is v or type(out) is ndarray and out.dtype is dtype:
                result = apply_if_plain(map, v, out, dtype)
                if result is not None:
                    return result
    x, result = as_operands(v, out)
    if not (result.dtype.isnative and apply_if_plain(map, x, result, x.dtype) is not None):
        # A copy that keeps the order of the axes is dense, and flattens to a view.
        x = x.copy("K")
        flat = x.ravel("K")
        apply_if_plain(map, flat, flat, x.dtype)
        result[...] = x
    return result if out is None else out


cdef object apply_if_plain(Map map, v, out, dtype):
    """The result, or None if the arrays are not both one run of memory in the same order."""
    cdef Py_buffer source, target
    PyObject_GetBuffer(v, &source, PyBUF_STRIDES)
    try:
        if not is_run(&source):
            return None
        if out is v:
            return None if source.readonly else run(map, &source, &source, out)
        if out is None:
            out = allocate(v, &source, dtype)
        PyObject_GetBuffer(out, &target, PyBUF_STRIDES)
        try:
            return run(map, &source, &target, out) if can_receive(&target, &source) else None
        finally:
            PyBuffer_Release(&target)
    finally:
        PyBuffer_Release(&source)


cdef inline object allocate(v, Py_buffer* source, dtype):
    if source.ndim != 1:
        return empty_like(v)
    return empty(source.shape[0]) if dtype is DOUBLE else empty(source.shape[0], dtype)


cdef inline bint is_run(Py_buffer* array) noexcept:
    return not <size_t>array.buf & (array.itemsize - 1) and PyBuffer_IsContiguous(array, b"A")


cdef inline bint can_receive(Py_buffer* target, Py_buffer* source) noexcept:
    cdef Py_ssize_t k, distance = <Py_ssize_t>target.buf - <Py_ssize_t>source.buf
    if target.readonly or target.ndim != source.ndim or distance & (source.itemsize - 1):
        return False
    for k in range(source.ndim):
        if target.shape[k] != source.shape[k] or target.strides[k] != source.strides[k]:
            return False
    return not 0 < abs(distance) < source.len


cdef inline object run(Map map, Py_buffer* source, Py_buffer* target, out):
    cdef Job job
    job.map, job.source, job.out = map, <char*>source.buf, <char*>target.buf
    job.count, job.width = source.len // source.itemsize, source.itemsize
    if job.count <= RUN:
        simd.map(&map, job.count, job.source, job.out, job.width == 4)
    else:
        run_long(&job)
    return out


cdef int run_long(Job* job) except -1:
    cdef int n_runs = (job.count + RUN - 1) // RUN
    cdef double cost = job.count * (4 if job.map.kind == MAP_POWER else 0.3)
    if cost < WORTH_A_TEAM:
        with nogil:
            map_task(job, 0, n_runs, 0)
        return 0
    cdef Team team = Team(default_thread_count())
    try:
        with nogil:
            team.run(map_task, job, n_runs, cost)
    finally:
        team.close()
    return 0


cdef void map_task(void* context, int start, int stop, int worker) noexcept nogil:
    cdef Job* job = <Job*>context
    cdef Py_ssize_t k, first
    cdef bint streams = job.out != job.source and job.count * job.width >= BEYOND_CACHE
    kernel = simd.map_past_cache if streams else simd.map
    for k in range(start, stop):
        first = k * RUN
        kernel(&job.map, min(RUN, job.count - first), job.source + first * job.width,
               job.out + first * job.width, job.width == 4)
