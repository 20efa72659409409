// Tracy's names for Direct3D 12. They compile, and record nothing.
#ifndef TICKSCOPE_TRACY_D3D12_HPP
#define TICKSCOPE_TRACY_D3D12_HPP

#include "Tracy.hpp"

namespace tracy {
class D3D12ZoneScope {};
}  // namespace tracy

using TracyD3D12Ctx = void *;

#define TracyD3D12Context(...) nullptr
#define TracyD3D12Destroy(...)
#define TracyD3D12ContextName(...)
#define TracyD3D12NewFrame(...)
#define TracyD3D12Collect(...)
#define TracyD3D12Zone(...)
#define TracyD3D12ZoneC(...)
#define TracyD3D12NamedZone(...)
#define TracyD3D12NamedZoneC(...)
#define TracyD3D12ZoneTransient(...)
#define TracyD3D12ZoneS(...)
#define TracyD3D12ZoneCS(...)
#define TracyD3D12NamedZoneS(...)
#define TracyD3D12NamedZoneCS(...)
#define TracyD3D12ZoneTransientS(...)

#endif
