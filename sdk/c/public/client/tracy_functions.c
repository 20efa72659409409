/* Tracy's C functions, over ours. This is C and C++ alike, and needs no C++ library. */
#include "../tracy/TracyC.h"

#ifdef TRACY_ENABLE

#define TICKSCOPE_TRACY_LOCK_(lock) ((tickscope_lock *)(lock))

/* Recording needs no start, so this only answers those who ask. */
static volatile int32_t tickscope_tracy_is_started_;

static uint32_t tickscope_tracy_site_at_(const struct ___tracy_source_location_data *at) {
  return tickscope_tracy_site_(at->name, at->function, at->file, at->line, at->color);
}

/* The profiler and threads */

void ___tracy_startup_profiler(void) { tickscope_tracy_is_started_ = 1; }
void ___tracy_shutdown_profiler(void) { tickscope_tracy_is_started_ = 0; }
int32_t ___tracy_profiler_started(void) { return tickscope_tracy_is_started_; }
int32_t ___tracy_connected(void) { return tickscope_is_enabled(); }
int64_t ___tracy_get_time(void) { return tickscope_now(); }
void ___tracy_set_thread_name(const char *name) { tickscope_thread_name(name); }
void ___tracy_fiber_enter(const char *name) { tickscope_fiber_enter(name); }
void ___tracy_fiber_leave(void) { tickscope_fiber_leave(); }
int ___tracy_begin_sampling_profiling(void) { return 0; }
void ___tracy_end_sampling_profiling(void) {}

/* Zones */

uint64_t ___tracy_alloc_srcloc(uint32_t line, const char *file, size_t file_size, const char *function,
                               size_t function_size, uint32_t color) {
  return tickscope_find_site(tickscope_sized_text_(function, function_size), tickscope_sized_text_(file, file_size),
      line, TICKSCOPE_TRACY_COLOR_(color));
}
uint64_t ___tracy_alloc_srcloc_name(uint32_t line, const char *file, size_t file_size, const char *function,
                                    size_t function_size, const char *name, size_t name_size, uint32_t color) {
  if (name && name_size > 0) function = name, function_size = name_size;
  return ___tracy_alloc_srcloc(line, file, file_size, function, function_size, color);
}
TracyCZoneCtx ___tracy_emit_zone_begin_alloc_callstack(uint64_t site, int32_t depth, int32_t active) {
  const uint32_t zone = active ? tickscope_zone_begin_found((uint32_t)site) : 0;
  return tickscope_tracy_context_(tickscope_tracy_stacked_(zone, depth));
}
TracyCZoneCtx ___tracy_emit_zone_begin_alloc(uint64_t site, int32_t active) {
  return ___tracy_emit_zone_begin_alloc_callstack(site, 0, active);
}
TracyCZoneCtx ___tracy_emit_zone_begin_callstack(const struct ___tracy_source_location_data *at, int32_t depth,
                                                int32_t active) {
  return ___tracy_emit_zone_begin_alloc_callstack(active ? tickscope_tracy_site_at_(at) : 0, depth, active);
}
TracyCZoneCtx ___tracy_emit_zone_begin(const struct ___tracy_source_location_data *at, int32_t active) {
  return ___tracy_emit_zone_begin_callstack(at, 0, active);
}
void ___tracy_emit_zone_end(TracyCZoneCtx zone) { tickscope_tracy_end_(zone); }
void ___tracy_emit_zone_name(TracyCZoneCtx zone, const char *name, size_t size) {
  if (zone.active) tickscope_zone_rename(zone.id, tickscope_sized_text_(name, size));
}
void ___tracy_emit_zone_text(TracyCZoneCtx zone, const char *text, size_t size) {
  /* A context is a copy, and cannot count. So a later text or value replaces an earlier one. */
  if (zone.active) tickscope_keyless_text(zone.id, 0, tickscope_sized_text_(text, size));
}
void ___tracy_emit_zone_name_fmt(TracyCZoneCtx zone, const char *format, ...) {
  if (zone.active) TICKSCOPE_TRACY_FORMATTED_(___tracy_emit_zone_name(zone, text.start, text.size));
}
void ___tracy_emit_zone_text_fmt(TracyCZoneCtx zone, const char *format, ...) {
  if (zone.active) TICKSCOPE_TRACY_FORMATTED_(___tracy_emit_zone_text(zone, text.start, text.size));
}
void ___tracy_emit_zone_value(TracyCZoneCtx zone, uint64_t value) {
  if (zone.active) tickscope_keyless_value(zone.id, 0, value);
}
void ___tracy_emit_zone_color(TracyCZoneCtx zone, uint32_t color) {
  if (zone.active) tickscope_zone_color(zone.id, TICKSCOPE_TRACY_COLOR_(color));
}

