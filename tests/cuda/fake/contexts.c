/* Devices, contexts and each thread's stack of them. */
#include "fake.h"
#include <fake_cuda.h>
#include <stdio.h>

enum { MOST_DEVICES = 4, DEEPEST = 64 };
static struct CUctx_st primaries[MOST_DEVICES];
static _Thread_local CUcontext stack[DEEPEST];
static _Thread_local int depth;

static int device_count(void) { return setting("FAKE_CUDA_DEVICES", IS_TX2 ? 1 : 2); }

static CUresult check_device(CUdevice device) {
    return device >= 0 && device < device_count() && device < MOST_DEVICES ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetCount(int *count) {
    ENTER();
    *count = device_count();
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
    ENTER();
    *device = ordinal;
    return check_device(ordinal);
}

CUresult cuDeviceGetName(char *name, int room, CUdevice device) {
    ENTER();
    snprintf(name, room, IS_TX2 ? "Fake Tegra X2" : "Fake GPU");
    return check_device(device);
}

CUresult cuDeviceTotalMem_v2(size_t *bytes, CUdevice device) {
    ENTER();
    *bytes = (size_t)8 << 30;
    return check_device(device);
}

CUresult cuMemGetInfo(size_t *available, size_t *total) {
    TRY(cuDeviceTotalMem_v2(total, 0));
    *available = *total;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, int attribute, CUdevice device) {
    ENTER();
    switch (attribute) {
    case 18: *value = IS_TX2; break;         /* integrated */
    case 19: case 41: *value = 1; break;     /* maps host memory; unified addressing */
    case 75: *value = IS_TX2 ? 6 : 9; break; /* compute capability */
    case 76: *value = IS_TX2 ? 2 : 0; break;
    case 99: *value = !IS_TX2; break;        /* registers host memory */
    case 91: *value = !IS_TX2 && setting("FAKE_CUDA_USES_HOST_POINTERS", 1); break;
    case 100: *value = setting("FAKE_CUDA_USES_HOST_PAGE_TABLES", 0); break;
    case 113: case 134: /* registers read-only memory; the nearest NUMA node */
        if (IS_TX2) return CUDA_ERROR_INVALID_VALUE;
        *value = attribute == 113 ? 1 : setting("FAKE_CUDA_NUMA_NODE", -1);
        break;
    default: *value = 0;
    }
    return check_device(device);
}

static _Atomic unsigned long long last_id;
static _Atomic long blocking_calls;

long fake_cuda_contexts_made(void) { return last_id; }

long fake_cuda_blocking_calls(void) { return blocking_calls; }

static void open_context(CUcontext context, CUdevice device) {
    context->id = ++last_id, context->device = device, context->alive = true;
    context->legacy = new_stream(context, true);
}

static void close_context(CUcontext context) {
    if (!context->alive) return;
    while (!context_is_idle(context)) pause_unlocked();
    drop_memory_of(context);
    context->alive = false;
}

CUresult current_context(CUcontext *context) {
    if (!depth) return CUDA_ERROR_INVALID_CONTEXT;
    *context = stack[depth - 1];
    return (*context)->alive ? CUDA_SUCCESS : CUDA_ERROR_CONTEXT_IS_DESTROYED;
}

void await_frees(CUcontext context) {
    while (context->waiting_frees) pause_unlocked();
}

void drain_blocking_launches(CUcontext context) {
    blocking_calls++;
    context->waiting_frees++;
    while (!context_is_idle(context)) pause_unlocked();
    context->waiting_frees--;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
    ENTER();
    TRY(check_device(device));
    CUcontext primary = *context = &primaries[device];
    primary->primary = true, primary->retains++;
    if (!primary->alive) open_context(primary, device);
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
    ENTER();
    TRY(check_device(device));
    if (!primaries[device].retains) return CUDA_ERROR_INVALID_CONTEXT;
    if (!--primaries[device].retains) close_context(&primaries[device]);
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxReset(CUdevice device) {
    ENTER();
    TRY(check_device(device));
    close_context(&primaries[device]);
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned *flags, int *active) {
    ENTER();
    TRY(check_device(device));
    *flags = 0, *active = primaries[device].alive;
    return CUDA_SUCCESS;
}

static CUresult push(CUcontext context) {
    if (!context) return CUDA_ERROR_INVALID_VALUE;
    if (!context->alive && !context->primary) misuse("a destroyed context was made current");
    if (depth == DEEPEST) misuse("contexts are pushed and never popped");
    stack[depth++] = context;
    return CUDA_SUCCESS;
}

CUresult cuCtxCreate(CUcontext *context, unsigned flags, CUdevice device) {
    ENTER();
    (void)flags;
    TRY(check_device(device));
    open_context(*context = calloc(1, sizeof **context), device);
    return push(*context);
}

CUresult cuCtxDestroy(CUcontext context) {
    ENTER();
    if (context->primary) return CUDA_ERROR_INVALID_CONTEXT;
    if (!context->alive) misuse("a context was destroyed twice");
    close_context(context);
    if (depth && stack[depth - 1] == context) depth--;
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
    ENTER();
    return push(context);
}

CUresult cuCtxPopCurrent(CUcontext *context) {
    ENTER();
    if (!depth) return CUDA_ERROR_INVALID_CONTEXT;
    depth--;
    if (context) *context = stack[depth];
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
    ENTER();
    if (depth) depth--;
    return context ? push(context) : CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context) {
    ENTER();
    *context = depth ? stack[depth - 1] : NULL;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device) {
    ENTER();
    if (!depth) return CUDA_ERROR_INVALID_CONTEXT;
    *device = stack[depth - 1]->device;
    return CUDA_SUCCESS;
}

#ifndef TX2
CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device) __attribute__((alias("cuDevicePrimaryCtxRelease")));
CUresult cuDevicePrimaryCtxReset_v2(CUdevice device) __attribute__((alias("cuDevicePrimaryCtxReset")));

CUresult cuCtxGetId(CUcontext context, unsigned long long *id) {
    ENTER();
    if (!context) TRY(current_context(&context));
    if (!context->alive) return CUDA_ERROR_CONTEXT_IS_DESTROYED;
    *id = context->id;
    return CUDA_SUCCESS;
}
#endif
