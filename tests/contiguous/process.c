/* Programs that end their main thread, or close every descriptor as a daemon does. */
#include "pages.h"
#include <pthread.h>

static void *go_on_without_main(void *main_thread) {
  uint64_t physical = 0;
  CHECK(pthread_join((pthread_t)main_thread, NULL) == 0);
  /* The kernel lets go of the thread's memory a moment after the join. */
  while (physical_of(&physical)) usleep(1000);
  char *data = must_alloc(PINFOLD_CONTIGUOUS, HUGE, 64);
  CHECK(pinfold_physical_address(data, &physical, NULL) == PINFOLD_OK && physical == one_run_in(gettid(), data, HUGE));
  exit(0);
}

static void it_works_after_the_main_thread_has_exited(void) {
  pthread_t other;
  CHECK(pthread_create(&other, NULL, go_on_without_main, (void *)pthread_self()) == 0);
  pthread_exit(NULL);
}

static int own_files[16];

static void check_own_files_are_open(void) {
  for (size_t i = 0; i < COUNT(own_files); i++) CHECK(write(own_files[i], "", 1) == 1);
}

static void descriptors_that_took_our_numbers_are_left_alone(void) {
  /* No thread of ours then has a file open. */
  pinfold_set_idle_return(PINFOLD_CONTIGUOUS, PINFOLD_NEVER, NULL);
  char *before = must_alloc(PINFOLD_CONTIGUOUS, HUGE, 64);
  uint64_t start = one_run(before, HUGE);
  for (int file = 3; file < 64; file++) close(file);
  for (size_t i = 0; i < COUNT(own_files); i++) own_files[i] = open("/dev/null", O_WRONLY);
  char *after = must_alloc(PINFOLD_CONTIGUOUS, HUGE, 64);
  CHECK(in_child(check_own_files_are_open) == 0 && registered_bytes() == HUGE);
  try_to_move(before, HUGE);
  CHECK(one_run(before, HUGE) == start);
  pinfold_free(before), pinfold_free(after);
  check_balanced(PINFOLD_CONTIGUOUS);
  check_own_files_are_open();
}

int main(void) {
  need_root_and_huge_pages();
  CHECK(in_child(it_works_after_the_main_thread_has_exited) == 0);
  CHECK(in_child(descriptors_that_took_our_numbers_are_left_alone) == 0);
}
