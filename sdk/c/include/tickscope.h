/* tickscope for C99 and C++11. The macros and the types above "the implementation" are the interface.
 *
 * Without TICKSCOPE_ENABLE the macros check their arguments and evaluate none, and nothing is linked.
 * A name may be any text, and is copied; a string literal costs least. All text is UTF-8. */
#ifndef TICKSCOPE_H
#define TICKSCOPE_H

#include <stddef.h>
#include <stdint.h>

enum {
  TICKSCOPE_UNIT_NUMBER,
  TICKSCOPE_UNIT_BYTES,
  TICKSCOPE_UNIT_PERCENT,
  TICKSCOPE_UNIT_NANOSECONDS,
  TICKSCOPE_UNIT_WATTS
};

/* In place of 0xRRGGBB: the viewer chooses. */
#define TICKSCOPE_ANY_COLOR 0xffffffffu

/* A zone to the end of the block. In C it needs GCC or Clang. */
#define TICKSCOPE_ZONE(name) TICKSCOPE_ZONE_COLOR(name, TICKSCOPE_ANY_COLOR)
#define TICKSCOPE_ZONE_COLOR(name, color) TICKSCOPE_SCOPED_(name, color, TICKSCOPE_UNIQUE_(tickscope_zone_))
/* The same, and declares the variable `zone` for the macros below. */
#define TICKSCOPE_ZONE_AS(zone, name) TICKSCOPE_SCOPED_AS_(name, TICKSCOPE_ANY_COLOR, zone)

/* Declares the variable `zone`, and begins a zone that ends on the same thread. */
#define TICKSCOPE_ZONE_BEGIN(zone, name) TICKSCOPE_BEGIN_(zone, name)
#define TICKSCOPE_ZONE_END(zone) TICKSCOPE_END_(zone)

/* Ends `zone` and makes it the next one, on one reading of the clock. */
#define TICKSCOPE_ZONE_NEXT(zone, name)            \
  TICKSCOPE_AT_(name, TICKSCOPE_NUMBER_OF_(zone) = \
                          tickscope_named_(tickscope_zone_next(zone, &tickscope_here_), TICKSCOPE_OWN_NAME_(name)))
#define TICKSCOPE_ZONE_RENAME(zone, name) TICKSCOPE_CALL_(tickscope_zone_rename(zone, tickscope_text_(name)))

/* Adds a field to an open zone. The key is a literal. The value is evaluated only if the zone is recorded. */
#define TICKSCOPE_FIELD_INT(zone, key, value) \
  TICKSCOPE_FIELD_(tickscope_field_int, zone, key, TICKSCOPE_CAST_(int64_t, value))
#define TICKSCOPE_FIELD_UINT(zone, key, value) \
  TICKSCOPE_FIELD_(tickscope_field_uint, zone, key, TICKSCOPE_CAST_(uint64_t, value))
#define TICKSCOPE_FIELD_FLOAT(zone, key, value) \
  TICKSCOPE_FIELD_(tickscope_field_float, zone, key, TICKSCOPE_CAST_(double, value))
#define TICKSCOPE_FIELD_BOOL(zone, key, value) TICKSCOPE_FIELD_(tickscope_field_bool, zone, key, !!(value))
#define TICKSCOPE_FIELD_TEXT(zone, key, text) TICKSCOPE_FIELD_(tickscope_field_text, zone, key, tickscope_text_(text))

#define TICKSCOPE_PLOT(name, value) \
  TICKSCOPE_AT_(name, tickscope_plot(TICKSCOPE_HERE_(name), TICKSCOPE_CAST_(double, value)))
#define TICKSCOPE_PLOT_CONFIG(name, unit, step, fill, color) \
  TICKSCOPE_CALL_(tickscope_plot_config(name, unit, step, fill, color))

#define TICKSCOPE_MESSAGE(text) TICKSCOPE_AT_("", tickscope_message(TICKSCOPE_HERE_(""), tickscope_text_(text)))
/* A message that also has the time around it kept, where only incidents are saved. */
#define TICKSCOPE_TRIGGER(text) TICKSCOPE_AT_("", tickscope_trigger(TICKSCOPE_HERE_(""), tickscope_text_(text)))

#define TICKSCOPE_FRAME() TICKSCOPE_FRAME_NAMED("frame")
#define TICKSCOPE_FRAME_NAMED(name) TICKSCOPE_AT_(name, tickscope_frame(TICKSCOPE_HERE_(name)))

