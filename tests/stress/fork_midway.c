/* The process forks while another thread is stopped in each of the library's calls to libc in turn,
 * with whatever locks it has there. The child must find all of its own buffers whole. */
#include "failing_calls.h"
#include <semaphore.h>

enum { NO_SUCH_CALL = 3 };

static pinfold_kind kind;
static sem_t stopped;
static atomic_bool is_finished;

static void stop_for_good(void) {
  sem_post(&stopped);
  for (;;) pause();
}

static void *work(void *unused) {
  static const size_t sizes[] = {100, 100, 3000, 50000, 3 * MIB, 20000};
  void *data[COUNT(sizes)];
  for (int round = 0; round < 2; round++) {
    for (size_t i = 0; i < COUNT(sizes); i++) data[i] = must_alloc(kind, sizes[i], 64);
    CHECK(data[3] = pinfold_realloc(kind, data[3], 300000, 64, NULL));
    pinfold_buffer_release(pinfold_buffer_share(data[2], 10, NULL));
    pinfold_buffer_release(pinfold_buffer_wrap(data, 10, NULL, NULL, NULL));
    for (size_t i = 0; i < COUNT(sizes); i++) pinfold_free(data[i]);
    pinfold_trim(kind, NULL);
  }
  is_finished = true;
  sem_post(&stopped);
  return unused;
}

static const size_t own_sizes[] = {100, 3000, 50000, MIB};
static void *own[COUNT(own_sizes)];
static pinfold_buffer *share, *wrapped;

static void use_in_child(void) {
  pinfold_info info;
  size_t live = stats_of(kind).live_bytes, own_bytes = 3000;
  CHECK(kind != PINFOLD_LOCKED || process_bytes("VmLck:") >= MIB);
  for (size_t i = 0; i < 200; i++) {
    size_t size = own_sizes[i % COUNT(own)];
    pinfold_free(memset(must_alloc(kind, size, 64), 0, size));
  }
  for (size_t i = 0; i < COUNT(own); i++) {
    CHECK(pinfold_lookup(own[i], &info, NULL) == PINFOLD_OK && info.size == own_sizes[i]);
    CHECK(all_bytes_are(own[i], 7, own_sizes[i]));
    pinfold_free(own[i]), own_bytes += own_sizes[i];
  }
  CHECK(all_bytes_are(pinfold_buffer_data(share), 9, 3000));
  CHECK(pinfold_lookup(&wrapped, &info, NULL) == PINFOLD_OK && info.origin == PINFOLD_ORIGIN_WRAPPED);
  pinfold_buffer_release(share), pinfold_buffer_release(wrapped);
  CHECK(pinfold_trim(kind, NULL) == PINFOLD_OK);
  /* Only the lost thread's buffers are left, with their slabs and their rounding. */
  pinfold_stats stats = stats_of(kind);
  CHECK(stats.invalid_frees == 0 && stats.live_bytes == live - own_bytes);
  CHECK(stats.held_bytes <= stats.live_bytes + (stats.live_bytes ? 256 * KIB : 0));
}

static void fork_at(long call) {
  for (size_t i = 0; i < COUNT(own); i++) own[i] = memset(must_alloc(kind, own_sizes[i], 64), 7, own_sizes[i]);
  void *shared = memset(must_alloc(kind, 3000, 64), 9, 3000);
  share = pinfold_buffer_share(shared, 3000, NULL), wrapped = pinfold_buffer_wrap(&wrapped, 1, NULL, NULL, NULL);
  pinfold_free(shared);
  sem_init(&stopped, 0, 0);
  failing.instead = stop_for_good;
  fail_calls(call, call);
  start_thread(work, NULL);
  sem_wait(&stopped);
  failing.last = 0;
  IN_CHILD(use_in_child());
  _exit(is_finished ? NO_SUCH_CALL : 0);
}

int main(void) {
  for (kind = PINFOLD_ALIGNED; kind <= PINFOLD_LOCKED; kind++) {
    long call = 1;
    for (int status = 0; status != NO_SUCH_CALL; call++) {
      pid_t child = start_child();
      if (child == 0) fork_at(call);
      status = status_of(child);
      if (status != 0 && status != NO_SUCH_CALL) printf("%s, call %ld\n", kind_names[kind], call), exit(1);
    }
    printf("%s: forked in %ld calls\n", kind_names[kind], call - 2);
    CHECK(call > 20);
  }
}
