/* Two threads free the same buffers at the same time. See Note [Double frees] in src/pool/map/slot.rs. */
#include "stress.h"
#include <fcntl.h>
#include <sched.h>

#define BUFFERS 8000

static void *buffers[BUFFERS], *later[2][BUFFERS];
static size_t count, size;
static atomic_size_t arrivals;

/* Spins, so that both threads leave at once. */
static void meet(size_t *meetings) {
  arrivals++;
  *meetings += 2;
  for (size_t spins = 0; arrivals < *meetings; spins++)
    if (spins > 2000) sched_yield();
}

static void *free_all_then_allocate(void *own) {
  void **fresh = own;
  size_t meetings = 0;
  uint64_t random = (uintptr_t)own;
  for (size_t i = 0; i < count; i++) {
    meet(&meetings);
    /* The thread that came last leaves first, so each dawdles a little. */
    for (volatile size_t spins = below(&random, 200); spins > 0; spins--) continue;
    pinfold_free(buffers[i]);
  }
  meet(&meetings);
  /* Whatever stale copies the caches hold come to light now. */
  for (size_t i = 0; i < count; i++) fresh[i] = must_alloc(PINFOLD_ALIGNED, size, 16);
  return NULL;
}

static pthread_key_t late_key;

static void work_late(void *own) {
  free_all_then_allocate(own);
}

/* The library's key is the older one, so this thread works after its cache is gone. */
static void *work_without_a_cache(void *own) {
  pinfold_free(must_alloc(PINFOLD_ALIGNED, 1, 1));
  pthread_setspecific(late_key, own);
  return NULL;
}

static int by_address(const void *left, const void *right) {
  uintptr_t a = *(const uintptr_t *)left, b = *(const uintptr_t *)right;
  return (a > b) - (a < b);
}

static void race(void *(*rival)(void *)) {
  size_t refused = stats_of(PINFOLD_ALIGNED).invalid_frees;
  for (size_t i = 0; i < count; i++) buffers[i] = must_alloc(PINFOLD_ALIGNED, size, 16);
  arrivals = 0;
  pthread_t other = start_thread(rival, later[1]);
  free_all_then_allocate(later[0]);
  pthread_join(other, NULL);

  char **all = (char **)later;
  memmove(all + count, later[1], count * sizeof *all);
  qsort(all, 2 * count, sizeof *all, by_address);
  for (size_t i = 0; i < 2 * count; i++) {
    CHECK(i == 0 || all[i - 1] + size <= all[i]);
    pinfold_free(all[i]);
  }
  check_balanced(PINFOLD_ALIGNED);
  CHECK(stats_of(PINFOLD_ALIGNED).invalid_frees == refused + count);
}

int main(void) {
  static const size_t sizes[] = {16, 1000, 20000, 40000};
  alarm(PATIENCE_SECONDS);
  pinfold_free(must_alloc(PINFOLD_ALIGNED, 1, 1));
  pthread_key_create(&late_key, work_late);
  /* Each second free prints a line. */
  FILE *errors = tmpfile();
  CHECK(errors && fcntl(fileno(errors), F_SETFL, O_APPEND) == 0);
  CHECK(dup2(fileno(errors), STDERR_FILENO) >= 0);
  /* Two frees seldom meet while the machine is busy, so this goes on until some have. */
  size_t coincidences = 0;
  bool can_meet = sysconf(_SC_NPROCESSORS_ONLN) > 1 && !getenv("EMULATED");
  for (uint64_t round = 0; round < setting("ROUNDS", 3) || (can_meet && !coincidences); round++) {
    for (size_t s = 0; s < COUNT(sizes); s++) {
      size = sizes[s];
      count = size < 4096 ? BUFFERS : BUFFERS / 4;
      race(free_all_then_allocate);
      race(work_without_a_cache);
    }
    rewind(errors);
    for (char line[512]; fgets(line, sizeof line, errors);) coincidences += strstr(line, "at once") != NULL;
    CHECK(ftruncate(fileno(errors), 0) == 0);
  }
  if (!coincidences) puts("skipped: frees at the same instant need two real CPUs");
}
