/* Stands between the library and libc, and fails the calls that it is told to. */
#ifndef PINFOLD_TEST_FAILING_CALLS_H
#define PINFOLD_TEST_FAILING_CALLS_H

#include "stress.h"
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/syscall.h>

/* The library's calls are counted from 1. Those from `first` to `last` fail. */
static struct {
  atomic_long calls, first, last;
  const char *_Atomic first_name;
  void (*instead)(void); /* if set, they call this and then succeed */
  uintptr_t code_start, code_end;
} failing;

static int find_library(struct dl_phdr_info *object, size_t size, void *unused) {
  (void)size, (void)unused;
  for (int i = 0; i < object->dlpi_phnum && strstr(object->dlpi_name, "libpinfold"); i++)
    if (object->dlpi_phdr[i].p_type == PT_LOAD && object->dlpi_phdr[i].p_flags & PF_X) {
      failing.code_start = object->dlpi_addr + object->dlpi_phdr[i].p_vaddr;
      failing.code_end = failing.code_start + object->dlpi_phdr[i].p_memsz;
    }
  return 0;
}

static void fail_calls(long first, long last) {
  dl_iterate_phdr(find_library, NULL);
  CHECK(failing.code_end);
  failing.calls = 0;
  failing.first = first;
  failing.last = last;
}

static bool fails(void *caller, const char *name, int code) {
  if ((uintptr_t)caller < failing.code_start || (uintptr_t)caller >= failing.code_end) return false;
  long call = ++failing.calls;
  if (call < failing.first || call > failing.last) return false;
  if (failing.instead) return failing.instead(), false;
  if (call == failing.first) failing.first_name = name;
  errno = code;
  return true;
}

#define FAILS(code) fails(__builtin_return_address(0), __func__, code)
#define STAND_IN(type, name, parameters, code, refusal, call) \
  type name parameters { return FAILS(code) ? refusal : call; }

void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t);
STAND_IN(void *, malloc, (size_t size), ENOMEM, NULL, __libc_malloc(size))
STAND_IN(void *, calloc, (size_t count, size_t size), ENOMEM, NULL, __libc_calloc(count, size))
STAND_IN(void *, realloc, (void *old, size_t size), ENOMEM, NULL, __libc_realloc(old, size))
STAND_IN(int, posix_memalign, (void **data, size_t align, size_t size), ENOMEM, ENOMEM, NEXT(posix_memalign)(data, align, size))

STAND_IN(void *, mmap, (void *at, size_t len, int access, int flags, int file, off_t offset), ENOMEM, MAP_FAILED,
         NEXT(mmap)(at, len, access, flags, file, offset))
STAND_IN(int, munmap, (void *at, size_t len), ENOMEM, -1, NEXT(munmap)(at, len))
STAND_IN(int, mprotect, (void *at, size_t len, int access), ENOMEM, -1, NEXT(mprotect)(at, len, access))
STAND_IN(int, mincore, (void *at, size_t len, unsigned char *flags), EAGAIN, -1, NEXT(mincore)(at, len, flags))
STAND_IN(int, madvise, (void *at, size_t len, int advice), EAGAIN, -1, NEXT(madvise)(at, len, advice))
STAND_IN(int, mlock, (const void *at, size_t len), EAGAIN, -1, NEXT(mlock)(at, len))
STAND_IN(int, mlock2, (const void *at, size_t len, unsigned flags), EAGAIN, -1, NEXT(mlock2)(at, len, flags))
STAND_IN(int, munlock, (const void *at, size_t len), ENOMEM, -1, NEXT(munlock)(at, len))

STAND_IN(int, pthread_create, (pthread_t *thread, const pthread_attr_t *how, void *(*run)(void *), void *argument),
         EAGAIN, EAGAIN, NEXT(pthread_create)(thread, how, run, argument))
STAND_IN(int, pthread_key_create, (pthread_key_t *key, void (*destructor)(void *)), EAGAIN, EAGAIN,
         NEXT(pthread_key_create)(key, destructor))
STAND_IN(int, pthread_setspecific, (pthread_key_t key, const void *value), ENOMEM, ENOMEM, NEXT(pthread_setspecific)(key, value))

/* The library creates no file, so there is no mode to pass on. */
STAND_IN(int, open64, (const char *path, int flags, ...), EMFILE, -1, NEXT(open64)(path, flags))
STAND_IN(ssize_t, read, (int file, void *to, size_t size), EIO, -1, NEXT(read)(file, to, size))
STAND_IN(ssize_t, pread64, (int file, void *to, size_t size, off64_t at), EIO, -1, NEXT(pread64)(file, to, size, at))

/* membarrier and io_uring. A futex call cannot fail for want of anything. */
long syscall(long number, ...) {
  SYSCALL_ARGUMENTS(a, number);
  if (number != SYS_futex && FAILS(EPERM)) return -1;
  return NEXT(syscall)(number, a[0], a[1], a[2], a[3], a[4], a[5]);
}

#endif