/* Record an allocation once it is made, and a free before it is. The heap ignores null. In a pool, it is an offset. */
#define TICKSCOPE_ALLOC(pointer, bytes) TICKSCOPE_CALL_(tickscope_heap_alloc(TICKSCOPE_ADDRESS_(pointer), bytes))
#define TICKSCOPE_FREE(pointer) TICKSCOPE_CALL_(tickscope_heap_free(TICKSCOPE_ADDRESS_(pointer)))
#define TICKSCOPE_POOL_ALLOC(pool, pointer, bytes) \
  TICKSCOPE_AT_(pool, tickscope_alloc(TICKSCOPE_HERE_(pool), TICKSCOPE_ADDRESS_(pointer), bytes))
#define TICKSCOPE_POOL_FREE(pool, pointer) \
  TICKSCOPE_AT_(pool, tickscope_free(TICKSCOPE_HERE_(pool), TICKSCOPE_ADDRESS_(pointer)))
#define TICKSCOPE_POOL_CLEAR(pool) TICKSCOPE_AT_(pool, tickscope_clear_pool(TICKSCOPE_HERE_(pool)))

/* Keep one beside each lock, and initialise it with TICKSCOPE_LOCK_INIT("name"). The other macros take
 * its address. A thread tells of its wait before it blocks, of its hold once it has the lock, and of the
 * release before it unlocks. A wait that ends without the lock is given up. */
typedef struct tickscope_lock tickscope_lock;
enum { TICKSCOPE_EXCLUSIVE, TICKSCOPE_SHARED };
#define TICKSCOPE_LOCK_INIT(name) TICKSCOPE_LOCK_AT_("" name, __FILE__, __LINE__)
#define TICKSCOPE_LOCK_RENAME(lock, name) TICKSCOPE_CALL_(tickscope_lock_rename(lock, tickscope_text_(name)))
#define TICKSCOPE_LOCK_WAIT(lock, access) TICKSCOPE_CALL_(tickscope_lock_wait(lock, access))
#define TICKSCOPE_LOCK_GIVE_UP() TICKSCOPE_CALL_(tickscope_lock_give_up())
#define TICKSCOPE_LOCK_HOLD(lock, access) TICKSCOPE_CALL_(tickscope_lock_hold(lock, access))
#define TICKSCOPE_LOCK_RELEASE(lock, access) TICKSCOPE_CALL_(tickscope_lock_release(lock, access))

/* An arrow from the open zone of one thread to that of another. It travels with the work. */
typedef struct tickscope_flow {
  uint64_t id_, started_;
  uint32_t site_;
} tickscope_flow;
#define TICKSCOPE_FLOW_START(flow, name) TICKSCOPE_AT_(name, tickscope_flow_start(TICKSCOPE_HERE_(name), flow))
#define TICKSCOPE_FLOW_ARRIVE(flow) TICKSCOPE_CALL_(tickscope_flow_arrive(flow))

/* An async span: it need not nest with zones, and may end on any thread. */
typedef struct tickscope_span {
  uint64_t id_, started_;
  uint32_t site_;
} tickscope_span;
#define TICKSCOPE_SPAN_BEGIN(span, name) TICKSCOPE_AT_(name, tickscope_span_begin(TICKSCOPE_HERE_(name), span))
#define TICKSCOPE_SPAN_END(span) TICKSCOPE_CALL_(tickscope_span_end(span))

/* The calling thread runs the fiber with this name from now on, or none. A fiber is known by the address of its name. */
#define TICKSCOPE_FIBER_ENTER(name) TICKSCOPE_CALL_(tickscope_fiber_enter(name))
#define TICKSCOPE_FIBER_LEAVE() TICKSCOPE_CALL_(tickscope_fiber_leave())

/* A row of the timeline for a device's queue. One thread at a time uses it. */
typedef struct tickscope_track tickscope_track;
typedef struct tickscope_track_zone {
  const char *name;
  /* In the device's ticks. */
  uint64_t start, end;
} tickscope_track_zone;
#define TICKSCOPE_TRACK_NEW(name, nanoseconds_per_tick) TICKSCOPE_NEW_(tickscope_track_new(name, nanoseconds_per_tick))
#define TICKSCOPE_TRACK_DELETE(track) TICKSCOPE_CALL_(tickscope_track_delete(track))
/* Tells that the device's clock read `ticks` so long ago. */
#define TICKSCOPE_TRACK_CALIBRATE(track, ticks, nanoseconds_ago) \
  TICKSCOPE_CALL_(tickscope_track_calibrate(track, ticks, nanoseconds_ago))
