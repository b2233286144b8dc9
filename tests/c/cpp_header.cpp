// pinfold.hpp: ownership, alignment, errors, and where the control block lies.
#include "check.h"

#include <list>
#include <map>
#include <pinfold.hpp>
#include <vector>

namespace {

std::size_t live(pinfold_kind kind = PINFOLD_ALIGNED) { return stats_of(kind).live_bytes; }

pinfold_info lookup(const void *address) {
  pinfold_info info;
  CHECK(pinfold_lookup(address, &info, nullptr) == PINFOLD_OK);
  return info;
}

bool aligned(const void *address, std::size_t align) { return reinterpret_cast<std::uintptr_t>(address) % align == 0; }

template <class Exception, class Action> Exception thrown_by(Action action) {
  try {
    action();
  } catch (const Exception &exception) {
    return exception;
  }
  puts("nothing was thrown");
  exit(1);
}

struct Counted {
  static int alive, allowed;
  Counted() {
    if (alive == allowed) throw std::runtime_error("too many");
    ++alive;
  }
  ~Counted() { --alive; }
};
int Counted::alive = 0, Counted::allowed = 3;

struct alignas(8192) Wide {
  char byte;
};

void buffers_share_and_release() {
  pinfold::buffer tail;
  CHECK(!tail && tail.size() == 0 && tail.data() == nullptr);
  {
    pinfold::buffer whole(PINFOLD_ALIGNED, 1000, 4096);
    CHECK(whole.size() == 1000 && aligned(whole.data(), 4096));
    memset(whole.data(), 7, whole.size());
    pinfold::buffer copy = whole, moved = std::move(whole);
    CHECK(!whole && copy.data() == moved.data());
    tail = pinfold::buffer::adopt(copy.slice(900, 100).release());
    CHECK(tail.data() == static_cast<char *>(copy.data()) + 900);
    thrown_by<std::out_of_range>([&] { copy.slice(900, 101); });
  }
  CHECK(live() >= 1000 && tail.size() == 100 && static_cast<char *>(tail.data())[99] == 7);
}

void containers_keep_kind_and_alignment() {
  std::vector<int, pinfold::allocator<int, PINFOLD_LOCKED, 256>> numbers;
  for (int n = 0; n < 1000; ++n) {
    numbers.push_back(n);
    CHECK(aligned(numbers.data(), 256) && numbers[n / 2] == n / 2);
  }
  CHECK(lookup(numbers.data()).kind == PINFOLD_LOCKED);

  std::map<int, int, std::less<int>, pinfold::allocator<std::pair<const int, int>>> squares{{3, 9}};
  CHECK(lookup(&squares[3]).kind == PINFOLD_ALIGNED);
  std::list<Wide, pinfold::allocator<Wide>> wide(3);
  for (Wide &element : wide) CHECK(aligned(&element, alignof(Wide)));
}

void control_blocks_stay_outside() {
  std::shared_ptr<const int> number = pinfold::make_shared<const int>(PINFOLD_LOCKED, 42);
  std::weak_ptr<const int> watcher = number;
  CHECK(*number == 42 && lookup(number.get()).base == number.get() && lookup(number.get()).size == sizeof(int));
  number.reset();
  CHECK(watcher.expired() && live(PINFOLD_LOCKED) == 0);

  // The block that is reused must be dirty.
  memset(pinfold::make_shared_array<double>(PINFOLD_ALIGNED, 500, 1024).get(), 0xff, 4000);
  std::shared_ptr<double[]> zeros = pinfold::make_shared_array<double>(PINFOLD_ALIGNED, 500, 1024);
  CHECK(aligned(zeros.get(), 1024) && lookup(zeros.get()).size == 4000 && zeros[0] == 0 && zeros[499] == 0);
  CHECK(aligned(pinfold::make_shared<Wide>(PINFOLD_ALIGNED).get(), alignof(Wide)));
}

void a_throwing_constructor_leaks_nothing() {
  thrown_by<std::runtime_error>([] { pinfold::make_shared_array<Counted>(PINFOLD_ALIGNED, 4); });
  CHECK(Counted::alive == 0);
  auto three = pinfold::make_shared_array<Counted>(PINFOLD_ALIGNED, 3);
  thrown_by<std::runtime_error>([] { pinfold::make_shared<Counted>(PINFOLD_ALIGNED); });
  CHECK(Counted::alive == 3);
  three.reset();
  auto one = pinfold::make_shared<Counted>(PINFOLD_ALIGNED);
  CHECK(Counted::alive == 1);
  one.reset();
  CHECK(Counted::alive == 0);
}

void polymorphic_containers_keep_their_kind() {
  std::pmr::memory_resource *locked = pinfold::resource<PINFOLD_LOCKED>();
  std::pmr::vector<std::pmr::vector<float>> rows(locked);
  rows.emplace_back(1000, 1.0f);
  CHECK(live(PINFOLD_LOCKED) == sizeof rows[0] + 4000 && (uintptr_t)rows[0].data() % 64 == 0);
  CHECK(*locked == *pinfold::resource<PINFOLD_LOCKED>() && *locked != *pinfold::resource());
  void *page = pinfold::resource()->allocate(1, 8192);
  CHECK(live() == 1 && (uintptr_t)page % 8192 == 0);
  pinfold::resource()->deallocate(page, 1, 8192);
  thrown_by<pinfold::error>([&] { return locked->allocate(SIZE_MAX / 2); });
}

void errors_name_the_cause() {
  auto error = thrown_by<pinfold::error>([] { pinfold::buffer(PINFOLD_ALIGNED, 1, 48); });
  CHECK(error.status() == PINFOLD_INVALID_ALIGNMENT && strstr(error.what(), "48"));
  error = thrown_by<pinfold::error>([] { pinfold::make_shared_array<double>(PINFOLD_ALIGNED, 1, 3); });
  CHECK(error.status() == PINFOLD_INVALID_ALIGNMENT);
  thrown_by<std::bad_alloc>([] { pinfold::allocator<char>().allocate(SIZE_MAX / 2); });
  thrown_by<std::bad_array_new_length>([] { pinfold::allocator<double>().allocate(SIZE_MAX / 8 + 2); });
  thrown_by<pinfold::error>([] { pinfold::buffer().slice(0, 0); });
}

} // namespace

int main() {
  for (auto test : {buffers_share_and_release, containers_keep_kind_and_alignment, control_blocks_stay_outside,
                    a_throwing_constructor_leaks_nothing, polymorphic_containers_keep_their_kind, errors_name_the_cause}) {
    test();
    CHECK(live() == 0 && live(PINFOLD_LOCKED) == 0);
  }
}
