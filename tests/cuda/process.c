/* Fork, exit, and machines on which CUDA cannot start. */
#include "cases.h"

#define SIZE (3 * MIB)

static void check_unavailable(const char *cause, const char *remedy) {
  void *plain = must_alloc(PINFOLD_ALIGNED, 100, 64), *address;
  EACH_KIND(kind) REFUSED(pinfold_alloc(kind, 64, 64, &error), PINFOLD_CUDA_UNAVAILABLE, cause);
  CHECK(strstr(error.message, remedy));
  REFUSED(pinfold_record_stream(plain, NULL, &error), PINFOLD_CUDA_UNAVAILABLE, cause);
  REFUSED(pinfold_copy_async(plain, (char *)plain + 1, 1, NULL, &error), PINFOLD_CUDA_UNAVAILABLE, cause);
  REFUSED(pinfold_device_address(plain, &address, &error), PINFOLD_CUDA_UNAVAILABLE, cause);
  REFUSED(pinfold_buffer_page_lock(plain, 100, NULL, NULL, &error), PINFOLD_CUDA_UNAVAILABLE, cause);
  REFUSED(pinfold_cuda_choose(0, PINFOLD_CUDA_CURRENT_CONTEXT, &error), PINFOLD_CUDA_UNAVAILABLE, cause);
  REFUSED(pinfold_fill(&address, 0, 1, &error), PINFOLD_NOT_FOUND, "no such buffer");
  OK(pinfold_fill(plain, 0, 100, &error));
  pinfold_free(plain);
}

static void a_stub_driver(void) {
  on_machine("FAKE_CUDA_INIT_ERROR", "34");
  check_unavailable("CUDA_ERROR_STUB_LIBRARY", "LD_LIBRARY_PATH");
}

static void an_old_driver(void) {
  on_machine("FAKE_CUDA_VERSION", "10010");
  check_unavailable("has API 10.1 and 10.2 is needed", "update");
}

static void a_mismatched_driver(void) {
  on_machine("FAKE_CUDA_INIT_ERROR", "803");
  check_unavailable("CUDA_ERROR_SYSTEM_DRIVER_MISMATCH", "reboot");
}

static void an_error_newer_than_we_are(void) {
  on_machine("FAKE_CUDA_INIT_ERROR", "4321");
  check_unavailable("(4321)", "nvidia-smi");
}

static void no_device(void) {
  setenv(is_fake() ? "FAKE_CUDA_DEVICES" : "CUDA_VISIBLE_DEVICES", is_fake() ? "0" : "", 1);
  check_unavailable("CUDA_ERROR_NO_DEVICE", "CUDA_VISIBLE_DEVICES");
}

static void an_allocation_that_fails_gives_no_stray_pointer(void) {
  skip_unless(is_fake(), "the fake driver");
  must_alloc(HOST, 1, 1);
  EACH_KIND(kind) {
    fake_cuda_fail(kind == HOST && !is_tx2() ? "cuMemHostRegister_v2" : "cuMemHostAlloc", 1, CUDA_ERROR_UNKNOWN);
    CHECK(pinfold_alloc(kind, SIZE, 64, &error) == NULL);
    CHECK_ERROR(error, PINFOLD_CUDA_FAILED, "CUDA_ERROR_UNKNOWN");
    CHECK(strstr(error.message, fake_cuda_failed_call()) && strstr(error.message, "pinfold doctor"));
  }
}

/* compute-sanitizer's own exit handlers hang or crash in such a child. */
static void will_fork_after_cuda(void) { skip_unless(!is_under_sanitizer(), "a run without compute-sanitizer"); }

