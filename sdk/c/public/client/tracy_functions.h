/* Tracy's C functions, which its macros and the bindings of other languages call. <tracy/TracyC.h> includes this. */
#ifndef TICKSCOPE_TRACY_FUNCTIONS_H
#define TICKSCOPE_TRACY_FUNCTIONS_H

#include "../common/TracyApi.h"

struct ___tracy_source_location_data {
  const char *name, *function, *file;
  uint32_t line, color;
};

typedef struct ___tracy_c_zone_context {
  uint32_t id;
  int32_t active;
} TracyCZoneCtx;

/* Both point to a `tickscope_lock`. */
typedef struct __tracy_lockable_context_data *TracyCLockCtx;
typedef struct __tracy_shared_lockable_context_data *TracyCSharedLockCtx;

struct ___tracy_gpu_time_data {
  int64_t gpuTime;
  uint16_t queryId;
  uint8_t context;
};
struct ___tracy_gpu_zone_begin_data {
  uint64_t srcloc;
  uint16_t queryId;
  uint8_t context;
};
struct ___tracy_gpu_zone_begin_callstack_data {
  uint64_t srcloc;
  int32_t depth;
  uint16_t queryId;
  uint8_t context;
};
struct ___tracy_gpu_zone_end_data {
  uint16_t queryId;
  uint8_t context;
};
struct ___tracy_gpu_new_context_data {
  int64_t gpuTime;
  float period;
  uint8_t context, flags, type;
};
struct ___tracy_gpu_context_name_data {
  uint8_t context;
  const char *name;
  uint16_t len;
};
struct ___tracy_gpu_calibration_data {
  int64_t gpuTime, cpuDelta;
  uint8_t context;
};
struct ___tracy_gpu_time_sync_data {
  int64_t gpuTime;
  uint8_t context;
};

