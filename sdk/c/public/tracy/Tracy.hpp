// The names of Tracy 0.13 to 0.15 for C++, recorded by tickscope. docs/reference/tracy.md lists where the two differ.
// Without TRACY_ENABLE, the macros drop their arguments.
#ifndef TICKSCOPE_TRACY_HPP
#define TICKSCOPE_TRACY_HPP

#include "../client/TracyLock.hpp"
#include "../client/TracyProfiler.hpp"
#include "../client/TracyScoped.hpp"
#include "../common/TracyColor.hpp"
#include "../common/TracySystem.hpp"

#ifdef TRACY_ENABLE

// Programs that are written for Tracy come to rely on what its header includes.
#include <assert.h>
#include <time.h>

#include <atomic>
#include <limits>

namespace tracy {
namespace detail {

// Evaluates arguments that we have no use for, since they may have effects.
template <class... Arguments>
TICKSCOPE_INLINE_ void Ignore(const Arguments &...) {}

}  // namespace detail
}  // namespace tracy

// The zone of an inner block has the same variable as that of the outer one.
#if defined(__GNUC__) && !defined(TRACY_ALLOW_SHADOW_WARNING)
#define TICKSCOPE_ALLOW_SHADOW_ _Pragma("GCC diagnostic push") _Pragma("GCC diagnostic ignored \"-Wshadow\"")
#define TICKSCOPE_RESTORE_WARNINGS_ _Pragma("GCC diagnostic pop")
#elif defined(_MSC_VER) && !defined(TRACY_ALLOW_SHADOW_WARNING)
#define TICKSCOPE_ALLOW_SHADOW_ __pragma(warning(push)) __pragma(warning(disable : 4456))
#define TICKSCOPE_RESTORE_WARNINGS_ __pragma(warning(pop))
#else
#define TICKSCOPE_ALLOW_SHADOW_
#define TICKSCOPE_RESTORE_WARNINGS_
#endif

// MSVC's name of a function has its class already.
#ifdef __GNUC__
#define TICKSCOPE_SIGNATURE_ __PRETTY_FUNCTION__
#else
#define TICKSCOPE_SIGNATURE_ nullptr
#endif

// As with Tracy, a name or a colour that is no constant does not compile.
#define TICKSCOPE_TRACY_ZONE_(zone, name, color, depth, active, own_name)                              \
  TICKSCOPE_ALLOW_SHADOW_                                                                              \
  constexpr ::tracy::SourceLocationData TracyConcat(zone, _place_) = {                                 \
      name, TracyFunction, TracyFile, static_cast<uint32_t>(TracyLine), static_cast<uint32_t>(color)}; \
  static tickscope_site TracyConcat(zone, _site_) =                                                    \
      ::tracy::detail::SiteOf(TracyConcat(zone, _place_), TICKSCOPE_SIGNATURE_);                       \
  ::tracy::ScopedZone zone(TracyConcat(zone, _site_), depth, static_cast<bool>(active), own_name);     \
  TICKSCOPE_RESTORE_WARNINGS_

#define ZoneIsActiveV(zone) zone.IsActive()
#define TracyIsConnected (tickscope_is_enabled() != 0)
#define TracyIsStarted ::tracy::IsProfilerStarted()

#define LockableBase(...) ::tracy::Lockable<__VA_ARGS__>
#define SharedLockableBase(...) ::tracy::SharedLockable<__VA_ARGS__>
#define TracyLockableN(type, lock, name) \
  ::tracy::Lockable<type> lock { name, TracyFile, TracyLine }
#define TracySharedLockableN(type, lock, name) \
  ::tracy::SharedLockable<type> lock { name, TracyFile, TracyLine }
#define LockMark(lock) (void)lock

#else

#define TICKSCOPE_TRACY_ZONE_(zone, name, color, depth, active, own_name)

#define ZoneIsActiveV(zone) false
#define TracyIsConnected false
#define TracyIsStarted false

#define LockableBase(...) __VA_ARGS__
#define SharedLockableBase(...) __VA_ARGS__
#define TracyLockableN(type, lock, name) type lock
#define TracySharedLockableN(type, lock, name) type lock
#define LockMark(lock) (void)lock

#endif

#define TICKSCOPE_IGNORE_(...) TICKSCOPE_IF_TRACY_(::tracy::detail::Ignore(__VA_ARGS__))
#define TICKSCOPE_IGNORING_(unused, ...) TICKSCOPE_IF_TRACY_((static_cast<void>(unused), __VA_ARGS__))

// Zones

#define ZoneNamed(zone, active) ZoneNamedNC(zone, nullptr, 0, active)
#define ZoneNamedN(zone, name, active) ZoneNamedNC(zone, name, 0, active)
#define ZoneNamedC(zone, color, active) ZoneNamedNC(zone, nullptr, color, active)
#define ZoneNamedNC(zone, name, color, active) ZoneNamedNCS(zone, name, color, TRACY_CALLSTACK, active)

