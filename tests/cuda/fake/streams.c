/* Streams, the work on them, and events. */
#include "streams.h"
#include <pthread.h>

struct CUevent_st {
    CUcontext context;
    unsigned long long context_id, position;
    CUstream stream;
    bool captured;
};

CUstream streams;

CUstream new_stream(CUcontext context, bool blocking) {
    CUstream stream = calloc(1, sizeof *stream);
    stream->context = context, stream->context_id = context->id, stream->blocking = blocking, stream->next = streams;
    return streams = stream;
}

CUresult resolve(CUstream *stream) {
    static _Thread_local CUstream own;
    if (*stream > CU_STREAM_PER_THREAD) {
        CUstream s = *stream;
        if (s->destroyed || !s->context->alive || s->context_id != s->context->id) misuse("a destroyed stream was used");
        return CUDA_SUCCESS;
    }
    CUcontext context;
    TRY(current_context(&context));
    if (*stream == CU_STREAM_PER_THREAD && (!own || own->context_id != context->id)) own = new_stream(context, true);
    *stream = *stream == CU_STREAM_PER_THREAD ? own : context->legacy;
    return CUDA_SUCCESS;
}

void append(queue *to, const work *item) {
    work *copy = memcpy(malloc(sizeof *copy), item, sizeof *copy);
    copy->next = NULL;
    *(to->first ? &to->last->next : &to->first) = copy;
    to->last = copy;
}

static void enqueue(CUstream stream, const work *item) {
    append(&stream->pending, item);
    stream->queued++;
}

/* The legacy stream and the blocking streams wait for each other. */
static CUresult join_legacy(CUstream stream) {
    TRY(check_legacy_use(stream, true));
    await_frees(stream->context);
    CUstream legacy = stream->context->legacy;
    if (stream->capture || !stream->blocking) return CUDA_SUCCESS;
    for (CUstream s = streams; s; s = s->next)
        if (s->context == stream->context && s->blocking && (s == legacy) != (stream == legacy) && s->pending.first)
            enqueue(stream, &(work){.sort = AWAIT_STREAM, .other = s, .value = s->queued});
    return CUDA_SUCCESS;
}

CUresult submit(CUstream stream, work item) {
    TRY(resolve(&stream));
    TRY(join_legacy(stream));
    if (stream->capture) append(&stream->capture->steps, &item);
    else enqueue(stream, &item);
    return CUDA_SUCCESS;
}

static void *call_back(void *argument) {
    work *item = argument;
    in_callback = true;
    item->function(item->argument);
    item->call = RETURNED;
    return NULL;
}

static bool advance(CUstream stream, unsigned long long position);

static bool perform(work *item) {
    pthread_t thread;
    switch (item->sort) {
    case COPY:
        memmove(reach(item->to, item->size, item->to_pageable), reach(item->from, item->size, item->from_pageable), item->size);
        return true;
    case FILL: memset(reach(item->to, item->size, false), item->value, item->size); return true;
    case AWAIT_VALUE: return *(_Atomic unsigned *)reach(item->from, 4, false) >= item->value;
    case AWAIT_STREAM: return advance(item->other, item->value);
    case CALL:
        if (item->call == WAITING) {
            item->call = RUNNING;
            pthread_create(&thread, NULL, call_back, item);
            pthread_detach(thread);
        }
        return item->call == RETURNED;
    }
    return false;
}

/* Runs the stream's work up to `position`, or until it must wait. */
static bool advance(CUstream stream, unsigned long long position) {
    for (; stream->done < position; stream->done++) {
        work *item = stream->pending.first;
        if (!perform(item)) return false;
        stream->pending.first = item->next;
        free(item);
    }
    return true;
}

static void await(CUstream stream, unsigned long long position) {
    while (!advance(stream, position)) pause_unlocked();
}

bool context_is_idle(CUcontext context) {
    bool idle = true;
    for (CUstream s = streams; s; s = s->next)
        if (s->context == context) idle &= advance(s, s->queued);
    return idle;
}

void await_present_work(CUcontext context) {
    size_t count = 0, i = 0;
    for (CUstream s = streams; s; s = s->next) count++;
    struct { CUstream stream; unsigned long long position; } *ends = malloc(count * sizeof *ends);
    for (CUstream s = streams; s; s = s->next) ends[i].stream = s, ends[i++].position = s->queued;
    for (i = 0; i < count; i++)
        /* A stream may be waiting for a write that another has yet to make. */
        while (ends[i].stream->context == context && !advance(ends[i].stream, ends[i].position)) {
            context_is_idle(context);
            pause_unlocked();
        }
    free(ends);
}

