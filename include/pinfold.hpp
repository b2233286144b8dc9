// pinfold for C++11 and later: an owning buffer, a standard allocator and shared_ptr factories.
// From C++17, a polymorphic memory resource too.
// MIT OR Apache-2.0.

#ifndef PINFOLD_HPP
#define PINFOLD_HPP

#include "pinfold.h"

#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>
#include <stdexcept>
#include <type_traits>
#include <utility>

#if __cplusplus >= 201703L
#include <memory_resource>
#endif

namespace pinfold {

/// One cache line, and enough for any SIMD load.
constexpr std::size_t default_alignment = 64;

/// Memory could not be had. `what()` names the cause.
class error : public std::bad_alloc {
public:
  explicit error(const pinfold_error &cause) noexcept : cause_(cause) {}
  const char *what() const noexcept override { return cause_.message; }
  pinfold_status status() const noexcept { return cause_.status; }

private:
  pinfold_error cause_;
};

namespace detail {

template <class T> T *checked(T *made, const pinfold_error *cause) {
  if (made) return made;
  if (cause->status == PINFOLD_OUT_OF_RANGE) throw std::out_of_range(cause->message);
  throw error(*cause);
}

/// Room for `count` objects, at `align` or at the type's own alignment if that is stricter.
template <class T> T *allocate(pinfold_kind kind, std::size_t count, std::size_t align, bool zeroed = false) {
  if (count > SIZE_MAX / sizeof(T)) throw std::bad_array_new_length();
  // An alignment that is no power of two goes through as it is, to be refused.
  if (align < alignof(T) && align != 0 && (align & (align - 1)) == 0) align = alignof(T);
  pinfold_error cause;
  void *room = (zeroed ? pinfold_alloc_zeroed : pinfold_alloc)(kind, count * sizeof(T), align, &cause);
  return static_cast<T *>(checked(room, &cause));
}

/// Destroys the `count` objects that were built, last first, and frees their room.
template <class T> struct destroy {
  std::size_t count;
  void operator()(T *objects) const noexcept {
    for (std::size_t left = count; left > 0; --left) objects[left - 1].~T();
    pinfold_free(objects);
  }
};

template <class T> using owned = std::unique_ptr<T, destroy<T>>;

} // namespace detail

/// Uninitialised bytes behind a counted handle. Copies and slices share the bytes, which live
/// until the last of them is gone.
class buffer {
public:
  buffer() noexcept = default;

  buffer(pinfold_kind kind, std::size_t size, std::size_t align = default_alignment) {
    pinfold_error cause;
    handle_ = detail::checked(pinfold_buffer_new(kind, size, align, &cause), &cause);
  }

  /// Takes over one count of `handle`.
  static buffer adopt(pinfold_buffer *handle) noexcept {
    buffer owner;
    owner.handle_ = handle;
    return owner;
  }

  buffer(const buffer &other) noexcept : handle_(other ? pinfold_buffer_retain(other.handle_) : nullptr) {}
  buffer(buffer &&other) noexcept : handle_(other.release()) {}
  buffer &operator=(buffer other) noexcept {
    std::swap(handle_, other.handle_);
    return *this;
  }
  ~buffer() { pinfold_buffer_release(handle_); }

  explicit operator bool() const noexcept { return handle_ != nullptr; }
  void *data() const noexcept { return handle_ ? pinfold_buffer_data(handle_) : nullptr; }
  std::size_t size() const noexcept { return handle_ ? pinfold_buffer_size(handle_) : 0; }

  /// Part of the bytes, in O(1). Throws `std::out_of_range` past the end.
  buffer slice(std::size_t offset, std::size_t length) const {
    pinfold_error cause;
    return adopt(detail::checked(pinfold_buffer_slice(handle_, offset, length, &cause), &cause));
  }

  /// The handle, for the C functions. This object still owns it.
  pinfold_buffer *get() const noexcept { return handle_; }

