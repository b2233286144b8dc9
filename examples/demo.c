/* Allocates a buffer of each kind, and says why where this machine cannot. */
#include <pinfold.h>
#include <stdio.h>
#include <string.h>

int main(void) {
  static const char *const names[] = {"Aligned", "Locked", "CudaHost", "CudaWriteCombined", "Contiguous"};
  puts("From C:");
  for (pinfold_kind kind = PINFOLD_ALIGNED; kind <= PINFOLD_CONTIGUOUS; kind++) {
    pinfold_error error;
    pinfold_info info;
    char *data = pinfold_alloc(kind, 40000, 4096, &error);
    if (!data) {
      printf("  %s: not here: %s\n", names[kind], error.message);
      if (kind == PINFOLD_ALIGNED) return 1;
      continue;
    }
    memset(data, 1, 40000);
    if (pinfold_lookup(data + 123, &info, &error) != PINFOLD_OK) return 1;
    printf("  %s: %zu bytes at %p\n", names[kind], info.size, info.base);
    pinfold_free(data);
  }
}
