/* Readings of physical memory that owe nothing to the library, and ways to make pages move. */
#ifndef PINFOLD_TEST_PAGES_H
#define PINFOLD_TEST_PAGES_H

#define _GNU_SOURCE
#include "../c/check.h"
#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25
#endif

#define PAGE ((size_t)sysconf(_SC_PAGESIZE))
#define HUGE (2 * MIB)
enum { SKIPPED = 77 };

static inline void skip_unless(bool condition, const char *reason) {
  if (!condition) printf("skipped: %s\n", reason), exit(SKIPPED);
}

/* The number in a kernel file, or -1. */
static inline long setting(const char *path) {
  long value = -1;
  FILE *file = fopen(path, "r");
  if (file && fscanf(file, "%ld", &value) != 1) value = -1;
  if (file) fclose(file);
  return value;
}

static inline bool set_setting(const char *path, long value) {
  int file = open(path, O_WRONLY);
  bool is_set = file >= 0 && dprintf(file, "%ld\n", value) > 0;
  if (file >= 0) close(file);
  return is_set;
}

/* The physical address of a byte in the process `pid`, or 0 if it is absent or hidden. */
static inline uint64_t physical_in(pid_t pid, const void *address) {
  char path[64];
  uint64_t entry = 0;
  snprintf(path, sizeof path, "/proc/%d/pagemap", pid);
  int file = open(path, O_RDONLY);
  bool is_read = pread(file, &entry, 8, (uintptr_t)address / PAGE * 8) == 8;
  close(file);
  uint64_t frame = is_read && entry >> 63 ? entry << 9 >> 9 : 0;
  return frame ? frame * PAGE + (uintptr_t)address % PAGE : 0;
}

static inline uint64_t physical_of(const void *address) { return physical_in(getpid(), address); }

/* Checks that every page follows the one before, and gives the first byte's physical address. */
static inline uint64_t one_run_in(pid_t pid, const char *data, size_t size) {
  uint64_t start = physical_in(pid, data);
  CHECK(start != 0);
  for (size_t offset = PAGE; offset < size; offset += PAGE) CHECK(physical_in(pid, data + offset) == start + offset);
  CHECK(size == 0 || physical_in(pid, data + size - 1) == start + size - 1);
  return start;
}

/* The same in this process, where the library must agree. */
static inline uint64_t one_run(const char *data, size_t size) {
  uint64_t start = one_run_in(getpid(), data, size), told = 0;
  CHECK(pinfold_physical_address(data + size / 2, &told, NULL) == PINFOLD_OK && told == start + size / 2);
  return start;
}

static inline void need_root_and_huge_pages(void) {
  int on_stack = 0;
  setvbuf(stdout, NULL, _IONBF, 0);
  skip_unless(geteuid() == 0 && physical_of(&on_stack), "pagemap shows physical addresses only to root");
  skip_unless(has_huge_pages(), "there are no transparent huge pages of 2 MiB");
  skip_unless(has_io_uring(), "io_uring is not permitted");
}

static inline void need_no_reserved_pages(void) {
  char line[128];
  FILE *meminfo = fopen("/proc/meminfo", "r");
  while (fgets(line, sizeof line, meminfo))
    if (!strncmp(line, "Hugetlb:", 8)) skip_unless(atol(line + 8) == 0, "hugetlb pages are reserved already");
  fclose(meminfo);
}

static inline int wait_for(pid_t child) {
  int status;
  CHECK(child > 0 && waitpid(child, &status, 0) == child);
  return WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
}

/* The exit status of `body` in a child, or minus the signal that ended it. */
static inline int in_child(void (*body)(void)) {
  pid_t child = fork();
  sigset_t none;
  sigemptyset(&none);
  if (child == 0) sigprocmask(SIG_SETMASK, &none, NULL), body(), exit(0);
  return wait_for(child);
}

/* This moves every page that is merely locked. */
static inline void write_after_fork(char *data, size_t size) {
  int gate[2];
  CHECK(pipe(gate) == 0);
  pid_t child = fork();
  if (child == 0) close(gate[1]), _exit(read(gate[0], gate, 1));
  for (volatile char *byte = data; byte < data + size; byte += PAGE) *byte = *byte;
  close(gate[0]), close(gate[1]);
  CHECK(wait_for(child) == 0);
}

static inline void try_to_move(char *data, size_t size) {
  write_after_fork(data, size);
  char *first = (char *)((uintptr_t)data / HUGE * HUGE);
  for (char *page = first; page < data + size; page += HUGE) {
    madvise(page, HUGE, MADV_COLLAPSE);
    madvise(page, PAGE, MADV_PAGEOUT);
  }
  if (geteuid() == 0) CHECK(set_setting("/proc/sys/vm/compact_memory", 1));
}

/* Such a process cannot open its own pagemap, unless it is made dumpable again. */
static inline void become_nobody(size_t lock_limit) {
  CHECK(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){lock_limit, lock_limit}) == 0);
  CHECK(setgroups(0, NULL) == 0 && setgid(65534) == 0 && setuid(65534) == 0);
}

/* What a container's default seccomp profile does. */
static inline void forbid_io_uring(void) {
  struct sock_filter rules[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_io_uring_setup, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  };
  CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
  CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){COUNT(rules), rules}) == 0);
}

/* The bytes registered with this process's rings. VmPin leaves out root's huge pages on some kernels. */
static inline size_t registered_bytes(void) {
  size_t total = 0, size;
  for (int file = 0; file < 64; file++) {
    char path[64], line[128];
    snprintf(path, sizeof path, "/proc/self/fdinfo/%d", file);
    FILE *info = fopen(path, "r");
    /* Linux 6.1 shows an empty slot as one byte. */
    while (info && fgets(line, sizeof line, info))
      if (sscanf(line, " %*u: 0x%*x/%zu", &size) == 1 && size > 1) total += size;
    if (info) fclose(info);
  }
  return total;
}

static inline void check_nothing_held(void) {
  check_balanced(PINFOLD_CONTIGUOUS);
  /* Older kernels let go of the pages a moment later. */
  for (int tries = 0; tries < 300 && process_bytes("VmPin:") > 0; tries++) usleep(10000);
  CHECK(registered_bytes() == 0);
  CHECK(process_bytes("VmPin:") == 0);
  CHECK(process_bytes("HugetlbPages:") == 0);
}

#endif
