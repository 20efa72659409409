// Tracy's names for OpenCL. They compile, and record nothing.
#ifndef TICKSCOPE_TRACY_CL_HPP
#define TICKSCOPE_TRACY_CL_HPP

#include "Tracy.hpp"

namespace tracy {
class OpenCLCtxScope {};
}  // namespace tracy

using TracyCLCtx = void *;

#define TracyCLContext(...) nullptr
#define TracyCLDestroy(...)
#define TracyCLContextName(...)
#define TracyCLCollect(...)
#define TracyCLNamedZoneSetEvent(...)
#define TracyCLZoneSetEvent(...)
#define TracyCLZone(...)
#define TracyCLZoneC(...)
#define TracyCLNamedZone(...)
#define TracyCLNamedZoneC(...)
#define TracyCLZoneTransient(...)
#define TracyCLZoneS(...)
#define TracyCLZoneCS(...)
#define TracyCLNamedZoneS(...)
#define TracyCLNamedZoneCS(...)
#define TracyCLZoneTransientS(...)

#endif
