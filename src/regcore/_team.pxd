from cpython.pythread cimport PyThread_type_lock

from regcore._memory cimport Owner

# Does items [start, stop) of a job. No two tasks at a time have the same `worker`.
ctypedef void (*Task)(void* job, int start, int stop, int worker) noexcept nogil


cdef struct Worker:
    void* team
    int index
    int asleep
    PyThread_type_lock alarm


cdef class Team(Owner):
    cdef readonly int size
    cdef public object heartbeat
    # For a progress bar.
    cdef public Py_ssize_t n_solved
    cdef object _error
    cdef readonly Team parent
    cdef Worker* _workers
    cdef int _n_workers
    cdef double _backlog
    cdef double _next_poll
    cdef Task _task
    cdef void* _job
    cdef int _n_items
    cdef int _n_chunks
    # Shared between threads: read and written atomically.
    cdef int _unclaimed
    cdef int _unfinished
    cdef int _alive
    cdef int _closing
    cdef int _cancelled

    cdef int parts(self, double cost) noexcept nogil
    cdef int chunks(self, double cost) noexcept nogil
    cdef int run(self, Task task, void* job, int n_items, double cost) except -1 nogil
    cdef int copy(self, int count, int length, const double* source, size_t source_ld,
                  double* out, size_t ld) except -1 nogil
    cdef bint cancelled(self, int worker) noexcept nogil
    cdef int poll(self) except -1 nogil
    cdef void _fail(self, error) noexcept
    cdef void _hire(self) noexcept nogil
    cdef void _wake(self) noexcept nogil
    cdef bint _take_chunk(self, int worker) noexcept nogil
    cdef void _serve(self, Worker* worker) noexcept nogil


cdef inline int share(Py_ssize_t total, int part, int n_parts) noexcept nogil:
    """Where part `part` of `n_parts` equal parts begins."""
    return <int>(total * part // n_parts)
