// Tracy's names for OpenGL. Each thread's context is a device track. Include OpenGL's headers first.
#ifndef TICKSCOPE_TRACY_OPENGL_HPP
#define TICKSCOPE_TRACY_OPENGL_HPP

#include "Tracy.hpp"

#if defined(TRACY_ENABLE) && !defined(TRACY_OPENGL_DISABLE)

#include <memory>

#include "../client/TracyQueries.hpp"

// OpenGL ES has timestamps as an extension.
#ifdef GL_TIMESTAMP
#define TICKSCOPE_GL_(name) name
#define TICKSCOPE_GL_TIMESTAMP_ GL_TIMESTAMP
#else
#define TICKSCOPE_GL_(name) name##EXT
#define TICKSCOPE_GL_TIMESTAMP_ GL_TIMESTAMP_EXT
#endif

namespace tracy {

class GpuCtx {
 public:
  GpuCtx() : queries_(1.0) {
    glGenQueries(detail::Queries::kCount, names_);
    for (int reading = 0; reading < 4; reading++) {
      GLint64 ticks = 0;
      glGetInteger64v(TICKSCOPE_GL_TIMESTAMP_, &ticks);
      if (ticks != 0) queries_.Calibrate(static_cast<uint64_t>(ticks), false);
    }
  }

  void Name(const char *name, size_t size) { queries_.Name(name, size); }

  void Collect() {
    const auto read = [this](uint32_t first, uint32_t count, detail::Queries::Result *results) {
      for (uint32_t query = 0; query < count; query++) {
        GLuint is_available = 0;
        glGetQueryObjectuiv(names_[first + query], GL_QUERY_RESULT_AVAILABLE, &is_available);
        if (!is_available) return;
        GLuint64 ticks = 0;
        TICKSCOPE_GL_(glGetQueryObjectui64v)(names_[first + query], GL_QUERY_RESULT, &ticks);
        results[query] = {ticks, 1};
      }
    };
    queries_.Collect(read, [](uint32_t, uint32_t) {});
  }

  // The calling thread's context, or none. Its queries go with OpenGL's own context.
  static std::unique_ptr<GpuCtx> &Current() {
    static thread_local std::unique_ptr<GpuCtx> current;
    return current;
  }

 private:
  friend class GpuCtxScope;

  void Write(uint32_t query) { TICKSCOPE_GL_(glQueryCounter)(names_[query], TICKSCOPE_GL_TIMESTAMP_); }

  detail::Queries queries_;
  GLuint names_[detail::Queries::kCount];
};

class GpuCtxScope {
 public:
  GpuCtxScope(const SourceLocationData *at, bool active) : GpuCtxScope(active ? detail::FindSite(at) : 0) {}
  GpuCtxScope(const SourceLocationData *at, int32_t, bool active) : GpuCtxScope(at, active) {}
  GpuCtxScope(uint32_t line, const char *file, size_t file_size, const char *, size_t, const char *name, size_t name_size,
              bool active)
      : GpuCtxScope(active ? detail::FindSite(line, file, file_size, name, name_size) : 0) {}

  ~GpuCtxScope() {
    if (query_ == detail::Queries::kNone || context_ != GpuCtx::Current().get()) return;
    context_->Write(query_ + 1);
    context_->queries_.End(query_);
  }
  GpuCtxScope(const GpuCtxScope &) = delete;
  GpuCtxScope &operator=(const GpuCtxScope &) = delete;

 private:
  explicit GpuCtxScope(uint32_t site) {
    if (context_) query_ = context_->queries_.Begin(site);
    if (query_ != detail::Queries::kNone) context_->Write(query_);
  }

  GpuCtx *const context_ = GpuCtx::Current().get();
  uint32_t query_ = detail::Queries::kNone;
};

}  // namespace tracy

#define TICKSCOPE_IF_GL_(...) __VA_ARGS__

#else

namespace tracy {

struct SourceLocationData;

class GpuCtxScope {
 public:
  GpuCtxScope(const SourceLocationData *, bool) {}
  GpuCtxScope(const SourceLocationData *, int32_t, bool) {}
};

}  // namespace tracy

#define TICKSCOPE_IF_GL_(...)

#endif

#define TICKSCOPE_WITH_GL_CONTEXT_(call) \
  TICKSCOPE_IF_GL_(::tracy::GpuCtx::Current() ? ::tracy::GpuCtx::Current()->call : void();)

#define TracyGpuContext TICKSCOPE_IF_GL_(::tracy::GpuCtx::Current().reset(new ::tracy::GpuCtx);)
#define TracyGpuContextName(name, size) TICKSCOPE_WITH_GL_CONTEXT_(Name(name, size))
#define TracyGpuCollect TICKSCOPE_WITH_GL_CONTEXT_(Collect())

// A zone on a device has no call stack.
#define TracyGpuNamedZoneCS(zone, name, color, depth, active) \
  TICKSCOPE_IF_GL_(TICKSCOPE_GPU_PLACE_(zone, name, color);   \
                   ::tracy::GpuCtxScope zone(&TracyConcat(zone, _place_), depth, active);)
#define TracyGpuNamedZoneC(zone, name, color, active) TracyGpuNamedZoneCS(zone, name, color, 0, active)
#define TracyGpuNamedZoneS(zone, name, depth, active) TracyGpuNamedZoneCS(zone, name, 0, depth, active)
#define TracyGpuNamedZone(zone, name, active) TracyGpuNamedZoneC(zone, name, 0, active)

#define TracyGpuZoneCS(name, color, depth) \
  TracyGpuNamedZoneCS(TracyConcat(___tracy_gpu_zone, TracyLine), name, color, depth, true)
#define TracyGpuZoneC(name, color) TracyGpuZoneCS(name, color, 0)
#define TracyGpuZoneS(name, depth) TracyGpuZoneCS(name, 0, depth)
#define TracyGpuZone(name) TracyGpuZoneC(name, 0)

#define TracyGpuZoneTransientS(zone, name, depth, active) TracyGpuNamedZoneS(zone, name, depth, active)
#define TracyGpuZoneTransient(zone, name, active) TracyGpuNamedZone(zone, name, active)

#endif
