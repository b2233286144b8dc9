/* The emulator really gives 64 KiB pages, and buffers smaller than one share it safely. */
#include "../c/check.h"
#include <unistd.h>

#define PAGE (64 * KIB)

static void trim_spares_pages_that_are_partly_in_use(pinfold_kind kind) {
  char *data[64];
  size_t size = 36 * KIB;
  for (size_t i = 0; i < COUNT(data); i++) data[i] = memset(must_alloc(kind, size, 64), 1, size);
  for (size_t i = 0; i < COUNT(data); i++)
    if (i % 8) pinfold_free(data[i]);
  pinfold_trim(kind, NULL);
  CHECK(stats_of(kind).held_bytes % PAGE == 0 && stats_of(kind).held_bytes <= 2 * PAGE * COUNT(data) / 8);
  for (size_t i = 0; i < COUNT(data); i++) {
    if (i % 8) CHECK(data[i] = pinfold_alloc_zeroed(kind, size, 64, NULL));
    CHECK(all_bytes_are(data[i], i % 8 == 0, size));
  }
  for (size_t i = 0; i < COUNT(data); i++) pinfold_free(data[i]);
  check_balanced(kind);
}

static void a_limit_below_a_page_is_named(pinfold_kind kind) {
  pinfold_error error;
  pinfold_set_limit(kind, PAGE / 2, NULL);
  CHECK(!pinfold_alloc(kind, 100, 8, &error));
  CHECK_ERROR(error, PINFOLD_LIMIT_REACHED, "65536 bytes at a time");
  pinfold_set_limit(kind, SIZE_MAX, NULL);
}

int main(void) {
  CHECK((size_t)sysconf(_SC_PAGESIZE) == PAGE);
  for (pinfold_kind kind = PINFOLD_ALIGNED; kind <= PINFOLD_LOCKED; kind++) {
    trim_spares_pages_that_are_partly_in_use(kind);
    a_limit_below_a_page_is_named(kind);
  }
}
