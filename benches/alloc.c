/* Allocate and free through the shared library, beside four mallocs.
 *
 * usage: alloc [usual|odd] [PATTERN]
 * Each allocator runs in a process of its own; the peers are preloaded and called as aligned_alloc
 * and free. They take turns at each cell, and a figure is the median of five rounds. */
#define _GNU_SOURCE
#include "peers.h"
#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/socket.h>

enum { SIZES = 10, STEPS = 4096, BATCH = 32, ROUNDS = 5, MAX_LIVE = 512 };

static const struct inputs {
  const char *name;
  size_t sizes[SIZES], aligns[2], live;
} input_sets[] = {
    {"usual", {64, 256, 1 << 10, 4 << 10, 16 << 10, 64 << 10, 256 << 10, 1 << 20, 4 << 20, 16 << 20}, {64, 4096}, 64},
    {"odd", {88, 330, 1500, 9000, 41000, 150000, 300000, 777777, 3110400, 12441600}, {32, 512}, 300},
};

static struct { size_t size, place; } steps[STEPS];
static void *live[MAX_LIVE];

static size_t below(size_t bound) {
  static uint64_t state = 1;
  state = state * 6364136223846793005u + 1442695040888963407u;
  return (state >> 24) % bound;
}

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

struct cell { enum pattern pattern; size_t size, align, live; };

/* Nanoseconds for a step, over 5 ms after as long a warm-up. */
static double time_round(bool ours, struct cell cell) {
  pthread_t freer;
  stopping = false;
  if (cell.pattern == REMOTE && pthread_create(&freer, NULL, free_batches, ours ? &ring : NULL)) abort();
  double spent = 0, count = 0;
  for (int pass = 0; pass < 2; pass++) {
    spent = count = 0;
    for (double start = now(); now() - start < 5e6; count += STEPS) {
      /* Fresh sizes each time, so that neither caches nor branch predictors learn them. */
      for (size_t i = 0; i < STEPS; i++) steps[i].size = 1 + below(cell.size), steps[i].place = below(cell.live);
      double before = now();
      ours ? run_steps(true, cell.pattern, cell.size, cell.align) : run_steps(false, cell.pattern, cell.size, cell.align);
      spent += now() - before;
    }
  }
  stopping = true;
  if (cell.pattern == REMOTE) pthread_join(freer, NULL);
  for (size_t i = 0; i < cell.live; i++) give(ours, live[i]), live[i] = NULL;
  return spent / count;
}

/* A child answers each cell on its standard input with a time. */
static int serve(size_t allocator) {
  if (!is_loaded(allocator)) return 1;
  for (struct cell cell; read(STDIN_FILENO, &cell, sizeof cell) == sizeof cell;) {
    double time = time_round(allocator == 0, cell);
    if (write(STDIN_FILENO, &time, sizeof time) != sizeof time) return 1;
  }
  return 0;
}

/* Over the cells that are not remote, up to 256 KiB. */
static double tcmalloc_logs, tcmalloc_count;

/* Prints the cell's row, and gives the best peer's time over ours. */
static double compare_cell(const int *children, struct cell cell) {
  double times[COUNT(allocators)][ROUNDS], peer = INFINITY;
  for (size_t round = 0; round < ROUNDS; round++)
    for (size_t i = 0; i < COUNT(allocators); i++) ask(i, children[i], &cell, sizeof cell, &times[i][round], sizeof(double));
  printf("%-7s %5zu %9zu", pattern_names[cell.pattern], cell.align, cell.size);
  for (size_t i = 0; i < COUNT(allocators); i++) {
    qsort(times[i], ROUNDS, sizeof(double), ascending);
    printf(" %9.1f", times[i][ROUNDS / 2]);
    if (i > 0) peer = fmin(peer, times[i][ROUNDS / 2]);
  }
  if (cell.pattern != REMOTE && cell.size <= 256 << 10) tcmalloc_logs += log(times[1][ROUNDS / 2] / times[0][ROUNDS / 2]), tcmalloc_count++;
  printf(" %8.2f\n", peer / times[0][ROUNDS / 2]);
  return peer / times[0][ROUNDS / 2];
}

static void compare(const struct inputs *inputs, const char *only) {
  int children[COUNT(allocators)];
  printf("C, %s inputs: ns for an allocation and a free\n%-7s %5s %9s", inputs->name, "pattern", "align", "size");
  for (size_t i = 0; i < COUNT(allocators); i++) children[i] = start_child(i), printf(" %9s", allocators[i].name);
  printf(" %8s\n", "speed-up");
  double logs[2] = {0}, counts[2] = {0}, worst = INFINITY;
  for (enum pattern pattern = 0; pattern < PATTERNS; pattern++)
    for (size_t i = 0; i < 2 * SIZES && (!only || !strcmp(only, pattern_names[pattern])); i++) {
      struct cell cell = {pattern, inputs->sizes[i % SIZES], inputs->aligns[i / SIZES], inputs->live};
      double ratio = compare_cell(children, cell);
      logs[cell.size > 256 << 10] += log(ratio), counts[cell.size > 256 << 10]++, worst = fmin(worst, ratio);
    }
  for (size_t i = 0; i < COUNT(allocators); i++) close(children[i]);
  printf("speed-up | C, %s inputs, all sizes | best malloc | %.2f | worst %.2f\n", inputs->name,
         exp((logs[0] + logs[1]) / (counts[0] + counts[1])), worst);
  printf("speed-up | C, %s inputs, above 256 KiB | best malloc | %.2f\n\n", inputs->name, exp(logs[1] / counts[1]));
}

int main(int argc, char **argv) {
  if (argc == 3 && !strcmp(argv[1], "serve")) return serve(atoi(argv[2]));
  const char *only = argc > 2 ? argv[2] : NULL;
  bool is_known = !only, ran = false;
  for (size_t i = 0; only && i < PATTERNS; i++) is_known |= !strcmp(only, pattern_names[i]);
  for (const struct inputs *inputs = input_sets; is_known && inputs < input_sets + COUNT(input_sets); inputs++)
    if (argc < 2 || !strcmp(argv[1], inputs->name)) compare(inputs, only), ran = true;
  if (tcmalloc_count) printf("speed-up | C, pairs and mixed up to 256 KiB | tcmalloc | %.2f\n", exp(tcmalloc_logs / tcmalloc_count));
  if (!ran) fputs("usage: alloc [usual|odd] [pairs|mixed|remote]\n", stderr);
  return !ran;
}
