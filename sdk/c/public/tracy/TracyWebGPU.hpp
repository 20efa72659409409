// Tracy's names for WebGPU. They compile, and record nothing.
#ifndef TICKSCOPE_TRACY_WEBGPU_HPP
#define TICKSCOPE_TRACY_WEBGPU_HPP

#include "Tracy.hpp"

namespace tracy {
class WebGPUZoneScope {};
}  // namespace tracy

using TracyWebGPUCtx = void *;

#define TracyWebGPUContext(...) nullptr
#define TracyWebGPUSetupDeviceDescriptor(...)
#define TracyWebGPUDestroy(...)
#define TracyWebGPUContextName(...)
#define TracyWebGPUCollect(...)
#define TracyWebGPUZone(...)
#define TracyWebGPUZoneC(...)
#define TracyWebGPUNamedZone(...)
#define TracyWebGPUNamedZoneC(...)
#define TracyWebGPUZoneTransient(...)
#define TracyWebGPUZoneS(...)
#define TracyWebGPUZoneCS(...)
#define TracyWebGPUNamedZoneS(...)
#define TracyWebGPUNamedZoneCS(...)
#define TracyWebGPUZoneTransientS(...)

#endif
