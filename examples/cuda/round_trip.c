/* Sends numbers to the GPU and back through CudaHost memory.
 *
 *   cc round_trip.c $(pkg-config --cflags --libs pinfold) -I/usr/local/cuda/include -lcuda */
#include <cuda.h>
#include <pinfold.h>
#include <stdio.h>
#include <stdlib.h>

static void check(bool succeeded, const char *message) {
  if (succeeded) return;
  fprintf(stderr, "%s\n", message);
  exit(1);
}

int main(void) {
  const size_t count = 1 << 22, size = count * sizeof(float);
  pinfold_error error;
  float *input = pinfold_alloc(PINFOLD_CUDA_HOST, size, 64, &error);
  check(input, error.message);
  for (size_t i = 0; i < count; i++) input[i] = i;

  CUcontext context;
  CUstream stream;
  CUdeviceptr device;
  check(!cuInit(0) && !cuDevicePrimaryCtxRetain(&context, 0) && !cuCtxSetCurrent(context) &&
            !cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING) && !cuMemAlloc(&device, size),
        "cannot set up the GPU");

  /* The free does not wait, and the memory is not reused before the copy is done. */
  check(!pinfold_copy_async((void *)device, input, size, stream, &error), error.message);
  pinfold_free(input);

  float *output = pinfold_alloc_zeroed(PINFOLD_CUDA_HOST, size, 64, &error);
  check(output, error.message);
  check(!pinfold_copy_async(output, (void *)device, size, stream, &error), error.message);
  check(!cuStreamSynchronize(stream), "the stream failed");
  for (size_t i = 0; i < count; i++) check(output[i] == i, "a number came back changed");
  printf("C: %zu floats went to the GPU and back\n", count);

  /* Where cudaMemset would only say "invalid argument". */
  check(pinfold_fill((void *)device, 0, size + 1, &error) == PINFOLD_OUT_OF_RANGE, "an overrun was allowed");
  printf("C: refused: %s\n", error.message);
  pinfold_free(output);
}
