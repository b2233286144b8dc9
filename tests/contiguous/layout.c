/* A physical layout agrees with pagemap, and stays true until it is freed. */
#include "pages.h"

static pinfold_physical_layout *must_lay_out(const void *data, size_t size) {
  pinfold_error error;
  pinfold_physical_layout *layout = pinfold_physical_layout_new(data, size, &error);
  if (!layout) puts(error.message);
  CHECK(layout && error.status == PINFOLD_OK);
  return layout;
}

static void check_layout(const pinfold_physical_layout *layout, const char *data, size_t size) {
  const pinfold_physical_run *runs = pinfold_physical_layout_runs(layout);
  size_t offset = 0;
  for (size_t i = 0; i < pinfold_physical_layout_count(layout); offset += runs[i++].size) {
    CHECK(runs[i].size > 0 && one_run_in(getpid(), data + offset, runs[i].size) == runs[i].address);
    CHECK(i == 0 || runs[i - 1].address + runs[i - 1].size != runs[i].address);
  }
  CHECK(offset == size);
}

static void every_kind_has_one_even_before_it_is_touched(void) {
  const pinfold_kind kinds[] = {PINFOLD_ALIGNED, PINFOLD_LOCKED, PINFOLD_CONTIGUOUS};
  const size_t ranges[][2] = {{0, HUGE}, {0, 0}, {HUGE, 0}, {HUGE - 1, 1}, {4095, 2}, {777, 300000}};
  for (const pinfold_kind *kind = kinds; kind < kinds + COUNT(kinds); kind++) {
    char *data = must_alloc(*kind, HUGE, 64);
    for (size_t i = 0; i < COUNT(ranges); i++) {
      pinfold_physical_layout *layout = must_lay_out(data + ranges[i][0], ranges[i][1]);
      if (i == 0) try_to_move(data, HUGE);
      check_layout(layout, data + ranges[i][0], ranges[i][1]);
      CHECK(*kind != PINFOLD_CONTIGUOUS || pinfold_physical_layout_count(layout) == (ranges[i][1] > 0));
      pinfold_physical_layout_free(layout);
    }
    pinfold_free(data);
    check_balanced(*kind);
  }
}

static void count_call(void *calls, void *data) { (void)data, ++*(int *)calls; }

static void wrapped_pages_move_only_after_it_is_freed(int sharing) {
  char *room = mmap(NULL, 4 * HUGE, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS, -1, 0);
  char *data = room + -(uintptr_t)room % HUGE;
  size_t size = 3 * HUGE;
  CHECK(prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0) == 0);
  memset(data, 5, HUGE);
  for (size_t offset = HUGE; offset < 2 * HUGE; offset += PAGE) CHECK(data[offset] == 0); /* the shared zero page */
  int deletions = 0;
  pinfold_buffer *buffer = pinfold_buffer_wrap(data, size, count_call, &deletions, NULL);
  pinfold_physical_layout *layout = must_lay_out(data, size);
  CHECK(prctl(PR_SET_THP_DISABLE, 0, 0, 0, 0) == 0);

  pinfold_buffer_release(buffer);
  pinfold_trim(PINFOLD_ALIGNED, NULL);
  try_to_move(data, size);
  CHECK(deletions == 0 && all_bytes_are(data, 5, HUGE) && all_bytes_are(data + HUGE, 0, 2 * HUGE));
  check_layout(layout, data, size);

  uint64_t before = physical_of(data);
  pinfold_physical_layout_free(layout);
  check_nothing_held();
  write_after_fork(data, size);
  CHECK(deletions == 1 && (sharing == MAP_SHARED || physical_of(data) != before));
  CHECK(munmap(room, 4 * HUGE) == 0);
}

