/* The doctor's questions from C, with the fake Jetson TX2 as the CUDA driver. */
#include "../c/check.h"
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

static void a_probe_leaves_the_pool_as_it_was(void) {
  for (pinfold_kind kind = PINFOLD_ALIGNED; kind <= PINFOLD_CONTIGUOUS; kind++) {
    pinfold_status status = pinfold_probe(kind, NULL);
    CHECK(stats_of(kind).held_bytes == 0);
    void *data = pinfold_alloc(kind, 4096, 4096, NULL);
    CHECK((data != NULL) == (status == PINFOLD_OK));
    pinfold_free(data);
    size_t cached = stats_of(kind).held_bytes;
    CHECK(pinfold_probe(kind, NULL) == status && stats_of(kind).held_bytes >= cached);
    check_balanced(kind);
  }
  pinfold_error error;
  pinfold_set_limit(PINFOLD_LOCKED, 0, NULL);
  pinfold_probe(PINFOLD_LOCKED, &error);
  CHECK_ERROR(error, PINFOLD_LIMIT_REACHED, "pinfold_set_limit");
  CHECK(pinfold_probe(5, NULL) == PINFOLD_UNKNOWN_KIND);
}

static void the_machine_is_as_libc_sees_it(void) {
  size_t page = sysconf(_SC_PAGESIZE);
  CHECK(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){page, page}) == 0);
  pinfold_machine machine;
  CHECK(pinfold_get_machine(&machine, NULL) == PINFOLD_OK);
  CHECK(machine.page_size == page && machine.lock_limit == page && machine.numa_nodes >= 1);
  CHECK(process_bytes("VmLck:") == 0);
  void *two_pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(machine.lock_limit_applies == (mlock(two_pages, 2 * page) != 0));
  for (size_t i = 0; i < machine.hugetlb_count; i++) {
    char folder[64];
    snprintf(folder, sizeof folder, "/sys/kernel/mm/hugepages/hugepages-%zukB", machine.hugetlb[i].page_size / KIB);
    CHECK(access(folder, F_OK) == 0 && machine.hugetlb[i].free_pages <= machine.hugetlb[i].total_pages);
  }
  CHECK(pinfold_get_machine(NULL, NULL) == PINFOLD_INVALID_ARGUMENT);
}

static void the_board_is_described(void) {
  pinfold_cuda_driver driver;
  pinfold_cuda_device device;
  pinfold_error error;
  CHECK(pinfold_get_cuda_driver(&driver, NULL) == PINFOLD_OK);
  CHECK(driver.version_major == 10 && driver.version_minor == 2 && driver.device_count == 1);
  CHECK(pinfold_get_cuda_device(0, &device, NULL) == PINFOLD_OK && strstr(device.name, "X2"));
  CHECK(device.compute_major == 6 && device.compute_minor == 2 && device.memory_bytes > 0);
  CHECK(device.integrated && !device.can_register && !device.atomics_safe);
  pinfold_get_cuda_device(1, &device, &error);
  CHECK_ERROR(error, PINFOLD_INVALID_ARGUMENT, "no CUDA device 1");
}

int main(void) {
  a_probe_leaves_the_pool_as_it_was();
  the_machine_is_as_libc_sees_it();
  the_board_is_described();
}
