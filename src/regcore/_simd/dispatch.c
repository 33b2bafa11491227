/* Which kernel tables this processor can run. */
#include <string.h>

#include "kernels.h"

extern const Kernels kernels_baseline;

#ifdef __x86_64__
#include <cpuid.h>

extern const Kernels kernels_avx2, kernels_avx512;

/* Whether the processor has these CPUID leaf 7 features, and the system saves their registers. */
static int supports(unsigned features, unsigned registers) {
    const unsigned basic = bit_OSXSAVE | bit_AVX | bit_FMA;
    unsigned a, b, c, d;
    if (!__get_cpuid(1, &a, &b, &c, &d) || (c & basic) != basic) return 0;
    __asm__ volatile("xgetbv" : "=a"(a), "=d"(d) : "c"(0));
    if ((a & registers) != registers) return 0;
    return __get_cpuid_count(7, 0, &a, &b, &c, &d) && (b & features) == features;
}
#endif

const Kernels *regcore_kernels(const char *name) {
#ifdef __x86_64__
    const unsigned avx512 = bit_AVX2 | bit_AVX512F | bit_AVX512DQ | bit_AVX512BW | bit_AVX512VL;
    if (!strcmp(name, "avx512") && supports(avx512, 0xe6)) return &kernels_avx512;
    if (!strcmp(name, "avx2") && supports(bit_AVX2, 0x06)) return &kernels_avx2;
#endif
    return strcmp(name, "baseline") ? NULL : &kernels_baseline;
}