static void it_outlives_the_owners_free(void) {
  char *data = memset(must_alloc(PINFOLD_ALIGNED, MIB, 64), 8, MIB);
  pinfold_physical_layout *layout = must_lay_out(data, MIB);
  pinfold_free(data);
  pinfold_trim(PINFOLD_ALIGNED, NULL);
  char *next = memset(must_alloc(PINFOLD_ALIGNED, MIB, 64), 9, MIB);
  check_layout(layout, data, MIB);
  CHECK(all_bytes_are(data, 8, MIB));
  pinfold_physical_layout_free(layout), pinfold_free(next);
  check_balanced(PINFOLD_ALIGNED);
}

static void it_holds_more_than_a_gib(void) {
  size_t size = 1100 * MIB + 5;
  char *data = must_alloc(PINFOLD_ALIGNED, size, 64);
  pinfold_physical_layout *layout = must_lay_out(data + 3, size - 3);
  CHECK(registered_bytes() == size - 3);
  check_layout(layout, data + 3, size - 3);
  pinfold_physical_layout_free(layout), pinfold_free(data);
}

static void what_cannot_be_known_is_refused(void) {
  pinfold_error error;
  uint64_t physical;
  char *data = must_alloc(PINFOLD_LOCKED, 256, 64);
  pinfold_physical_address(data, &physical, &error);
  CHECK_ERROR(error, PINFOLD_INVALID_ARGUMENT, "pinfold_physical_layout_new");
  CHECK(!pinfold_physical_layout_new(data, 257, &error));
  CHECK_ERROR(error, PINFOLD_OUT_OF_RANGE, "1 byte past the end");
  CHECK(!pinfold_physical_layout_new(data + 1, SIZE_MAX, &error) && error.status == PINFOLD_OUT_OF_RANGE);
  pinfold_free(data);
  CHECK(!pinfold_physical_layout_new(data, 1, &error) && error.status == PINFOLD_NOT_FOUND);
  CHECK(pinfold_physical_address(NULL, &physical, NULL) == PINFOLD_NOT_FOUND);
  CHECK(pinfold_physical_layout_count(NULL) == 0 && !pinfold_physical_layout_runs(NULL));
  pinfold_physical_layout_free(NULL);

  static const char constant[] = "read-only";
  pinfold_buffer *buffer = pinfold_buffer_wrap((void *)constant, sizeof constant, NULL, NULL, NULL);
  CHECK(!pinfold_physical_layout_new(constant, sizeof constant, &error));
  CHECK_ERROR(error, PINFOLD_UNSUPPORTED, "read-only");
  pinfold_buffer_release(buffer);

  /* Whether the kernel holds a file's pages depends on the file system. */
  FILE *file = tmpfile();
  CHECK(file && ftruncate(fileno(file), MIB) == 0);
  data = mmap(NULL, MIB, PROT_READ | PROT_WRITE, MAP_SHARED, fileno(file), 0);
  CHECK(data != MAP_FAILED && (buffer = pinfold_buffer_wrap(data, MIB, NULL, NULL, NULL)));
  pinfold_physical_layout *layout = pinfold_physical_layout_new(data, MIB, &error);
  if (layout) check_layout(layout, data, MIB);
  if (!layout) CHECK_ERROR(error, PINFOLD_UNSUPPORTED, "map a file");
  pinfold_physical_layout_free(layout), pinfold_buffer_release(buffer);

  size_t too_much = sysconf(_SC_PHYS_PAGES) * PAGE * 2;
  data = mmap(NULL, too_much, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  CHECK(data != MAP_FAILED && (buffer = pinfold_buffer_wrap(data, too_much, NULL, NULL, NULL)));
  CHECK(!pinfold_physical_layout_new(data, too_much, &error));
  CHECK_ERROR(error, PINFOLD_OUT_OF_MEMORY, "must be resident");
  pinfold_buffer_release(buffer);
}

int main(void) {
  need_root_and_huge_pages();
  every_kind_has_one_even_before_it_is_touched();
  wrapped_pages_move_only_after_it_is_freed(MAP_PRIVATE);
  wrapped_pages_move_only_after_it_is_freed(MAP_SHARED);
  it_outlives_the_owners_free();
  it_holds_more_than_a_gib();
  what_cannot_be_known_is_refused();
  check_nothing_held();
}
