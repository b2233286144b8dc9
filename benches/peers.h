/* The allocators that the C benchmarks compare. Each runs in a child process, where a peer is
 * preloaded and called as aligned_alloc and free. */
#ifndef PINFOLD_BENCH_PEERS_H
#define PINFOLD_BENCH_PEERS_H

#include "clock.h"
#include <dlfcn.h>
#include <pinfold.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define INLINE static inline __attribute__((always_inline))

static const struct { const char *name, *library; } allocators[] = {
    {"pinfold", ""},
    {"tcmalloc", "libtcmalloc_minimal.so.4"},
    {"mimalloc", "libmimalloc.so.2"},
    {"jemalloc", "libjemalloc.so.2"},
    {"glibc", ""},
};

INLINE void *take(bool ours, size_t size, size_t align) {
  void *data = ours ? pinfold_alloc(PINFOLD_ALIGNED, size, align, NULL) : aligned_alloc(align, size);
  if (!data) abort();
  __asm__ volatile("" : "+r"(data)); /* or the compiler removes a malloc with its free */
  return data;
}

INLINE void give(bool ours, void *data) { ours ? pinfold_free(data) : free(data); }

static inline bool is_loaded(size_t allocator) {
  const char *library = allocators[allocator].library;
  return !*library || dlopen(library, RTLD_NOW | RTLD_NOLOAD);
}

/* Runs this program as `serve ALLOCATOR`, and gives a socket to its standard input. */
static inline int start_child(size_t allocator) {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends)) abort();
  if (fork() == 0) {
    dup2(ends[1], STDIN_FILENO);
    setenv("LD_PRELOAD", allocators[allocator].library, 1);
    _exit(execl("/proc/self/exe", "bench", "serve", (char[]){'0' + allocator, 0}, NULL));
  }
  close(ends[1]);
  return ends[0];
}

static inline void ask(size_t allocator, int child, const void *question, size_t size, void *answer, size_t answer_size) {
  if (send(child, question, size, MSG_NOSIGNAL) < 0 || read(child, answer, answer_size) <= 0)
    fprintf(stderr, "%s did not run\n", allocators[allocator].name), exit(1);
}

static inline int ascending(const void *a, const void *b) { return (*(double *)a > *(double *)b) - (*(double *)a < *(double *)b); }

/* It sorts the figures. */
static inline double median(double *figures, size_t count) {
  qsort(figures, count, sizeof *figures, ascending);
  return (figures[(count - 1) / 2] + figures[count / 2]) / 2;
}

#endif
