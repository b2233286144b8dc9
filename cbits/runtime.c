/* All that pinfold reads from GHC's runtime, and the two counters that it writes there.
 *
 * One object serves the threaded runtime and the plain one, so only fields that come before any
 * `#if defined(THREADED_RTS)` are used, and generations are never indexed. */
#include "Rts.h"

#include "runtime.h"

/* GHC's own linker does not know the symbol oldest_gen. */
static generation *oldest(void) {
  generation *gen = g0;
  while (gen->to != gen) gen = gen->to;
  return gen;
}

/* A collection is counted only by the oldest generation that it covers. */
uint32_t pinfold_hs_collections(void) {
  uint32_t count = g0->collections;
  for (const generation *gen = g0; gen->to != gen; gen = gen->to) count += gen->to->collections;
  return count;
}

static struct pinfold_hs_clock read_clock(void) {
  return (struct pinfold_hs_clock){pinfold_hs_collections(), oldest()->collections};
}

bool pinfold_hs_collects_concurrently(void) { return RtsFlags.GcFlags.useNonmoving; }

/* Until 9.2.8, 9.4.5 and 9.6.2, the non-moving collector kept a promoted weak pointer's key for ever. */
bool pinfold_hs_weak_pointers_die(void) {
  const int version = __GLASGOW_HASKELL__, patch = __GLASGOW_HASKELL_PATCHLEVEL1__;
  const bool is_fixed = version > 906 || (version == 906 && patch >= 2) || (version == 904 && patch >= 5) ||
                        (version == 902 && patch >= 8);
  return is_fixed || !RtsFlags.GcFlags.useNonmoving;
}

static struct pinfold_hs_settings settings(void) {
  return (struct pinfold_hs_settings){
      .capabilities = n_capabilities,
      .enabled_capabilities = enabled_capabilities,
      .nursery_bytes = (size_t)RtsFlags.GcFlags.minAllocAreaSize * BLOCK_SIZE,
      .large_quota_bytes = large_alloc_lim * sizeof(W_),
      .old_factor = RtsFlags.GcFlags.oldGenFactor,
      .is_threaded = rtsSupportsBoundThreads(),
      .is_concurrent = pinfold_hs_collects_concurrently(),
      .weak_pointers_die = pinfold_hs_weak_pointers_die()};
}

/* The non-moving collector's heap shows only in its estimate of when to collect again. */
static size_t old_heap_bytes(void) {
  const generation *gen = oldest();
  if (RtsFlags.GcFlags.useNonmoving) return gen->max_blocks / 2 * BLOCK_SIZE;
  return (gen->n_blocks + gen->n_large_blocks + gen->n_compact_blocks) * BLOCK_SIZE;
}

/* The next primop that allocates collects first, just as it would after large objects of GHC's own.
   performGC would hand the capability to another thread, and collect once for each caller. */
static void make_collection_due(void) { __atomic_store_n(&g0->n_new_large_words, large_alloc_lim, __ATOMIC_RELAXED); }

/* A generation is collected once it has outgrown max_blocks, which each major collection sets anew. */
static void make_next_collection_major(void) { __atomic_store_n(&oldest()->max_blocks, 0, __ATOMIC_RELAXED); }

/* Haskell puts a plain buffer on GHC's heap if it is no larger than `largest`, and `*collections`
   still equals `until`. It reads these for each buffer: see Pinfold.Internal.Heap. */
struct {
  size_t largest;
  const uint32_t *collections;
  uint32_t until;
} pinfold_hs_heap_permit = {0, &pinfold_hs_heap_permit.until, 0};

static void use_heap(size_t largest) {
  __atomic_store_n(&pinfold_hs_heap_permit.collections, &g0->collections, __ATOMIC_RELAXED);
  __atomic_store_n(&pinfold_hs_heap_permit.until, g0->collections, __ATOMIC_RELAXED);
  __atomic_store_n(&pinfold_hs_heap_permit.largest, largest, __ATOMIC_RELAXED);
}

/* A large object that fits one block, of a size that other arrays will rarely have. */
enum { WITNESS_BYTES = 4008 };
_Static_assert(WITNESS_BYTES >= LARGE_OBJECT_THRESHOLD, "a witness has a block to itself");

size_t pinfold_hs_witness_bytes(void) { return WITNESS_BYTES; }

/* Whether a large object ends where a witness with this payload would, give or take its alignment.
   Freeing a block sets `free` to -1. */
static bool has_witness_block(const void *payload) {
  const bdescr *block = Bdescr((StgPtr)payload);
  const uintptr_t end = (uintptr_t)__atomic_load_n(&block->free, __ATOMIC_RELAXED);
  return (__atomic_load_n(&block->flags, __ATOMIC_RELAXED) & BF_LARGE) && end - (uintptr_t)payload - WITNESS_BYTES < 32;
}

static void *copy_root(void *root) { return getStablePtr(deRefStablePtr(root)); }

void pinfold_hs_connect(void) {
  static const struct pinfold_hs_runtime runtime = {
      .clock = read_clock,
      .settings = settings,
      .old_heap_bytes = old_heap_bytes,
      .make_collection_due = make_collection_due,
      .make_next_collection_major = make_next_collection_major,
      .use_heap = use_heap,
      .has_witness_block = has_witness_block,
      .megablock_bytes = MBLOCK_SIZE,
      .copy_root = copy_root,
      .free_root = hs_free_stable_ptr};
  pinfold_hs_start(&runtime);
}
