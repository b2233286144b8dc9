/* Whole programs from a seeded generator, which write to their buffers, beside four mallocs.
 *
 * usage: workloads [SEED [COUNT [ROUNDS [FIRST [THREADS]]]]]
 * Each run is a fresh process, so its time includes the first page faults and its peak RSS is its
 * own. The allocators take turns, a time is the best of the rounds, and a peak their median. The last
 * rows are set programs, which the generator cannot draw. They run if FIRST is 0, and are in no mean. */
#define _GNU_SOURCE
#include "peers.h"
#include <math.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>

#define MIB 1048576.0
enum { MOST_THREADS = 14, MOST_PHASES = 3, MOST_ROUNDS = 15, MOST_LIVE = 1 << 20, SIZES = 1 << 14 };
enum spread { FIXED, NARROW, UNIFORM, LOGARITHMIC, TWO_PEAKS, SPREADS };
enum writes { ONE_LINE, A_TENTH, ALL, WAYS_TO_WRITE };
static const char *const spread_names[] = {"fixed", "narrow", "uniform", "log", "peaks"};
static const char *const writes_names[] = {"line", "tenth", "all"};

/* A phase fills its live set, replaces random buffers of it, and frees them all. */
struct phase { enum spread spread; size_t largest, live, steps; };

struct workload {
  uint64_t seed;
  enum writes writes;
  size_t align, threads, phase_count, live_bytes;
  bool is_remote; /* any thread replaces any buffer */
  size_t set_program; /* from 1, or 0 for a drawn one */
  struct phase phases[MOST_PHASES];
};

struct result { double ms, peak_mb; };

/* From 0 up to 1. */
INLINE double chance(uint64_t *state) {
  *state = *state * 6364136223846793005u + 1442695040888963407u;
  return (double)(int64_t)(*state >> 11) * 0x1p-53;
}

static size_t log_uniform(uint64_t *state, double least, double most) { return least * pow(most / least, chance(state)); }

static size_t draw_size(uint64_t *state, struct phase phase) {
  double largest = phase.largest;
  switch (phase.spread) {
  case FIXED: return largest;
  case NARROW: return largest * (1 - chance(state) / 2);
  case UNIFORM: return 1 + largest * chance(state);
  case LOGARITHMIC: return log_uniform(state, fmax(16, largest / 4096), largest);
  default: return (chance(state) < 0.9 ? fmax(16, largest / 200) : largest) * (1 - chance(state) / 8);
  }
}

INLINE size_t bytes_written(enum writes writes, size_t size) {
  return writes == ALL ? size : writes == A_TENTH && size > 640 ? size / 10 : size < 64 ? size : 64;
}

static struct workload generate(uint64_t seed, size_t index, size_t most_threads) {
  uint64_t state = (seed * 1000003 + index) * 0x9e3779b97f4a7c15;
  state ^= state >> 29;
  struct workload work = {.seed = state, .writes = index % WAYS_TO_WRITE, .threads = 1};
  size_t scale = log_uniform(&state, 64, 64 * MIB);
  work.live_bytes = log_uniform(&state, 16.0 * scale, fmin(2048 * MIB, (double)scale * MOST_LIVE / 8));
  work.align = chance(&state) < 0.25 && scale >= 65536 ? 4096 : 64;
  double threads = chance(&state), is_remote = chance(&state);
  if (threads >= 0.5) work.threads = 2 + (threads - 0.5) * 2 * (most_threads - 1), work.is_remote = is_remote < 0.5;
  work.phase_count = chance(&state) < 1 / 3.0 ? MOST_PHASES : 1;
  for (struct phase *phase = work.phases; phase < work.phases + work.phase_count; phase++) {
    phase->spread = SPREADS * chance(&state);
    phase->largest = phase == work.phases ? scale : log_uniform(&state, fmax(64, scale / 16.0), fmin(64 * MIB, scale * 4.0));
    double mean = 0;
    for (int i = 0; i < 1000; i++) mean += draw_size(&state, *phase) / 1000.0;
    phase->live = fmax(1, fmin(MOST_LIVE, work.live_bytes / mean) / work.threads);
    /* About 0.1 s of work for each thread, and at least two turns of the live set. */
    double step_ns = 20 + fmin(mean, MIB) / 2000 + bytes_written(work.writes, mean) / 20.0;
    phase->steps = fmax(2 * phase->live, 1e8 / step_ns / work.phase_count);
  }
  return work;
}

