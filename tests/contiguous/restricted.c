/* Another user, and a container: the kind works or says what to permit, and no address is ever 0. */
#include "pages.h"

static bool is_dumpable;

static void become_user(size_t lock_limit) {
  become_nobody(lock_limit);
  CHECK(prctl(PR_SET_DUMPABLE, is_dumpable) == 0);
}

/* The user allocates, and root reads the user's pagemap. */
static void a_user_gets_one_run_that_stays_put(void) {
  char **shared = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  pid_t child = fork();
  if (child == 0) {
    become_user(8 * MIB);
    *shared = must_alloc(PINFOLD_CONTIGUOUS, HUGE, 64);
    raise(SIGSTOP);
    try_to_move(*shared, HUGE);
    raise(SIGSTOP);
    pinfold_free(*shared);
    check_nothing_held();
    exit(0);
  }
  uint64_t starts[2];
  for (int visit = 0; visit < 2; visit++) {
    int status;
    CHECK(waitpid(child, &status, WUNTRACED) == child && WIFSTOPPED(status));
    CHECK(set_setting("/proc/sys/vm/compact_memory", 1));
    starts[visit] = one_run_in(child, *shared, HUGE);
    kill(child, SIGCONT);
  }
  CHECK(wait_for(child) == 0 && starts[0] == starts[1]);
}

static void a_user_is_told_the_privilege(void) {
  become_user(8 * MIB);
  pinfold_error error;
  uint64_t physical = 99;
  void *data = must_alloc(PINFOLD_CONTIGUOUS, 100, 64), *ordinary = must_alloc(PINFOLD_ALIGNED, 64 * MIB, 64);
  pinfold_physical_address(data, &physical, &error);
  CHECK_ERROR(error, PINFOLD_PERMISSION_DENIED, "CAP_SYS_ADMIN");
  CHECK(physical == 99 && !pinfold_physical_layout_new(data, 100, &error));
  CHECK_ERROR(error, PINFOLD_PERMISSION_DENIED, "CAP_SYS_ADMIN");
  CHECK(!pinfold_physical_layout_new(ordinary, 64 * MIB, &error));
  CHECK_ERROR(error, PINFOLD_PERMISSION_DENIED, "CAP_SYS_ADMIN");
}

/* It exits with its buffers live, so that the next one starts while the kernel still counts them. */
static void a_user_fills_the_lock_limit(void) {
  become_user(8 * MIB);
  pinfold_error error;
  int pages = 0;
  while (pages < 5 && pinfold_alloc(PINFOLD_CONTIGUOUS, HUGE, 64, &error)) pages++;
  /* Whether a fourth fits depends on whether the kernel counts the ring itself. */
  CHECK(pages == 3 || pages == 4);
  CHECK_ERROR(error, PINFOLD_LOCK_LIMIT, "(RLIMIT_MEMLOCK) is 8388608 bytes");
}

static void a_user_has_no_room_for_a_page(void) {
  become_user(64 * KIB);
  pinfold_error error;
  CHECK(!pinfold_alloc(PINFOLD_CONTIGUOUS, 64, 64, &error));
  CHECK_ERROR(error, PINFOLD_LOCK_LIMIT, "ulimit -l");
  CHECK(strstr(error.message, "hugepages-2048kB/nr_hugepages`"));
  check_nothing_held();
}

static void small_pages_are_never_passed_off(void) {
  pinfold_error error;
  CHECK(prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0) == 0);
  CHECK(!pinfold_alloc(PINFOLD_CONTIGUOUS, MIB, 64, &error));
  CHECK_ERROR(error, PINFOLD_UNSUPPORTED, "transparent_hugepage/enabled");
  check_nothing_held();
}

static void nor_to_a_user(void) { become_user(8 * MIB), small_pages_are_never_passed_off(); }

static void nothing_is_promised_without_io_uring(void) {
  forbid_io_uring();
  pinfold_error error;
  CHECK(!pinfold_alloc(PINFOLD_CONTIGUOUS, 64, 64, &error));
  CHECK_ERROR(error, PINFOLD_PERMISSION_DENIED, "io_uring_setup");
  CHECK(strstr(error.message, "hugepages-2048kB/nr_hugepages`"));
  CHECK(!pinfold_physical_layout_new(must_alloc(PINFOLD_LOCKED, 64, 64), 64, &error));
  CHECK_ERROR(error, PINFOLD_PERMISSION_DENIED, "io_uring_setup");
  check_nothing_held();
}

static void memory_that_is_all_locked_still_gets_huge_pages(void) {
  CHECK(mlockall(MCL_FUTURE) == 0);
  one_run(must_alloc(PINFOLD_CONTIGUOUS, HUGE, 64), HUGE);
}

int main(void) {
  need_root_and_huge_pages();
  need_no_reserved_pages();
  for (int dumpable = 0; dumpable < 2; dumpable++) {
    is_dumpable = dumpable;
    a_user_gets_one_run_that_stays_put();
    CHECK(in_child(a_user_is_told_the_privilege) == 0);
    for (int restart = 0; restart < 3; restart++) CHECK(in_child(a_user_fills_the_lock_limit) == 0);
    CHECK(in_child(a_user_has_no_room_for_a_page) == 0);
    CHECK(in_child(nor_to_a_user) == 0);
  }
  CHECK(in_child(small_pages_are_never_passed_off) == 0);
  CHECK(in_child(nothing_is_promised_without_io_uring) == 0);
  CHECK(in_child(memory_that_is_all_locked_still_gets_huge_pages) == 0);
}
