/* The edges of a thread's life and of the process's. */
#include "stress.h"
#include <errno.h>
#include <limits.h>
#include <signal.h>

static pinfold_kind kinds[KINDS];
static size_t kind_count;

static void *fill_caches(void *unused) {
  void *data[8];
  for (size_t k = 0; k < kind_count; k++)
    for (size_t size = 16; size <= 64 * KIB; size *= 4) {
      for (size_t i = 0; i < COUNT(data); i++) data[i] = must_alloc(kinds[k], size, 16);
      for (size_t i = 0; i < COUNT(data); i++) pinfold_free(data[i]);
    }
  return unused;
}

static void check_all_balanced(void) {
  for (size_t k = 0; k < kind_count; k++) check_balanced(kinds[k]);
  CHECK(stats_of(PINFOLD_ALIGNED).invalid_frees == 0);
}

static void exited_threads_leave_their_caches_to_others(void) {
  pthread_join(start_thread(fill_caches, NULL), NULL);
  size_t held = stats_of(PINFOLD_ALIGNED).held_bytes;
  for (int i = 0; i < 500; i++) pthread_join(start_thread(fill_caches, NULL), NULL);
  CHECK(stats_of(PINFOLD_ALIGNED).held_bytes <= 2 * held + 2 * MIB);
  check_all_balanced();
}

static pthread_key_t keys[2];
static _Thread_local int destructor_calls;

/* Goes on through every round of destructors, before and after the library's own. */
static void free_and_set_again(void *data) {
  pinfold_free(data);
  fill_caches(NULL);
  int call = destructor_calls++;
  /* ThreadSanitizer ends its own part in the last round. */
  if (call < 2 * (PTHREAD_DESTRUCTOR_ITERATIONS - 2)) pthread_setspecific(keys[call % 2], must_alloc(PINFOLD_ALIGNED, 100, 8));
}

static void *set_keys(void *data) {
  for (size_t i = 0; i < COUNT(keys); i++) pthread_setspecific(keys[i], ((void **)data)[i]);
  return NULL;
}

static void *use_then_set_keys(void *data) {
  return set_keys((fill_caches(NULL), data));
}

static void destructors_may_allocate_and_free(void) {
  for (int uses_first = 0; uses_first < 2; uses_first++) {
    void *data[] = {must_alloc(PINFOLD_ALIGNED, 100, 8), must_alloc(PINFOLD_LOCKED, 100, 8)};
    pthread_join(start_thread(uses_first ? use_then_set_keys : set_keys, data), NULL);
    check_all_balanced();
  }
}

static void the_smallest_stack_is_enough(void) {
  pthread_attr_t small;
  pthread_t thread;
  /* The CUDA driver has needs of its own. */
  size_t all = kind_count;
  kind_count = 2;
  pthread_attr_init(&small);
  CHECK(pthread_attr_setstacksize(&small, PTHREAD_STACK_MIN) == 0);
  CHECK(pthread_create(&thread, &small, fill_caches, NULL) == 0);
  pthread_join(thread, NULL);
  kind_count = all;
  check_all_balanced();
}

static void *work_with_a_cancellation_pending(void *finished) {
  pthread_cancel(pthread_self());
  fill_caches(NULL);
  check_all_balanced();
  *(bool *)finished = true;
  pthread_testcancel();
  return NULL;
}

static void no_call_is_a_cancellation_point(void) {
  bool finished = false;
  void *result;
  pthread_join(start_thread(work_with_a_cancellation_pending, &finished), &result);
  CHECK(finished && result == PTHREAD_CANCELED);
}

static void free_leaves_errno_alone(void) {
  void *data = must_alloc(PINFOLD_ALIGNED, 100 * MIB, 64);
  /* The report of the second free fails with EBADF. */
  close(STDERR_FILENO);
  errno = EDOM;
  pinfold_free(data);
  pinfold_free(data);
  CHECK(errno == EDOM && stats_of(PINFOLD_ALIGNED).invalid_frees == 1);
}

static void note_deletion(void *deleted, void *data) {
  (void)data;
  *(atomic_bool *)deleted = true;
}

