/* pinfold: host memory that stays put, for SIMD, GPUs and NICs. MIT OR Apache-2.0. */

#ifndef PINFOLD_H
#define PINFOLD_H

/* Generated from src/ffi by `make header`. Do not edit. */

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/**
 * Room for a message, its terminating NUL included.
 */
#define PINFOLD_MESSAGE_CAPACITY 476

/**
 * In place of a time.
 */
#define PINFOLD_NEVER -1

/**
 * Why a call failed. Later releases may add values.
 */
typedef enum pinfold_status {
  /**
   * The call succeeded.
   */
  PINFOLD_OK = 0,
  /**
   * The alignment is no power of two, or is above 1 GiB.
   */
  PINFOLD_INVALID_ALIGNMENT = 1,
  /**
   * The size is negative, overflows, or is beyond any address space.
   */
  PINFOLD_INVALID_SIZE = 2,
  /**
   * The number names no kind of memory.
   */
  PINFOLD_UNKNOWN_KIND = 3,
  /**
   * Another argument is wrong; the message says which.
   */
  PINFOLD_INVALID_ARGUMENT = 4,
  /**
   * The limit that the program set for this kind is reached.
   */
  PINFOLD_LIMIT_REACHED = 5,
  /**
   * The OS or the driver has no more memory to give.
   */
  PINFOLD_OUT_OF_MEMORY = 6,
  /**
   * The OS's limit on locked memory is reached.
   */
  PINFOLD_LOCK_LIMIT = 7,
  /**
   * No live buffer holds the address.
   */
  PINFOLD_NOT_FOUND = 8,
  /**
   * The range runs past the end of its buffer.
   */
  PINFOLD_OUT_OF_RANGE = 9,
  /**
   * The process lacks a privilege.
   */
  PINFOLD_PERMISSION_DENIED = 10,
  /**
   * This machine, as it is set up, cannot do what was asked.
   */
  PINFOLD_UNSUPPORTED = 11,
  /**
   * CUDA cannot be used: no driver, a stub or old one, no device, or a forked child.
   */
  PINFOLD_CUDA_UNAVAILABLE = 12,
  /**
   * A CUDA call failed.
   */
  PINFOLD_CUDA_FAILED = 13,
  /**
   * The buffer's pages are gone, with a CUDA context or across a fork, or a child could not lock them.
   */
  PINFOLD_MEMORY_LOST = 14,
  /**
   * A fault in pinfold itself.
   */
  PINFOLD_INTERNAL = 15,
  /**
   * A wait for a deleter or a device gave up. The work goes on in the background.
   */
  PINFOLD_TIMED_OUT = 16,
} pinfold_status;

/**
 * A counted handle on a buffer. The count lives in ordinary memory, never in or beside the data.
 */
typedef struct pinfold_buffer pinfold_buffer;

/**
 * The runs of physical memory behind a range of a buffer, held where they are.
 */
typedef struct pinfold_physical_layout pinfold_physical_layout;

/**
 * What a buffer promises: one of the values below.
 */
typedef uint32_t pinfold_kind;

/**
 * Why a call failed. Every function that takes a pointer to one accepts NULL.
 * A call that succeeds sets `status` to PINFOLD_OK and `message` to "".
 */
typedef struct pinfold_error {
  enum pinfold_status status;
  uint32_t reserved[8];
  /**
   * The cause and, where there is one, the remedy: UTF-8 that ends in NUL.
   */
  char message[PINFOLD_MESSAGE_CAPACITY];
} pinfold_error;

/**
 * Frees wrapped memory.
 */
typedef void (*pinfold_deleter)(void *context, void *data);

/**
 * One kind's counters, exact when no other thread is at work.
 */