static void fork_after_cuda_was_used(void) {
  will_fork_after_cuda();
  use_primary();
  CUstream stream = make_stream();
  char *device = device_alloc(SIZE), *data = memset(must_alloc(HOST, SIZE, 64), 1, SIZE), *combined = must_alloc(COMBINED, 64, 64);
  pinfold_free(must_alloc(HOST, 64, 64));
  gate stall = close_gate(stream);
  OK(pinfold_record_stream(combined, stream, &error));
  pid_t child = fork();
  if (!child) {
    long calls = is_fake() ? fake_cuda_thread_calls() : 0;
    check_unavailable("forked", "exec");
    pinfold_free(must_alloc(PINFOLD_LOCKED, 64, 64));
    REFUSED(pinfold_fill(data, 0, 1, &error), PINFOLD_MEMORY_LOST, "fork");
    pinfold_free(data), pinfold_free(combined);
    check_balanced(HOST);
    CHECK(!is_fake() || fake_cuda_thread_calls() == calls);
    exit(0);
  }
  /* The device must see what is written after the fork. */
  memset(data, 2, SIZE);
  CHECK(exit_status(child) == 0);
  open_gate(stall, stream);
  OK(pinfold_copy(device, data, SIZE, &error));
  CHECK(device_bytes_are(device, 2, SIZE));
  pinfold_free(must_alloc(HOST, 20 * MIB, 64));
}

static void a_fork_copies_none_of_the_pool(void) {
  will_fork_after_cuda();
  skip_unless(!is_tx2(), "a device that can register memory");
  must_alloc(HOST, 200 * MIB, 64);
  pinfold_free(must_alloc(HOST, 100 * MIB, 64));
  size_t resident = process_bytes("RssAnon:");
  pid_t child = fork();
  if (!child) exit(process_bytes("RssAnon:") + 290 * MIB > resident);
  CHECK(exit_status(child) == 0);
}

static void fork_after_someone_else_used_cuda(void) {
  will_fork_after_cuda();
  use_primary();
  pid_t child = fork();
  if (!child) check_unavailable("forked", "exec"), exit(0);
  CHECK(exit_status(child) == 0);
}

static void fork_before_cuda_was_used(void) {
  REFUSED(pinfold_fill(&error, 0, 1, &error), PINFOLD_NOT_FOUND, "no such buffer");
  pid_t child = fork();
  if (!child) must_alloc(HOST, 64, 64), exit(0);
  CHECK(exit_status(child) == 0);
}

static void *late[2];

static void free_after_the_driver(void) {
  if (is_fake()) fake_cuda_shut_down();
  pinfold_free(late[0]), pinfold_free(late[1]);
  EACH_KIND(kind) pinfold_trim(kind, NULL);
}

static void exit_with_live_buffers_is_silent(void) {
  int output[2];
  CHECK(pipe(output) == 0);
  pid_t child = fork();
  if (!child) {
    dup2(output[1], STDOUT_FILENO), dup2(output[1], STDERR_FILENO);
    /* Registered before the driver starts, so it runs after the driver's own handlers. */
    atexit(free_after_the_driver);
    use_primary();
    late[0] = must_alloc(HOST, SIZE, 64), late[1] = must_alloc(COMBINED, SIZE, 64);
    must_alloc(HOST, SIZE, 64);
    OK(pinfold_copy_async(device_alloc(SIZE), late[0], SIZE, make_stream(), &error));
    /* A fence is at work as we go. */
    pinfold_free(must_alloc(HOST, 5 * MIB, 64));
    usleep(20000);
    must_alloc(HOST, 64, 64);
    exit(0);
  }
  close(output[1]);
  char byte;
  CHECK(exit_status(child) == 0 && read(output[0], &byte, 1) == 0);
}

MAIN(CASE(a_stub_driver), CASE(an_old_driver), CASE(a_mismatched_driver), CASE(an_error_newer_than_we_are), CASE(no_device),
     CASE(an_allocation_that_fails_gives_no_stray_pointer), CASE(fork_after_cuda_was_used), CASE(a_fork_copies_none_of_the_pool),
     CASE(fork_after_someone_else_used_cuda), CASE(fork_before_cuda_was_used), CASE(exit_with_live_buffers_is_silent))
