/* What the core may ask of GHC's runtime. src/ghc/runtime.rs is the other side. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct pinfold_hs_clock {
  uint32_t collections, majors;
};

struct pinfold_hs_settings {
  size_t capabilities, enabled_capabilities;
  size_t nursery_bytes, large_quota_bytes;
  double old_factor;
  bool is_threaded, is_concurrent, weak_pointers_die;
};

struct pinfold_hs_runtime {
  struct pinfold_hs_clock (*clock)(void);
  struct pinfold_hs_settings (*settings)(void);
  size_t (*old_heap_bytes)(void);
  void (*make_collection_due)(void);
  void (*make_next_collection_major)(void);
  void (*use_heap)(size_t largest);
  bool (*has_witness_block)(const void *payload);
  size_t megablock_bytes;
  void *(*copy_root)(void *);
  void (*free_root)(void *);
};

void pinfold_hs_start(const struct pinfold_hs_runtime *runtime);
