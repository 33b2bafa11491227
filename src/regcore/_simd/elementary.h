/* exp and log1p without branches or tables, so that loops over them vectorise. Each is good to a
   few roundings. */
#ifndef REGCORE_ELEMENTARY_H
#define REGCORE_ELEMENTARY_H

#include <math.h>
#include <stdint.h>

/* Inlined with constant flags, one body becomes a specialised loop per case. */
#define TEMPLATE static inline __attribute__((always_inline))

typedef union {
    double real;
    uint64_t bits;
} Word;

/* The first is short enough for its product with an exponent to be exact. */
static const double LOG2_HIGH = 0x1.62e42feep-1, LOG2_LOW = 0x1.a39ef35793c76p-33;

/* exp(x) = 2^k (1 + q), for |q| below 0.42. Results too small to be normal come out as 0. */
static inline void exp_and_less_one(int n, const double *x, double *out, double *less_one) {
    static const double TAYLOR[] = {
        1. / 6227020800, 1. / 479001600, 1. / 39916800, 1. / 3628800, 1. / 362880, 1. / 40320,
        1. / 5040, 1. / 720, 1. / 120, 1. / 24, 1. / 6, 1. / 2,
    };
    _Pragma("omp simd") for (int i = 0; i < n; i++) {
        const double given = x[i], safe = given < -707 ? -707 : given > 710 ? 710 : given;
        /* Adding this leaves the nearest integer in the low bits. */
        const double biased = safe * 0x1.71547652b82fep0 + 0x1.8p52, k = biased - 0x1.8p52;
        const double r = (safe - k * LOG2_HIGH) - k * LOG2_LOW;
        double q = TAYLOR[0];
        _Pragma("GCC unroll 16") for (int term = 1; term < 12; term++) q = q * r + TAYLOR[term];
        q = q * r * r + r;
        const double half = (Word){.bits = ((Word){biased}.bits + 1022) << 52}.real;
        out[i] = given < -707 ? 0 : 2 * (half * q + half);
        less_one[i] = 2 * (half * q + (half - 0.5));
    }
}

/* 1 + x = 2^k (1 + f) with 1 + f near 1, whose logarithm is 2 atanh(f / (2 + f)). */
static inline void log_of_one_plus(int n, const double *x, double *out) {
    const uint64_t one = 0x3ff0000000000000, root_half = 0x3fe6a09e667f3bcd;
    _Pragma("omp simd") for (int i = 0; i < n; i++) {
        const double given = x[i], sum = 1 + given;
        const uint64_t bits = (Word){sum}.bits + (one - root_half);
        const double k = (Word){.bits = bits >> 52 | 0x4330000000000000}.real - (0x1p52 + 1023);
        const double reduced = (Word){.bits = (bits & 0xfffffffffffff) + root_half}.real;
        const double f = k == 0 ? given : reduced - 1, s = f / (2 + f), square = s * s;
        double series = 2. / 21;
        _Pragma("GCC unroll 16") for (int power = 19; power > 1; power -= 2)
            series = series * square + 2. / power;
        const double result = k * LOG2_HIGH + (f - s * (f - series * square) + k * LOG2_LOW);
        const double edge = sum == 0 ? -INFINITY : sum < 0 ? NAN : sum;
        out[i] = (sum > 0) & (sum < INFINITY) ? result : edge;
    }
}

/* log(x) = twos log(2) + rest */
typedef struct {
    double twos, rest;
} Logarithm;

TEMPLATE Logarithm split_log(double x) {
    int twos;
    const double rest = log(frexp(x, &twos));
    return (Logarithm){twos, rest};
}

#endif
