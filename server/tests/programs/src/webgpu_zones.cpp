// Times passes of wgpu-native. Three zones never get a time. With an argument, the device has no timestamps.
#include <unistd.h>
#include <webgpu/wgpu.h>

#include <tracy/TracyWebGPU.hpp>

int main(int count, char **) {
  const WGPUInstance instance = wgpuCreateInstance(nullptr);
  WGPUAdapter adapter = nullptr;
  WGPUDevice device = nullptr;
  const auto keep = [](auto, auto made, WGPUStringView, void *to, void *) { *static_cast<decltype(made) *>(to) = made; };
  wgpuInstanceRequestAdapter(instance, nullptr, {nullptr, WGPUCallbackMode_AllowSpontaneous, keep, &adapter, nullptr});
  WGPUDeviceDescriptor plain = {}, timed = {};
  TracyWebGPUSetupDeviceDescriptor(timed);
  if (!adapter) return 1;
  wgpuAdapterRequestDevice(adapter, count > 1 ? &plain : &timed, {nullptr, WGPUCallbackMode_AllowSpontaneous, keep, &device, nullptr});
  const WGPUQueue queue = wgpuDeviceGetQueue(device);

  WGPUTextureDescriptor texture = {};
  texture.usage = WGPUTextureUsage_RenderAttachment;
  texture.dimension = WGPUTextureDimension_2D;
  texture.size = {4096, 2048, 1};
  texture.format = WGPUTextureFormat_RGBA8Unorm;
  texture.mipLevelCount = texture.sampleCount = 1;
  WGPURenderPassColorAttachment target = {};
  target.view = wgpuTextureCreateView(wgpuDeviceCreateTexture(device, &texture), nullptr);
  target.depthSlice = WGPU_DEPTH_SLICE_UNDEFINED;
  target.loadOp = WGPULoadOp_Clear;
  target.storeOp = WGPUStoreOp_Store;
  WGPURenderPassDescriptor render = {};
  render.colorAttachmentCount = 1;
  render.colorAttachments = &target;
  WGPUComputePassDescriptor compute = {};

  WGPUCommandEncoder encoder;
  const auto submit = [&](bool is_sent, auto record) {
    encoder = wgpuDeviceCreateCommandEncoder(device, nullptr);
    record();
    const WGPUCommandBuffer commands = wgpuCommandEncoderFinish(encoder, nullptr);
    if (is_sent) wgpuQueueSubmit(queue, 1, &commands), wgpuDevicePoll(device, true, nullptr);
    wgpuCommandBufferRelease(commands), wgpuCommandEncoderRelease(encoder);
  };
  const auto compute_pass = [&] {
    const WGPUComputePassEncoder pass = wgpuCommandEncoderBeginComputePass(encoder, &compute);
    wgpuComputePassEncoderEnd(pass), wgpuComputePassEncoderRelease(pass);
  };
  static const TracyWebGPUCtx tracy = TracyWebGPUContext(instance, device, queue);
  TracyWebGPUContextName(tracy, "queue 0", 7);

  for (int round = 0; round < 6; round++) {
    ZoneScopedN("round");
    submit(true, [&] {
      {
        TracyWebGPUZone(tracy, encoder, render, "fill");
        const WGPURenderPassEncoder pass = wgpuCommandEncoderBeginRenderPass(encoder, &render);
        wgpuRenderPassEncoderEnd(pass), wgpuRenderPassEncoderRelease(pass);
      }
      usleep(20000);
      TracyMessageL("submitted");
    });
    // One call fetches the times, and the next records them.
    TracyWebGPUCollect(tracy);
    wgpuDevicePoll(device, true, nullptr);
    TracyWebGPUCollect(tracy);
    TracyMessageL("finished");
  }
  if (render.timestampWrites) return 2;

  // There are more zones than queries, and they are collected in the queue's callback.
  const auto collect = [](auto...) { TracyWebGPUCollect(tracy); };
  for (int round = 0; round < 40; round++) {
    submit(true, [&] {
      for (int zone = 0; zone < 500; zone++) {
        TracyWebGPUZoneC(tracy, encoder, compute, "tiny", 0xff0000);
        compute_pass();
      }
    });
    wgpuQueueOnSubmittedWorkDone(queue, {nullptr, WGPUCallbackMode_AllowSpontaneous, collect, nullptr, nullptr});
    wgpuDevicePoll(device, true, nullptr);
    if (round == 0) submit(true, [&] { TracyWebGPUZone(tracy, encoder, compute, "no pass"); });
  }

  submit(false, [&] {
    TracyWebGPUZone(tracy, encoder, compute, "abandoned");
    compute_pass();
  });
  submit(true, [&] {
    TracyWebGPUZoneTransient(tracy, first, encoder, compute, "last", true);
    TracyWebGPUZone(tracy, encoder, compute, "second of one pass");
    compute_pass();
  });
  TracyWebGPUDestroy(tracy);
}
