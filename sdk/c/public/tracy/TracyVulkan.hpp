// Tracy's names for Vulkan. Each context is a device track. Include Vulkan's headers first.
#ifndef TICKSCOPE_TRACY_VULKAN_HPP
#define TICKSCOPE_TRACY_VULKAN_HPP

#include "Tracy.hpp"

#ifdef TRACY_ENABLE

#ifndef VK_NULL_HANDLE
#error "Include Vulkan's headers before TracyVulkan.hpp"
#endif

#include "../client/TracyQueries.hpp"

namespace tracy {

#define TICKSCOPE_VK_FUNCTIONS_(each)                                                                           \
  each(vkBeginCommandBuffer) each(vkCmdResetQueryPool) each(vkCmdWriteTimestamp) each(vkCreateQueryPool)        \
      each(vkDestroyQueryPool) each(vkEndCommandBuffer) each(vkGetQueryPoolResults) each(vkQueueSubmit) \
          each(vkQueueWaitIdle)

namespace detail {

// The functions that a context calls. The last three may be null.
struct VkFunctions {
#define TICKSCOPE_MEMBER_(name) PFN_##name name##_;
  TICKSCOPE_VK_FUNCTIONS_(TICKSCOPE_MEMBER_)
#undef TICKSCOPE_MEMBER_
  PFN_vkGetPhysicalDeviceProperties properties;
  PFN_vkGetPhysicalDeviceCalibrateableTimeDomainsEXT domains;
  PFN_vkGetCalibratedTimestampsEXT timestamps;
  void(VKAPI_PTR *reset)(VkDevice, VkQueryPool, uint32_t, uint32_t);
};

}  // namespace detail

class VkCtx {
 public:
  // With no `queue`, the host resets the queries.
  VkCtx(const detail::VkFunctions &vk, VkPhysicalDevice physical, VkDevice device, VkQueue queue, VkCommandBuffer commands)
      : vk_(vk), device_(device), queries_(Period(vk, physical)), reads_clock_(CanReadClock(vk, physical)) {
    VkQueryPoolCreateInfo pool = {};
    pool.sType = VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO;
    pool.queryType = VK_QUERY_TYPE_TIMESTAMP;
    pool.queryCount = detail::Queries::kCount;
    if (!(queue || vk.reset) || vk.vkCreateQueryPool_(device, &pool, nullptr, &pool_) != VK_SUCCESS) {
      pool_ = VK_NULL_HANDLE;
      return;
    }
    // The quickest of some trips to the device is the nearest that its clock can be read without the extension.
    for (int trip = 0; queue && !reads_clock_ && trip < 4; trip++) {
      uint64_t ticks = 0;
      if (Run(queue, commands, 1, true) &&
          vk.vkGetQueryPoolResults_(device, pool_, 0, 1, sizeof ticks, &ticks, sizeof ticks, VK_QUERY_RESULT_64_BIT) == VK_SUCCESS)
        queries_.Calibrate(ticks, false);
    }
    if (queue) Run(queue, commands, pool.queryCount, false);
    else vk.reset(device, pool_, 0, pool.queryCount);
    ReadClock();
  }

  ~VkCtx() {
    if (!pool_) return;
    queries_.Collect(Reader{this}, [](uint32_t, uint32_t) {});
    vk_.vkDestroyQueryPool_(device_, pool_, nullptr);
  }

  void Name(const char *name, size_t size) { queries_.Name(name, size); }

  // With no `commands`, the host resets the queries.
  void Collect(VkCommandBuffer commands) {
    if (!pool_ || !(commands || vk_.reset)) return;
    ReadClock();
    queries_.Collect(Reader{this}, [&](uint32_t first, uint32_t count) {
      commands ? vk_.vkCmdResetQueryPool_(commands, pool_, first, count) : vk_.reset(device_, pool_, first, count);
    });
  }

 private:
  friend class VkCtxScope;

  struct Reader {
    const VkCtx *context;
    void operator()(uint32_t first, uint32_t count, detail::Queries::Result *results) const {
      context->vk_.vkGetQueryPoolResults_(context->device_, context->pool_, first, count, count * sizeof *results, results,
                                          sizeof *results, VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WITH_AVAILABILITY_BIT);
    }
  };

  static double Period(const detail::VkFunctions &vk, VkPhysicalDevice physical) {
    VkPhysicalDeviceProperties properties;
    vk.properties(physical, &properties);
    return static_cast<double>(properties.limits.timestampPeriod);
  }

  static bool CanReadClock(const detail::VkFunctions &vk, VkPhysicalDevice physical) {
    VkTimeDomainEXT domains[8];
    uint32_t count = 8;
    if (!vk.domains || !vk.timestamps || vk.domains(physical, &count, domains) < VK_SUCCESS) return false;
    while (count > 0)
      if (domains[--count] == VK_TIME_DOMAIN_DEVICE_EXT) return true;
    return false;
  }