/* Frames, sections, plots and messages */

void ___tracy_emit_frame_mark(const char *name) { tickscope_tracy_frame_(name); }
void ___tracy_emit_frame_mark_start(const char *name) { tickscope_named_span_begin(name); }
void ___tracy_emit_frame_mark_end(const char *name) { tickscope_named_span_end(name); }
void ___tracy_emit_frame_image(const void *image, uint16_t width, uint16_t height, uint8_t offset, int32_t flip) {
  (void)image, (void)width, (void)height, (void)offset, (void)flip;
}
uint32_t ___tracy_section_enter(uint16_t category, const char *format, ...) {
  TICKSCOPE_TRACY_FORMATTED_(return tickscope_section_enter(category, text));
}
void ___tracy_section_leave(uint32_t section) { tickscope_section_leave(section); }
void ___tracy_section_setup(uint16_t category, const char *format, ...) {
  TICKSCOPE_TRACY_FORMATTED_(tickscope_section_setup(category, text));
}
void ___tracy_emit_plot(const char *name, double value) { tickscope_plot(NULL, name, value); }
void ___tracy_emit_plot_float(const char *name, float value) { tickscope_plot(NULL, name, (double)value); }
void ___tracy_emit_plot_int(const char *name, int64_t value) { tickscope_plot(NULL, name, (double)value); }
void ___tracy_emit_plot_config(const char *name, int32_t format, int32_t step, int32_t fill, uint32_t color) {
  tickscope_tracy_plot_config_(name, format, step, fill, color);
}
void ___tracy_emit_logString(int8_t severity, int32_t color, int32_t depth, size_t size, const char *text) {
  tickscope_log(severity, TICKSCOPE_TRACY_COLOR_(color), depth, tickscope_sized_text_(text, size));
}
void ___tracy_emit_logStringL(int8_t severity, int32_t color, int32_t depth, const char *text) {
  ___tracy_emit_logString(severity, color, depth, SIZE_MAX, text);
}
void ___tracy_emit_message_appinfo(const char *text, size_t size) {
  ___tracy_emit_logString(TracyMessageSeverityInfo, 0, 0, size, text);
}

/* Memory */

void ___tracy_emit_memory_alloc(const void *pointer, size_t size) { tickscope_tracy_alloc_(TICKSCOPE_ADDRESS_(pointer), size, 0, NULL); }
void ___tracy_emit_memory_free(const void *pointer) { TracyCFree(pointer); }
void ___tracy_emit_memory_alloc_named(const void *pointer, size_t size, const char *pool) {
  tickscope_tracy_alloc_(TICKSCOPE_ADDRESS_(pointer), size, 0, pool);
}
void ___tracy_emit_memory_free_named(const void *pointer, const char *pool) { TracyCFreeN(pointer, pool); }
void ___tracy_emit_memory_discard(const char *pool) { tickscope_clear_pool(NULL, pool); }
void ___tracy_emit_memory_alloc_callstack(const void *pointer, size_t size, int32_t depth) {
  tickscope_tracy_alloc_(TICKSCOPE_ADDRESS_(pointer), size, depth, NULL);
}
void ___tracy_emit_memory_free_callstack(const void *pointer, int32_t depth) { (void)depth, TracyCFree(pointer); }
void ___tracy_emit_memory_alloc_callstack_named(const void *pointer, size_t size, int32_t depth, const char *pool) {
  tickscope_tracy_alloc_(TICKSCOPE_ADDRESS_(pointer), size, depth, pool);
}
void ___tracy_emit_memory_free_callstack_named(const void *pointer, int32_t depth, const char *pool) {
  (void)depth, TracyCFreeN(pointer, pool);
}
void ___tracy_emit_memory_discard_callstack(const char *pool, int32_t depth) {
  (void)depth, tickscope_clear_pool(NULL, pool);
}

