/* The OS's limits on locked memory and address space, as an ordinary user meets them. */
#include "stress.h"
#include <sys/resource.h>

#define NOBODY 65534

static void *data[1 << 20];

static void live_under(int resource, size_t limit) {
  if (setrlimit(resource, &(struct rlimit){limit, limit}) != 0) {
    printf("skipped: a limit of %zu bytes is above what this user may have\n", limit);
    exit(0);
  }
  /* Root ignores the lock limit. */
  CHECK(geteuid() != 0 || setuid(NOBODY) == 0);
}

static size_t allocate_until_refused(pinfold_kind kind, size_t size, pinfold_error *error) {
  size_t count = 0;
  while ((data[count] = pinfold_alloc(kind, size, 16, error))) CHECK(++count < COUNT(data));
  CHECK(stats_of(kind).live_bytes == count * size);
  return count;
}

static void free_all(size_t count) {
  while (count) pinfold_free(data[--count]);
}

static void *fill_lock_limit(void *limit) {
  static const size_t sizes[] = {64, 4096, 64 * KIB, 1000, 300000, MIB};
  char figure[64];
  sprintf(figure, "(RLIMIT_MEMLOCK) is %zu bytes", (size_t)limit);
  /* Each size has to use what the one before left cached. */
  for (size_t s = 0; s < COUNT(sizes); s++) {
    pinfold_error error;
    size_t count = allocate_until_refused(PINFOLD_LOCKED, sizes[s], &error);
    CHECK_ERROR(error, PINFOLD_LOCK_LIMIT, figure);
    CHECK((count + 1) * sizes[s] > (size_t)limit * 9 / 10);
    CHECK(process_bytes("VmLck:") == stats_of(PINFOLD_LOCKED).held_bytes);
    pinfold_free(must_alloc(PINFOLD_ALIGNED, sizes[s], 16));
    free_all(count);
  }
  return NULL;
}

static void nearly_all_of_the_lock_limit_is_usable(size_t limit) {
  live_under(RLIMIT_MEMLOCK, limit);
  fill_lock_limit((void *)limit);
  pthread_join(start_thread(fill_lock_limit, (void *)limit), NULL);
  if (limit > 0) pinfold_free(must_alloc(PINFOLD_LOCKED, limit, 4096));
  check_balanced(PINFOLD_LOCKED);
  CHECK(process_bytes("VmLck:") == 0);
}

static void the_address_space_runs_out(size_t room, size_t size) {
  pinfold_error error;
  live_under(RLIMIT_AS, process_bytes("VmSize:") + room);
  for (int round = 0; round < 2; round++) {
    size_t count = allocate_until_refused(PINFOLD_ALIGNED, size, &error);
    CHECK_ERROR(error, PINFOLD_OUT_OF_MEMORY, "RLIMIT_AS");
    /* The address map, a thread's stack and malloc's arena for it take their share. */
    CHECK((count + 1) * size + 100 * MIB > room * 9 / 10);
    free_all(count);
  }
  /* What one kind has cached is no reason to refuse another. */
  if (room >= 256 * MIB) pinfold_free(must_alloc(PINFOLD_LOCKED, 16 * KIB, 64));
  check_balanced(PINFOLD_ALIGNED);
}

/* No size up to the largest makes the machine swap or wakes the OOM killer. */
static void absurd_sizes_are_refused(void) {
  pinfold_kind kinds[KINDS];
  size_t machine = (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE);
  for (size_t k = find_kinds(kinds); k-- > 0;) {
    for (size_t size = machine; size >= machine; size *= 2) {
      pinfold_error error;
      void *granted = pinfold_alloc(kinds[k], size, 64, &error);
      /* The kernel may promise ordinary memory that it does not have. */
      CHECK(granted ? kinds[k] == PINFOLD_ALIGNED : error.status != PINFOLD_INTERNAL && strlen(error.message) > 20);
      pinfold_free(granted);
      if (size > SIZE_MAX / 2) break;
    }
    check_balanced(kinds[k]);
  }
  CHECK(process_bytes("VmHWM:") < GIB);
}

int main(void) {
  static const size_t lock_limits[] = {8 * MIB, 64 * KIB, 0}, sizes[] = {1000, 100000, 5 * MIB};
  for (size_t i = 0; i < COUNT(lock_limits); i++) IN_CHILD(nearly_all_of_the_lock_limit_is_usable(lock_limits[i]));
  for (size_t room = MIB; room <= 256 * MIB; room *= 4)
    for (size_t s = 0; s < COUNT(sizes); s++) IN_CHILD(the_address_space_runs_out(room, sizes[s]));
  IN_CHILD(absurd_sizes_are_refused());
}