/* Records zones that have ended. It sorts the array, and they nest by their times. */
#define TICKSCOPE_TRACK_RECORD(track, zones, count) TICKSCOPE_CALL_(tickscope_track_record(track, zones, count))
#define TICKSCOPE_TRACK_ARRIVE(track, flow, ticks) TICKSCOPE_CALL_(tickscope_track_arrive(track, flow, ticks))

/* Settings such as "TICKSCOPE_MEMORY=16MiB", before the first event. A variable that is set wins. */
#define TICKSCOPE_CONFIGURE(...) TICKSCOPE_CONFIGURE_(__VA_ARGS__)
#define TICKSCOPE_THREAD_NAME(name) TICKSCOPE_CALL_(tickscope_thread_name(name))
#define TICKSCOPE_PROCESS_NAME(name) TICKSCOPE_CALL_(tickscope_process_name(name))
#define TICKSCOPE_SET_ENABLED(enabled) TICKSCOPE_CALL_(tickscope_set_enabled(enabled))

/* These three give 1 for success, and always without TICKSCOPE_ENABLE.
 * Waits until the collector has written all so far, but no longer than this. */
#define TICKSCOPE_FLUSH(milliseconds) TICKSCOPE_TRY_(tickscope_flush(milliseconds))
/* Saves the history in memory as a .tick file, and waits for that. */
#define TICKSCOPE_SNAPSHOT(path) TICKSCOPE_TRY_(tickscope_snapshot(path))
/* Has the last stretch of that history saved, and returns at once. */
#define TICKSCOPE_SNAPSHOT_LAST(path, milliseconds) TICKSCOPE_TRY_(tickscope_snapshot_last(path, milliseconds))

/* The rest is the implementation. */

#ifdef __cplusplus
#define TICKSCOPE_API_ extern "C"
#define TICKSCOPE_NOEXCEPT_ noexcept
#define TICKSCOPE_NULL_ nullptr
#define TICKSCOPE_CAST_(type, value) static_cast<type>(value)
#define TICKSCOPE_ADDRESS_(pointer) reinterpret_cast<uintptr_t>(static_cast<const void *>(pointer))
#define TICKSCOPE_NUMBER_OF_(zone) static_cast<uint32_t &>(zone)
#define TICKSCOPE_LOCAL_
#else
#define TICKSCOPE_API_
#define TICKSCOPE_NOEXCEPT_
#define TICKSCOPE_NULL_ NULL
#define TICKSCOPE_CAST_(type, value) ((type)(value))
#define TICKSCOPE_ADDRESS_(pointer) ((uintptr_t)(pointer))
#define TICKSCOPE_NUMBER_OF_(zone) (zone)
#define TICKSCOPE_LOCAL_ static
#endif

#ifdef __GNUC__
#define TICKSCOPE_INLINE_ inline __attribute__((always_inline, unused))
#define TICKSCOPE_ALIGNED_ __attribute__((aligned(8)))
#else
#define TICKSCOPE_INLINE_ inline
#define TICKSCOPE_ALIGNED_
#endif
#define TICKSCOPE_HOT_ TICKSCOPE_LOCAL_ TICKSCOPE_INLINE_

typedef struct tickscope_site {
  const char *name;
  const char *file;
  uint32_t line;
  uint32_t color;
  uint32_t registration[2];
  /* Tells a C++ function from others of its name. It is empty for a C function, and null for any other name. */
  const char *signature;
} tickscope_site;

typedef struct tickscope_key {
  TICKSCOPE_ALIGNED_ uint64_t place;
  const char *text;
} tickscope_key;

/* With the size SIZE_MAX, the text ends in a zero. */
typedef struct tickscope_text {
  const char *start;
  size_t size;
} tickscope_text;

#define TICKSCOPE_DECLARE_(function) TICKSCOPE_API_ function TICKSCOPE_NOEXCEPT_
TICKSCOPE_DECLARE_(uint32_t tickscope_find_site(tickscope_text name, tickscope_text file, uint32_t line,
                                                uint32_t color));
