// The variable behind Tracy's zone macros.
#ifndef TICKSCOPE_TRACY_SCOPED_HPP
#define TICKSCOPE_TRACY_SCOPED_HPP

#include "../common/TracyApi.h"

#ifdef TRACY_ENABLE

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#ifdef __GNUC__
#define TICKSCOPE_PRINTF_METHOD_ __attribute__((format(printf, 2, 3)))
#else
#define TICKSCOPE_PRINTF_METHOD_
#endif

namespace tracy {

struct SourceLocationData {
  const char *name, *function, *file;
  uint32_t line, color;
};

class ScopedZone {
 public:
  // What the macros use. A transient zone brings its `name`.
  TICKSCOPE_INLINE_ ScopedZone(tickscope_site &site, bool active, const char *name = nullptr) noexcept
      : zone_(active ? tickscope_open_(&site, name) : 0) {}

  // The forms that programs write out. They look their place up at each call.
  ScopedZone(const SourceLocationData *at, int32_t = 0, bool active = true) noexcept
      : zone_(active ? tickscope_zone_begin_found(
                           tickscope_tracy_site_(at->name, at->function, at->file, at->line, at->color))
                     : 0) {}
  ScopedZone(uint32_t line, const char *file, size_t file_size, const char *function, size_t function_size,
             const char *name, size_t name_size, uint32_t color, int32_t = 0, bool active = true) noexcept
      : zone_(active ? tickscope_zone_begin_found(tickscope_find_site(tickscope_sized_text_(function, function_size),
                                                                      tickscope_sized_text_(file, file_size), line,
                                                                      TICKSCOPE_TRACY_COLOR_(color)))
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
  // A colour belongs to a place in the source, not to one call.
  TICKSCOPE_INLINE_ void Color(uint32_t) noexcept {}

  TICKSCOPE_PRINTF_METHOD_ void NameFmt(const char *format, ...) noexcept {
    va_list arguments;
    va_start(arguments, format);
    if (zone_) Name(Formatted(format, arguments).text, kEndsInZero);
    va_end(arguments);
  }
  TICKSCOPE_PRINTF_METHOD_ void TextFmt(const char *format, ...) noexcept {
    va_list arguments;
    va_start(arguments, format);
    if (zone_) Text(Formatted(format, arguments).text, kEndsInZero);
    va_end(arguments);
  }

 private:
  static constexpr size_t kEndsInZero = ~static_cast<size_t>(0);

  // On the stack, since recording never allocates. A text that is cut ends in an ellipsis.
  struct Formatted {
#ifdef __GNUC__
    __attribute__((format(printf, 2, 0)))
#endif
    Formatted(const char *format, va_list arguments) noexcept {
      const int size = vsnprintf(text, sizeof text, format, arguments);
      if (size < 0) text[0] = 0;
      if (size >= static_cast<int>(sizeof text)) memcpy(text + sizeof text - 4, "\xe2\x80\xa6", 4);
    }
    char text[1024];
  };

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
