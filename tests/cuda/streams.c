/* Marked buffers that are freed while streams still work on them. Most cases declare that they mark
 * everything, since a fence would hide a mark that failed. */
#include "cases.h"

#define SIZE (256 * KIB)

static void a_buffer_is_reused_only_after_both_streams(void) {
  mark_everything();
  use_primary();
  EACH_KIND(kind) for (int first = 0; first < 2; first++) {
    CUstream streams[] = {make_stream(), make_stream()};
    char *devices[] = {device_alloc(SIZE), device_alloc(SIZE)}, *data = memset(must_alloc(kind, SIZE, 64), 5, SIZE);
    gate gates[] = {close_gate(streams[0]), close_gate(streams[1])};
    OK(pinfold_copy_async(devices[0], data, SIZE, streams[0], &error));
    CU(cuMemcpyHtoDAsync((CUdeviceptr)devices[1], data, SIZE, streams[1]));
    OK(pinfold_record_stream(data + 100, streams[1], &error));
    pinfold_free(data);
    REFUSED(pinfold_fill(data, 0, 1, &error), PINFOLD_NOT_FOUND, "no such buffer");
    CHECK(!is_reused(kind, data, SIZE));
    open_gate(gates[first], streams[first]);
    CHECK(!is_reused(kind, data, SIZE));
    open_gate(gates[!first], streams[!first]);
    CHECK(is_reused(kind, data, SIZE));
    CHECK(device_bytes_are(devices[0], 5, SIZE) && device_bytes_are(devices[1], 5, SIZE));
    check_balanced(kind);
  }
}

static void a_download_marks_its_target(void) {
  mark_everything();
  use_primary();
  CUstream stream = make_stream();
  void *device = device_alloc(SIZE);
  pinfold_buffer *buffer = pinfold_buffer_new(HOST, SIZE, 64, &error);
  char *data = pinfold_buffer_data(buffer);
  gate stall = close_gate(stream);
  OK(pinfold_copy_async(data, device, SIZE, stream, &error));
  pinfold_buffer_release(buffer);
  CHECK(!is_reused(HOST, data, SIZE));
  open_gate(stall, stream);
  check_balanced(HOST);
}

static void a_stuck_stream_stalls_nothing_else(void) {
  mark_everything();
  use_primary();
  CUstream stuck = make_stream(), flowing = make_stream();
  void *device = device_alloc(SIZE), *held = must_alloc(HOST, SIZE, 64);
  gate stall = close_gate(stuck);
  OK(pinfold_copy_async(device, held, SIZE, stuck, &error));
  pinfold_free(held);
  for (int i = 0; i < 200; i++) {
    void *data = must_alloc(HOST, SIZE, 64);
    CHECK(data != held);
    OK(pinfold_copy_async(device, data, SIZE, flowing, &error));
    pinfold_free(data);
    CU(cuStreamSynchronize(flowing));
  }
  CHECK(stats_of(HOST).peak_held_bytes < 40 * SIZE);
  pinfold_free(must_alloc(HOST, 40 * MIB, 64));
  REFUSED(pinfold_trim(HOST, &error), PINFOLD_TIMED_OUT, "marked stream");
  CHECK(!is_fake() || fake_cuda_blocking_calls() == 0);
  open_gate(stall, stuck);
  check_balanced(HOST);
}

static void *marked[2];
static pinfold_buffer *marked_handle;
static long calls_in_release = -1;

static void release_all(void *unused) {
  (void)unused;
  long before = is_fake() ? fake_cuda_thread_calls() : 0;
  pinfold_free(marked[0]), pinfold_free(marked[1]);
  pinfold_buffer_finalize(marked_handle, NULL);
  calls_in_release = (is_fake() ? fake_cuda_thread_calls() : 0) - before;
}

static void a_callback_can_release_beside_a_stuck_stream(void) {
  use_primary();
  CUstream stuck = make_stream(), stream = make_stream();
  marked[0] = must_alloc(HOST, 100 * MIB, 64), marked[1] = must_alloc(COMBINED, 64, 64);
  marked_handle = pinfold_buffer_new(HOST, 64, 64, &error);
  gate stall = close_gate(stuck);
  OK(pinfold_record_stream(marked[0], stuck, &error));
  OK(pinfold_record_stream(pinfold_buffer_data(marked_handle), stuck, &error));
  CU(cuLaunchHostFunc(stream, release_all, NULL));
  CU(cuStreamSynchronize(stream));
  CHECK(calls_in_release == 0);
  open_gate(stall, stuck);
  EACH_KIND(kind) check_balanced(kind);
}