TICKSCOPE_DECLARE_(uint32_t tickscope_zone_begin(tickscope_site *site));
TICKSCOPE_DECLARE_(uint32_t tickscope_zone_begin_found(uint32_t site));
TICKSCOPE_DECLARE_(uint32_t tickscope_zone_next(uint32_t zone, tickscope_site *site));
TICKSCOPE_DECLARE_(void tickscope_zone_end(uint32_t zone));
TICKSCOPE_DECLARE_(void tickscope_zone_rename(uint32_t zone, tickscope_text name));
TICKSCOPE_DECLARE_(void tickscope_zone_color(uint32_t zone, uint32_t color));
TICKSCOPE_DECLARE_(void tickscope_zone_stack(uint32_t zone, int callers));
TICKSCOPE_DECLARE_(void tickscope_field_int(uint32_t zone, tickscope_key *key, int64_t value));
TICKSCOPE_DECLARE_(void tickscope_field_uint(uint32_t zone, tickscope_key *key, uint64_t value));
TICKSCOPE_DECLARE_(void tickscope_field_float(uint32_t zone, tickscope_key *key, double value));
TICKSCOPE_DECLARE_(void tickscope_field_bool(uint32_t zone, tickscope_key *key, int value));
TICKSCOPE_DECLARE_(void tickscope_field_text(uint32_t zone, tickscope_key *key, tickscope_text value));
TICKSCOPE_DECLARE_(void tickscope_keyless_text(uint32_t zone, size_t earlier, tickscope_text text));
TICKSCOPE_DECLARE_(void tickscope_keyless_value(uint32_t zone, size_t earlier, uint64_t value));
/* An event has the name of its site, unless `name` is given. Then it needs no site. */
TICKSCOPE_DECLARE_(void tickscope_plot(tickscope_site *site, const char *name, double value));
TICKSCOPE_DECLARE_(void tickscope_message(tickscope_site *site, const char *name, tickscope_text text));
TICKSCOPE_DECLARE_(void tickscope_trigger(tickscope_site *site, const char *name, tickscope_text text));
TICKSCOPE_DECLARE_(void tickscope_frame(tickscope_site *site, const char *name));
TICKSCOPE_DECLARE_(void tickscope_alloc(tickscope_site *site, const char *name, uintptr_t address, size_t bytes));
TICKSCOPE_DECLARE_(void tickscope_free(tickscope_site *site, const char *name, uintptr_t address));
TICKSCOPE_DECLARE_(void tickscope_clear_pool(tickscope_site *site, const char *name));
TICKSCOPE_DECLARE_(void tickscope_flow_start(tickscope_site *site, const char *name, tickscope_flow *flow));
TICKSCOPE_DECLARE_(void tickscope_span_begin(tickscope_site *site, const char *name, tickscope_span *span));
TICKSCOPE_DECLARE_(void tickscope_flow_arrive(tickscope_flow *flow));
TICKSCOPE_DECLARE_(void tickscope_span_end(tickscope_span *span));
TICKSCOPE_DECLARE_(void tickscope_named_span_begin(const char *name));
TICKSCOPE_DECLARE_(void tickscope_named_span_end(const char *name));
TICKSCOPE_DECLARE_(void tickscope_section_setup(uint16_t category, tickscope_text name));
TICKSCOPE_DECLARE_(uint32_t tickscope_section_enter(uint16_t category, tickscope_text name));
TICKSCOPE_DECLARE_(void tickscope_section_leave(uint32_t section));
TICKSCOPE_DECLARE_(void tickscope_log(int severity, uint32_t color, int callers, tickscope_text text));
TICKSCOPE_DECLARE_(void tickscope_alloc_with_stack(const char *pool, uintptr_t address, size_t bytes));
TICKSCOPE_DECLARE_(void tickscope_plot_config(const char *name, int unit, int step, int fill, uint32_t color));
TICKSCOPE_DECLARE_(void tickscope_heap_alloc(uintptr_t address, size_t bytes));
TICKSCOPE_DECLARE_(void tickscope_heap_free(uintptr_t address));
TICKSCOPE_DECLARE_(tickscope_lock *tickscope_lock_new(const char *name, const char *file, uint32_t line));
TICKSCOPE_DECLARE_(void tickscope_lock_delete(tickscope_lock *lock));
TICKSCOPE_DECLARE_(void tickscope_lock_rename(tickscope_lock *lock, tickscope_text name));
TICKSCOPE_DECLARE_(void tickscope_lock_wait(tickscope_lock *lock, int is_shared));
TICKSCOPE_DECLARE_(void tickscope_lock_give_up(void));
TICKSCOPE_DECLARE_(void tickscope_lock_hold(tickscope_lock *lock, int is_shared));
TICKSCOPE_DECLARE_(void tickscope_lock_release(tickscope_lock *lock, int is_shared));
TICKSCOPE_DECLARE_(tickscope_track *tickscope_track_new(const char *name, double nanoseconds_per_tick));
TICKSCOPE_DECLARE_(void tickscope_track_delete(tickscope_track *track));
TICKSCOPE_DECLARE_(void tickscope_track_calibrate(tickscope_track *track, uint64_t ticks, uint64_t nanoseconds_ago));
TICKSCOPE_DECLARE_(void tickscope_track_record(tickscope_track *track, tickscope_track_zone *zones, size_t count));
TICKSCOPE_DECLARE_(void tickscope_track_arrive(tickscope_track *track, tickscope_flow *flow, uint64_t ticks));
TICKSCOPE_DECLARE_(int tickscope_gpu_claim(void));
TICKSCOPE_DECLARE_(void tickscope_gpu_new(uint8_t context, double nanoseconds_per_tick));
TICKSCOPE_DECLARE_(void tickscope_gpu_delete(uint8_t context));
TICKSCOPE_DECLARE_(void tickscope_gpu_name(uint8_t context, tickscope_text name));
TICKSCOPE_DECLARE_(void tickscope_gpu_calibrate(uint8_t context, uint64_t ticks, int is_exact));
TICKSCOPE_DECLARE_(void tickscope_gpu_begin(uint8_t context, uint32_t site, uint16_t query, int may_have_run));
TICKSCOPE_DECLARE_(void tickscope_gpu_end(uint8_t context, uint16_t query));
TICKSCOPE_DECLARE_(void tickscope_gpu_time(uint8_t context, uint16_t query, uint64_t ticks, int is_known));
TICKSCOPE_DECLARE_(void tickscope_lose_zone(void));
TICKSCOPE_DECLARE_(void tickscope_fiber_enter(const char *name));
TICKSCOPE_DECLARE_(void tickscope_fiber_leave(void));
TICKSCOPE_DECLARE_(uint32_t tickscope_thread_id(void));
TICKSCOPE_DECLARE_(const char *tickscope_name_of_thread(uint32_t thread));
TICKSCOPE_DECLARE_(int64_t tickscope_now(void));
TICKSCOPE_DECLARE_(void tickscope_configure(const char *const *settings, size_t count));
TICKSCOPE_DECLARE_(void tickscope_thread_name(const char *name));
TICKSCOPE_DECLARE_(void tickscope_process_name(const char *name));
TICKSCOPE_DECLARE_(void tickscope_set_enabled(int enabled));
TICKSCOPE_DECLARE_(int tickscope_is_enabled(void));
TICKSCOPE_DECLARE_(int tickscope_flush(uint32_t milliseconds));
TICKSCOPE_DECLARE_(int tickscope_snapshot(const char *path));
TICKSCOPE_DECLARE_(int tickscope_snapshot_last(const char *path, uint32_t milliseconds));

