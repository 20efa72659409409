// Tracy's names for OpenCL. Each context is a device track, and each zone has the times of one event.
#ifndef TICKSCOPE_TRACY_CL_HPP
#define TICKSCOPE_TRACY_CL_HPP

#include "Tracy.hpp"

#ifdef TRACY_ENABLE

#include <CL/cl.h>

#include "../client/TracyQueries.hpp"

namespace tracy {

class OpenCLCtx {
 public:
  // The queries get the host's times, since `Read` converts the device's.
  OpenCLCtx(cl_context context, cl_device_id device)
      : queries_(1.0), own_queue_(clCreateCommandQueue(context, device, CL_QUEUE_PROFILING_ENABLE, nullptr)) {
    for (int reading = 0; reading < 8; reading++) {
      queries_.Calibrate(static_cast<uint64_t>(tickscope_now()), false);
      Probe();
      if (own_queue_) clFinish(own_queue_);
    }
  }

  ~OpenCLCtx() {
    Collect(true);
    for (Command &command : commands_) command.Set(nullptr);
    marker_.Set(nullptr);
    if (own_queue_) clReleaseCommandQueue(own_queue_);
  }

  void Name(const char *name, size_t size) { queries_.Name(name, size); }

  void Collect(bool is_last = false) {
    if (!is_last && tickscope_now() - probed_ > 100000000) Probe();
    const auto read = [&](uint32_t first, uint32_t count, Result *results) { Read(first / 2, count / 2, results, is_last); };
    const auto release = [this](uint32_t first, uint32_t count) {
      for (uint32_t query = first; query < first + count; query += 2) commands_[query / 2].Set(nullptr);
    };
    queries_.Collect(read, release, true);
  }

 private:
  friend class OpenCLCtxScope;
  using Result = detail::Queries::Result;

  struct Command {
    cl_event event;

    void Set(cl_event to) {
      if (to && clRetainEvent(to) != CL_SUCCESS) to = nullptr;
      if (event) clReleaseEvent(event);
      event = to;
    }
    // Negative for a failure, and positive while the command is under way.
    cl_int Status() const {
      cl_int status = -1;
      if (event) clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, nullptr);
      return status;
    }
    bool Time(cl_profiling_info which, uint64_t &ticks) const {
      return event && clGetEventProfilingInfo(event, which, sizeof ticks, &ticks, nullptr) == CL_SUCCESS && ticks != 0;
    }
  };

  void Read(uint32_t first, uint32_t count, Result *results, bool is_last) {
    for (uint32_t zone = 0; zone < count; zone++) {
      const Command &command = commands_[first + zone];
      const cl_int status = command.Status();
      if (status > CL_COMPLETE && !is_last) continue;
      Result &start = results[2 * zone], &end = results[2 * zone + 1];
      start.is_available = end.is_available = 1;
      if (status == CL_COMPLETE && command.Time(CL_PROFILING_COMMAND_START, start.ticks) &&
          command.Time(CL_PROFILING_COMMAND_END, end.ticks))
        start.ticks += offset_, end.ticks += offset_;
      else
        start.ticks = end.ticks = detail::Queries::kNever;
    }
  }

  // Not every driver can read both clocks at once, but a marker is queued just after the host has read its own. The
  // tightest such bound holds. It loosens by 100 µs a second, so that drift is followed in both directions.
  void Probe() {
    if (!own_queue_ || marker_.Status() > CL_COMPLETE) return;
    uint64_t queued = 0;
    if (marker_.Time(CL_PROFILING_COMMAND_QUEUED, queued)) {
      const uint64_t offset = static_cast<uint64_t>(probed_) - queued;
      if (aligned_ == 0 || static_cast<int64_t>(offset_ - offset) < (probed_ - aligned_) / 10000) offset_ = offset, aligned_ = probed_;
    }
    cl_event event = nullptr;
    probed_ = tickscope_now();
    clEnqueueMarkerWithWaitList(own_queue_, 0, nullptr, &event);
    marker_.Set(event);
    if (event) clReleaseEvent(event);
    clFlush(own_queue_);
  }

