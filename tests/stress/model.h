/* Random operations, checked against a model of what is live. Any number of threads may run them. */
#ifndef PINFOLD_TEST_MODEL_H
#define PINFOLD_TEST_MODEL_H

#include "stress.h"

#define PLACES 4096

/* One allocation, which lives as long as any place refers to it. */
struct whole {
  atomic_int references;
  unsigned char *base, byte;
  size_t size;
  pinfold_kind kind; /* PINFOLD_NO_KIND for wrapped memory */
};

/* A pointer or a handle that the program has. Threads take turns at it, so any may free it. */
struct place {
  atomic_bool taken;
  struct whole *whole;
  pinfold_buffer *handle;
  unsigned char *data;
  size_t size;
};

static struct {
  pinfold_kind kinds[KINDS];
  size_t kind_count;
  bool has_limits, changes_limits, spares_data;
  size_t steps_per_control;
  /* Is told of each new buffer, unless it is null. */
  void (*on_allocation)(pinfold_kind kind, void *data, size_t size);
  struct place places[PLACES];
  atomic_size_t live_bytes[KINDS], undeleted, refusals;
} model = {.steps_per_control = 5000};

/* Every byte of a small buffer, and both ends and each page of a large one. */
static void visit_contents(const struct whole *whole, bool writes) {
  for (size_t at = 0, len; at < whole->size && !model.spares_data;) {
    size_t left = whole->size - at;
    len = left <= 8 * KIB ? left : at == 0 ? 4 * KIB : 16;
    if (writes) memset(whole->base + at, whole->byte, len);
    else CHECK(all_bytes_are(whole->base + at, whole->byte, len));
    at += len == 16 ? 4 * KIB : len;
  }
}

/* Mostly small, and now and then above every size class. */
static size_t random_size(uint64_t *random, pinfold_kind kind) {
  size_t dice = below(random, 100000);
  size_t bits = dice < 80000 ? 10 : dice < 98000 ? 15 : dice < 99900 ? 19 : dice < 99998 ? 22 : 27;
  if (kind != PINFOLD_ALIGNED && bits > 21) bits = kind == PINFOLD_CONTIGUOUS ? 21 : 23;
  size_t top = (size_t)1 << (bits - below(random, 6));
  return below(random, 8) ? below(random, top) : top - below(random, 2);
}

static size_t random_align(uint64_t *random) {
  return (size_t)1 << below(random, below(random, 200) ? below(random, 4) ? 7 : 13 : 22);
}

static void delete_wrapped(void *context, void *data) {
  CHECK(context == &model);
  free(data);
  model.undeleted--;
}

static void note_refusal(const pinfold_error *error) {
  /* An ordinary user may run this under a small lock limit. */
  if (!(error->status == PINFOLD_LOCK_LIMIT && geteuid() != 0)) {
    CHECK_ERROR(*error, PINFOLD_LIMIT_REACHED, "limit");
    CHECK(model.has_limits || model.changes_limits);
  }
  model.refusals++;
}

static void fill_place(struct place *place, uint64_t *random) {
  pinfold_error error;
  pinfold_kind kind = model.kinds[below(random, model.kind_count)];
  size_t size = random_size(random, kind), align = random_align(random), way = below(random, 64);
  bool zeroed = way % 8 == 1 && !model.spares_data;
  place->handle = NULL;
  if (way == 0) {
    kind = PINFOLD_NO_KIND, size %= 4 * KIB, align = 1;
    model.undeleted++;
    CHECK(place->handle = pinfold_buffer_wrap(malloc(size + 1), size, delete_wrapped, &model, &error));
  } else if (way < 16) {
    place->handle = (zeroed ? pinfold_buffer_new_zeroed : pinfold_buffer_new)(kind, size, align, &error);
  }
  place->data = way < 16 ? pinfold_buffer_data(place->handle)
                         : (zeroed ? pinfold_alloc_zeroed : pinfold_alloc)(kind, size, align, &error);
  if (!place->data) return note_refusal(&error);
  CHECK(error.status == PINFOLD_OK && (uintptr_t)place->data % align == 0);
  if (model.on_allocation) model.on_allocation(kind, place->data, size);
  struct whole *whole = place->whole = malloc(sizeof *whole);
  *whole = (struct whole){1, place->data, 0, place->size = size, kind};
  if (zeroed) visit_contents(whole, false);
  whole->byte = (unsigned char)(1 + below(random, 255));
  visit_contents(whole, true);
  if (kind < KINDS) atomic_fetch_add_explicit(&model.live_bytes[kind], size, memory_order_relaxed);
}

static void empty_place(struct place *place) {
  struct whole *whole = place->whole;
  visit_contents(whole, false);
  if (place->handle) pinfold_buffer_release(place->handle);
  else pinfold_free(place->data);
  place->whole = NULL;
  if (--whole->references > 0) return;
  if (whole->kind < KINDS) atomic_fetch_sub_explicit(&model.live_bytes[whole->kind], whole->size, memory_order_relaxed);
  free(whole);
}

