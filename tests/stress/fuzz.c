/* Calls the C interface with awkward arguments, while the model keeps buffers live and checks that
 * they come to no harm. Only a handle or a result pointer must be valid, or NULL. */
#include "model.h"
#include <fcntl.h>

static uint64_t random_state;
static size_t refused_frees;

static size_t pick(size_t bound) {
  return below(&random_state, bound);
}

/* Near a power of two, near zero from either side, or anything. */
static size_t awkward_number(void) {
  size_t way = pick(8);
  if (way == 0) return next_random(&random_state);
  if (way == 1) return pick(9) - 4;
  return ((size_t)1 << pick(way < 5 ? 13 : 64)) + (pick(2) ? 0 : pick(3) - 1);
}

static pinfold_kind awkward_kind(void) {
  return pick(8) ? model.kinds[pick(model.kind_count)] : (pinfold_kind)awkward_number() | 8;
}

static struct place *any_place(void) {
  for (;;) {
    struct place *place = &model.places[pick(PLACES)];
    if (place->whole) return place;
    fill_place(place, &random_state);
  }
}

static unsigned char *awkward_address(void) {
  struct whole *whole = any_place()->whole;
  uintptr_t near = (uintptr_t)whole->base + (pick(2) ? whole->size : 0);
  return (unsigned char *)(pick(4) ? near + (pick(2) ? pick(33) - 16 : awkward_number()) : awkward_number());
}

/* The model's own answer to a lookup. */
static struct whole *whole_around(const unsigned char *address) {
  for (size_t i = 0; i < PLACES; i++) {
    struct whole *whole = model.places[i].whole;
    if (whole && (uintptr_t)address - (uintptr_t)whole->base < (whole->size ? whole->size : 1)) return whole;
  }
  return NULL;
}

static bool is_inside(const struct whole *whole, const unsigned char *address, size_t size) {
  return whole && size <= (size_t)(whole->base + whole->size - address);
}

/* Every call overwrites the error, with a status that agrees with its result. */
static void check_outcome(bool has_succeeded, const pinfold_error *error) {
  if (!error) return;
  CHECK(memchr(error->message, 0, sizeof error->message) && (unsigned)error->status < PINFOLD_INTERNAL);
  CHECK(has_succeeded == (error->status == PINFOLD_OK) && has_succeeded == (error->message[0] == 0));
}

static void allocate(pinfold_error *error) {
  pinfold_kind kind = awkward_kind();
  size_t size = awkward_number(), align = awkward_number();
  /* Sizes that a machine might grant would only be slow. */
  if (size > 4 * MIB && size <= MIB * MIB * 64) size = kind == PINFOLD_ALIGNED ? size % GIB : size | MIB * MIB * 32;
  bool is_valid = kind < KINDS && size <= MIB * MIB * 64 && align && !(align & (align - 1)) && align <= GIB;
  if (is_valid && align > 4 * MIB && kind != PINFOLD_ALIGNED) return;
  bool zeroed = size < MIB && pick(2), by_handle = pick(2);
  pinfold_buffer *handle = by_handle ? (zeroed ? pinfold_buffer_new_zeroed : pinfold_buffer_new)(kind, size, align, error) : NULL;
  void *data = by_handle ? pinfold_buffer_data(handle) : (zeroed ? pinfold_alloc_zeroed : pinfold_alloc)(kind, size, align, error);
  check_outcome(data, error);
  CHECK(data ? is_valid && (uintptr_t)data % align == 0 && !whole_around(data) : !is_valid || kind != PINFOLD_ALIGNED || size > GIB);
  by_handle ? pinfold_buffer_release(handle) : pinfold_free(data);
}

static void free_wrongly(void) {
  unsigned char *address = awkward_address();
  for (size_t i = 0; i < PLACES; i++)
    if (model.places[i].whole && !model.places[i].handle && model.places[i].data == address) return;
  pinfold_free(address);
  refused_frees += address != NULL;
  CHECK(stats_of(PINFOLD_ALIGNED).invalid_frees == refused_frees);
}

