/* Huge pages go to programs that fill their buffers, and cost the others little. */
#include "../stress/stress.h"

static size_t allowed = 64000000;

/* Beyond the small pages that are written, and a page for each in the address map. */
static void little_written_costs_little(size_t count, size_t size, size_t written) {
  size_t before = process_bytes("VmRSS:");
  for (size_t i = 0; i < count; i++) memset(must_alloc(PINFOLD_ALIGNED, size, 64), 1, written);
  usleep(50000);
  size_t first_large = size > 40 * MIB ? size : 0;
  CHECK(process_bytes("VmHWM:") - before < allowed + first_large + count * (written + 3 * 4096));
}

/* Each large buffer starts in memory that the pool got for a small one. */
static void runs_between_small_buffers_cost_little(void) {
  for (size_t i = 0; i < 100; i++) {
    must_alloc(PINFOLD_ALIGNED, 100000, 64);
    memset(must_alloc(PINFOLD_ALIGNED, 101 * MIB, 64), 1, 10 * MIB + 1);
  }
  CHECK(process_bytes("VmHWM:") < allowed + 101 * MIB + 100 * 10 * MIB);
}

/* Ticks of idle return merge the free blocks, which must not spread the writes over all that is held. */
static void churn_of_partly_written_buffers_stays_small(void) {
  static void *live[20];
  uint64_t random = 1;
  CHECK(pinfold_set_idle_return(PINFOLD_ALIGNED, 300, NULL) == PINFOLD_OK);
  for (int step = 0; step < 10000; step++) {
    size_t size = 31 * MIB + below(&random, 31 * MIB);
    void **place = &live[below(&random, COUNT(live))];
    pinfold_free(*place);
    *place = memset(must_alloc(PINFOLD_ALIGNED, size, 64), 1, size / 10);
  }
  CHECK(process_bytes("VmHWM:") < allowed + 62 * MIB + 2 * COUNT(live) * 62 * MIB / 10);
}

static void a_program_that_stops_filling_stops_getting_them(void) {
  for (size_t i = 0; i < 64; i++) memset(must_alloc(PINFOLD_ALIGNED, 4 * MIB, 64), 1, 4 * MIB);
  allowed += 64 * 4 * MIB / 2;
  little_written_costs_little(1000, 2 * MIB, 64);
}

static void churn_of_large_buffers_stays_small(void) {
  static void *live[128];
  uint64_t random = 1;
  for (int step = 0; step < 100000; step++) {
    void **place = &live[below(&random, COUNT(live))];
    pinfold_free(*place);
    *place = memset(must_alloc(PINFOLD_ALIGNED, 5500000 + below(&random, 5500000), 64), 1, 1);
  }
  CHECK(process_bytes("VmHWM:") < allowed + 20 * MIB);
}

static void a_mostly_empty_table_stays_so(size_t size) {
  for (size_t round = 0; round < 5; round++) {
    char *table = pinfold_alloc_zeroed(PINFOLD_ALIGNED, size, 64, NULL);
    CHECK(table);
    for (size_t used = 0; used <= round; used++) CHECK(table[size / 5 * used] == 0 && table[size - 1] == 0);
    table[size / 5 * round] = table[size - 1] = 1;
    pinfold_free(table);
  }
  CHECK(process_bytes("VmHWM:") < 32 * MIB);
}

static void filled_buffers_get_them(size_t count, size_t size) {
  for (size_t i = 0; i < count; i++) memset(must_alloc(PINFOLD_ALIGNED, size, 64), 1, size);
  CHECK(huge_page_bytes() > count * size / 4 * 3);
}

static void filling_after_a_sparse_start_gets_them(void) {
  little_written_costs_little(200, 2 * MIB, 64);
  for (size_t i = 0; i < 256; i++) memset(must_alloc(PINFOLD_ALIGNED, 4 * MIB, 64), 1, 4 * MIB);
  CHECK(huge_page_bytes() > 256 * 4 * MIB / 2);
}

/* A sample has pages dropped from it, which must never be ones that the program has. */
static void samples_lose_no_contents(void) {
  static char *buffers[200];
  for (size_t i = 0; i < COUNT(buffers); i++) buffers[i] = must_alloc(PINFOLD_ALIGNED, 2 * MIB, 64);
  for (size_t i = 0; i < COUNT(buffers); i++) memset(buffers[i], 1, 2 * MIB);
  for (size_t i = 0; i < COUNT(buffers); i++)
    for (size_t at = 0; at < 2 * MIB; at += 4096) CHECK(buffers[i][at] == 1);
}

static void they_can_be_turned_off(void) {
  pinfold_set_huge_pages(false);
  size_t before = huge_page_bytes();
  memset(must_alloc(PINFOLD_ALIGNED, 100 * MIB, 64), 1, 100 * MIB);
  must_alloc(PINFOLD_LOCKED, 4 * MIB, 64);
  CHECK(pinfold_reserve(PINFOLD_ALIGNED, 16 * MIB, NULL) == PINFOLD_OK);
  CHECK(huge_page_bytes() == before);
}

int main(void) {
  if (!has_huge_pages()) return puts("skipped: there are no transparent huge pages of 2 MiB"), 77;
  IN_CHILD(little_written_costs_little(1500, 2 * MIB, 64));
  IN_CHILD(little_written_costs_little(20000, 100000, 64));
  IN_CHILD(little_written_costs_little(100, 20 * MIB, 2 * MIB + 64));
  for (size_t size = 31 * MIB; size < 200 * MIB; size += size / 4) IN_CHILD(little_written_costs_little(100, size, size / 10));
  IN_CHILD(little_written_costs_little(30, 100 * MIB, 64));
  IN_CHILD(runs_between_small_buffers_cost_little());
  IN_CHILD(churn_of_partly_written_buffers_stays_small());
  IN_CHILD(a_program_that_stops_filling_stops_getting_them());
  IN_CHILD(churn_of_large_buffers_stays_small());
  IN_CHILD(a_mostly_empty_table_stays_so(GIB));
  IN_CHILD(a_mostly_empty_table_stays_so(48 * MIB));
  IN_CHILD(filled_buffers_get_them(1, 256 * MIB));
  IN_CHILD(filled_buffers_get_them(64, 4 * MIB));
  IN_CHILD(filled_buffers_get_them(50000, 5000));
  IN_CHILD(filling_after_a_sparse_start_gets_them());
  IN_CHILD(samples_lose_no_contents());
  IN_CHILD(they_can_be_turned_off());
}
