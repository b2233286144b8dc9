/* A libcuda.so.1 that needs no GPU. Built with -DTX2 it is a Jetson TX2: driver API 10.2, one
 * integrated device, no registration, and device addresses that differ from the host's.
 *
 * It is as awkward as the real one may be: queued work runs only when someone asks about it, the
 * CPU cannot touch device memory, and freeing host memory or loading a module waits for the context's
 * streams while it keeps other threads from queueing more. One lock guards everything. */
#ifndef FAKE_H
#define FAKE_H

#include <cuda.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#ifdef TX2
enum { IS_TX2 = 1 };
#else
enum { IS_TX2 = 0 };
#endif

#define INTERNAL __attribute__((visibility("hidden")))
#define TRY(call) do { CUresult failure = (call); if (failure) return failure; } while (0)

/* Opens every driver function. The lock is held until the function returns. */
#define ENTER() \
    __attribute__((cleanup(leave))) CUresult admission = enter(__func__); \
    TRY(admission)

struct CUctx_st {
    unsigned long long id;
    CUdevice device;
    bool primary, alive;
    int retains, waiting_frees;
    CUstream legacy;
};

/* calls.c */
INTERNAL extern _Thread_local bool in_callback;
INTERNAL CUresult enter(const char *name);
INTERNAL void leave(CUresult *admission);
INTERNAL void pause_unlocked(void);
INTERNAL _Noreturn void misuse(const char *what);
INTERNAL int setting(const char *name, int otherwise);

/* contexts.c */
INTERNAL CUresult current_context(CUcontext *context);
INTERNAL void await_frees(CUcontext context);
INTERNAL void drain_blocking_launches(CUcontext context);

/* memory.c */
INTERNAL void drop_memory_of(CUcontext context);
INTERNAL CUresult check_range(CUdeviceptr address, size_t size, bool writes, bool *pageable);
INTERNAL void *reach(CUdeviceptr address, size_t size, bool pageable);

/* streams.c */
INTERNAL CUstream new_stream(CUcontext context, bool blocking);
INTERNAL bool context_is_idle(CUcontext context);
INTERNAL void await_present_work(CUcontext context);
INTERNAL CUresult check_capture_mode(void);

#endif
