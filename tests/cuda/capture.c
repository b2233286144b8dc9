/* Graph capture: other threads' are never broken, and a graph keeps the buffers that it copies. */
#include "cases.h"

#define SIZE (64 * KIB)

static CUcontext primary;
static CUstream side, capturing;
static char *device;

static CUstream begin_capture(void) {
  CUstream stream;
  primary = use_primary(), side = make_stream(), device = device_alloc(SIZE);
  /* A blocking stream in global mode is the easiest to break. */
  CU(cuStreamCreate(&stream, CU_STREAM_DEFAULT));
  CU(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  CU(cuMemsetD8Async((CUdeviceptr)device, 1, SIZE, stream));
  return capturing = stream;
}

static bool is_intact(void) {
  CUstreamCaptureStatus status;
  CU(cuStreamIsCapturing(capturing, &status));
  return status == 1;
}

static void *use_everything(void *unused) {
  CU(cuCtxSetCurrent(primary));
  EACH_KIND(kind) {
    void *data = must_alloc(kind, 5 * MIB, 64), *address;
    pinfold_info info;
    bool safe;
    OK(pinfold_device_address(data, &address, &error));
    CHECK(is_intact());
    OK(pinfold_atomics_safe(data, &safe, &error));
    CHECK(is_intact());
    OK(pinfold_lookup(device, &info, &error));
    CHECK(is_intact());
    OK(pinfold_fill(device, 3, SIZE, &error));
    CHECK(is_intact());
    OK(pinfold_copy(data, device, SIZE, &error));
    CHECK(is_intact());
    CHECK(all_bytes_are(data, 3, SIZE));
    OK(pinfold_copy_async(device, data, SIZE, side, &error));
    CHECK(is_intact());
    REFUSED(pinfold_record_stream(data, CU_STREAM_LEGACY, &error), PINFOLD_CUDA_FAILED, "legacy stream");
    CHECK(is_intact());
    REFUSED(pinfold_copy_async(device, data, SIZE, NULL, &error), PINFOLD_CUDA_FAILED, "legacy stream");
    CHECK(is_intact());
    pinfold_free(data);
    /* Fences of both sorts, and the loading of more modules. */
    for (int i = 0; i < 3000; i++) {
      pinfold_free(must_alloc(kind, MIB, 64));
      if (i > 2900) usleep(3000);
    }
    CHECK(is_intact());
    char *pageable = calloc(1, SIZE);
    OK(pinfold_upload(device, pageable, SIZE, side, &error));
    OK(pinfold_download(pageable, device, SIZE, side, &error));
    REFUSED(pinfold_upload(device, pageable, SIZE, capturing, &error), PINFOLD_INVALID_ARGUMENT, "capturing");
    REFUSED(pinfold_download(pageable, device, SIZE, capturing, &error), PINFOLD_INVALID_ARGUMENT, "capturing");
    CHECK(is_intact());
    free(pageable);
    EVENTUALLY(pinfold_trim(kind, NULL) == PINFOLD_OK && stats_of(kind).held_bytes == 0);
    CHECK(is_intact());
  }
  static char mine[SIZE];
  pinfold_buffer *locked = pinfold_buffer_page_lock(mine, SIZE, NULL, NULL, &error);
  CHECK(locked || is_tx2());
  pinfold_buffer_release(locked);
  OK(pinfold_trim(HOST, &error));
  CHECK(is_intact());
  return unused;
}

static void nothing_breaks_a_capture(void) {
  CUstream stream = begin_capture();
  on_new_thread(use_everything, NULL);
  use_everything(NULL);
  CUgraph graph;
  CU(cuStreamEndCapture(stream, &graph));
}

static void the_capture_mode_is_restored(void) {
  CUstream stream = begin_capture();
  must_alloc(HOST, SIZE, 64);
  CUdeviceptr address;
  CUgraph graph;
  CHECK(cuMemAlloc(&address, 1) == CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  CHECK(cuStreamEndCapture(stream, &graph) == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
}

static void a_graph_keeps_its_buffers(void) {
  CUstream stream = begin_capture();
  char *data = memset(must_alloc(HOST, SIZE, 64), 6, SIZE);
  if (is_tx2()) {
    REFUSED(pinfold_copy_async(device, data, SIZE, stream, &error), PINFOLD_UNSUPPORTED, "11.3");
    return;
  }
  OK(pinfold_copy_async(device, data, SIZE, stream, &error));
  pinfold_free(data);
  CUgraph graph;
  CUgraphExec executable;
  CU(cuStreamEndCapture(stream, &graph));
  CU(cuGraphInstantiateWithFlags(&executable, graph, 0));
  CU(cuGraphDestroy(graph));
  for (int launch = 0; launch < 2; launch++) {
    OK(pinfold_trim(HOST, &error));
    CHECK(!is_reused(HOST, data, SIZE));
    CU(cuGraphLaunch(executable, side));
    CU(cuStreamSynchronize(side));
    CHECK(device_bytes_are(device, 6, SIZE));
  }
  CU(cuGraphExecDestroy(executable));
  EVENTUALLY(pinfold_trim(HOST, NULL) == PINFOLD_OK && stats_of(HOST).held_bytes == 0);
}

static void what_a_graph_keeps_holds_no_producer(void) {
  skip_unless(!is_tx2(), "driver API 11.3");
  CUstream stream = begin_capture();
  CUgraph graph;
  char *data = must_alloc(HOST, 300 * MIB, 64);
  OK(pinfold_record_stream(data, stream, &error));
  CU(cuStreamEndCapture(stream, &graph));
  pinfold_free(data);
  OK(pinfold_cuda_set_timeout(100, &error));
  gate stall = close_gate(side);
  for (int i = 0; i < 8; i++) pinfold_free(must_alloc(HOST, 4 * MIB, 64));
  open_gate(stall, side);
}

MAIN(CASE(what_a_graph_keeps_holds_no_producer), CASE(nothing_breaks_a_capture), CASE(the_capture_mode_is_restored),
     CASE(a_graph_keeps_its_buffers))
