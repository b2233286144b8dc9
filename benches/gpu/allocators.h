/* pinfold and its peers behind one interface. */
#include "timing.h"
#include <dlfcn.h>

/* `block` is what `release` wants. `upload` queues a copy after which the block may be released. */
typedef struct {
  const char *name;
  void *(*allocate)(size_t size, void **block);
  void (*release)(void *block);
  void (*upload)(CUdeviceptr to, void *data, void *block, size_t size, CUstream stream);
  size_t (*held)(void);
  void (*trim)(void);
} allocator;

static void *ours_allocate(size_t size, void **block) { return *block = pinfold_alloc(PINFOLD_CUDA_HOST, size, 256, NULL); }
static void ours_trim(void) { pinfold_trim(PINFOLD_CUDA_HOST, NULL); }

/* With pinfold's defaults, and with the driver's own memory, the free sees to the copy. */
static void plain_upload(CUdeviceptr to, void *data, void *block, size_t size, CUstream stream) {
  (void)block;
  CU(cuMemcpyHtoDAsync(to, data, size, stream));
}

static size_t ours_held(void) {
  pinfold_stats stats;
  pinfold_get_stats(PINFOLD_CUDA_HOST, &stats, NULL);
  return stats.held_bytes;
}

static const allocator ours = {"pinfold", ours_allocate, pinfold_free, plain_upload, ours_held, ours_trim};

static void *driver_allocate(size_t size, void **block) { return cuMemHostAlloc(block, size, 0) ? NULL : *block; }
static void driver_release(void *block) { CU(cuMemFreeHost(block)); }
static void nothing(void) {}

static const allocator driver = {"cuMemHostAlloc", driver_allocate, driver_release, plain_upload, NULL, nothing};

/* The driver's pool of host memory, from API 12.2. */
typedef struct { int type, handle_types, location_type, location; char rest[72]; } pool_properties;
__attribute__((weak)) CUresult cuMemPoolCreate(void **pool, const pool_properties *properties);
__attribute__((weak)) CUresult cuMemPoolSetAttribute(void *pool, int attribute, void *value);
__attribute__((weak)) CUresult cuMemAllocFromPoolAsync(void **data, size_t size, void *pool, CUstream stream);
__attribute__((weak)) CUresult cuMemFreeAsync(void *data, CUstream stream);

static void *host_pool;
static void pool_release(void *block) { CU(cuMemFreeAsync(block, CU_STREAM_PER_THREAD)); }

static void *pool_allocate(size_t size, void **block) {
  return cuMemAllocFromPoolAsync(block, size, host_pool, CU_STREAM_PER_THREAD) ? NULL : *block;
}

static const allocator *load_pool(void) {
  static const allocator pool = {.name = "host pool", .allocate = pool_allocate, .release = pool_release};
  enum { PAGE_LOCKED = 1, HOST_NUMA = 3, RELEASE_THRESHOLD = 4 };
  size_t keep_all = SIZE_MAX;
  if (!cuMemPoolCreate || cuMemPoolCreate(&host_pool, &(pool_properties){.type = PAGE_LOCKED, .location_type = HOST_NUMA})) return NULL;
  CU(cuMemPoolSetAttribute(host_pool, RELEASE_THRESHOLD, &keep_all));
  return &pool;
}

static void (*torch_record)(void *data, void *block, CUstream stream);

static void torch_upload(CUdeviceptr to, void *data, void *block, size_t size, CUstream stream) {
  CU(cuMemcpyHtoDAsync(to, data, size, stream));
  torch_record(data, block, stream);
}

/* From torch_peer.cpp, if it was built. */
static const allocator *load_torch(void) {
  static allocator torch = {.name = "PyTorch", .upload = torch_upload};
  void *library = dlopen("libtorch_peer.so", RTLD_NOW);
  if (!library) return NULL;
  ((void (*)(void))dlsym(library, "torch_start"))();
  torch.allocate = dlsym(library, "torch_alloc"), torch.release = dlsym(library, "torch_free");
  torch.held = dlsym(library, "torch_held"), torch.trim = dlsym(library, "torch_trim");
  torch_record = dlsym(library, "torch_record");
  return &torch;
}
