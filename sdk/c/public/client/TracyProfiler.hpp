// The part of Tracy's class `Profiler` that its macros and programs call.
#ifndef TICKSCOPE_TRACY_PROFILER_HPP
#define TICKSCOPE_TRACY_PROFILER_HPP

#include "../common/TracyForceInline.hpp"
#include "../common/TracySystem.hpp"
#include "../tracy/TracyC.h"

namespace tracy {

enum class PlotFormatType : uint8_t { Number, Memory, Percentage };
enum class MessageSourceType : uint8_t { User, Tracy, COUNT };
enum class MessageSeverity : uint8_t { Trace, Debug, Info, Warning, Error, Fatal, COUNT };

}  // namespace tracy

#ifdef TRACY_ENABLE

namespace tracy {

typedef void (*ParameterCallback)(void *data, uint32_t index, int32_t value);
typedef char *(*SourceContentsCallback)(void *data, const char *file, size_t &size);

inline void StartupProfiler() { ___tracy_startup_profiler(); }
inline void ShutdownProfiler() { ___tracy_shutdown_profiler(); }
inline bool IsProfilerStarted() { return TracyCIsStarted != 0; }
inline bool ProfilerAvailable() { return true; }
inline bool BeginSamplingProfiling() { return false; }
inline void EndSamplingProfiling() {}

class Profiler {
 public:
  static int64_t GetTime() { return tickscope_now(); }

  static void SendFrameMark(const char *name) { tickscope_tracy_frame_(name); }
  template <class Number>
  static void PlotData(const char *name, Number value) {
    tickscope_plot(nullptr, name, static_cast<double>(value));
  }
  static void ConfigurePlot(const char *name, PlotFormatType format, bool step, bool fill, uint32_t color) {
    tickscope_tracy_plot_config_(name, static_cast<int>(format), step, fill, color);
  }

  static void LogString(MessageSourceType, MessageSeverity severity, uint32_t color, int32_t depth, size_t size,
                        const char *text) {
    tickscope_log(static_cast<int>(severity), TICKSCOPE_TRACY_COLOR_(color), depth, tickscope_sized_text_(text, size));
  }
  static void LogString(MessageSourceType source, MessageSeverity severity, uint32_t color, int32_t depth,
                        const char *text) {
    LogString(source, severity, color, depth, SIZE_MAX, text);
  }
  static void MessageAppInfo(const char *text, size_t size) { ___tracy_emit_message_appinfo(text, size); }

  static void MemAlloc(const void *pointer, size_t size) { TICKSCOPE_ALLOC(pointer, size); }
  static void MemFree(const void *pointer) { TICKSCOPE_FREE(pointer); }
  static void MemAllocNamed(const void *pointer, size_t size, const char *pool) { TracyCAllocN(pointer, size, pool); }
  static void MemFreeNamed(const void *pointer, const char *pool) { TracyCFreeN(pointer, pool); }

  static void EnterFiber(const char *name, int32_t) { tickscope_fiber_enter(name); }
  static void LeaveFiber() { tickscope_fiber_leave(); }

  static uint64_t AllocSourceLocation(uint32_t line, const char *file, size_t file_size, const char *function,
                                      size_t function_size, const char *name, size_t name_size, uint32_t color = 0) {
    return ___tracy_alloc_srcloc_name(line, file, file_size, function, function_size, name, name_size, color);
  }

  bool IsConnected() const { return tickscope_is_enabled() != 0; }
  // The program dials out, and listens on no port.
  uint32_t GetPort() const { return 0; }
  void SetProgramName(const char *name) { tickscope_process_name(name); }
  // The program's exit delivers all that is left.
  void RequestShutdown() {}
  bool HasShutdownFinished() const { return true; }
};

inline Profiler &GetProfiler() {
  static Profiler profiler;
  return profiler;
}

}  // namespace tracy

#endif
#endif