  void ReadClock() {
    const VkCalibratedTimestampInfoEXT clock = {VK_STRUCTURE_TYPE_CALIBRATED_TIMESTAMP_INFO_EXT, nullptr, VK_TIME_DOMAIN_DEVICE_EXT};
    // The second reading takes out a delay of the first.
    for (int reading = 0; reads_clock_ && reading < 2; reading++) {
      uint64_t ticks = 0, deviation = 0;
      if (vk_.timestamps(device_, 1, &clock, &ticks, &deviation) == VK_SUCCESS) queries_.Calibrate(ticks, reading == 0);
    }
  }

  // Resets the first `count` queries, may write the time into the first, and waits.
  bool Run(VkQueue queue, VkCommandBuffer commands, uint32_t count, bool writes_time) {
    const VkCommandBufferBeginInfo once = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO, nullptr,
                                           VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT, nullptr};
    const VkSubmitInfo submission = {VK_STRUCTURE_TYPE_SUBMIT_INFO, nullptr, 0, nullptr, nullptr, 1, &commands, 0, nullptr};
    if (vk_.vkBeginCommandBuffer_(commands, &once) != VK_SUCCESS) return false;
    vk_.vkCmdResetQueryPool_(commands, pool_, 0, count);
    if (writes_time) Write(commands, 0);
    return vk_.vkEndCommandBuffer_(commands) == VK_SUCCESS &&
           vk_.vkQueueSubmit_(queue, 1, &submission, VK_NULL_HANDLE) == VK_SUCCESS && vk_.vkQueueWaitIdle_(queue) == VK_SUCCESS;
  }

  void Write(VkCommandBuffer commands, uint32_t query) {
    vk_.vkCmdWriteTimestamp_(commands, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, pool_, query);
  }

  const detail::VkFunctions vk_;
  const VkDevice device_;
  VkQueryPool pool_ = VK_NULL_HANDLE;
  detail::Queries queries_;
  const bool reads_clock_;
};

class VkCtxScope {
 public:
  VkCtxScope(VkCtx *context, const SourceLocationData *at, VkCommandBuffer commands, bool active)
      : VkCtxScope(context, commands, active ? detail::FindSite(at) : 0) {}
  VkCtxScope(VkCtx *context, const SourceLocationData *at, VkCommandBuffer commands, int32_t, bool active)
      : VkCtxScope(context, at, commands, active) {}
  VkCtxScope(VkCtx *context, uint32_t line, const char *file, size_t file_size, const char *, size_t, const char *name,
             size_t name_size, VkCommandBuffer commands, bool active)
      : VkCtxScope(context, commands, active ? detail::FindSite(line, file, file_size, name, name_size) : 0) {}
  VkCtxScope(VkCtx *context, uint32_t line, const char *file, size_t file_size, const char *, size_t, const char *name,
             size_t name_size, VkCommandBuffer commands, int32_t, bool active)
      : VkCtxScope(context, line, file, file_size, nullptr, 0, name, name_size, commands, active) {}

  ~VkCtxScope() {
    if (query_ == detail::Queries::kNone) return;
    context_->Write(commands_, query_ + 1);
    context_->queries_.End(query_);
  }
  VkCtxScope(const VkCtxScope &) = delete;
  VkCtxScope &operator=(const VkCtxScope &) = delete;

 private:
  VkCtxScope(VkCtx *context, VkCommandBuffer commands, uint32_t site) : context_(context), commands_(commands) {
    if (context && context->pool_) query_ = context->queries_.Begin(site);
    if (query_ != detail::Queries::kNone) context->Write(commands, query_);
  }

  VkCtx *const context_;
  const VkCommandBuffer commands_;
  uint32_t query_ = detail::Queries::kNone;
};

#ifdef TRACY_VK_USE_SYMBOL_TABLE

static inline VkCtx *CreateVkContext(VkInstance instance, VkPhysicalDevice physical, VkDevice device, VkQueue queue,
                                     VkCommandBuffer commands, PFN_vkGetInstanceProcAddr of_instance,
                                     PFN_vkGetDeviceProcAddr of_device, bool calibrated = false) {
#define TICKSCOPE_OF_DEVICE_(name) reinterpret_cast<PFN_##name>(of_device(device, #name)),
#define TICKSCOPE_OF_INSTANCE_(name) reinterpret_cast<PFN_##name>(of_instance(instance, #name)),
  detail::VkFunctions vk = {TICKSCOPE_VK_FUNCTIONS_(TICKSCOPE_OF_DEVICE_)
                                TICKSCOPE_OF_INSTANCE_(vkGetPhysicalDeviceProperties)
                                    TICKSCOPE_OF_INSTANCE_(vkGetPhysicalDeviceCalibrateableTimeDomainsEXT)
                                        TICKSCOPE_OF_DEVICE_(vkGetCalibratedTimestampsEXT) nullptr};
#undef TICKSCOPE_OF_DEVICE_
#undef TICKSCOPE_OF_INSTANCE_
  if (!calibrated) vk.timestamps = nullptr;
  const PFN_vkVoidFunction reset = of_device(device, "vkResetQueryPool");
  vk.reset = reinterpret_cast<decltype(vk.reset)>(reset ? reset : of_device(device, "vkResetQueryPoolEXT"));
  return new VkCtx(vk, physical, device, queue, commands);
}

