/* CudaHost memory beside its peers, on a real GPU.
 *
 * usage: host_memory [cached] [fresh] [bandwidth] [pipeline]
 * Each figure is the median of several runs. A peer that is absent shows as nan. */
#define _GNU_SOURCE
#include "allocators.h"
#include <pthread.h>

static CUdeviceptr device;
static const allocator *torch;

typedef struct {
  const allocator *from;
  size_t size;
  pthread_barrier_t *start;
  double warm_up, seconds;
} pairs_job;

static void *time_pairs(void *argument) {
  pairs_job *job = argument;
  const allocator from = *job->from;
  void *block;
  CU(cuCtxSetCurrent(context));
  MUST(from.allocate(job->size, &block));
  pthread_barrier_wait(job->start);
  from.release(block);
  pthread_barrier_wait(job->start);
  long pairs = 0;
  /* The pool grows until fences keep up. */
  double start = now();
  while (now() - start < job->warm_up) MUST(from.allocate(job->size, &block)), from.release(block);
  pthread_barrier_wait(job->start);
  start = now();
  do {
    for (int i = 0; i < 100; i++, pairs++) MUST(from.allocate(job->size, &block)), from.release(block);
  } while ((job->seconds = now() - start) < 0.02);
  job->seconds /= pairs;
  return NULL;
}

/* Nanoseconds for a pair, as each thread sees it. */
static double cached_pair(const allocator *from, size_t size, int count, double warm_up) {
  if (!from) return NAN;
  pthread_barrier_t start;
  pthread_t threads[count];
  pairs_job jobs[count];
  double total = 0;
  pthread_barrier_init(&start, NULL, count);
  for (int i = 0; i < count; i++) jobs[i] = (pairs_job){from, size, &start, warm_up, 0}, pthread_create(&threads[i], NULL, time_pairs, &jobs[i]);
  for (int i = 0; i < count; i++) pthread_join(threads[i], NULL), total += jobs[i].seconds;
  return total / count * 1e9;
}

static void cached(bool marks_everything) {
  const allocator *pool = load_pool();
  const size_t sizes[] = {256, 5000, 300 * KIB, marks_everything ? 3 * MIB : 700 * KIB, marks_everything ? 64 * MIB : MIB};
  const char *mode = marks_everything ? "marks declared" : "defaults";
  MUST(pinfold_cuda_set_marks_everything(marks_everything, NULL) == PINFOLD_OK);
  printf("\ncached allocate and free, %s, ns\n%8s %10s %9s %9s %10s %9s\n", mode, "threads", "bytes", "pinfold", "PyTorch", "host pool", "vs best");
  const allocator *all[] = {&ours, torch, pool};
  for (int threads = 1; threads <= 8; threads += 7) {
    /* Passes lie far apart, so that a noisy moment spoils only one of them. */
    double times[COUNT(sizes)][COUNT(all)][5], ratios[COUNT(sizes)];
    for (size_t pass = 0; pass < COUNT(**times); pass++)
      for (size_t i = 0; i < COUNT(sizes); i++)
        for (size_t who = 0; who < COUNT(all); who++)
          times[i][who][pass] = cached_pair(all[who], sizes[i], threads, all[who] == &ours && !marks_everything && !pass ? 0.15 : 0.002);
    for (size_t i = 0; i < COUNT(sizes); i++) {
      double a = median(times[i][0], COUNT(**times)), b = median(times[i][1], COUNT(**times)), c = median(times[i][2], COUNT(**times));
      printf("%8d %10zu %9.1f %9.0f %10.0f %8.1fx\n", threads, sizes[i], a, b, c, ratios[i] = fmin(b, c) / a);
    }
    char what[64];
    sprintf(what, "CUDA, cached, %s, %s", mode, threads == 1 ? "1 thread" : "8 threads");
    printf("%8d %10s %9zu MiB held\n", threads, "", ours_held() / MIB);
    headline(what, torch ? "PyTorch" : "host pool", ratios, COUNT(sizes));
  }
  MUST(pinfold_cuda_set_marks_everything(false, NULL) == PINFOLD_OK);
}

static const size_t fresh_sizes[] = {256 * MIB, 1024 * MIB, 4096 * MIB};

static double fresh_ms(const allocator *from, size_t size) {
  if (!from) return NAN;
  double times[3];
  for (size_t i = 0; i < COUNT(times); i++) {
    void *block;
    from->trim();
    double start = now();
    MUST(from->allocate(size, &block));
    times[i] = (now() - start) * 1e3;
    from->release(block);
  }
  from->trim();
  return median(times, COUNT(times));
}

/* PyTorch reads its settings once, so each is timed in a process of its own. */
static void fresh(const char *program) {
  double best[COUNT(fresh_sizes)], ratios[2][COUNT(fresh_sizes)];
  int best_threads[COUNT(fresh_sizes)] = {0};
  for (size_t i = 0; i < COUNT(best); i++) best[i] = NAN;
  for (int threads = 4; torch && threads <= 16; threads *= 2) {
    char settings[128];
    sprintf(settings, "pinned_use_cuda_host_register:True,pinned_num_register_threads:%d", threads);
    MUST(!setenv("PYTORCH_CUDA_ALLOC_CONF", settings, 1) && !setenv("PROGRAM", program, 1));
    FILE *child = popen("exec \"$PROGRAM\" fresh-in-pytorch", "r");
    for (size_t i = 0; i < COUNT(best); i++) {
      double ms;
      MUST(fscanf(child, "%lf", &ms) == 1);
      if (!(best[i] < ms)) best[i] = ms, best_threads[i] = threads;
    }
    pclose(child);
  }
  printf("\nfresh allocation, ms\n%8s %9s %15s %7s %26s\n", "MiB", "pinfold", "cuMemHostAlloc", "", "PyTorch, registering");
  for (size_t i = 0; i < COUNT(fresh_sizes); i++) {
    double a = fresh_ms(&ours, fresh_sizes[i]), b = fresh_ms(&driver, fresh_sizes[i]);
    printf("%8zu %9.1f %15.1f %6.1fx %12.1f (%2d threads) %6.1fx\n", fresh_sizes[i] / MIB, a, b, b / a, best[i], best_threads[i], best[i] / a);
    ratios[0][i] = b / a, ratios[1][i] = best[i] / a;
  }
  headline("CUDA, fresh 256 MiB to 4 GiB", "cuMemHostAlloc", ratios[0], COUNT(best));
  headline("CUDA, fresh 256 MiB to 4 GiB", "PyTorch", ratios[1], COUNT(best));
}

