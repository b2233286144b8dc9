/* The worst latency of a steady loop, with the default settings and with those for real time.
 *
 * Each step frees one of 256 buffers and allocates and touches another, of up to 64 KiB. Steps that
 * do nothing show what the machine itself adds. The loop runs through several idle ticks. */
#define _GNU_SOURCE
#include "peers.h"
#include <sched.h>
#include <sys/resource.h>
#include <sys/wait.h>

enum setting { EMPTY_STEPS, DEFAULTS, REAL_TIME, SETTINGS };
static const char *const setting_names[] = {"empty steps", "defaults", "real time"};

static void measure(enum setting setting) {
  static void *live[256];
  if (setting == REAL_TIME) {
    pinfold_set_huge_pages(false);
    pinfold_set_idle_return(PINFOLD_ALIGNED, PINFOLD_NEVER, NULL);
    if (pinfold_reserve(PINFOLD_ALIGNED, 128 << 20, NULL) != PINFOLD_OK) abort();
  }
  bool is_fifo = sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){.sched_priority = 1}) == 0;
  struct rusage before, after;
  uint64_t state = 1;
  double worst = 0, steps = 0, over_10_us = 0;
  /* The first of the five bursts warms up. The kernel throttles a real-time thread that never rests. */
  for (int burst = 0; burst < 5; burst++, usleep(100000)) {
    if (burst == 1) worst = steps = over_10_us = 0, getrusage(RUSAGE_THREAD, &before);
    for (double start = now(), last = start, next; last - start < 8e8; last = next, steps++) {
      state = state * 6364136223846793005u + 1442695040888963407u;
      if (setting != EMPTY_STEPS) {
        give(true, live[state >> 56]);
        *(volatile char *)(live[state >> 56] = take(true, 1 + (state >> 24) % 65536, 64)) = 1;
      }
      next = now();
      over_10_us += next - last > 1e4;
      if (next - last > worst) worst = next - last;
    }
  }
  getrusage(RUSAGE_THREAD, &after);
  printf("%-12s %10.0f %9.1f %10.0f %7ld%s\n", setting_names[setting], steps, worst / 1e3, over_10_us,
         after.ru_minflt - before.ru_minflt, is_fifo ? "" : "  (no SCHED_FIFO)");
}

int main(void) {
  printf("%-12s %10s %9s %10s %7s\n", "", "steps", "worst, us", "over 10 us", "faults");
  for (enum setting setting = 0; setting < SETTINGS; setting++) {
    int status;
    fflush(stdout);
    if (fork() == 0) measure(setting), exit(0);
    if (wait(&status) < 0 || status != 0) return 1;
  }
}
