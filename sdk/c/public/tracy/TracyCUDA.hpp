// Tracy's names for CUDA. They compile, and record nothing.
#ifndef TICKSCOPE_TRACY_CUDA_HPP
#define TICKSCOPE_TRACY_CUDA_HPP

#include "Tracy.hpp"

namespace tracy {
class CUDACtx;
}  // namespace tracy

#define TracyCUDAContext(...) nullptr
#define TracyCUDAContextDestroy(...)
#define TracyCUDAContextName(...)
#define TracyCUDAStartProfiling(...)
#define TracyCUDAStopProfiling(...)
#define TracyCUDACollect(...)

#endif