static inline VkCtx *CreateVkContext(VkInstance instance, VkPhysicalDevice physical, VkDevice device,
                                     PFN_vkGetInstanceProcAddr of_instance, PFN_vkGetDeviceProcAddr of_device) {
  return CreateVkContext(instance, physical, device, VK_NULL_HANDLE, VK_NULL_HANDLE, of_instance, of_device, true);
}

#define TracyVkContext(...) ::tracy::CreateVkContext(__VA_ARGS__)
#define TracyVkContextCalibrated(instance, physical, device, queue, commands, of_instance, of_device) \
  ::tracy::CreateVkContext(instance, physical, device, queue, commands, of_instance, of_device, true)

#else

static inline VkCtx *CreateVkContext(VkPhysicalDevice physical, VkDevice device, VkQueue queue, VkCommandBuffer commands,
                                     PFN_vkGetPhysicalDeviceCalibrateableTimeDomainsEXT domains,
                                     PFN_vkGetCalibratedTimestampsEXT timestamps,
                                     decltype(detail::VkFunctions::reset) reset = nullptr) {
#define TICKSCOPE_GLOBAL_(name) name,
  return new VkCtx({TICKSCOPE_VK_FUNCTIONS_(TICKSCOPE_GLOBAL_) vkGetPhysicalDeviceProperties, domains, timestamps, reset},
                   physical, device, queue, commands);
#undef TICKSCOPE_GLOBAL_
}

static inline VkCtx *CreateVkContext(VkPhysicalDevice physical, VkDevice device, decltype(detail::VkFunctions::reset) reset,
                                     PFN_vkGetPhysicalDeviceCalibrateableTimeDomainsEXT domains,
                                     PFN_vkGetCalibratedTimestampsEXT timestamps) {
  return CreateVkContext(physical, device, VK_NULL_HANDLE, VK_NULL_HANDLE, domains, timestamps, reset);
}

#define TracyVkContext(physical, device, queue, commands) \
  ::tracy::CreateVkContext(physical, device, queue, commands, nullptr, nullptr)
#define TracyVkContextCalibrated(...) ::tracy::CreateVkContext(__VA_ARGS__)

#endif

static inline void DestroyVkContext(VkCtx *context) { delete context; }

}  // namespace tracy

using TracyVkCtx = tracy::VkCtx *;

#define TracyVkContextHostCalibrated(...) ::tracy::CreateVkContext(__VA_ARGS__)

#else

namespace tracy {
class VkCtxScope {};
}  // namespace tracy

using TracyVkCtx = void *;

#define TracyVkContext(...) nullptr
#define TracyVkContextCalibrated(...) nullptr
#define TracyVkContextHostCalibrated(...) nullptr

#endif

#define TracyVkDestroy(context) TICKSCOPE_IF_TRACY_(::tracy::DestroyVkContext(context);)
#define TracyVkContextName(context, name, size) TICKSCOPE_IF_TRACY_((context)->Name(name, size);)
#define TracyVkCollect(context, commands) TICKSCOPE_IF_TRACY_((context)->Collect(commands);)
#define TracyVkCollectHost(context) TracyVkCollect(context, VK_NULL_HANDLE)

// A zone on a device has no call stack.
#define TracyVkNamedZoneCS(context, zone, commands, name, color, depth, active) \
  TICKSCOPE_IF_TRACY_(TICKSCOPE_GPU_PLACE_(zone, name, color);                  \
                      ::tracy::VkCtxScope zone(context, &TracyConcat(zone, _place_), commands, depth, active);)
#define TracyVkNamedZoneC(context, zone, commands, name, color, active) \
  TracyVkNamedZoneCS(context, zone, commands, name, color, 0, active)
#define TracyVkNamedZoneS(context, zone, commands, name, depth, active) \
  TracyVkNamedZoneCS(context, zone, commands, name, 0, depth, active)
#define TracyVkNamedZone(context, zone, commands, name, active) TracyVkNamedZoneC(context, zone, commands, name, 0, active)

#define TracyVkZoneCS(context, commands, name, color, depth) \
  TracyVkNamedZoneCS(context, TracyConcat(___tracy_gpu_zone, TracyLine), commands, name, color, depth, true)
#define TracyVkZoneC(context, commands, name, color) TracyVkZoneCS(context, commands, name, color, 0)
#define TracyVkZoneS(context, commands, name, depth) TracyVkZoneCS(context, commands, name, 0, depth)
#define TracyVkZone(context, commands, name) TracyVkZoneC(context, commands, name, 0)

#define TracyVkZoneTransientS(context, zone, commands, name, depth, active) \
  TracyVkNamedZoneS(context, zone, commands, name, depth, active)
#define TracyVkZoneTransient(context, zone, commands, name, active) TracyVkNamedZone(context, zone, commands, name, active)

#endif