typedef struct pinfold_stats {
  /**
   * The requested sizes of the buffers in use.
   */
  size_t live_bytes;
  /**
   * Memory in use or cached, which is what the limit caps.
   */
  size_t held_bytes;
  /**
   * The most that was ever held.
   */
  size_t peak_held_bytes;
  /**
   * The limit, or SIZE_MAX for none.
   */
  size_t limit_bytes;
  /**
   * Frees that were refused, of any kind or none.
   */
  size_t invalid_frees;
  size_t reserved[11];
} pinfold_stats;

/**
 * Which CUDA context page-locked memory belongs to: one of the values below.
 */
typedef uint32_t pinfold_cuda_context;

/**
 * The hugetlb pages of one size.
 */
typedef struct pinfold_hugetlb {
  size_t page_size;
  /**
   * How many are reserved.
   */
  size_t total_pages;
  /**
   * How many of those can still be had.
   */
  size_t free_pages;
} pinfold_hugetlb;

/**
 * What the OS offers this process.
 */
typedef struct pinfold_machine {
  size_t page_size;
  /**
   * 0 if the kernel has none.
   */
  size_t transparent_huge_page_size;
  /**
   * When page faults use them: "always", "madvise" or "never".
   */
  char transparent_huge_page_mode[16];
  /**
   * RLIMIT_MEMLOCK in bytes, or SIZE_MAX for none.
   */
  size_t lock_limit;
  /**
   * Whether a lock beyond the limit fails. With CAP_IPC_LOCK it does not.
   */
  bool lock_limit_applies;
  size_t numa_nodes;
  /**
   * How many of `hugetlb` are filled in, from the smallest pages up.
   */
  size_t hugetlb_count;
  struct pinfold_hugetlb hugetlb[8];
  size_t reserved[32];
} pinfold_machine;

/**
 * The CUDA driver.
 */
typedef struct pinfold_cuda_driver {
  /**
   * The newest driver API that it offers.
   */
  int version_major;
  int version_minor;
  /**
   * The devices that this process can see.
   */
  int device_count;
  size_t reserved[6];
} pinfold_cuda_driver;

/**
 * A GPU.
 */
typedef struct pinfold_cuda_device {
  char name[256];
  size_t memory_bytes;
  int compute_major;
  int compute_minor;
  /**
   * Whether it shares the host's memory, as on a Jetson.
   */
  bool integrated;
  /**
   * Whether existing memory can be page-locked for it.
   */
  bool can_register;
  /**
   * Whether CPU atomics are safe on PINFOLD_CUDA_HOST memory. On write-combined memory they never are.
   */
  bool atomics_safe;
  size_t reserved[29];
} pinfold_cuda_device;

/**
 * Where a buffer came from: one of the values below.
 */
typedef uint32_t pinfold_origin;

/**
 * A live buffer.
 */
typedef struct pinfold_info {
  void *base;
  /**
   * As requested.
   */
  size_t size;
  pinfold_origin origin;
  /**
   * For PINFOLD_ORIGIN_POOL; otherwise PINFOLD_NO_KIND.
   */
  pinfold_kind kind;
  size_t reserved[5];
} pinfold_info;

/**
 * Bytes that are adjacent in physical memory. Runs come in arrays, so this struct never grows.
 */
typedef struct pinfold_physical_run {
  /**
   * The physical address of the first byte. It is never 0.
   */
  uint64_t address;
  size_t size;
} pinfold_physical_run;

/**
 * Ordinary memory, with huge pages where the program fills it.
 */
#define PINFOLD_ALIGNED 0

/**
 * Resident and never swapped. It is not wiped when it is freed.
 */
#define PINFOLD_LOCKED 1

/**
 * Page-locked for every CUDA context and mapped into the device.
 */
#define PINFOLD_CUDA_HOST 2

/**
 * The same but write-combined: slow to read, and unsafe for CPU atomics on Arm.
 */
#define PINFOLD_CUDA_WRITE_COMBINED 3

/**
 * One run of physical memory that keeps its physical address.
 */
#define PINFOLD_CONTIGUOUS 4

/**
 * As for cuMemHostAlloc, the one that is current for the first thread to allocate. If that thread has
 * none on the device, the device's primary context.
 */
