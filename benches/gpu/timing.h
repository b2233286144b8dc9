/* What the GPU benchmarks share. */
#include <cuda.h>
#include <math.h>
#include <pinfold.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define MUST(condition) ((condition) ? (void)0 : (printf("%s:%d: failed: %s\n", __FILE__, __LINE__, #condition), exit(1)))
#define CU(call) MUST((call) == CUDA_SUCCESS)
#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define COUNT(array) (sizeof(array) / sizeof *(array))

static CUcontext context;
static CUstream stream;

static inline void start_cuda(void) {
  setvbuf(stdout, NULL, _IOLBF, 0);
  CU(cuInit(0));
  CU(cuDevicePrimaryCtxRetain(&context, 0));
  CU(cuCtxSetCurrent(context));
  CU(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
}

static inline double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + time.tv_nsec * 1e-9;
}

static inline int ascending(const void *a, const void *b) { return (*(double *)a > *(double *)b) - (*(double *)a < *(double *)b); }

/* It leaves the values sorted. */
static inline double median(double *values, size_t count) {
  qsort(values, count, sizeof *values, ascending);
  return values[count / 2];
}

static inline void headline(const char *what, const char *peer, const double *ratios, size_t count) {
  double logs = 0, worst = INFINITY;
  for (size_t i = 0; i < count; i++) logs += log(ratios[i]), worst = fmin(worst, ratios[i]);
  if (!isnan(logs)) printf("speed-up | %s | %s | %.2f | worst %.2f\n", what, peer, exp(logs / count), worst);
}
