/* Spoils one thing that the core needs of GHC's runtime. The linker sends two of its calls here. */
#include <string.h>

#include "runtime.h"

static const char *fault;

void choose_fault(const char *name) { fault = name; }

bool __real_pinfold_hs_is_dead(const void *payload, uint64_t stamp);

bool __wrap_pinfold_hs_is_dead(const void *payload, uint64_t stamp) {
  return strcmp(fault, "all-alive") != 0 && __real_pinfold_hs_is_dead(payload, stamp);
}

static bool has_no_block(const void *payload) {
  (void)payload;
  return false;
}

static void do_nothing(void) {}

void __real_pinfold_hs_start(const struct pinfold_hs_runtime *runtime);

void __wrap_pinfold_hs_start(const struct pinfold_hs_runtime *real) {
  static struct pinfold_hs_runtime runtime;
  runtime = *real;
  if (strcmp(fault, "all-dead") == 0) runtime.has_witness_block = has_no_block;
  if (strcmp(fault, "never-collects") == 0) runtime.make_collection_due = do_nothing;
  __real_pinfold_hs_start(&runtime);
}
