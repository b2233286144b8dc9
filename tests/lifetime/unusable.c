/* Spoils one thing that the core needs of GHC's runtime. The linker sends pinfold_hs_start here. */
#include <string.h>

#include "runtime.h"

static const char *fault;

void choose_fault(const char *name) { fault = name; }

static bool is_all_alive(const void *payload) {
  (void)payload;
  return strcmp(fault, "all-alive") == 0;
}

static void do_nothing(void) {}

void __real_pinfold_hs_start(const struct pinfold_hs_runtime *runtime);

void __wrap_pinfold_hs_start(const struct pinfold_hs_runtime *real) {
  static struct pinfold_hs_runtime runtime;
  runtime = *real;
  if (strncmp(fault, "all-", 4) == 0) runtime.has_witness_block = is_all_alive;
  if (strcmp(fault, "never-collects") == 0) runtime.make_collection_due = do_nothing;
  __real_pinfold_hs_start(&runtime);
}
