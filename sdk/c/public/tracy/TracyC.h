/* The names of Tracy 0.13 to 0.15 for C, recorded by tickscope. docs/reference/tracy.md lists where the two differ.
 * Without TRACY_ENABLE, the macros drop their arguments. Those that end in a semicolon do so in Tracy too,
 * and programs leave theirs out. */
#ifndef TICKSCOPE_TRACY_C_H
#define TICKSCOPE_TRACY_C_H

#include "../common/TracyApi.h"

enum TracyPlotFormatEnum {
  TracyPlotFormatNumber,
  TracyPlotFormatMemory,
  TracyPlotFormatPercentage,
  TracyPlotFormatWatt
};

enum TracyMessageSeverity {
  TracyMessageSeverityTrace,
  TracyMessageSeverityDebug,
  TracyMessageSeverityInfo,
  TracyMessageSeverityWarning,
  TracyMessageSeverityError,
  TracyMessageSeverityFatal
};

#ifdef TRACY_ENABLE

#include "../client/tracy_functions.h"

TICKSCOPE_HOT_ TracyCZoneCtx tickscope_tracy_context_(uint32_t zone) {
  const TracyCZoneCtx context = {zone, zone != 0};
  return context;
}

TICKSCOPE_HOT_ void tickscope_tracy_end_(TracyCZoneCtx zone) { tickscope_end_(zone.active ? zone.id : 0); }

/* The site has a name of its own each time, so that nested zones shadow nothing but their `zone`. */
#define TICKSCOPE_TRACY_C_ZONE_(zone, name, color, depth, active, site) \
  TICKSCOPE_SITE_(site, name, TICKSCOPE_TRACY_COLOR_(color));           \
  TracyCZoneCtx zone = tickscope_tracy_context_((active) ? tickscope_tracy_stacked_(TICKSCOPE_OPEN_(site, name), depth) : 0);
#define TICKSCOPE_TRACY_C_FUNCTION_(zone, color, depth, active, site)                                           \
  static tickscope_site site = {TracyFunction, TracyFile, TracyLine, TICKSCOPE_TRACY_COLOR_(color), {0, 0}, ""}; \
  TracyCZoneCtx zone = tickscope_tracy_context_((active) ? tickscope_tracy_stacked_(tickscope_begin_(&site), depth) : 0);

/* A lock is named after its variable. */
#define TICKSCOPE_TRACY_ANNOUNCE_(lock, name, function)                                                    \
  {                                                                                                        \
    const struct ___tracy_source_location_data tickscope_at_ = {name, TracyFunction, TracyFile, TracyLine, 0}; \
    lock = function(&tickscope_at_);                                                                       \
  }

#define TracyCIsConnected tickscope_is_enabled()
#ifdef TRACY_MANUAL_LIFETIME
#define TracyCIsStarted ___tracy_profiler_started()
#else
#define TracyCIsStarted 1
#endif

#else

typedef const void *TracyCZoneCtx;
typedef const void *TracyCLockCtx;
typedef const void *TracyCSharedLockCtx;

#define TICKSCOPE_TRACY_C_ZONE_(zone, name, color, depth, active, site)
#define TICKSCOPE_TRACY_C_FUNCTION_(zone, color, depth, active, site)
#define TICKSCOPE_TRACY_ANNOUNCE_(lock, name, function)

#define TracyCIsConnected 0
#define TracyCIsStarted 0

#endif

/* Zones */

#define TracyCZone(zone, active) TracyCZoneC(zone, 0, active)
#define TracyCZoneC(zone, color, active) TracyCZoneCS(zone, color, TRACY_CALLSTACK, active)
#define TracyCZoneN(zone, name, active) TracyCZoneNC(zone, name, 0, active)
#define TracyCZoneNC(zone, name, color, active) TracyCZoneNCS(zone, name, color, TRACY_CALLSTACK, active)
#define TracyCZoneEnd(zone) TICKSCOPE_IF_TRACY_(tickscope_tracy_end_(zone);)
#define TracyCZoneName(zone, name, size) TICKSCOPE_IF_TRACY_(___tracy_emit_zone_name(zone, name, size);)
#define TracyCZoneNameF(zone, ...) TICKSCOPE_IF_TRACY_(___tracy_emit_zone_name_fmt(zone, __VA_ARGS__);)
#define TracyCZoneText(zone, text, size) TICKSCOPE_IF_TRACY_(___tracy_emit_zone_text(zone, text, size);)
#define TracyCZoneTextF(zone, ...) TICKSCOPE_IF_TRACY_(___tracy_emit_zone_text_fmt(zone, __VA_ARGS__);)
#define TracyCZoneValue(zone, value) TICKSCOPE_IF_TRACY_(___tracy_emit_zone_value(zone, value);)
#define TracyCZoneColor(zone, color) TICKSCOPE_IF_TRACY_(___tracy_emit_zone_color(zone, color);)

/* Sections and fibers */