TICKSCOPE_HOT_ tickscope_text tickscope_sized_text_(const char *start, size_t size) {
  const tickscope_text text = {start, size};
  return text;
}

TICKSCOPE_HOT_ tickscope_text tickscope_text_(const char *start) {
  return tickscope_sized_text_(start, ~TICKSCOPE_CAST_(size_t, 0));
}

/* Gives a zone its own name, if it has one. */
TICKSCOPE_HOT_ uint32_t tickscope_named_(uint32_t zone, const char *name) {
  if (name && zone) tickscope_zone_rename(zone, tickscope_text_(name));
  return zone;
}

#define TICKSCOPE_PASTE_(a, b) a##b
#define TICKSCOPE_JOIN_(a, b) TICKSCOPE_PASTE_(a, b)
#ifdef __COUNTER__
#define TICKSCOPE_UNIQUE_(prefix) TICKSCOPE_JOIN_(prefix, __COUNTER__)
#else
#define TICKSCOPE_UNIQUE_(prefix) TICKSCOPE_JOIN_(prefix, __LINE__)
#endif
#define TICKSCOPE_HERE_(name) &tickscope_here_, TICKSCOPE_OWN_NAME_(name)

#ifdef TICKSCOPE_ENABLE

#if defined(__GNUC__) && defined(__linux__) && defined(__x86_64__) && defined(__LP64__)

