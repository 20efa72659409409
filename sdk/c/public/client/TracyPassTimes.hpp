// Brings the timestamps of WebGPU's passes to the host. The commands that follow a pass copy its times into a table on
// the device, and the host maps a copy of that table now and then.
#ifndef TICKSCOPE_TRACY_PASS_TIMES_HPP
#define TICKSCOPE_TRACY_PASS_TIMES_HPP

#include <webgpu/webgpu.h>
// Only Dawn has toggles, and only wgpu-native has this header.
#ifndef WGPU_DAWN_TOGGLES_DESCRIPTOR_INIT
#include <webgpu/wgpu.h>
#endif

#include <algorithm>
#include <memory>
#include <thread>
#include <type_traits>
#include <vector>

#include "TracyQueries.hpp"

namespace tracy {
namespace detail {

// The name of this type differs between releases of the header.
template <class Pass>
using WritesOf = typename std::decay<decltype(*Pass::timestampWrites)>::type;

class PassTimes {
 public:
  // Metal allows a process 32 query sets, and loses the device at one more. Most are left to the program.
  enum : uint32_t { kSets = 4, kInSet = 4096, kCount = kSets * kInSet };

  static double Period(WGPUQueue queue) {
#ifdef WGPU_DAWN_TOGGLES_DESCRIPTOR_INIT
    return static_cast<void>(queue), 1;
#else
    return static_cast<double>(wgpuQueueGetTimestampPeriod(queue));
#endif
  }

  PassTimes(WGPUInstance instance, WGPUDevice device, WGPUQueue queue) : instance_(instance), device_(device), queue_(queue) {
    wgpuInstanceAddRef(instance), wgpuDeviceAddRef(device), wgpuQueueAddRef(queue);
    WGPUQuerySetDescriptor queries = {};
    queries.type = WGPUQueryType_Timestamp;
    queries.count = kInSet;
    for (WGPUQuerySet &set : sets_) set = wgpuDeviceCreateQuerySet(device, &queries);
    resolved_ = NewBuffer(2, WGPUBufferUsage_QueryResolve | WGPUBufferUsage_CopySrc | WGPUBufferUsage_CopyDst);
    table_ = NewBuffer(kCount, WGPUBufferUsage_CopyDst | WGPUBufferUsage_CopySrc);
    copy_ = NewBuffer(kCount, WGPUBufferUsage_CopyDst | WGPUBufferUsage_MapRead);
    MarkPending(0, kCount);
  }

  ~PassTimes() {
    for (WGPUBuffer buffer : {resolved_, table_, copy_}) wgpuBufferRelease(buffer);
    for (WGPUQuerySet set : sets_) wgpuQuerySetRelease(set);
    wgpuQueueRelease(queue_), wgpuDeviceRelease(device_), wgpuInstanceRelease(instance_);
  }
  PassTimes(const PassTimes &) = delete;
  PassTimes &operator=(const PassTimes &) = delete;

  // Has a pass write its start to `query`, and its end to the next.
  template <class Pass>
  void Time(Pass &pass, WritesOf<Pass> &writes, uint32_t query) const {
    writes.querySet = sets_[query / kInSet];
    writes.beginningOfPassWriteIndex = query % kInSet;
    writes.endOfPassWriteIndex = query % kInSet + 1;
    pass.timestampWrites = &writes;
  }

  // Follows that pass. Queries resolve only to a multiple of 256 bytes, so they reach the table by a copy.
  void CopyOut(WGPUCommandEncoder encoder, uint32_t query) const {
    // A query that was never written may leave what the buffer held.
    wgpuCommandEncoderClearBuffer(encoder, resolved_, 0, Bytes(2));
    wgpuCommandEncoderResolveQuerySet(encoder, sets_[query / kInSet], query % kInSet, 2, resolved_, 0);
    wgpuCommandEncoderCopyBufferToBuffer(encoder, resolved_, 0, table_, Bytes(query), Bytes(2));
  }

  // The quickest of some trips to the device is the nearest that its clock can be read.
  void Calibrate(Queries &queries) {
    const WGPUComputePipeline pipeline = NewIdlePipeline();
    for (int trip = 0; trip < 8; trip++) {
      Submit([&](WGPUCommandEncoder encoder) {
        WGPUComputePassDescriptor descriptor = {};
        WritesOf<WGPUComputePassDescriptor> writes = {};
        Time(descriptor, writes, 0);
        const WGPUComputePassEncoder pass = wgpuCommandEncoderBeginComputePass(encoder, &descriptor);
        wgpuComputePassEncoderSetPipeline(pass, pipeline);
        wgpuComputePassEncoderDispatchWorkgroups(pass, 1, 1, 1);
        wgpuComputePassEncoderEnd(pass), wgpuComputePassEncoderRelease(pass);
        CopyOut(encoder, 0);
      });
      if (!FetchAndWait()) break;
      WithTable([&](const uint64_t *table) {
        if (HasTimes(table, 0)) queries.Calibrate(table[1], false);
        old_starts_[0] = table[0];
      });
    }
    MarkPending(0, 2);
    wgpuComputePipelineRelease(pipeline);
  }