static struct workload work;
static bool is_ours;
static void *_Atomic *places;
static pthread_barrier_t between_phases;
static size_t sizes[MOST_PHASES][SIZES];

INLINE void replace(bool ours, void *_Atomic *place, size_t size) {
  if (!work.is_remote) give(ours, atomic_load_explicit(place, memory_order_relaxed));
  void *data = memset(take(ours, size, work.align), 1, bytes_written(work.writes, size));
  if (work.is_remote) give(ours, atomic_exchange(place, data));
  else atomic_store_explicit(place, data, memory_order_relaxed);
}

INLINE void run_phases(bool ours, size_t thread) {
  uint64_t state = work.seed + thread;
  for (size_t p = 0; p < work.phase_count; p++) {
    size_t live = work.phases[p].live, choice = work.is_remote ? live * work.threads : live;
    void *_Atomic *own = places + thread * live, *_Atomic *chosen = work.is_remote ? places : own;
    for (size_t step = 0; step < live + work.phases[p].steps; step++) {
      size_t place = choice * chance(&state);
      replace(ours, step < live ? own + step : chosen + place, sizes[p][(state >> 20) % SIZES]);
    }
    pthread_barrier_wait(&between_phases);
    for (size_t i = 0; i < live; i++) give(ours, atomic_exchange(own + i, NULL));
    pthread_barrier_wait(&between_phases);
  }
}

static void *run_thread(void *thread) {
  is_ours ? run_phases(true, (size_t)thread) : run_phases(false, (size_t)thread);
  return NULL;
}

static void run_threads(void) {
  pthread_t threads[MOST_THREADS];
  pthread_barrier_init(&between_phases, NULL, work.threads);
  for (size_t t = 1; t < work.threads; t++)
    if (pthread_create(&threads[t], NULL, run_thread, (void *)t)) abort();
  run_thread(0);
  for (size_t t = 1; t < work.threads; t++) pthread_join(threads[t], NULL);
}

static void double_a_buffer(void) {
  char *data = NULL;
  for (size_t filled = 0, size = 64; size <= 1024 * MIB; filled = size, size *= 2) {
    data = is_ours ? pinfold_realloc(PINFOLD_ALIGNED, data, size, 64, NULL) : realloc(data, size);
    if (!data) abort();
    memset(data + filled, 1, size - filled);
    __asm__ volatile("" : : "r"(data) : "memory");
  }
}

/* No freed buffer fits a later one, and a survivor between each two keeps them from merging. */
static void raise_sizes(void) {
  for (size_t size = 4 * MIB; size < 60 * MIB; size += size / 12) {
    void *data = memset(take(is_ours, size, 64), 1, size);
    memset(take(is_ours, size + size / 24, 64), 1, 64);
    give(is_ours, data);
  }
}

enum { PASSED = 4000, IN_TRANSIT = 8 };

static void *free_passed(void *unused) {
  for (size_t i = 0; i < PASSED; i++) {
    void *data;
    while (!(data = atomic_exchange(places + i % IN_TRANSIT, NULL))) sched_yield();
    give(is_ours, data);
  }
  return unused;
}

static void pass_to_a_consumer(void) {
  pthread_t consumer;
  uint64_t state = 1;
  if (pthread_create(&consumer, NULL, free_passed, NULL)) abort();
  for (size_t i = 0; i < PASSED; i++) {
    size_t size = 1 + 2 * MIB * chance(&state);
    while (places[i % IN_TRANSIT]) sched_yield();
    places[i % IN_TRANSIT] = memset(take(is_ours, size, 64), 1, size);
  }
  pthread_join(consumer, NULL);
}

