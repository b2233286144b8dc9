/* The C peers, built with -O3 -march=native. */
#include "elements.h"
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

typedef void loop(void *restrict out, const void *restrict x, const void *restrict y,
                  const void *restrict z, size_t count);

#define LOOP(name, T, body)                                                                    \
  static void name##_##T(void *restrict to, const void *restrict first,                        \
                         const void *restrict second, const void *restrict third, size_t count) { \
    T *out = to;                                                                               \
    const T *x = first, *y = second, *z = third;                                               \
    (void)y, (void)z;                                                                          \
    body                                                                                       \
  }
#define MAP(name, T, rule) LOOP(name, T, for (size_t i = 0; i < count; i++) out[i] = rule;)
#define TOTAL(name, T, term) \
  LOOP(name, T, T total = 0; for (size_t i = 0; i < count; i++) total += term; *out = total;)

/* Hidden from the optimiser, as the factor of a real call is. */
static volatile int factor = 3;

#define ARITHMETIC(MAP, TOTAL, SCALE, T)  \
  MAP(add, T, x[i] + y[i])                \
  MAP(sub, T, x[i] - y[i])                \
  MAP(mul, T, x[i] * y[i])                \
  MAP(min, T, x[i] <= y[i] ? x[i] : y[i]) \
  MAP(max, T, x[i] <= y[i] ? y[i] : x[i]) \
  MAP(mulAdd, T, x[i] * y[i] + z[i])      \
  SCALE(scale, T, unused)                 \
  TOTAL(sum, T, x[i])                     \
  TOTAL(dot, T, x[i] * y[i])
#define INTEGRAL(MAP, TOTAL, SCALE, T) \
  ARITHMETIC(MAP, TOTAL, SCALE, T)     \
  MAP(xor, T, x[i] ^ y[i]) MAP(and, T, x[i] & y[i]) MAP(or, T, x[i] | y[i])
#define ALL(...)                                                                    \
  INTEGRAL(__VA_ARGS__, Word8) INTEGRAL(__VA_ARGS__, Int16) INTEGRAL(__VA_ARGS__, Int32) \
  INTEGRAL(__VA_ARGS__, Int64) ARITHMETIC(__VA_ARGS__, Float) ARITHMETIC(__VA_ARGS__, Double)

#define SCALE(name, T, unused) \
  LOOP(name, T, T by = factor; for (size_t i = 0; i < count; i++) out[i] = by * x[i];)
ALL(MAP, TOTAL, SCALE)

/* Takes a name such as "add Float". */
loop *find_loop(const char *wanted) {
#define MATCH(name, T, rule) if (!strcmp(wanted, #name " " #T)) return name##_##T;
  ALL(MATCH, MATCH, MATCH)
  abort();
}

/* For vector-simd's way: 16 bytes at a step, on aligned buffers. */
__attribute__((optimize("no-tree-vectorize"))) void xor_by_16(void *out, const void *x,
                                                              const void *y, size_t bytes) {
  typedef uint8_t step __attribute__((vector_size(16)));
  for (size_t i = 0; i < bytes / sizeof(step); i++)
    ((step *)out)[i] = ((const step *)x)[i] ^ ((const step *)y)[i];
}
