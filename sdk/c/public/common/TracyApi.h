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
#ifndef TRACY_API
#define TRACY_API
#endif
#define TracyParamTypeInt 0
#define TracyParamTypeBool 1
#define TracyParamTypeTrigger 2
#ifndef TracyConcat
#define TracyConcat(a, b) TracyConcatIndirect(a, b)
#define TracyConcatIndirect(a, b) a##b
#endif

#ifdef TRACY_ENABLE

#ifndef TICKSCOPE_ENABLE
#define TICKSCOPE_ENABLE
#endif
/* By its path, for a build that knows only this folder. */
#include "../../include/tickscope.h"
#ifdef TICKSCOPE_IS_OFF_
#error "TRACY_ENABLE is defined, but <tickscope.h> was included earlier without TICKSCOPE_ENABLE"
#endif

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#ifdef __GNUC__
#define TICKSCOPE_PRINTF_(pattern, first) __attribute__((format(printf, pattern, first)))
#else
#define TICKSCOPE_PRINTF_(pattern, first)
#endif

#define TICKSCOPE_IF_TRACY_(...) __VA_ARGS__
#define TICKSCOPE_TRACY_VALUE_(value, otherwise) value
/* Tracy takes zero for no colour. */
#define TICKSCOPE_TRACY_COLOR_(color) \
  (TICKSCOPE_CAST_(uint32_t, color) == 0 ? TICKSCOPE_ANY_COLOR : TICKSCOPE_CAST_(uint32_t, color) & 0xffffffu)

/* Tracy's macros are expressions, and take any pointer that lasts as a name. So these have no static site,
 * and look the name up at each call. */
TICKSCOPE_HOT_ void tickscope_tracy_frame_(const char *name) {
  tickscope_frame(TICKSCOPE_NULL_, name ? name : "frame");
}

/* With no pool, it is of the heap. */
TICKSCOPE_HOT_ void tickscope_tracy_alloc_(uintptr_t address, size_t size, int32_t depth, const char *pool) {
  if (depth > 0) tickscope_alloc_with_stack(pool, address, size);
  else if (pool) tickscope_alloc(TICKSCOPE_NULL_, pool, address, size);
  else tickscope_heap_alloc(address, size);
}

/* Adds its call stack to a zone that has just begun, if `depth` asks for one. */
TICKSCOPE_HOT_ uint32_t tickscope_tracy_stacked_(uint32_t zone, int32_t depth) {
  if (depth > 0 && zone) tickscope_zone_stack(zone, depth);
  return zone;
}

/* Formats on the stack, since recording never allocates. A text that is cut ends in an ellipsis. */
enum { TICKSCOPE_TRACY_ROOM_ = 1024 };
TICKSCOPE_PRINTF_(2, 0) TICKSCOPE_LOCAL_ inline tickscope_text tickscope_tracy_format_(char *room, const char *format,
                                                                                      va_list arguments) {
  const int size = vsnprintf(room, TICKSCOPE_TRACY_ROOM_, format, arguments);
  if (size < 0) room[0] = 0;
  if (size >= TICKSCOPE_TRACY_ROOM_) memcpy(room + TICKSCOPE_TRACY_ROOM_ - 4, "\xe2\x80\xa6", 4);
  return tickscope_text_(room);
}
/* Runs `use` with `text`, which is made of the calling function's `format` and the arguments behind it. */
#define TICKSCOPE_TRACY_FORMATTED_(use)                      \
  do {                                                       \
    char room[TICKSCOPE_TRACY_ROOM_];                        \
    tickscope_text text;                                     \
    va_list arguments;                                       \
    va_start(arguments, format);                             \
    text = tickscope_tracy_format_(room, format, arguments); \
    va_end(arguments);                                       \
    use;                                                     \
  } while (0)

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
#define TICKSCOPE_TRACY_VALUE_(value, otherwise) otherwise

#endif
#endif