  detail::Queries queries_;
  const cl_command_queue own_queue_;
  Command marker_ = {}, commands_[detail::Queries::kCount / 2] = {};
  // The host's time less the device's, as it was at the host's time `aligned_`. The marker was queued at `probed_`.
  uint64_t offset_ = 0;
  int64_t aligned_ = 0, probed_ = 0;
};

class OpenCLCtxScope {
 public:
  OpenCLCtxScope(OpenCLCtx *context, const SourceLocationData *at, bool active)
      : OpenCLCtxScope(context, active ? detail::FindSite(at) : 0) {}
  OpenCLCtxScope(OpenCLCtx *context, const SourceLocationData *at, int32_t, bool active) : OpenCLCtxScope(context, at, active) {}

  void SetEvent(cl_event event) {
    if (query_ != detail::Queries::kNone) context_->commands_[query_ / 2].Set(event);
  }

  ~OpenCLCtxScope() {
    if (query_ != detail::Queries::kNone) context_->queries_.End(query_);
  }
  OpenCLCtxScope(const OpenCLCtxScope &) = delete;
  OpenCLCtxScope &operator=(const OpenCLCtxScope &) = delete;

 private:
  // A program may open the zone after it has queued the command.
  OpenCLCtxScope(OpenCLCtx *context, uint32_t site)
      : context_(context), query_(context ? context->queries_.Begin(site, true) : detail::Queries::kNone) {}

  OpenCLCtx *const context_;
  const uint32_t query_;
};

static inline OpenCLCtx *CreateCLContext(cl_context context, cl_device_id device) { return new OpenCLCtx(context, device); }
static inline void DestroyCLContext(OpenCLCtx *context) { delete context; }

}  // namespace tracy

using TracyCLCtx = tracy::OpenCLCtx *;

#define TracyCLContext(context, device) ::tracy::CreateCLContext(context, device)

#else

namespace tracy {
class OpenCLCtxScope {};
}  // namespace tracy

using TracyCLCtx = void *;

#define TracyCLContext(context, device) nullptr

#endif

#define TracyCLDestroy(context) TICKSCOPE_IF_TRACY_(::tracy::DestroyCLContext(context))
#define TracyCLContextName(context, name, size) TICKSCOPE_IF_TRACY_((context)->Name(name, size))
#define TracyCLCollect(context) TICKSCOPE_IF_TRACY_((context)->Collect())

// A zone on a device has no call stack.
#define TracyCLNamedZoneCS(context, zone, name, color, depth, active) \
  TICKSCOPE_IF_TRACY_(TICKSCOPE_GPU_PLACE_(zone, name, color);        \
                      ::tracy::OpenCLCtxScope zone(context, &TracyConcat(zone, _place_), depth, active))
#define TracyCLNamedZoneC(context, zone, name, color, active) TracyCLNamedZoneCS(context, zone, name, color, 0, active)
#define TracyCLNamedZoneS(context, zone, name, depth, active) TracyCLNamedZoneCS(context, zone, name, 0, depth, active)
#define TracyCLNamedZone(context, zone, name, active) TracyCLNamedZoneC(context, zone, name, 0, active)
#define TracyCLNamedZoneSetEvent(zone, event) TICKSCOPE_IF_TRACY_(zone.SetEvent(event))

#define TracyCLZoneCS(context, name, color, depth) TracyCLNamedZoneCS(context, __tracy_gpu_zone, name, color, depth, true)
#define TracyCLZoneC(context, name, color) TracyCLZoneCS(context, name, color, 0)
#define TracyCLZoneS(context, name, depth) TracyCLZoneCS(context, name, 0, depth)
#define TracyCLZone(context, name) TracyCLZoneC(context, name, 0)
#define TracyCLZoneSetEvent(event) TracyCLNamedZoneSetEvent(__tracy_gpu_zone, event)

#define TracyCLZoneTransientS(context, zone, name, depth, active) TracyCLNamedZoneS(context, zone, name, depth, active)
#define TracyCLZoneTransient(context, zone, name, active) TracyCLNamedZone(context, zone, name, active)

#endif
