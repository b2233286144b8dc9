/* A request that fits beside what is live never fails, however fast other threads cache the rest. */
#include "stress.h"

#define THREADS 6
#define LARGEST MIB

static pinfold_kind kind;

static void *allocate_one_at_a_time(void *seed) {
  uint64_t random = (uintptr_t)seed;
  for (uint64_t left = setting("REQUESTS", 100000) / (is_cuda(kind) ? 10 : 1); left > 0; left--)
    pinfold_free(must_alloc(kind, below(&random, LARGEST >> below(&random, 4)), 64));
  return NULL;
}

int main(void) {
  pinfold_kind kinds[KINDS];
  uint64_t seed = setting("SEED", 1);
  size_t kind_count = find_kinds(kinds);
  alarm(PATIENCE_SECONDS);
  for (size_t k = 0; k < 2 * kind_count; k++) {
    pthread_t threads[THREADS];
    kind = kinds[k / 2];
    if (k % 2 && !is_cuda(kind)) continue;
    pinfold_cuda_set_marks_everything(k % 2, NULL);
    /* A buffer keeps a whole region of the kinds that cannot give back part of one. */
    size_t limit = kind <= PINFOLD_LOCKED ? THREADS * LARGEST : THREADS * 2 * MIB;
    pinfold_set_limit(kind, limit, NULL);
    for (size_t t = 0; t < THREADS; t++) threads[t] = start_thread(allocate_one_at_a_time, (void *)next_random(&seed));
    for (size_t t = 0; t < THREADS; t++) pthread_join(threads[t], NULL);
    CHECK(stats_of(kind).peak_held_bytes <= limit);
    check_balanced(kind);
  }
}
