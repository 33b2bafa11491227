"""Aligned work arrays that can be had without the GIL, and that die with their owner."""

from cpython.mem cimport PyMem_RawFree, PyMem_RawMalloc
from libc.string cimport memset


cdef extern from *:
    """
    #ifdef __SANITIZE_ADDRESS__
    #define ALIGNMENT 1  /* slack would hide an overrun */
    #else
    #define ALIGNMENT 64
    #endif

    #ifdef __linux__
    #include <sys/mman.h>
    /* Faulting in a large array page by page can cost more than filling it. */
    static void prefer_huge_pages(void *data, size_t n_bytes) {
        size_t skip = -(size_t)data % 4096;
        if (n_bytes >= 1 << 22) madvise((char *)data + skip, n_bytes - skip, MADV_HUGEPAGE);
    }
    #else
    #define prefer_huge_pages(data, n_bytes)
    #endif
    """
    const size_t ALIGNMENT
    void prefer_huge_pages(void* data, size_t n_bytes) nogil


cdef struct Header:
    Header* older
    void* data


cdef class Owner:
    """Base of every class that holds work arrays."""

    def __dealloc__(self):
        while self._blocks:
            self.release((<Header*>self._blocks).data)

    cdef void* allocate(self, size_t n_bytes) except NULL nogil:
        cdef Header* block = <Header*>PyMem_RawMalloc(sizeof(Header) + ALIGNMENT - 1 + n_bytes)
        if not block:
            with gil:
                raise MemoryError(f"the fit needs a further {n_bytes / 2**30:.1f} GiB of memory")
        block.data = <void*>((<size_t>(block + 1) + ALIGNMENT - 1) // ALIGNMENT * ALIGNMENT)
        block.older = <Header*>self._blocks
        self._blocks = block
        prefer_huge_pages(block.data, n_bytes)
        return block.data

    cdef double* doubles(self, size_t count) except NULL nogil:
        return <double*>self.allocate(count * sizeof(double))

    cdef double* zeros(self, size_t count) except NULL nogil:
        return <double*>memset(self.doubles(count), 0, count * sizeof(double))

    cdef int* ints(self, size_t count, int fill=0) except NULL nogil:
        cdef int* data = <int*>self.allocate(count * sizeof(int))
        cdef size_t i
        for i in range(count):
            data[i] = fill
        return data

    cdef void release(self, const void* data) noexcept nogil:
        """Free an array early. NULL is ignored."""
        cdef Header** link = <Header**>&self._blocks
        while link[0] and link[0].data != data:
            link = &link[0].older
        cdef Header* block = link[0]
        if block:
            link[0] = block.older
            PyMem_RawFree(block)


cdef double* reserve(Owner owner, Scratch* scratch, size_t count) except NULL nogil:
    """Room for `count` doubles. What the scratch held may be lost."""
    if count > scratch.capacity or not scratch.data:
        owner.release(scratch.data)
        count = max(count, scratch.capacity + scratch.capacity // 2)
        scratch[0] = Scratch(NULL, 0)
        scratch[0] = Scratch(owner.doubles(count), count)
    return scratch.data


cdef int padded(int length) noexcept nogil:
    """A leading dimension of an odd number of cache lines, so that columns do not collide."""
    return ((length + 7) // 8 | 1) * 8