#ifdef __cplusplus
extern "C" {
#endif
#ifdef __GNUC__
#pragma GCC visibility push(default)
#endif

/* The profiler and threads */
void ___tracy_startup_profiler(void);
void ___tracy_shutdown_profiler(void);
int32_t ___tracy_profiler_started(void);
int32_t ___tracy_connected(void);
int64_t ___tracy_get_time(void);
void ___tracy_set_thread_name(const char *name);
void ___tracy_fiber_enter(const char *name);
void ___tracy_fiber_leave(void);
int ___tracy_begin_sampling_profiling(void);
void ___tracy_end_sampling_profiling(void);

/* Zones. What Tracy calls an allocated place in the source is the number of a site here. */
uint64_t ___tracy_alloc_srcloc(uint32_t line, const char *file, size_t file_size, const char *function,
    size_t function_size, uint32_t color);
uint64_t ___tracy_alloc_srcloc_name(uint32_t line, const char *file, size_t file_size, const char *function,
    size_t function_size, const char *name, size_t name_size, uint32_t color);
TracyCZoneCtx ___tracy_emit_zone_begin_alloc_callstack(uint64_t site, int32_t depth, int32_t active);
TracyCZoneCtx ___tracy_emit_zone_begin_alloc(uint64_t site, int32_t active);
TracyCZoneCtx ___tracy_emit_zone_begin_callstack(const struct ___tracy_source_location_data *at, int32_t depth,
    int32_t active);
TracyCZoneCtx ___tracy_emit_zone_begin(const struct ___tracy_source_location_data *at, int32_t active);
void ___tracy_emit_zone_end(TracyCZoneCtx zone);
void ___tracy_emit_zone_name(TracyCZoneCtx zone, const char *name, size_t size);
void ___tracy_emit_zone_text(TracyCZoneCtx zone, const char *text, size_t size);
TICKSCOPE_PRINTF_(2, 3) void ___tracy_emit_zone_name_fmt(TracyCZoneCtx zone, const char *format, ...);
TICKSCOPE_PRINTF_(2, 3) void ___tracy_emit_zone_text_fmt(TracyCZoneCtx zone, const char *format, ...);
void ___tracy_emit_zone_value(TracyCZoneCtx zone, uint64_t value);
void ___tracy_emit_zone_color(TracyCZoneCtx zone, uint32_t color);

/* Frames, sections, plots and messages */
void ___tracy_emit_frame_mark(const char *name);
void ___tracy_emit_frame_mark_start(const char *name);
void ___tracy_emit_frame_mark_end(const char *name);
void ___tracy_emit_frame_image(const void *image, uint16_t width, uint16_t height, uint8_t offset, int32_t flip);
TICKSCOPE_PRINTF_(2, 3) uint32_t ___tracy_section_enter(uint16_t category, const char *format, ...);
void ___tracy_section_leave(uint32_t section);
TICKSCOPE_PRINTF_(2, 3) void ___tracy_section_setup(uint16_t category, const char *format, ...);
void ___tracy_emit_plot(const char *name, double value);
void ___tracy_emit_plot_float(const char *name, float value);
void ___tracy_emit_plot_int(const char *name, int64_t value);
void ___tracy_emit_plot_config(const char *name, int32_t format, int32_t step, int32_t fill, uint32_t color);
void ___tracy_emit_logString(int8_t severity, int32_t color, int32_t depth, size_t size, const char *text);
void ___tracy_emit_logStringL(int8_t severity, int32_t color, int32_t depth, const char *text);
void ___tracy_emit_message_appinfo(const char *text, size_t size);

/* Memory */
void ___tracy_emit_memory_alloc(const void *pointer, size_t size);
void ___tracy_emit_memory_free(const void *pointer);
void ___tracy_emit_memory_alloc_named(const void *pointer, size_t size, const char *pool);
void ___tracy_emit_memory_free_named(const void *pointer, const char *pool);
void ___tracy_emit_memory_discard(const char *pool);
void ___tracy_emit_memory_alloc_callstack(const void *pointer, size_t size, int32_t depth);
void ___tracy_emit_memory_free_callstack(const void *pointer, int32_t depth);
void ___tracy_emit_memory_alloc_callstack_named(const void *pointer, size_t size, int32_t depth, const char *pool);
void ___tracy_emit_memory_free_callstack_named(const void *pointer, int32_t depth, const char *pool);
void ___tracy_emit_memory_discard_callstack(const char *pool, int32_t depth);

/* Locks */
TracyCLockCtx ___tracy_announce_lockable_ctx(const struct ___tracy_source_location_data *at);
void ___tracy_terminate_lockable_ctx(TracyCLockCtx lock);
void ___tracy_mark_lockable_ctx(TracyCLockCtx lock, const struct ___tracy_source_location_data *at);
void ___tracy_custom_name_lockable_ctx(TracyCLockCtx lock, const char *name, size_t size);
int32_t ___tracy_before_lock_lockable_ctx(TracyCLockCtx lock);
void ___tracy_after_lock_lockable_ctx(TracyCLockCtx lock);
void ___tracy_before_unlock_lockable_ctx(TracyCLockCtx lock);
void ___tracy_after_try_lock_lockable_ctx(TracyCLockCtx lock, int32_t acquired);
TracyCSharedLockCtx ___tracy_announce_shared_lockable_ctx(const struct ___tracy_source_location_data *at);
void ___tracy_terminate_shared_lockable_ctx(TracyCSharedLockCtx lock);
void ___tracy_mark_shared_lockable_ctx(TracyCSharedLockCtx lock, const struct ___tracy_source_location_data *at);
void ___tracy_custom_name_shared_lockable_ctx(TracyCSharedLockCtx lock, const char *name, size_t size);
int32_t ___tracy_before_lock_shared_lockable_ctx(TracyCSharedLockCtx lock);
void ___tracy_after_lock_shared_lockable_ctx(TracyCSharedLockCtx lock);
void ___tracy_before_unlock_shared_lockable_ctx(TracyCSharedLockCtx lock);
void ___tracy_after_try_lock_shared_lockable_ctx(TracyCSharedLockCtx lock, int32_t acquired);
int32_t ___tracy_before_lock_shared_shared_lockable_ctx(TracyCSharedLockCtx lock);
void ___tracy_after_lock_shared_shared_lockable_ctx(TracyCSharedLockCtx lock);
void ___tracy_before_unlock_shared_shared_lockable_ctx(TracyCSharedLockCtx lock);
void ___tracy_after_try_lock_shared_shared_lockable_ctx(TracyCSharedLockCtx lock, int32_t acquired);

/* GPU zones. A function that ends in `_serial` does the same as its twin. */
#define TICKSCOPE_GPU_TWINS_(name, data)                                     \
  void ___tracy_emit_gpu_##name(const struct ___tracy_gpu_##data##_data it); \
  void ___tracy_emit_gpu_##name##_serial(const struct ___tracy_gpu_##data##_data it);
TICKSCOPE_GPU_TWINS_(zone_begin, zone_begin)
TICKSCOPE_GPU_TWINS_(zone_begin_callstack, zone_begin_callstack)
TICKSCOPE_GPU_TWINS_(zone_begin_alloc, zone_begin)
TICKSCOPE_GPU_TWINS_(zone_begin_alloc_callstack, zone_begin_callstack)
TICKSCOPE_GPU_TWINS_(zone_end, zone_end)
TICKSCOPE_GPU_TWINS_(time, time)
TICKSCOPE_GPU_TWINS_(new_context, new_context)
TICKSCOPE_GPU_TWINS_(context_name, context_name)
TICKSCOPE_GPU_TWINS_(calibration, calibration)
TICKSCOPE_GPU_TWINS_(time_sync, time_sync)
#undef TICKSCOPE_GPU_TWINS_

#ifdef __GNUC__
#pragma GCC visibility pop
#endif
#ifdef __cplusplus
}
#endif

#endif
