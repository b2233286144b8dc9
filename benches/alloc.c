/* Allocate and free through the shared library, beside four mallocs.
 *
 * usage: alloc [usual|odd] [PATTERN]
 * Each allocator runs in a process of its own; the peers are preloaded and called as aligned_alloc
 * and free. A figure is the best of several timed rounds, in ns for one allocation and one free. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <math.h>
#include <pinfold.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define INLINE static inline __attribute__((always_inline))
enum { SIZES = 10, STEPS = 4096, BATCH = 32, ROUNDS = 5, MAX_LIVE = 512 };

static const struct inputs {
  const char *name;
  size_t sizes[SIZES], aligns[2], live;
} input_sets[] = {
    {"usual", {64, 256, 1 << 10, 4 << 10, 16 << 10, 64 << 10, 256 << 10, 1 << 20, 4 << 20, 16 << 20}, {64, 4096}, 64},
    {"odd", {88, 330, 1500, 9000, 41000, 150000, 300000, 777777, 3110400, 12441600}, {32, 512}, 300},
};

static const struct { const char *name, *library; } allocators[] = {
    {"pinfold", ""},
    {"tcmalloc", "libtcmalloc_minimal.so.4"},
    {"mimalloc", "libmimalloc.so.2"},
    {"jemalloc", "libjemalloc.so.2"},
    {"glibc", ""},
};

static struct { size_t size, place; } steps[STEPS];
static void *live[MAX_LIVE];

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1e9 + time.tv_nsec;
}

static size_t below(size_t bound) {
  static uint64_t state = 1;
  state = state * 6364136223846793005u + 1442695040888963407u;
  return (state >> 24) % bound;
}

INLINE void *take(bool ours, size_t size, size_t align) {
  void *data = ours ? pinfold_alloc(PINFOLD_ALIGNED, size, align, NULL) : aligned_alloc(align, size);
  if (!data) abort();
  __asm__ volatile("" : "+r"(data)); /* or the compiler removes a malloc with its free */
  return data;
}

INLINE void give(bool ours, void *data) { ours ? pinfold_free(data) : free(data); }

/* Batches of pointers on their way to the freeing thread. */
static struct { _Alignas(128) atomic_bool full; void *data[BATCH]; } ring[4];
static atomic_bool stopping;

static void *free_batches(void *ours) {
  for (size_t at = 0;; at = (at + 1) % COUNT(ring)) {
    while (!atomic_load_explicit(&ring[at].full, memory_order_acquire))
      if (atomic_load(&stopping) && !atomic_load(&ring[at].full)) return NULL;
    for (size_t i = 0; i < BATCH; i++) give(ours, ring[at].data[i]);
    atomic_store_explicit(&ring[at].full, false, memory_order_release);
  }
}

enum pattern { PAIRS, MIXED, REMOTE, PATTERNS };
static const char *const pattern_names[] = {"pairs", "mixed", "remote"};

INLINE void run_steps(bool ours, enum pattern pattern, size_t size, size_t align) {
  if (pattern == PAIRS) {
    for (size_t i = 0; i < STEPS; i++) give(ours, take(ours, size, align));
  } else if (pattern == MIXED) {
    for (size_t i = 0; i < STEPS; i++) {
      give(ours, live[steps[i].place]);
      live[steps[i].place] = take(ours, steps[i].size, align);
    }
  } else {
    for (size_t batch = 0; batch < STEPS / BATCH; batch++) {
      size_t at = batch % COUNT(ring);
      while (atomic_load_explicit(&ring[at].full, memory_order_acquire)) continue;
      for (size_t i = 0; i < BATCH; i++) ring[at].data[i] = take(ours, steps[batch * BATCH + i].size, align);
      atomic_store_explicit(&ring[at].full, true, memory_order_release);
    }
  }
}

