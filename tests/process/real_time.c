/* Our threads keep out of the way, and a steady loop can run with no call to the kernel. */
#include "../stress/stress.h"
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <linux/filter.h>
#include <linux/membarrier.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <stdarg.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

static atomic_int thread_starts, barriers;
static bool refuses_threads;

int pthread_create(pthread_t *thread, const pthread_attr_t *how, void *(*run)(void *), void *argument) {
  thread_starts++;
  return refuses_threads ? EAGAIN : NEXT(pthread_create)(thread, how, run, argument);
}

/* Registering for membarrier stalls for milliseconds, and using it interrupts every thread. */
long syscall(long number, ...) {
  SYSCALL_ARGUMENTS(a, number);
  barriers += number == SYS_membarrier && (int)a[0] != MEMBARRIER_CMD_QUERY;
  return NEXT(syscall)(number, a[0], a[1], a[2], a[3], a[4], a[5]);
}

static pid_t thread_named(const char *wanted) {
  pid_t found = 0;
  DIR *tasks = opendir("/proc/self/task");
  for (struct dirent *task; !found && (task = readdir(tasks));) {
    char path[300], name[32] = "";
    snprintf(path, sizeof path, "/proc/self/task/%s/comm", task->d_name);
    FILE *file = fopen(path, "r");
    if (file && fscanf(file, "%31s", name) == 1 && !strcmp(name, wanted)) found = atoi(task->d_name);
    if (file) fclose(file);
  }
  closedir(tasks);
  return found;
}

static void our_threads_are_scheduled_as_the_process_started(void) {
  cpu_set_t at_start, narrow, ours;
  CHECK(sched_getaffinity(0, sizeof at_start, &at_start) == 0);
  CPU_ZERO(&narrow);
  CPU_SET(sched_getcpu(), &narrow);
  CHECK(sched_setaffinity(0, sizeof narrow, &narrow) == 0);
  if (sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){.sched_priority = 1}) != 0) puts("skipped: SCHED_FIFO is not permitted");
  if (CPU_COUNT(&at_start) == 1) puts("skipped: there is one CPU");
  pid_t idle;
  while (!(idle = thread_named("pinfold-idle"))) pinfold_free(must_alloc(PINFOLD_ALIGNED, 100 * MIB, 64)), usleep(1000);
  CHECK(sched_getaffinity(idle, sizeof ours, &ours) == 0 && CPU_EQUAL(&ours, &at_start));
  CHECK(sched_getscheduler(idle) == SCHED_OTHER);
}

static void the_first_allocation_does_not_stall(void) {
  /* No tick can then come on a slow machine, and be counted. */
  pinfold_set_idle_return(PINFOLD_ALIGNED, 1000000, NULL);
  pinfold_free(must_alloc(PINFOLD_ALIGNED, 64, 64));
  CHECK(barriers == 0);
}

static void a_thread_that_cannot_start_is_not_tried_on_every_miss(void) {
  refuses_threads = true;
  for (int miss = 0; miss < 10000; miss++) pinfold_free(must_alloc(PINFOLD_ALIGNED, 64, 8192));
  CHECK(thread_starts > 0 && thread_starts < 100);
  check_balanced(PINFOLD_ALIGNED);
}

static void await_held(pinfold_kind kind, size_t most) {
  while (stats_of(kind).held_bytes > most) usleep(1000);
}

static void idle_return_can_be_set_and_turned_off(pinfold_kind kind) {
  pinfold_error error;
  CHECK(pinfold_set_idle_return(kind, PINFOLD_NEVER, NULL) == PINFOLD_OK);
  pinfold_free(must_alloc(kind, 2 * MIB, 64));
  usleep(3200000);
  CHECK(stats_of(kind).held_bytes >= 2 * MIB);
  /* At the default, a hundred returns would outlast the alarm. */
  alarm(90);
  CHECK(pinfold_set_idle_return(kind, 3, NULL) == PINFOLD_OK);
  for (int round = 0; round < 100; round++) await_held(kind, 0), pinfold_free(must_alloc(kind, 2 * MIB, 64));

  CHECK(pinfold_reserve(kind, 3 * MIB, NULL) == PINFOLD_OK);
  usleep(100000);
  CHECK(stats_of(kind).held_bytes >= 3 * MIB);
  CHECK(pinfold_reserve(kind, 0, NULL) == PINFOLD_OK);
  pinfold_free(must_alloc(kind, 64, 64));
  await_held(kind, 0);

  pinfold_set_idle_return(kind, -5, &error);
  CHECK_ERROR(error, PINFOLD_INVALID_ARGUMENT, "-5 ms is negative");
  pinfold_set_limit(kind, MIB, NULL);
  pinfold_reserve(kind, 2 * MIB, &error);
  CHECK_ERROR(error, PINFOLD_LIMIT_REACHED, "the limit is");
  CHECK(pinfold_reserve(kind, MIB, NULL) == PINFOLD_OK);
  check_balanced(kind);
}

static void allow_only_getrusage_and_exit(void) {
  struct sock_filter rules[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_getrusage, 2, 0),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 1, 0),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  };
  CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
  CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){COUNT(rules), rules}) == 0);
}

static void run_loop(uint64_t *random, int steps) {
  static void *live[256];
  while (steps-- > 0) {
    void **place = &live[below(random, COUNT(live))];
    size_t size = 1 + below(random, steps % 100 ? 64 * KIB : MIB);
    pinfold_free(*place);
    *place = (steps % 200 ? pinfold_alloc : pinfold_alloc_zeroed)(PINFOLD_ALIGNED, size, 64, NULL);
    ((volatile char *)*place)[size - 1] = 1;
  }
}

static void a_steady_loop_meets_nothing_of_ours(void) {
  struct rusage before, after;
  uint64_t random = setting("SEED", 1);
  pinfold_set_huge_pages(false);
  CHECK(pinfold_set_idle_return(PINFOLD_ALIGNED, PINFOLD_NEVER, NULL) == PINFOLD_OK);
  CHECK(pinfold_reserve(PINFOLD_ALIGNED, 200 * MIB, NULL) == PINFOLD_OK);
  CHECK(process_bytes("VmRSS:") >= 200 * MIB);
  run_loop(&random, 2000000);
  CHECK(thread_named("pinfold-idle") == 0 && barriers == 0);
  allow_only_getrusage_and_exit();
  getrusage(RUSAGE_SELF, &before);
  run_loop(&random, 2000000);
  getrusage(RUSAGE_SELF, &after);
  /* The buffers' pages never fault. A few of the records' may, at a new peak. */
  _exit(after.ru_minflt - before.ru_minflt > 50);
}

int main(void) {
  IN_CHILD(our_threads_are_scheduled_as_the_process_started());
  IN_CHILD(the_first_allocation_does_not_stall());
  IN_CHILD(a_thread_that_cannot_start_is_not_tried_on_every_miss());
  pid_t locked = start_child();
  if (locked == 0) idle_return_can_be_set_and_turned_off(PINFOLD_LOCKED), exit(0);
  IN_CHILD(idle_return_can_be_set_and_turned_off(PINFOLD_ALIGNED));
  CHECK(status_of(locked) == 0);
  IN_CHILD(a_steady_loop_meets_nothing_of_ours());
}
