/* The library never reads or writes data pages for its bookkeeping: the model runs on pages that
 * cannot be touched at all. */
#include "model.h"
#include <dlfcn.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>

/* Every mapping starts as PROT_NONE. One that is touched is opened, and may never hold a buffer. */
static struct {
  _Atomic uintptr_t start, end;
  atomic_bool is_touched, has_buffers;
} mappings[100000];
static atomic_size_t mapping_total;
static bool seals_new_mappings;

void *mmap(void *at, size_t len, int access, int flags, int file, off_t offset) {
  void *start = (void *)syscall(SYS_mmap, at, len, seals_new_mappings ? PROT_NONE : access, flags, file, offset);
  size_t index = mapping_total++;
  CHECK(index < COUNT(mappings));
  mappings[index].start = (uintptr_t)start;
  mappings[index].end = (uintptr_t)start + len;
  return start;
}

static size_t mapping_around(const void *address);

/* The library maps addresses first, and makes them usable later. */
int mprotect(void *at, size_t len, int access) {
  bool stays_sealed = seals_new_mappings && !mappings[mapping_around(at)].is_touched;
  return stays_sealed ? 0 : (int)syscall(SYS_mprotect, at, len, access);
}

/* The kernel refuses to lock pages that cannot be touched. */
int mlock(const void *at, size_t len) {
  (void)at, (void)len;
  return 0;
}

static size_t mapping_around(const void *address) {
  size_t index = mapping_total;
  while (index-- > 0)
    if (mappings[index].start <= (uintptr_t)address && (uintptr_t)address < mappings[index].end) break;
  CHECK(index != SIZE_MAX);
  return index;
}

static void open_bookkeeping(int signal, siginfo_t *fault, void *context) {
  (void)signal, (void)context;
  size_t index = mapping_around(fault->si_addr);
  CHECK(!mappings[index].has_buffers);
  mappings[index].is_touched = true;
  CHECK(mprotect((void *)mappings[index].start, mappings[index].end - mappings[index].start, PROT_READ | PROT_WRITE) == 0);
}

static void check_never_touched(pinfold_kind kind, void *data, size_t size) {
  (void)size;
  if (kind == PINFOLD_NO_KIND) return;
  size_t index = mapping_around(data);
  mappings[index].has_buffers = true;
  CHECK(!mappings[index].is_touched);
}

/* The other kinds' sources must touch fresh pages to make them resident. Their pages are sealed
 * when a buffer first lands on them, and stay so when it is freed. */
static void seal(pinfold_kind kind, void *data, size_t size) {
  uintptr_t page = (uintptr_t)getpagesize(), start = (uintptr_t)data / page * page;
  size_t len = ((uintptr_t)data + size - start + page - 1) / page * page;
  if (kind != PINFOLD_NO_KIND && len > 0) CHECK(mprotect((void *)start, len, PROT_NONE) == 0);
}

static void run_model(void) {
  uint64_t seed = setting("SEED", 1);
  struct run runs[2] = {{next_random(&seed), 100000}, {next_random(&seed), 100000}};
  model.spares_data = model.changes_limits = true;
  pthread_t other = start_thread(run_steps, &runs[1]);
  run_steps(&runs[0]);
  pthread_join(other, NULL);
  check_at_rest();
  finish_model();
}

static void on_a_source_of_sealed_pages(void) {
  sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = open_bookkeeping, .sa_flags = SA_SIGINFO}, NULL);
  seals_new_mappings = true;
  model.kinds[0] = PINFOLD_ALIGNED, model.kinds[1] = PINFOLD_LOCKED, model.kind_count = 2;
  model.on_allocation = check_never_touched;
  run_model();
}

static void on_pages_sealed_after_their_source(void) {
  model.kind_count = find_kinds(model.kinds);
  model.on_allocation = seal;
  run_model();
}

int main(void) {
  IN_CHILD(on_a_source_of_sealed_pages());
  IN_CHILD(on_pages_sealed_after_their_source());
}
