/* Uploads and downloads of ordinary memory. Stream 0 is each thread's own here, as nvcc's
 * --default-stream per-thread has it. */
#define CUDA_API_PER_THREAD_DEFAULT_STREAM 1
#include "cases.h"

static char *noise(size_t size, unsigned seed) {
  char *data = malloc(size + 8);
  for (uint64_t at = 0, word = seed; at < size; at += 8) memcpy(data + at, &word, 8), word = word * 6364136223846793005u + 1;
  return data;
}

static void round_trip(size_t size, unsigned seed, CUstream stream) {
  char *device = device_alloc(size + 2), *from = noise(size + 1, seed), *expected = noise(size + 1, seed), *to = calloc(size + 2, 1);
  CU(cuMemsetD8Async((CUdeviceptr)device, 7, size + 2, stream ? stream : CU_STREAM_PER_THREAD));
  OK(pinfold_upload(device + 1, from + 1, size, stream, &error));
  memset(from, 0, size + 1);
  OK(pinfold_download(to + 1, device + 1, size, stream, &error));
  CHECK(!memcmp(to + 1, expected + 1, size) && !to[0] && !to[size + 1]);
  CU(cuStreamSynchronize(stream ? stream : CU_STREAM_PER_THREAD));
  CHECK(device_bytes_are(device, 7, 1) && device_bytes_are(device + size + 1, 7, 1));
  free(from), free(expected), free(to);
  CU(cuMemFree((CUdeviceptr)device));
}

static void every_size_arrives(void) {
  use_primary();
  CUstream streams[] = {make_stream(), NULL, CU_STREAM_LEGACY};
  const size_t edges[] = {1, 128 * KIB, 256 * KIB, MIB, 4 * MIB, 32 * MIB};
  unsigned seed = 1;
  for (size_t i = 0; i < 3 * COUNT(edges); i++) round_trip(edges[i / 3] + i % 3 - 1, i, streams[rand_r(&seed) % 3]);
  for (int i = 0; i < 12; i++) round_trip(rand_r(&seed) % (64u << rand_r(&seed) % 20), i, streams[i % 3]);
  round_trip(101 * MIB + 3, 0, streams[0]);
  check_balanced(HOST);
  CHECK(stats_of(HOST).peak_held_bytes <= 128 * MIB);
}

static void also_when_marks_are_declared(void) { mark_everything(), every_size_arrives(); }

static void also_where_pageable_copies_are_asynchronous(void) {
  on_machine("FAKE_CUDA_USES_HOST_PAGE_TABLES", "1");
  every_size_arrives();
}

static void also_under_a_limit(void) {
  use_primary();
  OK(pinfold_set_limit(HOST, 8 * MIB, &error));
  round_trip(50 * MIB + 1, 1, NULL);
}

static void *round_trips(void *seed) {
  use_primary();
  for (size_t size = 1000; size < 30 * MIB; size *= 5) round_trip(size, (size_t)seed, NULL);
  return NULL;
}

static void many_threads_transfer(void) {
  pthread_t threads[4];
  for (size_t i = 0; i < COUNT(threads); i++) CHECK(pthread_create(&threads[i], NULL, round_trips, (void *)i) == 0);
  for (size_t i = 0; i < COUNT(threads); i++) CHECK(pthread_join(threads[i], NULL) == 0);
  check_balanced(HOST);
}

static void they_keep_their_place_on_the_stream(void) {
  start_pinfold();
  CUstream stream = make_stream();
  for (size_t size = 100; size < 100 * MIB; size *= 300)
    for (int is_locked = 0; is_locked < 2; is_locked++) {
      char *device = device_alloc(size), *host = is_locked ? must_alloc(HOST, size, 64) : malloc(size);
      pthread_t opener;
      CHECK(pthread_create(&opener, NULL, open_later, close_gate(stream)) == 0);
      CU(cuMemsetD8Async((CUdeviceptr)device, 1, size, stream));
      OK(pinfold_upload(device, memset(host, 2, size), size, stream, &error));
      memset(host, 0, size);
      CU(cuMemsetD8Async((CUdeviceptr)device, 3, 1, stream));
      OK(pinfold_download(host, device, size, stream, &error));
      CHECK(host[0] == 3 && all_bytes_are(host + 1, 2, size - 1) && pthread_join(opener, NULL) == 0);
    }
}

static void bad_ends_are_refused(void) {
  use_primary();
  char *device = device_alloc(256), *ours = must_alloc(PINFOLD_ALIGNED, 100, 8), plain[300] = {0};
  OK(pinfold_fill(device, 1, 256, &error));
  REFUSED(pinfold_upload(device, plain, 257, NULL, &error), PINFOLD_OUT_OF_RANGE, "1 byte past");
  REFUSED(pinfold_download(plain, device + 1, 256, NULL, &error), PINFOLD_OUT_OF_RANGE, "1 byte past");
  REFUSED(pinfold_download(ours, device, 101, NULL, &error), PINFOLD_OUT_OF_RANGE, "1 byte past");
  REFUSED(pinfold_upload(plain, device, 8, NULL, &error), PINFOLD_NOT_FOUND, "no such buffer");
  REFUSED(pinfold_upload(ours, device, 8, NULL, &error), PINFOLD_INVALID_ARGUMENT, "swapped");
  REFUSED(pinfold_upload(device, device + 8, 8, NULL, &error), PINFOLD_INVALID_ARGUMENT, "is device memory");
  REFUSED(pinfold_upload(device, NULL, 8, NULL, &error), PINFOLD_INVALID_ARGUMENT, "null");
  REFUSED(pinfold_upload(device, plain, -1, NULL, &error), PINFOLD_INVALID_SIZE, "negative");
  OK(pinfold_upload(NULL, NULL, 0, NULL, &error));
  CHECK(device_bytes_are(device, 1, 256) && all_bytes_are(plain, 0, sizeof plain));
}

/* The legacy stream cannot be used while a blocking stream captures. */
static void stream_0_is_the_threads_own(void) {
  skip_unless(!is_tx2(), "driver API 11.3");
  use_primary();
  char *device = device_alloc(MIB), *data = memset(must_alloc(HOST, MIB, 64), 5, MIB);
  CUgraph graph;
  CUgraphExec executable;
  CU(cuStreamBeginCapture(CU_STREAM_PER_THREAD, CU_STREAM_CAPTURE_MODE_GLOBAL));
  OK(pinfold_copy_async(device, data, MIB, 0, &error));
  OK(pinfold_record_stream(data, 0, &error));
  REFUSED(pinfold_upload(device, data, MIB, 0, &error), PINFOLD_INVALID_ARGUMENT, "capturing");
  REFUSED(pinfold_download(data, device, MIB, 0, &error), PINFOLD_INVALID_ARGUMENT, "capturing");
  CU(cuStreamEndCapture(CU_STREAM_PER_THREAD, &graph));
  CU(cuGraphInstantiateWithFlags(&executable, graph, 0));
  CU(cuGraphLaunch(executable, CU_STREAM_PER_THREAD));
  CHECK(device_bytes_are(device, 5, MIB));
}

MAIN(CASE(every_size_arrives), CASE(also_when_marks_are_declared), CASE(also_where_pageable_copies_are_asynchronous),
     CASE(also_under_a_limit), CASE(many_threads_transfer), CASE(they_keep_their_place_on_the_stream),
     CASE(bad_ends_are_refused), CASE(stream_0_is_the_threads_own))
