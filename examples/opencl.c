/* A router's packet buffer: a NIC reaches it by physical address, and OpenCL uses it without a copy. */
#include "opencl_setup.h"
#include <inttypes.h>
#include <pinfold.h>

static void CL_CALLBACK release_buffer(cl_mem memory, void *buffer) {
  (void)memory;
  pinfold_buffer_release(buffer);
}

int main(void) {
  struct opencl cl;
  if (!open_opencl(&cl)) return puts("skipped: there is no OpenCL device"), 77;

  /* Page alignment and a size in whole cache lines keep every vendor from copying. */
  size_t size = 2 << 20;
  pinfold_error error;
  pinfold_buffer *packets = pinfold_buffer_new_zeroed(PINFOLD_CONTIGUOUS, size, 4096, &error);
  if (!packets) return printf("skipped: %s\n", error.message), 77;

  uint64_t physical;
  if (pinfold_physical_address(pinfold_buffer_data(packets), &physical, &error) == PINFOLD_OK)
    printf("the NIC gets %zu bytes at physical address %#" PRIx64 "\n", size, physical);
  else
    printf("the NIC gets nothing: %s\n", error.message);

  /* OpenCL may use the memory after clReleaseMemObject returns, so it gets a count of its own. */
  cl_int status;
  cl_mem memory = clCreateBuffer(cl.context, CL_MEM_USE_HOST_PTR, size, pinfold_buffer_data(packets), &status);
  check_cl(status, "clCreateBuffer");
  CL(clSetMemObjectDestructorCallback(memory, release_buffer, pinfold_buffer_retain(packets)));

  CL(clSetKernelArg(cl.add_index, 0, sizeof memory, &memory));
  run_add_index(&cl, size / sizeof(uint32_t));
  uint32_t *words = clEnqueueMapBuffer(cl.queue, memory, CL_TRUE, CL_MAP_READ, 0, size, 0, NULL, NULL, &status);
  check_cl(status, "clEnqueueMapBuffer");
  printf("the kernel wrote %" PRIu32 " into word 1000 of %p, mapped at %p\n", words[1000],
         pinfold_buffer_data(packets), (void *)words);
  CL(clEnqueueUnmapMemObject(cl.queue, memory, words, 0, NULL, NULL));

  pinfold_buffer_release(packets);
  CL(clReleaseMemObject(memory));
  CL(clFinish(cl.queue));
  close_opencl(&cl);
}
