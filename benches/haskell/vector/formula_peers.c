/* Each formula of Formulas.hs as one fused loop, built with -O3 -march=native. */
#include "elements.h"
#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef void loop(void *restrict out, const void *restrict x, const void *restrict y, const void *restrict z, size_t count);

/* Hidden from the optimiser, as the scalars of a real call are. */
static volatile int first = 3, second = 5;

#define LOOP(name, T, R, each, finish)                                                                  \
  static void name##_##T(void *restrict to, const void *restrict xs, const void *restrict ys,           \
                         const void *restrict zs, size_t count) {                                       \
    R *out = to, total = 0;                                                                             \
    const T a = first, b = second;                                                                      \
    for (size_t i = 0; i < count; i++) {                                                                \
      const T x = ((const T *)xs)[i], y = ((const T *)ys)[i], z = ((const T *)zs)[i];                   \
      (void)a, (void)b, (void)y, (void)z, (void)total;                                                  \
      each;                                                                                             \
    }                                                                                                   \
    finish;                                                                                             \
  }
#define MAP(name, T, R, rule) LOOP(name, T, R, out[i] = rule, )
#define SUM(name, T, R, term) LOOP(name, T, R, total += term, *out = total)

#define LEAST(T, p, q) ((T)(p) <= (T)(q) ? (T)(p) : (T)(q))
#define MOST(T, p, q) ((T)(p) <= (T)(q) ? (T)(q) : (T)(p))

#define ANY(MAP, SUM, T)                                    \
  MAP(linear, T, T, a * x + b * y - z)                      \
  MAP(cubic, T, T, ((a * x + b) * x + a) * x + b)           \
  MAP(clamp, T, T, LEAST(T, 90, MOST(T, x * y - z, a)))     \
  MAP(choice, T, T, x < y ? x + z : y - z)                  \
  MAP(blend, T, T, x + (y - x) * z)                         \
  SUM(distance, T, T, (T)(x - y) * (T)(x - y))              \
  SUM(overlap, T, T, LEAST(T, x, y) * z)
#define ALL(MAP, SUM)                                                                                  \
  ANY(MAP, SUM, Word8) ANY(MAP, SUM, Int16) ANY(MAP, SUM, Int32) ANY(MAP, SUM, Int64)                  \
  ANY(MAP, SUM, Float) ANY(MAP, SUM, Double)                                                           \
  MAP(norm, Float, Float, sqrtf(x * x + y * y) / (z + a))                                              \
  MAP(norm, Double, Double, sqrt(x * x + y * y) / (z + a))                                             \
  MAP(logistic, Float, Float, y / (1 + expf(z - x)))                                                   \
  MAP(logistic, Double, Double, y / (1 + exp(z - x)))                                                  \
  MAP(gain, Int16, Float, (float)x * 0.5f + (float)y * 0.25f)                                          \
  MAP(bits, Word8, Word8, ((x ^ y) & z >> 1) | a)                                                      \
  SUM(wide, Int16, Int64, (Int64)x * y)

ALL(MAP, SUM)

/* Takes a name such as "linear Float". */
loop *find_formula(const char *wanted) {
#define MATCH(name, T, R, rule) if (!strcmp(wanted, #name " " #T)) return name##_##T;
  ALL(MATCH, MATCH)
  abort();
}
