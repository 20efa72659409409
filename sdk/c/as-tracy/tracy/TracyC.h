/* The names of Tracy 0.13 for C, recorded by tickscope. docs/guides/come-from-tracy.md lists where the two differ.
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

#ifdef TRACY_ENABLE

struct ___tracy_source_location_data {
  const char *name, *function, *file;
  uint32_t line, color;
};

typedef struct ___tracy_c_zone_context {
  uint32_t id;
  int32_t active;
} TracyCZoneCtx;

typedef tickscope_lock *TracyCLockCtx;

TICKSCOPE_HOT_ TracyCZoneCtx tickscope_tracy_context_(uint32_t zone) {
  const TracyCZoneCtx context = {zone, zone != 0};
  return context;
}

TICKSCOPE_HOT_ uint32_t tickscope_tracy_zone_(TracyCZoneCtx context) { return context.active ? context.id : 0; }

/* The functions that wrappers call, to begin a zone at a place that is known only at run time. */

TICKSCOPE_HOT_ uint64_t ___tracy_alloc_srcloc(uint32_t line, const char *file, size_t file_size, const char *function,
                                              size_t function_size, uint32_t color) {
  return tickscope_find_site(tickscope_sized_text_(function, function_size), tickscope_sized_text_(file, file_size),
                             line, TICKSCOPE_TRACY_COLOR_(color));
}

TICKSCOPE_HOT_ uint64_t ___tracy_alloc_srcloc_name(uint32_t line, const char *file, size_t file_size,
                                                   const char *function, size_t function_size, const char *name,
                                                   size_t name_size, uint32_t color) {
  const int has_name = name && name_size > 0;
  return ___tracy_alloc_srcloc(line, file, file_size, has_name ? name : function, has_name ? name_size : function_size,
                               color);
}

TICKSCOPE_HOT_ TracyCZoneCtx ___tracy_emit_zone_begin_alloc(uint64_t site, int32_t active) {
  return tickscope_tracy_context_(active ? tickscope_zone_begin_found(TICKSCOPE_CAST_(uint32_t, site)) : 0);
}

TICKSCOPE_HOT_ TracyCZoneCtx ___tracy_emit_zone_begin(const struct ___tracy_source_location_data *at, int32_t active) {
  const uint32_t site = active ? tickscope_tracy_site_(at->name, at->function, at->file, at->line, at->color) : 0;
  return ___tracy_emit_zone_begin_alloc(site, active);
}

TICKSCOPE_HOT_ void ___tracy_emit_zone_end(TracyCZoneCtx zone) { tickscope_end_(tickscope_tracy_zone_(zone)); }

TICKSCOPE_HOT_ void ___tracy_emit_zone_name(TracyCZoneCtx zone, const char *name, size_t size) {
  if (zone.active) tickscope_zone_rename(zone.id, tickscope_sized_text_(name, size));
}

/* A context is a copy, and cannot count. So a later text or value replaces an earlier one. */
TICKSCOPE_HOT_ void ___tracy_emit_zone_text(TracyCZoneCtx zone, const char *text, size_t size) {
  if (zone.active) tickscope_keyless_text(zone.id, 0, tickscope_sized_text_(text, size));
}

TICKSCOPE_HOT_ void ___tracy_emit_zone_value(TracyCZoneCtx zone, uint64_t value) {
  if (zone.active) tickscope_keyless_value(zone.id, 0, value);
}

#define ___tracy_emit_zone_color(zone, color) ((void)(zone), (void)(color))
#define ___tracy_emit_zone_begin_callstack(at, depth, active) ((void)(depth), ___tracy_emit_zone_begin(at, active))
#define ___tracy_emit_zone_begin_alloc_callstack(site, depth, active) \
  ((void)(depth), ___tracy_emit_zone_begin_alloc(site, active))

/* The site has a name of its own each time, so that nested zones shadow nothing but their `zone`. */
#define TICKSCOPE_TRACY_C_ZONE_(zone, name, color, active, site) \
  TICKSCOPE_SITE_(site, name, TICKSCOPE_TRACY_COLOR_(color));    \
  TracyCZoneCtx zone = tickscope_tracy_context_((active) ? TICKSCOPE_OPEN_(site, name) : 0);
