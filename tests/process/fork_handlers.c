/* A library guards a mutex with pthread_atfork, allocates under it, and allocates in its handlers.
 * One such library registers before pinfold does, where linking allows that, and one after. */
#include "../stress/stress.h"

static struct library {
  pthread_mutex_t mutex;
  void *buffer;
} early = {PTHREAD_MUTEX_INITIALIZER, NULL}, late = {PTHREAD_MUTEX_INITIALIZER, NULL};
static atomic_bool stop;

/* A handler may need malloc no more than it could call it itself, so this one only frees. */
static void drop_buffer(struct library *library) {
  pinfold_free(library->buffer);
  library->buffer = NULL;
  pthread_mutex_unlock(&library->mutex);
}

static void lock_early(void) { pthread_mutex_lock(&early.mutex); }
static void unlock_early(void) { pthread_mutex_unlock(&early.mutex); }
static void early_child(void) { alarm(PATIENCE_SECONDS), drop_buffer(&early); }

static void lock_late(void) {
  pthread_mutex_lock(&late.mutex);
  pinfold_free(must_alloc(PINFOLD_ALIGNED, 70 * MIB, 64));
}
static void unlock_late(void) { pthread_mutex_unlock(&late.mutex); }
static void late_child(void) {
  drop_buffer(&late);
  late.buffer = must_alloc(PINFOLD_LOCKED, 100, 64);
}

/* jemalloc registers its handlers when it is first called, and a thread that has the mutex needs it. */
__attribute__((constructor(101))) static void register_early(void) {
  void *volatile first = malloc(1);
  free(first);
  pthread_atfork(lock_early, unlock_early, early_child);
}

static void *allocate_under_mutex(void *argument) {
  struct library *library = argument;
  for (size_t step = 0; !stop; step++, usleep(1)) {
    pthread_mutex_lock(&library->mutex);
    pinfold_free(library->buffer);
    library->buffer = must_alloc(PINFOLD_ALIGNED, 1 + step * 997 % 100000, 64);
    pthread_mutex_unlock(&library->mutex);
  }
  return NULL;
}

/* Trimming frees the pool's records, so this thread is often in malloc with the pool's locks. */
static void *allocate_and_trim(void *unused) {
  for (size_t step = 0; !stop; step++) {
    pinfold_free(must_alloc(PINFOLD_ALIGNED, 1 + step * 131 % 30000, 64));
    if (step % 50 == 0) pinfold_trim(PINFOLD_ALIGNED, NULL);
  }
  return unused;
}

static void work_in_child(void) {
  CHECK(!early.buffer && late.buffer);
  pinfold_free(memset(must_alloc(PINFOLD_ALIGNED, 5000, 64), 1, 5000));
  CHECK(pinfold_trim(PINFOLD_ALIGNED, NULL) == PINFOLD_OK);
  pinfold_stats stats = stats_of(PINFOLD_ALIGNED);
  /* The third thread may have had a buffer in hand. */
  CHECK(stats.invalid_frees == 0 && stats.live_bytes <= 30000);
  _exit(0);
}

int main(void) {
  alarm(PATIENCE_SECONDS);
  setvbuf(stdout, NULL, _IONBF, 0);
  pthread_atfork(lock_late, unlock_late, late_child);
  pthread_t threads[] = {start_thread(allocate_under_mutex, &early), start_thread(allocate_under_mutex, &late),
                         start_thread(allocate_and_trim, NULL)};
  for (uint64_t forks = setting("FORKS", 500); forks > 0; forks--) IN_CHILD(work_in_child());
  stop = true;
  for (size_t t = 0; t < COUNT(threads); t++) pthread_join(threads[t], NULL);
  pinfold_free(early.buffer), pinfold_free(late.buffer);
  check_balanced(PINFOLD_ALIGNED);
}