CUresult cuCtxSynchronize(void) {
    ENTER();
    CUcontext context;
    TRY(current_context(&context));
    TRY(check_legacy_use(context->legacy, true));
    while (!context_is_idle(context)) pause_unlocked();
    return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
    ENTER();
    CUcontext context;
    TRY(current_context(&context));
    *stream = new_stream(context, flags != CU_STREAM_NON_BLOCKING);
    return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream stream) {
    ENTER();
    TRY(resolve(&stream));
    stream->destroyed = true;
    return CUDA_SUCCESS;
}

CUresult cuStreamGetCtx(CUstream stream, CUcontext *context) {
    ENTER();
    TRY(resolve(&stream));
    TRY(check_legacy_use(stream, true));
    *context = stream->context;
    return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream) {
    ENTER();
    TRY(resolve(&stream));
    if (stream->capture) return stream->capture_is_broken = true, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    TRY(check_capture_mode());
    TRY(join_legacy(stream));
    await(stream, stream->queued);
    return CUDA_SUCCESS;
}

static CUresult copy(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
    work item = {.sort = COPY, .to = to, .from = from, .size = size};
    if (!size) return CUDA_SUCCESS;
    TRY(check_range(to, size, true, &item.to_pageable));
    TRY(check_range(from, size, false, &item.from_pageable));
    TRY(resolve(&stream));
    TRY(submit(stream, item));
    /* CUDA says only that such a copy might be synchronous. */
    bool waits = (item.to_pageable || item.from_pageable) && !setting("FAKE_CUDA_USES_HOST_PAGE_TABLES", 0);
    if (waits && !stream->capture) await(stream, stream->queued);
    return CUDA_SUCCESS;
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
    ENTER();
    return copy(to, from, size, stream);
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t size, CUstream stream) {
    ENTER();
    return copy(to, (CUdeviceptr)from, size, stream);
}

CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t size, CUstream stream) {
    ENTER();
    return copy((CUdeviceptr)to, from, size, stream);
}

CUresult cuMemcpyHtoD(CUdeviceptr to, const void *from, size_t size) {
    return cuMemcpyHtoDAsync(to, from, size, NULL) ?: cuStreamSynchronize(NULL);
}

CUresult cuMemcpyDtoH(void *to, CUdeviceptr from, size_t size) {
    return cuMemcpyDtoHAsync(to, from, size, NULL) ?: cuStreamSynchronize(NULL);
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char byte, size_t size, CUstream stream) {
    ENTER();
    bool pageable;
    TRY(check_range(to, size, true, &pageable));
    return pageable ? CUDA_ERROR_INVALID_VALUE : submit(stream, (work){.sort = FILL, .to = to, .size = size, .value = byte});
}

CUresult cuStreamWaitValue32(CUstream stream, CUdeviceptr address, unsigned value, unsigned flags) {
    ENTER();
    return flags ? CUDA_ERROR_NOT_SUPPORTED : submit(stream, (work){.sort = AWAIT_VALUE, .from = address, .value = value});
}

CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void *argument) {
    ENTER();
    return submit(stream, (work){.sort = CALL, .function = function, .argument = argument});
}

static void check_event(CUevent event) {
    if (!event->context->alive || event->context_id != event->context->id) misuse("an event was used after its context died");
}

CUresult cuEventCreate(CUevent *event, unsigned flags) {
    ENTER();
    (void)flags;
    CUcontext context;
    TRY(current_context(&context));
    await_frees(context);
    *event = malloc(sizeof **event);
    **event = (struct CUevent_st){.context = context, .context_id = context->id, .stream = context->legacy};
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event) {
    ENTER();
    check_event(event);
    await_frees(event->context);
    free(event);
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
    ENTER();
    check_event(event);
    TRY(resolve(&stream));
    if (stream->context != event->context) return CUDA_ERROR_INVALID_HANDLE;
    TRY(join_legacy(stream));
    event->stream = stream, event->position = stream->queued, event->captured = stream->capture;
    return CUDA_SUCCESS;
}

static CUresult may_ask_about(CUevent event) {
    check_event(event);
    if (event->captured) return event->stream->capture_is_broken = true, CUDA_ERROR_CAPTURED_EVENT;
    return check_capture_mode();
}

CUresult cuEventQuery(CUevent event) {
    ENTER();
    TRY(may_ask_about(event));
    return advance(event->stream, event->position) ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult cuEventSynchronize(CUevent event) {
    ENTER();
    TRY(may_ask_about(event));
    await(event->stream, event->position);
    return CUDA_SUCCESS;
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
    ENTER();
    (void)flags;
    check_event(event);
    return submit(stream, (work){.sort = AWAIT_STREAM, .other = event->stream, .value = event->position});
}
