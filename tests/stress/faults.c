/* Each call that the library makes to the OS or to malloc fails in turn, alone and then with all
 * that follow. Every attempt has a fresh process, so the first use of everything is covered. */
#include "failing_calls.h"
#include <limits.h>

enum { NO_SUCH_CALL = 3 };

static pinfold_kind kind;
static bool may_fail;
static atomic_int undeleted;

static bool succeeded(const void *made, const pinfold_error *error) {
  static const char *const causes[] = {"malloc", "errno", "os error", "huge page", "hugepage"};
  bool names_cause = false;
  CHECK(!made == (error->status != PINFOLD_OK));
  if (made) return true;
  for (size_t i = 0; i < COUNT(causes); i++) names_cause |= strstr(error->message, causes[i]) != NULL;
  if (!may_fail || !names_cause || getenv("SHOW_ERRORS")) printf("%s: %d: %s\n", failing.first_name, error->status, error->message);
  CHECK(may_fail && names_cause && error->status != PINFOLD_INTERNAL);
  return false;
}

static void count_deletion(void *context, void *data) {
  (void)context, (void)data;
  undeleted--;
}

static void *use_handles(void *unused) {
  pinfold_error error;
  pinfold_buffer *whole = pinfold_buffer_new_zeroed(kind, 1000, 64, &error), *part;
  if (succeeded(whole, &error)) {
    CHECK(all_bytes_are(pinfold_buffer_data(whole), 0, 1000));
    succeeded(part = pinfold_buffer_slice(whole, 10, 10, &error), &error);
    pinfold_buffer_release(part);
    succeeded(part = pinfold_buffer_share(pinfold_buffer_data(whole), 10, &error), &error);
    if (is_cuda(kind)) succeeded(pinfold_record_stream(pinfold_buffer_data(whole), NULL, &error) == PINFOLD_OK ? whole : NULL, &error);
    pinfold_buffer_release(whole);
    pinfold_buffer_release(part);
  }
  /* Enough for the table of wrapped ranges to grow, where that is not tried already. */
  pinfold_buffer *wrapped[14] = {0};
  for (size_t i = 0; i < (kind == PINFOLD_ALIGNED ? COUNT(wrapped) : 0); i++)
    undeleted += succeeded(wrapped[i] = pinfold_buffer_wrap(wrapped + i, 1, count_deletion, NULL, &error), &error);
  for (size_t i = 0; i < COUNT(wrapped); i++) pinfold_buffer_release(wrapped[i]);
  return unused;
}

/* Grows, gives back the gaps between survivors, and fills those again. */
static void use_pointers(void) {
  size_t sizes[] = {100, 50000, 20000, 50000, 100, kind == PINFOLD_CONTIGUOUS ? 2 * MIB : is_cuda(kind) ? 8 * MIB : 3 * MIB};
  void *data[COUNT(sizes)] = {0};
  for (int round = 0; round < 2; round++) {
    size_t live = 0;
    for (size_t i = 0; i < COUNT(sizes); i++) {
      pinfold_error error;
      if (!data[i] && succeeded(data[i] = pinfold_alloc_zeroed(kind, sizes[i], 64, &error), &error)) {
        CHECK(all_bytes_are(data[i], 0, sizes[i]));
        memset(data[i], (int)i + 1, sizes[i]);
      }
      live += data[i] ? sizes[i] : 0;
    }
    CHECK(stats_of(kind).live_bytes == live);
    CHECK(kind != PINFOLD_LOCKED || process_bytes("VmLck:") >= live || getenv("EMULATED"));
    for (size_t i = 0; i < COUNT(sizes); i++) {
      CHECK(!data[i] || all_bytes_are(data[i], (int)i + 1, sizes[i]));
      if (round == 1 || i % 2) pinfold_free(data[i]), data[i] = NULL;
    }
    /* It fails if the deleters' thread cannot be had. */
    pinfold_error error;
    succeeded(pinfold_trim(kind, &error) == PINFOLD_OK ? data : NULL, &error);
  }
}

/* A buffer that cannot grow is as it was. */
static void use_realloc(void) {
  size_t size = 0;
  void *data = NULL;
  for (size_t wanted = 1000; wanted <= (kind == PINFOLD_ALIGNED ? 4 * MIB : MIB); wanted *= 8) {
    pinfold_error error;
    void *grown = pinfold_realloc(kind, data, wanted, 64, &error);
    CHECK(all_bytes_are(grown ? grown : data, 5, size));
    if (succeeded(grown, &error)) data = memset(grown, 5, size = wanted);
    CHECK(stats_of(kind).live_bytes == size);
  }
  pinfold_free(data);
}

static void use_everything(void) {
  use_handles(NULL);
  pthread_join(start_thread(use_handles, NULL), NULL);
  use_pointers();
  use_realloc();
}

static int attempt(long first, long last) {
  pid_t child = start_child();
  if (child != 0) return status_of(child);
  may_fail = true;
  fail_calls(first, last);
  use_everything();
  bool has_failed = failing.calls >= first;
  may_fail = false;
  failing.last = 0;
  check_balanced(kind);
  use_everything();
  check_balanced(kind);
  CHECK(undeleted == 0 && stats_of(kind).invalid_frees == 0);
  exit(has_failed ? 0 : NO_SUCH_CALL);
}

static bool machine_has_kind(void) {
  pinfold_kind kinds[KINDS];
  pid_t child = start_child();
  if (child != 0) return status_of(child);
  size_t count = find_kinds(kinds);
  while (count > 0 && kinds[count - 1] != kind) count--;
  exit(count > 0);
}

int main(void) {
  for (kind = (pinfold_kind)setting("FIRST_KIND", 0); kind <= setting("LAST_KIND", KINDS - 1); kind++) {
    if (!machine_has_kind()) continue;
    long call = 1;
    for (int alone; (alone = attempt(call, call)) != NO_SUCH_CALL; call++) {
      int onwards = attempt(call, LONG_MAX);
      if (alone != 0 || (onwards != 0 && onwards != NO_SUCH_CALL)) printf("%s, call %ld\n", kind_names[kind], call), exit(1);
    }
    printf("%s: %ld calls failed in turn\n", kind_names[kind], call - 1);
    CHECK(call > 20);
  }
}