#define PINFOLD_CUDA_CURRENT_CONTEXT 0

/**
 * The device's primary context.
 */
#define PINFOLD_CUDA_PRIMARY_CONTEXT 1

/**
 * It was allocated here.
 */
#define PINFOLD_ORIGIN_POOL 0

/**
 * Never given: no lookup finds the small Haskell buffers that may share memory.
 */
#define PINFOLD_ORIGIN_CHUNK 1

/**
 * It is foreign memory that a handle wraps.
 */
#define PINFOLD_ORIGIN_WRAPPED 2

/**
 * It is device memory that someone allocated through CUDA.
 */
#define PINFOLD_ORIGIN_CUDA_DEVICE 3

/**
 * It is host memory that someone else allocated or registered through CUDA.
 */
#define PINFOLD_ORIGIN_FOREIGN_CUDA_HOST 4

/**
 * The `kind` of memory that is not ours.
 */
#define PINFOLD_NO_KIND 4294967295

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/**
 * Allocates `size` uninitialised bytes at a multiple of `align`, a power of two up to 1 GiB.
 * Size 0 gives a valid, distinct buffer. Returns NULL on failure.
 */
void *pinfold_alloc(pinfold_kind kind, size_t size, size_t align, struct pinfold_error *error);

/**
 * Like pinfold_alloc, with every byte zero. Pages fresh from the OS are not written again.
 */
void *pinfold_alloc_zeroed(pinfold_kind kind,
                           size_t size,
                           size_t align,
                           struct pinfold_error *error);

/**
 * Like realloc: gives a buffer of this kind, size and alignment that starts with the bytes of
 * `data`, and frees `data`. It stays in place where there is room. `data` is NULL or came from
 * pinfold_alloc, of any kind, and no device is still writing it. Size 0 gives a valid buffer.
 * Returns NULL on failure, and `data` is then as it was.
 */
void *pinfold_realloc(pinfold_kind kind,
                      void *data,
                      size_t size,
                      size_t align,
                      struct pinfold_error *error);

/**
 * Frees what pinfold_alloc returned, from any thread. It never waits for a device.
 * NULL is ignored. A foreign, interior or already free pointer, or a handle's data, prints one
 * line to standard error, is counted in `invalid_frees`, and frees nothing.
 */
void pinfold_free(void *data);

/**
 * Like pinfold_alloc, behind a handle with a count of one.
 */
struct pinfold_buffer *pinfold_buffer_new(pinfold_kind kind,
                                          size_t size,
                                          size_t align,
                                          struct pinfold_error *error);

/**
 * Like pinfold_buffer_new, with every byte zero.
 */
struct pinfold_buffer *pinfold_buffer_new_zeroed(pinfold_kind kind,
                                                 size_t size,
                                                 size_t align,
                                                 struct pinfold_error *error);

/**
 * A new handle on `size` bytes from `offset`, in O(1). It keeps the whole buffer alive.
 */
struct pinfold_buffer *pinfold_buffer_slice(const struct pinfold_buffer *buffer,
                                            size_t offset,
                                            size_t size,
                                            struct pinfold_error *error);

/**
 * A handle on memory from elsewhere. After the last release, `deleter(context, data)` runs once,
 * on a background thread; pinfold_trim waits for it. `deleter` may be NULL. If this call fails,
 * the memory is still the caller's.
 */
struct pinfold_buffer *pinfold_buffer_wrap(void *data,
                                           size_t size,
                                           pinfold_deleter deleter,
                                           void *context,
                                           struct pinfold_error *error);

/**
 * A handle on `size` bytes inside any live buffer: one from pinfold_alloc, another handle or
 * Haskell. The buffer's owner frees it as usual, and it stays valid until this is released too.
 */
struct pinfold_buffer *pinfold_buffer_share(const void *data,
                                            size_t size,
                                            struct pinfold_error *error);

