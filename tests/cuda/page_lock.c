/* Page-locking memory in place. */
#include "cases.h"

#define SIZE (4 * MIB)

static char *map_at(void *address) {
  char *data = mmap(address, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | (address ? MAP_FIXED : 0), -1, 0);
  CHECK(data != MAP_FAILED);
  return data;
}

static pinfold_buffer *page_lock(void *data, size_t size, pinfold_deleter deleter) {
  pinfold_buffer *buffer = pinfold_buffer_page_lock(data, size, deleter, NULL, &error);
  if (is_tx2()) CHECK_ERROR(error, PINFOLD_UNSUPPORTED, "allocate CudaHost memory instead");
  skip_unless(!is_tx2(), "a device that can register memory");
  OK(error.status);
  return buffer;
}

static atomic_int deletions;
static void check_unlocked(void *context, void *data) {
  (void)context;
  CHECK(!is_page_locked(data));
  deletions++;
}

static void a_handle_owns_the_registration(void) {
  use_primary();
  CUstream stream = make_stream();
  char *data = (char *)memset(map_at(NULL), 3, SIZE) + 100, *device = device_alloc(SIZE);
  pinfold_buffer *whole = page_lock(data, 5000, check_unlocked), *part = pinfold_buffer_slice(whole, 10, 10, &error);
  CHECK(pinfold_buffer_data(whole) == data && pinfold_buffer_size(whole) == 5000 && is_page_locked(data));
  REFUSED(pinfold_buffer_page_lock(data + 8, 8, check_unlocked, NULL, &error), PINFOLD_INVALID_ARGUMENT, "ALREADY_REGISTERED");
  pinfold_buffer_release(whole);
  gate stall = close_gate(stream);
  OK(pinfold_copy_async(device, data, 5000, stream, &error));
  pinfold_buffer_release(part);
  OK(pinfold_trim(HOST, &error));
  CHECK(deletions == 0 && is_page_locked(data));
  open_gate(stall, stream);
  OK(pinfold_trim(HOST, &error));
  CHECK(deletions == 1 && device_bytes_are(device, 3, 5000));
}

static void unlocking_waits_for_the_stream(void) {
  use_primary();
  CUstream stream = make_stream();
  char *data = memset(map_at(NULL), 3, SIZE), *device = device_alloc(SIZE);
  pinfold_buffer *buffer = page_lock(data, SIZE, check_unlocked);
  REFUSED(pinfold_buffer_page_unlock(pinfold_buffer_new(HOST, 8, 8, NULL), &error), PINFOLD_INVALID_ARGUMENT, "not one that");
  pthread_t opener;
  CHECK(pthread_create(&opener, NULL, open_later, close_gate(stream)) == 0);
  OK(pinfold_copy_async(device, data, SIZE, stream, &error));
  OK(pinfold_buffer_page_unlock(buffer, &error));
  CHECK(deletions == 1 && munmap(data, SIZE) == 0);
  CHECK(pthread_join(opener, NULL) == 0 && device_bytes_are(device, 3, SIZE));
}

static void a_range_can_be_locked_again_at_once(void) {
  use_primary();
  char *data = map_at(NULL), *device = device_alloc(SIZE);
  for (int round = 1; round <= 40; round++) {
    /* New pages at the same address, which a stale registration would hide. */
    if (round % 2) map_at(data);
    pinfold_buffer *buffer = page_lock(memset(data, round, SIZE), SIZE - round, NULL);
    OK(pinfold_copy_async(device, data, SIZE - round, NULL, &error));
    CU(cuStreamSynchronize(NULL));
    pinfold_buffer_release(buffer);
    CHECK(device_bytes_are(device, round, SIZE - round));
  }
}

static atomic_bool may_finish;
static void hold_up_deleters(void *context, void *data) {
  (void)context, (void)data;
  EVENTUALLY(may_finish);
}

static void addresses_that_were_unmapped_too_soon_can_be_ours(void) {
  use_primary();
  char *device = device_alloc(SIZE), *maps[16];
  pinfold_buffer *buffers[COUNT(maps)];
  for (size_t i = 0; i < COUNT(maps); i++) buffers[i] = page_lock(maps[i] = map_at(NULL), SIZE, NULL);
  pinfold_buffer_release(pinfold_buffer_wrap(&may_finish, 1, hold_up_deleters, NULL, &error));
  for (size_t i = 0; i < COUNT(maps); i++) pinfold_buffer_release(buffers[i]), munmap(maps[i], SIZE);
  char *ours[COUNT(maps)];
  for (size_t i = 0; i < COUNT(maps); i++) ours[i] = memset(must_alloc(HOST, SIZE, 64), 7, SIZE);
  may_finish = true;
  OK(pinfold_trim(HOST, &error));
  for (size_t i = 0; i < COUNT(maps); i++) {
    OK(pinfold_copy(device, ours[i], SIZE, &error));
    CHECK(is_page_locked(ours[i]) && device_bytes_are(device, 7, SIZE));
  }
}

static void delete_in_three_seconds(void *context, void *data) {
  sleep(3);
  check_unlocked(context, data);
}

