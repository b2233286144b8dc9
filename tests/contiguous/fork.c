/* A child gets none of its parent's Contiguous memory, and can have its own. */
#include "pages.h"
#include <pthread.h>
#include <stdatomic.h>

static char *inherited;
static pinfold_physical_layout *inherited_layout;

static void allocate_afresh(void) {
  char *data = must_alloc(PINFOLD_CONTIGUOUS, 1000, 64);
  one_run(memset(data, 9, 1000), 1000);
  pinfold_free(data);
}

static void use_the_library(void) {
  pinfold_error error;
  uint64_t physical;
  pinfold_physical_address(inherited, &physical, &error);
  CHECK_ERROR(error, PINFOLD_MEMORY_LOST, "across a fork");
  CHECK(!pinfold_physical_layout_new(inherited, 1, &error) && error.status == PINFOLD_MEMORY_LOST);
  char *own = must_alloc(PINFOLD_CONTIGUOUS, HUGE, 64);
  uint64_t start = one_run(own, HUGE);
  allocate_afresh();
  CHECK(in_child(allocate_afresh) == 0);

  /* Letting go of what was the parent's must let go of nothing that is the child's. */
  pinfold_physical_layout_free(inherited_layout);
  pinfold_free(inherited);
  pinfold_trim(PINFOLD_CONTIGUOUS, NULL);
  CHECK(stats_of(PINFOLD_CONTIGUOUS).invalid_frees == 0 && stats_of(PINFOLD_CONTIGUOUS).held_bytes == HUGE);
  CHECK(registered_bytes() == HUGE && one_run(own, HUGE) == start);
  pinfold_free(own);
  check_nothing_held();
}

static void touch_the_parents_buffer(void) {
  void *page = (void *)((uintptr_t)inherited / PAGE * PAGE);
  CHECK(mmap(page, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != page);
  setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
  *(volatile char *)inherited = 1;
}

/* Its rings would keep the parent's pages after the parent has exited. */
static void hold_no_ring(void) {
  char line[512];
  FILE *maps = fopen("/proc/self/maps", "r");
  while (fgets(line, sizeof line, maps)) CHECK(!strstr(line, "[io_uring]"));
  for (int file = 0; file < 64; file++) {
    char path[32], target[64] = "";
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    CHECK(readlink(path, target, sizeof target - 1) < 0 || !strstr(target, "[io_uring]"));
  }
}

static atomic_bool stopping;

static void *churn(void *buffer) {
  while (!stopping) {
    pinfold_free(must_alloc(PINFOLD_CONTIGUOUS, HUGE, 64));
    pinfold_trim(PINFOLD_CONTIGUOUS, NULL);
    pinfold_physical_layout_free(pinfold_physical_layout_new(buffer, MIB, NULL));
  }
  return NULL;
}

static void *allocate_inherited(void *unused) {
  inherited = memset(must_alloc(PINFOLD_CONTIGUOUS, 1000, 64), 3, 1000);
  return unused;
}

int main(void) {
  need_root_and_huge_pages();
  /* The ring must outlive the thread that made it. */
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, allocate_inherited, NULL) == 0 && pthread_join(thread, NULL) == 0);
  void *ordinary = must_alloc(PINFOLD_ALIGNED, MIB, 64);
  CHECK((inherited_layout = pinfold_physical_layout_new(ordinary, MIB, NULL)));
  pinfold_free(must_alloc(PINFOLD_CONTIGUOUS, 1000, 64));
  uint64_t start = one_run(inherited, 1000);

  CHECK(in_child(use_the_library) == 0);
  CHECK(in_child(touch_the_parents_buffer) == -SIGSEGV);
  CHECK(in_child(hold_no_ring) == 0);
  CHECK(registered_bytes() == HUGE + MIB);

  CHECK(pthread_create(&thread, NULL, churn, ordinary) == 0);
  for (int i = 0; i < 100; i++) CHECK(in_child(allocate_afresh) == 0);
  stopping = true;
  pthread_join(thread, NULL);

  CHECK(one_run(inherited, 1000) == start && all_bytes_are(inherited, 3, 1000));
  pinfold_physical_layout_free(inherited_layout);
  pinfold_free(inherited), pinfold_free(ordinary);
  check_nothing_held();
}