static void reuse_a_sparse_table(void) {
  for (size_t round = 0, size = 256 * MIB; round < 20; round++) {
    volatile char *table = is_ours ? pinfold_alloc_zeroed(PINFOLD_ALIGNED, size, 16, NULL) : calloc(size, 1);
    if (!table) abort();
    table[size / 20 * round] = 1;
    give(is_ours, (void *)table);
  }
}

/* The large buffers use up all that a thread may cache. */
static void turn_from_large_to_small(void) {
  uint64_t state = 1;
  for (size_t step = 0; step < 4000000; step++) {
    void *_Atomic *place = places + (size_t)(256 * chance(&state));
    give(is_ours, atomic_load_explicit(place, memory_order_relaxed));
    size_t size = step < 50000 ? log_uniform(&state, MIB / 4, 32 * MIB) : 1 + 8192 * chance(&state);
    atomic_store_explicit(place, take(is_ours, size, 64), memory_order_relaxed);
  }
}

static const struct { const char *name; void (*run)(void); size_t written; } set_programs[] = {
    {"", run_threads, 0},
    {"doubling to 1 GiB", double_a_buffer, 1024 * MIB},
    {"rising sizes", raise_sizes, 512 * MIB},
    {"a producer and a consumer", pass_to_a_consumer, 0},
    {"a sparse table", reuse_a_sparse_table, 0},
    {"large buffers, then small", turn_from_large_to_small, 0},
};

