/* The first fill of fresh memory, beside the best that any allocator could do: one mapping that has
 * huge pages throughout, cut in order.
 *
 * Each run is a fresh process. The two take turns, and a time is the median of the rounds. */
#define _GNU_SOURCE
#include "peers.h"
#include <sys/mman.h>
#include <sys/wait.h>

#define MIB ((size_t)1 << 20)
enum { ROUNDS = 9 };

/* All but the first allocate every buffer before they fill any. */
enum order { AS_ALLOCATED, FORWARDS, BACKWARDS, SCATTERED, ORDERS };
static const char *const order_names[] = {"as allocated", "forwards", "backwards", "scattered"};

struct fill { size_t total, size; enum order order; };

/* `count` is a power of two, so an odd step reaches every buffer. */
static size_t turn(enum order order, size_t i, size_t count) {
  return order == FORWARDS ? i : order == BACKWARDS ? count - 1 - i : i * 2654435761u % count;
}

static double run(bool ours, struct fill fill) {
  size_t count = fill.total / fill.size;
  char **buffers = memset(malloc(count * sizeof *buffers), 1, count * sizeof *buffers), *next = NULL;
  double start = now();
  if (!ours) {
    next = mmap(NULL, fill.total + 2 * MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    next += -(size_t)next % (2 * MIB);
    if (madvise(next, fill.total, MADV_HUGEPAGE)) abort();
  }
  for (size_t i = 0; i < count; i++) {
    buffers[i] = ours ? take(true, fill.size, 64) : next + i * fill.size;
    if (fill.order == AS_ALLOCATED) memset(buffers[i], 1, fill.size);
  }
  for (size_t i = 0; fill.order != AS_ALLOCATED && i < count; i++) memset(buffers[turn(fill.order, i, count)], 1, fill.size);
  __asm__ volatile("" : : "r"(buffers) : "memory");
  return (now() - start) / 1e6;
}

static double run_in_child(bool ours, struct fill fill) {
  int ends[2];
  double ms;
  if (pipe(ends)) abort();
  if (fork() == 0) ms = run(ours, fill), _exit(write(ends[1], &ms, sizeof ms) != sizeof ms);
  close(ends[1]);
  if (read(ends[0], &ms, sizeof ms) != sizeof ms) abort();
  close(ends[0]), wait(NULL);
  return ms;
}

int main(void) {
  static const size_t totals[] = {128 * MIB, 512 * MIB}, sizes[] = {4096, 2 * MIB, 64 * MIB, 0};
  printf("%9s %10s %-15s %10s %10s %6s\n", "total MiB", "size", "filled", "pinfold ms", "mapping ms", "speed");
  for (size_t t = 0; t < COUNT(totals); t++)
    for (size_t s = 0; s < COUNT(sizes); s++)
      for (enum order order = 0; order < (sizes[s] ? ORDERS : 1); order++) {
        struct fill fill = {totals[t], sizes[s] ? sizes[s] : totals[t], order};
        double times[2][ROUNDS];
        for (size_t round = 0; round < ROUNDS; round++)
          for (int ours = 0; ours < 2; ours++) times[ours][round] = run_in_child(ours, fill);
        double ours = median(times[1], ROUNDS), mapping = median(times[0], ROUNDS);
        printf("%9zu %10zu %-15s %10.1f %10.1f %6.2f\n", fill.total / MIB, fill.size, order_names[order], ours, mapping, mapping / ours);
      }
}
