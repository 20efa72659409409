// The names of threads. Programs call these whether or not TRACY_ENABLE is defined.
#ifndef TICKSCOPE_TRACY_SYSTEM_HPP
#define TICKSCOPE_TRACY_SYSTEM_HPP

#include "TracyApi.h"

namespace tracy {

#ifdef TRACY_ENABLE
inline void SetThreadName(const char *name) { tickscope_thread_name(name); }
#else
inline void SetThreadName(const char *) {}
#endif
inline void SetThreadNameWithHint(const char *name, int32_t) { SetThreadName(name); }

}  // namespace tracy

#endif