/* Locks */

TracyCLockCtx ___tracy_announce_lockable_ctx(const struct ___tracy_source_location_data *at) {
  return (TracyCLockCtx)tickscope_lock_new(at->name ? at->name : at->function, at->file, at->line);
}
void ___tracy_terminate_lockable_ctx(TracyCLockCtx lock) { tickscope_lock_delete(TICKSCOPE_TRACY_LOCK_(lock)); }
void ___tracy_mark_lockable_ctx(TracyCLockCtx lock, const struct ___tracy_source_location_data *at) {
  (void)lock, (void)at;
}
void ___tracy_custom_name_lockable_ctx(TracyCLockCtx lock, const char *name, size_t size) {
  tickscope_lock_rename(TICKSCOPE_TRACY_LOCK_(lock), tickscope_sized_text_(name, size));
}
int32_t ___tracy_before_lock_lockable_ctx(TracyCLockCtx lock) {
  return tickscope_lock_wait(TICKSCOPE_TRACY_LOCK_(lock), TICKSCOPE_EXCLUSIVE), 1;
}
void ___tracy_after_lock_lockable_ctx(TracyCLockCtx lock) {
  tickscope_lock_hold(TICKSCOPE_TRACY_LOCK_(lock), TICKSCOPE_EXCLUSIVE);
}
void ___tracy_before_unlock_lockable_ctx(TracyCLockCtx lock) {
  tickscope_lock_release(TICKSCOPE_TRACY_LOCK_(lock), TICKSCOPE_EXCLUSIVE);
}
void ___tracy_after_try_lock_lockable_ctx(TracyCLockCtx lock, int32_t acquired) {
  acquired ? ___tracy_after_lock_lockable_ctx(lock) : tickscope_lock_give_up();
}
TracyCSharedLockCtx ___tracy_announce_shared_lockable_ctx(const struct ___tracy_source_location_data *at) {
  return (TracyCSharedLockCtx)tickscope_lock_new(at->name ? at->name : at->function, at->file, at->line);
}
void ___tracy_terminate_shared_lockable_ctx(TracyCSharedLockCtx lock) {
  tickscope_lock_delete(TICKSCOPE_TRACY_LOCK_(lock));
}
void ___tracy_mark_shared_lockable_ctx(TracyCSharedLockCtx lock, const struct ___tracy_source_location_data *at) {
  (void)lock, (void)at;
}
void ___tracy_custom_name_shared_lockable_ctx(TracyCSharedLockCtx lock, const char *name, size_t size) {
  tickscope_lock_rename(TICKSCOPE_TRACY_LOCK_(lock), tickscope_sized_text_(name, size));
}
int32_t ___tracy_before_lock_shared_lockable_ctx(TracyCSharedLockCtx lock) {
  return tickscope_lock_wait(TICKSCOPE_TRACY_LOCK_(lock), TICKSCOPE_EXCLUSIVE), 1;
}
void ___tracy_after_lock_shared_lockable_ctx(TracyCSharedLockCtx lock) {
  tickscope_lock_hold(TICKSCOPE_TRACY_LOCK_(lock), TICKSCOPE_EXCLUSIVE);
}
void ___tracy_before_unlock_shared_lockable_ctx(TracyCSharedLockCtx lock) {
  tickscope_lock_release(TICKSCOPE_TRACY_LOCK_(lock), TICKSCOPE_EXCLUSIVE);
}
void ___tracy_after_try_lock_shared_lockable_ctx(TracyCSharedLockCtx lock, int32_t acquired) {
  acquired ? ___tracy_after_lock_shared_lockable_ctx(lock) : tickscope_lock_give_up();
}
int32_t ___tracy_before_lock_shared_shared_lockable_ctx(TracyCSharedLockCtx lock) {
  return tickscope_lock_wait(TICKSCOPE_TRACY_LOCK_(lock), TICKSCOPE_SHARED), 1;
}
void ___tracy_after_lock_shared_shared_lockable_ctx(TracyCSharedLockCtx lock) {
  tickscope_lock_hold(TICKSCOPE_TRACY_LOCK_(lock), TICKSCOPE_SHARED);
}
void ___tracy_before_unlock_shared_shared_lockable_ctx(TracyCSharedLockCtx lock) {
  tickscope_lock_release(TICKSCOPE_TRACY_LOCK_(lock), TICKSCOPE_SHARED);
}
void ___tracy_after_try_lock_shared_shared_lockable_ctx(TracyCSharedLockCtx lock, int32_t acquired) {
  acquired ? ___tracy_after_lock_shared_shared_lockable_ctx(lock) : tickscope_lock_give_up();
}

