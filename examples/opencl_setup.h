/* The first OpenCL device, with a kernel that adds each word's index to it. */
#ifndef OPENCL_SETUP_H
#define OPENCL_SETUP_H

#define CL_TARGET_OPENCL_VERSION 200
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>

#define CL(call) check_cl(call, #call)

static inline void check_cl(cl_int status, const char *what) {
  if (status != CL_SUCCESS) fprintf(stderr, "%s failed with %d\n", what, status), exit(1);
}

struct opencl {
  cl_device_id device;
  cl_context context;
  cl_command_queue queue;
  cl_kernel add_index;
};

/* Returns 0 if there is no device. */
static inline int open_opencl(struct opencl *cl) {
  cl_platform_id platforms[8];
  cl_uint count = 0, at = 0;
  clGetPlatformIDs(8, platforms, &count);
  count = count < 8 ? count : 8;
  while (at < count && clGetDeviceIDs(platforms[at], CL_DEVICE_TYPE_ALL, 1, &cl->device, NULL)) at++;
  if (at == count) return 0;

  const char *source = "kernel void add_index(global uint *words) { words[get_global_id(0)] += get_global_id(0); }";
  cl_int status;
  cl->context = clCreateContext(NULL, 1, &cl->device, NULL, NULL, &status);
  check_cl(status, "clCreateContext");
  cl->queue = clCreateCommandQueueWithProperties(cl->context, cl->device, NULL, &status);
  check_cl(status, "clCreateCommandQueueWithProperties");
  cl_program program = clCreateProgramWithSource(cl->context, 1, &source, NULL, &status);
  check_cl(status, "clCreateProgramWithSource");
  CL(clBuildProgram(program, 1, &cl->device, NULL, NULL, NULL));
  cl->add_index = clCreateKernel(program, "add_index", &status);
  check_cl(status, "clCreateKernel");
  CL(clReleaseProgram(program));
  return 1;
}

/* Runs the kernel, whose argument is set, and waits for it. */
static inline void run_add_index(const struct opencl *cl, size_t words) {
  CL(clEnqueueNDRangeKernel(cl->queue, cl->add_index, 1, NULL, &words, NULL, 0, NULL, NULL));
  CL(clFinish(cl->queue));
}

static inline void close_opencl(const struct opencl *cl) {
  CL(clReleaseKernel(cl->add_index));
  CL(clReleaseCommandQueue(cl->queue));
  CL(clReleaseContext(cl->context));
}

#endif
