/* Limits, trim, and the return of idle memory. */
#include "check.h"
#include <pthread.h>
#include <unistd.h>

static void the_whole_limit_is_usable(pinfold_kind kind, size_t limit, size_t size) {
  static void *data[4096];
  pinfold_error error;
  size_t count = 0;
  pinfold_set_limit(kind, limit, NULL);
  while ((data[count] = pinfold_alloc(kind, size, 64, &error))) count++;
  CHECK_ERROR(error, PINFOLD_LIMIT_REACHED, "the limit is");
  CHECK(count == limit / size && stats_of(kind).held_bytes <= limit);
  while (count) pinfold_free(data[--count]);
  /* What is cached in small pieces serves one request for all of it. */
  pinfold_free(must_alloc(kind, limit, 64));
  pinfold_set_limit(kind, SIZE_MAX, NULL);
  check_balanced(kind);
}

static pthread_barrier_t meeting;

static void *cache_then_sleep(void *unused) {
  for (int round = 0; round < 3; round++) pinfold_free(must_alloc(PINFOLD_ALIGNED, 6 * MIB, 64));
  pthread_barrier_wait(&meeting);
  pthread_barrier_wait(&meeting);
  return unused;
}

static void a_sleeping_thread_gives_up_its_cache(void) {
  pthread_t sleeper;
  pinfold_set_limit(PINFOLD_ALIGNED, 8 * MIB, NULL);
  pthread_barrier_init(&meeting, NULL, 2);
  CHECK(pthread_create(&sleeper, NULL, cache_then_sleep, NULL) == 0);
  pthread_barrier_wait(&meeting);
  pinfold_free(must_alloc(PINFOLD_ALIGNED, 7 * MIB, 64));
  pinfold_set_limit(PINFOLD_ALIGNED, SIZE_MAX, NULL);
  check_balanced(PINFOLD_ALIGNED);
  pthread_barrier_wait(&meeting);
  pthread_join(sleeper, NULL);
}

static void *allocate_one(void *size) { return pinfold_alloc(PINFOLD_ALIGNED, (size_t)size, 64, NULL); }

static void threads_share_a_slab_only_when_memory_is_short(void) {
  for (int is_short = 0; is_short < 2; is_short++) {
    pthread_t other;
    void *theirs;
    pinfold_set_limit(PINFOLD_ALIGNED, is_short ? (size_t)sysconf(_SC_PAGESIZE) : SIZE_MAX, NULL);
    void *ours = must_alloc(PINFOLD_ALIGNED, 64, 64);
    pinfold_trim(PINFOLD_ALIGNED, NULL);
    CHECK(pthread_create(&other, NULL, allocate_one, (void *)64) == 0 && pthread_join(other, &theirs) == 0);
    CHECK(theirs && (is_short || (uintptr_t)ours / 4096 != (uintptr_t)theirs / 4096));
    pinfold_free(ours);
    pinfold_free(theirs);
    check_balanced(PINFOLD_ALIGNED);
  }
  pinfold_set_limit(PINFOLD_ALIGNED, SIZE_MAX, NULL);
}

static void growing_sizes_do_not_pile_up(void) {
  for (size_t size = MIB; size <= 300 * MIB; size += MIB) {
    pinfold_free(must_alloc(PINFOLD_ALIGNED, size, 64));
    CHECK(stats_of(PINFOLD_ALIGNED).held_bytes <= 2 * size + 100 * MIB);
  }
  check_balanced(PINFOLD_ALIGNED);
}

static void idle_memory_goes_back_around_survivors(void) {
  static void *data[1024];
  for (size_t i = 0; i < COUNT(data); i++) data[i] = memset(must_alloc(PINFOLD_ALIGNED, 128 * KIB, 64), 1, 128 * KIB);
  for (size_t i = 0; i < COUNT(data); i++)
    if (i % 64) pinfold_free(data[i]);
  for (int waited = 0; stats_of(PINFOLD_ALIGNED).held_bytes > 2 * MIB; waited++) CHECK(waited < 600 && usleep(100000) == 0);
  for (size_t i = 0; i < COUNT(data); i += 64) {
    CHECK(all_bytes_are(data[i], 1, 128 * KIB));
    pinfold_free(data[i]);
  }
  check_balanced(PINFOLD_ALIGNED);
}

static void trim_waits_for_memory_that_is_on_its_way_back(void) {
  /* Small pages take long enough to unmap. */
  pinfold_set_huge_pages(false);
  CHECK(pinfold_set_idle_return(PINFOLD_ALIGNED, 20, NULL) == PINFOLD_OK);
  for (int round = 0; round < 5; round++) {
    void *data = memset(must_alloc(PINFOLD_ALIGNED, 100 * MIB, 64), 1, 100 * MIB);
    size_t peak = process_bytes("VmRSS:");
    pinfold_free(data);
    for (int waited = 0; process_bytes("VmRSS:") > peak - 2 * MIB; waited++) CHECK(waited < 600000 && usleep(100) == 0);
    check_balanced(PINFOLD_ALIGNED);
  }
}

int main(void) {
  for (pinfold_kind kind = PINFOLD_ALIGNED; kind <= PINFOLD_LOCKED; kind++) {
    the_whole_limit_is_usable(kind, 64 * KIB, 64);
    the_whole_limit_is_usable(kind, 4 * MIB + 64 * KIB, 4096);
    the_whole_limit_is_usable(kind, 7 * MIB, MIB);
  }
  a_sleeping_thread_gives_up_its_cache();
  threads_share_a_slab_only_when_memory_is_short();
  growing_sizes_do_not_pile_up();
  idle_memory_goes_back_around_survivors();
  trim_waits_for_memory_that_is_on_its_way_back();
}
