/* Buffers that are freed with no mark while queued work still uses them, as cudaFreeHost allows. */
#include "cases.h"

#define CAP (256 * MIB)

static long blocking_calls(void) { return is_fake() ? fake_cuda_blocking_calls() : 0; }

/* Queues an upload of a fresh buffer that is full of `byte`, and frees that. */
static void send(pinfold_kind kind, char *device, int byte, size_t size, CUstream stream) {
  void *data = memset(must_alloc(kind, size, 64), byte, size);
  CU(cuMemcpyHtoDAsync((CUdeviceptr)device, data, size, stream));
  pinfold_free(data);
}

/* Sends 48 MiB in batches of a seeded mix of sizes, or of one size, and checks each. */
static void send_batches(unsigned seed, CUstream stream, bool is_mixed) {
  enum { MOST_BATCHES = 2000 };
  size_t ends[MOST_BATCHES + 1] = {0}, count = 0, total = 48 * MIB;
  char *device = device_alloc(total);
  for (; count < MOST_BATCHES; count++) {
    size_t size = is_mixed ? 1 + rand_r(&seed) % (256u << rand_r(&seed) % 14) : 100 * KIB;
    if ((ends[count + 1] = ends[count] + size) > total) break;
    send(is_mixed && rand_r(&seed) % 8 == 0 ? COMBINED : HOST, device + ends[count], count, size, stream);
  }
  CU(cuStreamSynchronize(stream));
  for (size_t i = 0; i < count; i++) CHECK(device_bytes_are(device + ends[i], i % 256, ends[i + 1] - ends[i]));
}

static void *send_on_own_streams(void *seed) {
  use_primary();
  send_batches((size_t)seed, (size_t)seed % 2 ? make_stream() : CU_STREAM_PER_THREAD, (size_t)seed % 3);
  return NULL;
}

static void every_batch_arrives(void) {
  pthread_t threads[5];
  for (size_t i = 0; i < COUNT(threads); i++) CHECK(pthread_create(&threads[i], NULL, send_on_own_streams, (void *)i) == 0);
  for (size_t i = 0; i < COUNT(threads); i++) CHECK(pthread_join(threads[i], NULL) == 0);
  EACH_KIND(kind) check_balanced(kind);
}

static void so_it_does_where_unloading_is_no_fence(void) {
  on_machine("FAKE_CUDA_UNLOADING_WAITS", "0");
  every_batch_arrives();
}

static void *free_it(void *data) { return pinfold_free(data), NULL; }

/* Frees a buffer behind a gate in the current context, and then overwrites all that the pool will give. */
static void check_waits_for_current_context(CUcontext allocating) {
  CUcontext working = current_context();
  CUstream stream = make_stream();
  char *device = device_alloc(3 * MIB);
  for (int way = 0; way < 4; way++) {
    pinfold_buffer *handle = way == 0 ? pinfold_buffer_new(HOST, 3 * MIB, 64, &error) : NULL;
    char *data = memset(handle ? pinfold_buffer_data(handle) : must_alloc(HOST, 3 * MIB, 64), 1 + way, 3 * MIB), *rest = NULL;
    gate stall = close_gate(stream);
    CU(cuMemcpyHtoDAsync((CUdeviceptr)device, data, 3 * MIB, stream));
    if (way == 0) pinfold_buffer_release(handle);
    if (way == 1) pinfold_free(data);
    if (way == 2) on_new_thread(free_it, data);
    if (way == 3) CHECK((rest = pinfold_realloc(HOST, data, 100 * KIB, 64, &error)));
    CU(cuCtxSetCurrent(allocating));
    for (int i = 0; i < 8; i++) pinfold_free(memset(must_alloc(HOST, 2 * MIB, 64), 9, 2 * MIB)), usleep(3000);
    CU(cuCtxSetCurrent(working));
    open_gate(stall, stream);
    CHECK(device_bytes_are(device, 1 + way, 3 * MIB));
    pinfold_free(rest);
    check_balanced(HOST);
  }
}

static void however_it_is_freed(void) { check_waits_for_current_context(start_pinfold()); }

static void in_a_context_that_was_current_for_a_cached_allocation(void) {
  CUcontext primary = start_pinfold(), other;
  OK(pinfold_reserve(HOST, 64 * MIB, &error));
  pinfold_free(must_alloc(HOST, 3 * MIB, 64));
  CU(cuCtxCreate(&other, 0, 0));
  check_waits_for_current_context(primary);
}

