/* A C library that knows nothing of Haskell, linked to the shared libpinfold. */
#include <pinfold.h>

void *plugin_alloc(size_t size) { return pinfold_alloc(PINFOLD_ALIGNED, size, 64, NULL); }

void plugin_free(void *data) { pinfold_free(data); }

size_t plugin_live_bytes(void) {
  pinfold_stats stats;
  return pinfold_get_stats(PINFOLD_ALIGNED, &stats, NULL) == PINFOLD_OK ? stats.live_bytes : SIZE_MAX;
}

size_t plugin_size_at(const void *address) {
  pinfold_info info;
  return pinfold_lookup(address, &info, NULL) == PINFOLD_OK ? info.size : 0;
}
