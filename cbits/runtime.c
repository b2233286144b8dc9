/* All that pinfold reads from GHC's runtime; src/ghc/runtime.rs is the other side.
 *
 * One object serves every flavour of the runtime, so only fields that come before any
 * `#if defined(THREADED_RTS)` are used, and generations are never indexed. */
#include "Rts.h"

_Static_assert(offsetof(snEntry, addr) == 0, "a name's object is its entry's first word");

struct pinfold_hs_clock {
  uint32_t collections, majors;
};

struct pinfold_hs_runtime {
  struct pinfold_hs_clock (*clock)(void);
  size_t (*old_heap_bytes)(void);
  size_t (*nursery_bytes)(void);
  size_t (*capabilities)(void);
  snEntry *(*name_table)(void);
  void (*free_root)(HsStablePtr);
  bool (*finalizes_old_keys)(void);
  size_t words_per_name;
};

void pinfold_hs_start(const struct pinfold_hs_runtime *runtime);

/* A collection is counted only by the oldest generation that it covers. */
uint32_t pinfold_hs_collections(void) {
  uint32_t count = oldest_gen->collections;
  for (const generation *gen = g0; gen != oldest_gen; gen = gen->to) count += gen->collections;
  return count;
}

static struct pinfold_hs_clock read_clock(void) {
  return (struct pinfold_hs_clock){pinfold_hs_collections(), oldest_gen->collections};
}

/* The non-moving collector's heap shows only in its estimate of when to collect again. */
static size_t old_heap_bytes(void) {
  size_t blocks = RtsFlags.GcFlags.useNonmoving ? oldest_gen->max_blocks / 2 : oldest_gen->n_blocks;
  return blocks * BLOCK_SIZE;
}

static size_t nursery_bytes(void) {
  return (size_t)RtsFlags.GcFlags.minAllocAreaSize * BLOCK_SIZE * enabled_capabilities;
}

static size_t capabilities(void) { return n_capabilities; }

static snEntry *name_table(void) { return __atomic_load_n(&stable_name_table, __ATOMIC_ACQUIRE); }

bool pinfold_hs_collects_concurrently(void) { return RtsFlags.GcFlags.useNonmoving; }

/* In GHC 9.0 the non-moving collector never kills a promoted weak pointer; in 9.6 it does. */
bool pinfold_hs_finalizes_old_keys(void) { return __GLASGOW_HASKELL__ >= 906 || !RtsFlags.GcFlags.useNonmoving; }

void pinfold_hs_connect(void) {
  static const struct pinfold_hs_runtime runtime = {
      read_clock, old_heap_bytes,     nursery_bytes,      capabilities,
      name_table, hs_free_stable_ptr, pinfold_hs_finalizes_old_keys,
      sizeof(snEntry) / sizeof(StgWord)};
  pinfold_hs_start(&runtime);
}