static void in_another_devices_primary_context(void) {
  int count;
  CUcontext first = start_pinfold(), second;
  CU(cuDeviceGetCount(&count));
  skip_unless(count > 1, "two devices");
  char *data = memset(must_alloc(HOST, MIB, 64), 1, MIB);
  CU(cuDevicePrimaryCtxRetain(&second, 1));
  CU(cuCtxSetCurrent(second));
  CUstream stream = make_stream();
  char *device = device_alloc(MIB);
  pthread_t opener;
  CHECK(pthread_create(&opener, NULL, open_later, close_gate(stream)) == 0);
  CU(cuMemcpyHtoDAsync((CUdeviceptr)device, data, MIB, stream));
  CU(cuCtxSetCurrent(first));
  pinfold_free(data);
  for (int i = 0; i < 100; i++) pinfold_free(memset(must_alloc(HOST, MIB, 64), 9, MIB));
  CHECK(pthread_join(opener, NULL) == 0);
  CU(cuStreamSynchronize(stream));
  CHECK(device_bytes_are(device, 1, MIB));
}

static void nothing_is_unmapped_under_a_copy(void) {
  start_pinfold();
  CUstream stream = make_stream();
  char *device = device_alloc(40 * MIB);
  for (int way = 0; way < 3; way++) {
    pthread_t opener;
    void *data = memset(must_alloc(HOST, 40 * MIB, 64), 1 + way, 40 * MIB);
    CHECK(pthread_create(&opener, NULL, open_later, close_gate(stream)) == 0);
    CU(cuMemcpyHtoDAsync((CUdeviceptr)device, data, 40 * MIB, stream));
    pinfold_free(data);
    if (way == 0) OK(pinfold_trim(HOST, &error));
    if (way > 0) OK(pinfold_set_limit(HOST, way == 1 ? MIB : 60 * MIB, &error));
    if (way == 2) pinfold_free(memset(must_alloc(HOST, 50 * MIB, 64), 9, 50 * MIB));
    CHECK(stats_of(HOST).held_bytes <= (way == 2 ? 60 * MIB : 0) && pthread_join(opener, NULL) == 0);
    CU(cuStreamSynchronize(stream));
    CHECK(device_bytes_are(device, 1 + way, 40 * MIB));
    OK(pinfold_set_limit(HOST, SIZE_MAX, &error));
  }
}

/* Ends the stall by a launch, which any call of ours that blocked launches would keep out for ever. */
static void rescue(gate stall, CUstream stuck, CUstream other) {
  CUdeviceptr flag;
  CU(cuMemHostGetDevicePointer(&flag, (void *)stall, 0));
  CU(cuMemsetD8Async(flag, 1, 1, other));
  CU(cuStreamSynchronize(other));
  CU(cuStreamSynchronize(stuck));
}

/* compute-sanitizer waits in calls where the driver does not. */
static void start_beside_a_stall(void) {
  skip_unless(!is_under_sanitizer(), "a run without compute-sanitizer");
  start_pinfold();
}

static void check_held_at_the_cap(bool marks) {
  start_beside_a_stall();
  CUstream stuck = make_stream(), other = make_stream();
  OK(pinfold_cuda_set_timeout(300, &error));
  gate stall = close_gate(stuck);
  long before = blocking_calls();
  size_t freed = 0;
  for (void *data; (data = pinfold_alloc(HOST, 8 * MIB, 64, &error)); freed += 8 * MIB) {
    if (marks) OK(pinfold_record_stream(data, stuck, &error));
    pinfold_free(data);
    CHECK(freed < 4 * CAP);
  }
  CHECK_ERROR(error, PINFOLD_TIMED_OUT, "pinfold_cuda_set_marks_everything");
  CHECK(freed >= CAP / 2 && stats_of(HOST).peak_held_bytes <= 2 * CAP && blocking_calls() == before);
  /* The remedy works there and then. */
  mark_everything();
  for (int i = 0; i < 100; i++) pinfold_free(must_alloc(HOST, 8 * MIB, 64));
  rescue(stall, stuck, other);
  check_balanced(HOST);
}

static void a_producer_is_held_at_the_cap(void) { check_held_at_the_cap(false); }
static void so_is_one_that_marks(void) { check_held_at_the_cap(true); }

static void a_held_producer_goes_on_with_the_device(void) {
  start_pinfold();
  CUstream stream = make_stream();
  pthread_t opener;
  CHECK(pthread_create(&opener, NULL, open_later, close_gate(stream)) == 0);
  char *device = device_alloc(16 * MIB);
  for (int i = 0; i < 100; i++) {
    void *data = must_alloc(HOST, 16 * MIB, 64);
    CU(cuMemcpyHtoDAsync((CUdeviceptr)device, data, MIB, stream));
    pinfold_free(data);
  }
  CHECK(stats_of(HOST).peak_held_bytes <= CAP + 64 * MIB && pthread_join(opener, NULL) == 0);
}