static int serve(size_t allocator) {
  if (!is_loaded(allocator) || read(STDIN_FILENO, &work, sizeof work) != sizeof work) return 1;
  is_ours = allocator == 0;
  places = mmap(NULL, MOST_LIVE * sizeof *places, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
  uint64_t state = work.seed;
  for (size_t p = 0; p < work.phase_count; p++)
    for (size_t i = 0; i < SIZES; i++) sizes[p][i] = draw_size(&state, work.phases[p]);
  double start = now();
  set_programs[work.set_program].run();
  struct result result = {(now() - start) / 1e6, 0};
  struct rusage usage;
  getrusage(RUSAGE_SELF, &usage);
  result.peak_mb = usage.ru_maxrss * 1024 / 1e6;
  return write(STDIN_FILENO, &result, sizeof result) != sizeof result;
}

/* The fastest peer's time over ours, and our peak over 1.25 times their median plus 64 MB. */
struct verdict { double speed, memory, speed_ups[COUNT(allocators)]; };

/* A virtual machine's host may take back free memory, and touching that again is up to forty times
 * as slow. So each run starts on memory that has just been in use. */
static void warm_free_memory(size_t bytes) {
  char *all = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (all == MAP_FAILED) abort();
  madvise(all, bytes, MADV_HUGEPAGE);
  for (size_t at = 0; at < bytes; at += 4096) all[at] = 1;
  munmap(all, bytes);
}

static struct verdict compare(struct workload workload, size_t rounds) {
  double times[COUNT(allocators)][MOST_ROUNDS], peaks[COUNT(allocators)][MOST_ROUNDS], peak[COUNT(allocators)];
  for (size_t round = 0; round < rounds; round++)
    for (size_t i = 0; i < COUNT(allocators); i++) {
      struct result result;
      warm_free_memory(256 * MIB + workload.live_bytes * (workload.writes == ONE_LINE ? 0.25 : 1.75));
      int child = start_child(i);
      ask(i, child, &workload, sizeof workload, &result, sizeof result);
      close(child), wait(NULL);
      times[i][round] = result.ms, peaks[i][round] = result.peak_mb;
    }
  struct verdict verdict = {.speed = INFINITY};
  for (size_t i = 0; i < COUNT(allocators); i++) {
    qsort(times[i], rounds, sizeof(double), ascending);
    printf(" %6.0f/%-5.0f", times[i][0], peak[i] = median(peaks[i], rounds));
    verdict.speed_ups[i] = times[i][0] / times[0][0];
    if (i > 0) verdict.speed = fmin(verdict.speed, verdict.speed_ups[i]);
  }
  verdict.memory = peak[0] / (1.25 * median(peak + 1, COUNT(allocators) - 1) + 64);
  printf(" %5.2f %6.2f%s\n", verdict.speed, verdict.memory, verdict.speed < 0.8 || verdict.memory > 1 ? " miss" : "");
  fflush(stdout);
  return verdict;
}

static size_t argument(int argc, char **argv, int position, size_t otherwise, size_t least, size_t most) {
  char *end;
  size_t value = position < argc ? strtoull(argv[position], &end, 10) : otherwise;
  if (position < argc && (*end || end == argv[position] || value < least || value > most))
    fprintf(stderr, "usage: workloads [SEED [COUNT [ROUNDS [FIRST [THREADS]]]]]; \"%s\" is no number from %zu to %zu\n", argv[position], least, most), exit(2);
  return value;
}

int main(int argc, char **argv) {
  if (argc == 3 && !strcmp(argv[1], "serve")) return serve(atoi(argv[2]));
  size_t seed = argument(argc, argv, 1, 1, 0, SIZE_MAX), count = argument(argc, argv, 2, 30, 1, 10000);
  size_t rounds = argument(argc, argv, 3, 3, 1, MOST_ROUNDS), first = argument(argc, argv, 4, 0, 0, 10000);
  cpu_set_t cpus;
  sched_getaffinity(0, sizeof cpus, &cpus);
  size_t most_threads = argument(argc, argv, 5, fmax(2, fmin(MOST_THREADS, CPU_COUNT(&cpus) - 2)), 2, MOST_THREADS), slow = 0, fat = 0;
  printf("seed %zu: ms/peak MB\n%3s %-7s %8s %8s %-5s %7s %6s", seed, "", "sizes", "largest", "live MiB", "write", "threads", "phases");
  for (size_t i = 0; i < COUNT(allocators); i++) printf(" %12s", allocators[i].name);
  puts(" speed memory");
  double logs[COUNT(allocators)] = {0}, worst[COUNT(allocators)], slowest = INFINITY, fattest = 0;
  for (size_t i = 0; i < COUNT(allocators); i++) worst[i] = INFINITY;
  for (size_t index = first; index < first + count; index++) {
    struct workload w = generate(seed, index, most_threads);
    printf("%3zu %-7s %8zu %8.1f %-5s %6zu%c %6zu", index, spread_names[w.phases[0].spread], w.phases[0].largest, w.live_bytes / MIB,
           writes_names[w.writes], w.threads, w.is_remote ? 'r' : ' ', w.phase_count);
    struct verdict verdict = compare(w, rounds);
    for (size_t i = 1; i < COUNT(allocators); i++) logs[i] += log(verdict.speed_ups[i]), worst[i] = fmin(worst[i], verdict.speed_ups[i]);
    slowest = fmin(slowest, verdict.speed), fattest = fmax(fattest, verdict.memory);
    slow += verdict.speed < 0.8, fat += verdict.memory > 1;
  }
  double doubling = 0;
  for (size_t i = 1; first == 0 && i < COUNT(set_programs); i++) {
    printf("%-50s", set_programs[i].name);
    double speed = compare((struct workload){.set_program = i, .writes = ALL, .live_bytes = set_programs[i].written}, rounds).speed;
    if (set_programs[i].run == double_a_buffer) doubling = speed;
  }
  printf("%zu of %zu under 0.8 of the fastest peer, the worst at %.2f; %zu over the memory bound, the worst at %.2f\n", slow, count, slowest, fat, fattest);
  for (size_t i = 1; i < COUNT(allocators); i++)
    printf("speed-up | C, generated workloads | %s | %.2f | worst %.2f\n", allocators[i].name, exp(logs[i] / count), worst[i]);
  if (first == 0) printf("speed-up | C, doubling to 1 GiB | best realloc | %.2f\n", doubling);
}
