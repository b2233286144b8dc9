/* Each mistake is named, and leaves the pool usable. */
#include "check.h"
#include <unistd.h>

static void refused(pinfold_kind kind, size_t size, size_t align, pinfold_status status, const char *words) {
  pinfold_error error;
  CHECK(!pinfold_alloc(kind, size, align, NULL));
  CHECK(!pinfold_alloc(kind, size, align, &error));
  CHECK_ERROR(error, status, words);
  CHECK(!pinfold_buffer_new_zeroed(kind, size, align, &error));
  CHECK_ERROR(error, status, words);
}

static void free_is_refused(void *data, const char *words) {
  int ends[2], saved = dup(STDERR_FILENO);
  char text[1024] = "";
  pinfold_stats before = stats_of(PINFOLD_ALIGNED);
  CHECK(pipe(ends) == 0 && dup2(ends[1], STDERR_FILENO) >= 0);
  pinfold_free(data);
  CHECK(dup2(saved, STDERR_FILENO) >= 0 && close(ends[1]) == 0 && close(saved) == 0);
  CHECK(read(ends[0], text, sizeof text - 1) > 0 && close(ends[0]) == 0);
  CHECK(strstr(text, words) && strchr(text, '\n') == text + strlen(text) - 1);
  CHECK(stats_of(PINFOLD_ALIGNED).invalid_frees == before.invalid_frees + 1);
  CHECK(stats_of(PINFOLD_ALIGNED).live_bytes == before.live_bytes);
}

static void bad_frees_free_nothing(size_t size) {
  char *data = must_alloc(PINFOLD_ALIGNED, size, 16);
  for (size_t offset = 1; offset < size; offset *= 2) free_is_refused(data + offset, "interior");
  pinfold_free(data);
  free_is_refused(data, "already free");
  void *first = must_alloc(PINFOLD_ALIGNED, size, 16), *second = must_alloc(PINFOLD_ALIGNED, size, 16);
  CHECK(first != second);
  pinfold_free(first);
  pinfold_free(second);

  pinfold_buffer *buffer = pinfold_buffer_new(PINFOLD_ALIGNED, size, 16, NULL);
  free_is_refused(pinfold_buffer_data(buffer), "handle");
  pinfold_buffer_release(buffer);
  check_balanced(PINFOLD_ALIGNED);
}

static void ranges_are_checked(void) {
  pinfold_error error;
  char *data = must_alloc(PINFOLD_ALIGNED, 256, 64), *other = must_alloc(PINFOLD_LOCKED, 100, 64);
  CHECK(pinfold_fill(data, 7, 256, &error) == PINFOLD_OK);
  pinfold_fill(data, 9, 257, &error);
  CHECK_ERROR(error, PINFOLD_OUT_OF_RANGE, "1 byte past the end of the buffer of 256 bytes");
  pinfold_copy(other + 50, data, 60, &error);
  CHECK_ERROR(error, PINFOLD_OUT_OF_RANGE, "10 bytes past the end");
  CHECK(pinfold_copy(other, data, 100, &error) == PINFOLD_OK && all_bytes_are(other, 7, 100));
  pinfold_free(data);
  pinfold_fill(data, 0, 1, &error);
  CHECK_ERROR(error, PINFOLD_NOT_FOUND, "no such buffer");
  pinfold_free(other);
}

int main(void) {
  refused(PINFOLD_ALIGNED, 8, 0, PINFOLD_INVALID_ALIGNMENT, "alignment 0 is not a power of two");
  refused(PINFOLD_ALIGNED, 8, 48, PINFOLD_INVALID_ALIGNMENT, "alignment 48 is not a power of two");
  refused(PINFOLD_ALIGNED, 8, 2048 * MIB, PINFOLD_INVALID_ALIGNMENT, "1 GiB");
  refused(PINFOLD_ALIGNED, (size_t)-5, 8, PINFOLD_INVALID_SIZE, "size -5 is negative");
  refused(PINFOLD_ALIGNED, SIZE_MAX / 2, 8, PINFOLD_INVALID_SIZE, "too large");
  refused(PINFOLD_LOCKED, MIB * MIB * 32, 8, PINFOLD_OUT_OF_MEMORY, "out of memory");
  refused(99, 8, 8, PINFOLD_UNKNOWN_KIND, "unknown kind 99");
  CHECK(pinfold_get_stats(PINFOLD_ALIGNED, NULL, NULL) == PINFOLD_INVALID_ARGUMENT);
  CHECK(pinfold_trim(99, NULL) == PINFOLD_UNKNOWN_KIND);

  pinfold_free(NULL);
  pinfold_buffer_release(NULL);
  CHECK(stats_of(PINFOLD_ALIGNED).invalid_frees == 0);
  int local;
  free_is_refused(&local, "foreign");
  free_is_refused((void *)-16, "foreign");
  for (size_t size = 48; size < 200 * MIB; size *= 11) bad_frees_free_nothing(size);
  ranges_are_checked();
}