/* cudaFreeHost would have returned before the kernel was launched. */
static void what_was_freed_before_an_endless_kernel_holds_nobody(void) {
  start_beside_a_stall();
  CUstream stuck = make_stream(), other = make_stream();
  pinfold_free(must_alloc(HOST, CAP + MIB, 64));
  gate stall = close_gate(stuck);
  for (int i = 0; i < 3; i++) must_alloc(HOST, 30 * MIB, 64);
  rescue(stall, stuck, other);
}

static void nothing_in_the_background_blocks_a_launch(void) {
  start_beside_a_stall();
  CUstream stuck = make_stream(), other = make_stream();
  OK(pinfold_set_idle_return(HOST, 30, &error));
  void *large = must_alloc(HOST, 20 * MIB, 64);
  pinfold_free(must_alloc(HOST, 8 * MIB, 64));
  gate stall = close_gate(stuck);
  long before = blocking_calls();
  pinfold_free(large);
  pinfold_free(must_alloc(HOST, 4 * MIB, 64));
  usleep(300000);
  CHECK(blocking_calls() == before && stats_of(HOST).held_bytes >= 28 * MIB);
  rescue(stall, stuck, other);
}

static void a_pipeline_that_the_device_keeps_up_with_stays_small(void) {
  start_pinfold();
  CUstream stream = make_stream();
  char *device = device_alloc(MIB);
  for (int i = 0; i < 600; i++) {
    send(HOST, device, i, MIB - i * KIB, stream);
    CU(cuStreamSynchronize(stream));
    usleep(1000);
  }
  /* It is 4 to 8 MiB unless the fence's thread is kept from running. */
  CHECK(stats_of(HOST).peak_held_bytes < CAP / 2);
}

static void rising_sizes_do_not_all_stay(void) {
  for (size_t size = 100 * MIB; size < 200 * MIB; size += 8 * MIB) pinfold_free(must_alloc(HOST, size, 64));
  CHECK(stats_of(HOST).peak_held_bytes < 4 * CAP);
}

static void a_second_free_is_refused(void) {
  pid_t child = fork();
  if (!child) {
    CHECK(freopen("/dev/null", "w", stderr));
    void *cached = must_alloc(HOST, 64, 64), *large = must_alloc(HOST, 70 * MIB, 64);
    for (int i = 0; i < 2; i++) pinfold_free(cached), pinfold_free(large);
    CHECK(stats_of(HOST).invalid_frees == 2 && stats_of(HOST).live_bytes == 0);
    OK(pinfold_trim(HOST, &error));
    exit(stats_of(HOST).held_bytes != 0);
  }
  CHECK(exit_status(child) == 0);
}

static void a_context_that_has_faulted_holds_nothing(void) {
  skip_unless(is_fake(), "the fake driver");
  const CUresult faults[] = {CUDA_ERROR_MPS_CLIENT_TERMINATED, CUDA_ERROR_EXTERNAL_DEVICE};
  start_pinfold();
  for (size_t i = 0; i < COUNT(faults); i++) {
    pinfold_free(must_alloc(HOST, 64, 64));
    fake_cuda_fail("cuModuleUnload", 1, faults[i]);
    check_balanced(HOST);
    CHECK(fake_cuda_failed_call());
  }
}

static void the_timeout_is_checked(void) { REFUSED(pinfold_cuda_set_timeout(-2, &error), PINFOLD_INVALID_ARGUMENT, "negative"); }

MAIN(CASE(every_batch_arrives), CASE(so_it_does_where_unloading_is_no_fence), CASE(however_it_is_freed),
     CASE(in_a_context_that_was_current_for_a_cached_allocation), CASE(in_another_devices_primary_context),
     CASE(nothing_is_unmapped_under_a_copy), CASE(a_producer_is_held_at_the_cap), CASE(so_is_one_that_marks),
     CASE(a_held_producer_goes_on_with_the_device), CASE(what_was_freed_before_an_endless_kernel_holds_nobody),
     CASE(nothing_in_the_background_blocks_a_launch), CASE(a_pipeline_that_the_device_keeps_up_with_stays_small),
     CASE(rising_sizes_do_not_all_stay), CASE(a_second_free_is_refused), CASE(a_context_that_has_faulted_holds_nothing),
     CASE(the_timeout_is_checked))