static double time_cell(bool ours, enum pattern pattern, size_t size, size_t align, size_t live_count) {
  pthread_t freer;
  stopping = false;
  if (pattern == REMOTE && pthread_create(&freer, NULL, free_batches, ours ? &ring : NULL)) abort();
  double best = INFINITY, began = now();
  for (int round = 0; round < ROUNDS && (round < 2 || now() - began < 5e7); round++) {
    double spent = 0, count = 0;
    for (double start = now(); now() - start < 6e6; count += STEPS) {
      /* Fresh sizes each time, so that neither caches nor branch predictors learn them. */
      for (size_t i = 0; i < STEPS; i++) steps[i].size = 1 + below(size), steps[i].place = below(live_count);
      double before = now();
      ours ? run_steps(true, pattern, size, align) : run_steps(false, pattern, size, align);
      spent += now() - before;
    }
    best = fmin(best, spent / count);
  }
  stopping = true;
  if (pattern == REMOTE) pthread_join(freer, NULL);
  for (size_t i = 0; i < live_count; i++) give(ours, live[i]), live[i] = NULL;
  return best;
}

#define EACH_CELL(inputs, only)                                   \
  for (enum pattern pattern = 0; pattern < PATTERNS; pattern++)   \
    if (!strcmp(only, "all") || !strcmp(only, pattern_names[pattern])) \
      for (const size_t *align = inputs->aligns; align < inputs->aligns + 2; align++) \
        for (const size_t *size = inputs->sizes; size < inputs->sizes + SIZES; size++)

static void measure(size_t allocator, const struct inputs *inputs, const char *only) {
  const char *library = allocators[allocator].library;
  if (*library && !dlopen(library, RTLD_NOW | RTLD_NOLOAD)) exit(1);
  EACH_CELL(inputs, only) printf("%f\n", time_cell(allocator == 0, pattern, *size, *align, inputs->live));
}

static void compare(const struct inputs *inputs, const char *only) {
  static double times[COUNT(allocators)][PATTERNS * 2 * SIZES];
  for (size_t allocator = 0; allocator < COUNT(allocators); allocator++) {
    char command[256];
    snprintf(command, sizeof command, "LD_PRELOAD=%s exec /proc/%d/exe %s %s %zu", allocators[allocator].library,
             getpid(), inputs->name, only, allocator);
    FILE *child = popen(command, "r");
    for (double *time = times[allocator]; child && fscanf(child, "%lf", time) == 1; time++) continue;
    if (!child || pclose(child)) fprintf(stderr, "%s did not run\n", allocators[allocator].name), exit(1);
  }
  printf("C, %s inputs: ns for an allocation and a free\n%-7s %5s %9s", inputs->name, "pattern", "align", "size");
  for (size_t allocator = 0; allocator < COUNT(allocators); allocator++) printf(" %9s", allocators[allocator].name);
  printf(" %8s\n", "speed-up");
  double logs[2] = {0}, counts[2] = {0}, worst = INFINITY;
  size_t cell = 0;
  EACH_CELL(inputs, only) {
    double peer = INFINITY;
    printf("%-7s %5zu %9zu", pattern_names[pattern], *align, *size);
    for (size_t allocator = 0; allocator < COUNT(allocators); allocator++) {
      printf(" %9.1f", times[allocator][cell]);
      if (allocator) peer = fmin(peer, times[allocator][cell]);
    }
    double ratio = peer / times[0][cell++];
    printf(" %8.2f\n", ratio);
    logs[*size > 256 << 10] += log(ratio), counts[*size > 256 << 10]++, worst = fmin(worst, ratio);
  }
  printf("speed-up | C, %s inputs, all sizes | best malloc | %.2f | worst %.2f\n", inputs->name,
         exp((logs[0] + logs[1]) / (counts[0] + counts[1])), worst);
  printf("speed-up | C, %s inputs, above 256 KiB | best malloc | %.2f\n\n", inputs->name, exp(logs[1] / counts[1]));
}

int main(int argc, char **argv) {
  const char *only = argc > 2 ? argv[2] : "all";
  bool is_known = !strcmp(only, "all"), ran = false;
  for (size_t i = 0; i < PATTERNS; i++) is_known |= !strcmp(only, pattern_names[i]);
  for (const struct inputs *inputs = input_sets; is_known && inputs < input_sets + COUNT(input_sets); inputs++) {
    if (argc > 1 && strcmp(argv[1], inputs->name)) continue;
    argc > 3 ? measure(atoi(argv[3]), inputs, only) : compare(inputs, only);
    ran = true;
  }
  if (!ran) fputs("usage: alloc [usual|odd] [pairs|mixed|remote]\n", stderr);
  return !ran;
}
