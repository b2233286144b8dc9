/* Lookup, fill and copy on memory that others allocated through CUDA. */
#include "cases.h"

static void check_info(const char *address, const char *base, size_t size, pinfold_origin origin) {
  pinfold_info info;
  OK(pinfold_lookup(address, &info, &error));
  CHECK(info.base == base && info.size == size && info.origin == origin);
}

static void finds_anyones_cuda_memory(void) {
  use_primary();
  char *device = device_alloc(257), *ours = must_alloc(HOST, 300, 8);
  void *host;
  CU(cuMemHostAlloc(&host, 1000, 0));
  check_info(device + 256, device, 257, PINFOLD_ORIGIN_CUDA_DEVICE);
  check_info((char *)host + 5, host, 1000, PINFOLD_ORIGIN_FOREIGN_CUDA_HOST);
  check_info(ours + 5, ours, 300, PINFOLD_ORIGIN_POOL);
  pinfold_info info;
  REFUSED(pinfold_lookup(device + 257, &info, &error), PINFOLD_NOT_FOUND, "no such buffer");
  /* The driver still knows the region around it. */
  pinfold_free(ours);
  REFUSED(pinfold_lookup(ours, &info, &error), PINFOLD_NOT_FOUND, "no such buffer");
}

static void a_lookup_does_not_start_the_driver(void) {
  pinfold_info info = {0};
  int count;
  REFUSED(pinfold_lookup(&info, &info, &error), PINFOLD_NOT_FOUND, "no such buffer");
  CHECK(cuDeviceGetCount(&count) == CUDA_ERROR_NOT_INITIALIZED);
}

static void a_fill_past_the_end_or_in_a_freed_buffer_is_refused(void) {
  use_primary();
  char *device = device_alloc(256), base[32];
  OK(pinfold_fill(device, 1, 256, &error));
  REFUSED(pinfold_fill(device, 2, 257, &error), PINFOLD_OUT_OF_RANGE, "1 byte past the end of the buffer of 256 bytes");
  sprintf(base, "%p", (void *)device);
  CHECK(strstr(error.message, base) && device_bytes_are(device, 1, 256));
  REFUSED(pinfold_fill(device + 1, 2, SIZE_MAX, &error), PINFOLD_OUT_OF_RANGE, "past the end");
  REFUSED(pinfold_copy(must_alloc(HOST, 300, 8), device, 300, &error), PINFOLD_OUT_OF_RANGE, "44 bytes past");
  REFUSED(pinfold_copy(device, device + 1, 2, &error), PINFOLD_INVALID_ARGUMENT, "overlap");
  OK(pinfold_copy(device, device, 0, &error));
  CU(cuMemFree((CUdeviceptr)device));
  REFUSED(pinfold_fill(device, 2, 1, &error), PINFOLD_NOT_FOUND, "no such buffer");
}

#define SIZE 5000

/* The thread has no current context. */
static void *copy_between_all(void *buffers) {
  char **all = buffers, *result = must_alloc(PINFOLD_ALIGNED, SIZE, 8);
  int byte = 0;
  for (char **from = all; *from; from++) for (char **to = all; *to; to++) {
    if (to == from) continue;
    OK(pinfold_fill(*to, 0, SIZE, &error));
    OK(pinfold_fill(*from, ++byte, SIZE, &error));
    OK(pinfold_copy(*to + 10, *from + 1, SIZE - 10, &error));
    OK(pinfold_copy(result, *to, SIZE, &error));
    CHECK(all_bytes_are(result, 0, 10) && all_bytes_are(result + 10, byte, SIZE - 10));
  }
  CHECK(current_context() == NULL);
  return NULL;
}

static void fills_and_copies_reach_every_sort_of_memory(void) {
  static char plain[SIZE];
  CUcontext other;
  void *host;
  use_primary();
  CU(cuMemHostAlloc(&host, SIZE, CU_MEMHOSTALLOC_PORTABLE));
  char *device = device_alloc(SIZE), *wrapped_device = device_alloc(SIZE);
  CHECK(pinfold_buffer_wrap(wrapped_device, SIZE, NULL, NULL, &error) && pinfold_buffer_wrap(plain, SIZE, NULL, NULL, &error));
  CU(cuCtxCreate(&other, 0, 0));
  char *all[] = {device, wrapped_device, device_alloc(SIZE), host, plain, must_alloc(HOST, SIZE, 8),
                 must_alloc(COMBINED, SIZE, 8), must_alloc(PINFOLD_ALIGNED, SIZE, 8), NULL};
  on_new_thread(copy_between_all, all);
}

static void a_copy_comes_after_the_default_streams_work(void) {
  use_primary();
  char *device = device_alloc(64 * MIB), *host = must_alloc(HOST, 1, 1);
  for (int byte = 1; byte < 20; byte++) CU(cuMemsetD8Async((CUdeviceptr)device, byte, 64 * MIB, NULL));
  OK(pinfold_copy(host, device + 64 * MIB - 1, 1, &error));
  CHECK(*host == 19);
}

__attribute__((weak)) CUresult cuMemAllocAsync(CUdeviceptr *address, size_t size, CUstream stream);

/* It belongs to no context. */
static void memory_from_a_pool_works_too(void) {
  skip_unless(cuMemAllocAsync != NULL, "a driver with memory pools");
  use_primary();
  CUdeviceptr address;
  CU(cuMemAllocAsync(&address, SIZE, NULL));
  CU(cuCtxSynchronize());
  char *all[] = {(char *)address, must_alloc(HOST, SIZE, 8), NULL};
  check_info(all[0] + 9, all[0], SIZE, PINFOLD_ORIGIN_CUDA_DEVICE);
  on_new_thread(copy_between_all, all);
}

MAIN(CASE(memory_from_a_pool_works_too), CASE(finds_anyones_cuda_memory), CASE(a_lookup_does_not_start_the_driver),
     CASE(a_fill_past_the_end_or_in_a_freed_buffer_is_refused), CASE(fills_and_copies_reach_every_sort_of_memory),
     CASE(a_copy_comes_after_the_default_streams_work))