#define TICKSCOPE_TRACY_C_FUNCTION_(zone, color, active, site)                                           \
  static tickscope_site site = {TracyFunction, TracyFile,      TracyLine, TICKSCOPE_TRACY_COLOR_(color), \
                                {0, 0},        TICKSCOPE_NULL_};                                         \
  TracyCZoneCtx zone = tickscope_tracy_context_((active) ? tickscope_begin_(&site) : 0);

#define TracyCIsConnected tickscope_is_enabled()
#define TracyCIsStarted 1

#else

typedef const void *TracyCZoneCtx;
typedef const void *TracyCLockCtx;

#define TICKSCOPE_TRACY_C_ZONE_(zone, name, color, active, site)
#define TICKSCOPE_TRACY_C_FUNCTION_(zone, color, active, site)

#define TracyCIsConnected 0
#define TracyCIsStarted 0

#endif

/* Zones */

#define TracyCZone(zone, active) TracyCZoneC(zone, 0, active)
#define TracyCZoneC(zone, color, active) \
  TICKSCOPE_TRACY_C_FUNCTION_(zone, color, active, TICKSCOPE_UNIQUE_(tickscope_site_))
#define TracyCZoneN(zone, name, active) TracyCZoneNC(zone, name, 0, active)
#define TracyCZoneNC(zone, name, color, active) \
  TICKSCOPE_TRACY_C_ZONE_(zone, name, color, active, TICKSCOPE_UNIQUE_(tickscope_site_))
#define TracyCZoneEnd(zone) TICKSCOPE_IF_TRACY_(___tracy_emit_zone_end(zone);)
#define TracyCZoneName(zone, name, size) TICKSCOPE_IF_TRACY_(___tracy_emit_zone_name(zone, name, size);)
#define TracyCZoneText(zone, text, size) TICKSCOPE_IF_TRACY_(___tracy_emit_zone_text(zone, text, size);)
#define TracyCZoneValue(zone, value) TICKSCOPE_IF_TRACY_(___tracy_emit_zone_value(zone, value);)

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

#define TracyCMessage(text, size) TICKSCOPE_IF_TRACY_(tickscope_tracy_message_(tickscope_sized_text_(text, size));)
#define TracyCMessageL(text) TracyCMessage(text, SIZE_MAX)
#define TracyCMessageC(text, size, color) TracyCMessage(((void)(color), text), size)
#define TracyCMessageLC(text, color) TracyCMessageC(text, SIZE_MAX, color)
#define TracyCAppInfo(text, size) TracyCMessage(text, size)

/* Locks. The lock is not tried first, so each TracyCLockBeforeLock counts as a wait. */

#define TracyCLockAnnounce(lock) TICKSCOPE_IF_TRACY_(lock = tickscope_lock_new(#lock, TracyFile, TracyLine);)
#define TracyCLockTerminate(lock) TICKSCOPE_IF_TRACY_(tickscope_lock_delete(lock);)
#define TracyCLockCustomName(lock, name, size) \
  TICKSCOPE_IF_TRACY_(tickscope_lock_rename(lock, tickscope_sized_text_(name, size));)
#define TracyCLockBeforeLock(lock) TICKSCOPE_IF_TRACY_(TICKSCOPE_LOCK_WAIT(lock, TICKSCOPE_EXCLUSIVE);)
#define TracyCLockAfterLock(lock) TICKSCOPE_IF_TRACY_(TICKSCOPE_LOCK_HOLD(lock, TICKSCOPE_EXCLUSIVE);)
#define TracyCLockAfterTryLock(lock, acquired) \
  TICKSCOPE_IF_TRACY_((acquired) ? TICKSCOPE_LOCK_HOLD(lock, TICKSCOPE_EXCLUSIVE) : TICKSCOPE_LOCK_GIVE_UP();)
#define TracyCLockAfterUnlock(lock) TICKSCOPE_IF_TRACY_(TICKSCOPE_LOCK_RELEASE(lock, TICKSCOPE_EXCLUSIVE);)

/* Memory */

