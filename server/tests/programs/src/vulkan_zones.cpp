// Times commands on a Vulkan device in each kind of context. One command buffer is never submitted.
#include <unistd.h>
#include <vulkan/vulkan.h>

#include <string>
#include <tracy/TracyVulkan.hpp>

#define PROC(name) reinterpret_cast<PFN_##name>(vkGetInstanceProcAddr(instance, #name))

template <class Info>
static Info info(VkStructureType type) {
  Info made = {};
  made.sType = type;
  return made;
}

int main() {
  auto application = info<VkApplicationInfo>(VK_STRUCTURE_TYPE_APPLICATION_INFO);
  application.apiVersion = VK_API_VERSION_1_2;
  auto instance_info = info<VkInstanceCreateInfo>(VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO);
  instance_info.pApplicationInfo = &application;
  VkInstance instance;
  VkPhysicalDevice physical;
  uint32_t one = 1;
  if (vkCreateInstance(&instance_info, nullptr, &instance) || vkEnumeratePhysicalDevices(instance, &one, &physical) < 0) return 1;

  const float priority = 1;
  const char *extension = VK_EXT_CALIBRATED_TIMESTAMPS_EXTENSION_NAME;
  const VkDeviceQueueCreateInfo queue_info = {VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO, nullptr, 0, 0, 1, &priority};
  const VkPhysicalDeviceHostQueryResetFeatures reset = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_HOST_QUERY_RESET_FEATURES, nullptr, VK_TRUE};
  const VkDeviceCreateInfo device_info = {VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO, &reset, 0, 1, &queue_info, 0, nullptr, 1, &extension, nullptr};
  VkDevice device;
  VkQueue queue;
  if (vkCreateDevice(physical, &device_info, nullptr, &device)) return 2;
  vkGetDeviceQueue(device, 0, 0, &queue);

  auto pool_info = info<VkCommandPoolCreateInfo>(VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO);
  pool_info.flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT;
  auto allocation = info<VkCommandBufferAllocateInfo>(VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO);
  allocation.commandBufferCount = 1;
  VkCommandBuffer commands;
  vkCreateCommandPool(device, &pool_info, nullptr, &allocation.commandPool);
  vkAllocateCommandBuffers(device, &allocation, &commands);

  auto buffer_info = info<VkBufferCreateInfo>(VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO);
  auto memory_info = info<VkMemoryAllocateInfo>(VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO);
  buffer_info.size = memory_info.allocationSize = 32 << 20;
  buffer_info.usage = VK_BUFFER_USAGE_TRANSFER_DST_BIT;
  VkBuffer buffer;
  VkDeviceMemory memory;
  vkCreateBuffer(device, &buffer_info, nullptr, &buffer);
  vkAllocateMemory(device, &memory_info, nullptr, &memory);
  vkBindBufferMemory(device, buffer, memory, 0);

  const auto submit = [&](bool is_sent, auto record) {
    const auto begin = info<VkCommandBufferBeginInfo>(VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO);
    const VkSubmitInfo submission = {VK_STRUCTURE_TYPE_SUBMIT_INFO, nullptr, 0, nullptr, nullptr, 1, &commands, 0, nullptr};
    vkBeginCommandBuffer(commands, &begin);
    record();
    vkEndCommandBuffer(commands);
    if (is_sent) vkQueueSubmit(queue, 1, &submission, VK_NULL_HANDLE), vkQueueWaitIdle(queue);
  };
#ifdef TRACY_VK_USE_SYMBOL_TABLE
  const TracyVkCtx contexts[] = {
      TracyVkContext(instance, physical, device, queue, commands, vkGetInstanceProcAddr, vkGetDeviceProcAddr),
      TracyVkContextCalibrated(instance, physical, device, queue, commands, vkGetInstanceProcAddr, vkGetDeviceProcAddr),
      TracyVkContextHostCalibrated(instance, physical, device, vkGetInstanceProcAddr, vkGetDeviceProcAddr)};
#else
  const auto domains = PROC(vkGetPhysicalDeviceCalibrateableTimeDomainsEXT);
  const auto timestamps = PROC(vkGetCalibratedTimestampsEXT);
  const TracyVkCtx contexts[] = {TracyVkContext(physical, device, queue, commands),
                                 TracyVkContextCalibrated(physical, device, queue, commands, domains, timestamps),
                                 TracyVkContextHostCalibrated(physical, device, vkResetQueryPool, domains, timestamps)};
#endif
  for (int kind = 0; kind < 3; kind++) {
    const TracyVkCtx context = contexts[kind];
    const auto collect = [&] {
      if (kind == 2) {
        TracyVkCollectHost(context);
      } else {
        submit(true, [&] { TracyVkCollect(context, commands); });
      }
    };
    const std::string name = "queue " + std::to_string(kind);
    TracyVkContextName(context, name.data(), name.size());
    for (int round = 0; round < 5; round++) {
      ZoneScopedN("round");
      submit(true, [&] {
        {
          TracyVkZone(context, commands, "frame");
          const std::string fill = "fill";
          TracyVkZoneTransient(context, inner, commands, fill.c_str(), true);
          vkCmdFillBuffer(commands, buffer, 0, VK_WHOLE_SIZE, 7);
        }
        usleep(2000);
        TracyMessageL("submitted");
      });
      collect();
    }
    if (kind == 0) {
      submit(false, [&] { TracyVkZone(context, commands, "abandoned"); });
      // More zones than there are queries.
      for (int round = 0; round < 40; round++) {
        submit(true, [&] {
          for (int zone = 0; zone < 1000; zone++) {
            TracyVkZoneC(context, commands, "tiny", 0xff0000);
          }
        });
        collect();
        if (round == 0) usleep(2100000);
      }
    }
    TracyVkDestroy(context);
  }
}
