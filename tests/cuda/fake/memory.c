/* Device memory, the driver's host memory and registrations. */
#define _GNU_SOURCE
#include "fake.h"
#include <fake_cuda.h>
#include <linux/futex.h>
#include <search.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* HOST_ALIAS is the device's address for host memory, where that is not the host's. */
enum sort { DEVICE, HOST_ALLOCATED, REGISTERED, HOST_ALIAS };

typedef struct range {
    uintptr_t base;
    size_t size;
    enum sort sort;
    char *bytes;
    CUcontext context;
    unsigned long long id;
    unsigned flags;
    struct range *alias;
} range;

static void *ranges;
static _Atomic size_t locked_bytes, stale_registrations;

/* Ranges that overlap compare equal. */
static int compare(const void *left, const void *right) {
    const range *a = left, *b = right;
    return a->base + a->size <= b->base ? -1 : b->base + b->size <= a->base;
}

static range *find(uintptr_t base, size_t size) {
    range **found = tfind(&(range){.base = base, .size = size}, &ranges, compare);
    return found ? *found : NULL;
}

static char *map(size_t size, int protection) {
    char *base = mmap(NULL, size, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return base == MAP_FAILED ? NULL : base;
}

static bool is_mapped(uintptr_t base, size_t size) {
    size_t lead = base % getpagesize();
    return !msync((void *)(base - lead), size + lead, MS_ASYNC);
}

/* Adding 0 changes nothing, and the kernel reports where it cannot. */
static bool is_writable(uintptr_t address) {
    void *word = (void *)(address & ~3ul);
    return syscall(SYS_futex, word, FUTEX_WAKE_OP_PRIVATE, 0, NULL, word, FUTEX_OP(FUTEX_OP_ADD, 0, FUTEX_OP_CMP_LT, 0)) >= 0;
}

static bool is_host(const range *r) { return r->sort == HOST_ALLOCATED || r->sort == REGISTERED; }

static range *add(void *base, size_t size, enum sort sort, char *bytes, CUcontext context) {
    static unsigned long long last_id;
    range *r = malloc(sizeof *r);
    *r = (range){(uintptr_t)base, size, sort, bytes, context, ++last_id, 0, NULL};
    if (*(range **)tsearch(r, &ranges, compare) != r) misuse("memory was unmapped while it was registered");
    if (is_host(r)) locked_bytes += size;
    return r;
}

static void drop(range *r) {
    if (r->alias) drop(r->alias);
    tdelete(r, &ranges, compare);
    if (is_host(r)) locked_bytes -= r->size;
    if (r->sort != REGISTERED) munmap((void *)r->base, r->size);
    if (r->sort == DEVICE) munmap(r->bytes, r->size);
    free(r);
}

static void pick(const void *node, VISIT visit, void *argument) {
    range *r = *(range *const *)node, *wanted = argument;
    if ((visit == postorder || visit == leaf) && r->context == wanted->context && r->sort != HOST_ALIAS) wanted->alias = r;
}

void drop_memory_of(CUcontext context) {
    for (;;) {
        range wanted = {.context = context};
        twalk_r(ranges, pick, &wanted);
        if (!wanted.alias) return;
        drop(wanted.alias);
    }
}

CUresult check_range(CUdeviceptr address, size_t size, bool writes, bool *pageable) {
    range *r = find(address, 1);
    *pageable = !r;
    if (r && writes && r->flags & CU_MEMHOSTREGISTER_READ_ONLY) return CUDA_ERROR_INVALID_VALUE;
    return r && size > r->base + r->size - address ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

void *reach(CUdeviceptr address, size_t size, bool pageable) {
    if (pageable) return (void *)address;
    range *r = find(address, 1);
    if (!r || size > r->base + r->size - address) misuse("queued work reached memory that was freed or unregistered");
    return r->bytes + (address - r->base);
}

static CUresult begin_change(CUcontext *context) {
    TRY(current_context(context));
    TRY(check_capture_mode());
    await_frees(*context);
    return CUDA_SUCCESS;
}

static CUresult release(uintptr_t base, enum sort sort) {
    CUcontext context;
    TRY(begin_change(&context));
    range *r = find(base, 1);
    if (!r || r->base != base || r->sort != sort) {
        if (sort == HOST_ALLOCATED) misuse("cuMemFreeHost was given memory that is not the driver's");
        return sort == REGISTERED ? CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED : CUDA_ERROR_INVALID_VALUE;
    }
    if (sort == REGISTERED && !is_mapped(base, r->size)) stale_registrations++;
    drain_blocking_launches(r->context);
    if (find(base, 1) == r) drop(r);
    return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t size) {
    ENTER();
    CUcontext context;
    TRY(begin_change(&context));
    if (!size) return CUDA_ERROR_INVALID_VALUE;
    char *bytes = map(size, PROT_READ | PROT_WRITE);
    if (!bytes) return CUDA_ERROR_OUT_OF_MEMORY;
    *address = add(map(size, PROT_NONE), size, DEVICE, bytes, context)->base;
    return CUDA_SUCCESS;
}

CUresult cuMemHostAlloc(void **data, size_t size, unsigned flags) {
    ENTER();
    /* A caller that ignores the result gets a stray pointer. */
    *data = (void *)0xbad000;
    CUcontext context;
    TRY(begin_change(&context));
    if (!size || flags > 7) return CUDA_ERROR_INVALID_VALUE;
    char *bytes = map(size, PROT_READ | PROT_WRITE);
    if (!bytes) return CUDA_ERROR_OUT_OF_MEMORY;
    /* The driver does not promise zeros. */
    memset(bytes, 0xd1, size < 65536 ? size : 65536);
    range *r = add(*data = bytes, size, HOST_ALLOCATED, bytes, context);
    r->flags = flags;
    if (IS_TX2) r->alias = add(map(size, PROT_NONE), size, HOST_ALIAS, bytes, context);
    return CUDA_SUCCESS;
}

CUresult cuMemHostRegister(void *data, size_t size, unsigned flags) {
    ENTER();
    CUcontext context;
    TRY(begin_change(&context));
    if (IS_TX2) return CUDA_ERROR_NOT_SUPPORTED;
    if (flags & CU_MEMHOSTALLOC_WRITECOMBINED) misuse("ordinary memory was registered as I/O memory");
    if (!size || !is_mapped((uintptr_t)data, size)) return CUDA_ERROR_INVALID_VALUE;
    range *other = find((uintptr_t)data, size);
    if (other) return other->sort == REGISTERED ? CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED : CUDA_ERROR_INVALID_VALUE;
    if (!(flags & CU_MEMHOSTREGISTER_READ_ONLY) && !is_writable((uintptr_t)data)) return CUDA_ERROR_INVALID_VALUE;
    add(data, size, REGISTERED, data, context)->flags = flags;
    return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr address) {
    ENTER();
    return release(address, DEVICE);
}

CUresult cuMemFreeHost(void *data) {
    ENTER();
    return release((uintptr_t)data, HOST_ALLOCATED);
}

CUresult cuMemHostUnregister(void *data) {
    ENTER();
    return release((uintptr_t)data, REGISTERED);
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr *address, void *data, unsigned flags) {
    ENTER();
    CUcontext context;
    TRY(current_context(&context));
    range *r = find((uintptr_t)data, 1);
    if (flags || !r || !is_host(r)) return CUDA_ERROR_INVALID_VALUE;
    *address = (r->alias ? r->alias : r)->base + ((uintptr_t)data - r->base);
    return CUDA_SUCCESS;
}

CUresult cuMemHostGetFlags(unsigned *flags, void *data) {
    ENTER();
    CUcontext context;
    TRY(current_context(&context));
    range *r = find((uintptr_t)data, 1);
    if (!r || r->sort != HOST_ALLOCATED) return CUDA_ERROR_INVALID_VALUE;
    *flags = r->flags;
    return CUDA_SUCCESS;
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute *which, void **values, CUdeviceptr address) {
    ENTER();
    range none = {0}, *r = find(address, 1) ?: &none;
    for (unsigned i = 0; i < count; i++) switch (which[i]) {
        case CU_POINTER_ATTRIBUTE_CONTEXT: *(CUcontext *)values[i] = r->context; break;
        case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
            *(unsigned *)values[i] = r == &none ? 0 : r->sort == DEVICE ? CU_MEMORYTYPE_DEVICE : CU_MEMORYTYPE_HOST;
            break;
        case CU_POINTER_ATTRIBUTE_HOST_POINTER:
            *(void **)values[i] = r->sort == DEVICE ? NULL : r->bytes + (address - r->base);
            break;
        case CU_POINTER_ATTRIBUTE_BUFFER_ID: *(unsigned long long *)values[i] = r->id; break;
        case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL: *(int *)values[i] = r == &none ? -2 : r->context->device; break;
        case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR: *(CUdeviceptr *)values[i] = r->base; break;
        case CU_POINTER_ATTRIBUTE_RANGE_SIZE: *(size_t *)values[i] = r->size; break;
        default: return CUDA_ERROR_INVALID_VALUE;
    }
    return CUDA_SUCCESS;
}

size_t fake_cuda_locked_bytes(void) { return locked_bytes; }

size_t fake_cuda_stale_registrations(void) { return stale_registrations; }