#define TracyCAlloc(pointer, size) TICKSCOPE_IF_TRACY_(TICKSCOPE_ALLOC(pointer, size))
#define TracyCFree(pointer) TICKSCOPE_IF_TRACY_(TICKSCOPE_FREE(pointer))
#define TracyCAllocN(pointer, size, pool) \
  TICKSCOPE_IF_TRACY_(tickscope_alloc(TICKSCOPE_NULL_, pool, TICKSCOPE_ADDRESS_(pointer), size))
#define TracyCFreeN(pointer, pool) \
  TICKSCOPE_IF_TRACY_(tickscope_free(TICKSCOPE_NULL_, pool, TICKSCOPE_ADDRESS_(pointer)))
#define TracyCMemoryDiscard(pool) TICKSCOPE_IF_TRACY_(tickscope_clear_pool(TICKSCOPE_NULL_, pool);)

#define TracyCSecureAlloc(pointer, size) TracyCAlloc(pointer, size)
#define TracyCSecureFree(pointer) TracyCFree(pointer)
#define TracyCSecureAllocN(pointer, size, pool) TracyCAllocN(pointer, size, pool)
#define TracyCSecureFreeN(pointer, pool) TracyCFreeN(pointer, pool)
#define TracyCSecureMemoryDiscard(pool) TracyCMemoryDiscard(pool)

/* These record their event, and no call stack. */

#define TracyCZoneS(zone, depth, active) TracyCZoneCS(zone, 0, depth, active)
#define TracyCZoneCS(zone, color, depth, active) TracyCZoneC(zone, color, ((void)(depth), active))
#define TracyCZoneNS(zone, name, depth, active) TracyCZoneNCS(zone, name, 0, depth, active)
#define TracyCZoneNCS(zone, name, color, depth, active) TracyCZoneNC(zone, name, color, ((void)(depth), active))

#define TracyCMessageS(text, size, depth) TracyCMessage(((void)(depth), text), size)
#define TracyCMessageLS(text, depth) TracyCMessageS(text, SIZE_MAX, depth)
#define TracyCMessageCS(text, size, color, depth) TracyCMessageC(((void)(depth), text), size, color)
#define TracyCMessageLCS(text, color, depth) TracyCMessageCS(text, SIZE_MAX, color, depth)

#define TracyCAllocS(pointer, size, depth) TICKSCOPE_IF_TRACY_(((void)(depth), TracyCAlloc(pointer, size)))
#define TracyCFreeS(pointer, depth) TICKSCOPE_IF_TRACY_(((void)(depth), TracyCFree(pointer)))
#define TracyCAllocNS(pointer, size, depth, pool) \
  TICKSCOPE_IF_TRACY_(((void)(depth), TracyCAllocN(pointer, size, pool)))
#define TracyCFreeNS(pointer, depth, pool) TICKSCOPE_IF_TRACY_(((void)(depth), TracyCFreeN(pointer, pool)))
#define TracyCMemoryDiscardS(pool, depth) \
  TICKSCOPE_IF_TRACY_(((void)(depth), tickscope_clear_pool(TICKSCOPE_NULL_, pool)))
#define TracyCSecureAllocS(pointer, size, depth) TracyCAllocS(pointer, size, depth)
#define TracyCSecureFreeS(pointer, depth) TracyCFreeS(pointer, depth)
#define TracyCSecureAllocNS(pointer, size, depth, pool) TracyCAllocNS(pointer, size, depth, pool)
#define TracyCSecureFreeNS(pointer, depth, pool) TracyCFreeNS(pointer, depth, pool)
#define TracyCSecureMemoryDiscardS(pool, depth) TracyCMemoryDiscardS(pool, depth)

/* These record nothing. */

#define TracyCZoneColor(zone, color) TICKSCOPE_IF_TRACY_(___tracy_emit_zone_color(zone, color);)
#define TracyCLockMark(lock) TICKSCOPE_IF_TRACY_((void)(lock);)
#define TracyCFrameImage(image, width, height, offset, flip) \
  TICKSCOPE_IF_TRACY_((void)(image), (void)(width), (void)(height), (void)(offset), (void)(flip);)
#define TracyCFiberEnter(fiber) TICKSCOPE_IF_TRACY_((void)(fiber);)
#define TracyCFiberLeave
#define TracyCBeginSamplingProfiling() 0
#define TracyCEndSamplingProfiling()

#endif
