// The rest of the C interface, each call beside the fastest usual way to do its job.
//
// tcmalloc is loaded privately, so that pinfold's own records do not come from it.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <dlfcn.h>
#include <map>
#include <memory>
#include <mutex>
#include <pinfold.h>
#include <string>
#include <sys/mman.h>
#include <thread>
#include <vector>

namespace {

template <class Function> Function *from_tcmalloc(const char *name) {
  void *library = dlopen("libtcmalloc_minimal.so.4", RTLD_NOW | RTLD_LOCAL);
  if (!library) std::fprintf(stderr, "%s\n", dlerror()), std::exit(1);
  return reinterpret_cast<Function *>(dlsym(library, name));
}

const auto tc_memalign = from_tcmalloc<void *(size_t, size_t)>("tc_memalign");
const auto tc_malloc = from_tcmalloc<void *(size_t)>("tc_malloc");
const auto tc_calloc = from_tcmalloc<void *(size_t, size_t)>("tc_calloc");
const auto tc_free = from_tcmalloc<void(void *)>("tc_free");

template <class T> struct Tcmalloc {
  using value_type = T;
  Tcmalloc() = default;
  template <class U> Tcmalloc(Tcmalloc<U>) {}
  T *allocate(size_t count) { return static_cast<T *>(tc_malloc(count * sizeof(T))); }
  void deallocate(T *data, size_t) { tc_free(data); }
};

template <class T> T *used(T *pointer) {
  if (!pointer) std::abort();
  asm volatile("" : "+r"(pointer) : : "memory");
  return pointer;
}

// Nanoseconds for one step, over at least 10 ms.
template <class Step> double time_of(Step step) {
  using Clock = std::chrono::steady_clock;
  for (size_t count = 4;; count *= 4) {
    auto start = Clock::now();
    for (size_t i = 0; i < count; i++) step(i);
    double spent = std::chrono::duration<double, std::nano>(Clock::now() - start).count();
    if (spent > 1e7) return spent / count;
  }
}

template <class Ours, class Peer>
void race(const char *work, size_t size, const char *peer_name, Ours ours, Peer peer, size_t steps_in_call = 1) {
  double our_time = 1e18, peer_time = 1e18;
  for (int round = 0; round < 3; round++)
    our_time = std::min(our_time, time_of(ours) / steps_in_call), peer_time = std::min(peer_time, time_of(peer) / steps_in_call);
  std::printf("%-22s %9zu %10.1f %10.1f %8.2f  %s\n", work, size, our_time, peer_time, peer_time / our_time, peer_name);
}

void allocation(size_t size) {
  race("zeroed", size, "tcmalloc's calloc",
       [=](size_t) { pinfold_free(used(pinfold_alloc_zeroed(PINFOLD_ALIGNED, size, 16, nullptr))); },
       [=](size_t) { tc_free(used(tc_calloc(size, 1))); });
  race("aligned to 64 KiB", size, "tcmalloc",
       [=](size_t) { pinfold_free(used(pinfold_alloc(PINFOLD_ALIGNED, size, 65536, nullptr))); },
       [=](size_t) { tc_free(used(tc_memalign(65536, size))); });
  race("locked", size, "tcmalloc and mlock",
       [=](size_t) { pinfold_free(used(pinfold_alloc(PINFOLD_LOCKED, size, 64, nullptr))); },
       [=](size_t) {
         void *data = used(tc_memalign(4096, size));
         if (mlock(data, size) || munlock(data, size)) std::abort();
         tc_free(data);
       });
}

void handles(size_t size) {
  auto shared = [=] { return std::shared_ptr<char>(static_cast<char *>(tc_memalign(64, size)), tc_free, Tcmalloc<char>()); };
  race("new handle", size, "shared_ptr on tcmalloc",
       [=](size_t) { pinfold_buffer_release(used(pinfold_buffer_new(PINFOLD_ALIGNED, size, 64, nullptr))); },
       [=](size_t) { used(shared().get()); });
  pinfold_buffer *ours = pinfold_buffer_new(PINFOLD_ALIGNED, size, 64, nullptr);
  auto theirs = shared();
  race("retain", size, "shared_ptr's copy", [=](size_t) { pinfold_buffer_release(used(pinfold_buffer_retain(ours))); },
       [&](size_t) { used(std::shared_ptr<char>(theirs).get()); });
  race("slice", size, "shared_ptr's alias", [=](size_t) { pinfold_buffer_release(used(pinfold_buffer_slice(ours, 8, 8, nullptr))); },
       [&](size_t) { used(std::shared_ptr<char>(theirs, theirs.get() + 8).get()); });
  pinfold_buffer_release(ours);
}

void ranges(size_t size) {
  std::vector<char *> buffers(std::min<size_t>(4096, (256 << 20) / size / 2 * 2));
  std::map<char *, size_t> registry;
  std::mutex mutex;
  for (char *&data : buffers) registry[data = static_cast<char *>(used(pinfold_alloc(PINFOLD_ALIGNED, size, 64, nullptr)))] = size;
  auto anywhere = [&](size_t i) { return buffers[(i * 2654435761u >> 7) % buffers.size()] + i * 40503 % size; };
  pinfold_info info;
  race("lookup", size, "std::map under a mutex", [&](size_t i) { pinfold_lookup(anywhere(i), &info, nullptr), used(info.base); },
       [&](size_t i) {
         std::lock_guard<std::mutex> guard(mutex);
         used(std::prev(registry.upper_bound(anywhere(i)))->first);
       });
  race("checked fill", size, "memset", [&](size_t) { pinfold_fill(buffers[0], 1, size, nullptr); },
       [&](size_t) { used(std::memset(buffers[0], 1, size)); });
  race("checked copy", size, "memcpy", [&](size_t) { pinfold_copy(buffers[1], buffers[0], size, nullptr); },
       [&](size_t) { used(std::memcpy(buffers[1], buffers[0], size)); });
  for (char *data : buffers) pinfold_free(data);
}

// Each thread replaces buffers of random sizes in a live set of its own.
template <class Take, class Give> void replace_on_threads(size_t threads, size_t steps, size_t size, Take take, Give give) {
  std::vector<std::thread> all;
  for (size_t seed = 1; seed <= threads; seed++)
    all.emplace_back([=] {
      void *live[16] = {};
      for (uint64_t step = 0, random = seed; step < steps; step++) {
        random = random * 6364136223846793005u + 1442695040888963407u;
        give(live[random >> 60]);
        live[random >> 60] = used(take(1 + (uint32_t(random >> 24) * uint64_t(size) >> 32)));
      }
      for (void *data : live) give(data);
    });
  for (std::thread &thread : all) thread.join();
}

void threads(size_t size) {
  constexpr size_t steps = 300000;
  for (size_t count : {2, 5, 24}) {
    auto ours = [](size_t size) { return pinfold_alloc(PINFOLD_ALIGNED, size, 128, nullptr); };
    auto peer = [](size_t size) { return tc_memalign(128, size); };
    race(("mixed, " + std::to_string(count) + " threads").c_str(), size, "tcmalloc",
         [=](size_t) { replace_on_threads(count, steps / count, size, ours, pinfold_free); },
         [=](size_t) { replace_on_threads(count, steps / count, size, peer, tc_free); }, steps);
  }
}

// Lifetimes that a cache of recent frees does not suit.
void lifetimes(size_t size) {
  auto ours = [](size_t size) { return pinfold_alloc(PINFOLD_ALIGNED, size, 128, nullptr); };
  auto peer = [](size_t size) { return tc_memalign(128, size); };
  std::vector<void *> all(std::min<size_t>(50000, (200 << 20) / size));
  auto burst = [&](auto take, auto give, bool is_filled) {
    return [&, take, give, is_filled, random = uint64_t(1)](size_t) mutable {
      for (void *&data : all) {
        random = random * 6364136223846793005u + 1442695040888963407u;
        size_t length = 1 + (uint32_t(random >> 24) * uint64_t(size) >> 32);
        data = used(take(length));
        if (is_filled) used(std::memset(data, 1, length));
      }
      for (void *data : all) give(data);
    };
  };
  race("many, then free all", size, "tcmalloc", burst(ours, pinfold_free, false), burst(peer, tc_free, false), all.size());
  race("the same, filled", size, "tcmalloc", burst(ours, pinfold_free, true), burst(peer, tc_free, true), all.size());
  race("a thread for 20", size, "tcmalloc", [=](size_t) { replace_on_threads(1, 20, size, ours, pinfold_free); },
       [=](size_t) { replace_on_threads(1, 20, size, peer, tc_free); });
}

} // namespace

int main() {
  // libstdc++ counts without atomics until a program has had a second thread.
  std::thread([] {}).join();
  std::printf("%-22s %9s %10s %10s %8s  %s\n", "C, ns for one step", "size", "pinfold", "peer", "speed-up", "the peer");
  for (auto part : {allocation, handles, ranges, threads, lifetimes})
    for (size_t size : {200, 70000, 3000000}) part(size);
}
