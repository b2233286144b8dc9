/* Opens and closes the library, and a plugin with the static one and much thread-local
 * storage inside, while threads that have used it live on. */
#include "stress.h"
#include <dlfcn.h>

#define FUNCTION(library, symbol) ((__typeof__(symbol) *)dlsym(library, #symbol))

static pthread_barrier_t meeting;
static const char *name;
static void *library;

static void *open_library(void) {
  void *opened = dlopen(name, RTLD_NOW);
  if (!opened) printf("%s\n", dlerror());
  CHECK(opened);
  return opened;
}

/* Starts before the library is loaded, and exits with a full cache after it is closed. */
static void *use_and_linger(void *unused) {
  pthread_barrier_wait(&meeting);
  for (size_t size = 1; size < MIB; size *= 3) {
    void *data = FUNCTION(library, pinfold_alloc)(PINFOLD_ALIGNED, size, 64, NULL);
    CHECK(data);
    FUNCTION(library, pinfold_free)(memset(data, 1, size));
  }
  pthread_barrier_wait(&meeting);
  pthread_barrier_wait(&meeting);
  return unused;
}

static void open_and_close_often(void) {
  void *survivor = NULL;
  pinfold_stats stats;
  CHECK(!dlopen(name, RTLD_NOW | RTLD_NOLOAD));
  pthread_barrier_init(&meeting, NULL, 2);
  /* More rounds than there are thread keys, should each load take one. */
  for (int round = 0; round < 1100; round++) {
    pthread_t thread = start_thread(use_and_linger, NULL);
    library = open_library();
    CHECK(!survivor || all_bytes_are(survivor, 7, 1000));
    FUNCTION(library, pinfold_free)(survivor);
    CHECK(survivor = FUNCTION(library, pinfold_alloc)(PINFOLD_LOCKED, 1000, 64, NULL));
    memset(survivor, 7, 1000);
    pthread_barrier_wait(&meeting);
    pthread_barrier_wait(&meeting);
    CHECK(dlclose(library) == 0);
    pthread_barrier_wait(&meeting);
    pthread_join(thread, NULL);
  }
  /* The fork handlers and the idle thread's next tick run while the library is closed. */
  IN_CHILD({});
  usleep(1100000);

  library = open_library();
  FUNCTION(library, pinfold_free)(survivor);
  for (pinfold_kind kind = PINFOLD_ALIGNED; kind <= PINFOLD_LOCKED; kind++) {
    FUNCTION(library, pinfold_trim)(kind, NULL);
    CHECK(FUNCTION(library, pinfold_get_stats)(kind, &stats, NULL) == PINFOLD_OK);
    CHECK(stats.live_bytes == 0 && stats.held_bytes == 0 && stats.invalid_frees == 0);
  }
}

int main(void) {
  static const char *const names[] = {"libpinfold.so.0", "$ORIGIN/plugin.so"};
  for (size_t i = 0; i < COUNT(names); i++) {
    name = names[i];
    IN_CHILD(open_and_close_often());
  }
}
