/* Controls of the fake driver. They are weak, so that a test finds them null on the real one.
 *
 * The environment sets up the machine:
 *   FAKE_CUDA_INIT_ERROR             what cuInit returns
 *   FAKE_CUDA_VERSION                the driver API's version, as 1000 * major + 10 * minor
 *   FAKE_CUDA_DEVICES                how many devices there are, up to 4
 *   FAKE_CUDA_NUMA_NODE              the host's node that is nearest to them
 *   FAKE_CUDA_UNLOADING_WAITS        0 if cuModuleUnload waits for nothing
 *   FAKE_CUDA_USES_HOST_POINTERS     0 if kernels cannot use registered memory at the host's address
 *   FAKE_CUDA_USES_HOST_PAGE_TABLES  1 for a device that does, whose pageable copies are asynchronous
 *
 * Where the real driver's behaviour is undefined, the fake one prints the fault and aborts. */
#ifndef FAKE_CUDA_H
#define FAKE_CUDA_H

#include <cuda.h>

#define FAKE_CONTROL __attribute__((weak))

/* The nth call from now, counted from 1, fails with `code`. With a `name`, only calls of that
 * function count. An nth of 0 calls the failure off. Returns what was left of the last count. */
FAKE_CONTROL long fake_cuda_fail(const char *name, long nth, CUresult code);
/* The function that failed since fake_cuda_fail last set a failure up, or null. */
FAKE_CONTROL const char *fake_cuda_failed_call(void);
/* How many driver calls this thread has made. */
FAKE_CONTROL long fake_cuda_thread_calls(void);
/* How many contexts have been made, and how many calls have blocked other threads' launches. */
FAKE_CONTROL long fake_cuda_contexts_made(void);
FAKE_CONTROL long fake_cuda_blocking_calls(void);
/* Host bytes that are registered with the driver or allocated by it. */
FAKE_CONTROL size_t fake_cuda_locked_bytes(void);
/* How many ranges were unmapped before they were unregistered. */
FAKE_CONTROL size_t fake_cuda_stale_registrations(void);
/* From now on the driver is gone, as it is late in exit. */
FAKE_CONTROL void fake_cuda_shut_down(void);

#endif
