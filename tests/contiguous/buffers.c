/* Contiguous buffers are one run each, stay where they are, and leave nothing behind. */
#include "pages.h"
#include <dirent.h>

static void a_router_gets_two_mib_that_stay_put(void) {
  char *data = must_alloc(PINFOLD_CONTIGUOUS, HUGE, 4096);
  uint64_t start = one_run(data, HUGE);
  CHECK(start % HUGE == 0 && stats_of(PINFOLD_CONTIGUOUS).held_bytes == HUGE);
  memset(data, 7, HUGE);
  try_to_move(data, HUGE);
  CHECK(one_run(data, HUGE) == start && all_bytes_are(data, 7, HUGE));
  pinfold_free(data);

  char *locked = must_alloc(PINFOLD_LOCKED, HUGE, HUGE);
  uint64_t before = physical_of(locked);
  write_after_fork(locked, HUGE);
  CHECK(physical_of(locked) != before); /* so the check above can fail */
  pinfold_free(locked);
}

static void mixed_buffers_stay_inside_one_page(void) {
  static struct { char *data; size_t size; } live[64];
  for (size_t step = 0; step < 1500; step++) {
    size_t place = rand() % COUNT(live), size = rand() % (HUGE >> rand() % 12), align = (size_t)1 << rand() % 16;
    CHECK(all_bytes_are(live[place].data, place, live[place].size));
    pinfold_free(live[place].data);
    char *data = memset(must_alloc(PINFOLD_CONTIGUOUS, size, align), place, size);
    CHECK(size == 0 || (uintptr_t)data / HUGE == ((uintptr_t)data + size - 1) / HUGE);
    CHECK(one_run(data, size) % align == 0);
    live[place].data = data, live[place].size = size;
  }
  for (size_t place = 0; place < COUNT(live); place++) pinfold_free(live[place].data);
}

static void small_buffers_share_a_page(void) {
  void *data[900];
  for (size_t i = 0; i < COUNT(data); i++) data[i] = must_alloc(PINFOLD_CONTIGUOUS, 2048, 64);
  CHECK(stats_of(PINFOLD_CONTIGUOUS).held_bytes == HUGE);
  for (size_t i = 0; i < COUNT(data); i++) pinfold_free(data[i]);
}

static void every_alignment_works(void) {
  for (size_t align = 1; align <= 1024 * MIB; align *= 2) {
    char *data = must_alloc(PINFOLD_CONTIGUOUS, 5000, align);
    CHECK(one_run(data, 5000) % (align < HUGE ? align : HUGE) == 0);
    pinfold_free(data);
  }
}

static void a_larger_request_says_what_to_reserve(void) {
  pinfold_error error;
  CHECK(!pinfold_alloc(PINFOLD_CONTIGUOUS, HUGE + 1, 64, &error));
  CHECK_ERROR(error, PINFOLD_UNSUPPORTED, "at most 2097152 bytes");
  if (setting("/sys/kernel/mm/hugepages/hugepages-1048576kB/nr_hugepages") == 0)
    CHECK(strstr(error.message, "hugepages-1048576kB/nr_hugepages`"));
  CHECK(!pinfold_alloc(PINFOLD_CONTIGUOUS, (size_t)1 << 40, 64, &error));
  CHECK_ERROR(error, PINFOLD_UNSUPPORTED, "no free huge page holds 1099511627776 contiguous bytes");
}

static void a_limit_counts_whole_pages(void) {
  pinfold_error error;
  pinfold_set_limit(PINFOLD_CONTIGUOUS, MIB, NULL);
  CHECK(!pinfold_alloc(PINFOLD_CONTIGUOUS, 64, 64, &error));
  CHECK_ERROR(error, PINFOLD_LIMIT_REACHED, "grows by 2097152 bytes at a time");
  pinfold_set_limit(PINFOLD_CONTIGUOUS, 2 * HUGE, NULL);
  void *data[4];
  for (size_t i = 0; i < COUNT(data); i++) data[i] = must_alloc(PINFOLD_CONTIGUOUS, MIB, 64);
  CHECK(!pinfold_alloc(PINFOLD_CONTIGUOUS, 64, 64, &error));
  CHECK_ERROR(error, PINFOLD_LIMIT_REACHED, "the limit is 4194304 bytes");
  for (size_t i = 0; i < COUNT(data); i++) pinfold_free(data[i]);
  pinfold_set_limit(PINFOLD_CONTIGUOUS, SIZE_MAX, NULL);
}

static size_t open_files(void) {
  size_t count = 0;
  DIR *folder = opendir("/proc/self/fd");
  while (readdir(folder)) count++;
  closedir(folder);
  return count;
}

static void many_pages_need_few_files(void) {
  static char *data[1030]; /* more than one ring has slots for */
  size_t files = open_files();
  for (size_t i = 0; i < COUNT(data); i++) data[i] = must_alloc(PINFOLD_CONTIGUOUS, HUGE, 64);
  CHECK(registered_bytes() == COUNT(data) * HUGE && open_files() <= files + 1);
  for (size_t i = 0; i < COUNT(data); i++) pinfold_free(data[i]);
}

int main(void) {
  need_root_and_huge_pages();
  need_no_reserved_pages();
  srand(5);
  a_router_gets_two_mib_that_stay_put(), check_nothing_held();
  mixed_buffers_stay_inside_one_page(), check_nothing_held();
  small_buffers_share_a_page(), check_nothing_held();
  every_alignment_works(), check_nothing_held();
  a_larger_request_says_what_to_reserve(), check_nothing_held();
  a_limit_counts_whole_pages(), check_nothing_held();
  many_pages_need_few_files(), check_nothing_held();
}
