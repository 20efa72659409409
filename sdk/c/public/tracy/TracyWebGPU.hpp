// Tracy's names for WebGPU. Each context is a device track, and each zone has the times of one pass.
#ifndef TICKSCOPE_TRACY_WEBGPU_HPP
#define TICKSCOPE_TRACY_WEBGPU_HPP

#include "Tracy.hpp"

#ifdef TRACY_ENABLE

#include "../client/TracyPassTimes.hpp"

namespace tracy {

class WebGPUQueueCtx {
 public:
  // Asks for timestamps in a device's descriptor, which then points into this.
  class Requirements {
   public:
    void ApplyToDeviceDescriptor(WGPUDeviceDescriptor &device) {
      features_.assign(device.requiredFeatures, device.requiredFeatures + device.requiredFeatureCount);
      if (std::count(features_.begin(), features_.end(), WGPUFeatureName_TimestampQuery) == 0)
        features_.push_back(WGPUFeatureName_TimestampQuery);
      device.requiredFeatures = features_.data();
      device.requiredFeatureCount = features_.size();
#ifdef WGPU_DAWN_TOGGLES_DESCRIPTOR_INIT
      // Dawn rounds timestamps unless it is told not to, and refuses a second list of toggles.
      for (const WGPUChainedStruct *link = device.nextInChain; link; link = link->next)
        if (link->sType == WGPUSType_DawnTogglesDescriptor) return;
      static const char *const rounding = "timestamp_quantization";
      toggles_.chain = {const_cast<WGPUChainedStruct *>(device.nextInChain), WGPUSType_DawnTogglesDescriptor};
      toggles_.disabledToggleCount = 1;
      toggles_.disabledToggles = &rounding;
      device.nextInChain = &toggles_.chain;
#endif
    }

   private:
    std::vector<WGPUFeatureName> features_;
#ifdef WGPU_DAWN_TOGGLES_DESCRIPTOR_INIT
    WGPUDawnTogglesDescriptor toggles_ = {};
#endif
  };

  WebGPUQueueCtx(WGPUInstance instance, WGPUDevice device, WGPUQueue queue)
      : queries_(detail::PassTimes::Period(queue), detail::PassTimes::kCount) {
    if (!wgpuDeviceHasFeature(device, WGPUFeatureName_TimestampQuery)) return;
    times_.reset(new detail::PassTimes(instance, device, queue));
    times_->Calibrate(queries_);
  }

  ~WebGPUQueueCtx() {
    // The device's callbacks may collect while this waits.
    is_collecting_.store(true);
    if (times_ && times_->FetchAndWait()) times_->Deliver(queries_, true);
  }

  void Name(const char *name, size_t size) { queries_.Name(name, size); }

  // Records the times that the last call fetched, and fetches the next. It never waits.
  void Collect() {
    // Programs collect in the device's callbacks, which a submission of ours can run.
    if (!times_ || is_collecting_.exchange(true)) return;
    times_->Deliver(queries_, false);
    times_->Fetch();
    is_collecting_.store(false);
  }

 private:
  friend class WebGPUZoneScope;

  detail::Queries queries_;
  // Null on a device that has no timestamps.
  std::unique_ptr<detail::PassTimes> times_;
  std::atomic<bool> is_collecting_{false};
};

// It must end after its pass, and before its encoder is finished.
class WebGPUZoneScope {
 public:
  template <class Pass>
  WebGPUZoneScope(WebGPUQueueCtx *context, WGPUCommandEncoder encoder, Pass &pass, const SourceLocationData *at, bool active)
      : context_(context), encoder_(encoder) {
    const uint32_t site = context && active ? detail::FindSite(at) : 0;
    if (site == 0) return;
    // A pass has one pair of timestamps, and the program's own come first.
    if (context->times_ && !pass.timestampWrites) query_ = context->queries_.Begin(site);
    else tickscope_lose_zone();
    if (query_ != detail::Queries::kNone) Lend(pass);
  }
  template <class Pass>
  WebGPUZoneScope(WebGPUQueueCtx *context, WGPUCommandEncoder encoder, Pass &pass, const SourceLocationData *at, int32_t, bool active)
      : WebGPUZoneScope(context, encoder, pass, at, active) {}

  ~WebGPUZoneScope() {
    if (query_ == detail::Queries::kNone) return;
    // The program may use its descriptor again.
    if (render_pass_) render_pass_->timestampWrites = nullptr;
    if (compute_pass_) compute_pass_->timestampWrites = nullptr;
    context_->times_->CopyOut(encoder_, query_);
    context_->queries_.End(query_);
  }
  WebGPUZoneScope(const WebGPUZoneScope &) = delete;
  WebGPUZoneScope &operator=(const WebGPUZoneScope &) = delete;

