// PyTorch's caching host allocator behind a C interface, for the C and Haskell benchmarks.
#include <ATen/Context.h>
#include <ATen/core/CachingHostAllocator.h>
#include <c10/cuda/CUDAStream.h>

namespace {
at::HostAllocator *allocator;
c10::DeleterFnPtr deleter;
} // namespace

extern "C" {

void torch_start() {
  at::globalContext().lazyInitDevice(c10::DeviceType::CUDA);
  allocator = at::getHostAllocator(at::kCUDA);
  deleter = allocator->allocate(1).get_deleter();
}

void *torch_alloc(size_t size, void **block) {
  at::DataPtr owner = allocator->allocate(size);
  void *data = owner.get();
  *block = owner.release_context();
  return data;
}

void torch_free(void *block) { deleter(block); }

void torch_record(void *data, void *block, cudaStream_t stream) {
  allocator->record_event(data, block, c10::cuda::getStreamFromExternal(stream, 0));
}

size_t torch_held() { return allocator->get_stats().allocated_bytes.current; }

void torch_trim() { allocator->empty_cache(); }
}
