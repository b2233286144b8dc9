/* Reallocation. tests/stress/model.c tries it at random among all else. */
#include "check.h"

static char *must_realloc(pinfold_kind kind, void *data, size_t size, size_t align) {
  pinfold_error error;
  pinfold_info info;
  char *resized = pinfold_realloc(kind, data, size, align, &error);
  CHECK(resized && error.status == PINFOLD_OK && (uintptr_t)resized % align == 0);
  CHECK(pinfold_lookup(resized + size - (size > 0), &info, NULL) == PINFOLD_OK);
  CHECK(info.base == resized && info.size == size && info.kind == kind);
  return resized;
}

static void a_growing_buffer_seldom_moves(size_t factor, size_t step) {
  char *data = NULL;
  size_t copied = 0, size = 0;
  for (size_t next = 100; next < 300 * MIB; size = next, next = next * factor + step) {
    char *grown = must_realloc(PINFOLD_ALIGNED, data, next, 64);
    CHECK(size == 0 || (grown[0] == 1 && grown[size - 1] == 2));
    copied += grown == data ? 0 : size;
    data = grown, data[0] = 1, data[next - 1] = 2;
    CHECK(stats_of(PINFOLD_ALIGNED).live_bytes == next);
  }
  CHECK(copied < size / 2);
  pinfold_free(data);
  check_balanced(PINFOLD_ALIGNED);
}

static void shrinking_gives_up_the_tail(pinfold_kind kind) {
  char *data = memset(must_alloc(kind, 4 * MIB, 64), 3, 4 * MIB);
  CHECK(must_realloc(kind, data, 128 * KIB, 64) == data);
  CHECK(pinfold_trim(kind, NULL) == PINFOLD_OK && stats_of(kind).held_bytes == 128 * KIB);
  CHECK(must_realloc(kind, data, 3 * MIB, 64) == data && all_bytes_are(data, 3, 128 * KIB));
  pinfold_free(must_realloc(kind, memset(data, 4, 3 * MIB), 0, 64));
  check_balanced(kind);
}

static void kind_and_alignment_can_change(void) {
  char *data = memset(must_alloc(PINFOLD_ALIGNED, 1000, 16), 5, 1000);
  data = must_realloc(PINFOLD_ALIGNED, data, 1000, 4 * MIB);
  data = must_realloc(PINFOLD_LOCKED, data, 1000, 16);
  CHECK(all_bytes_are(data, 5, 1000));
  pinfold_free(data);
  check_balanced(PINFOLD_ALIGNED), check_balanced(PINFOLD_LOCKED);
}

static void a_share_keeps_the_old_bytes(void) {
  char *data = memset(must_alloc(PINFOLD_ALIGNED, MIB, 64), 6, MIB);
  pinfold_buffer *share = pinfold_buffer_share(data, MIB, NULL);
  pinfold_free(memset(must_realloc(PINFOLD_ALIGNED, data, MIB - 1, 64), 7, MIB - 1));
  CHECK(all_bytes_are(pinfold_buffer_data(share), 6, MIB));
  pinfold_buffer_release(share);
  check_balanced(PINFOLD_ALIGNED);
}

static void growth_in_place_needs_only_the_difference_under_a_limit(void) {
  pinfold_set_limit(PINFOLD_ALIGNED, 8 * MIB, NULL);
  pinfold_free(must_realloc(PINFOLD_ALIGNED, must_alloc(PINFOLD_ALIGNED, 6 * MIB, 64), 8 * MIB, 64));
  pinfold_set_limit(PINFOLD_ALIGNED, SIZE_MAX, NULL);
  check_balanced(PINFOLD_ALIGNED);
}

static void check_refused(pinfold_kind kind, void *data, size_t size, size_t align, pinfold_status status, const char *words) {
  pinfold_error error;
  CHECK(!pinfold_realloc(kind, data, size, align, &error));
  CHECK_ERROR(error, status, words);
}

static void a_failure_loses_nothing(size_t size) {
  char *data = memset(must_alloc(PINFOLD_ALIGNED, size, 64), 8, size), foreign;
  pinfold_buffer *handle = pinfold_buffer_new(PINFOLD_ALIGNED, size, 64, NULL);
  check_refused(PINFOLD_ALIGNED, data, -1, 64, PINFOLD_INVALID_SIZE, "negative");
  check_refused(PINFOLD_ALIGNED, data, size, 48, PINFOLD_INVALID_ALIGNMENT, "power of two");
  check_refused(9, data, size, 64, PINFOLD_UNKNOWN_KIND, "9");
  check_refused(PINFOLD_ALIGNED, data + 16, size, 16, PINFOLD_INVALID_ARGUMENT, "interior");
  check_refused(PINFOLD_ALIGNED, &foreign, size, 1, PINFOLD_INVALID_ARGUMENT, "foreign");
  check_refused(PINFOLD_ALIGNED, pinfold_buffer_data(handle), size, 64, PINFOLD_INVALID_ARGUMENT, "a handle");
  pinfold_set_limit(PINFOLD_ALIGNED, 4 * MIB, NULL);
  check_refused(PINFOLD_ALIGNED, data, 5 * MIB, 64, PINFOLD_LIMIT_REACHED, "the limit is");
  pinfold_set_limit(PINFOLD_ALIGNED, SIZE_MAX, NULL);
  CHECK(all_bytes_are(data, 8, size) && stats_of(PINFOLD_ALIGNED).live_bytes == 2 * size);
  pinfold_free(data);
  check_refused(PINFOLD_ALIGNED, data, size, 64, PINFOLD_INVALID_ARGUMENT, "already free");
  pinfold_buffer_release(handle);
  check_balanced(PINFOLD_ALIGNED);
}

int main(void) {
  a_growing_buffer_seldom_moves(2, 0);
  a_growing_buffer_seldom_moves(1, 100000);
  shrinking_gives_up_the_tail(PINFOLD_ALIGNED);
  shrinking_gives_up_the_tail(PINFOLD_LOCKED);
  kind_and_alignment_can_change();
  a_share_keeps_the_old_bytes();
  growth_in_place_needs_only_the_difference_under_a_limit();
  a_failure_loses_nothing(100);
  a_failure_loses_nothing(MIB);
  CHECK(stats_of(PINFOLD_ALIGNED).invalid_frees == 0);
}