static void start_background_threads(void) {
  static atomic_bool deleted;
  deleted = false;
  fill_caches(NULL);
  pinfold_buffer_release(pinfold_buffer_wrap(&deleted, 1, note_deletion, &deleted, NULL));
  while (!deleted) usleep(100);
}

/* A program that waits for signals on one thread must not lose them to ours. */
static void background_threads_take_no_signals(void) {
  sigset_t set;
  int taken;
  start_background_threads();
  sigemptyset(&set);
  sigaddset(&set, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &set, NULL);
  kill(getpid(), SIGTERM);
  usleep(10000);
  CHECK(sigwait(&set, &taken) == 0 && taken == SIGTERM);
}

static atomic_bool may_return;

static void delete_slowly(void *deleted, void *data) {
  while (!may_return) usleep(1000);
  note_deletion(deleted, data);
}

static void a_trim_that_gives_up_says_so(void) {
  static atomic_bool deleted;
  pinfold_error error;
  fill_caches(NULL);
  pinfold_buffer_release(pinfold_buffer_wrap(&deleted, 1, delete_slowly, &deleted, NULL));
  pinfold_trim(PINFOLD_ALIGNED, &error);
  CHECK_ERROR(error, PINFOLD_TIMED_OUT, "a deleter has not returned");
  CHECK(stats_of(PINFOLD_ALIGNED).held_bytes == 0);
  may_return = true;
  CHECK(pinfold_trim(PINFOLD_ALIGNED, NULL) == PINFOLD_OK && deleted);
}

static void the_process_ends_with_its_last_thread(void) {
  start_background_threads();
  pthread_exit(NULL);
}

static void *until_exit[2];

static void free_at_exit(void) {
  pinfold_free(until_exit[0]);
  fill_caches(NULL);
}

__attribute__((destructor)) static void free_in_the_last_destructor(void) {
  if (!until_exit[1]) return;
  pinfold_buffer_release(until_exit[1]);
  check_all_balanced();
}

static void exit_handlers_may_allocate_and_free(void) {
  atexit(free_at_exit);
  until_exit[0] = must_alloc(PINFOLD_LOCKED, 1000, 8);
  until_exit[1] = pinfold_buffer_new(PINFOLD_ALIGNED, 1000, 8, NULL);
}

static void *work_for_ever(void *unused) {
  for (;;) fill_caches(NULL), pinfold_trim(PINFOLD_ALIGNED, NULL);
  return unused;
}

static void exit_while_threads_work(useconds_t delay) {
  for (int i = 0; i < 3; i++) pthread_detach(start_thread(work_for_ever, NULL));
  start_background_threads();
  usleep(delay);
}

/* A child may outlive its alarm if only our threads are left, as they block every signal. */
static void check_ends_by_itself(pid_t child) {
  int status, tenths = 0;
  while (waitpid(child, &status, WNOHANG) == 0 && tenths++ < 600) usleep(100000);
  if (tenths > 600) kill(child, SIGKILL);
  CHECK(tenths <= 600 && status == 0);
}

int main(void) {
  alarm(PATIENCE_SECONDS);
  /* One key is older than the library's, and the other younger. */
  pthread_key_create(&keys[0], free_and_set_again);

  kinds[0] = PINFOLD_ALIGNED, kinds[1] = PINFOLD_LOCKED, kind_count = 2;
  pid_t lingering = start_child();
  if (lingering == 0) {
    /* A sanitizer's own thread would stay. */
    if (getenv("SANITIZED")) exit(0);
    the_process_ends_with_its_last_thread();
  }
  IN_CHILD(free_leaves_errno_alone());
  IN_CHILD(background_threads_take_no_signals());
  IN_CHILD(a_trim_that_gives_up_says_so());
  IN_CHILD(exit_handlers_may_allocate_and_free());
  if (!getenv("SANITIZED"))
    for (useconds_t delay = 0; delay < 20000; delay += 1000) IN_CHILD(exit_while_threads_work(delay));

  kind_count = find_kinds(kinds);
  pthread_key_create(&keys[1], free_and_set_again);
  exited_threads_leave_their_caches_to_others();
  destructors_may_allocate_and_free();
  if (!getenv("SANITIZED")) the_smallest_stack_is_enough();
  no_call_is_a_cancellation_point();
  check_ends_by_itself(lingering);
}
