/* The header lays the structs out as tests/layout.txt says. Rust and Haskell check it too. */
#include "check.h"

#define SIZE(name) expect(#name, sizeof(name))
#define FIELD(name, field) expect(#name "." #field, offsetof(name, field))

static FILE *recorded;

static void expect(const char *name, size_t bytes) {
  char recorded_name[64];
  size_t recorded_bytes;
  CHECK(fscanf(recorded, "%63s %zu ", recorded_name, &recorded_bytes) == 2);
  CHECK(strcmp(name, recorded_name) == 0 && bytes == recorded_bytes);
}

int main(void) {
  CHECK((recorded = fopen("tests/layout.txt", "r")));
  SIZE(pinfold_error), FIELD(pinfold_error, status), FIELD(pinfold_error, message);
  SIZE(pinfold_info), FIELD(pinfold_info, base), FIELD(pinfold_info, size);
  FIELD(pinfold_info, origin), FIELD(pinfold_info, kind);
  SIZE(pinfold_stats), FIELD(pinfold_stats, live_bytes), FIELD(pinfold_stats, held_bytes);
  FIELD(pinfold_stats, peak_held_bytes), FIELD(pinfold_stats, limit_bytes), FIELD(pinfold_stats, invalid_frees);
  SIZE(pinfold_physical_run), FIELD(pinfold_physical_run, address), FIELD(pinfold_physical_run, size);
  SIZE(pinfold_hugetlb), FIELD(pinfold_hugetlb, page_size), FIELD(pinfold_hugetlb, total_pages);
  FIELD(pinfold_hugetlb, free_pages);
  SIZE(pinfold_machine), FIELD(pinfold_machine, page_size), FIELD(pinfold_machine, transparent_huge_page_size);
  FIELD(pinfold_machine, transparent_huge_page_mode), FIELD(pinfold_machine, lock_limit);
  FIELD(pinfold_machine, lock_limit_applies), FIELD(pinfold_machine, numa_nodes);
  FIELD(pinfold_machine, hugetlb_count), FIELD(pinfold_machine, hugetlb);
  SIZE(pinfold_cuda_driver), FIELD(pinfold_cuda_driver, version_major), FIELD(pinfold_cuda_driver, version_minor);
  FIELD(pinfold_cuda_driver, device_count);
  SIZE(pinfold_cuda_device), FIELD(pinfold_cuda_device, name), FIELD(pinfold_cuda_device, memory_bytes);
  FIELD(pinfold_cuda_device, compute_major), FIELD(pinfold_cuda_device, compute_minor);
  FIELD(pinfold_cuda_device, integrated), FIELD(pinfold_cuda_device, can_register);
  FIELD(pinfold_cuda_device, atomics_safe);
  CHECK(feof(recorded) && fclose(recorded) == 0);
}
