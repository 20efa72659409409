// Tracy's C++ names, as programs use them. It compiles against Tracy's own headers too, and prints how
// many arguments were evaluated.
#include <chrono>
#include <condition_variable>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <new>
#include <shared_mutex>
#include <string>
#include <thread>
#include <tracy/Tracy.hpp>

extern "C" void every_c_name(void);

// It runs before `main`, and in threads that are ending.
void *operator new(size_t size) {
  void *block = std::malloc(size);
  TracySecureAlloc(block, size);
  return block;
}
void operator delete(void *block) noexcept {
  TracySecureFree(block);
  std::free(block);
}
void operator delete(void *block, size_t) noexcept { operator delete(block); }
static const std::string kLongText(2000, 'x');

namespace physics {
template <class Number>
const char *update(Number) {
  ZoneScoped;
  return nullptr;
}
}  // namespace physics

struct Audio {
  void update() const { ZoneScopedC(tracy::Color::Red); }
};

static void zones() {
  ZoneScopedNC("outer", 0x33aaff);
  physics::update(1);
  Audio().update();
  for (std::string name : {"conv", "relu"}) {
    ZoneScopedN("replaced");
    ZoneText("first", 5);
    ZoneValue(7);
    ZoneName("replaced too", 12);
    ZoneTextF("%s of %d", "second", 2);
    ZoneValue(8);
    ZoneColor(tracy::Color::Blue);
    ZoneNameF("%s layer", name.c_str());
    ZoneTransientN(transient, name.c_str(), true);
  }
  ZoneNamedN(inactive, "inactive", false);
  ZoneTextV(inactive, "lost", 4);
  if (ZoneIsActiveV(inactive) || ZoneIsActive != TracyIsStarted) std::abort();
  ZoneNamedNC(named, "named", tracy::Color::Green, true);
  ZoneTextVF(named, "%s", kLongText.c_str());
  ZoneValueV(named, UINT64_MAX);
  ZoneColorV(named, 1);
  ZoneNameV(named, "renamed and more", 7);
}

// The worker has sent the zone's beginning by the time it is renamed.
static void long_zone() {
  ZoneScoped;
  ZoneValue(1);
  ZoneName("early", 5);
  std::this_thread::sleep_for(std::chrono::milliseconds(300));
  ZoneNamed(inner, true);
  ZoneNameVF(inner, "within %d", 1);
  ZoneName("late", 4);
}

static void variant() {
  { ZoneScopedS(4); }
  { ZoneScopedNS("variant", 4); }
  { ZoneScopedCS(1, 4); }
  { ZoneScopedNCS("variant", 1, 4); }
  { ZoneNamedC(zone, 1, true); }
  { ZoneNamedS(zone, 4, true); }
  { ZoneNamedNS(zone, "variant", 4, true); }
  { ZoneNamedCS(zone, 1, 4, true); }
  { ZoneNamedNCS(zone, "variant", 1, 4, true); }
  { ZoneTransient(zone, true); }
  { ZoneTransientS(zone, 4, true); }
  { ZoneTransientNS(zone, "variant", 4, true); }
#ifdef TRACY_ENABLE
  { ZoneTransientNC(zone, "variant", 1, true); }
  static constexpr tracy::SourceLocationData place = {"variant", TracyFunction, TracyFile, TracyLine, 0};
  { tracy::ScopedZone zone(&place); }
  { tracy::ScopedZone zone(1, "a.lua", 5, "script", 6, "variant", 7, 0, true); }
#endif
}

static TracyLockable(std::recursive_mutex, recursive);

static void locks() {
  TracyLockableN(std::mutex, plain, "plain");
  TracySharedLockable(std::shared_timed_mutex, shared);
  std::string name = "renamed lock";
  LockableName(shared, name.data(), name.size());
  name.assign("overwritten");
  {
    std::unique_lock<LockableBase(std::mutex)> guard(plain);
    LockMark(plain);
    std::condition_variable_any().wait_for(guard, std::chrono::milliseconds(1));
  }
  { std::shared_lock<SharedLockableBase(std::shared_timed_mutex)> guard(shared); }
  { std::lock_guard<SharedLockableBase(std::shared_timed_mutex)> guard(shared); }
  std::lock_guard<LockableBase(std::recursive_mutex)> once(recursive), twice(recursive);
#ifdef TRACY_ENABLE
  static constexpr tracy::SourceLocationData place = {nullptr, "own lock", TracyFile, TracyLine, 0};
  tracy::SharedLockableCtx own(&place);
  if (own.BeforeLock()) own.AfterLock();
  own.AfterUnlock();
  own.AfterTryLockShared(false);
  own.AfterTryLockShared(true);
  own.AfterUnlockShared();
#endif
}

static void memory() {
  ZoneScoped;
  static char block[64];
  (void)block;
  for (const char *pool : {"kept", "cleared"}) {
    (void)pool;
    TracyAllocN(block, 1, pool);
    TracySecureAllocNS(block + 1, 2, 4, pool);
    TracyFreeN(block, pool);
  }
  TracyMemoryDiscard("cleared");
  TracyAlloc(block, 4);
  TracyAllocS(block + 4, 8, 4);
  TracyFreeS(block + 4, 4);
}

int main() {
  int evaluated = 0;
  TracyNoop;
  TracySetProgramName("every name");
  tracy::SetThreadNameWithHint("first", 1);
  zones();
  long_zone();
  variant();
  locks();
  memory();
  every_c_name();

  TracyPlotConfig("left", tracy::PlotFormatType::Memory, true, false, tracy::Color::Gold);
  for (const char *plot : {"left", "right"}) {
    (void)plot;
    TracyPlot(plot, static_cast<int64_t>(++evaluated));
  }
  TracyMessage("sized and more", 5);
  TracyMessageLC("literal", tracy::Color::Red);
  TracyMessageCS("all", 3, 1, 4);
  TracyAppInfo("info", 4);
  FrameMark;
  FrameMarkNamed("audio");
  FrameMarkStart("mixing");
  std::thread([] { FrameMarkEnd("mixing"); }).join();

  FrameImage(&evaluated, 0, 0, 0, false);
  TracyParameterRegister([](void *, uint32_t, int32_t) {}, nullptr);
  TracyParameterSetup(0, "level", false, 1);
  TracySourceCallbackRegister(nullptr, nullptr);
#ifdef TRACY_FIBERS
  TracyFiberEnter("fiber");
  TracyFiberEnterHint("fiber", 1);
  TracyFiberLeave;
#endif
  std::printf("%d %d\n", evaluated, TracyIsConnected ? 1 : 0);
}
