// The types behind Tracy's lock macros, and those for a program's own locks.
#ifndef TICKSCOPE_TRACY_LOCK_HPP
#define TICKSCOPE_TRACY_LOCK_HPP

#include "TracyScoped.hpp"

#ifdef TRACY_ENABLE

#include "../../include/tickscope.hpp"

namespace tracy {

template <class Mutex>
class Lockable : public tickscope::lockable<Mutex> {
 public:
  constexpr Lockable(const char *name, const char *file, uint32_t line)
      : tickscope::lockable<Mutex>(name, file, line) {}
  Lockable(const SourceLocationData *at) : Lockable(at->name ? at->name : at->function, at->file, at->line) {}

  void CustomName(const char *name, size_t size) {
    tickscope_lock_rename(&this->lock_, tickscope_sized_text_(name, size));
  }
  void Mark(const SourceLocationData *) {}
};

template <class Mutex>
class SharedLockable : public Lockable<Mutex> {
 public:
  using Lockable<Mutex>::Lockable;
};

// It cannot try the lock, so each call of BeforeLock counts as a wait.
class LockableCtx {
 public:
  LockableCtx(const SourceLocationData *at)
      : lock_ TICKSCOPE_LOCK_AT_(at->name ? at->name : at->function, at->file, at->line) {}
  LockableCtx(const LockableCtx &) = delete;
  LockableCtx &operator=(const LockableCtx &) = delete;

  // Returns whether AfterLock is to be called.
  bool BeforeLock() { return TICKSCOPE_LOCK_WAIT(&lock_, TICKSCOPE_EXCLUSIVE), true; }
  void AfterLock() { TICKSCOPE_LOCK_HOLD(&lock_, TICKSCOPE_EXCLUSIVE); }
  void AfterTryLock(bool acquired) { acquired ? AfterLock() : TICKSCOPE_LOCK_GIVE_UP(); }
  void BeforeUnlock() { AfterUnlock(); }
  void AfterUnlock() { TICKSCOPE_LOCK_RELEASE(&lock_, TICKSCOPE_EXCLUSIVE); }
  void CustomName(const char *name, size_t size) { tickscope_lock_rename(&lock_, tickscope_sized_text_(name, size)); }
  void Mark(const SourceLocationData *) {}

 protected:
  tickscope_lock lock_;
};

class SharedLockableCtx : public LockableCtx {
 public:
  using LockableCtx::LockableCtx;

  bool BeforeLockShared() { return TICKSCOPE_LOCK_WAIT(&lock_, TICKSCOPE_SHARED), true; }
  void AfterLockShared() { TICKSCOPE_LOCK_HOLD(&lock_, TICKSCOPE_SHARED); }
  void AfterTryLockShared(bool acquired) { acquired ? AfterLockShared() : TICKSCOPE_LOCK_GIVE_UP(); }
  void BeforeUnlockShared() { AfterUnlockShared(); }
  void AfterUnlockShared() { TICKSCOPE_LOCK_RELEASE(&lock_, TICKSCOPE_SHARED); }
};

}  // namespace tracy

#endif
#endif
