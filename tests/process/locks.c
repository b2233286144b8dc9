/* Pages that the program locks itself, and locks that a forked child cannot take. */
#include "../stress/stress.h"
#include <sys/mman.h>
#include <sys/resource.h>

enum { BUFFERS = 2048, ONE_IN = 32, SIZE = 64 << 10, NOBODY = 65534 };

static void lock_all(int flags) { CHECK(mlockall(flags) == 0); }

static void trim_and_limits_work(int mlockall_flags) {
  static char *data[BUFFERS];
  if (mlockall_flags) lock_all(mlockall_flags);
  pinfold_set_limit(PINFOLD_ALIGNED, 150 * MIB, NULL);
  for (size_t i = 0; i < BUFFERS; i++) data[i] = memset(must_alloc(PINFOLD_ALIGNED, SIZE, 64), 1, SIZE);
  /* The program asked for its memory to be locked. */
  CHECK(!mlockall_flags || process_bytes("VmLck:") >= (size_t)BUFFERS * SIZE);
  /* As with malloc, an owner may free a page that it has locked. */
  CHECK(mlock(data[BUFFERS - 2], 1) == 0);
  size_t resident = process_bytes("VmRSS:");
  for (size_t i = 0; i < BUFFERS; i++)
    if (i % ONE_IN) pinfold_free(data[i]);
  CHECK(pinfold_trim(PINFOLD_ALIGNED, NULL) == PINFOLD_OK);
  CHECK(stats_of(PINFOLD_ALIGNED).held_bytes == BUFFERS / ONE_IN * SIZE);
  CHECK(process_bytes("VmRSS:") + 120 * MIB < resident);

  size_t locked = process_bytes("VmLck:");
  for (size_t i = 0; i < 1000; i++) must_alloc(PINFOLD_ALIGNED, SIZE, 64);
  must_alloc(PINFOLD_ALIGNED, 70 * MIB, 64);
  CHECK(!mlockall_flags || process_bytes("VmLck:") >= locked + 1000 * SIZE + 70 * MIB);
  for (size_t i = 0; i < BUFFERS; i += ONE_IN) CHECK(all_bytes_are(data[i], 1, SIZE));
}

static void locking_everything_costs_no_huge_pages_and_no_slack(void) {
  bool expects_huge_pages = has_huge_pages();
  lock_all(MCL_CURRENT | MCL_FUTURE);
  must_alloc(PINFOLD_ALIGNED, 64 * MIB, 64);
  CHECK(!expects_huge_pages || huge_page_bytes() >= 32 * MIB);
  size_t peak = process_bytes("VmHWM:");
  must_alloc(PINFOLD_ALIGNED, 4096, GIB);
  CHECK(process_bytes("VmHWM:") < peak + 32 * MIB);
}

static void become_user(void) {
  CHECK(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){8 * MIB, 8 * MIB}) == 0 && setuid(NOBODY) == 0);
}

static void a_user_who_locks_everything_is_told_of_the_lock_limit(void) {
  pinfold_error error;
  become_user();
  lock_all(MCL_FUTURE);
  CHECK(!pinfold_alloc(PINFOLD_ALIGNED, 16 * MIB, 64, &error));
  CHECK_ERROR(error, PINFOLD_LOCK_LIMIT, "RLIMIT_MEMLOCK");
  must_alloc(PINFOLD_ALIGNED, 1000, 64);
}

static void the_data_limit_is_named(void) {
  pinfold_error error;
  CHECK(setrlimit(RLIMIT_DATA, &(struct rlimit){64 * MIB, 64 * MIB}) == 0);
  CHECK(!pinfold_alloc(PINFOLD_ALIGNED, 128 * MIB, 64, &error));
  CHECK_ERROR(error, PINFOLD_OUT_OF_MEMORY, "RLIMIT_DATA");
}

/* With glibc's malloc alone, the second allocation would succeed. */
static void our_cache_leaves_an_rlimit_to_the_program(void) {
  size_t limit = process_bytes("VmSize:") + 512 * MIB;
  CHECK(setrlimit(RLIMIT_AS, &(struct rlimit){limit, limit}) == 0);
  pinfold_free(must_alloc(PINFOLD_ALIGNED, 300 * MIB, 64));
  void *volatile theirs = malloc(300 * MIB);
  CHECK(theirs);
}

static void hear_of_the_lost_lock(char *data) {
  pinfold_error error;
  pinfold_info info;
  pinfold_lookup(data, &info, &error);
  CHECK_ERROR(error, PINFOLD_MEMORY_LOST, "could not lock");
  CHECK(!pinfold_alloc(PINFOLD_LOCKED, 100, 64, &error));
  CHECK_ERROR(error, PINFOLD_MEMORY_LOST, "RLIMIT_MEMLOCK");
  CHECK(all_bytes_are(data, 3, 32 * MIB));
  /* What fits under the limit can be locked again, with its contents. */
  CHECK((data = pinfold_realloc(PINFOLD_LOCKED, data, MIB, 64, NULL)) && all_bytes_are(data, 3, MIB));
  CHECK(process_bytes("VmLck:") >= MIB && pinfold_lookup(data, &info, NULL) == PINFOLD_OK);
}

static void a_daemon_that_drops_its_privileges_hears_of_lost_locks(void) {
  pinfold_free(must_alloc(PINFOLD_LOCKED, 100, 64));
  char *data = memset(must_alloc(PINFOLD_LOCKED, 32 * MIB, 64), 3, 32 * MIB);
  become_user();
  IN_CHILD(hear_of_the_lost_lock(data));
  CHECK(process_bytes("VmLck:") >= 32 * MIB);
}

int main(void) {
  IN_CHILD(trim_and_limits_work(0));
  IN_CHILD(the_data_limit_is_named());
  IN_CHILD(our_cache_leaves_an_rlimit_to_the_program());
  if (geteuid() != 0) return puts("skipped: locking all memory needs root"), 77;
  IN_CHILD(trim_and_limits_work(MCL_CURRENT | MCL_FUTURE));
  IN_CHILD(trim_and_limits_work(MCL_CURRENT | MCL_FUTURE | MCL_ONFAULT));
  IN_CHILD(locking_everything_costs_no_huge_pages_and_no_slack());
  IN_CHILD(a_user_who_locks_everything_is_told_of_the_lock_limit());
  IN_CHILD(a_daemon_that_drops_its_privileges_hears_of_lost_locks());
}
