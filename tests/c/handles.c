/* Counts, slices, wrapped memory and shares. */
#include "check.h"
#include <pthread.h>

static void slices_keep_the_whole_alive(void) {
  pinfold_error error;
  pinfold_buffer *part = pinfold_buffer_new(PINFOLD_ALIGNED, 1000000, 64, NULL);
  char *data = pinfold_buffer_data(part);
  CHECK(!pinfold_buffer_slice(part, 999999, 3, &error));
  CHECK_ERROR(error, PINFOLD_OUT_OF_RANGE, "2 bytes past the end");
  CHECK(!pinfold_buffer_slice(part, 2, SIZE_MAX, NULL));
  /* A long chain of slices must not become a deep recursion. */
  for (size_t left = 999999; left > 0; left--) {
    pinfold_buffer *rest = pinfold_buffer_slice(part, 1, left, NULL);
    pinfold_buffer_release(part);
    part = rest;
  }
  CHECK(pinfold_buffer_data(part) == data + 999999 && pinfold_buffer_size(part) == 1);
  pinfold_buffer_finalize(pinfold_buffer_retain(part), NULL);
  CHECK(stats_of(PINFOLD_ALIGNED).live_bytes == 1000000);
  pinfold_buffer_release(part);
  check_balanced(PINFOLD_ALIGNED);
}

struct deletion { int calls; void *data; pthread_t thread; };

static void note_deletion(void *context, void *data) {
  struct deletion *deletion = context;
  *deletion = (struct deletion){deletion->calls + 1, data, pthread_self()};
}

static void wrapped_memory_is_found_and_deleted_once(void) {
  static char memory[5000];
  struct deletion deletion = {0};
  pinfold_info info;
  CHECK(!pinfold_buffer_wrap(NULL, 1, note_deletion, &deletion, NULL));
  pinfold_buffer *whole = pinfold_buffer_wrap(memory, sizeof memory, note_deletion, &deletion, NULL);
  pinfold_buffer *inner = pinfold_buffer_wrap(memory + 100, 10, NULL, NULL, NULL);
  CHECK(pinfold_lookup(memory + 4999, &info, NULL) == PINFOLD_OK);
  CHECK(info.base == memory && info.size == 5000 && info.origin == PINFOLD_ORIGIN_WRAPPED);
  pinfold_buffer *share = pinfold_buffer_share(memory + 200, 10, NULL);
  pinfold_buffer_release(whole);
  pinfold_trim(PINFOLD_ALIGNED, NULL);
  CHECK(deletion.calls == 0);
  pinfold_buffer_release(share);
  pinfold_trim(PINFOLD_ALIGNED, NULL);
  CHECK(deletion.calls == 1 && deletion.data == memory && !pthread_equal(deletion.thread, pthread_self()));
  CHECK(pinfold_lookup(memory + 110, &info, NULL) == PINFOLD_NOT_FOUND);
  CHECK(pinfold_lookup(memory + 109, &info, NULL) == PINFOLD_OK && info.size == 10);
  pinfold_buffer_release(inner);
}

static void a_share_outlives_the_free(size_t size) {
  char *data = memset(must_alloc(PINFOLD_ALIGNED, size, 64), 5, size);
  CHECK(!pinfold_buffer_share(data + 1, size, NULL));
  pinfold_buffer_release(pinfold_buffer_share(data + size, 0, NULL));
  pinfold_buffer *share = pinfold_buffer_share(data + 1, size - 1, NULL);
  pinfold_free(data);
  pinfold_trim(PINFOLD_ALIGNED, NULL);
  pinfold_free(memset(must_alloc(PINFOLD_ALIGNED, size, 64), 6, size));
  CHECK(all_bytes_are(pinfold_buffer_data(share), 5, size - 1));
  CHECK(pinfold_fill(data + 1, 0, size - 1, NULL) == PINFOLD_OK);
  pinfold_buffer_release(share);
  check_balanced(PINFOLD_ALIGNED);
}

int main(void) {
  slices_keep_the_whole_alive();
  wrapped_memory_is_found_and_deleted_once();
  for (size_t size = 64; size < 100 * MIB; size *= 32) a_share_outlives_the_free(size);
  CHECK(stats_of(PINFOLD_ALIGNED).invalid_frees == 0);
}