static void allocate_in_callback(void *kept) {
  pinfold_info info;
  OK(pinfold_lookup(kept, &info, &error));
  pinfold_free(must_alloc(COMBINED, 64, 64));
  REFUSED(pinfold_alloc(COMBINED, 50 * MIB, 64, &error), PINFOLD_CUDA_FAILED, "callback");
}

static void a_callback_is_not_taken_for_a_lost_context(void) {
  use_primary();
  CUstream stream = make_stream();
  void *kept = must_alloc(COMBINED, 64, 64);
  CU(cuLaunchHostFunc(stream, allocate_in_callback, kept));
  CU(cuStreamSynchronize(stream));
  OK(pinfold_fill(kept, 1, 64, &error));
}

static void a_limit_waits_for_buffers_in_flight(void) {
  mark_everything();
  use_primary();
  CUstream stream = make_stream();
  OK(pinfold_set_limit(HOST, 8 * MIB, &error));
  void *device = device_alloc(6 * MIB), *data = memset(must_alloc(HOST, 6 * MIB, 64), 1, 6 * MIB);
  gate stall = close_gate(stream);
  OK(pinfold_copy_async(device, data, 6 * MIB, stream, &error));
  pinfold_free(data);
  REFUSED(pinfold_alloc(HOST, 6 * MIB, 64, &error), PINFOLD_LIMIT_REACHED, "limit");
  pthread_t opener;
  CHECK(pthread_create(&opener, NULL, open_later, stall) == 0);
  memset(must_alloc(HOST, 6 * MIB, 64), 2, 6 * MIB);
  CHECK(pthread_join(opener, NULL) == 0 && device_bytes_are(device, 1, 6 * MIB));
}

static void *mark_without_a_context(void *data) {
  OK(pinfold_record_stream(data, NULL, &error));
  CHECK(current_context() == NULL);
  return NULL;
}

static void the_default_stream_is_the_primary_contexts(void) {
  mark_everything();
  use_primary();
  char *data = must_alloc(HOST, SIZE, 64);
  gate stall = close_gate(NULL);
  on_new_thread(mark_without_a_context, data);
  pinfold_free(data);
  CHECK(!is_reused(HOST, data, SIZE));
  open_gate(stall, NULL);
  check_balanced(HOST);
}

static void marks_outlive_their_stream_and_end_with_their_context(void) {
  mark_everything();
  for (int round = 0; round < 3; round++) {
    CUcontext context;
    CU(cuInit(0));
    if (round == 1) CU(cuCtxCreate(&context, 0, 0));
    else use_primary();
    CUstream stream = make_stream();
    char *data = must_alloc(HOST, SIZE, 64);
    gate stall = close_gate(stream);
    OK(pinfold_copy_async(device_alloc(SIZE), data, SIZE, stream, &error));
    pinfold_free(data);
    /* compute-sanitizer waits for a stream that is destroyed. */
    if (!is_under_sanitizer()) CU(cuStreamDestroy(stream));
    CHECK(!is_reused(HOST, data, SIZE));
    *stall = 1;
    CU(cuCtxSynchronize());
    if (round == 1) CU(cuCtxDestroy(context));
    else destroy_primary();
    check_balanced(HOST);
  }
}

static atomic_int deletions;
static void count_deletion(void *context, void *data) { (void)context, (void)data, deletions++; }

