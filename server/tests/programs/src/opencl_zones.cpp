// Times commands on an OpenCL device. Three zones never get a time.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <unistd.h>

#include <cstdio>
#include <tracy/TracyOpenCL.hpp>

int main() {
  cl_platform_id platform;
  cl_device_id device;
  if (clGetPlatformIDs(1, &platform, nullptr) || clGetDeviceIDs(platform, CL_DEVICE_TYPE_CPU, 1, &device, nullptr)) return 1;
  const cl_context context = clCreateContext(nullptr, 1, &device, nullptr, nullptr, nullptr);
  const auto new_queue = [&](cl_command_queue_properties with) { return clCreateCommandQueue(context, device, with, nullptr); };
  const cl_command_queue queue = new_queue(CL_QUEUE_PROFILING_ENABLE), second = new_queue(CL_QUEUE_PROFILING_ENABLE);
  const size_t large = 32 << 20;
  const cl_mem buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, large, nullptr, nullptr);
  const auto fill = [&](cl_command_queue on, size_t size) {
    const int pattern = 7;
    cl_event event = nullptr;
    clEnqueueFillBuffer(on, buffer, &pattern, sizeof pattern, 0, size, 0, nullptr, &event);
    return event;
  };
  const TracyCLCtx tracy = TracyCLContext(context, device);
  TracyCLContextName(tracy, "queue 0", 7);

  // It prints the driver's own duration of each zone `fill`.
  for (int round = 0; round < 6; round++) {
    ZoneScopedN("round");
    cl_event event;
    if (round % 2 == 0) {
      // The zone may also begin long after its command has ended.
      TracyMessageL("submitted");
      event = fill(queue, large);
      clFinish(queue);
      TracyMessageL("finished");
      usleep(round == 0 ? 0 : 50000);
      TracyCLZoneTransient(tracy, late, "fill", true);
      TracyCLNamedZoneSetEvent(late, event);
    } else {
      TracyCLZone(tracy, "fill");
      usleep(2000);
      TracyMessageL("submitted");
      event = fill(queue, large);
      TracyCLZoneSetEvent(event);
      clFinish(queue);
      TracyMessageL("finished");
    }
    cl_ulong start, end;
    clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_START, sizeof start, &start, nullptr);
    clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_END, sizeof end, &end, nullptr);
    printf("%lu\n", end - start);
    clReleaseEvent(event);
    if (round > 0) TracyCLCollect(tracy);
  }

  const auto zone = [&](const char *name, cl_event event) {
    TracyCLZoneTransient(tracy, it, name, true);
    TracyCLNamedZoneSetEvent(it, event);
    if (event) clReleaseEvent(event);
  };
  const auto behind = [&](cl_event gate) {
    cl_event event;
    clEnqueueMarkerWithWaitList(second, 1, &gate, &event);
    return event;
  };
  const cl_command_queue untimed = new_queue(0);
  zone("no event", nullptr);
  zone("not profiled", fill(untimed, 4));
  clFinish(untimed);

  // One command takes seconds, while later ones end. There are more zones than queries.
  const cl_event gate = clCreateUserEvent(context, nullptr);
  zone("slow", behind(gate));
  for (int round = 0; round < 40; round++) {
    for (int count = 0; count < 1000; count++) zone("tiny", fill(queue, 4));
    clFinish(queue);
    TracyCLCollect(tracy);
    if (round == 0) usleep(2100000);
    if (round == 1) clSetUserEventStatus(gate, CL_COMPLETE), clFinish(second);
  }

  const cl_event last_gate = clCreateUserEvent(context, nullptr), last = fill(queue, 4);
  zone("unfinished", behind(last_gate));
  clRetainEvent(last);
  zone("last", last);
  // A queue may keep its newest event.
  clReleaseEvent(fill(queue, 4));
  clFinish(queue);
  TracyCLDestroy(tracy);
  clSetUserEventStatus(last_gate, CL_COMPLETE), clFinish(second);
  cl_uint references = 0;
  for (int tries = 0; references != 1 && tries < 500; tries++, usleep(10000))
    clGetEventInfo(last, CL_EVENT_REFERENCE_COUNT, sizeof references, &references, nullptr);
  return references == 1 ? 0 : 2;
}
