"""The threads of one fit, and its response to Ctrl-C.

A path shares out thousands of jobs of some 100 microseconds, so idle workers spin briefly before
they sleep. They start at the first job that repays them and end with the fit: nothing is left
for a fork to inherit, and concurrent fits share nothing.
"""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from cpython.pythread cimport (
    WAIT_LOCK,
    PyThread_acquire_lock,
    PyThread_allocate_lock,
    PyThread_free_lock,
    PyThread_release_lock,
    PyThread_start_new_thread,
)
from cpython.time cimport perf_counter
from libc.string cimport memcpy


cdef extern from * nogil:
    """
    #define shared_load(p) __atomic_load_n(p, __ATOMIC_SEQ_CST)
    #define shared_swap(p, v) __atomic_exchange_n(p, v, __ATOMIC_SEQ_CST)
    #define shared_add(p, v) __atomic_add_fetch(p, v, __ATOMIC_SEQ_CST)
    #define shared_replace(p, old, new) __sync_bool_compare_and_swap(p, old, new)
    #ifdef _WIN32
    #include <windows.h>
    #define give_way SwitchToThread
    #else
    #include <sched.h>
    #define give_way sched_yield
    #endif
    """
    int shared_load(int* cell)
    int shared_swap(int* cell, int value)
    int shared_add(int* cell, int value)
    bint shared_replace(int* cell, int old, int new)
    void give_way()


# Costs are in nanoseconds, as in _cost.pxd.
cdef double WORTH_SHARING = 30e3
cdef double WORTH_HIRING = 300e3
cdef double LONGEST_CHUNK = 5e6
cdef double SPIN_SECONDS = 2e-3
cdef double POLL_SECONDS = 0.03


cdef struct Copy:
    int length
    const double* source
    size_t source_ld
    double* out
    size_t ld


