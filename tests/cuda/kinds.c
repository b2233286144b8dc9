/* The two CUDA kinds: what they promise, what they hold, and which context they use. */
#include "cases.h"
#include <sys/syscall.h>

static void data_goes_to_the_device_and_back(void) {
  use_primary();
  CUstream stream = make_stream();
  void *device = device_alloc(70 * MIB);
  const size_t sizes[] = {1, 257, 64 * KIB, 3 * MIB + 5, 70 * MIB}, aligns[] = {1, 4096, 8 * MIB};
  int byte = 0;
  EACH_KIND(kind) for (size_t s = 0; s < COUNT(sizes); s++) for (size_t a = 0; a < COUNT(aligns); a++) {
    size_t size = sizes[s];
    char *up = must_alloc(kind, size, aligns[a]), *down = must_alloc(HOST, size, aligns[a]);
    CHECK(is_page_locked(up) && is_page_locked(up + size - 1));
    memset(up, ++byte, size);
    CU(cuMemcpyHtoDAsync((CUdeviceptr)device, up, size, stream));
    CU(cuMemcpyDtoHAsync(down, (CUdeviceptr)device, size, stream));
    CU(cuStreamSynchronize(stream));
    CHECK(all_bytes_are(down, byte, size));
    pinfold_free(up), pinfold_free(down);
  }
  EACH_KIND(kind) check_balanced(kind);
  CHECK(!is_fake() || fake_cuda_stale_registrations() == 0);
}

static void zeroed_memory_is_zero(void) {
  EACH_KIND(kind) for (int round = 0; round < 2; round++) {
    void *data = pinfold_alloc_zeroed(kind, 100 * KIB, 64, &error);
    CHECK(data && all_bytes_are(data, 0, 100 * KIB));
    pinfold_free(memset(data, 7, 100 * KIB));
  }
}

static void only_write_combined_memory_is_so(void) {
  use_primary();
  EACH_KIND(kind) {
    unsigned flags = 0;
    cuMemHostGetFlags(&flags, must_alloc(kind, 100, 8));
    CHECK(!!(flags & CU_MEMHOSTALLOC_WRITECOMBINED) == (kind == COMBINED));
  }
}

static void devices_reach_it_at_its_device_address(void) {
  char *before_any_context = must_alloc(HOST, 1000, 8);
  CUcontext other;
  CU(cuCtxCreate(&other, 0, 0));
  char *buffers[] = {before_any_context, must_alloc(COMBINED, 1000, 8)};
  for (size_t i = 0; i < COUNT(buffers); i++) {
    void *address;
    memset(buffers[i], 0, 1000);
    OK(pinfold_device_address(buffers[i] + 500, &address, &error));
    CU(cuMemsetD8Async((CUdeviceptr)address, 9, 500, NULL));
    CU(cuCtxSynchronize());
    CHECK(all_bytes_are(buffers[i], 0, 500) && all_bytes_are(buffers[i] + 500, 9, 500));
  }
  void *device = device_alloc(16), *address;
  OK(pinfold_device_address(device, &address, &error));
  CHECK(address == device);
  REFUSED(pinfold_device_address(must_alloc(PINFOLD_ALIGNED, 8, 8), &address, &error), PINFOLD_INVALID_ARGUMENT, "not mapped");
  REFUSED(pinfold_device_address(before_any_context, NULL, &error), PINFOLD_INVALID_ARGUMENT, "NULL");
  pinfold_free(before_any_context);
  REFUSED(pinfold_device_address(before_any_context, &address, &error), PINFOLD_NOT_FOUND, "no such buffer");
}

static bool atomics_safe(const void *address) {
  bool safe;
  OK(pinfold_atomics_safe(address, &safe, &error));
  return safe;
}

static void says_where_atomics_are_safe(void) {
  use_primary();
  void *cached, *combined;
  CU(cuMemHostAlloc(&cached, 100, 0));
  CU(cuMemHostAlloc(&combined, 100, CU_MEMHOSTALLOC_WRITECOMBINED));
  CHECK(atomics_safe(must_alloc(PINFOLD_ALIGNED, 8, 8)));
  CHECK(atomics_safe(must_alloc(HOST, 8, 8)) == !is_tx2() && atomics_safe(cached) == !is_tx2());
  CHECK(!atomics_safe(must_alloc(COMBINED, 8, 8)) && !atomics_safe(combined) && !atomics_safe(device_alloc(8)));
  CHECK(pinfold_buffer_wrap(combined, 100, NULL, NULL, &error) && !atomics_safe(combined));
}