/* The place has the only reference, and it is a pointer. */
static void reallocate(struct place *place, uint64_t *random) {
  pinfold_error error;
  struct whole *whole = place->whole;
  pinfold_kind kind = below(random, 16) ? whole->kind : model.kinds[below(random, model.kind_count)];
  size_t size = below(random, 2) || whole->size > MIB ? random_size(random, kind) : below(random, 2 * whole->size + 1);
  size_t align = random_align(random), kept = size < whole->size ? size : whole->size;
  visit_contents(whole, false);
  if (kept > 0) whole->base[kept - 1] = whole->byte;
  unsigned char *data = pinfold_realloc(kind, whole->base, size, align, &error);
  if (!data) return note_refusal(&error);
  CHECK((uintptr_t)data % align == 0 && all_bytes_are(data, whole->byte, kept < 4 * KIB ? kept : 4 * KIB));
  CHECK(kept == 0 || data[kept - 1] == whole->byte);
  atomic_fetch_sub_explicit(&model.live_bytes[whole->kind], whole->size, memory_order_relaxed);
  atomic_fetch_add_explicit(&model.live_bytes[kind], size, memory_order_relaxed);
  whole->base = place->data = data, whole->size = place->size = size, whole->kind = kind;
  visit_contents(whole, true);
}

static void look_up(const struct place *place, uint64_t *random) {
  const struct whole *whole = place->whole;
  pinfold_info info;
  CHECK(pinfold_lookup(whole->base + below(random, whole->size), &info, NULL) == PINFOLD_OK);
  CHECK(info.base == whole->base && info.size == whole->size && info.kind == whole->kind);
  CHECK(info.origin == (whole->kind < KINDS ? PINFOLD_ORIGIN_POOL : PINFOLD_ORIGIN_WRAPPED));
}

/* Gives `to` a share, a slice or another count of what `from` has. */
static void derive(struct place *to, const struct place *from, uint64_t *random) {
  size_t way = from->handle ? below(random, 3) : 0;
  size_t offset = way == 2 ? 0 : below(random, from->size);
  to->size = way == 2 ? from->size : below(random, from->size - offset + 1);
  to->data = from->data + offset;
  to->handle = way == 0   ? pinfold_buffer_share(to->data, to->size, NULL)
               : way == 1 ? pinfold_buffer_slice(from->handle, offset, to->size, NULL)
                          : pinfold_buffer_retain(from->handle);
  CHECK(pinfold_buffer_data(to->handle) == to->data && pinfold_buffer_size(to->handle) == to->size);
  (to->whole = from->whole)->references++;
}

static void control(uint64_t *random) {
  pinfold_kind kind = model.kinds[below(random, model.kind_count)];
  size_t dice = below(random, 4);
  if (dice == 0) CHECK(pinfold_trim(kind, NULL) == PINFOLD_OK);
  else if (dice == 1 || !model.changes_limits) CHECK(stats_of(kind).invalid_frees == 0);
  else CHECK(pinfold_set_limit(kind, dice == 2 ? SIZE_MAX : below(random, 2 * stats_of(kind).held_bytes), NULL) == PINFOLD_OK);
}

static struct place *take_place(uint64_t *random) {
  for (;;) {
    struct place *place = &model.places[below(random, PLACES)];
    if (!atomic_exchange_explicit(&place->taken, true, memory_order_acquire)) return place;
  }
}

static void leave_place(struct place *place) {
  atomic_store_explicit(&place->taken, false, memory_order_release);
}

/* One call of the library, at least. */
static void step(uint64_t *random) {
  if (below(random, model.steps_per_control) == 0) return control(random);
  size_t dice = below(random, 10000);
  struct place *place = take_place(random);
  if (!place->whole) {
    fill_place(place, random);
  } else if (dice < 1000 && !place->handle && place->whole->references == 1 && !model.spares_data) {
    reallocate(place, random);
  } else if (dice < 8000) {
    empty_place(place);
  } else if (dice < 8100 && is_cuda(place->whole->kind)) {
    CHECK(pinfold_record_stream(place->whole->base, NULL, NULL) == PINFOLD_OK);
  } else if (dice < 9000) {
    look_up(place, random);
  } else {
    struct place *other = take_place(random);
    if (other->whole) empty_place(other);
    derive(other, place, random);
    leave_place(other);
  }
  leave_place(place);
}

struct run {
  uint64_t random, steps;
};

static inline void *run_steps(void *argument) {
  struct run *run = argument;
  for (uint64_t done = 0; done < run->steps; done++) step(&run->random);
  return NULL;
}

/* With no thread at work, the counters are exact. Lifts the limits. */
static inline void check_at_rest(void) {
  for (size_t k = 0; k < model.kind_count; k++) {
    pinfold_stats stats = stats_of(model.kinds[k]);
    CHECK(stats.live_bytes == model.live_bytes[model.kinds[k]] && stats.invalid_frees == 0);
    CHECK(stats.live_bytes <= stats.held_bytes && stats.held_bytes <= stats.peak_held_bytes);
    pinfold_set_limit(model.kinds[k], SIZE_MAX, NULL);
  }
}

static inline void finish_model(void) {
  for (size_t i = 0; i < PLACES; i++)
    if (model.places[i].whole) empty_place(&model.places[i]);
  for (size_t k = 0; k < model.kind_count; k++) check_balanced(model.kinds[k]);
  CHECK(model.undeleted == 0);
}

#endif