  /// Hands this object's count to the caller.
  pinfold_buffer *release() noexcept {
    pinfold_buffer *handle = handle_;
    handle_ = nullptr;
    return handle;
  }

private:
  pinfold_buffer *handle_ = nullptr;
};

/// A standard allocator: `std::vector<float, pinfold::allocator<float, PINFOLD_CUDA_HOST>>`.
template <class T, pinfold_kind Kind = PINFOLD_ALIGNED, std::size_t Align = default_alignment>
struct allocator {
  static_assert(Align != 0 && (Align & (Align - 1)) == 0, "the alignment must be a power of two");

  using value_type = T;
  using is_always_equal = std::true_type;
  template <class U> struct rebind { using other = allocator<U, Kind, Align>; };

  allocator() noexcept = default;
  template <class U> allocator(const allocator<U, Kind, Align> &) noexcept {}

  T *allocate(std::size_t count) {
    // A shared_ptr's control block is known by its virtual functions, which no GPU could call.
    static_assert(!(std::is_polymorphic<T>::value &&
                    (Kind == PINFOLD_CUDA_HOST || Kind == PINFOLD_CUDA_WRITE_COMBINED)),
                  "use pinfold::make_shared: std::allocate_shared would put its atomic counts in "
                  "CUDA host memory, which hangs some Arm boards");
    return detail::allocate<T>(Kind, count, Align);
  }
  void deallocate(T *objects, std::size_t) noexcept { pinfold_free(objects); }

  template <class U> bool operator==(const allocator<U, Kind, Align> &) const noexcept { return true; }
  template <class U> bool operator!=(const allocator<U, Kind, Align> &) const noexcept { return false; }
};

#if __cplusplus >= 201703L
namespace detail {

class resource final : public std::pmr::memory_resource {
public:
  explicit resource(pinfold_kind kind) noexcept : kind_(kind) {}

private:
  void *do_allocate(std::size_t size, std::size_t align) override {
    return detail::allocate<char>(kind_, size, align < default_alignment ? default_alignment : align);
  }
  void do_deallocate(void *data, std::size_t, std::size_t) override { pinfold_free(data); }
  bool do_is_equal(const std::pmr::memory_resource &other) const noexcept override { return this == &other; }

  pinfold_kind kind_;
};

} // namespace detail

/// For the `std::pmr` containers: `std::pmr::vector<float> batch(pinfold::resource<PINFOLD_CUDA_HOST>())`.
/// It is never destroyed, so that static containers can use it.
template <pinfold_kind Kind = PINFOLD_ALIGNED> std::pmr::memory_resource *resource() noexcept {
  alignas(detail::resource) static unsigned char room[sizeof(detail::resource)];
  static auto *const only = ::new (room) detail::resource(Kind);
  return only;
}
#endif

/// A `T` in memory of `kind`. The control block stays in ordinary memory.
template <class T, class... Args> std::shared_ptr<T> make_shared(pinfold_kind kind, Args &&...args) {
  using Object = typename std::remove_cv<T>::type;
  detail::owned<Object> object(detail::allocate<Object>(kind, 1, default_alignment), {0});
  ::new (static_cast<void *>(object.get())) Object(std::forward<Args>(args)...);
  object.get_deleter().count = 1;
  return std::shared_ptr<T>(std::move(object));
}

/// `count` value-initialised objects in memory of `kind`. The control block stays in ordinary memory.
template <class T>
std::shared_ptr<T[]> make_shared_array(pinfold_kind kind, std::size_t count, std::size_t align = default_alignment) {
  using Object = typename std::remove_cv<T>::type;
  // Numbers need only zero bytes, which fresh pages already hold.
  const bool numbers = std::is_arithmetic<Object>::value;
  Object *objects = detail::allocate<Object>(kind, count, align, numbers);
  std::size_t built = numbers ? count : 0;
  try {
    for (; built < count; ++built) ::new (static_cast<void *>(objects + built)) Object();
  } catch (...) {
    detail::destroy<Object>{built}(objects);
    throw;
  }
  return std::shared_ptr<T[]>(objects, detail::destroy<Object>{count});
}

} // namespace pinfold

#endif
