/* Forks while other threads allocate, free, trim and change limits. */
#include "model.h"

static atomic_bool stop;

static void *churn(void *seed) {
  uint64_t random = (uintptr_t)seed;
  while (!stop) step(&random);
  return NULL;
}

/* Keeps the slow calls in progress, so that a fork often meets one. */
static void *grow_and_trim(void *unused) {
  for (size_t i = 0; !stop; i++) {
    pinfold_kind kind = model.kinds[i % model.kind_count];
    pinfold_free(pinfold_alloc(kind, 2 * MIB, 64, NULL));
    pinfold_trim(kind, NULL);
    usleep(1000);
  }
  return unused;
}

static void *own_buffers[2];

static void use_in_child(uint64_t seed) {
  pinfold_error error;
  for (size_t k = 0; k < model.kind_count; k++) {
    pinfold_kind kind = model.kinds[k];
    pinfold_set_limit(kind, SIZE_MAX, NULL);
    if (is_cuda(kind)) {
      CHECK(!pinfold_alloc(kind, 64, 64, &error));
      CHECK_ERROR(error, PINFOLD_CUDA_UNAVAILABLE, "fork");
    }
  }
  /* What other threads had in hand at the fork is lost with them. The rest is whole. */
  for (size_t i = 0; i < PLACES; i++) {
    struct place *place = &model.places[i];
    if (place->taken || !place->whole) continue;
    model.spares_data = place->whole->kind > PINFOLD_LOCKED && place->whole->kind < KINDS;
    empty_place(place);
  }
  for (pinfold_kind kind = PINFOLD_ALIGNED; kind <= PINFOLD_LOCKED; kind++) {
    CHECK(all_bytes_are(own_buffers[kind], 7, 100000));
    memset(own_buffers[kind], 8, 100000);
  }
  CHECK(process_bytes("VmLck:") >= 100000);

  size_t kept = 0;
  for (size_t k = 0; k < model.kind_count; k++)
    if (!is_cuda(model.kinds[k])) model.kinds[kept++] = model.kinds[k];
  model.kind_count = kept;
  model.spares_data = model.changes_limits = false;
  struct run run = {seed, 3000};
  run_steps(&run);
  for (pinfold_kind kind = 0; kind < KINDS; kind++) CHECK(pinfold_trim(kind, NULL) == PINFOLD_OK);
  CHECK(stats_of(PINFOLD_ALIGNED).invalid_frees == 0);
}

int main(void) {
  uint64_t seed = setting("SEED", 1);
  alarm(PATIENCE_SECONDS);
  model.kind_count = find_kinds(model.kinds);
  model.changes_limits = true;
  for (pinfold_kind kind = PINFOLD_ALIGNED; kind <= PINFOLD_LOCKED; kind++)
    own_buffers[kind] = memset(must_alloc(kind, 100000, 64), 7, 100000);

  pthread_t threads[4] = {start_thread(grow_and_trim, NULL)};
  for (size_t t = 1; t < COUNT(threads); t++) threads[t] = start_thread(churn, (void *)next_random(&seed));
  for (uint64_t forks = setting("FORKS", 40); forks > 0; forks--) IN_CHILD(use_in_child(forks));
  stop = true;
  for (size_t t = 0; t < COUNT(threads); t++) pthread_join(threads[t], NULL);

  for (pinfold_kind kind = PINFOLD_ALIGNED; kind <= PINFOLD_LOCKED; kind++) {
    CHECK(all_bytes_are(own_buffers[kind], 7, 100000));
    pinfold_free(own_buffers[kind]);
  }
  check_at_rest();
  finish_model();
}
