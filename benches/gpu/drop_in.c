/* What a program pays for swapping pinfold in for cuMemHostAlloc, on a real GPU: device memory, the
 * replay of graphs, and forks. */
#define _GNU_SOURCE
#include "timing.h"
#include <sys/wait.h>
#include <unistd.h>

static void *allocate(bool is_ours, size_t size) {
  void *data = NULL;
  if (is_ours) MUST(data = pinfold_alloc(PINFOLD_CUDA_HOST, size, 256, NULL));
  else CU(cuMemHostAlloc(&data, size, 0));
  return data;
}

static double device_mib(void) {
  size_t available, total;
  CU(cuMemGetInfo(&available, &total));
  return (double)(total - available) / MIB;
}

static double replay_us(CUdeviceptr device, void *host, size_t size) {
  CUgraph graph;
  CUgraphExec executable;
  double times[301];
  CU(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  CU(cuMemcpyHtoDAsync(device, host, size, stream));
  CU(cuMemsetD8Async(device, 1, 1, stream));
  CU(cuStreamEndCapture(stream, &graph));
  CU(cuGraphInstantiateWithFlags(&executable, graph, 0));
  for (size_t i = 0; i < COUNT(times); i++) {
    double start = now();
    CU(cuGraphLaunch(executable, stream));
    CU(cuStreamSynchronize(stream));
    times[i] = (now() - start) * 1e6;
  }
  return median(times, COUNT(times));
}

static double fork_ms(void) {
  double times[5];
  for (size_t i = 0; i < COUNT(times); i++) {
    double start = now();
    if (!fork()) _exit(0);
    MUST(wait(NULL) > 0);
    times[i] = (now() - start) * 1e3;
  }
  return median(times, COUNT(times));
}

int main(void) {
  const char *names[] = {"cuMemHostAlloc", "pinfold"};
  CUdeviceptr device;
  void *hosts[2];
  start_cuda();
  CU(cuMemAlloc(&device, MIB));
  printf("\n");
  for (int who = 0; who < 2; who++) {
    double before = device_mib(), start = now();
    hosts[who] = allocate(who, MIB);
    double ms = (now() - start) * 1e3;
    printf("%s: the first allocation takes %.1f ms and %.1f MiB of device memory\n", names[who], ms, device_mib() - before);
  }
  for (size_t size = 64; size <= MIB; size *= 16) {
    double theirs = replay_us(device, hosts[0], size), ours = replay_us(device, hosts[1], size);
    printf("a graph that uploads %zu bytes: %.1f us, and %.1f from cuMemHostAlloc\n", size, ours, theirs);
  }
  for (int who = 1; who >= 0; who--) {
    double before = device_mib();
    memset(allocate(who, 2048 * MIB), 1, 2048 * MIB);
    printf("%s: 2 GiB take %.1f MiB of device memory, and a fork then %.1f ms\n", names[who], device_mib() - before, fork_ms());
  }
}
