/* Two nodes, with a CPU and reserved huge pages on each. */
#include "../contiguous/pages.h"
#include <linux/mempolicy.h>
#include <sched.h>

static int node_of(const void *address) {
  int node = -1;
  CHECK(syscall(SYS_get_mempolicy, &node, NULL, 0, address, MPOL_F_NODE | MPOL_F_ADDR) == 0);
  return node;
}

static void run_on(int cpu) {
  cpu_set_t cpus;
  CPU_ZERO(&cpus);
  CPU_SET(cpu, &cpus);
  CHECK(sched_setaffinity(0, sizeof cpus, &cpus) == 0);
}

static void contiguous_memory_survives_migration(size_t size) {
  char *data = memset(must_alloc(PINFOLD_CONTIGUOUS, size, 4096), 1, size);
  char *control = memset(must_alloc(PINFOLD_LOCKED, PAGE, PAGE), 1, PAGE);
  uint64_t start = one_run(data, size);
  for (int to = 0; to < 2; to++) {
    unsigned long all = 3, one = 1ul << to;
    /* The kernel passes over a page that is busy just then. */
    for (int tries = 0; !tries || node_of(control) != to; tries++) {
      CHECK(tries < 100 && usleep(tries ? 50000 : 0) == 0);
      syscall(SYS_migrate_pages, 0, 64, &all, &one);
      CHECK(one_run(data, size) == start);
    }
  }
  pinfold_free(data);
  check_nothing_held();
}

static void one_page_stays(void) { contiguous_memory_survives_migration(HUGE); }
static void joined_pages_stay(void) { contiguous_memory_survives_migration(4 * HUGE); }

static void check_on_node(const char *data, size_t size, int node) {
  for (size_t offset = 0; offset < size; offset += MIB) CHECK(node_of(data + offset) == node);
}

/* Helpers on any CPU make a reservation resident. */
static void fresh_pages_come_from_the_callers_node(void) {
  for (int node = 0; node < 2; node++) {
    run_on(node);
    CHECK(pinfold_reserve(PINFOLD_ALIGNED, 32 * MIB, NULL) == PINFOLD_OK);
    run_on(!node);
    check_on_node(must_alloc(PINFOLD_ALIGNED, 32 * MIB, 64), 32 * MIB, node);
    check_on_node(must_alloc(PINFOLD_LOCKED, 8 * MIB, 64), 8 * MIB, !node);
    check_on_node(memset(must_alloc(PINFOLD_ALIGNED, 8 * MIB, 64), 1, 8 * MIB), 8 * MIB, !node);
  }
}

static void the_programs_own_policy_comes_first(void) {
  unsigned long second = 2;
  run_on(0);
  CHECK(syscall(SYS_set_mempolicy, MPOL_BIND, &second, 64) == 0);
  CHECK(pinfold_reserve(PINFOLD_ALIGNED, 32 * MIB, NULL) == PINFOLD_OK);
  check_on_node(must_alloc(PINFOLD_ALIGNED, 32 * MIB, 64), 32 * MIB, 1);
}

int main(void) {
  CHECK(in_child(one_page_stays) == 0 && in_child(joined_pages_stay) == 0);
  CHECK(in_child(fresh_pages_come_from_the_callers_node) == 0 && in_child(the_programs_own_policy_comes_first) == 0);
}
