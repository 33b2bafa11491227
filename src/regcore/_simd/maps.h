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

/* Newton's method, on many entries at once. Each stops as it would alone. */
TEMPLATE void map_by_newton(Power power, double threshold, int n, const void *source, void *out,
                            int single) {
    enum { RUN = 128 };
    double pull[RUN], t[RUN], fall[RUN];
    for (int start = 0; start < n; start += RUN) {
        const int length = least(n - start, RUN);
        SIMD for (int i = 0; i < length; i++) {
            const double size = fabs(get(source, start + i, single));
            const int moves = (size > threshold) & (size < INFINITY);
            pull[i] = moves ? log_pull(power, size) : 0;
            t[i] = first_log_share(power, pull[i]);
            fall[i] = moves ? 1 : 0;
        }
        double n_falling = length;
        for (int k = 0; k < MOST_FALLS && n_falling; k++) {
            n_falling = 0;
            _Pragma("omp simd reduction(+ : n_falling)") for (int i = 0; i < length; i++) {
                const double next = log_share_fall(power, pull[i], t[i]);
                t[i] -= fall[i] = falls_further(power, fall[i]) ? next : 0;
                n_falling += falls_further(power, fall[i]) ? 1 : 0.0;
            }
        }
        SIMD for (int i = 0; i < length; i++) {
            const double x = get(source, start + i, single);
            put(out, start + i, single, fabs(x) <= threshold ? 0 : share_of(x, t[i]));
        }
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