#define ZoneScoped ZoneNamed(___tracy_scoped_zone, true)
#define ZoneScopedN(name) ZoneNamedN(___tracy_scoped_zone, name, true)
#define ZoneScopedC(color) ZoneNamedC(___tracy_scoped_zone, color, true)
#define ZoneScopedNC(name, color) ZoneNamedNC(___tracy_scoped_zone, name, color, true)

#define ZoneTransient(zone, active) ZoneNamed(zone, active)
#define ZoneTransientN(zone, name, active) ZoneTransientNS(zone, name, TRACY_CALLSTACK, active)
// Its colour may differ from call to call, so it is a part of the place that is looked up.
#define ZoneTransientNC(zone, name, color, active)                                                            \
  TICKSCOPE_IF_TRACY_(::tracy::ScopedZone zone(TracyLine, TracyFile, SIZE_MAX, TracyFunction, SIZE_MAX, name, \
                                               SIZE_MAX, static_cast<uint32_t>(color), TRACY_CALLSTACK,       \
                                               static_cast<bool>(active)))

#define ZoneNameV(zone, name, size) TICKSCOPE_IF_TRACY_(zone.Name(name, size))
#define ZoneNameVF(zone, ...) TICKSCOPE_IF_TRACY_(zone.NameFmt(__VA_ARGS__))
#define ZoneTextV(zone, text, size) TICKSCOPE_IF_TRACY_(zone.Text(text, size))
#define ZoneTextVF(zone, ...) TICKSCOPE_IF_TRACY_(zone.TextFmt(__VA_ARGS__))
#define ZoneValueV(zone, value) TICKSCOPE_IF_TRACY_(zone.Value(value))
#define ZoneColorV(zone, color) TICKSCOPE_IF_TRACY_(zone.Color(color))

#define ZoneName(name, size) ZoneNameV(___tracy_scoped_zone, name, size)
#define ZoneNameF(...) ZoneNameVF(___tracy_scoped_zone, __VA_ARGS__)
#define ZoneText(text, size) ZoneTextV(___tracy_scoped_zone, text, size)
#define ZoneTextF(...) ZoneTextVF(___tracy_scoped_zone, __VA_ARGS__)
#define ZoneValue(value) ZoneValueV(___tracy_scoped_zone, value)
#define ZoneColor(color) ZoneColorV(___tracy_scoped_zone, color)
#define ZoneIsActive ZoneIsActiveV(___tracy_scoped_zone)

// Frames, plots and messages

#define FrameMark FrameMarkNamed(nullptr)
#define FrameMarkNamed(name) TICKSCOPE_IF_TRACY_(tickscope_tracy_frame_(name))
#define FrameMarkStart(name) TICKSCOPE_IF_TRACY_(tickscope_named_span_begin(name))
#define FrameMarkEnd(name) TICKSCOPE_IF_TRACY_(tickscope_named_span_end(name))

#define TracyPlot(name, value) TICKSCOPE_IF_TRACY_(tickscope_plot(nullptr, name, static_cast<double>(value)))
#define TracyPlotConfig(name, format, step, fill, color) \
  TICKSCOPE_IF_TRACY_(tickscope_tracy_plot_config_(name, static_cast<int>(format), step, fill, color))

#define TracyLogString(severity, color, depth, ...) \
  TICKSCOPE_IF_TRACY_(::tracy::Profiler::LogString(::tracy::MessageSourceType::User, severity, color, depth, __VA_ARGS__))
#define TracyMessage(text, size) TracyMessageC(text, size, 0)
#define TracyMessageL(text) TracyMessageLC(text, 0)
#define TracyMessageC(text, size, color) TracyMessageCS(text, size, color, TRACY_CALLSTACK)
#define TracyMessageLC(text, color) TracyMessageLCS(text, color, TRACY_CALLSTACK)
#define TracyAppInfo(text, size) TracyMessageS(text, size, 0)
#define TracySetProgramName(name) TICKSCOPE_IF_TRACY_(tickscope_process_name(name);)

// Sections and fibers

#define TracySectionEnter(...) TracySectionEnterCategory(0, __VA_ARGS__)
#define TracySectionEnterCategory(category, ...) TracyCSectionEnterCategory(category, __VA_ARGS__)
#define TracySectionLeave(section) TracyCSectionLeave(section)
#define TracySectionSetup(category, ...) TracyCSectionSetup(category, __VA_ARGS__)

#define TracyFiberEnter(fiber) TICKSCOPE_IF_TRACY_(tickscope_fiber_enter(fiber))
#define TracyFiberEnterHint(fiber, group) TICKSCOPE_IGNORING_(group, TracyFiberEnter(fiber))
#define TracyFiberLeave TICKSCOPE_IF_TRACY_(tickscope_fiber_leave())

// Locks

