/* Life in a container of 256 MiB. The limit is on the parent of the process's own cgroup. */
#include "../contiguous/pages.h"
#include <sys/stat.h>

#define LIMITED "/sys/fs/cgroup/limited"

static void enter(void) { CHECK(set_setting(LIMITED "/inner/cgroup.procs", 0)); }

static void touch(char *data, size_t size) {
  for (volatile char *byte = data; byte < data + size; byte += PAGE) *byte = 1;
}

static void what_cannot_fit_is_refused(void) {
  pinfold_error error;
  enter();
  CHECK(!pinfold_alloc(PINFOLD_LOCKED, 512 * MIB, 64, &error));
  CHECK_ERROR(error, PINFOLD_OUT_OF_MEMORY, "cgroup");
  pinfold_reserve(PINFOLD_ALIGNED, 512 * MIB, &error);
  CHECK_ERROR(error, PINFOLD_OUT_OF_MEMORY, "cgroup");
  size_t count = 0;
  while (pinfold_alloc(PINFOLD_LOCKED, 512 * KIB, 64, &error)) count++;
  CHECK_ERROR(error, PINFOLD_OUT_OF_MEMORY, "cgroup");
  CHECK(count * 512 * KIB > 230 * MIB);
}

/* Never more than 220 MiB are live, so with malloc alone this survives. */
static void use_then_leave_to_malloc(size_t size) {
  static char *data[60000];
  size_t count = 220 * MIB / size;
  enter();
  for (size_t i = 0; i < count; i++) touch(data[i] = must_alloc(PINFOLD_ALIGNED, size, 64), size);
  for (size_t i = 0; i < count; i++) pinfold_free(data[i]);
  /* At once, since on real hardware no background thread could keep up. */
  CHECK(stats_of(PINFOLD_ALIGNED).held_bytes <= 24 * MIB);
  touch(malloc(220 * MIB), 220 * MIB);
}

static void one_large_buffer_is_left_to_malloc(void) { use_then_leave_to_malloc(220 * MIB); }
static void middling_ones_are(void) { use_then_leave_to_malloc(10 * MIB); }
static void small_ones_are(void) { use_then_leave_to_malloc(4096); }

static void a_sparse_table_beyond_the_limit_survives(void) {
  enter();
  char *table = pinfold_alloc_zeroed(PINFOLD_ALIGNED, 1024 * MIB, 64, NULL);
  CHECK(table);
  for (size_t offset = 0; offset < 1024 * MIB; offset += MIB) table[offset] = 1;
}

static void what_trim_gives_back_leaves_the_charge(void) {
  static char *data[2048];
  enter();
  for (size_t i = 0; i < COUNT(data); i++) touch(data[i] = must_alloc(PINFOLD_ALIGNED, 64 * KIB, 64), 64 * KIB);
  CHECK(setting(LIMITED "/memory.current") > (long)(128 * MIB) && huge_page_bytes() > 64 * MIB);
  for (size_t i = 0; i < COUNT(data); i++)
    if (i % 32) pinfold_free(data[i]);
  CHECK(pinfold_trim(PINFOLD_ALIGNED, NULL) == PINFOLD_OK);
  CHECK(setting(LIMITED "/memory.current") < (long)(16 * MIB));
}

int main(void) {
  void (*const tests[])(void) = {what_trim_gives_back_leaves_the_charge, what_cannot_fit_is_refused,
                                 one_large_buffer_is_left_to_malloc, middling_ones_are, small_ones_are,
                                 a_sparse_table_beyond_the_limit_survives};
  int controllers = open("/sys/fs/cgroup/cgroup.subtree_control", O_WRONLY);
  CHECK(dprintf(controllers, "+memory") > 0 && mkdir(LIMITED, 0700) == 0 && mkdir(LIMITED "/inner", 0700) == 0);
  CHECK(set_setting(LIMITED "/memory.max", 256 * MIB));
  for (size_t i = 0; i < COUNT(tests); i++) CHECK(in_child(tests[i]) == 0);
}