#define TracyCSectionEnter(...) TracyCSectionEnterCategory(0, __VA_ARGS__)
#define TracyCSectionEnterCategory(category, ...) TICKSCOPE_TRACY_VALUE_(___tracy_section_enter(category, __VA_ARGS__), 0)
#define TracyCSectionLeave(section) TICKSCOPE_IF_TRACY_(tickscope_section_leave(section))
#define TracyCSectionSetup(category, ...) TICKSCOPE_IF_TRACY_(___tracy_section_setup(category, __VA_ARGS__))

#define TracyCFiberEnter(fiber) TICKSCOPE_IF_TRACY_(tickscope_fiber_enter(fiber);)
#define TracyCFiberLeave TICKSCOPE_IF_TRACY_(tickscope_fiber_leave();)

/* Threads, frames, plots and messages */

#define TracyCSetThreadName(name) TICKSCOPE_IF_TRACY_(tickscope_thread_name(name);)

#define TracyCFrameMark TracyCFrameMarkNamed(TICKSCOPE_NULL_)
#define TracyCFrameMarkNamed(name) TICKSCOPE_IF_TRACY_(tickscope_tracy_frame_(name);)
#define TracyCFrameMarkStart(name) TICKSCOPE_IF_TRACY_(tickscope_named_span_begin(name);)
#define TracyCFrameMarkEnd(name) TICKSCOPE_IF_TRACY_(tickscope_named_span_end(name);)

#define TracyCPlot(name, value) \
  TICKSCOPE_IF_TRACY_(tickscope_plot(TICKSCOPE_NULL_, name, TICKSCOPE_CAST_(double, value));)
#define TracyCPlotF(name, value) TracyCPlot(name, value)
#define TracyCPlotI(name, value) TracyCPlot(name, TICKSCOPE_CAST_(int64_t, value))
#define TracyCPlotConfig(name, format, step, fill, color) \
  TICKSCOPE_IF_TRACY_(tickscope_tracy_plot_config_(name, format, step, fill, color);)

#define TracyCMessage(text, size) TracyCMessageC(text, size, 0)
#define TracyCMessageL(text) TracyCMessageLC(text, 0)
#define TracyCMessageC(text, size, color) TracyCMessageCS(text, size, color, TRACY_CALLSTACK)
#define TracyCMessageLC(text, color) TracyCMessageC(text, SIZE_MAX, color)
#define TracyCAppInfo(text, size) TracyCMessageS(text, size, 0)

/* Locks. The lock is not tried first, so each TracyCLockBeforeLock counts as a wait. */

#define TracyCLockAnnounce(lock) TICKSCOPE_TRACY_ANNOUNCE_(lock, #lock, ___tracy_announce_lockable_ctx)
#define TracyCLockTerminate(lock) TICKSCOPE_IF_TRACY_(___tracy_terminate_lockable_ctx(lock);)
#define TracyCLockCustomName(lock, name, size) TICKSCOPE_IF_TRACY_(___tracy_custom_name_lockable_ctx(lock, name, size);)
#define TracyCLockBeforeLock(lock) TICKSCOPE_IF_TRACY_(___tracy_before_lock_lockable_ctx(lock);)
#define TracyCLockAfterLock(lock) TICKSCOPE_IF_TRACY_(___tracy_after_lock_lockable_ctx(lock);)
#define TracyCLockAfterTryLock(lock, acquired) \
  TICKSCOPE_IF_TRACY_(___tracy_after_try_lock_lockable_ctx(lock, acquired);)
#define TracyCLockBeforeUnlock(lock) TICKSCOPE_IF_TRACY_(___tracy_before_unlock_lockable_ctx(lock);)
#define TracyCLockAfterUnlock(lock) TICKSCOPE_IF_TRACY_(___tracy_before_unlock_lockable_ctx(lock);)

#define TracyCSharedLockAnnounce(lock) TICKSCOPE_TRACY_ANNOUNCE_(lock, #lock, ___tracy_announce_shared_lockable_ctx)
#define TracyCSharedLockTerminate(lock) TICKSCOPE_IF_TRACY_(___tracy_terminate_shared_lockable_ctx(lock);)
#define TracyCSharedLockCustomName(lock, name, size) \
  TICKSCOPE_IF_TRACY_(___tracy_custom_name_shared_lockable_ctx(lock, name, size);)
#define TracyCSharedLockBeforeLock(lock) TICKSCOPE_IF_TRACY_(___tracy_before_lock_shared_lockable_ctx(lock);)
#define TracyCSharedLockAfterLock(lock) TICKSCOPE_IF_TRACY_(___tracy_after_lock_shared_lockable_ctx(lock);)
#define TracyCSharedLockAfterTryLock(lock, acquired) \
  TICKSCOPE_IF_TRACY_(___tracy_after_try_lock_shared_lockable_ctx(lock, acquired);)
#define TracyCSharedLockBeforeUnlock(lock) TICKSCOPE_IF_TRACY_(___tracy_before_unlock_shared_lockable_ctx(lock);)
#define TracyCSharedLockBeforeSharedLock(lock) \
  TICKSCOPE_IF_TRACY_(___tracy_before_lock_shared_shared_lockable_ctx(lock);)