static void wrapped_memory_is_kept_and_foreign_memory_refused(void) {
  use_primary();
  CUstream stream = make_stream();
  char *device = device_alloc(SIZE), *other = device_alloc(SIZE);
  REFUSED(pinfold_record_stream(device, stream, &error), PINFOLD_INVALID_ARGUMENT, "not pinfold's");
  REFUSED(pinfold_record_stream(&stream, stream, &error), PINFOLD_NOT_FOUND, "no such buffer");
  REFUSED(pinfold_copy_async(device, other + 1, SIZE, stream, &error), PINFOLD_OUT_OF_RANGE, "1 byte past");
  REFUSED(pinfold_copy_async(device, device + 1, 2, stream, &error), PINFOLD_INVALID_ARGUMENT, "overlap");
  pinfold_buffer *whole = pinfold_buffer_wrap(device, SIZE, count_deletion, NULL, &error);
  pinfold_buffer *part = pinfold_buffer_wrap(device, 100, count_deletion, NULL, &error);
  gate stall = close_gate(stream);
  OK(pinfold_copy_async(other, device, 100, stream, &error));
  pinfold_buffer_release(whole), pinfold_buffer_release(part);
  OK(pinfold_trim(HOST, &error));
  CHECK(deletions == 0);
  open_gate(stall, stream);
  /* With no further call: the housekeeper finds the mark. */
  EVENTUALLY(deletions == 2);
}

static void batches_of_varying_size_hold_only_what_is_in_flight(void) {
  mark_everything();
  use_primary();
  CUstream stream = make_stream();
  void *device = device_alloc(MIB);
  unsigned seed = 1;
  for (int i = 0; i < 400; i++) {
    size_t size = 64 * KIB + rand_r(&seed) % (900 * KIB);
    void *data = must_alloc(HOST, size, 64);
    OK(pinfold_copy_async(device, data, size, stream, &error));
    /* Half are freed in flight, and half after their marks are gone. */
    if (i % 2) pinfold_free(data);
    CU(cuStreamSynchronize(stream));
    if (i % 2 == 0) stats_of(HOST), pinfold_free(data);
  }
  CHECK(stats_of(HOST).peak_held_bytes <= 4 * MIB);
  check_balanced(HOST);
}

enum { BATCHES = 300, SLOT = 96 * 1024 };

static void *upload_batches(void *seed_value) {
  unsigned seed = (unsigned)(size_t)seed_value;
  use_primary();
  CUstream streams[] = {make_stream(), CU_STREAM_PER_THREAD};
  char *device = device_alloc(BATCHES * SLOT);
  size_t sizes[BATCHES];
  for (int i = 0; i < BATCHES; i++) {
    size_t size = sizes[i] = 1 + rand_r(&seed) % SLOT;
    pinfold_kind kind = HOST + rand_r(&seed) % 2;
    void *data = memset(must_alloc(kind, size, 64), i, size);
    CHECK(pinfold_copy_async(device + i * SLOT, data, size, streams[rand_r(&seed) % 2], NULL) == PINFOLD_OK);
    pinfold_free(data);
    if (rand_r(&seed) % 64 == 0) pinfold_trim(kind, NULL);
  }
  CU(cuStreamSynchronize(streams[0]));
  for (int i = 0; i < BATCHES; i++) CHECK(device_bytes_are(device + i * SLOT, i, sizes[i]));
  return NULL;
}

static void many_threads_upload_and_drop(void) {
  pthread_t threads[6];
  for (size_t i = 0; i < COUNT(threads); i++) CHECK(pthread_create(&threads[i], NULL, upload_batches, (void *)i) == 0);
  for (size_t i = 0; i < COUNT(threads); i++) CHECK(pthread_join(threads[i], NULL) == 0);
  EACH_KIND(kind) check_balanced(kind);
}

static void many_threads_that_mark_everything(void) { mark_everything(), many_threads_upload_and_drop(); }

MAIN(CASE(many_threads_that_mark_everything),
     CASE(a_buffer_is_reused_only_after_both_streams), CASE(a_download_marks_its_target),
     CASE(a_stuck_stream_stalls_nothing_else), CASE(a_callback_can_release_beside_a_stuck_stream),
     CASE(a_callback_is_not_taken_for_a_lost_context), CASE(a_limit_waits_for_buffers_in_flight),
     CASE(the_default_stream_is_the_primary_contexts), CASE(marks_outlive_their_stream_and_end_with_their_context),
     CASE(wrapped_memory_is_kept_and_foreign_memory_refused), CASE(many_threads_upload_and_drop),
     CASE(batches_of_varying_size_hold_only_what_is_in_flight))
