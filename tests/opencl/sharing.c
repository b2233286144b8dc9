/* A real OpenCL runtime works on our buffers in place, and we on its. */
#include "../../examples/opencl_setup.h"
#include "../c/check.h"
#include <stdatomic.h>
#include <unistd.h>

enum { SIZE = 2 << 20, WORDS = SIZE / sizeof(uint32_t) };
static struct opencl cl;

/* The words are written and read with no map or unmap, so a copy would show. */
static void check_kernel_works_in_place(uint32_t *words) {
  CHECK(pinfold_fill(words, 1, SIZE, NULL) == PINFOLD_OK);
  run_add_index(&cl, WORDS);
  for (uint32_t i = 0; i < WORDS; i++) CHECK(words[i] == 0x01010101 + i);
}

static void CL_CALLBACK release_buffer(cl_mem memory, void *buffer) { (void)memory, pinfold_buffer_release(buffer); }

static void opencl_uses_and_releases_ours(pinfold_kind kind) {
  pinfold_error error;
  pinfold_buffer *buffer = pinfold_buffer_new(kind, SIZE, 4096, &error);
  if (!buffer && may_lack(kind)) {
    printf("skipped: %s\n", error.message);
    return;
  }
  CHECK(buffer);
  uint32_t *words = pinfold_buffer_data(buffer);
  uint64_t before = 0, after = 0;
  bool has_address = kind == PINFOLD_CONTIGUOUS && pinfold_probe_physical_addresses(NULL) == PINFOLD_OK;
  CHECK(!has_address || pinfold_physical_address(words, &before, NULL) == PINFOLD_OK);

  cl_int status;
  cl_mem memory = clCreateBuffer(cl.context, CL_MEM_USE_HOST_PTR, SIZE, words, &status);
  check_cl(status, "clCreateBuffer");
  CL(clSetMemObjectDestructorCallback(memory, release_buffer, buffer));
  CL(clSetKernelArg(cl.add_index, 0, sizeof memory, &memory));
  check_kernel_works_in_place(words);
  CHECK(clEnqueueMapBuffer(cl.queue, memory, CL_TRUE, CL_MAP_READ, 0, SIZE, 0, NULL, NULL, NULL) == words);
  CL(clEnqueueUnmapMemObject(cl.queue, memory, words, 0, NULL, NULL));
  CL(clFinish(cl.queue));
  CHECK(!has_address || (pinfold_physical_address(words, &after, NULL) == PINFOLD_OK && after == before));

  CHECK(stats_of(kind).live_bytes == SIZE);
  CL(clReleaseMemObject(memory));
  /* The callback may come from one of the runtime's threads. */
  for (int tries = 0; tries < 1000 && stats_of(kind).live_bytes > 0; tries++) usleep(10000);
  check_balanced(kind);
}

static atomic_int svm_frees;

static void free_svm(void *context, void *data) {
  clSVMFree(context, data);
  CL(clReleaseContext(context));
  svm_frees++;
}

static void we_share_and_free_opencls(void) {
  cl_device_svm_capabilities svm = 0;
  clGetDeviceInfo(cl.device, CL_DEVICE_SVM_CAPABILITIES, sizeof svm, &svm, NULL);
  if (!(svm & CL_DEVICE_SVM_FINE_GRAIN_BUFFER)) {
    puts("skipped: the device has no fine-grained shared virtual memory");
    return;
  }
  uint32_t *words = clSVMAlloc(cl.context, CL_MEM_READ_WRITE | CL_MEM_SVM_FINE_GRAIN_BUFFER, SIZE, 0);
  CL(clRetainContext(cl.context));
  pinfold_buffer *whole = pinfold_buffer_wrap(words, SIZE, free_svm, cl.context, NULL);
  pinfold_buffer *part = pinfold_buffer_slice(whole, 4000, 4, NULL);
  CHECK(part && pinfold_buffer_data(whole) == words);
  pinfold_buffer_release(whole);
  pinfold_trim(PINFOLD_ALIGNED, NULL);

  CL(clSetKernelArgSVMPointer(cl.add_index, 0, words));
  check_kernel_works_in_place(words);
  CHECK(svm_frees == 0 && *(uint32_t *)pinfold_buffer_data(part) == 0x01010101 + 1000);
  if (pinfold_probe_physical_addresses(NULL) == PINFOLD_OK) {
    pinfold_physical_layout *layout = pinfold_physical_layout_new(words, SIZE, NULL);
    size_t total = 0;
    for (size_t i = 0; i < pinfold_physical_layout_count(layout); i++)
      total += pinfold_physical_layout_runs(layout)[i].size;
    CHECK(total == SIZE);
    pinfold_physical_layout_free(layout);
  }
  pinfold_buffer_release(part);
  pinfold_trim(PINFOLD_ALIGNED, NULL);
  CHECK(svm_frees == 1);
}

int main(void) {
  CHECK(open_opencl(&cl));
  opencl_uses_and_releases_ours(PINFOLD_ALIGNED);
  opencl_uses_and_releases_ours(PINFOLD_LOCKED);
  opencl_uses_and_releases_ours(PINFOLD_CONTIGUOUS);
  we_share_and_free_opencls();
  close_opencl(&cl);
}