/* GPU zones */

#define TICKSCOPE_SITE_OF_(at) tickscope_tracy_site_at_((const struct ___tracy_source_location_data *)(uintptr_t)(at))
#define TICKSCOPE_GPU_(name, data, body)                                             \
  void ___tracy_emit_gpu_##name(const struct ___tracy_gpu_##data##_data it) { body; } \
  void ___tracy_emit_gpu_##name##_serial(const struct ___tracy_gpu_##data##_data it) { ___tracy_emit_gpu_##name(it); }

TICKSCOPE_GPU_(zone_begin, zone_begin, tickscope_gpu_begin(it.context, TICKSCOPE_SITE_OF_(it.srcloc), it.queryId, 0))
TICKSCOPE_GPU_(zone_begin_callstack, zone_begin_callstack,
               tickscope_gpu_begin(it.context, TICKSCOPE_SITE_OF_(it.srcloc), it.queryId, 0))
TICKSCOPE_GPU_(zone_begin_alloc, zone_begin, tickscope_gpu_begin(it.context, (uint32_t)it.srcloc, it.queryId, 0))
TICKSCOPE_GPU_(zone_begin_alloc_callstack, zone_begin_callstack,
               tickscope_gpu_begin(it.context, (uint32_t)it.srcloc, it.queryId, 0))
TICKSCOPE_GPU_(zone_end, zone_end, tickscope_gpu_end(it.context, it.queryId))
TICKSCOPE_GPU_(time, time, tickscope_gpu_time(it.context, it.queryId, (uint64_t)it.gpuTime, 1))
TICKSCOPE_GPU_(new_context, new_context,
               tickscope_gpu_new(it.context, (double)it.period);
               tickscope_gpu_calibrate(it.context, (uint64_t)it.gpuTime, 1))
TICKSCOPE_GPU_(context_name, context_name, tickscope_gpu_name(it.context, tickscope_sized_text_(it.name, it.len)))
TICKSCOPE_GPU_(calibration, calibration, tickscope_gpu_calibrate(it.context, (uint64_t)it.gpuTime, 1))
TICKSCOPE_GPU_(time_sync, time_sync, tickscope_gpu_calibrate(it.context, (uint64_t)it.gpuTime, 1))

#else

/* ISO C forbids an empty file. */
typedef int tickscope_tracy_is_off_;

#endif
