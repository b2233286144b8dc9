/* What the C tests share. */
#ifndef PINFOLD_TEST_CHECK_H
#define PINFOLD_TEST_CHECK_H

#include <pinfold.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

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

static inline bool has_huge_pages(void) {
  pinfold_machine machine;
  CHECK(pinfold_get_machine(&machine, NULL) == PINFOLD_OK);
  return machine.transparent_huge_page_size == 2 * MIB && strcmp(machine.transparent_huge_page_mode, "never") != 0;
}

#endif
