/* Every driver call fails in turn. The error names it, the same request then works, no buffer is
 * reused early, and the counters balance. */
#include "cases.h"

#define SIZE (40 * KIB)
enum { NO_CALL_LEFT = 3 };

static long countdown;
static CUresult code;
static const char *code_name;
static CUcontext context;

/* Only the library's calls fail, so the count stands still during the test's own. */
static void arm(void) { fake_cuda_fail(NULL, countdown, code); }
static void disarm(void) { countdown = fake_cuda_fail(NULL, 0, code); }

static bool has_failed(const char *call) { return fake_cuda_failed_call() && !strcmp(fake_cuda_failed_call(), call); }

static void check_failure(void) {
  CHECK(fake_cuda_failed_call());
  if (strstr(error.message, fake_cuda_failed_call()) && strstr(error.message, code_name)) return;
  printf("%s failed, and the message is: %s\n", fake_cuda_failed_call(), error.message);
  exit(1);
}

#define STEP(call)                                                            \
  do {                                                                        \
    arm(), (void)(call), disarm();                                            \
    if (error.status != PINFOLD_OK) check_failure(), (void)(call);            \
    OK(error.status);                                                         \
    if (has_failed("cuCtxPopCurrent_v2")) CU(cuCtxSetCurrent(context));       \
    CHECK(current_context() == context);                                      \
  } while (0)

static void journey(bool marks_everything) {
  static char mine[SIZE];
  void *address;
  pinfold_info info;
  bool safe;
  STEP(pinfold_cuda_choose(0, PINFOLD_CUDA_CURRENT_CONTEXT, &error));
  STEP(pinfold_cuda_set_marks_everything(marks_everything, &error));
  for (int life = 0; life < 2; life++) {
    context = use_primary();
    CUstream stream = make_stream();
    char *device = device_alloc(SIZE), *data, *kept;
    STEP(kept = pinfold_alloc(HOST, SIZE, 64, &error));
    EACH_KIND(kind) {
      STEP(data = pinfold_alloc(kind, 3 * MIB, 4 * MIB, &error));
      STEP(pinfold_device_address(data, &address, &error));
      STEP(pinfold_lookup(device, &info, &error));
      STEP(pinfold_fill(device, 1, SIZE, &error));
      STEP(pinfold_copy(data, device, SIZE, &error));
      CHECK(all_bytes_are(data, 1, SIZE));
      STEP(pinfold_copy_async(device, memset(data, 2, SIZE), SIZE, stream, &error));
      STEP(pinfold_record_stream(data, stream, &error));
      pinfold_free(data);
      STEP(data = pinfold_alloc(kind, 3 * MIB, 4 * MIB, &error));
      pinfold_free(memset(data, 3, SIZE));
      CU(cuStreamSynchronize(stream));
      CHECK(device_bytes_are(device, 2, SIZE));
      STEP(pinfold_upload(device, memset(mine, 4, SIZE), SIZE, stream, &error));
      STEP(pinfold_download(mine, device, SIZE, stream, &error));
      CHECK(all_bytes_are(mine, 4, SIZE));
      STEP(pinfold_trim(kind, &error));
    }
    if (!is_tx2()) {
      pinfold_buffer *locked;
      STEP(locked = pinfold_buffer_page_lock(mine, SIZE, NULL, NULL, &error));
      STEP(pinfold_atomics_safe(mine, &safe, &error));
      CUstream capturing = make_stream();
      CUgraph graph;
      CU(cuStreamBeginCapture(capturing, CU_STREAM_CAPTURE_MODE_RELAXED));
      STEP(pinfold_record_stream(mine, capturing, &error));
      CU(cuStreamEndCapture(capturing, &graph));
      CU(cuGraphDestroy(graph));
      pinfold_buffer_release(locked);
      /* Only the driver could release that reference. */
      if (has_failed("cuUserObjectRelease")) exit(0);
      EVENTUALLY(pinfold_trim(HOST, NULL) == PINFOLD_OK && !is_page_locked(mine));
    }
    destroy_primary();
    STEP(data = pinfold_alloc(HOST, 64, 64, &error));
    CHECK(is_page_locked(data));
    pinfold_free(data), pinfold_free(kept);
  }
  EACH_KIND(kind) check_balanced(kind);
  /* What remains is a byte for each context that pinfold watches. */
  CHECK(fake_cuda_locked_bytes() < 8 && fake_cuda_stale_registrations() == 0);
}

static void fail_each_call(bool marks_everything, CUresult failure, const char *name) {
  skip_unless(is_fake(), "the fake driver");
  code = failure, code_name = name;
  for (long nth = 1;; nth++) {
    pid_t child = fork();
    if (!child) {
      countdown = nth;
      journey(marks_everything);
      exit(fake_cuda_failed_call() ? 0 : NO_CALL_LEFT);
    }
    int status = exit_status(child);
    if (status && status != NO_CALL_LEFT) printf("when call %ld fails\n", nth);
    CHECK(status == 0 || (status == NO_CALL_LEFT && nth > 100));
    if (status) return;
  }
}

static void with_fences(void) { fail_each_call(false, CUDA_ERROR_UNKNOWN, "CUDA_ERROR_UNKNOWN"); }
static void with_marks_alone(void) { fail_each_call(true, CUDA_ERROR_OUT_OF_MEMORY, "CUDA_ERROR_OUT_OF_MEMORY"); }

MAIN(CASE(with_fences), CASE(with_marks_alone))