/* A zone is written here, as `FastPath::write` writes it in Rust, and all else is a call. The 3 in
 * these names is the version of the ring's layout. */
typedef struct tickscope_thread_3 {
  uint64_t *const *slot;
  const uint32_t *gate;
  /* It is zero in a copy of the process that has run no fork handlers, and must leave the ring alone. */
  const uint32_t *process_mark;
  /* The thread that these are for. A compiler may keep a thread-local address across a switch of
   * fibers, and a ring must never get a second writer. */
  uintptr_t owner;
} tickscope_thread_3;

TICKSCOPE_DECLARE_(void tickscope_find_thread_3(tickscope_thread_3 *thread));
extern __attribute__((visibility("hidden"))) __thread tickscope_thread_3 tickscope_this_thread_3;
__attribute__((weak)) __thread tickscope_thread_3 tickscope_this_thread_3;

/* A function that is not inlined finds the thread-local afresh. Like that, it belongs to its own library. */
#ifdef __cplusplus
#define TICKSCOPE_ONCE_ inline __attribute__((noinline, visibility("hidden")))
#else
#define TICKSCOPE_ONCE_ static __attribute__((noinline, unused))
#endif
#define TICKSCOPE_LIKELY_(condition) __builtin_expect(condition, 1)

TICKSCOPE_HOT_ uintptr_t tickscope_thread_pointer_(void) {
  uintptr_t pointer;
  __asm__ __volatile__("{movq %%fs:0, %0|mov %0, qword ptr fs:0}" : "=r"(pointer));
  return pointer;
}

/* Returns the record's token, or zero if the slow way is needed. */
TICKSCOPE_HOT_ uint32_t tickscope_write_(uint32_t code) {
  enum { tickscope_head_ = 1, tickscope_limit_, tickscope_epoch_ };
  uint64_t *const slot = __atomic_load_n(tickscope_this_thread_3.slot, __ATOMIC_RELAXED);
  uint64_t head = TICKSCOPE_CAST_(uint64_t, 1) << 40, low, high;
  if (!TICKSCOPE_LIKELY_(__atomic_load_n(tickscope_this_thread_3.process_mark, __ATOMIC_RELAXED) != 0)) return 0;
  __asm__ __volatile__("xadd {%0, %1|%1, %0}" : "+r"(head), "+m"(slot[tickscope_head_]) : : "memory", "cc");
  if (TICKSCOPE_LIKELY_(head < __atomic_load_n(&slot[tickscope_limit_], __ATOMIC_RELAXED))) {
    __asm__ __volatile__("rdtsc" : "=a"(low), "=d"(high));
    if (TICKSCOPE_LIKELY_(high == __atomic_load_n(&slot[tickscope_epoch_], __ATOMIC_RELAXED))) {
      __asm__("prefetchw {384(%0)|[%0 + 384]}" : : "r"(slot + head));
      __atomic_store_n(&slot[head], TICKSCOPE_CAST_(uint64_t, code) << 32 | low, __ATOMIC_RELAXED);
      __atomic_store_n(&slot[tickscope_head_], head + 1, __ATOMIC_RELEASE);
      return TICKSCOPE_CAST_(uint32_t, low + head) | 0x80000000u;
    }
  }
  __atomic_store_n(&slot[tickscope_head_], head, __ATOMIC_RELEASE);
  return 0;
}

TICKSCOPE_ONCE_ __attribute__((cold)) uint32_t tickscope_begin_slowly_(tickscope_site *site) {
  tickscope_find_thread_3(&tickscope_this_thread_3);
  tickscope_this_thread_3.owner = tickscope_thread_pointer_();
  return tickscope_zone_begin(site);
}

TICKSCOPE_HOT_ uint32_t tickscope_begin_(tickscope_site *site) {
  if (TICKSCOPE_LIKELY_(tickscope_this_thread_3.owner == tickscope_thread_pointer_())) {
    const uint32_t id = __atomic_load_n(&site->registration[0], __ATOMIC_RELAXED);
    const uint32_t gate = __atomic_load_n(tickscope_this_thread_3.gate, __ATOMIC_RELAXED);
    const uint32_t zone = TICKSCOPE_LIKELY_(id >= gate) ? tickscope_write_(id) : 0;
    if (TICKSCOPE_LIKELY_(zone != 0) || gate == 0xffffffffu) return zone;
  }
  return tickscope_begin_slowly_(site);
}