static void bandwidth(void) {
  printf("\nbandwidth, GB/s\n%8s %10s %9s %15s %9s\n", "way", "bytes", "pinfold", "cuMemHostAlloc", "");
  for (size_t size = MIB; size <= 256 * MIB; size *= 16)
    for (int is_up = 1; is_up >= 0; is_up--) {
      const allocator *both[] = {&ours, &driver};
      void *blocks[2];
      double rates[2][15];
      for (int who = 0; who < 2; who++) MUST(both[who]->allocate(size, &blocks[who])), memset(blocks[who], 0x5a, size);
      for (size_t round = 0; round < COUNT(*rates); round++)
        for (int who = 0; who < 2; who++) {
          double start = now();
          for (size_t done = 0; done < 256 * MIB; done += size)
            CU(is_up ? cuMemcpyHtoDAsync(device, blocks[who], size, stream) : cuMemcpyDtoHAsync(blocks[who], device, size, stream));
          CU(cuStreamSynchronize(stream));
          rates[who][round] = 256 * MIB / (now() - start) / 1e9;
        }
      double a = median(rates[0], COUNT(*rates)), b = median(rates[1], COUNT(*rates));
      printf("%8s %10zu %9.1f %15.1f %8.1f%%\n", is_up ? "up" : "down", size, a, b, 100 * a / b);
      for (int who = 0; who < 2; who++) both[who]->release(blocks[who]);
    }
}

/* Microseconds a batch. Sizes are log-uniform from `least` to 256 times that. */
static double run_batches(const allocator *from, size_t least, int count, unsigned seed, size_t *peak) {
  double start = now();
  for (int i = 0; i < count; i++) {
    size_t size = least * exp2(8.0 * rand_r(&seed) / RAND_MAX);
    void *block, *data = from->allocate(size, &block);
    MUST(data);
    from->upload(device, memset(data, i, size), block, size, stream);
    from->release(block);
    if (from->held && i % 32 == 31 && from->held() > *peak) *peak = from->held();
  }
  CU(cuStreamSynchronize(stream));
  return (now() - start) / count * 1e6;
}

static void pipeline(void) {
  const struct { const char *name; size_t least; int count; } loads[] = {
      {"256 B to 64 KiB", 256, 8192}, {"4 KiB to 1 MiB", 4 * KIB, 4096}, {"256 KiB to 64 MiB", 256 * KIB, 128}};
  const allocator *all[] = {&ours, torch, &driver};
  printf("\npipeline from C, us a batch\n%18s %15s %12s %9s %9s\n", "batches", "", "empty cache", "warm", "MiB held");
  double ratios[2][COUNT(loads)];
  for (size_t l = 0; l < COUNT(loads); l++) {
    double cold[COUNT(all)], warm[COUNT(all)][11];
    size_t peaks[COUNT(all)] = {0};
    for (size_t round = 0; round <= COUNT(*warm); round++)
      for (size_t who = 0; who < COUNT(all); who++) {
        if (!all[who]) continue;
        if (!round) all[who]->trim();
        /* cuMemHostAlloc has no cache to warm, and is slow. */
        if (all[who] == &driver && round) warm[who][round - 1] = cold[who];
        else *(round ? &warm[who][round - 1] : &cold[who]) = run_batches(all[who], loads[l].least, loads[l].count, round, &peaks[who]);
      }
    for (size_t who = 0; who < COUNT(all); who++)
      if (all[who])
        printf("%18s %15s %12.2f %9.2f %9.1f\n", loads[l].name, all[who]->name, cold[who], median(warm[who], COUNT(*warm)),
               all[who]->held ? (double)peaks[who] / MIB : NAN);
    for (size_t who = 1; who < COUNT(all); who++)
      ratios[who - 1][l] = all[who] ? median(warm[who], COUNT(*warm)) / median(warm[0], COUNT(*warm)) : NAN;
  }
  headline("CUDA, fill and upload", "PyTorch", ratios[0], COUNT(loads));
  headline("CUDA, fill and upload", "cuMemHostAlloc", ratios[1], COUNT(loads));
}

static bool is_wanted(const char *name, char **argv) {
  bool wanted = !argv[1];
  while (*++argv) wanted |= !strcmp(*argv, name);
  return wanted;
}

int main(int argc, char **argv) {
  start_cuda();
  CU(cuMemAlloc(&device, 256 * MIB));
  torch = load_torch();
  if (argc > 1 && is_wanted("fresh-in-pytorch", argv)) {
    for (size_t i = 0; i < COUNT(fresh_sizes); i++) printf("%f\n", fresh_ms(torch, fresh_sizes[i]));
    return 0;
  }
  if (is_wanted("cached", argv)) cached(false), cached(true);
  if (is_wanted("fresh", argv)) fresh(argv[0]);
  if (is_wanted("bandwidth", argv)) bandwidth();
  if (is_wanted("pipeline", argv)) pipeline();
}
