/* The header lays the structs out as tests/layout.txt says. Rust and Haskell check it too. */
#include "check.h"

#define SIZE(name) expect(#name, sizeof(name))
#define FIELD(name, field) expect(#name "." #field, offsetof(name, field))

static FILE *recorded;

static void expect(const char *name, size_t bytes) {
  char recorded_name[64];
  size_t recorded_bytes;
  CHECK(fscanf(recorded, "%63s %zu ", recorded_name, &recorded_bytes) == 2);
  CHECK(strcmp(name, recorded_name) == 0 && bytes == recorded_bytes);
}

int main(void) {
  CHECK((recorded = fopen("tests/layout.txt", "r")));
  SIZE(pinfold_error), FIELD(pinfold_error, status), FIELD(pinfold_error, message);
  SIZE(pinfold_info), FIELD(pinfold_info, base), FIELD(pinfold_info, size);
  FIELD(pinfold_info, origin), FIELD(pinfold_info, kind);
  SIZE(pinfold_stats), FIELD(pinfold_stats, live_bytes), FIELD(pinfold_stats, held_bytes);
  FIELD(pinfold_stats, peak_held_bytes), FIELD(pinfold_stats, limit_bytes), FIELD(pinfold_stats, invalid_frees);
  CHECK(feof(recorded) && fclose(recorded) == 0);
}
