/* What the CUDA tests share. They run on the fake driver and on a real one alike.
 *
 * Each case has a process of its own, since pinfold's choices and a context's death are for good.
 * With no argument a program runs all its cases side by side; with a case's name, that one. */
#ifndef PINFOLD_TEST_CASES_H
#define PINFOLD_TEST_CASES_H

#define _GNU_SOURCE
#include "../c/check.h"
#include <fake_cuda.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define CU(call) CHECK((call) == CUDA_SUCCESS)

static pinfold_error error;
#define OK(call)                                                             \
  do {                                                                       \
    if ((call) != PINFOLD_OK) {                                              \
      printf("%s:%d: %s: %s\n", __FILE__, __LINE__, #call, error.message);   \
      exit(1);                                                               \
    }                                                                        \
  } while (0)
#define REFUSED(call, status, words) \
  do {                               \
    (void)(call);                    \
    CHECK_ERROR(error, status, words); \
  } while (0)

/* For what another thread does in its own time. */
#define EVENTUALLY(condition)                                            \
  for (int tries = 0; !(condition); tries++) {                           \
    CHECK(tries < 4000 && #condition);                                   \
    usleep(10000);                                                       \
  }

enum { SKIPPED = 77 };
static const char *case_name;

static inline void skip_unless(bool condition, const char *need) {
  if (condition) return;
  printf("skipped %s: it needs %s\n", case_name, need);
  exit(SKIPPED);
}

static inline bool is_fake(void) { return fake_cuda_fail != NULL; }

static inline bool is_under_sanitizer(void) { return getenv("UNDER_COMPUTE_SANITIZER") != NULL; }

static inline bool is_tx2(void) {
  int version;
  CU(cuDriverGetVersion(&version));
  return version == 10020;
}

static inline CUcontext use_primary(void) {
  CUcontext context;
  CU(cuInit(0));
  CU(cuDevicePrimaryCtxRetain(&context, 0));
  CU(cuCtxSetCurrent(context));
  return context;
}

static inline bool primary_is_active(void) {
  unsigned flags;
  int active;
  CU(cuDevicePrimaryCtxGetState(0, &flags, &active));
  return active;
}

/* As cudaDeviceReset does, whoever else has retained it. */
static inline void destroy_primary(void) {
  while (primary_is_active()) CU(cuDevicePrimaryCtxRelease(0));
}

static inline CUcontext current_context(void) {
  CUcontext context;
  CU(cuCtxGetCurrent(&context));
  return context;
}

static inline void *device_alloc(size_t size) {
  CUdeviceptr address;
  CU(cuMemAlloc(&address, size));
  return (void *)address;
}

static inline CUstream make_stream(void) {
  CUstream stream;
  CU(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
  return stream;
}

static inline size_t attribute_of(const void *address, CUpointer_attribute which) {
  size_t value = 0;
  CU(cuPointerGetAttributes(1, &which, (void *[]){&value}, (CUdeviceptr)address));
  return value;
}

static inline bool is_page_locked(const void *address) {
  return attribute_of(address, CU_POINTER_ATTRIBUTE_MEMORY_TYPE) == CU_MEMORYTYPE_HOST;
}

/* Reads device memory with the driver alone. */
static inline bool device_bytes_are(const void *address, int byte, size_t size) {
  void *copy = malloc(size);
  CU(cuMemcpyDtoHAsync(copy, (CUdeviceptr)address, size, CU_STREAM_PER_THREAD));
  CU(cuStreamSynchronize(CU_STREAM_PER_THREAD));
  bool result = all_bytes_are(copy, byte, size);
  free(copy);
  return result;
}

/* Holds a stream still until open_gate. */
typedef _Atomic unsigned *gate;

static inline gate close_gate(CUstream stream) {
  void *flag;
  CUdeviceptr address;
  CU(cuMemHostAlloc(&flag, sizeof(unsigned), CU_MEMHOSTALLOC_DEVICEMAP));
  *(gate)flag = 0;
  CU(cuMemHostGetDevicePointer(&address, flag, 0));
  CU(cuStreamWaitValue32(stream, address, 1, CU_STREAM_WAIT_VALUE_GEQ));
  return flag;
}

static inline void open_gate(gate flag, CUstream stream) {
  *flag = 1;
  CU(cuStreamSynchronize(stream));
}

static inline void *open_later(void *stall) {
  usleep(100000);
  *(gate)stall = 1;
  return NULL;
}

/* Whether the pool hands out any byte of a freed buffer before it has to grow. */
static inline bool is_reused(pinfold_kind kind, const char *freed, size_t size) {
  size_t count = stats_of(kind).held_bytes / size + 1;
  char **blocks = malloc(count * sizeof *blocks);
  bool found = false;
  for (size_t i = 0; i < count; i++) {
    blocks[i] = must_alloc(kind, size, 64);
    found |= blocks[i] < freed + size && freed < blocks[i] + size;
  }
  for (size_t i = 0; i < count; i++) pinfold_free(blocks[i]);
  free(blocks);
  return found;
}

static inline void mark_everything(void) { OK(pinfold_cuda_set_marks_everything(true, &error)); }

static inline void on_machine(const char *setting, const char *value) {
  skip_unless(is_fake(), "the fake driver");
  setenv(setting, value, 1);
}

/* The first allocation waits for the device, so it comes before any gate is closed. */
static inline CUcontext start_pinfold(void) {
  CUcontext context = use_primary();
  pinfold_free(must_alloc(PINFOLD_CUDA_HOST, 1, 1));
  check_balanced(PINFOLD_CUDA_HOST);
  return context;
}

static inline void on_new_thread(void *(*function)(void *), void *argument) {
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, function, argument) == 0 && pthread_join(thread, NULL) == 0);
}

static inline int exit_status(pid_t child) {
  int status;
  CHECK(waitpid(child, &status, 0) == child);
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

typedef struct {
  const char *name;
  void (*run)(void);
} test_case;
#define CASE(name) {#name, name}

static inline int run_cases(const test_case *cases, size_t count, char **argv) {
  pid_t children[count];
  for (size_t i = 0; i < count; i++) {
    if (!argv[1] && !(children[i] = fork())) _exit(execl(argv[0], argv[0], cases[i].name, (char *)NULL));
    if (!argv[1] || strcmp(argv[1], cases[i].name)) continue;
    /* A hang is a failure too. */
    alarm(is_fake() || is_under_sanitizer() ? 180 : 30);
    case_name = cases[i].name;
    cases[i].run();
    CHECK(stats_of(PINFOLD_CUDA_HOST).invalid_frees == 0);
    return 0;
  }
  CHECK(!argv[1]);
  int failures = 0;
  for (size_t i = 0; i < count; i++) {
    int status = exit_status(children[i]);
    if (status && status != SKIPPED) failures++, printf("FAILED %s, with status %d\n", cases[i].name, status);
  }
  return failures != 0;
}

#define MAIN(...)                                   \
  int main(int argc, char **argv) {                 \
    (void)argc, (void)&error;                       \
    static const test_case cases[] = {__VA_ARGS__}; \
    return run_cases(cases, COUNT(cases), argv);    \
  }

#define HOST PINFOLD_CUDA_HOST
#define COMBINED PINFOLD_CUDA_WRITE_COMBINED
#define EACH_KIND(kind) for (pinfold_kind kind = HOST; kind <= COMBINED; kind++)

#endif
