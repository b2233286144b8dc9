/* What every call passes through: start-up, the lock, planned failures and error names. */
#include "fake.h"
#include <fake_cuda.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

_Thread_local bool in_callback;
static _Thread_local long thread_calls;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool started;
static bool shut_down;
static struct { const char *name, *failed; long countdown; CUresult code; } plan;

static void take_lock(void) { pthread_mutex_lock(&lock); }
static void drop_lock(void) { pthread_mutex_unlock(&lock); }

static bool forked;
static void after_fork_in_child(void) {
    forked = started;
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
}

__attribute__((constructor)) static void load(void) { pthread_atfork(NULL, NULL, after_fork_in_child); }

void misuse(const char *what) {
    fprintf(stderr, "fake CUDA driver: %s\n", what);
    abort();
}

int setting(const char *name, int otherwise) {
    const char *value = getenv(name);
    return value ? atoi(value) : otherwise;
}

CUresult enter(const char *name) {
    take_lock();
    thread_calls++;
    if (shut_down) return CUDA_ERROR_DEINITIALIZED;
    if (in_callback) return CUDA_ERROR_NOT_PERMITTED;
    if (forked) return CUDA_ERROR_NOT_INITIALIZED;
    if (plan.countdown && (!plan.name || !strcmp(plan.name, name)) && !--plan.countdown) {
        plan.failed = name;
        return plan.code;
    }
    bool ready = started || !strcmp(name, "cuInit") || !strcmp(name, "cuDriverGetVersion");
    return ready ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED;
}

void leave(CUresult *admission) {
    (void)admission;
    drop_lock();
}

void pause_unlocked(void) {
    drop_lock();
    usleep(100);
    take_lock();
}

CUresult cuInit(unsigned flags) {
    ENTER();
    if (flags) return CUDA_ERROR_INVALID_VALUE;
    TRY(setting("FAKE_CUDA_INIT_ERROR", 0));
    if (!setting("FAKE_CUDA_DEVICES", 1)) return CUDA_ERROR_NO_DEVICE;
    started = true;
    return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *version) {
    ENTER();
    if (setting("FAKE_CUDA_INIT_ERROR", 0) == CUDA_ERROR_STUB_LIBRARY) return CUDA_ERROR_STUB_LIBRARY;
    *version = setting("FAKE_CUDA_VERSION", IS_TX2 ? 10020 : 13000);
    return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult code, const char **name) {
    /* The toolkit's stub answers every call, this one too, with its own code. */
    if (setting("FAKE_CUDA_INIT_ERROR", 0) == CUDA_ERROR_STUB_LIBRARY) return CUDA_ERROR_STUB_LIBRARY;
#define NAME(suffix) case CUDA_ERROR_##suffix: *name = "CUDA_ERROR_" #suffix; return CUDA_SUCCESS;
    switch (code) {
        NAME(INVALID_VALUE) NAME(OUT_OF_MEMORY) NAME(NOT_INITIALIZED) NAME(DEINITIALIZED) NAME(NO_DEVICE)
        NAME(INVALID_DEVICE) NAME(INVALID_CONTEXT) NAME(OPERATING_SYSTEM) NAME(INVALID_HANDLE) NAME(NOT_READY)
        NAME(CONTEXT_IS_DESTROYED) NAME(HOST_MEMORY_ALREADY_REGISTERED) NAME(HOST_MEMORY_NOT_REGISTERED)
        NAME(NOT_PERMITTED) NAME(NOT_SUPPORTED) NAME(SYSTEM_DRIVER_MISMATCH) NAME(STREAM_CAPTURE_UNSUPPORTED)
        NAME(STREAM_CAPTURE_INVALIDATED) NAME(STREAM_CAPTURE_IMPLICIT) NAME(CAPTURED_EVENT) NAME(UNKNOWN)
    }
    *name = NULL;
    return CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorString(CUresult code, const char **text) { return cuGetErrorName(code, text); }

long fake_cuda_fail(const char *name, long nth, CUresult code) {
    take_lock();
    long left = plan.countdown;
    plan.name = name, plan.countdown = nth, plan.code = code;
    if (nth) plan.failed = NULL;
    drop_lock();
    return left;
}

const char *fake_cuda_failed_call(void) {
    take_lock();
    const char *name = plan.failed;
    drop_lock();
    return name;
}

long fake_cuda_thread_calls(void) { return thread_calls; }

void fake_cuda_shut_down(void) {
    take_lock();
    shut_down = true;
    drop_lock();
}
