/* The C benchmarks' clock. */
#ifndef PINFOLD_BENCH_CLOCK_H
#define PINFOLD_BENCH_CLOCK_H

#include <time.h>

/* In nanoseconds. */
static inline double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1e9 + time.tv_nsec;
}

#endif
