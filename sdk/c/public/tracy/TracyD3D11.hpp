// Tracy's names for Direct3D 11. They compile, and record nothing.
#ifndef TICKSCOPE_TRACY_D3D11_HPP
#define TICKSCOPE_TRACY_D3D11_HPP

#include "Tracy.hpp"

namespace tracy {
class D3D11ZoneScope {};
}  // namespace tracy

using TracyD3D11Ctx = void *;

#define TracyD3D11Context(...) nullptr
#define TracyD3D11Destroy(...)
#define TracyD3D11ContextName(...)
#define TracyD3D11NewFrame(...)
#define TracyD3D11Collect(...)
#define TracyD3D11Zone(...)
#define TracyD3D11ZoneC(...)
#define TracyD3D11NamedZone(...)
#define TracyD3D11NamedZoneC(...)
#define TracyD3D11ZoneTransient(...)
#define TracyD3D11ZoneS(...)
#define TracyD3D11ZoneCS(...)
#define TracyD3D11NamedZoneS(...)
#define TracyD3D11NamedZoneCS(...)
#define TracyD3D11ZoneTransientS(...)

#endif
