/* Reserved pages of both sizes. The reserve is put back as it was, also after a failure or Ctrl-C. */
#include "pages.h"

#define GIB (1024 * MIB)
#define TESTS(...) ((void (*const[])(void)){__VA_ARGS__, NULL})
enum { PAGES = 24, MANY_PAGES = 500 };

static void reserved_pages_come_first_and_transparent_ones_after(void) {
  char *data[PAGES + 1];
  for (size_t i = 0; i <= PAGES; i++) {
    one_run(data[i] = must_alloc(PINFOLD_CONTIGUOUS, HUGE, i % 2 ? 64 : GIB), HUGE);
    CHECK(process_bytes("HugetlbPages:") == (i < PAGES ? i + 1 : PAGES) * HUGE);
  }
  for (size_t i = 0; i <= PAGES; i++) pinfold_free(data[i]);
  check_nothing_held();
}

static void they_need_no_io_uring_if_the_program_says_so(void) {
  pinfold_error error;
  forbid_io_uring();
  CHECK(!pinfold_alloc(PINFOLD_CONTIGUOUS, 64, 64, &error));
  CHECK_ERROR(error, PINFOLD_OUT_OF_MEMORY, "pinfold_allow_unanchored_hugetlb");
  pinfold_allow_unanchored_hugetlb(true);
  char *data[PAGES];
  for (size_t i = 0; i < PAGES; i++) data[i] = must_alloc(PINFOLD_CONTIGUOUS, HUGE, 64);
  uint64_t start = one_run(data[0], HUGE);
  try_to_move(data[0], HUGE);
  CHECK(one_run(data[0], HUGE) == start);
  CHECK(!pinfold_alloc(PINFOLD_CONTIGUOUS, 64, 64, &error));
  CHECK_ERROR(error, PINFOLD_OUT_OF_MEMORY, "`echo 25 | sudo tee");
  /* The page that this thread has cached serves another size. */
  pinfold_free(data[0]);
  data[0] = must_alloc(PINFOLD_CONTIGUOUS, 64, 64);
  for (size_t i = 0; i < PAGES; i++) pinfold_free(data[i]);
  check_nothing_held();
}

static void they_need_no_privilege_or_lock_limit(void) {
  become_nobody(0);
  pinfold_allow_unanchored_hugetlb(true);
  for (int dumpable = 0; dumpable < 2; dumpable++) {
    CHECK(prctl(PR_SET_DUMPABLE, dumpable) == 0);
    memset(must_alloc(PINFOLD_CONTIGUOUS, HUGE, 64), 1, HUGE);
  }
  CHECK(process_bytes("HugetlbPages:") == 2 * HUGE);
  pinfold_error error;
  CHECK(!pinfold_alloc(PINFOLD_CONTIGUOUS, HUGE + 1, 64, &error));
  CHECK_ERROR(error, PINFOLD_OUT_OF_MEMORY, "joining smaller ones needs the CAP_SYS_ADMIN");
}

static bool two_reserved_pages_are_adjacent(void) {
  char *all = mmap(NULL, MANY_PAGES * HUGE, PROT_READ | PROT_WRITE,
                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_HUGETLB | MAP_POPULATE | 21 << MAP_HUGE_SHIFT, -1, 0);
  CHECK(all != MAP_FAILED);
  uint64_t starts[MANY_PAGES];
  bool has_pair = false;
  for (size_t i = 0; i < MANY_PAGES; i++) {
    starts[i] = physical_of(all + i * HUGE);
    for (size_t j = 0; j < i; j++) has_pair |= starts[i] + HUGE == starts[j] || starts[j] + HUGE == starts[i];
  }
  CHECK(munmap(all, MANY_PAGES * HUGE) == 0);
  return has_pair;
}