/* On a TX2, a count in the data pages would hang the board. */
static void bookkeeping_never_touches_the_pages(void) {
  skip_unless(is_fake(), "the fake driver, whose pages can be protected");
  use_primary();
  EACH_KIND(kind) {
    void *first = must_alloc(kind, 64, 64);
    void *region = (void *)attribute_of(first, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR);
    CHECK(mprotect(region, attribute_of(first, CU_POINTER_ATTRIBUTE_RANGE_SIZE), PROT_NONE) == 0);
    for (size_t size = 1; size < 4 * KIB; size += 97) {
      pinfold_buffer *whole = pinfold_buffer_new(kind, size, 64, &error);
      pinfold_buffer *part = pinfold_buffer_slice(pinfold_buffer_retain(whole), 0, 1, &error);
      OK(pinfold_record_stream(pinfold_buffer_data(part), NULL, &error));
      pinfold_buffer_release(whole), pinfold_buffer_release(whole), pinfold_buffer_release(part);
    }
    pinfold_free(first);
    check_balanced(kind);
  }
}

static void holds_about_what_was_asked_and_gives_it_back(void) {
  pinfold_free(must_alloc(HOST, 1, 1));
  check_balanced(HOST);
  size_t size = 129 * MIB + MIB / 2, locked = is_fake() ? fake_cuda_locked_bytes() : 0;
  void *data = memset(must_alloc(HOST, size, 64), 1, size);
  CHECK(stats_of(HOST).held_bytes <= size + size / 100);
  size_t resident = process_bytes("VmRSS:");
  pinfold_free(data);
  check_balanced(HOST);
  CHECK(!is_page_locked(data) && process_bytes("VmRSS:") + 120 * MIB < resident);
  CHECK(!is_fake() || fake_cuda_locked_bytes() == locked);
}

static void check_prefers_a_node(size_t size) {
  enum { PREFERRED = 1, OF_ADDRESS = 2 };
  int policy;
  skip_unless(!is_tx2() && !syscall(SYS_get_mempolicy, &policy, NULL, 0L, NULL, 0L) && !policy,
              "registration, and NUMA with no policy set");
  CHECK(!syscall(SYS_get_mempolicy, &policy, NULL, 0L, must_alloc(HOST, size, 64), (long)OF_ADDRESS) && policy == PREFERRED);
}

static void a_large_buffer_prefers_the_callers_numa_node(void) { check_prefers_a_node(32 * MIB); }

static void a_limit_is_kept(void) {
  EACH_KIND(kind) {
    OK(pinfold_set_limit(kind, 10 * MIB, &error));
    pinfold_free(must_alloc(kind, 6 * MIB, 64));
    void *data = must_alloc(kind, 9 * MIB, 64);
    REFUSED(pinfold_alloc(kind, 2 * MIB, 64, &error), PINFOLD_LIMIT_REACHED, "limit");
    CHECK(stats_of(kind).peak_held_bytes <= 10 * MIB);
    pinfold_free(data);
    check_balanced(kind);
  }
}

static void an_absurd_size_is_refused(void) {
  EACH_KIND(kind) REFUSED(pinfold_alloc(kind, (size_t)1 << 45, 64, &error), PINFOLD_OUT_OF_MEMORY, "out of memory");
}

static void use_everything(void) {
  void *data = must_alloc(HOST, 5 * MIB, 64), *address;
  OK(pinfold_device_address(data, &address, &error));
  OK(pinfold_record_stream(data, NULL, &error));
  pinfold_free(data);
  EVENTUALLY(pinfold_trim(HOST, NULL) == PINFOLD_OK && stats_of(HOST).held_bytes == 0);
}

static void the_current_context_stays_as_it_was(void) {
  use_everything();
  CHECK(current_context() == NULL);
  CUcontext mine, popped;
  CU(cuCtxCreate(&mine, 0, 0));
  use_everything();
  CU(cuCtxPopCurrent(&popped));
  CHECK(popped == mine && current_context() == NULL);
}

static int device_of(const void *data) { return (int)attribute_of(data, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL); }

static int last_device(void) {
  int count;
  CU(cuInit(0));
  CU(cuDeviceGetCount(&count));
  return count - 1;
}