/**
 * Adds one to the count, and returns `buffer`.
 */
struct pinfold_buffer *pinfold_buffer_retain(struct pinfold_buffer *buffer);

/**
 * Takes one from the count, and frees the buffer at zero. It never waits for a device or runs a
 * deleter. NULL is ignored.
 */
void pinfold_buffer_release(struct pinfold_buffer *buffer);

/**
 * Releases `buffer`. It has the shape that GHC's newForeignPtrEnv wants.
 */
void pinfold_buffer_finalize(struct pinfold_buffer *buffer, void *data);

/**
 * The first byte, or NULL for a NULL handle.
 */
void *pinfold_buffer_data(const struct pinfold_buffer *buffer);

/**
 * The size as requested, or 0 for a NULL handle.
 */
size_t pinfold_buffer_size(const struct pinfold_buffer *buffer);

/**
 * Reads the kind's counters.
 */
enum pinfold_status pinfold_get_stats(pinfold_kind kind,
                                      struct pinfold_stats *stats,
                                      struct pinfold_error *error);

/**
 * Caps the kind's `held_bytes`; SIZE_MAX lifts the cap. Cached memory over the new limit goes
 * back at once. CUDA memory that a device holds up for two seconds, or that is freed later, goes back at
 * the next trim or growth. Buffers in use stay valid.
 */
enum pinfold_status pinfold_set_limit(pinfold_kind kind,
                                      size_t bytes,
                                      struct pinfold_error *error);

/**
 * Lets queued deleters run, then gives all of the kind's cached memory back to the OS and ends any
 * pinfold_reserve. Giving back CUDA memory waits for the work on the devices. If that reaches
 * pinfold_cuda_set_timeout, or a deleter makes no progress for two seconds, it returns PINFOLD_TIMED_OUT.
 */
enum pinfold_status pinfold_trim(pinfold_kind kind,
                                 struct pinfold_error *error);

/**
 * Gets `bytes` of free memory now and faults it in, so that later requests need not. From then on,
 * what the kind holds goes back only by pinfold_trim, at a limit or when memory is short.
 * Reserving 0 bytes ends that.
 */
enum pinfold_status pinfold_reserve(pinfold_kind kind, size_t bytes, struct pinfold_error *error);

/**
 * Has the kind's unused memory go back to the OS within so many milliseconds, or PINFOLD_NEVER.
 * The default is 3000 for PINFOLD_ALIGNED and PINFOLD_LOCKED, and 15000 for PINFOLD_CONTIGUOUS. CUDA
 * memory never goes back for being idle, since that would hold up launches.
 */
enum pinfold_status pinfold_set_idle_return(pinfold_kind kind,
                                            int64_t milliseconds,
                                            struct pinfold_error *error);

/**
 * Allows or forbids transparent huge pages for the memory that any kind but PINFOLD_CONTIGUOUS
 * gets from now on. They are allowed by default.
 */
void pinfold_set_huge_pages(bool is_allowed);

/**
 * Lets PINFOLD_CONTIGUOUS memory be hugetlb pages that io_uring could not hold in place, which is
 * an error by default. Such a page keeps its physical address only until the kernel migrates it.
 */
void pinfold_allow_unanchored_hugetlb(bool is_allowed);

/**
 * Chooses the device and the context that CUDA memory belongs to, before the first is allocated.
 * The default is the context that is current for the first thread to allocate, or else device 0's
 * primary one. Every device and context can use the memory, whatever is chosen.
 */
enum pinfold_status pinfold_cuda_choose(int device,
                                        pinfold_cuda_context context,
                                        struct pinfold_error *error);

/**
 * Declares that the program marks every buffer that it frees while a device may still use it. Then
 * only marks delay reuse: there is no fence and no cap, and a kernel that never ends holds back only
 * its own buffers. Call it before the first CUDA allocation.
 */
enum pinfold_status pinfold_cuda_set_marks_everything(bool marks_everything,
                                                      struct pinfold_error *error);