  // Asks for a copy of the table, unless one is on its way.
  void Fetch() {
    if (*state_ != kIdle) return;
    *state_ = kMapping;
    Submit([this](WGPUCommandEncoder encoder) { wgpuCommandEncoderCopyBufferToBuffer(encoder, table_, 0, copy_, 0, Bytes(kCount)); });
    WGPUBufferMapCallbackInfo when = {};
    when.mode = WGPUCallbackMode_AllowSpontaneous;
    // The callback may outlive this object.
    when.userdata1 = new SharedState(state_);
    when.callback = [](WGPUMapAsyncStatus status, WGPUStringView, void *state, void *) {
      **std::unique_ptr<SharedState>(static_cast<SharedState *>(state)) = status == WGPUMapAsyncStatus_Success ? kMapped : kIdle;
    };
    wgpuBufferMapAsync(copy_, WGPUMapMode_Read, 0, Bytes(kCount), when);
  }

  // Gets a copy with all that was submitted so far, unless the device takes too long.
  bool FetchAndWait() {
    Wait();
    WithTable([](const uint64_t *) {});
    Fetch();
    Wait();
    return *state_ == kMapped;
  }

  // Hands over the times in the copy, if that has come.
  void Deliver(Queries &queries, bool is_last) {
    WithTable([&](const uint64_t *table) {
      const auto read = [&](uint32_t first, uint32_t count, Queries::Result *results) {
        for (uint32_t query = first; query < first + count; query++)
          results[query - first] = {HasTimes(table, query & ~1u) ? table[query] : Queries::kNever, is_last || table[query] != kPending};
      };
      queries.Collect(read, [&](uint32_t first, uint32_t count) {
        for (uint32_t query = first; query < first + count; query += 2)
          if (HasTimes(table, query)) old_starts_[query / 2] = table[query];
        MarkPending(first, count);
      });
    });
  }

 private:
  enum State { kIdle, kMapping, kMapped };
  using SharedState = std::shared_ptr<std::atomic<State>>;
  // What the table holds for a pass that has not run.
  enum : uint64_t { kPending = 1 };

  static size_t Bytes(uint32_t queries) { return queries * sizeof(uint64_t); }

  // A pass that did no work leaves zeros, the times of an earlier one, or all ones on Metal.
  bool HasTimes(const uint64_t *table, uint32_t query) const {
    const uint64_t start = table[query], end = table[query + 1];
    return std::min(start, end) > kPending && std::max(start, end) != Queries::kNever && start != old_starts_[query / 2];
  }

  void MarkPending(uint32_t first, uint32_t count) {
    const std::vector<uint64_t> marks(count, kPending);
    wgpuQueueWriteBuffer(queue_, table_, Bytes(first), marks.data(), Bytes(count));
  }

  template <class Use>
  void WithTable(Use use) {
    if (*state_ != kMapped) return;
    if (const void *table = wgpuBufferGetConstMappedRange(copy_, 0, Bytes(kCount))) use(static_cast<const uint64_t *>(table));
    wgpuBufferUnmap(copy_);
    *state_ = kIdle;
  }

  // Waits up to five seconds for the copy that is on its way.
  void Wait() {
    for (const int64_t since = tickscope_now(); *state_ == kMapping && tickscope_now() - since < 5000000000; std::this_thread::yield())
      wgpuInstanceProcessEvents(instance_);
  }

  template <class Encode>
  void Submit(Encode encode) {
    const WGPUCommandEncoder encoder = wgpuDeviceCreateCommandEncoder(device_, nullptr);
    encode(encoder);
    const WGPUCommandBuffer commands = wgpuCommandEncoderFinish(encoder, nullptr);
    wgpuQueueSubmit(queue_, 1, &commands);
    wgpuCommandBufferRelease(commands), wgpuCommandEncoderRelease(encoder);
  }

  WGPUBuffer NewBuffer(uint32_t queries, WGPUBufferUsage usage) {
    WGPUBufferDescriptor buffer = {};
    buffer.usage = usage;
    buffer.size = Bytes(queries);
    return wgpuDeviceCreateBuffer(device_, &buffer);
  }

  // Metal gives no time to a pass that has no work at all.
  WGPUComputePipeline NewIdlePipeline() {
    WGPUShaderSourceWGSL source = {{nullptr, WGPUSType_ShaderSourceWGSL}, {"@compute @workgroup_size(1) fn main() {}", WGPU_STRLEN}};
    const WGPUShaderModuleDescriptor shader = {&source.chain, {}};
    WGPUComputePipelineDescriptor descriptor = {};
    descriptor.compute.module = wgpuDeviceCreateShaderModule(device_, &shader);
    descriptor.compute.entryPoint = {"main", WGPU_STRLEN};
    const WGPUComputePipeline pipeline = wgpuDeviceCreateComputePipeline(device_, &descriptor);
    wgpuShaderModuleRelease(descriptor.compute.module);
    return pipeline;
  }

  const WGPUInstance instance_;
  const WGPUDevice device_;
  const WGPUQueue queue_;
  WGPUQuerySet sets_[kSets];
  WGPUBuffer resolved_, table_, copy_;
  const SharedState state_ = std::make_shared<std::atomic<State>>(kIdle);
  uint64_t old_starts_[kCount / 2] = {};
};

}  // namespace detail
}  // namespace tracy

#endif