static void use_range(pinfold_error *error) {
  unsigned char *address = awkward_address();
  size_t size = awkward_number();
  struct whole *whole = whole_around(address);
  bool fits = is_inside(whole, address, size), result;
  pinfold_info info, *where = pick(8) ? &info : NULL;
  void *made;
  /* A board may give host memory a second address on the device, which the model does not know. */
  if (!whole && pinfold_lookup(address, &info, NULL) == PINFOLD_OK && info.origin == PINFOLD_ORIGIN_CUDA_DEVICE) return;
  switch (pick(7)) {
    case 0:
      result = pinfold_lookup(address, where, error) == PINFOLD_OK;
      CHECK(result == (whole && where) && (!result || (info.base == whole->base && info.size == whole->size)));
      break;
    case 1:
      result = pinfold_fill(address, whole ? whole->byte : 0, size, error) == PINFOLD_OK;
      CHECK(result == fits || size == 0);
      break;
    case 2:
      result = pinfold_copy(address, address, size, error) == PINFOLD_OK;
      CHECK(result == fits || size == 0);
      break;
    case 3:
      result = (made = pinfold_buffer_share(address, size, error));
      CHECK(result == fits || size == 0);
      pinfold_buffer_release(made);
      break;
    case 4:
      result = (made = pinfold_buffer_wrap(address, size, NULL, NULL, error));
      CHECK(result == (address && size <= MIB * MIB * 64 && size <= UINTPTR_MAX - (uintptr_t)address));
      pinfold_lookup(address + pick(size), &info, NULL);
      pinfold_buffer_release(made);
      break;
    case 5:
      result = (made = pinfold_physical_layout_new(address, size, error));
      CHECK(!result || fits || size == 0);
      pinfold_physical_layout_free(made);
      break;
    default:
      switch (pick(4)) {
        case 0: result = pinfold_device_address(address, where ? &made : NULL, error) == PINFOLD_OK; break;
        case 1: result = pinfold_atomics_safe(address, where ? (bool *)&info : NULL, error) == PINFOLD_OK; break;
        case 2: result = pinfold_physical_address(address, where ? &(uint64_t){0} : NULL, error) == PINFOLD_OK; break;
        default: result = pinfold_copy_async(address, awkward_address(), SIZE_MAX - pick(GIB), NULL, error) == PINFOLD_OK, where = NULL;
      }
      CHECK(!result || (whole && where));
  }
  check_outcome(result, error);
}

static void slice(pinfold_error *error) {
  struct place *place = any_place();
  size_t offset = awkward_number(), size = pick(2) ? awkward_number() : place->size - offset + pick(2);
  pinfold_buffer *part = pinfold_buffer_slice(place->handle, offset, size, error);
  check_outcome(part, error);
  CHECK(!part == !(place->handle && offset <= place->size && size <= place->size - offset));
  CHECK(pinfold_buffer_size(part) == (part ? size : 0));
  pinfold_buffer_finalize(pinfold_buffer_retain(part), awkward_address());
  pinfold_buffer_release(part);
}

static void control_awkwardly(pinfold_error *error) {
  pinfold_kind kind = awkward_kind();
  pinfold_stats stats, *where = pick(4) ? &stats : NULL;
  size_t way = pick(40);
  pinfold_status status = way == 0   ? pinfold_trim(kind, error)
                          : way == 1 ? pinfold_set_limit(kind, awkward_number(), error)
                                     : pinfold_get_stats(kind, where, error);
  check_outcome(status == PINFOLD_OK, error);
  CHECK(status == (kind >= KINDS ? PINFOLD_UNKNOWN_KIND : way > 1 && !where ? PINFOLD_INVALID_ARGUMENT : PINFOLD_OK));
  pinfold_set_limit(kind, SIZE_MAX, NULL);
}

int main(void) {
  random_state = setting("SEED", 1);
  alarm(PATIENCE_SECONDS);
  if (!getenv("SHOW_ERRORS")) CHECK(dup2(open("/dev/null", O_WRONLY), STDERR_FILENO) >= 0);
  model.kind_count = find_kinds(model.kinds);
  for (uint64_t calls = setting("CALLS", 100000); calls > 0; calls--) {
    pinfold_error filled, *error = pick(8) ? memset(&filled, 0xee, sizeof filled) : NULL;
    size_t way = pick(10);
    if (way < 2) allocate(error);
    else if (way < 4) free_wrongly();
    else if (way < 7) use_range(error);
    else if (way < 8) slice(error);
    else if (way < 9) control_awkwardly(error);
    else empty_place(any_place());
  }
  finish_model();
}
