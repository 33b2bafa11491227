/* Proximal maps of one number: the global minimiser over w of (w - x)^2 / 2 + penalty(w), with ties
   going to the smaller |w|. The solvers inline these, and the array kernels vectorise them. */
#ifndef REGCORE_SHRINK_H
#define REGCORE_SHRINK_H

#include <float.h>
#include <math.h>

#include "elementary.h"

/* These pass on a NaN in their second argument. */
TEMPLATE double larger(double a, double b) { return a > b ? a : b; }
TEMPLATE double smaller(double a, double b) { return a < b ? a : b; }

TEMPLATE double clip(double x, double lower, double upper) {
    return smaller(upper, larger(lower, x));
}

TEMPLATE double soft_threshold(double x, double threshold) {
    return x - clip(x, -threshold, threshold);
}

/* Adding zero turns -0 into 0. */
TEMPLATE double signed_like(double size, double x) { return copysign(size, x) + 0.0; }

/* ---- MCP, SCAD and the hard threshold ---- */

/* As |x| grows: 0 up to `rest`, then slope 1, then `extra` more from `knee`, and x beyond `keep`. */
typedef struct {
    double rest, knee, extra, keep;
} Ramp;

TEMPLATE double climb(Ramp ramp, double x) {
    const double size = fabs(x);
    const double w = larger(0, size - ramp.rest) + ramp.extra * larger(0, size - ramp.knee);
    return size <= ramp.keep ? signed_like(smaller(size, w), x) : x;
}

TEMPLATE Ramp hard_ramp(double threshold) { return (Ramp){threshold, threshold, 0, threshold}; }

/* A long step makes the problem concave between the knots, and the minimiser jumps over them. */
TEMPLATE Ramp mcp_ramp(double step, double alpha, double gamma) {
    if (step >= gamma) return hard_ramp(alpha * sqrt(step) * sqrt(gamma));
    return (Ramp){step * alpha, step * alpha, step / (gamma - step), gamma * alpha};
}

TEMPLATE Ramp scad_ramp(double step, double alpha, double gamma) {
    const double rest = step * alpha;
    if (step < gamma - 1) return (Ramp){rest, rest + alpha, step / (gamma - 1 - step), gamma * alpha};
    if (step < gamma + 1) return (Ramp){rest, rest, 0, alpha * (gamma + 1 + step) / 2};
    return hard_ramp(alpha * sqrt(step) * sqrt(gamma + 1));
}

TEMPLATE double shrink_mcp(double x, double step, double alpha, double gamma) {
    return climb(mcp_ramp(step, alpha, gamma), x);
}

TEMPLATE double shrink_scad(double x, double step, double alpha, double gamma) {
    return climb(scad_ramp(step, alpha, gamma), x);
}

/* ---- strength |w|^q ---- */

/* The largest |x| that maps to 0. */
static inline double power_threshold(double strength, double q) {
    if (q >= 1) return q == 1 ? strength : 0;
    return (2 - q) / (2 - 2 * q) * pow(strength * (2 - 2 * q), 1 / (2 - q));
}

/* The closed forms give w / x from depth = threshold / |x|, which is below 1.
   For q = 1/2 that is t^2, for the largest root of t^3 - t + c, which is Viete's. */
TEMPLATE double half_share(double depth) {
    const double y = depth * sqrt(depth / 2), c = y * (2 / sqrt(27));
    return 1 - c / (2 / sqrt(3) * cos(acos(-y) / 3));
}

/* For q = 2/3 it is t^3, for the largest root of t^4 - t + c, which is Ferrari's. */
TEMPLATE double two_thirds_share(double depth) {
    const double c = cbrt(depth / 2) * depth / 2;
    const double cardano = cbrt(0.5 + sqrt(0.25 - 64. / 27 * c * c * c));
    const double resolvent = cardano + 4. / 3 * c / cardano, root = sqrt(resolvent);
    return 1 - 2 * c / (root + sqrt(2 / root - resolvent));
}

/* For any other q it is e^t, for the largest root of e^t + e^(pull + (q - 1) t) - 1, where
   e^pull = strength q |x|^(q - 2). That is convex in t, so from the upper bound `first_log_share`
   Newton's method falls to the root and cannot pass it. */
TEMPLATE double log_pull(double size, double strength, double q) {
    /* The large parts cancel exactly, so that the units of x cost no accuracy. */
    const Logarithm x = split_log(size), s = split_log(strength);
    const double head = (Word){.bits = (Word){q}.bits & ~0xffffffULL}.real;
    const double twos = (x.twos * head + (s.twos - 2 * x.twos)) + x.twos * (q - head);
    return twos * (LOG2_HIGH + LOG2_LOW) + ((q - 2) * x.rest + s.rest + log(q));
}

TEMPLATE double first_log_share(double pull, double q) {
    return q > 1 ? smaller(0, -pull / (q - 1)) : 0;
}

TEMPLATE double log_share_fall(double t, double pull, double q) {
    const double kept = exp(t), lost = exp(pull + (q - 1) * t);
    const double excess = (lost - 1) + kept, slope = kept + (q - 1) * lost;
    return (excess > DBL_EPSILON) & (slope > 0) ? excess / slope : 0;
}

/* The error that a fall leaves is about its square. */
TEMPLATE int is_last_fall(double fall, double q) { return !(fall * larger(1, q - 1) > 1e-8); }

/* Five are usual. Within rounding of q = 1, t may fall by only 1 a step until e^t is negligible. */
enum { MOST_FALLS = 50 };

/* For a normal x, at most 0.087 below log2(x). */
TEMPLATE double rough_log2(double x) { return (int64_t)(Word){x}.bits * 0x1p-52 - 1023; }

static inline double shrink_power(double x, double strength, double q) {
    const double size = fabs(x);
    if (q == 1) return soft_threshold(x, strength);
    if (q == 2) return x / (1 + 2 * strength);
    if (strength == 0 || !(size > 0 && size < INFINITY)) return x;
    if (strength == INFINITY) return 0;
    if (q < 1) {
        /* Most zeros are known without the threshold's pow. */
        const double base = strength * (2 - 2 * q), reach = size * ((2 - 2 * q) / (2 - q));
        if (base >= DBL_MIN && (2 - q) * (rough_log2(reach) + 0.09) < rough_log2(base)) return 0;
        const double threshold = power_threshold(strength, q);
        if (size <= threshold) return 0;
        if (q == 0.5) return x * half_share(threshold / size);
        if (q == 2. / 3) return x * two_thirds_share(threshold / size);
    }
    const double pull = log_pull(size, strength, q);
    double t = first_log_share(pull, q);
    for (int k = 0; k < MOST_FALLS; k++) {
        const double fall = log_share_fall(t, pull, q);
        t -= fall;
        if (is_last_fall(fall, q)) break;
    }
    return x * exp(t);
}

#endif
