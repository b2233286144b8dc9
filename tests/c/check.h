/* What the C tests share. */
#ifndef PINFOLD_TEST_CHECK_H
#define PINFOLD_TEST_CHECK_H

#include <errno.h>
#include <pinfold.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define COUNT(array) (sizeof(array) / sizeof *(array))

#define CHECK(condition)                                                \
  do {                                                                  \
    if (!(condition)) {                                                 \
      printf("%s:%d: failed: %s\n", __FILE__, __LINE__, #condition);    \
      exit(1);                                                          \
    }                                                                   \
  } while (0)

/* The error has this status, and its message has these words. */
#define CHECK_ERROR(error, expected, words)                                            \
  do {                                                                                 \
    if ((error).status != (expected) || !strstr((error).message, words)) {             \
      printf("%s:%d: wanted %s with \"%s\", got %d: %s\n", __FILE__, __LINE__,         \
             #expected, words, (int)(error).status, (error).message);                  \
      exit(1);                                                                         \
    }                                                                                  \
  } while (0)

static inline pinfold_stats stats_of(pinfold_kind kind) {
  pinfold_stats stats;
  CHECK(pinfold_get_stats(kind, &stats, NULL) == PINFOLD_OK);
  return stats;
}

static inline void *must_alloc(pinfold_kind kind, size_t size, size_t align) {
  pinfold_error error;
  void *data = pinfold_alloc(kind, size, align, &error);
  if (!data) printf("%s\n", error.message);
  CHECK(data && error.status == PINFOLD_OK && (uintptr_t)data % align == 0);
  return data;
}

static inline bool all_bytes_are(const void *data, int byte, size_t size) {
  const unsigned char *bytes = (const unsigned char *)data;
  return size == 0 || (bytes[0] == (unsigned char)byte && memcmp(bytes, bytes + 1, size - 1) == 0);
}

/* Nothing is live, and after a trim nothing is held. */
static inline void check_balanced(pinfold_kind kind) {
  CHECK(pinfold_trim(kind, NULL) == PINFOLD_OK);
  CHECK(stats_of(kind).live_bytes == 0);
  CHECK(stats_of(kind).held_bytes == 0);
}

/* A figure in bytes from a file that has it in KiB. */
static inline size_t bytes_in(const char *path, const char *label) {
  char line[256];
  size_t kib = SIZE_MAX;
  FILE *file = fopen(path, "r");
  CHECK(file);
  while (fgets(line, sizeof line, file))
    if (strncmp(line, label, strlen(label)) == 0) kib = strtoul(line + strlen(label), NULL, 10);
  fclose(file);
  CHECK(kib != SIZE_MAX);
  return kib * KIB;
}

/* A figure such as "VmRSS:". */
static inline size_t process_bytes(const char *label) { return bytes_in("/proc/self/status", label); }

static inline size_t huge_page_bytes(void) { return bytes_in("/proc/self/smaps_rollup", "AnonHugePages:"); }

/* These ask the machine and not the library, so that a fault in that cannot pass for a reason to skip. */
static inline bool file_has(const char *path, const char *words) {
  char line[256] = "";
  FILE *file = fopen(path, "r");
  bool has = file && fgets(line, sizeof line, file) && strstr(line, words);
  if (file) fclose(file);
  return has;
}

static inline bool has_huge_pages(void) {
  return file_has("/sys/kernel/mm/transparent_hugepage/hpage_pmd_size", "2097152") &&
         !file_has("/sys/kernel/mm/transparent_hugepage/enabled", "[never]");
}

static inline bool has_io_uring(void) { return syscall(SYS_io_uring_setup, 0, NULL) == -1 && errno == EFAULT; }

/* Whether a kind may be missing here for a reason of the machine's. */
static inline bool may_lack(pinfold_kind kind) {
  if (kind == PINFOLD_CONTIGUOUS) return geteuid() != 0 || !has_huge_pages() || !has_io_uring();
  return kind == PINFOLD_LOCKED ? geteuid() != 0 : kind != PINFOLD_ALIGNED && !getenv("NEEDS_CUDA");
}

#endif
