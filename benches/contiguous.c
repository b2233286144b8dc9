/* What Contiguous memory costs beside Aligned, and what physical addresses cost.
 * A figure is the best of several rounds, which alternate between the two kinds. */
#include "clock.h"
#include <pinfold.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define MIB ((size_t)1 << 20)
enum { STEPS = 1 << 16, LIVE = 64, ROUNDS = 15 };

static void keep_least(double *best, double time) {
  if (*best == 0 || time < *best) *best = time;
}

static void *take(pinfold_kind kind, size_t size) {
  void *data = pinfold_alloc(kind, size, 64, NULL);
  if (data) return data;
  pinfold_error error;
  pinfold_alloc(kind, size, 64, &error);
  printf("skipped: %s\n", error.message), exit(77);
}

static struct { size_t size, place; } steps[STEPS];

static double time_steps(pinfold_kind kind, void *live[LIVE]) {
  double start = now();
  for (size_t i = 0; i < STEPS; i++) {
    pinfold_free(live[steps[i].place]);
    live[steps[i].place] = take(kind, steps[i].size);
  }
  return (now() - start) / STEPS;
}

static void compare_cached(void) {
  const size_t sizes[] = {64, 1500, 9000, 65536, 777777, 2 * MIB};
  const pinfold_kind kinds[] = {PINFOLD_ALIGNED, PINFOLD_CONTIGUOUS};
  printf("ns for an allocation and a free\n%-7s %9s %9s %10s %6s\n", "pattern", "size", "Aligned", "Contiguous", "ratio");
  for (int is_mixed = 0; is_mixed < 2; is_mixed++) {
    for (const size_t *size = sizes; size < sizes + COUNT(sizes); size++) {
      void *live[2][LIVE] = {0};
      double best[2] = {0};
      for (int round = 0; round < ROUNDS; round++) {
        for (size_t i = 0; i < STEPS; i++) {
          steps[i].size = is_mixed ? 1 + rand() % *size : *size;
          steps[i].place = is_mixed ? rand() % LIVE : 0;
        }
        for (int k = 0; k < 2; k++) keep_least(&best[k], time_steps(kinds[k], live[k]));
      }
      printf("%-7s %9zu %9.1f %10.1f %6.2f\n", is_mixed ? "mixed" : "pairs", *size, best[0], best[1], best[1] / best[0]);
      for (int k = 0; k < 2; k++) {
        for (size_t place = 0; place < LIVE; place++) pinfold_free(live[k][place]);
        pinfold_trim(kinds[k], NULL);
      }
    }
  }
}

/* An Aligned page is touched, since a Contiguous one is always resident. */
static double time_fresh_page(pinfold_kind kind) {
  double best = 0;
  for (int round = 0; round < 10 * ROUNDS; round++) {
    double start = now();
    char *data = take(kind, 2 * MIB);
    *(volatile char *)data = 1;
    keep_least(&best, now() - start);
    pinfold_free(data), pinfold_trim(kind, NULL);
  }
  return best / 1000;
}

static void time_addresses(void) {
  pinfold_error error;
  if (pinfold_probe_physical_addresses(&error)) printf("skipped: %s\n", error.message), exit(77);
  void *data = take(PINFOLD_CONTIGUOUS, 64);
  double best = 0;
  for (int round = 0; round < 100 * ROUNDS; round++) {
    double start = now();
    if (pinfold_physical_address(data, &(uint64_t){0}, NULL)) abort();
    keep_least(&best, now() - start);
  }
  printf("a physical address: %.1f us\n", best / 1000);
  for (size_t size = 4096; size <= 1024 * MIB; size *= 512) {
    data = memset(take(PINFOLD_ALIGNED, size), 1, size), best = 0;
    for (int round = 0; round < ROUNDS; round++) {
      double start = now();
      pinfold_physical_layout *layout = pinfold_physical_layout_new(data, size, &error);
      if (!layout) printf("skipped: %s\n", error.message), exit(77);
      pinfold_physical_layout_free(layout);
      keep_least(&best, now() - start);
    }
    printf("a layout of %zu resident Aligned bytes, made and freed: %.1f us\n", size, best / 1000);
    pinfold_free(data);
  }
}

int main(void) {
  compare_cached();
  printf("a fresh 2 MiB: Aligned %.0f us, ", time_fresh_page(PINFOLD_ALIGNED));
  printf("Contiguous %.0f us\n", time_fresh_page(PINFOLD_CONTIGUOUS));
  time_addresses();
}