#define TracyLockable(type, lock) TracyLockableN(type, lock, #type " " #lock)
#define TracySharedLockable(type, lock) TracySharedLockableN(type, lock, #type " " #lock)
#define LockableName(lock, name, size) TICKSCOPE_IF_TRACY_(lock.CustomName(name, size))

// Memory. All of it is safe before `main` and after it, which is what Tracy's `Secure` asks for.

#define TracyAlloc(pointer, size) TracyAllocS(pointer, size, TRACY_CALLSTACK)
#define TracyFree(pointer) TICKSCOPE_IF_TRACY_(TICKSCOPE_FREE(pointer))
#define TracyAllocN(pointer, size, pool) TracyAllocNS(pointer, size, TRACY_CALLSTACK, pool)
#define TracyFreeN(pointer, pool) TICKSCOPE_IF_TRACY_(tickscope_free(nullptr, pool, TICKSCOPE_ADDRESS_(pointer)))
#define TracyMemoryDiscard(pool) TICKSCOPE_IF_TRACY_(tickscope_clear_pool(nullptr, pool))

#define TracySecureAlloc(pointer, size) TracyAlloc(pointer, size)
#define TracySecureFree(pointer) TracyFree(pointer)
#define TracySecureAllocN(pointer, size, pool) TracyAllocN(pointer, size, pool)
#define TracySecureFreeN(pointer, pool) TracyFreeN(pointer, pool)
#define TracySecureMemoryDiscard(pool) TracyMemoryDiscard(pool)

// These add the call stack. A free has none.

#define ZoneNamedS(zone, depth, active) ZoneNamedNCS(zone, nullptr, 0, depth, active)
#define ZoneNamedNS(zone, name, depth, active) ZoneNamedNCS(zone, name, 0, depth, active)
#define ZoneNamedCS(zone, color, depth, active) ZoneNamedNCS(zone, nullptr, color, depth, active)
#define ZoneNamedNCS(zone, name, color, depth, active) TICKSCOPE_TRACY_ZONE_(zone, name, color, depth, active, nullptr)
#define ZoneScopedS(depth) ZoneNamedS(___tracy_scoped_zone, depth, true)
#define ZoneScopedNS(name, depth) ZoneNamedNS(___tracy_scoped_zone, name, depth, true)
#define ZoneScopedCS(color, depth) ZoneNamedCS(___tracy_scoped_zone, color, depth, true)
#define ZoneScopedNCS(name, color, depth) ZoneNamedNCS(___tracy_scoped_zone, name, color, depth, true)
#define ZoneTransientS(zone, depth, active) ZoneNamedS(zone, depth, active)
#define ZoneTransientNS(zone, name, depth, active) TICKSCOPE_TRACY_ZONE_(zone, nullptr, 0, depth, active, name)

#define TracyMessageS(text, size, depth) TracyMessageCS(text, size, 0, depth)
#define TracyMessageLS(text, depth) TracyMessageLCS(text, 0, depth)
#define TracyMessageCS(text, size, color, depth) TracyLogString(::tracy::MessageSeverity::Info, color, depth, size, text)
#define TracyMessageLCS(text, color, depth) TracyMessageCS(text, SIZE_MAX, color, depth)

#define TracyAllocS(pointer, size, depth) TracyAllocNS(pointer, size, depth, nullptr)
#define TracyFreeS(pointer, depth) TICKSCOPE_IGNORING_(depth, TracyFree(pointer))
#define TracyAllocNS(pointer, size, depth, pool) \
  TICKSCOPE_IF_TRACY_(tickscope_tracy_alloc_(TICKSCOPE_ADDRESS_(pointer), size, depth, pool))
#define TracyFreeNS(pointer, depth, pool) TICKSCOPE_IGNORING_(depth, TracyFreeN(pointer, pool))
#define TracyMemoryDiscardS(pool, depth) TICKSCOPE_IGNORING_(depth, TracyMemoryDiscard(pool))
#define TracySecureAllocS(pointer, size, depth) TracyAllocS(pointer, size, depth)
#define TracySecureFreeS(pointer, depth) TracyFreeS(pointer, depth)
#define TracySecureAllocNS(pointer, size, depth, pool) TracyAllocNS(pointer, size, depth, pool)
#define TracySecureFreeNS(pointer, depth, pool) TracyFreeNS(pointer, depth, pool)
#define TracySecureMemoryDiscardS(pool, depth) TracyMemoryDiscardS(pool, depth)

// These record nothing.

#define TracyNoop TICKSCOPE_IGNORE_(0)
#define FrameImage(image, width, height, offset, flip) TICKSCOPE_IGNORE_(image, width, height, offset, flip)
#define TracyPort 0
#define TracyParameterRegister(callback, data) TICKSCOPE_IGNORE_(callback, data)
#define TracyParameterSetup(index, name, type, value) TICKSCOPE_IGNORE_(index, name, type, value)
#define TracySourceCallbackRegister(callback, data) TICKSCOPE_IGNORE_(callback, data)

#endif
