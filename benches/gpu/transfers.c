/* Uploads and downloads of memory from malloc, beside the driver's, on a real GPU. Each time lasts
 * until the bytes have arrived, and each run takes another part of 1 GiB, so that none is cached. */
#define _GNU_SOURCE
#include "timing.h"

#define TOTAL (1024 * MIB)

static double transfer(bool is_ours, bool is_up, CUdeviceptr device, char *host, size_t size) {
  double start = now();
  if (is_ours) MUST((is_up ? pinfold_upload((void *)device, host, size, NULL, NULL) : pinfold_download(host, (void *)device, size, NULL, NULL)) == PINFOLD_OK);
  else CU(is_up ? cuMemcpyHtoD(device, host, size) : cuMemcpyDtoH(host, device, size));
  if (is_up) CU(cuStreamSynchronize(NULL));
  return now() - start;
}

int main(void) {
  const size_t sizes[] = {200, 5000, 50000, 200000, 700000, 3 * MIB, 6 * MIB, 20 * MIB, 70 * MIB, 256 * MIB, TOTAL};
  CUdeviceptr device;
  char *host = malloc(TOTAL);
  start_cuda();
  CU(cuMemAlloc(&device, TOTAL));
  memset(host, 1, TOTAL);
  printf("\npageable memory, us\n%6s %11s %10s %10s %10s %8s %6s\n", "way", "bytes", "pinfold", "slowest", "cuMemcpy", "GB/s", "");
  for (int is_up = 1; is_up >= 0; is_up--) {
    double ratios[COUNT(sizes)];
    for (size_t i = 0, at = 0; i < COUNT(sizes); i++) {
      size_t size = sizes[i], rounds = size < MIB ? 201 : size < 100 * MIB ? 15 : 5;
      double times[2][rounds];
      transfer(true, is_up, device, host, size);
      for (size_t run = 0; run < 2 * rounds; run++, at += size) {
        if (at + size > TOTAL) at = 0;
        times[run % 2][run / 2] = transfer(run % 2, is_up, device, host + at, size);
      }
      double theirs = median(times[0], rounds), ours = median(times[1], rounds);
      printf("%6s %11zu %10.1f %10.1f %10.1f %8.1f %5.2fx\n", is_up ? "up" : "down", size, ours * 1e6, times[1][rounds - 1] * 1e6,
             theirs * 1e6, size / ours / 1e9, ratios[i] = theirs / ours);
    }
    headline(is_up ? "CUDA, upload" : "CUDA, download", "cuMemcpy", ratios, COUNT(sizes));
  }
}