static void adjacent_ones_are_joined(void) {
  if (!two_reserved_pages_are_adjacent()) {
    puts("skipped: no two of the reserved pages are adjacent");
    return;
  }
  pinfold_set_limit(PINFOLD_CONTIGUOUS, 2 * HUGE, NULL);
  char *data = must_alloc(PINFOLD_CONTIGUOUS, 2 * HUGE, 64);
  uint64_t start = one_run(data, 2 * HUGE);
  try_to_move(data, 2 * HUGE);
  CHECK(one_run(data, 2 * HUGE) == start && process_bytes("HugetlbPages:") == 2 * HUGE);
  pinfold_free(data);

  /* The limit makes these reuse the pair. Packed tightly, the fourth would straddle it. */
  char *parts[6];
  for (size_t i = 0; i < COUNT(parts); i++) {
    size_t offset = (parts[i] = must_alloc(PINFOLD_CONTIGUOUS, 600 * KIB, 64)) - data;
    CHECK(offset < 2 * HUGE && offset / HUGE == (offset + 600 * KIB - 1) / HUGE);
  }
  for (size_t i = 0; i < COUNT(parts); i++) pinfold_free(parts[i]);
  check_nothing_held();
}

static void too_few_to_join_are_given_back(void) {
  pinfold_error error;
  CHECK(!pinfold_alloc(PINFOLD_CONTIGUOUS, (PAGES + 1) * HUGE, 64, &error));
  CHECK_ERROR(error, PINFOLD_OUT_OF_MEMORY, "side by side");
  check_nothing_held();
}

static void a_gigantic_page_serves_what_no_smaller_one_holds(void) {
  void *small = must_alloc(PINFOLD_CONTIGUOUS, 64, 64);
  CHECK(stats_of(PINFOLD_CONTIGUOUS).held_bytes == HUGE);
  char *first = must_alloc(PINFOLD_CONTIGUOUS, 600 * MIB, 64), *second = must_alloc(PINFOLD_CONTIGUOUS, 400 * MIB, 64);
  CHECK(process_bytes("HugetlbPages:") == GIB && stats_of(PINFOLD_CONTIGUOUS).held_bytes == GIB + HUGE);
  uint64_t start = one_run(first, 600 * MIB);
  try_to_move(first, 4 * MIB);
  CHECK(physical_of(first) == start && physical_of(second) / GIB == start / GIB);
  pinfold_free(small), pinfold_free(first), pinfold_free(second);
  check_nothing_held();
}

static void a_user_gets_a_whole_gigantic_page(void) {
  become_nobody(8 * MIB);
  pinfold_allow_unanchored_hugetlb(true);
  memset(must_alloc(PINFOLD_CONTIGUOUS, GIB, GIB), 1, GIB);
}

/* Returns how many of the tests failed. */
static int with_reserve(const char *path, long pages, void (*const tests[])(void)) {
  int failures = 0;
  long before = setting(path);
  if (before >= 0 && set_setting(path, pages) && setting(path) == pages) {
    for (; *tests; tests++) failures += in_child(*tests) != 0;
  } else {
    printf("skipped: %s cannot be set to %ld\n", path, pages);
  }
  CHECK(before < 0 || setting(path) == before || set_setting(path, before));
  return failures;
}

int main(void) {
  need_root_and_huge_pages();
  need_no_reserved_pages();
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_BLOCK, &all, NULL);
  const char *huge = "/sys/kernel/mm/hugepages/hugepages-2048kB/nr_hugepages";
  const char *gigantic = "/sys/kernel/mm/hugepages/hugepages-1048576kB/nr_hugepages";
  int failures = with_reserve(huge, PAGES,
                              TESTS(reserved_pages_come_first_and_transparent_ones_after,
                                    they_need_no_io_uring_if_the_program_says_so,
                                    they_need_no_privilege_or_lock_limit, too_few_to_join_are_given_back));
  failures += with_reserve(huge, MANY_PAGES, TESTS(adjacent_ones_are_joined));
  return failures + with_reserve(gigantic, 1,
                                 TESTS(a_gigantic_page_serves_what_no_smaller_one_holds,
                                       a_user_gets_a_whole_gigantic_page));
}