 private:
  void Lend(WGPURenderPassDescriptor &pass) { context_->times_->Time(*(render_pass_ = &pass), render_writes_, query_); }
  void Lend(WGPUComputePassDescriptor &pass) { context_->times_->Time(*(compute_pass_ = &pass), compute_writes_, query_); }

  WebGPUQueueCtx *const context_;
  const WGPUCommandEncoder encoder_;
  uint32_t query_ = detail::Queries::kNone;
  WGPURenderPassDescriptor *render_pass_ = nullptr;
  WGPUComputePassDescriptor *compute_pass_ = nullptr;
  detail::WritesOf<WGPURenderPassDescriptor> render_writes_ = {};
  detail::WritesOf<WGPUComputePassDescriptor> compute_writes_ = {};
};

static inline WebGPUQueueCtx *CreateWebGPUContext(WGPUInstance instance, WGPUDevice device, WGPUQueue queue) {
  return new WebGPUQueueCtx(instance, device, queue);
}
static inline void DestroyWebGPUContext(WebGPUQueueCtx *context) { delete context; }

}  // namespace tracy

using TracyWebGPUCtx = tracy::WebGPUQueueCtx *;

#define TracyWebGPUContext(instance, device, queue) ::tracy::CreateWebGPUContext(instance, device, queue)

#else

namespace tracy {
class WebGPUZoneScope {};
}  // namespace tracy

using TracyWebGPUCtx = void *;

#define TracyWebGPUContext(instance, device, queue) nullptr

#endif

#define TracyWebGPUSetupDeviceDescriptor(descriptor)                                                   \
  TICKSCOPE_IF_TRACY_(::tracy::WebGPUQueueCtx::Requirements TracyConcat(___tracy_webgpu_needs, TracyLine); \
                      TracyConcat(___tracy_webgpu_needs, TracyLine).ApplyToDeviceDescriptor(descriptor))
#define TracyWebGPUDestroy(context) TICKSCOPE_IF_TRACY_(::tracy::DestroyWebGPUContext(context))
#define TracyWebGPUContextName(context, name, size) TICKSCOPE_IF_TRACY_((context) ? (context)->Name(name, size) : void())
#define TracyWebGPUCollect(context) TICKSCOPE_IF_TRACY_((context) ? (context)->Collect() : void())

// A zone on a device has no call stack.
#define TracyWebGPUNamedZoneCS(context, zone, encoder, pass, name, color, depth, active) \
  TICKSCOPE_IF_TRACY_(TICKSCOPE_GPU_PLACE_(zone, name, color);                           \
                      ::tracy::WebGPUZoneScope zone(context, encoder, pass, &TracyConcat(zone, _place_), depth, active))
#define TracyWebGPUNamedZoneC(context, zone, encoder, pass, name, color, active) \
  TracyWebGPUNamedZoneCS(context, zone, encoder, pass, name, color, 0, active)
#define TracyWebGPUNamedZoneS(context, zone, encoder, pass, name, depth, active) \
  TracyWebGPUNamedZoneCS(context, zone, encoder, pass, name, 0, depth, active)
#define TracyWebGPUNamedZone(context, zone, encoder, pass, name, active) \
  TracyWebGPUNamedZoneC(context, zone, encoder, pass, name, 0, active)

#define TracyWebGPUZoneCS(context, encoder, pass, name, color, depth) \
  TracyWebGPUNamedZoneCS(context, TracyConcat(___tracy_gpu_zone, TracyLine), encoder, pass, name, color, depth, true)
#define TracyWebGPUZoneC(context, encoder, pass, name, color) TracyWebGPUZoneCS(context, encoder, pass, name, color, 0)
#define TracyWebGPUZoneS(context, encoder, pass, name, depth) TracyWebGPUZoneCS(context, encoder, pass, name, 0, depth)
#define TracyWebGPUZone(context, encoder, pass, name) TracyWebGPUZoneC(context, encoder, pass, name, 0)

#define TracyWebGPUZoneTransientS(context, zone, encoder, pass, name, depth, active) \
  TracyWebGPUNamedZoneS(context, zone, encoder, pass, name, depth, active)
#define TracyWebGPUZoneTransient(context, zone, encoder, pass, name, active) \
  TracyWebGPUNamedZone(context, zone, encoder, pass, name, active)

#endif
