/* The contract of allocation by pointer, for the kinds that every machine has. */
#include "check.h"

static const size_t sizes[] = {0, 1, 17, 64, 1000, 4096, 4097, 32769, 300000, 2 * MIB + 1};
static const size_t aligns[] = {1, 16, 64, 4096, 65536, 2 * MIB};

static void buffers_are_aligned_disjoint_and_counted(pinfold_kind kind) {
  for (size_t a = 0; a < COUNT(aligns); a++) {
    char *data[COUNT(sizes)];
    size_t total = 0;
    for (size_t i = 0; i < COUNT(sizes); total += sizes[i++])
      memset(data[i] = must_alloc(kind, sizes[i], aligns[a]), (int)i + 1, sizes[i]);
    CHECK(stats_of(kind).live_bytes == total && stats_of(kind).held_bytes >= total);
    for (size_t i = 0; i < COUNT(sizes); i++) {
      pinfold_info info;
      CHECK(all_bytes_are(data[i], (int)i + 1, sizes[i]));
      CHECK(pinfold_lookup(data[i] + (sizes[i] ? sizes[i] - 1 : 0), &info, NULL) == PINFOLD_OK);
      CHECK(info.base == data[i] && info.size == sizes[i]);
      CHECK(info.origin == PINFOLD_ORIGIN_POOL && info.kind == kind);
      pinfold_free(data[i]);
      CHECK(pinfold_lookup(data[i], &info, NULL) == PINFOLD_NOT_FOUND);
    }
    check_balanced(kind);
  }
}

static void zeroed_buffers_are_zero_after_reuse(pinfold_kind kind) {
  for (size_t i = 0; i < COUNT(sizes); i++)
    for (int round = 0; round < 4; round++) {
      void *data = pinfold_alloc_zeroed(kind, sizes[i], 64, NULL);
      CHECK(data && all_bytes_are(data, 0, sizes[i]));
      pinfold_free(memset(data, 0xff, sizes[i]));
      if (round == 2) pinfold_trim(kind, NULL);
    }
  check_balanced(kind);
}

int main(void) {
  for (pinfold_kind kind = PINFOLD_ALIGNED; kind <= PINFOLD_LOCKED; kind++) {
    buffers_are_aligned_disjoint_and_counted(kind);
    zeroed_buffers_are_zero_after_reuse(kind);
  }
  pinfold_free(must_alloc(PINFOLD_ALIGNED, 1, 1024 * MIB));
  check_balanced(PINFOLD_ALIGNED);
  CHECK(stats_of(PINFOLD_ALIGNED).invalid_frees == 0);
}