/**
 * For how many milliseconds an allocation or a trim waits for a device that finishes nothing, before
 * it fails with PINFOLD_TIMED_OUT. The default is 300000, and PINFOLD_NEVER waits for ever.
 */
enum pinfold_status pinfold_cuda_set_timeout(int64_t milliseconds,
                                             struct pinfold_error *error);

/**
 * Copies any host memory to a device, after the work on `stream`, a CUstream or cudaStream_t. When it
 * returns, `from` may be reused, though the copy may still be running. Large copies are staged on
 * several threads. The device's range must lie in one allocation. A capturing stream is refused.
 */
enum pinfold_status pinfold_upload(void *to,
                                   const void *from,
                                   size_t size,
                                   void *stream,
                                   struct pinfold_error *error);

/**
 * Copies from a device to any host memory, as pinfold_upload does. When it returns, the bytes are there.
 */
enum pinfold_status pinfold_download(void *to,
                                     const void *from,
                                     size_t size,
                                     void *stream,
                                     struct pinfold_error *error);

/**
 * Marks the buffer around `address` as in use on `stream`, a CUstream or cudaStream_t, up to the
 * work queued so far. Call it after queueing the work and before the free. The memory is reused
 * only after every stream that it is marked on has passed its mark. On a stream that is capturing,
 * it is kept for as long as the graph. By default CUDA memory needs a mark only for that.
 */
enum pinfold_status pinfold_record_stream(const void *address,
                                          void *stream,
                                          struct pinfold_error *error);

/**
 * Queues a copy on `stream`, if each range is all in one live buffer and they do not overlap. It
 * marks the ends that are pinfold's, so they may be freed as soon as this returns.
 */
enum pinfold_status pinfold_copy_async(void *to,
                                       const void *from,
                                       size_t size,
                                       void *stream,
                                       struct pinfold_error *error);

/**
 * The address at which kernels reach the byte at `address`. It need not be the host's. The buffer
 * is of a CUDA kind, page-locked in place, or anyone's CUDA memory.
 */
enum pinfold_status pinfold_device_address(const void *address,
                                           void **device_address,
                                           struct pinfold_error *error);

/**
 * Whether the CPU may use atomic instructions on the buffer around `address`. It may not on
 * device memory, on write-combined memory, or on CUDA host memory on Tegra before Xavier.
 */
enum pinfold_status pinfold_atomics_safe(const void *address,
                                         bool *safe,
                                         struct pinfold_error *error);

/**
 * Like pinfold_buffer_wrap, and page-locks the memory for CUDA where it is. Memory that devices may
 * not write, such as a mapped file, is page-locked for them to read. After the last release, a later
 * trim, page lock or CUDA allocation unlocks it once the devices are done, and a background thread then
 * runs the deleter. Free the memory in the deleter, or after pinfold_buffer_page_unlock.
 */
struct pinfold_buffer *pinfold_buffer_page_lock(void *data,
                                                size_t size,
                                                pinfold_deleter deleter,
                                                void *context,
                                                struct pinfold_error *error);

/**
 * Releases a handle from pinfold_buffer_page_lock, and waits until the memory is unlocked: for the
 * work on the devices, for other counts and slices to be released, and for its deleter.
 * On failure the handle is still the caller's.
 */
enum pinfold_status pinfold_buffer_page_unlock(struct pinfold_buffer *buffer,
                                               struct pinfold_error *error);

/**
 * Allocates, writes and frees a page of this kind. The error says why that fails and what to
 * change. A kind that held no memory before holds none afterwards. A CUDA kind starts the driver.
 */
enum pinfold_status pinfold_probe(pinfold_kind kind, struct pinfold_error *error);

/**
 * Whether this process may learn physical addresses. The error names the privilege.
 */
enum pinfold_status pinfold_probe_physical_addresses(struct pinfold_error *error);

/**
 * Reads the machine's present settings.
 */
