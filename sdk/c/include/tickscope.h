/* tickscope for C99 and C++11. Only the macros are the interface.
 *
 * Without TICKSCOPE_ENABLE they check their arguments and evaluate none, and nothing is linked.
 * The name of a zone, plot, frame or pool is a string literal. All text is UTF-8. */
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

/* Declares the variable `zone`, and begins a zone that ends on the same thread. */
#define TICKSCOPE_ZONE_BEGIN(zone, name) TICKSCOPE_BEGIN_(zone, name)
#define TICKSCOPE_ZONE_END(zone) TICKSCOPE_END_(zone)

#define TICKSCOPE_PLOT(name, value) TICKSCOPE_AT_(name, tickscope_plot(&tickscope_here_, TICKSCOPE_CAST_(double, value)))
#define TICKSCOPE_PLOT_CONFIG(name, unit, step, fill, color) \
  TICKSCOPE_CALL_(tickscope_plot_config(name, unit, step, fill, color))

/* The text is copied, and need not be a literal. So is a thread's name. */
#define TICKSCOPE_MESSAGE(text) TICKSCOPE_AT_("", tickscope_message(&tickscope_here_, text))
#define TICKSCOPE_THREAD_NAME(name) TICKSCOPE_CALL_(tickscope_thread_name(name))

#define TICKSCOPE_FRAME() TICKSCOPE_FRAME_NAMED("frame")
#define TICKSCOPE_FRAME_NAMED(name) TICKSCOPE_AT_(name, tickscope_frame(&tickscope_here_))

/* Record an allocation once it is made, and a free before it is. Null is ignored. */
#define TICKSCOPE_ALLOC(pointer, bytes) TICKSCOPE_POOL_ALLOC("heap", pointer, bytes)
#define TICKSCOPE_FREE(pointer) TICKSCOPE_POOL_FREE("heap", pointer)
#define TICKSCOPE_POOL_ALLOC(pool, pointer, bytes) \
  TICKSCOPE_AT_(pool, tickscope_alloc(&tickscope_here_, TICKSCOPE_ADDRESS_(pointer), bytes))
#define TICKSCOPE_POOL_FREE(pool, pointer) \
  TICKSCOPE_AT_(pool, tickscope_free(&tickscope_here_, TICKSCOPE_ADDRESS_(pointer)))
#define TICKSCOPE_POOL_CLEAR(pool) TICKSCOPE_AT_(pool, tickscope_clear_pool(&tickscope_here_))

#define TICKSCOPE_SET_ENABLED(enabled) TICKSCOPE_CALL_(tickscope_set_enabled(enabled))
/* Waits until the collector has written all so far, but no longer than this. */
#define TICKSCOPE_FLUSH(milliseconds) TICKSCOPE_CALL_(tickscope_flush(milliseconds))

/* The rest is the implementation. */

typedef struct tickscope_site {
  const char *name;
  const char *file;
  uint32_t line;
  uint32_t color;
  uint32_t registration[2];
} tickscope_site;

#ifdef __cplusplus
#define TICKSCOPE_API_ extern "C"
#define TICKSCOPE_NOEXCEPT_ noexcept
#define TICKSCOPE_CAST_(type, value) static_cast<type>(value)
#define TICKSCOPE_ADDRESS_(pointer) reinterpret_cast<uintptr_t>(static_cast<const void *>(pointer))
#else
#define TICKSCOPE_API_
#define TICKSCOPE_NOEXCEPT_
#define TICKSCOPE_CAST_(type, value) ((type)(value))
#define TICKSCOPE_ADDRESS_(pointer) ((uintptr_t)(pointer))
#endif

