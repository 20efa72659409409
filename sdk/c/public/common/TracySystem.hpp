// The names of threads. Programs call these whether or not TRACY_ENABLE is defined.
#ifndef TICKSCOPE_TRACY_SYSTEM_HPP
#define TICKSCOPE_TRACY_SYSTEM_HPP

#include <stdlib.h>

#include "TracyApi.h"

namespace tracy {

#ifdef TRACY_ENABLE
inline void SetThreadName(const char *name) { tickscope_thread_name(name); }
inline uint32_t GetThreadHandle() { return tickscope_thread_id(); }
// For a thread that has not named itself, it is the id, which lasts until the calling thread asks again.
inline const char *GetThreadName(uint32_t id) {
  static thread_local char digits[16];
  if (const char *name = tickscope_name_of_thread(id)) return name;
  return snprintf(digits, sizeof digits, "%lu", static_cast<unsigned long>(id)), digits;
}
#else
inline void SetThreadName(const char *) {}
inline uint32_t GetThreadHandle() { return 0; }
inline const char *GetThreadName(uint32_t) { return ""; }
#endif
inline const char *GetEnvVar(const char *name) { return getenv(name); }
inline void SetThreadNameWithHint(const char *name, int32_t) { SetThreadName(name); }

}  // namespace tracy

#endif