static void the_device_can_be_chosen(void) {
  int last = last_device();
  REFUSED(pinfold_cuda_choose(last + 1, PINFOLD_CUDA_CURRENT_CONTEXT, &error), PINFOLD_INVALID_ARGUMENT, "no CUDA device");
  REFUSED(pinfold_cuda_choose(-1, PINFOLD_CUDA_CURRENT_CONTEXT, &error), PINFOLD_INVALID_ARGUMENT, "no CUDA device -1");
  REFUSED(pinfold_cuda_choose(0, 7, &error), PINFOLD_INVALID_ARGUMENT, "unknown choice");
  OK(pinfold_cuda_choose(last, PINFOLD_CUDA_CURRENT_CONTEXT, &error));
  CHECK(device_of(must_alloc(HOST, 8, 8)) == last);
  OK(pinfold_cuda_choose(last, PINFOLD_CUDA_CURRENT_CONTEXT, &error));
  if (last) REFUSED(pinfold_cuda_choose(0, PINFOLD_CUDA_CURRENT_CONTEXT, &error), PINFOLD_INVALID_ARGUMENT, "before the first");
}

static void the_default_device_is_the_current_one(void) {
  CUcontext context;
  int last = last_device();
  CU(cuCtxCreate(&context, 0, last));
  CHECK(device_of(must_alloc(HOST, 8, 8)) == last);
}

static void check_lives_in(CUcontext context) {
  long made = is_fake() ? fake_cuda_contexts_made() : 0;
  EACH_KIND(kind) CHECK(attribute_of(must_alloc(kind, 8, 8), CU_POINTER_ATTRIBUTE_CONTEXT) == (size_t)context);
  for (int i = 0; i < 100; i++) pinfold_free(must_alloc(HOST, 5 * MIB, 64));
  CHECK(!is_fake() || fake_cuda_contexts_made() == made);
}

static void it_lives_in_the_primary_context(void) { check_lives_in(use_primary()); }

static void it_lives_in_the_programs_own_context(void) {
  CUcontext context;
  CU(cuInit(0));
  CU(cuCtxCreate(&context, 0, 0));
  check_lives_in(context);
  CHECK(!primary_is_active());
  REFUSED(pinfold_cuda_choose(0, PINFOLD_CUDA_PRIMARY_CONTEXT, &error), PINFOLD_INVALID_ARGUMENT, "before the first");
}

static void the_primary_context_can_be_chosen(void) {
  CUcontext primary = use_primary(), other;
  CU(cuCtxCreate(&other, 0, 0));
  OK(pinfold_cuda_choose(0, PINFOLD_CUDA_PRIMARY_CONTEXT, &error));
  check_lives_in(primary);
}

static void it_prefers_the_devices_numa_node(void) {
  on_machine("FAKE_CUDA_NUMA_NODE", "0");
  check_prefers_a_node(8);
}

static void check_uses_the_drivers_memory(void) {
  unsigned flags;
  use_primary();
  CU(cuMemHostGetFlags(&flags, must_alloc(HOST, 8, 8)));
}

static void registering_does_not_lock_beside_host_page_tables(void) {
  on_machine("FAKE_CUDA_USES_HOST_PAGE_TABLES", "1");
  check_uses_the_drivers_memory();
}

static void kernels_can_take_the_hosts_address(void) {
  on_machine("FAKE_CUDA_USES_HOST_POINTERS", "0");
  check_uses_the_drivers_memory();
}

static void a_refused_registration_gives_the_drivers_memory(void) {
  skip_unless(is_fake() && !is_tx2(), "the fake desktop driver");
  fake_cuda_fail("cuMemHostRegister_v2", 1, CUDA_ERROR_NOT_SUPPORTED);
  void *data = must_alloc(HOST, 8, 8);
  CHECK(fake_cuda_failed_call() && is_page_locked(data));
  pinfold_free(data);
  check_balanced(HOST);
}

MAIN(CASE(a_refused_registration_gives_the_drivers_memory),
     CASE(data_goes_to_the_device_and_back), CASE(zeroed_memory_is_zero), CASE(only_write_combined_memory_is_so),
     CASE(devices_reach_it_at_its_device_address), CASE(says_where_atomics_are_safe),
     CASE(bookkeeping_never_touches_the_pages), CASE(holds_about_what_was_asked_and_gives_it_back), CASE(a_limit_is_kept),
     CASE(a_large_buffer_prefers_the_callers_numa_node),
     CASE(an_absurd_size_is_refused), CASE(the_current_context_stays_as_it_was), CASE(the_device_can_be_chosen),
     CASE(the_default_device_is_the_current_one), CASE(it_lives_in_the_primary_context),
     CASE(it_lives_in_the_programs_own_context), CASE(the_primary_context_can_be_chosen), CASE(it_prefers_the_devices_numa_node),
     CASE(registering_does_not_lock_beside_host_page_tables), CASE(kernels_can_take_the_hosts_address))