TICKSCOPE_API_ uint32_t tickscope_zone_begin(tickscope_site *site) TICKSCOPE_NOEXCEPT_;
TICKSCOPE_API_ void tickscope_zone_end(uint32_t zone) TICKSCOPE_NOEXCEPT_;
TICKSCOPE_API_ void tickscope_plot(tickscope_site *site, double value) TICKSCOPE_NOEXCEPT_;
TICKSCOPE_API_ void tickscope_plot_config(const char *name, int unit, int step, int fill, uint32_t color)
    TICKSCOPE_NOEXCEPT_;
TICKSCOPE_API_ void tickscope_message(tickscope_site *site, const char *text) TICKSCOPE_NOEXCEPT_;
TICKSCOPE_API_ void tickscope_thread_name(const char *name) TICKSCOPE_NOEXCEPT_;
TICKSCOPE_API_ void tickscope_frame(tickscope_site *site) TICKSCOPE_NOEXCEPT_;
TICKSCOPE_API_ void tickscope_alloc(tickscope_site *pool, uintptr_t address, size_t bytes) TICKSCOPE_NOEXCEPT_;
TICKSCOPE_API_ void tickscope_free(tickscope_site *pool, uintptr_t address) TICKSCOPE_NOEXCEPT_;
TICKSCOPE_API_ void tickscope_clear_pool(tickscope_site *pool) TICKSCOPE_NOEXCEPT_;
TICKSCOPE_API_ void tickscope_set_enabled(int enabled) TICKSCOPE_NOEXCEPT_;
TICKSCOPE_API_ int tickscope_flush(uint32_t milliseconds) TICKSCOPE_NOEXCEPT_;

#define TICKSCOPE_PASTE_(a, b) a##b
#define TICKSCOPE_JOIN_(a, b) TICKSCOPE_PASTE_(a, b)
#ifdef __COUNTER__
#define TICKSCOPE_UNIQUE_(prefix) TICKSCOPE_JOIN_(prefix, __COUNTER__)
#else
#define TICKSCOPE_UNIQUE_(prefix) TICKSCOPE_JOIN_(prefix, __LINE__)
#endif

#ifdef TICKSCOPE_ENABLE

#if defined(__GNUC__) && defined(__linux__) && defined(__x86_64__) && defined(__LP64__)

/* A zone is written here, as `FastLane::write` writes it in Rust, and all else is a call. The 2 in
 * these names is the version of the ring's layout. */
typedef struct tickscope_thread_2 {
  uint64_t *const *slot;
  const uint32_t *gate;
  /* The thread that these are for. A compiler may keep a thread-local address across a switch of
   * fibers, and a ring must never get a second writer. */
  uintptr_t owner;
} tickscope_thread_2;

TICKSCOPE_API_ void tickscope_find_thread_2(tickscope_thread_2 *thread) TICKSCOPE_NOEXCEPT_;
extern __attribute__((visibility("hidden"))) __thread tickscope_thread_2 tickscope_this_thread_2;
__attribute__((weak)) __thread tickscope_thread_2 tickscope_this_thread_2;

#ifdef __cplusplus
#define TICKSCOPE_SHARED_ inline
#define TICKSCOPE_HOT_ inline __attribute__((always_inline))
#else
#define TICKSCOPE_SHARED_ static
#define TICKSCOPE_HOT_ static inline __attribute__((always_inline, unused))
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
  uint64_t *const slot = __atomic_load_n(tickscope_this_thread_2.slot, __ATOMIC_RELAXED);
  uint64_t head = TICKSCOPE_CAST_(uint64_t, 1) << 40, low, high;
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

/* Not inlined, so that it finds the thread-local afresh. */
TICKSCOPE_SHARED_ __attribute__((noinline, cold, unused)) uint32_t tickscope_begin_slowly_(tickscope_site *site) {
  tickscope_find_thread_2(&tickscope_this_thread_2);
  tickscope_this_thread_2.owner = tickscope_thread_pointer_();
  return tickscope_zone_begin(site);
}