static void unlocking_waits_for_a_slow_deleter(void) {
  OK(pinfold_buffer_page_unlock(page_lock(map_at(NULL), SIZE, delete_in_three_seconds), &error));
  CHECK(deletions == 1);
}

static void a_block_of_ours_stays_while_it_is_locked(void) {
  char *data = must_alloc(PINFOLD_ALIGNED, 1000, 64);
  pinfold_buffer *buffer = page_lock(data, 1000, NULL);
  void *address;
  OK(pinfold_device_address(data, &address, &error));
  REFUSED(pinfold_buffer_page_lock(data, 1001, NULL, NULL, &error), PINFOLD_OUT_OF_RANGE, "1 byte past");
  pinfold_free(data);
  CHECK(!is_reused(PINFOLD_ALIGNED, data, 1000));
  pinfold_buffer_release(buffer);
  check_balanced(PINFOLD_ALIGNED);
  CHECK(!is_page_locked(data));
}

static void unmarked_work_comes_before_the_deleter(void) {
  use_primary();
  CUstream stream = make_stream();
  char *data = memset(map_at(NULL), 3, SIZE), *device = device_alloc(SIZE);
  start_pinfold();
  pinfold_buffer *buffer = page_lock(data, SIZE, check_unlocked);
  gate stall = close_gate(stream);
  CU(cuMemcpyHtoDAsync((CUdeviceptr)device, data, SIZE, stream));
  long blocking_calls = is_fake() ? fake_cuda_blocking_calls() : 0;
  pinfold_buffer_release(buffer);
  OK(pinfold_cuda_set_timeout(200, &error));
  REFUSED(pinfold_trim(HOST, &error), PINFOLD_TIMED_OUT, "pinfold_cuda_set_timeout");
  CHECK(deletions == 0 && (!is_fake() || fake_cuda_blocking_calls() == blocking_calls));
  OK(pinfold_cuda_set_timeout(PINFOLD_NEVER, &error));
  open_gate(stall, stream);
  OK(pinfold_trim(HOST, &error));
  CHECK(deletions == 1 && device_bytes_are(device, 3, SIZE));
}

static void few_released_ranges_stay_locked(void) {
  for (int made = 1; made <= 60; made++) {
    pinfold_buffer_release(page_lock(map_at(NULL), SIZE, check_unlocked));
    usleep(1000);
  }
  EVENTUALLY(deletions >= 30);
}

static void a_read_only_file_can_be_locked(void) {
  use_primary();
  FILE *file = tmpfile();
  char *device = device_alloc(SIZE), *data = memset(map_at(NULL), 8, SIZE);
  CHECK(fwrite(data, SIZE, 1, file) == 1 && fflush(file) == 0);
  for (int access = PROT_READ; access <= (PROT_READ | PROT_WRITE); access += PROT_WRITE) {
    data = mmap(NULL, SIZE, access, MAP_SHARED, fileno(file), 0);
    pinfold_buffer *buffer = page_lock(data, SIZE, NULL);
    OK(pinfold_fill(device, 0, SIZE, &error));
    OK(pinfold_copy_async(device, data, SIZE, CU_STREAM_PER_THREAD, &error));
    CHECK(is_page_locked(data) && device_bytes_are(device, 8, SIZE));
    if (access == PROT_READ) REFUSED(pinfold_copy_async(data, device, SIZE, NULL, &error), PINFOLD_INVALID_ARGUMENT, "to read");
    else OK(pinfold_download(memset(data, 0, SIZE), device, SIZE, NULL, &error));
    CHECK(all_bytes_are(data, 8, SIZE));
    OK(pinfold_buffer_page_unlock(buffer, &error));
  }
}

static void bad_ranges_are_refused(void) {
  char *data = map_at(NULL);
  REFUSED(pinfold_buffer_page_lock(NULL, 1, check_unlocked, NULL, &error), PINFOLD_INVALID_ARGUMENT, "null");
  REFUSED(pinfold_buffer_page_lock(data, 0, check_unlocked, NULL, &error), PINFOLD_INVALID_ARGUMENT, "empty");
  REFUSED(pinfold_buffer_page_lock(data, -1, check_unlocked, NULL, &error), PINFOLD_INVALID_SIZE, "negative");
  page_lock(data, 1, NULL);
  REFUSED(pinfold_buffer_page_lock((void *)4096, 1, check_unlocked, NULL, &error), PINFOLD_INVALID_ARGUMENT, "must be mapped");
  REFUSED(pinfold_buffer_page_lock(must_alloc(HOST, 8, 8), 8, check_unlocked, NULL, &error), PINFOLD_INVALID_ARGUMENT, "already");
  OK(pinfold_trim(HOST, &error));
  CHECK(deletions == 0);
}

MAIN(CASE(a_handle_owns_the_registration), CASE(unlocking_waits_for_the_stream), CASE(a_range_can_be_locked_again_at_once),
     CASE(addresses_that_were_unmapped_too_soon_can_be_ours), CASE(a_block_of_ours_stays_while_it_is_locked),
     CASE(unlocking_waits_for_a_slow_deleter), CASE(bad_ranges_are_refused), CASE(unmarked_work_comes_before_the_deleter),
     CASE(few_released_ranges_stay_locked), CASE(a_read_only_file_can_be_locked))
