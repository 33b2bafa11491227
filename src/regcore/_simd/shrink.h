/* Proximal maps of one number: the global minimiser over w of (w - x)^2 / 2 + penalty(w), with ties
   going to the smaller |w|. The solvers inline these, and the array kernels vectorise them. */
#ifndef REGCORE_SHRINK_H
#define REGCORE_SHRINK_H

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

/* The soft threshold at anchor - lift, without the rounding of that difference. No size may lie
   between the two. */
TEMPLATE double lower_to(double x, double anchor, double lift) {
    return fabs(x) < anchor ? 0 : signed_like((fabs(x) - anchor) + lift, x);
}

/* ---- MCP, SCAD and the hard threshold ---- */

/* In |x|: 0 up to `rest`, then slope 1, then `extra` more from `knee`, and x beyond `keep`. */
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
    if (step < gamma - 1)
        return (Ramp){rest, rest + alpha, step / (gamma - 1 - step), gamma * alpha};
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

/* One number at a time, the library's exp is the quicker. */
#ifdef KERNEL_TABLE
TEMPLATE double e_to(double x) { return exponential(x).value; }
#else
TEMPLATE double e_to(double x) { return exp(x); }
#endif

/* The largest |x| that maps to 0. */
static inline double power_threshold(double strength, double q) {
    if (q >= 1) return q == 1 ? strength : 0;
    if (q == 0.5) return 1.5 * pow(cbrt(strength), 2);
    if (q == 2. / 3) return 2 * sqrt(strength * q) * sqrt(sqrt(strength * q));
    return (2 - q) / (2 - 2 * q) * pow(smaller(DBL_MAX, strength * (2 - 2 * q)), 1 / (2 - q));
}

/* For q = 1/2, w / x is t^2 for the largest root of t^3 - t + c, by Viete's formula. */
TEMPLATE double shrink_half(double x, double threshold) {
    const double depth = threshold / fabs(x), y = depth * sqrt(depth / 2);
    return fabs(x) <= threshold ? 0 : x * (1 - y / (3 * cos_of_third(-y)));
}

/* For q = 2/3 it is t^3 for the largest root of t^4 - t + c, by Ferrari's. */
TEMPLATE double shrink_two_thirds(double x, double threshold) {
    const double depth = larger(1e-20, threshold / 2 / fabs(x));
    const double scaled = depth * inverse_cube_root(depth), c = scaled * scaled;
    const double cube = 0.5 + sqrt(0.25 - 64. / 27 * (depth * depth) * (depth * depth));
    const double inverse = inverse_cube_root(cube);
    const double resolvent = inverse * (cube * inverse + 4. / 3 * c), root = sqrt(resolvent);
    return fabs(x) <= threshold ? 0 : x * (1 - 2 * c / (root + sqrt(2 / root - resolvent)));
}

/* For any other q it is e^t for the largest root of e^t + e^(pull + (q - 1) t) - 1, where
   e^pull = strength q |x|^(q - 2). That is convex in t, so from an upper bound Newton's method
   falls to the root and cannot pass it. */
typedef struct {
    /* log(strength q) = twos log(2) + rest. `head` is q, short enough to multiply exactly. */
    double q, head, twos, rest;
} Power;

TEMPLATE Power power_of(double strength, double q) {
    /* From here on the map is a clip at 1, to rounding. */
    q = smaller(1e20, q);
    const Binade s = any_binade(strength), order = any_binade(q);
    return (Power){q, (Word){.bits = (Word){q}.bits & ~0xffffffULL}.real, s.twos + order.twos,
                   log_near_one(s.rest) + log_near_one(order.rest)};
}

TEMPLATE double log_pull(Power p, double size) {
    /* The large parts cancel exactly, so that the units of x cost no accuracy. */
    const Binade x = any_binade(size);
    const double twos = (x.twos * p.head + (p.twos - 2 * x.twos)) + x.twos * (p.q - p.head);
    return twos * (LOG2_HIGH + LOG2_LOW) + ((p.q - 2) * log_near_one(x.rest) + p.rest);
}

/* Where the first of the two terms to do so reaches 1. */
TEMPLATE double first_log_share(Power p, double pull) {
    return smaller(0, pull * (p.q > 1 ? 1 / (1 - p.q) : 0));
}

TEMPLATE double log_share_fall(Power p, double pull, double t) {
    const double kept = e_to(t), lost = e_to(smaller(0, pull + (p.q - 1) * t));
    const double excess = (lost - 1) + kept, slope = kept + (p.q - 1) * lost;
    /* The logarithm of the sum is convex too, and straighter. This is just short of its step. */
    const double reach = excess * (1 + excess * (1. / 2 - excess * (1. / 6)));
    return (excess > DBL_EPSILON) & (slope > 0) ? reach / slope : 0;
}

/* The error that a fall leaves is about its square. */
TEMPLATE int falls_further(Power p, double fall) { return fall * larger(1, p.q - 1) > 1e-8; }

/* Five are usual. Within rounding of q = 1, t may fall by only 1 a step until e^t is negligible. */
enum { MOST_FALLS = 50 };

/* x e^t, even where e^t alone would underflow. */
TEMPLATE double share_of(double x, double t) {
    const double root = e_to(t / 2);
    return x * root * root;
}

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
        if (q == 0.5) return shrink_half(x, threshold);
        if (q == 2. / 3) return shrink_two_thirds(x, threshold);
        if (size <= threshold) return 0;
    }
    const Power power = power_of(strength, q);
    const double pull = log_pull(power, size);
    double t = first_log_share(power, pull), fall = 1;
    for (int k = 0; k < MOST_FALLS && falls_further(power, fall); k++)
        t -= fall = log_share_fall(power, pull, t);
    return share_of(x, t);
}

#endif
