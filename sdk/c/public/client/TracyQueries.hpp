// What the contexts of all devices share: a ring of timestamp queries, two for each zone.
#ifndef TICKSCOPE_TRACY_QUERIES_HPP
#define TICKSCOPE_TRACY_QUERIES_HPP

#include <atomic>

#include "../tracy/Tracy.hpp"

namespace tracy {
namespace detail {

// Any thread may begin zones. One at a time collects them.
class Queries {
 public:
  enum : uint32_t { kCount = 1 << 16, kNone = kCount };
  // An available result with these ticks says that the query will never have a time.
  enum : uint64_t { kNever = UINT64_MAX };
  struct Result {
    uint64_t ticks, is_available;
  };

  explicit Queries(double nanoseconds_per_tick, uint32_t count = kCount) : context_(tickscope_gpu_claim()), zones_(count / 2) {
    if (context_ >= 0) tickscope_gpu_new(Context(), nanoseconds_per_tick);
  }
  ~Queries() {
    if (context_ >= 0) tickscope_gpu_delete(Context());
  }
  Queries(const Queries &) = delete;
  Queries &operator=(const Queries &) = delete;

  void Name(const char *name, size_t size) {
    if (context_ >= 0) tickscope_gpu_name(Context(), tickscope_sized_text_(name, size));
  }
  void Calibrate(uint64_t ticks, bool is_exact) {
    if (context_ >= 0) tickscope_gpu_calibrate(Context(), ticks, is_exact);
  }

  // Returns the query for the zone's start, or kNone. The next one is for its end.
  uint32_t Begin(uint32_t site, bool may_have_run = false) {
    if (site == 0) return kNone;
    uint64_t zone = begun_.load(std::memory_order_relaxed);
    do {
      // A query's reset may still be on its way to the device, so the last ones that were collected stay unused.
      if (context_ < 0 || zone - collected_.load(std::memory_order_acquire) >= zones_ - zones_ / 8)
        return tickscope_lose_zone(), static_cast<uint32_t>(kNone);
    } while (!begun_.compare_exchange_weak(zone, zone + 1, std::memory_order_relaxed));
    const uint32_t query = static_cast<uint32_t>(2 * (zone % zones_));
    tickscope_gpu_begin(Context(), site, static_cast<uint16_t>(query), may_have_run);
    return query;
  }
  void End(uint32_t first) {
    tickscope_gpu_end(Context(), static_cast<uint16_t>(first + 1));
    has_ended_[first / 2].store(true, std::memory_order_release);
  }

  // Records the zones whose times have come. `read(first, count, results)` asks the device, and
  // `reset(first, count)` makes queries ready for their next use. If `read` `tells_losses` by kNever, a late
  // zone is waited for until the ring runs short.
  template <class Read, class Reset>
  void Collect(Read read, Reset reset, bool tells_losses = false) {
    for (;;) {
      const uint64_t next = collected_.load(std::memory_order_relaxed), begun = begun_.load(std::memory_order_relaxed);
      const uint32_t first = static_cast<uint32_t>(next % zones_);
      uint32_t count = 0, taken = 0;
      while (count < kAtOnce && first + count < zones_ && next + count < begun &&
             has_ended_[first + count].load(std::memory_order_acquire))
        count++;
      if (count == 0) return;
      Result results[2 * kAtOnce] = {};
      read(2 * first, 2 * count, results);
      const auto is_known = [&](uint32_t zone) { return results[2 * zone].is_available && results[2 * zone + 1].is_available; };
      while (taken < count && is_known(taken)) taken++;
      if (taken == 0 && IsOverdue()) {
        // Commands that were never submitted must not hold up all later ones.
        while (taken < count && !is_known(taken)) taken++;
        if ((tells_losses || taken == count) && begun - next < zones_ / 2) taken = 0;
      }
      if (taken == 0) return;
      for (uint32_t query = 0; query < 2 * taken; query++) {
        has_ended_[first + query / 2].store(false, std::memory_order_relaxed);
        const uint64_t ticks = results[query].ticks;
        tickscope_gpu_time(Context(), static_cast<uint16_t>(2 * first + query), ticks, is_known(query / 2) && ticks != kNever);
      }
      reset(2 * first, 2 * taken);
      awaited_since_ = 0;
      collected_.store(next + taken, std::memory_order_release);
    }
  }

 private:
  enum : uint32_t { kAtOnce = 128 };

  uint8_t Context() const { return static_cast<uint8_t>(context_); }

  // Whether the oldest zone has had no time for two seconds.
  bool IsOverdue() {
    if (awaited_since_ == 0) awaited_since_ = tickscope_now();
    return tickscope_now() - awaited_since_ > 2000000000;
  }

  const int context_;
  const uint32_t zones_;
  std::atomic<uint64_t> begun_{0}, collected_{0};
  std::atomic<bool> has_ended_[kCount / 2] = {};
  int64_t awaited_since_ = 0;
};

inline uint32_t FindSite(uint32_t line, const char *file, size_t file_size, const char *name, size_t name_size) {
  return tickscope_find_site(tickscope_sized_text_(name, name_size), tickscope_sized_text_(file, file_size), line,
                             TICKSCOPE_ANY_COLOR);
}

}  // namespace detail
}  // namespace tracy

// Declares the place in the source of a GPU zone.
#define TICKSCOPE_GPU_PLACE_(zone, name, color)                                   \
  const ::tracy::SourceLocationData TracyConcat(zone, _place_) = {name, TracyFunction, TracyFile, \
                                                                  static_cast<uint32_t>(TracyLine), static_cast<uint32_t>(color)}

#endif
