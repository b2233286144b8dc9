/* The time of an operation beside one million and ten million live buffers. */
#include "clock.h"
#include <pinfold.h>
#include <stdio.h>
#include <stdlib.h>

#define OPERATIONS 1000000
#define ROUNDS 5

static void **live;
static size_t count;

static size_t size_at(size_t index) {
  return 16 + index * 2654435761u % 241;
}

static void *allocate(size_t index) {
  void *data = pinfold_alloc(PINFOLD_ALIGNED, size_at(index), 16, NULL);
  if (!data) abort();
  return data;
}

static void pair(size_t step) {
  pinfold_free(allocate(step));
}

/* Like a queue: the oldest buffer makes way for a new one. */
static void replace_oldest(size_t step) {
  size_t index = step % count;
  pinfold_free(live[index]);
  live[index] = allocate(index);
}

static void replace_random(size_t step) {
  replace_oldest(step * 0x9e3779b97f4a7c15 >> 32);
}

/* The same with malloc, to show what cache misses cost any allocator. */
static void replace_random_with_malloc(size_t step) {
  size_t index = (step * 0x9e3779b97f4a7c15 >> 32) % count;
  free(live[index]);
  live[index] = malloc(size_at(index));
}

static void look_up(size_t step) {
  pinfold_info info;
  if (pinfold_lookup((char *)live[step % count] + 8, &info, NULL) != PINFOLD_OK) abort();
}

static double best_of_rounds(void (*operation)(size_t)) {
  double best = 1e30;
  for (size_t round = 0; round < ROUNDS; round++) {
    double start = now();
    for (size_t step = round * OPERATIONS; step < (round + 1) * OPERATIONS; step++) operation(step);
    double each = (now() - start) / OPERATIONS;
    best = each < best ? each : best;
  }
  return best;
}

int main(void) {
  puts("ns for each operation, with buffers of 16 to 256 bytes");
  puts("      live  allocate all   pair  lookup  replace oldest  replace random  the same with malloc");
  for (count = 1000000; count <= 10000000; count *= 10) {
    live = malloc(count * sizeof *live);
    double start = now();
    for (size_t index = 0; index < count; index++) live[index] = allocate(index);
    printf("%10zu %13.1f", count, (now() - start) / count);
    printf(" %6.1f", best_of_rounds(pair));
    printf(" %7.1f", best_of_rounds(look_up));
    printf(" %15.1f", best_of_rounds(replace_oldest));
    printf(" %15.1f", best_of_rounds(replace_random));
    for (size_t index = 0; index < count; index++) pinfold_free(live[index]);
    pinfold_trim(PINFOLD_ALIGNED, NULL);

    for (size_t index = 0; index < count; index++) live[index] = malloc(size_at(index));
    printf(" %21.1f\n", best_of_rounds(replace_random_with_malloc));
    for (size_t index = 0; index < count; index++) free(live[index]);
    free(live);
  }
}
