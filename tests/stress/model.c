/* The model on every kind at once, in rounds. Each round has new threads, which exit with full
 * caches, and every other round changes the limits. SEED, THREADS and OPERATIONS set the run. */
#include "model.h"

#define MAX_THREADS 64
#define ROUNDS 20

static uint64_t seed;

static void run_round(size_t count, uint64_t operations) {
  pthread_t threads[MAX_THREADS];
  struct run runs[MAX_THREADS];
  for (size_t t = 0; t < count; t++) {
    runs[t] = (struct run){next_random(&seed), operations / count};
    threads[t] = start_thread(run_steps, &runs[t]);
  }
  for (size_t t = 0; t < count; t++) pthread_join(threads[t], NULL);
  check_at_rest();
}

/* It comes first, as the peak never falls. */
static void no_limit_is_ever_passed(size_t threads, uint64_t operations) {
  size_t limit = 4 * MIB;
  model.has_limits = true;
  for (size_t k = 0; k < model.kind_count; k++) pinfold_set_limit(model.kinds[k], limit, NULL);
  run_round(threads, operations);
  for (size_t k = 0; k < model.kind_count; k++) CHECK(stats_of(model.kinds[k]).peak_held_bytes <= limit);
  CHECK(model.refusals > 0 || operations < 20000);
  model.has_limits = false;
}

int main(void) {
  uint64_t operations = setting("OPERATIONS", 4000000);
  size_t threads = setting("THREADS", 8), resident[ROUNDS];
  seed = setting("SEED", 1);
  CHECK(threads >= 1 && threads <= MAX_THREADS);
  alarm(PATIENCE_SECONDS + operations / 100000);
  printf("model: SEED=%lu THREADS=%zu OPERATIONS=%lu\n", seed, threads, operations);
  model.kind_count = find_kinds(model.kinds);
  no_limit_is_ever_passed(threads, operations < 4000000 ? operations / 40 : 100000);

  /* A long run would otherwise spend its time in the kernel, making what trim gave back. */
  model.steps_per_control += operations / 10000;
  for (size_t round = 0; round < ROUNDS; round++) {
    model.changes_limits = round % 2;
    run_round(round < 2 ? 1 : threads, operations / ROUNDS);
    if (!getenv("CHECK_GROWTH")) continue;

    /* What no trim can give back, and no live buffer explains, would be a leak. */
    finish_model();
    resident[round] = process_bytes("VmRSS:");
    printf("round %2zu: %zu KiB resident at rest, %zu KiB at the peak, %zu mappings\n", round + 1,
           resident[round] / KIB, process_bytes("VmHWM:") / KIB, mapping_count());
    fflush(stdout);
    if (round >= ROUNDS / 4) CHECK(resident[round] <= resident[ROUNDS / 4] + 16 * MIB);
  }
  finish_model();
}
