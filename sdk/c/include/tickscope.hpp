// What C++11 adds to <tickscope.h>: fields of any type, and locks that record themselves.
#ifndef TICKSCOPE_HPP
#define TICKSCOPE_HPP

#include <type_traits>

#include "tickscope.h"

// Adds a field to an open zone: a number, a bool, a C string, or text with data() and size().
#define TICKSCOPE_FIELD(zone, key, value) TICKSCOPE_FIELD_(::tickscope::detail::add_field, zone, key, value)

namespace tickscope {
namespace detail {

template <bool Condition>
using only_if = typename std::enable_if<Condition>::type;

inline void add_field(uint32_t zone, tickscope_key *key, const char *text) noexcept {
  tickscope_field_text(zone, key, tickscope_text_(text));
}

template <class Text>
auto add_field(uint32_t zone, tickscope_key *key, const Text &text) noexcept -> decltype(void(text.data())) {
  tickscope_field_text(zone, key, tickscope_sized_text_(text.data(), static_cast<size_t>(text.size())));
}

template <class Number>
only_if<std::is_arithmetic<Number>::value> add_field(uint32_t zone, tickscope_key *key, Number number) noexcept {
  if (std::is_same<Number, bool>::value) return tickscope_field_bool(zone, key, static_cast<int>(number));
  if (std::is_floating_point<Number>::value) return tickscope_field_float(zone, key, static_cast<double>(number));
  if (std::is_signed<Number>::value) return tickscope_field_int(zone, key, static_cast<int64_t>(number));
  tickscope_field_uint(zone, key, static_cast<uint64_t>(number));
}

}  // namespace detail

#ifdef TICKSCOPE_ENABLE

// A mutex whose waits and holds are recorded: `tickscope::lockable<std::mutex> lock{"queue"}`. It has
// those methods of a shared or timed mutex that `Mutex` has. Without TICKSCOPE_ENABLE it has the size and
// the cost of `Mutex`.
template <class Mutex>
class lockable {
 public:
  // The name is a literal. A report sums up all locks of one name.
  template <size_t Size>
  constexpr explicit lockable(const char (&name)[Size]) : lockable(name, "", 0) {}
  lockable(const lockable &) = delete;
  lockable &operator=(const lockable &) = delete;

  // Gives this lock a name that is made at run time. The first 64 bytes are copied.
  void rename(const char *name) noexcept { TICKSCOPE_LOCK_RENAME(&lock_, name); }

  // It counts as a wait only if the lock is not free.
  void lock() {
    if (!try_first(mutex_, 0)) {
      const waiting wait(&lock_, TICKSCOPE_EXCLUSIVE);
      mutex_.lock();
    }
    hold_if(true);
  }
  bool try_lock() { return hold_if(mutex_.try_lock()); }
  template <class Duration>
  bool try_lock_for(const Duration &duration) {
    return try_lock() || hold_if((waiting(&lock_, TICKSCOPE_EXCLUSIVE), mutex_.try_lock_for(duration)));
  }
  template <class Time>
  bool try_lock_until(const Time &time) {
    return try_lock() || hold_if((waiting(&lock_, TICKSCOPE_EXCLUSIVE), mutex_.try_lock_until(time)));
  }
  void unlock() {
    if (--depth_ == 0) TICKSCOPE_LOCK_RELEASE(&lock_, TICKSCOPE_EXCLUSIVE);
    mutex_.unlock();
  }

  void lock_shared() {
    if (!try_shared_first(mutex_, 0)) {
      const waiting wait(&lock_, TICKSCOPE_SHARED);
      mutex_.lock_shared();
    }
    share_if(true);
  }
  bool try_lock_shared() { return share_if(mutex_.try_lock_shared()); }
  template <class Duration>
  bool try_lock_shared_for(const Duration &duration) {
    return try_lock_shared() || share_if((waiting(&lock_, TICKSCOPE_SHARED), mutex_.try_lock_shared_for(duration)));
  }
  template <class Time>
  bool try_lock_shared_until(const Time &time) {
    return try_lock_shared() || share_if((waiting(&lock_, TICKSCOPE_SHARED), mutex_.try_lock_shared_until(time)));
  }
  void unlock_shared() {
    TICKSCOPE_LOCK_RELEASE(&lock_, TICKSCOPE_SHARED);
    mutex_.unlock_shared();
  }

 protected:
  constexpr lockable(const char *name, const char *file, uint32_t line) : lock_ TICKSCOPE_LOCK_AT_(name, file, line) {}
  tickscope_lock lock_;

 private:
  // Ends the wait even if locking throws.
  struct waiting {
    waiting(tickscope_lock *lock, int access) noexcept { TICKSCOPE_LOCK_WAIT(lock, access); }
    ~waiting() { TICKSCOPE_LOCK_GIVE_UP(); }
  };

  // For a lock that cannot be tried, each call counts as a wait.
  template <class Own>
  static auto try_first(Own &mutex, int) -> decltype(static_cast<bool>(mutex.try_lock())) {
    return static_cast<bool>(mutex.try_lock());
  }
  static bool try_first(Mutex &, long) { return false; }
  template <class Own>
  static auto try_shared_first(Own &mutex, int) -> decltype(static_cast<bool>(mutex.try_lock_shared())) {
    return static_cast<bool>(mutex.try_lock_shared());
  }
  static bool try_shared_first(Mutex &, long) { return false; }

  bool hold_if(bool is_locked) noexcept {
    if (is_locked && depth_++ == 0) TICKSCOPE_LOCK_HOLD(&lock_, TICKSCOPE_EXCLUSIVE);
    return is_locked;
  }
  bool share_if(bool is_locked) noexcept {
    if (is_locked) TICKSCOPE_LOCK_HOLD(&lock_, TICKSCOPE_SHARED);
    return is_locked;
  }

  Mutex mutex_{};
  // How often its owner has locked it. A recursive mutex gets one hold for all of those.
  unsigned depth_ = 0;
};

#else

template <class Mutex>
class lockable : public Mutex {
 public:
  template <size_t Size>
  TICKSCOPE_INLINE_ constexpr explicit lockable(const char (&)[Size]) : Mutex() {}
  TICKSCOPE_INLINE_ void rename(const char *) noexcept {}
};

#endif

}  // namespace tickscope

#endif