/* A zone has an end on each way out of its block. Copies of this there would cost more in the processor's
 * caches than the call does. */
TICKSCOPE_ONCE_ void tickscope_write_end_(uint32_t zone) TICKSCOPE_NOEXCEPT_ {
  if (!TICKSCOPE_LIKELY_(tickscope_this_thread_3.slot && tickscope_write_(zone) != 0)) tickscope_zone_end(zone);
}

TICKSCOPE_HOT_ void tickscope_end_(uint32_t zone) {
  /* Every token has the top bit, and a record without it would be read as another kind. */
  if (TICKSCOPE_LIKELY_(zone >> 31 != 0)) tickscope_write_end_(zone);
}

#else

#define tickscope_begin_ tickscope_zone_begin
#define tickscope_end_ tickscope_zone_end

#endif

/* A site is a static, so only a literal or `__func__` can be its name. Any other name goes with each event,
 * and the site is named after the expression. A constant keeps the answer: an optimiser that has inlined
 * a function would take its parameter for a literal, though all its callers share one site. */
#if defined(__GNUC__)
#define TICKSCOPE_IS_LITERAL_(name) \
  (__builtin_constant_p(name) || !__builtin_strcmp(#name, "__func__") || !__builtin_strcmp(#name, "__FUNCTION__"))
#elif defined(__cplusplus)
#define TICKSCOPE_IS_LITERAL_(name) (#name[0] == '"')
#else
#define TICKSCOPE_IS_LITERAL_(name) 1
#endif
#ifdef __cplusplus
#define TICKSCOPE_CONSTANT_(name, value) constexpr bool name = value
#define TICKSCOPE_CHOOSE_(condition, a, b) (condition ? static_cast<const char *>(a) : static_cast<const char *>(b))
#elif defined(__GNUC__)
#define TICKSCOPE_CONSTANT_(name, value) __extension__ enum { name = value }
#define TICKSCOPE_CHOOSE_ __builtin_choose_expr
#else
#define TICKSCOPE_CONSTANT_(name, value) enum { name = value }
#define TICKSCOPE_CHOOSE_(condition, a, b) (a)
#endif
#define TICKSCOPE_IF_LITERAL_(site, then, otherwise) TICKSCOPE_CHOOSE_(TICKSCOPE_JOIN_(site, literal_), then, otherwise)
#define TICKSCOPE_SITE_(site, name, color)                                           \
  TICKSCOPE_CONSTANT_(TICKSCOPE_JOIN_(site, literal_), TICKSCOPE_IS_LITERAL_(name)); \
  static tickscope_site site = {                                                     \
      TICKSCOPE_IF_LITERAL_(site, name, #name), __FILE__, __LINE__, color, {0, 0}, TICKSCOPE_NULL_}
#define TICKSCOPE_OWN_NAME_(name) TICKSCOPE_IF_LITERAL_(tickscope_here_, TICKSCOPE_NULL_, name)

/* The name is evaluated first, so its making is no part of the zone. */
TICKSCOPE_HOT_ uint32_t tickscope_open_(tickscope_site *site, const char *name) {
  return tickscope_named_(tickscope_begin_(site), name);
}
#define TICKSCOPE_OPEN_(site, name) tickscope_open_(&site, TICKSCOPE_IF_LITERAL_(site, TICKSCOPE_NULL_, name))

#define TICKSCOPE_END_(zone) tickscope_end_(zone)
#define TICKSCOPE_CALL_(call) ((void)(call))
#define TICKSCOPE_TRY_(call) call
#define TICKSCOPE_NEW_(call) call
#define TICKSCOPE_AT_(name, call)                                \
  do {                                                           \
    TICKSCOPE_SITE_(tickscope_here_, name, TICKSCOPE_ANY_COLOR); \
    call;                                                        \
  } while (0)
#define TICKSCOPE_BEGIN_(zone, name)                                         \
  TICKSCOPE_SITE_(TICKSCOPE_JOIN_(zone, _site_), name, TICKSCOPE_ANY_COLOR); \
  uint32_t zone = TICKSCOPE_OPEN_(TICKSCOPE_JOIN_(zone, _site_), name)
#define TICKSCOPE_FIELD_(function, zone, key, value)                        \
  do {                                                                      \
    static tickscope_key tickscope_key_ = {0, "" key};                      \
    const uint32_t tickscope_zone_ = zone;                                  \
    if (tickscope_zone_) function(tickscope_zone_, &tickscope_key_, value); \
  } while (0)
#define TICKSCOPE_CONFIGURE_(...)                                                                \
  do {                                                                                           \
    const char *const tickscope_settings_[] = {__VA_ARGS__};                                     \
    tickscope_configure(tickscope_settings_, sizeof tickscope_settings_ / sizeof(const char *)); \
  } while (0)

struct tickscope_lock {
  const char *name_, *file_;
  uint32_t line_, site_;
  char own_name_[64];
};
#define TICKSCOPE_LOCK_AT_(name, file, line) \
  {                                          \
    name, file, line, 0, { 0 }               \
  }

#define TICKSCOPE_SCOPED_(name, color, zone) TICKSCOPE_SCOPED_AS_(name, color, zone)
#ifdef __cplusplus
class tickscope_scope {
 public:
  TICKSCOPE_INLINE_ explicit tickscope_scope(uint32_t zone) noexcept : zone_(zone) {}
  TICKSCOPE_INLINE_ ~tickscope_scope() { tickscope_end_(zone_); }
  tickscope_scope(const tickscope_scope &) = delete;
  tickscope_scope &operator=(const tickscope_scope &) = delete;
  TICKSCOPE_INLINE_ operator uint32_t &() noexcept { return zone_; }

 private:
  uint32_t zone_;
};
#define TICKSCOPE_SCOPED_AS_(name, color, zone)                \
  TICKSCOPE_SITE_(TICKSCOPE_JOIN_(zone, _site_), name, color); \
  tickscope_scope zone(TICKSCOPE_OPEN_(TICKSCOPE_JOIN_(zone, _site_), name))
#else
static inline void tickscope_leave_(const uint32_t *zone) { tickscope_end_(*zone); }
#define TICKSCOPE_SCOPED_AS_(name, color, zone)                      \
  TICKSCOPE_SITE_(TICKSCOPE_JOIN_(zone, _site_), name, color);       \
  __attribute__((cleanup(tickscope_leave_), unused)) uint32_t zone = \
      TICKSCOPE_OPEN_(TICKSCOPE_JOIN_(zone, _site_), name)
#endif

#else

#define TICKSCOPE_IS_OFF_

/* The operand of sizeof is never evaluated, so nothing that it names needs a definition. */
extern tickscope_site tickscope_here_;
extern tickscope_key tickscope_key_;
TICKSCOPE_DECLARE_(int tickscope_settings_(const char *first, ...));
/* A constant in their place would draw a warning where the result is not used. */
TICKSCOPE_HOT_ int tickscope_success_(size_t unused) { return (void)unused, 1; }
TICKSCOPE_HOT_ tickscope_track *tickscope_no_track_(size_t unused) {
  return (void)unused, TICKSCOPE_CAST_(tickscope_track *, TICKSCOPE_NULL_);
}

#define TICKSCOPE_OWN_NAME_(name) name
#ifdef __clang__
/* Clang warns of a static lock that only sizeof names, and emits nothing for a branch that is never taken. */
#define TICKSCOPE_CALL_(call) ((0) ? (void)(call) : (void)0)
#else
#define TICKSCOPE_CALL_(call) ((void)sizeof((call), 0))
#endif
#define TICKSCOPE_TRY_(call) tickscope_success_(sizeof(call))
#define TICKSCOPE_NEW_(call) tickscope_no_track_(sizeof(!call))
#define TICKSCOPE_AT_(name, call) TICKSCOPE_CALL_(call)
#define TICKSCOPE_END_(zone) TICKSCOPE_CALL_(tickscope_zone_end(zone))
#define TICKSCOPE_BEGIN_(zone, name) uint32_t zone = 0 * sizeof(name)
#define TICKSCOPE_SCOPED_(name, color, zone) ((void)sizeof(name), (void)sizeof(color))
#define TICKSCOPE_SCOPED_AS_(name, color, zone) \
  TICKSCOPE_BEGIN_(zone, name);                 \
  (void)zone
#define TICKSCOPE_FIELD_(function, zone, key, value) \
  ((void)sizeof("" key), TICKSCOPE_CALL_(function(zone, &tickscope_key_, value)))
#define TICKSCOPE_CONFIGURE_(...) TICKSCOPE_CALL_(tickscope_settings_(__VA_ARGS__))

struct tickscope_lock {
  char unused_;
};
#define TICKSCOPE_LOCK_AT_(name, file, line) \
  { 0 * sizeof(name) }

#endif
#endif
