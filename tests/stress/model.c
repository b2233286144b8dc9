/* The model on every kind at once, in rounds. Each round has new threads, which exit with full
 * caches, and every other round changes the limits. SEED, THREADS and OPERATIONS set the run. */
#include "model.h"

#define MAX_THREADS 64
#define ROUNDS 20

int main(void) {
  uint64_t seed = setting("SEED", 1), operations = setting("OPERATIONS", 4000000);
  size_t most_threads = setting("THREADS", 8), resident[ROUNDS];
  CHECK(most_threads >= 1 && most_threads <= MAX_THREADS);
  alarm(PATIENCE_SECONDS + operations / 100000);
  printf("model: SEED=%lu THREADS=%zu OPERATIONS=%lu\n", seed, most_threads, operations);
  model.kind_count = find_kinds(model.kinds);

  for (size_t round = 0; round < ROUNDS; round++) {
    size_t count = round < 2 ? 1 : most_threads;
    pthread_t threads[MAX_THREADS];
    struct run runs[MAX_THREADS];
    model.changes_limits = round % 2;
    for (size_t t = 0; t < count; t++) {
      runs[t] = (struct run){next_random(&seed), operations / ROUNDS / count};
      threads[t] = start_thread(run_steps, &runs[t]);
    }
    for (size_t t = 0; t < count; t++) pthread_join(threads[t], NULL);
    check_at_rest();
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
  CHECK(model.refusals > 0 || operations < 1000000);
}
