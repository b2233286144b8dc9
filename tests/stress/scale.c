/* Memory and mappings grow no faster than the buffers do. benches/scale.c times the same. */
#include "stress.h"

static void **data;

/* Every other buffer is freed, which leaves as many gaps as there can be. */
static void gaps_leave_mappings_to_the_program(pinfold_kind kind, size_t count, size_t size) {
  size_t mappings = mapping_count(), resident = process_bytes("VmRSS:");
  for (size_t i = 0; i < count; i++) {
    pinfold_error error;
    data[i] = pinfold_alloc(kind, size, 16, &error);
    if (!data[i] && i < count / 2 && may_lack(kind) && (error.status == PINFOLD_LOCK_LIMIT || error.status == PINFOLD_OUT_OF_MEMORY))
      printf("skipped: %zu %s buffers: %s\n", count, kind_names[kind], error.message), exit(0);
    CHECK(data[i]);
  }
  CHECK(mapping_count() < mappings + 5000);
  CHECK(stats_of(kind).live_bytes == count * size && stats_of(kind).held_bytes <= count * size / 8 * 9 + 64 * MIB);
  /* The list of pointers takes 8 bytes for each, and nothing has touched Aligned data. */
  if (kind == PINFOLD_ALIGNED) CHECK(process_bytes("VmRSS:") - resident < count * 24 + count * size / 100);

  for (size_t i = 0; i < count; i += 2) pinfold_free(data[i]);
  CHECK(pinfold_trim(kind, NULL) == PINFOLD_OK);
  /* A third of the usual vm.max_map_count. */
  CHECK(mapping_count() < mappings + 22000);
  if (size > 32 * KIB && size % (size_t)getpagesize() == 0) CHECK(stats_of(kind).held_bytes <= count * size / 16 * 9);
  for (size_t i = 0; i < count; i += 2) data[i] = must_alloc(kind, size, 16);
  CHECK(mapping_count() < mappings + 22000);
  if (kind == PINFOLD_LOCKED) CHECK(process_bytes("VmRSS:") >= count * size && process_bytes("VmLck:") >= count * size);

  for (size_t i = 0; i < count; i++) pinfold_free(data[i]);
  check_balanced(kind);
  CHECK(mapping_count() < mappings + 500 && process_bytes("VmLck:") == 0);
}

static void a_request_is_not_rounded_to_a_power_of_two(pinfold_kind kind) {
  size_t size = 129 * MIB + 512 * KIB;
  pinfold_error error;
  void *large = pinfold_alloc(kind, size, 64, &error);
  if (error.status == PINFOLD_LOCK_LIMIT && may_lack(kind)) printf("skipped: %s\n", error.message), exit(0);
  CHECK(large && stats_of(kind).held_bytes <= size + size / 100);
}

static void trim_lowers_resident_and_locked_bytes(pinfold_kind kind) {
  for (size_t i = 0; i < 60; i++) data[i] = memset(must_alloc(kind, 100000, 64), 1, 100000);
  size_t resident = process_bytes("VmRSS:"), locked = process_bytes("VmLck:");
  for (size_t i = 0; i < 60; i++) pinfold_free(data[i]);
  check_balanced(kind);
  CHECK(process_bytes("VmRSS:") + 5 * MIB < resident);
  CHECK(kind != PINFOLD_LOCKED || (locked >= 6000000 && process_bytes("VmLck:") == 0));
}

int main(void) {
  CHECK(data = malloc(10000000 * sizeof *data));
  IN_CHILD(gaps_leave_mappings_to_the_program(PINFOLD_ALIGNED, 10000000, 64));
  IN_CHILD(gaps_leave_mappings_to_the_program(PINFOLD_ALIGNED, 500000, 36 * KIB));
  IN_CHILD(gaps_leave_mappings_to_the_program(PINFOLD_ALIGNED, 60000, 3 * MIB));
  IN_CHILD(gaps_leave_mappings_to_the_program(PINFOLD_LOCKED, 10000000, 64));
  IN_CHILD(gaps_leave_mappings_to_the_program(PINFOLD_LOCKED, 40000, 36 * KIB));
  for (pinfold_kind kind = 0; kind <= (getenv("NEEDS_CUDA") ? PINFOLD_CUDA_WRITE_COMBINED : PINFOLD_LOCKED); kind++) {
    IN_CHILD(a_request_is_not_rounded_to_a_power_of_two(kind));
    IN_CHILD(trim_lowers_resident_and_locked_bytes(kind));
  }
}