enum pinfold_status pinfold_get_machine(struct pinfold_machine *machine,
                                        struct pinfold_error *error);

/**
 * Describes the CUDA driver, or says why it cannot be used. It makes no context.
 */
enum pinfold_status pinfold_get_cuda_driver(struct pinfold_cuda_driver *driver,
                                            struct pinfold_error *error);

/**
 * Describes the CUDA device with this number, from 0. It makes no context.
 */
enum pinfold_status pinfold_get_cuda_device(int ordinal,
                                            struct pinfold_cuda_device *device,
                                            struct pinfold_error *error);

/**
 * Finds the live buffer that holds `address`, which may be anywhere inside it. That includes the
 * device and host memory that others allocated through CUDA.
 */
enum pinfold_status pinfold_lookup(const void *address,
                                   struct pinfold_info *info,
                                   struct pinfold_error *error);

/**
 * Like memset, in host or device memory, but refuses a range that is not all in one live buffer.
 */
enum pinfold_status pinfold_fill(void *to, int byte, size_t size, struct pinfold_error *error);

/**
 * Like memmove, in host or device memory, but refuses unless each range is all in one live buffer.
 * Ranges in device memory must not overlap.
 */
enum pinfold_status pinfold_copy(void *to,
                                 const void *from,
                                 size_t size,
                                 struct pinfold_error *error);

/**
 * The physical address of the byte at `address`, in a PINFOLD_CONTIGUOUS buffer. It holds until
 * the buffer is freed. The process needs CAP_SYS_ADMIN.
 */
enum pinfold_status pinfold_physical_address(const void *address,
                                             uint64_t *physical,
                                             struct pinfold_error *error);

/**
 * The layout of `size` bytes inside any live buffer, for a scatter-gather list. Until it is freed,
 * the pages are resident and stay at those addresses, and the buffer is not reused even if its
 * owner frees it. The process needs CAP_SYS_ADMIN.
 */
struct pinfold_physical_layout *pinfold_physical_layout_new(const void *data,
                                                            size_t size,
                                                            struct pinfold_error *error);

/**
 * The number of runs, or 0 for a NULL layout.
 */
size_t pinfold_physical_layout_count(const struct pinfold_physical_layout *layout);

/**
 * The runs in the order of the bytes, or NULL for a NULL layout. The array is the layout's.
 */
const struct pinfold_physical_run *pinfold_physical_layout_runs(const struct pinfold_physical_layout *layout);

/**
 * Lets the pages move again. NULL is ignored.
 */
void pinfold_physical_layout_free(struct pinfold_physical_layout *layout);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* PINFOLD_H */

/* With nvcc's --default-stream per-thread, stream 0 is the thread's own here too. */
#if defined(CUDA_API_PER_THREAD_DEFAULT_STREAM) && !defined(PINFOLD_PER_THREAD)
#define PINFOLD_PER_THREAD(stream) ((stream) ? (stream) : (void *)2)
#define PINFOLD_PER_THREAD_COPY(name)                                                               \
  static inline pinfold_status name##_per_thread(void *to, const void *from, size_t size,           \
                                                 void *stream, pinfold_error *error) {              \
    return name(to, from, size, PINFOLD_PER_THREAD(stream), error);                                 \
  }
PINFOLD_PER_THREAD_COPY(pinfold_copy_async)
PINFOLD_PER_THREAD_COPY(pinfold_upload)
PINFOLD_PER_THREAD_COPY(pinfold_download)
static inline pinfold_status pinfold_record_stream_per_thread(const void *address, void *stream,
                                                              pinfold_error *error) {
  return pinfold_record_stream(address, PINFOLD_PER_THREAD(stream), error);
}
#define pinfold_copy_async pinfold_copy_async_per_thread
#define pinfold_upload pinfold_upload_per_thread
#define pinfold_download pinfold_download_per_thread
#define pinfold_record_stream pinfold_record_stream_per_thread
#endif