@cython.final
cdef class Team(Owner):
    """Up to `size` threads, the caller's among them. `heartbeat` is called during long work.

    A team that works on one item of its `parent`'s `map` stops when the parent does.
    """

    def __init__(self, int size, Team parent=None):
        self.size, self.parent = size, parent
        self.heartbeat = None if parent is None else parent.heartbeat
        self._workers = <Worker*>self.allocate(size * sizeof(Worker))
        self._next_poll = perf_counter() + POLL_SECONDS

    def close(self):
        """Wait for the workers to end. The owner must call this, come what may."""
        shared_swap(&self._closing, True)
        self._wake()
        while shared_load(&self._alive):
            give_way()
        for k in range(self._n_workers):
            PyThread_free_lock(self._workers[k].alarm)
        self._n_workers, self.size, self._error = 0, 1, None

    def map(self, function, items, double cost):
        """[function(item) for item in items]. The function must not use this team."""
        cdef list results = list(items)
        cdef tuple job = (self, function, results)
        cdef int count = len(results)
        if self.size == 1 or cost < WORTH_HIRING:
            return [function(item) for item in results]
        with nogil:
            self.run(call_task, <void*>job, count, max(cost, count * LONGEST_CHUNK))
        return results

    cdef int parts(self, double cost) noexcept nogil:
        """How many threads a job of this cost deserves."""
        return 1 if cost < WORTH_SHARING else <int>min(self.size, 2 * cost / WORTH_SHARING)

    cdef int chunks(self, double cost) noexcept nogil:
        """How many pieces to cut a job into, so that a slow thread can be made up for."""
        return 4 * self.parts(cost) if self.parts(cost) > 1 else 1

    cdef int run(self, Task task, void* job, int n_items, double cost) except -1 nogil:
        """Do a job, in chunks that depend only on its size and the team's."""
        cdef int n_chunks = <int>min(n_items, max(self.chunks(cost), cost / LONGEST_CHUNK))
        if n_chunks <= 1:
            if n_items:
                task(job, 0, n_items, 0)
            return self.poll() if self._cancelled else 0
        self._task, self._job, self._n_items, self._n_chunks = task, job, n_items, n_chunks
        shared_swap(&self._unfinished, self._n_chunks)
        shared_swap(&self._unclaimed, self._n_chunks)
        self._backlog += cost
        if self._backlog > WORTH_HIRING and self.size > 1 and not self._n_workers:
            self._hire()
        self._wake()
        while shared_load(&self._unfinished):
            if not self._take_chunk(0):
                give_way()
            self.cancelled(0)
        return self.poll() if self._cancelled else 0

    cdef int copy(self, int count, int length, const double* source, size_t source_ld,
                  double* out, size_t ld) except -1 nogil:
        """Copy vectors to a new array. Its page faults are worth sharing between threads."""
        cdef Copy job = Copy(length, source, source_ld, out, ld)
        return self.run(copy_task, &job, count, <double>count * length)

    cdef bint cancelled(self, int worker) noexcept nogil:
        """Whether to abandon the task. On the calling thread this also runs signal handlers."""
        if worker == 0 and not self._cancelled and perf_counter() > self._next_poll:
            with gil:
                try:
                    PyErr_CheckSignals()
                    if self.heartbeat is not None:
                        self.heartbeat()
                    if self.parent is not None:
                        self.parent._raise_if_cancelled()
                except BaseException as error:
                    self._fail(error)
            self._next_poll = perf_counter() + POLL_SECONDS
        return shared_load(&self._cancelled)

    cdef int poll(self) except -1 nogil:
        """Raise whatever a signal handler raised."""
        if self.cancelled(0):
            with gil:
                self._raise_if_cancelled()
        return 0

    def check(self):
        """`poll`, for loops in Python on any thread."""
        self.poll()

    def _raise_if_cancelled(self):
        if self._cancelled:
            raise self._error

    cdef void _fail(self, error) noexcept:
        if not self._cancelled:
            self._error = error
            shared_swap(&self._cancelled, True)

    cdef void _hire(self) noexcept nogil:
        """Start the workers. If the system refuses some, the others do their share."""
        cdef Worker* worker
        with gil:
            while self._n_workers < self.size - 1:
                worker = self._workers + self._n_workers
                worker[0] = Worker(<void*>self, self._n_workers + 1, 0, PyThread_allocate_lock())
                if not worker.alarm:
                    return
                PyThread_acquire_lock(worker.alarm, WAIT_LOCK)
                self._n_workers += 1
                if <long>PyThread_start_new_thread(_start_worker, worker) == -1:
                    return
                shared_add(&self._alive, 1)

    cdef void _wake(self) noexcept nogil:
        cdef int k
        for k in range(self._n_workers):
            if shared_swap(&self._workers[k].asleep, False):
                PyThread_release_lock(self._workers[k].alarm)

    cdef bint _take_chunk(self, int worker) noexcept nogil:
        cdef int left = shared_load(&self._unclaimed)
        while left and not shared_replace(&self._unclaimed, left, left - 1):
            left = shared_load(&self._unclaimed)
        if not left:
            return False
        # The job cannot change while one of its chunks is unfinished.
        cdef int chunk = self._n_chunks - left
        if not shared_load(&self._cancelled):
            self._task(self._job, share(self._n_items, chunk, self._n_chunks),
                       share(self._n_items, chunk + 1, self._n_chunks), worker)
        shared_add(&self._unfinished, -1)
        return True

    cdef void _serve(self, Worker* worker) noexcept nogil:
        cdef double idle_since = perf_counter()
        cdef bint needed
        while not shared_load(&self._closing):
            if self._take_chunk(worker.index):
                idle_since = perf_counter()
            elif perf_counter() - idle_since < SPIN_SECONDS:
                give_way()
            else:
                shared_swap(&worker.asleep, True)
                needed = shared_load(&self._unclaimed) or shared_load(&self._closing)
                # Whoever clears `asleep` first decides whether the alarm rings.
                if not (needed and shared_swap(&worker.asleep, False)):
                    PyThread_acquire_lock(worker.alarm, WAIT_LOCK)
                idle_since = perf_counter()
        shared_add(&self._alive, -1)


cdef void _start_worker(void* worker) noexcept nogil:
    (<Team>(<Worker*>worker).team)._serve(<Worker*>worker)


cdef void call_task(void* job, int start, int stop, int worker) noexcept nogil:
    with gil:
        call(<tuple>job, start, stop)


cdef void call(tuple job, int start, int stop) noexcept:
    team, function, items = job
    try:
        for k in range(start, stop):
            items[k] = function(items[k])
    except BaseException as error:
        (<Team>team)._fail(error)


cdef void copy_task(void* context, int start, int stop, int worker) noexcept nogil:
    cdef Copy* job = <Copy*>context
    cdef int k
    for k in range(start, stop):
        memcpy(job.out + k * job.ld, job.source + k * job.source_ld, job.length * sizeof(double))
