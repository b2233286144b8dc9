#include <pinfold.h>
#include <stdio.h>
#include <string.h>

int neighbour_catches_a_panic(void);

int main(void) {
  pinfold_error error;
  pinfold_stats stats;
  char *data = pinfold_alloc(PINFOLD_ALIGNED, 4096, 4096, &error);
  if (!data || pinfold_get_stats(PINFOLD_ALIGNED, &stats, &error) != PINFOLD_OK) {
    puts(error.message);
    return 1;
  }
  memset(data, 1, 4096);
  pinfold_free(data);
#ifdef NEIGHBOUR
  if (!neighbour_catches_a_panic()) return 1;
#endif
  printf("%zu bytes live\n", stats.live_bytes);
  return 0;
}
