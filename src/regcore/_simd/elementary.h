/* Elementary functions without branches or tables, so that loops over them vectorise. Each is good
   to a few roundings. */
#ifndef REGCORE_ELEMENTARY_H
#define REGCORE_ELEMENTARY_H

#include <float.h>
#include <math.h>
#include <stdint.h>

/* Inlined with constant flags, one body becomes a specialised loop per case. */
#define TEMPLATE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 16")

typedef union {
    double real;
    uint64_t bits;
} Word;

/* The first is short enough for its product with an exponent to be exact. */
static const double LOG2_HIGH = 0x1.62e42feep-1, LOG2_LOW = 0x1.a39ef35793c76p-33;

typedef struct {
    double value, less_one;
} Exponential;

/* exp(x) = 2^k (1 + q), for |q| below 0.42. Results too small to be normal come out as 0. */
TEMPLATE Exponential exponential(double x) {
    static const double TAYLOR[] = {
        1. / 6227020800, 1. / 479001600, 1. / 39916800, 1. / 3628800, 1. / 362880, 1. / 40320,
        1. / 5040, 1. / 720, 1. / 120, 1. / 24, 1. / 6, 1. / 2,
    };
    const double safe = x < -707 ? -707 : x > 710 ? 710 : x;
    /* Adding this leaves the nearest integer in the low bits. */
    const double biased = safe * 0x1.71547652b82fep0 + 0x1.8p52, k = biased - 0x1.8p52;
    const double r = (safe - k * LOG2_HIGH) - k * LOG2_LOW;
    double q = TAYLOR[0];
    UNROLL for (int term = 1; term < 12; term++) q = q * r + TAYLOR[term];
    q = q * r * r + r;
    const double half = (Word){.bits = ((Word){biased}.bits + 1022) << 52}.real;
    return (Exponential){x < -707 ? 0 : 2 * (half * q + half), 2 * (half * q + (half - 0.5))};
}

/* x = 2^twos (1 + rest), with 1 + rest as near 1 as may be. For a positive, normal x. */
typedef struct {
    double twos, rest;
} Binade;

TEMPLATE Binade binade(double x) {
    const uint64_t one = 0x3ff0000000000000, root_half = 0x3fe6a09e667f3bcd;
    const uint64_t bits = (Word){x}.bits + (one - root_half);
    return (Binade){(Word){.bits = bits >> 52 | 0x4330000000000000}.real - (0x1p52 + 1023),
                    (Word){.bits = (bits & 0xfffffffffffff) + root_half}.real - 1};
}

/* For any positive, finite x. */
TEMPLATE Binade any_binade(double x) {
    const Binade parts = binade(x < DBL_MIN ? x * 0x1p52 : x);
    return (Binade){x < DBL_MIN ? parts.twos - 52 : parts.twos, parts.rest};
}

/* log(1 + f) = 2 atanh(f / (2 + f)), for the `rest` of a binade. */
TEMPLATE double log_near_one(double f) {
    const double s = f / (2 + f), square = s * s;
    double series = 2. / 21;
    UNROLL for (int power = 19; power > 1; power -= 2) series = series * square + 2. / power;
    return f - s * (f - series * square);
}

TEMPLATE double logarithm_of_one_plus(double x) {
    const double sum = 1 + x;
    const Binade parts = binade(sum);
    const double k = parts.twos;
    const double result = k * LOG2_HIGH + (log_near_one(k == 0 ? x : parts.rest) + k * LOG2_LOW);
    const double edge = sum == 0 ? -INFINITY : sum < 0 ? NAN : sum;
    return (sum > 0) & (sum < INFINITY) ? result : edge;
}

/* x^(-1/3), for a positive, normal x. A third of the bits gives it to 4%, and each round of the
   binomial series has four times the digits. */
TEMPLATE double inverse_cube_root(double x) {
    uint64_t third = (Word){x}.bits >> 2;
    UNROLL for (int k = 0; k < 4; k++) third += third >> (2 << k);
    double y = (Word){.bits = 0x553ef0ff00000000 - third}.real;
    UNROLL for (int round = 0; round < 2; round++) {
        const double e = 1 - x * y * (y * y);
        y += y * e * (1. / 3 + e * (2. / 9 + e * (14. / 81)));
    }
    return y;
}

/* cos(acos(y) / 3), for y from -0.71 to 0: Halley's method on the triple-angle formula. */
TEMPLATE double cos_of_third(double y) {
    double g = 0.866 + y * (0.15 - 0.1 * y);
    UNROLL for (int round = 0; round < 2; round++) {
        const double excess = g * (4 * g * g - 3) - y, slope = 12 * g * g - 3;
        g -= excess * slope / (slope * slope - 12 * g * excess);
    }
    return g;
}

#endif
