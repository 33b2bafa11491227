/* The maps of shrink.h, over arrays. Arithmetic is in double, whatever is stored. */
#include "shrink.h"

TEMPLATE double get(const void *x, int i, int single) {
    return single ? ((const float *)x)[i] : ((const double *)x)[i];
}

TEMPLATE void put(void *out, int i, int single, double value) {
    if (single) ((float *)out)[i] = value;
    else ((double *)out)[i] = value;
}

/* Sets each output to a formula in `x`. */
#define EACH(formula)                              \
    SIMD for (int i = 0; i < n; i++) {             \
        const double x = get(source, i, single);   \
        put(out, i, single, formula);              \
    }

enum { NEWTON_RUN = 128 };

/* Newton's method, on many entries at once. Each stops as it would alone. */
static void newton_run(Power power, int n, double *x) {
    double pull[NEWTON_RUN], t[NEWTON_RUN], fall[NEWTON_RUN];
    for (int i = 0; i < n; i++) {
        pull[i] = log_pull(power, fabs(x[i]));
        t[i] = first_log_share(power, pull[i]);
        fall[i] = 1;
    }
    int64_t is_falling = 1;
    for (int k = 0; k < MOST_FALLS && is_falling; k++) {
        for (int i = 0; i < n; i++) {
            const double next = log_share_fall(power, pull[i], t[i]);
            t[i] -= fall[i] = falls_further(power, fall[i]) ? next : 0;
        }
        is_falling = 0;
        for (int i = 0; i < n; i++) is_falling |= falls_further(power, fall[i]);
    }
    for (int i = 0; i < n; i++) x[i] = share_of(x[i], t[i]);
}

/* Only the finite entries above the threshold are gathered for it. */
TEMPLATE void map_by_newton(Power power, double threshold, int n, const void *source, void *out,
                            int single) {
    double held[NEWTON_RUN];
    int places[NEWTON_RUN];
    EACH(climb(hard_ramp(threshold), x))
    for (int i = 0; i < n;) {
        int count = 0;
        for (; i < n && count < NEWTON_RUN; i++) {
            const double x = held[count] = get(out, i, single);
            places[count] = i;
            count += (fabs(x) > 0) & (fabs(x) < INFINITY);
        }
        newton_run(power, count, held);
        for (int k = 0; k < count; k++) put(out, places[k], single, held[k]);
    }
}

TEMPLATE void map_entries(Map map, int n, const void *source, void *out, int single) {
    const double a = map.first, b = map.second;
    if (map.kind == MAP_SOFT) {
        EACH(soft_threshold(x, a))
    } else if (map.kind == MAP_ELASTIC) {
        EACH(soft_threshold(x, a) / b)
    } else if (map.kind == MAP_CLIP) {
        EACH(clip(x, -a, a))
    } else if (map.kind == MAP_LOWER) {
        EACH(lower_to(x, a, b))
    } else if (map.kind == MAP_POWER) {
        const double threshold = power_threshold(a, b);
        if (b == 0.5) {
            EACH(shrink_half(x, threshold))
        } else if (b == 2. / 3) {
            EACH(shrink_two_thirds(x, threshold))
        } else {
            map_by_newton(power_of(a, b), threshold, n, source, out, single);
        }
    } else {
        const Ramp ramp = map.kind == MAP_HARD  ? hard_ramp(a)
                          : map.kind == MAP_MCP ? mcp_ramp(a, b, map.third)
                                                : scad_ramp(a, b, map.third);
        EACH(climb(ramp, x))
    }
}

static void map_array(const Map *map, int n, const void *source, void *out, int single) {
    if (single) map_entries(*map, n, source, out, 1);
    else map_entries(*map, n, source, out, 0);
}

#ifdef __x86_64__
#include <emmintrin.h>

/* Stores that bypass the cache need not read their lines first. They must fill whole lines. */
static void map_past_cache(const Map *map, int n, const void *source, void *out, int single) {
    enum { LINE = 64, PIECE = 2048 };
    const int width = single ? sizeof(float) : sizeof(double), length = PIECE / width;
    _Alignas(LINE) char buffer[PIECE];
    int i = least(n, -(uintptr_t)out % LINE / width);
    map_array(map, i, source, out, single);
    for (; i + length <= n; i += length) {
        __m128i *target = (__m128i *)((char *)out + i * width);
        map_array(map, length, (const char *)source + i * width, buffer, single);
        for (int k = 0; k < PIECE / 16; k++) _mm_stream_si128(target + k, ((__m128i *)buffer)[k]);
    }
    map_array(map, n - i, (const char *)source + i * width, (char *)out + i * width, single);
    _mm_sfence();
}
#else
#define map_past_cache map_array
#endif
