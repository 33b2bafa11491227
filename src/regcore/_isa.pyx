"""Pick the widest vector kernels that this processor runs, or those that REGCORE_SIMD names."""

import os

available = tuple(
    [name for name in ("baseline", "avx2", "avx512") if regcore_kernels(name.encode()) != NULL]
)
selected = os.environ.get("REGCORE_SIMD") or max(available, key=available.index)
if selected not in available:
    raise ImportError(f"REGCORE_SIMD is {selected!r}, but this machine runs only {available}")
simd = regcore_kernels(selected.encode())


cdef extern from *:
    const char* REGCORE_VERSION

version = REGCORE_VERSION.decode()
