/* usage: slips SLIP KIND SIZE
 * Makes one mistake with a buffer, as a user's program might. With the slip "none" it is correct. */
#include "../c/check.h"

static void *volatile kept;

static void free_wrapped(void *context, void *data) {
  (void)context;
  free(data);
}

/* Neither red zones nor the quarantine take from a limit. */
static void use_a_whole_limit(void) {
  void *data[256];
  pinfold_set_limit(PINFOLD_ALIGNED, COUNT(data) * 256, NULL);
  for (int round = 0; round < 2; round++) {
    for (size_t i = 0; i < COUNT(data); i++) data[i] = memset(must_alloc(PINFOLD_ALIGNED, 256, 64), 1, 256);
    for (size_t i = 0; i < COUNT(data); i++) pinfold_free(data[i]);
  }
  pinfold_set_limit(PINFOLD_ALIGNED, SIZE_MAX, NULL);
}

int main(int count, char **words) {
  CHECK(count == 4);
  const char *slip = words[1];
  pinfold_kind kind = (pinfold_kind)atoi(words[2]);
  size_t size = (size_t)atol(words[3]);
  pinfold_error error;
  use_a_whole_limit();
  /* Live neighbours on both sides must not hide a slip. */
  void *before = pinfold_alloc(kind, size, 64, &error);
  if (!before && may_lack(kind)) return printf("%s\n", error.message), 77;
  volatile char *data = must_alloc(kind, size, 64);
  void *after = must_alloc(kind, size, 64);
  pinfold_buffer *handle = pinfold_buffer_new_zeroed(kind, size, 64, NULL);
  volatile char *shared = pinfold_buffer_data(handle);
#define SLIP(name, statement) if (strcmp(slip, name) == 0) { statement; }

  SLIP("uninitialised", if (data[0] == 'x') puts("x"))
  memset((void *)data, 1, size);
  SLIP("overrun", data[size] = 1)
  SLIP("overread", kept = (void *)(size_t)data[size + 31])
  SLIP("underrun", data[-1] = 1)
  pinfold_free((void *)data);
  void *next = must_alloc(kind, size, 64);
  SLIP("use-after-free", data[size / 2] = 1)

  pinfold_buffer *part = pinfold_buffer_share((void *)shared, size / 2, NULL);
  pinfold_buffer_release(handle);
  CHECK(shared[size - 1] == 0);
  pinfold_buffer_release(part);
  SLIP("use-after-release", shared[0] = 1)

  /* The only pointer to this block is in a buffer that is live at exit, which is no leak. */
  kept = must_alloc(kind, sizeof(void *), 8);
  *(void **)kept = malloc(100);
  pinfold_buffer_release(pinfold_buffer_wrap(malloc(size), size, free_wrapped, NULL, NULL));
  pinfold_free(before), pinfold_free(after), pinfold_free(next);
  pinfold_trim(kind, NULL);
}
