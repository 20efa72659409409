// The variable behind Tracy's zone macros.
#ifndef TICKSCOPE_TRACY_SCOPED_HPP
#define TICKSCOPE_TRACY_SCOPED_HPP

#include "../common/TracyApi.h"

#ifdef TRACY_ENABLE

namespace tracy {

struct SourceLocationData {
  const char *name, *function, *file;
  uint32_t line, color;
};

namespace detail {

inline uint32_t FindSite(const SourceLocationData *at) noexcept {
  return tickscope_tracy_site_(at->name, at->function, at->file, at->line, at->color);
}

}  // namespace detail

class ScopedZone {
 public:
  // What the macros use. A transient zone brings its `name`.
  TICKSCOPE_INLINE_ ScopedZone(tickscope_site &site, int32_t depth, bool active, const char *name) noexcept
      : zone_(active ? tickscope_tracy_stacked_(tickscope_open_(&site, name), depth) : 0) {}

  // The forms that programs write out. They look their place up at each call.
  ScopedZone(const SourceLocationData *at, int32_t depth = 0, bool active = true) noexcept
      : zone_(active ? Begin(detail::FindSite(at), depth) : 0) {}
  ScopedZone(uint32_t line, const char *file, size_t file_size, const char *function, size_t function_size,
             const char *name, size_t name_size, uint32_t color, int32_t depth = 0, bool active = true) noexcept
      : zone_(active ? Begin(tickscope_find_site(tickscope_sized_text_(function, function_size),
                                                 tickscope_sized_text_(file, file_size), line,
                                                 TICKSCOPE_TRACY_COLOR_(color)),
                             depth)
                     : 0) {
    if (name && name_size > 0) Name(name, name_size);
  }
  ScopedZone(uint32_t line, const char *file, size_t file_size, const char *function, size_t function_size,
             const char *name, size_t name_size, int32_t depth, bool active = true) noexcept
      : ScopedZone(line, file, file_size, function, function_size, name, name_size, 0u, depth, active) {}

  TICKSCOPE_INLINE_ ~ScopedZone() { tickscope_end_(zone_); }
  ScopedZone(const ScopedZone &) = delete;
  ScopedZone &operator=(const ScopedZone &) = delete;

  TICKSCOPE_INLINE_ bool IsActive() const noexcept { return zone_ != 0; }
  TICKSCOPE_INLINE_ void Name(const char *name, size_t size) noexcept {
    if (zone_) tickscope_zone_rename(zone_, tickscope_sized_text_(name, size));
  }
  TICKSCOPE_INLINE_ void Text(const char *text, size_t size) noexcept {
    if (zone_) tickscope_keyless_text(zone_, texts_++, tickscope_sized_text_(text, size));
  }
  TICKSCOPE_INLINE_ void Value(uint64_t value) noexcept {
    if (zone_) tickscope_keyless_value(zone_, values_++, value);
  }
  TICKSCOPE_INLINE_ void Color(uint32_t color) noexcept {
    if (zone_) tickscope_zone_color(zone_, TICKSCOPE_TRACY_COLOR_(color));
  }

  TICKSCOPE_PRINTF_(2, 3) void NameFmt(const char *format, ...) noexcept {
    if (zone_) TICKSCOPE_TRACY_FORMATTED_(Name(text.start, text.size));
  }
  TICKSCOPE_PRINTF_(2, 3) void TextFmt(const char *format, ...) noexcept {
    if (zone_) TICKSCOPE_TRACY_FORMATTED_(Text(text.start, text.size));
  }

 private:
  static uint32_t Begin(uint32_t site, int32_t depth) noexcept {
    return tickscope_tracy_stacked_(tickscope_zone_begin_found(site), depth);
  }

  const uint32_t zone_;
  uint32_t texts_ = 0, values_ = 0;
};

namespace detail {

constexpr tickscope_site SiteOf(SourceLocationData at, const char *signature) {
  return {at.name ? at.name : at.function,  at.file, at.line,
          TICKSCOPE_TRACY_COLOR_(at.color), {0, 0},  at.name ? nullptr : signature};
}

}  // namespace detail
}  // namespace tracy

#endif
#endif
