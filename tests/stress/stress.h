/* What the stress tests share. */
#ifndef PINFOLD_TEST_STRESS_H
#define PINFOLD_TEST_STRESS_H

#define _GNU_SOURCE
#include "../c/check.h"
#include <pthread.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

#define KINDS 5
#define GIB ((size_t)1 << 30)

/* Longer than any test takes. An alarm turns a hang into a failure. */
#define PATIENCE_SECONDS 240

/* For a function that stands in for libc's. */
#define NEXT(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))
#define SYSCALL_ARGUMENTS(array, number)                              \
  long array[6];                                                      \
  va_list list;                                                       \
  va_start(list, number);                                             \
  for (size_t i = 0; i < COUNT(array); i++) array[i] = va_arg(list, long); \
  va_end(list)

static const char *const kind_names[KINDS] = {"Aligned", "Locked", "CudaHost", "CudaWriteCombined", "Contiguous"};

static inline uint64_t setting(const char *name, uint64_t otherwise) {
  const char *text = getenv(name);
  char *end;
  if (!text || !*text) return otherwise;
  uint64_t value = strtoull(text, &end, 0);
  if (*end) printf("%s must be a whole number, and is \"%s\"\n", name, text), exit(2);
  return value;
}

/* SplitMix64. */
static inline uint64_t next_random(uint64_t *state) {
  uint64_t z = *state += 0x9e3779b97f4a7c15;
  z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
  z = (z ^ z >> 27) * 0x94d049bb133111eb;
  return z ^ z >> 31;
}

static inline size_t below(uint64_t *state, size_t bound) {
  return (size_t)((unsigned __int128)next_random(state) * bound >> 64);
}

static inline bool is_cuda(pinfold_kind kind) {
  return kind == PINFOLD_CUDA_HOST || kind == PINFOLD_CUDA_WRITE_COMBINED;
}

/* Fills `kinds` with those that this machine has, names the others, and returns how many. */
static inline size_t find_kinds(pinfold_kind kinds[KINDS]) {
  size_t count = 0;
  for (pinfold_kind kind = 0; kind < KINDS; kind++) {
    pinfold_error error;
    void *data = pinfold_alloc(kind, 1, 1, &error);
    CHECK(data || may_lack(kind));
    if (data) kinds[count++] = kind;
    else printf("skipped: %s: %s\n", kind_names[kind], error.message);
    pinfold_free(data);
  }
  fflush(stdout);
  return count;
}

static inline pthread_t start_thread(void *(*run)(void *), void *argument) {
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, run, argument) == 0);
  return thread;
}

/* Like fork, with an alarm in the child. */
static inline pid_t start_child(void) {
  fflush(stdout);
  pid_t child = fork();
  CHECK(child >= 0);
  if (child == 0) alarm(PATIENCE_SECONDS);
  return child;
}

/* The child's exit status. Its death by a signal fails the test. */
static inline int status_of(pid_t child) {
  int status;
  CHECK(waitpid(child, &status, 0) == child);
  if (WIFSIGNALED(status)) printf("a child died: %s\n", strsignal(WTERMSIG(status)));
  CHECK(WIFEXITED(status));
  return WEXITSTATUS(status);
}

#define IN_CHILD(statement)          \
  do {                               \
    pid_t child = start_child();     \
    if (child == 0) {                \
      statement;                     \
      exit(0);                       \
    }                                \
    CHECK(status_of(child) == 0);    \
  } while (0)

static inline size_t mapping_count(void) {
  size_t lines = 0;
  FILE *maps = fopen("/proc/self/maps", "r");
  CHECK(maps);
  for (int c; (c = getc_unlocked(maps)) != EOF;) lines += c == '\n';
  fclose(maps);
  return lines;
}

#endif
