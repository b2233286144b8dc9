/* Hands out the bytes of a chunk.
 *
 * This is C because the runtime can switch threads almost anywhere in Haskell code, but never
 * inside an unsafe foreign call. Only the capability that opened a cursor may move it, and it is
 * in one such call at a time, so no atomic instruction is needed. */
#include "Rts.h"

/* It fills a byte array, which the collector may move next to another capability's. */
struct cursor {
  char before[64];
  const Capability *owner;
  uintptr_t next, end, largest;
  char after[64];
};

size_t pinfold_hs_cursor_bytes(void) { return sizeof(struct cursor); }

/* The cursor will take sizes and alignments up to `largest`, which is a power of two. */
void pinfold_hs_open_cursor(struct cursor *cursor, const StgTSO *thread, uintptr_t base, size_t len, size_t largest) {
  cursor->owner = thread->cap;
  cursor->next = base;
  cursor->end = base + len;
  cursor->largest = largest;
}

/* Gives 0 if the request is not valid, does not fit, or comes from another capability. */
uintptr_t pinfold_hs_advance_cursor(struct cursor *cursor, const StgTSO *thread, size_t size, size_t align) {
  if (cursor->owner != thread->cap) return 0;
  /* An empty buffer takes one byte, so that it has an address of its own. */
  const size_t last = size - (size != 0), mask = align - 1;
  const uintptr_t start = (cursor->next + mask) & ~mask;
  if ((last | mask) >= cursor->largest || (align & mask) != 0 || start + last >= cursor->end) return 0;
  cursor->next = start + last + 1;
  return start;
}
