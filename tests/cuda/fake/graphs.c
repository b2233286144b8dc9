/* Stream capture, the calls that break it, and graphs. */
#include "streams.h"
#include <pthread.h>

struct CUuserObject_st {
    CUhostFn destroy;
    void *argument;
    unsigned references;
};

static _Thread_local CUstreamCaptureMode thread_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
static int open_captures;

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
    ENTER();
    CUstreamCaptureMode previous = thread_mode;
    thread_mode = *mode, *mode = previous;
    return CUDA_SUCCESS;
}

CUresult check_capture_mode(void) {
    CUresult result = CUDA_SUCCESS;
    if (open_captures && thread_mode == CU_STREAM_CAPTURE_MODE_GLOBAL)
        for (CUstream s = streams; s; s = s->next)
            if (s->capture && s->capture_is_global) s->capture_is_broken = true, result = CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    return result;
}

CUresult check_legacy_use(CUstream stream, bool breaks_captures) {
    CUresult result = CUDA_SUCCESS;
    if (open_captures && stream == stream->context->legacy)
        for (CUstream s = streams; s; s = s->next)
            if (s->capture && s->blocking && s->context == stream->context)
                s->capture_is_broken |= breaks_captures, result = CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
    return result;
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
    ENTER();
    TRY(resolve(&stream));
    stream->capture = calloc(1, sizeof *stream->capture);
    stream->capture_is_global = mode == CU_STREAM_CAPTURE_MODE_GLOBAL, stream->capture_is_broken = false;
    open_captures++;
    return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
    ENTER();
    TRY(resolve(&stream));
    *graph = stream->capture, stream->capture = NULL;
    open_captures--;
    return stream->capture_is_broken ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED : CUDA_SUCCESS;
}

static CUresult capture_status(CUstream *stream, CUstreamCaptureStatus *status) {
    TRY(resolve(stream));
    *status = !(*stream)->capture ? 0 : (*stream)->capture_is_broken ? 2 : 1;
    return check_legacy_use(*stream, false);
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status) {
    ENTER();
    return capture_status(&stream, status);
}

static void *destroy_object(void *argument) {
    CUuserObject object = argument;
    in_callback = true;
    object->destroy(object->argument);
    free(object);
    return NULL;
}

static void release_object(CUuserObject object, unsigned count) {
    pthread_t thread;
    if (object->references -= count) return;
    pthread_create(&thread, NULL, destroy_object, object);
    pthread_detach(thread);
}

CUresult cuGraphDestroy(CUgraph graph) {
    ENTER();
    for (work *step; (step = graph->steps.first); free(step)) graph->steps.first = step->next;
    for (int i = 0; i < graph->object_count; i++) release_object(graph->objects[i], 1);
    free(graph);
    return CUDA_SUCCESS;
}

#ifndef TX2
CUresult cuGraphExecDestroy(CUgraphExec executable) __attribute__((alias("cuGraphDestroy")));

CUresult cuGraphInstantiateWithFlags(CUgraphExec *executable, CUgraph graph, unsigned long long flags) {
    ENTER();
    (void)flags;
    CUgraph copy = *executable = memcpy(malloc(sizeof *graph), graph, sizeof *graph);
    copy->steps = (queue){0};
    for (work *step = graph->steps.first; step; step = step->next) append(&copy->steps, step);
    for (int i = 0; i < copy->object_count; i++) copy->objects[i]->references++;
    return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
    ENTER();
    for (work *step = executable->steps.first; step; step = step->next) TRY(submit(stream, *step));
    return CUDA_SUCCESS;
}

CUresult cuStreamGetCaptureInfo_v2(CUstream stream, CUstreamCaptureStatus *status, unsigned long long *id, CUgraph *graph,
                                   void *dependencies, size_t *dependency_count) {
    ENTER();
    if (id || dependencies || dependency_count) return CUDA_ERROR_NOT_SUPPORTED;
    TRY(capture_status(&stream, status));
    if (*status == 1) *graph = stream->capture;
    return CUDA_SUCCESS;
}

CUresult cuUserObjectCreate(CUuserObject *object, void *argument, CUhostFn destroy, unsigned references, unsigned flags) {
    ENTER();
    if (flags != 1 || !references) return CUDA_ERROR_INVALID_VALUE;
    *object = malloc(sizeof **object);
    **object = (struct CUuserObject_st){destroy, argument, references};
    return CUDA_SUCCESS;
}

CUresult cuUserObjectRelease(CUuserObject object, unsigned count) {
    ENTER();
    release_object(object, count);
    return CUDA_SUCCESS;
}

CUresult cuGraphRetainUserObject(CUgraph graph, CUuserObject object, unsigned count, unsigned moves) {
    ENTER();
    if (count != 1 || graph->object_count == MOST_OBJECTS) return CUDA_ERROR_NOT_SUPPORTED;
    graph->objects[graph->object_count++] = object;
    object->references += !moves;
    return CUDA_SUCCESS;
}
#endif
