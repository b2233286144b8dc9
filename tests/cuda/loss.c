/* Another library destroys a context. */
#include "cases.h"

#define SIZE (300 * KIB)

static bool is_in_primary;

static void check_uploads(const char *data, int byte) {
  if (is_in_primary) use_primary();
  void *device = device_alloc(SIZE);
  OK(pinfold_copy(device, data, SIZE, &error));
  CHECK(device_bytes_are(device, byte, SIZE));
}

/* With the current context as its choice, pinfold's memory belongs to one that is made here. */
static void use_new_context(pinfold_cuda_context choice) {
  CUcontext context;
  CU(cuInit(0));
  is_in_primary = choice == PINFOLD_CUDA_PRIMARY_CONTEXT;
  if (!is_in_primary) CU(cuCtxCreate(&context, 0, 0));
}

static void destroy_context_of(const void *data, pinfold_cuda_context choice) {
  if (choice == PINFOLD_CUDA_PRIMARY_CONTEXT) destroy_primary();
  else CU(cuCtxDestroy((CUcontext)attribute_of(data, CU_POINTER_ATTRIBUTE_CONTEXT)));
  use_new_context(choice);
}

static void registered_memory_comes_back(pinfold_cuda_context choice) {
  skip_unless(!is_tx2(), "a device that can register memory");
  OK(pinfold_cuda_choose(0, choice, &error));
  use_new_context(choice);
  static char mine[SIZE];
  char *data = memset(must_alloc(HOST, SIZE, 64), 4, SIZE), *plain = must_alloc(PINFOLD_ALIGNED, SIZE, 64);
  pinfold_buffer *locked = pinfold_buffer_page_lock(mine, SIZE, NULL, NULL, &error);
  for (int next_call = 0; next_call < 4; next_call++) {
    pinfold_free(must_alloc(HOST, 64, 64));
    destroy_context_of(data, choice);
    CHECK(all_bytes_are(data, 4, SIZE) && !is_page_locked(data) && !is_page_locked(mine));
    void *address;
    if (next_call == 0) pinfold_free(must_alloc(HOST, 64, 64));
    if (next_call == 1) OK(pinfold_device_address(data, &address, &error));
    if (next_call == 2) OK(pinfold_copy(plain, data, SIZE, &error));
    if (next_call == 3) check_uploads(data, 4);
    CHECK(is_page_locked(data) && is_page_locked(mine));
  }
  /* What is freed before anyone notices must not be unregistered in a dead context. */
  destroy_context_of(data, choice);
  pinfold_free(data), pinfold_buffer_release(locked);
  check_balanced(HOST);
  pinfold_free(must_alloc(HOST, 64, 64));
  CHECK(!is_page_locked(mine));
}

static void registered_memory_comes_back_in_the_primary(void) { registered_memory_comes_back(PINFOLD_CUDA_PRIMARY_CONTEXT); }
static void registered_memory_comes_back_in_another(void) { registered_memory_comes_back(PINFOLD_CUDA_CURRENT_CONTEXT); }

static void the_drivers_memory_is_lost(pinfold_cuda_context choice) {
  OK(pinfold_cuda_choose(0, choice, &error));
  use_new_context(choice);
  for (pinfold_kind kind = is_tx2() ? HOST : COMBINED; kind <= COMBINED; kind++) {
    char *lost = must_alloc(kind, SIZE, 64), *cached = must_alloc(kind, SIZE, 64);
    pinfold_free(cached);
    destroy_context_of(lost, choice);
    pinfold_info info;
    void *address;
    REFUSED(pinfold_lookup(lost, &info, &error), PINFOLD_MEMORY_LOST, "was lost");
    REFUSED(pinfold_fill(lost, 0, 1, &error), PINFOLD_MEMORY_LOST, "was lost");
    REFUSED(pinfold_device_address(lost, &address, &error), PINFOLD_MEMORY_LOST, "was lost");
    REFUSED(pinfold_record_stream(lost, NULL, &error), PINFOLD_MEMORY_LOST, "was lost");
    CHECK(!is_reused(kind, lost, SIZE));
    char *fresh = memset(must_alloc(kind, SIZE, 64), 8, SIZE);
    pinfold_free(lost);
    OK(pinfold_trim(kind, &error));
    check_uploads(fresh, 8);
    /* This time the loss is first seen by a trim, and then by an allocation from the cache. */
    pinfold_free(must_alloc(kind, 5 * MIB, 64));
    destroy_context_of(fresh, choice);
    OK(pinfold_trim(kind, &error));
    pinfold_free(fresh);
    fresh = memset(must_alloc(kind, SIZE, 64), 9, SIZE);
    check_uploads(fresh, 9);
    pinfold_free(fresh);
    check_balanced(kind);
  }
}

static void the_drivers_memory_is_lost_with_the_primary(void) { the_drivers_memory_is_lost(PINFOLD_CUDA_PRIMARY_CONTEXT); }
static void the_drivers_memory_is_lost_with_another(void) { the_drivers_memory_is_lost(PINFOLD_CUDA_CURRENT_CONTEXT); }

static void a_primary_context_that_is_back_already_is_still_noticed(void) {
  OK(pinfold_cuda_choose(0, PINFOLD_CUDA_PRIMARY_CONTEXT, &error));
  EACH_KIND(kind) {
    pinfold_free(must_alloc(kind, SIZE, 64));
    destroy_primary();
    use_primary();
    CHECK(is_page_locked(memset(must_alloc(kind, SIZE, 64), 1, SIZE)));
  }
}

/* As after cudaDeviceReset. */
static void a_destroyed_context_may_still_be_current(void) {
  for (int life = 0; life < 3; life++) {
    use_primary();
    destroy_primary();
    EACH_KIND(kind) CHECK(is_page_locked(must_alloc(kind, SIZE, 64)));
  }
}

MAIN(CASE(a_destroyed_context_may_still_be_current), CASE(registered_memory_comes_back_in_the_primary),
     CASE(registered_memory_comes_back_in_another), CASE(the_drivers_memory_is_lost_with_the_primary),
     CASE(the_drivers_memory_is_lost_with_another), CASE(a_primary_context_that_is_back_already_is_still_noticed))
