/* What streams.c and graphs.c share. */
#ifndef FAKE_STREAMS_H
#define FAKE_STREAMS_H

#include "fake.h"

typedef struct work {
    enum { COPY, FILL, AWAIT_VALUE, AWAIT_STREAM, CALL } sort;
    CUdeviceptr to, from;
    bool to_pageable, from_pageable;
    size_t size;
    unsigned long long value;
    CUstream other;
    CUhostFn function;
    void *argument;
    _Atomic enum { WAITING, RUNNING, RETURNED } call;
    struct work *next;
} work;

typedef struct { work *first, *last; } queue;

struct CUstream_st {
    CUcontext context;
    unsigned long long context_id, queued, done;
    bool blocking, destroyed, capture_is_global, capture_is_broken;
    queue pending;
    CUgraph capture;
    CUstream next;
};

enum { MOST_OBJECTS = 64 };
struct CUgraph_st {
    queue steps;
    CUuserObject objects[MOST_OBJECTS];
    int object_count;
};

INTERNAL extern CUstream streams;
INTERNAL void append(queue *to, const work *item);
INTERNAL CUresult resolve(CUstream *stream);
INTERNAL CUresult submit(CUstream stream, work item);
INTERNAL CUresult check_legacy_use(CUstream stream, bool breaks_captures);

#endif