TICKSCOPE_HOT_ uint32_t tickscope_begin_(tickscope_site *site) {
  if (TICKSCOPE_LIKELY_(tickscope_this_thread_2.owner == tickscope_thread_pointer_())) {
    const uint32_t id = __atomic_load_n(&site->registration[0], __ATOMIC_RELAXED);
    const uint32_t gate = __atomic_load_n(tickscope_this_thread_2.gate, __ATOMIC_RELAXED);
    const uint32_t zone = TICKSCOPE_LIKELY_(id >= gate) ? tickscope_write_(id) : 0;
    if (TICKSCOPE_LIKELY_(zone != 0) || gate == 0xffffffffu) return zone;
  }
  return tickscope_begin_slowly_(site);
}

TICKSCOPE_HOT_ void tickscope_end_(uint32_t zone) {
  /* Every token has the top bit, and a record without it would be read as another kind. */
  if (zone >> 31 == 0) return;
  if (!TICKSCOPE_LIKELY_(tickscope_this_thread_2.owner == tickscope_thread_pointer_() && tickscope_write_(zone) != 0))
    tickscope_zone_end(zone);
}

#else

#define TICKSCOPE_HOT_ inline
#define tickscope_begin_ tickscope_zone_begin
#define tickscope_end_ tickscope_zone_end

#endif

#define TICKSCOPE_END_(zone) tickscope_end_(zone)
#define TICKSCOPE_SITE_(site, name, color) static tickscope_site site = {name, __FILE__, __LINE__, color, {0, 0}}
#define TICKSCOPE_CALL_(call) ((void)(call))
#define TICKSCOPE_AT_(name, call)                                \
  do {                                                           \
    TICKSCOPE_SITE_(tickscope_here_, name, TICKSCOPE_ANY_COLOR); \
    call;                                                        \
  } while (0)
#define TICKSCOPE_BEGIN_(zone, name)                                         \
  TICKSCOPE_SITE_(TICKSCOPE_JOIN_(zone, _site_), name, TICKSCOPE_ANY_COLOR); \
  const uint32_t zone = tickscope_begin_(&TICKSCOPE_JOIN_(zone, _site_))

#ifdef __cplusplus
class tickscope_scope {
 public:
  TICKSCOPE_HOT_ explicit tickscope_scope(tickscope_site *site) noexcept : zone_(tickscope_begin_(site)) {}
  TICKSCOPE_HOT_ ~tickscope_scope() { tickscope_end_(zone_); }
  tickscope_scope(const tickscope_scope &) = delete;
  tickscope_scope &operator=(const tickscope_scope &) = delete;

 private:
  const uint32_t zone_;
};
#define TICKSCOPE_SCOPED_(name, color, zone)                   \
  TICKSCOPE_SITE_(TICKSCOPE_JOIN_(zone, _site_), name, color); \
  const tickscope_scope zone(&TICKSCOPE_JOIN_(zone, _site_))
#else
static inline void tickscope_leave_(const uint32_t *zone) { tickscope_end_(*zone); }
#define TICKSCOPE_SCOPED_(name, color, zone)                               \
  TICKSCOPE_SITE_(TICKSCOPE_JOIN_(zone, _site_), name, color);             \
  __attribute__((cleanup(tickscope_leave_), unused)) const uint32_t zone = \
      tickscope_begin_(&TICKSCOPE_JOIN_(zone, _site_))
#endif

#else

/* The operand of sizeof is never evaluated, so nothing that it names needs a definition. */
extern tickscope_site tickscope_here_;
#define TICKSCOPE_CALL_(call) ((void)sizeof((call), 0))
#define TICKSCOPE_AT_(name, call) ((void)sizeof((void)(name), (call), 0))
#define TICKSCOPE_END_(zone) TICKSCOPE_CALL_(tickscope_zone_end(zone))
#define TICKSCOPE_BEGIN_(zone, name) const uint32_t zone = 0 * sizeof(name)
#define TICKSCOPE_SCOPED_(name, color, zone) ((void)sizeof(name), (void)sizeof(color))

#endif
#endif