#define TracyCSharedLockAfterSharedLock(lock) TICKSCOPE_IF_TRACY_(___tracy_after_lock_shared_shared_lockable_ctx(lock);)
#define TracyCSharedLockAfterTrySharedLock(lock, acquired) \
  TICKSCOPE_IF_TRACY_(___tracy_after_try_lock_shared_shared_lockable_ctx(lock, acquired);)
#define TracyCSharedLockBeforeSharedUnlock(lock) \
  TICKSCOPE_IF_TRACY_(___tracy_before_unlock_shared_shared_lockable_ctx(lock);)

/* Memory */

#define TracyCAlloc(pointer, size) TracyCAllocS(pointer, size, TRACY_CALLSTACK)
#define TracyCFree(pointer) TICKSCOPE_IF_TRACY_(TICKSCOPE_FREE(pointer))
#define TracyCAllocN(pointer, size, pool) TracyCAllocNS(pointer, size, TRACY_CALLSTACK, pool)
#define TracyCFreeN(pointer, pool) \
  TICKSCOPE_IF_TRACY_(tickscope_free(TICKSCOPE_NULL_, pool, TICKSCOPE_ADDRESS_(pointer)))
#define TracyCMemoryDiscard(pool) TICKSCOPE_IF_TRACY_(tickscope_clear_pool(TICKSCOPE_NULL_, pool);)

#define TracyCSecureAlloc(pointer, size) TracyCAlloc(pointer, size)
#define TracyCSecureFree(pointer) TracyCFree(pointer)
#define TracyCSecureAllocN(pointer, size, pool) TracyCAllocN(pointer, size, pool)
#define TracyCSecureFreeN(pointer, pool) TracyCFreeN(pointer, pool)
#define TracyCSecureMemoryDiscard(pool) TracyCMemoryDiscard(pool)

/* These add the call stack. A free has none. */

#define TracyCZoneS(zone, depth, active) TracyCZoneCS(zone, 0, depth, active)
#define TracyCZoneCS(zone, color, depth, active) \
  TICKSCOPE_TRACY_C_FUNCTION_(zone, color, depth, active, TICKSCOPE_UNIQUE_(tickscope_site_))
#define TracyCZoneNS(zone, name, depth, active) TracyCZoneNCS(zone, name, 0, depth, active)
#define TracyCZoneNCS(zone, name, color, depth, active) \
  TICKSCOPE_TRACY_C_ZONE_(zone, name, color, depth, active, TICKSCOPE_UNIQUE_(tickscope_site_))

#define TracyCMessageS(text, size, depth) TracyCMessageCS(text, size, 0, depth)
#define TracyCMessageLS(text, depth) TracyCMessageS(text, SIZE_MAX, depth)
#define TracyCMessageCS(text, size, color, depth) \
  TICKSCOPE_IF_TRACY_(                                \
      tickscope_log(TracyMessageSeverityInfo, TICKSCOPE_TRACY_COLOR_(color), depth, tickscope_sized_text_(text, size));)
#define TracyCMessageLCS(text, color, depth) TracyCMessageCS(text, SIZE_MAX, color, depth)

#define TracyCAllocS(pointer, size, depth) TracyCAllocNS(pointer, size, depth, TICKSCOPE_NULL_)
#define TracyCFreeS(pointer, depth) TICKSCOPE_IF_TRACY_(((void)(depth), TracyCFree(pointer)))
#define TracyCAllocNS(pointer, size, depth, pool) \
  TICKSCOPE_IF_TRACY_(tickscope_tracy_alloc_(TICKSCOPE_ADDRESS_(pointer), size, depth, pool))
#define TracyCFreeNS(pointer, depth, pool) TICKSCOPE_IF_TRACY_(((void)(depth), TracyCFreeN(pointer, pool)))
#define TracyCMemoryDiscardS(pool, depth) \
  TICKSCOPE_IF_TRACY_(((void)(depth), tickscope_clear_pool(TICKSCOPE_NULL_, pool)))
#define TracyCSecureAllocS(pointer, size, depth) TracyCAllocS(pointer, size, depth)
#define TracyCSecureFreeS(pointer, depth) TracyCFreeS(pointer, depth)
#define TracyCSecureAllocNS(pointer, size, depth, pool) TracyCAllocNS(pointer, size, depth, pool)
#define TracyCSecureFreeNS(pointer, depth, pool) TracyCFreeNS(pointer, depth, pool)
#define TracyCSecureMemoryDiscardS(pool, depth) TracyCMemoryDiscardS(pool, depth)

/* These record nothing. */

#define TracyCSharedLockMark(lock) TracyCLockMark(lock)
#define TracyCLockMark(lock) TICKSCOPE_IF_TRACY_((void)(lock);)
#define TracyCFrameImage(image, width, height, offset, flip) \
  TICKSCOPE_IF_TRACY_((void)(image), (void)(width), (void)(height), (void)(offset), (void)(flip);)
#define TracyCBeginSamplingProfiling() 0
#define TracyCEndSamplingProfiling()

#endif
