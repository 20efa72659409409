/* What the C and the C++ form of Tracy's names have in common. */
#ifndef TICKSCOPE_TRACY_API_H
#define TICKSCOPE_TRACY_API_H

#include <stddef.h>
#include <stdint.h>

#ifndef TracyFunction
#ifdef __cplusplus
#define TracyFunction __FUNCTION__
#else
#define TracyFunction __func__
#endif
#endif
#ifndef TracyFile
#define TracyFile __FILE__
#endif
#ifndef TracyLine
#define TracyLine __LINE__
#endif
#ifndef TRACY_CALLSTACK
#define TRACY_CALLSTACK 0
#endif
#ifndef TracyConcat
#define TracyConcat(a, b) TracyConcatIndirect(a, b)
#define TracyConcatIndirect(a, b) a##b
#endif

#ifdef TRACY_ENABLE

#ifndef TICKSCOPE_ENABLE
#define TICKSCOPE_ENABLE
#endif
#include <tickscope.h>
#ifdef TICKSCOPE_IS_OFF_
#error "TRACY_ENABLE is defined, but <tickscope.h> was included earlier without TICKSCOPE_ENABLE"
#endif

#define TICKSCOPE_IF_TRACY_(...) __VA_ARGS__
/* Tracy takes zero for no colour. */
#define TICKSCOPE_TRACY_COLOR_(color) \
  (TICKSCOPE_CAST_(uint32_t, color) == 0 ? TICKSCOPE_ANY_COLOR : TICKSCOPE_CAST_(uint32_t, color) & 0xffffffu)

/* Tracy's macros are expressions, and take any pointer that lasts as a name. So these have no static site,
 * and look the name up at each call. */
TICKSCOPE_HOT_ void tickscope_tracy_frame_(const char *name) {
  tickscope_frame(TICKSCOPE_NULL_, name ? name : "frame");
}
TICKSCOPE_HOT_ void tickscope_tracy_message_(tickscope_text text) { tickscope_message(TICKSCOPE_NULL_, "", text); }

/* `format` counts as Tracy's enums do: number, memory, percentage, watts. */
TICKSCOPE_HOT_ void tickscope_tracy_plot_config_(const char *name, int format, int step, int fill, uint32_t color) {
  const int unit = format == 1   ? TICKSCOPE_UNIT_BYTES
                   : format == 2 ? TICKSCOPE_UNIT_PERCENT
                   : format == 3 ? TICKSCOPE_UNIT_WATTS
                                 : TICKSCOPE_UNIT_NUMBER;
  tickscope_plot_config(name, unit, step, fill, TICKSCOPE_TRACY_COLOR_(color));
}

/* The site of a place that is known only at run time. */
TICKSCOPE_HOT_ uint32_t tickscope_tracy_site_(const char *name, const char *function, const char *file, uint32_t line,
                                              uint32_t color) {
  return tickscope_find_site(tickscope_text_(name ? name : function), tickscope_text_(file), line,
                             TICKSCOPE_TRACY_COLOR_(color));
}

#else

/* Programs rely on this: an argument may name what exists only with TRACY_ENABLE. */
#define TICKSCOPE_IF_TRACY_(...)

#endif
#endif
