// Stands in for CUDA's driver and for CUPTI. It replays recorded buffers, and makes records of its own.
#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <vector>

namespace {

using Request = void (*)(uint8_t **, size_t *, size_t *);
using Complete = void (*)(void *, uint32_t, uint8_t *, size_t, size_t);
enum Kind : uint32_t { kCopy = 1, kFill = 2, kDriver = 4, kRuntime = 5, kKernel = 10, kWait = 38 };

Request request;
Complete complete;
uint64_t (*now)();
// They are used by an exit handler, and so are never destroyed.
auto &kinds = *new std::set<uint32_t>;
auto &calls = *new std::set<std::pair<uint32_t, uint32_t>>;
auto &unflushed = *new std::string;
auto &lock = *new std::mutex;
size_t dropped;
uint64_t busy_until;
uint32_t correlation;

template <typename T>
T &at(const void *record, size_t offset) { return *reinterpret_cast<T *>((char *)record + offset); }

size_t size_of(const void *record) {
  switch (at<uint32_t>(record, 0)) {
    case kKernel: return 216;
    case kCopy: return 96;
    case kFill: return 88;
    case kWait: return 56;
    default: return 40;
  }
}

bool is_enabled(const void *record) {
  const uint32_t kind = at<uint32_t>(record, 0);
  return kind == kDriver || kind == kRuntime ? calls.count({kind, at<uint32_t>(record, 4)}) : kinds.count(kind);
}

std::string enabled_of(const std::string &records) {
  std::string kept;
  for (size_t next = 0; next < records.size(); next += size_of(&records[next]))
    if (is_enabled(&records[next])) kept.append(records, next, size_of(&records[next]));
  return kept;
}

void deliver(const std::string &records) {
  uint8_t *buffer;
  size_t size, most;
  if (records.empty()) return;
  request(&buffer, &size, &most);
  if (size < records.size()) std::abort();
  std::memcpy(buffer, records.data(), records.size());
  complete(nullptr, 0, buffer, size, records.size());
}

void add_call(uint32_t id, uint64_t start) {
  uint32_t call[10] = {kRuntime, id};
  at<uint64_t>(call, 8) = start, at<uint64_t>(call, 16) = now(), call[7] = gettid(), call[8] = ++correlation;
  unflushed.append((char *)call, sizeof call);
}

}  // namespace

extern "C" {

int cuptiGetVersion(uint32_t *version) { return *version = getenv("VERSION") ? atoi(getenv("VERSION")) : 130001, 0; }
int cuptiSubscribe(void **, void *, void *) { return getenv("SUBSCRIBED") ? 39 : 0; }
int cuptiUnsubscribe(void *) { return 0; }
int cuptiActivityRegisterTimestampCallback(uint64_t (*clock)()) { return now = clock, 0; }
int cuptiSetThreadIdType(uint32_t type) { return type != 1; }
int cuptiActivityRegisterCallbacks(Request first, Complete second) { return request = first, complete = second, 0; }
int cuptiActivityEnable(uint32_t kind) { return kinds.insert(kind), 0; }
int cuptiActivityDisable(uint32_t kind) { return !kinds.erase(kind); }
int cuptiActivityEnableDriverApi(uint32_t id, uint8_t on) { return on ? !calls.insert({kDriver, id}).second : !calls.erase({kDriver, id}); }
int cuptiActivityEnableRuntimeApi(uint32_t id, uint8_t on) { return on ? !calls.insert({kRuntime, id}).second : !calls.erase({kRuntime, id}); }
int cuptiActivityGetNumDroppedRecords(void *, uint32_t, size_t *count) { return *count = dropped, dropped = 0; }

int cuptiGetCallbackName(uint32_t domain, uint32_t id, const char **name) {
  static const auto &names = *new std::map<uint32_t, const char *>{
      {1307, "cuLaunchKernel"},         {2020, "cudaMalloc_v3020"},       {2022, "cudaFree_v3020"},
      {2041, "cudaMemcpyAsync_v3020"},  {2051, "cudaMemsetAsync_v3020"},  {2131, "cudaStreamSynchronize_v3020"},
      {2147, "cudaStreamWaitEvent_v3020"}, {2165, "cudaDeviceSynchronize_v3020"}, {2211, "cudaLaunchKernel_v7000"},
      {2311, "cudaGraphLaunch_v10000"}, {2430, "cudaLaunchKernelExC_v11060"}};
  const auto found = id < 1000 ? names.find(1000 * domain + id) : names.end();
  return found == names.end() ? 1 : (*name = found->second, 0);
}

int cuptiActivityGetNextRecord(uint8_t *buffer, size_t filled, uint8_t **record) {
  *record = *record ? *record + size_of(*record) : buffer;
  return *record < buffer + filled ? 0 : 12;
}

int cuptiActivityFlushAll(uint32_t) {
  std::lock_guard<std::mutex> guard(lock);
  // What was made while it was enabled is handed over even after it is disabled.
  deliver(unflushed);
  return unflushed.clear(), 0;
}

// What the driver does as it starts.
void start_cuda() {
  if (const char *path = getenv("CUDA_INJECTION64_PATH"))
    if (reinterpret_cast<int (*)()>(dlsym(dlopen(path, RTLD_NOW), "InitializeInjection"))() != 1) std::abort();
}

void launch(const char *name, uint64_t nanoseconds) {
  if (kinds.empty()) return;
  std::lock_guard<std::mutex> guard(lock);
  add_call(211, now());
  uint64_t kernel[27] = {kKernel};
  kernel[2] = std::max(busy_until, now() + 1000), kernel[3] = busy_until = kernel[2] + nanoseconds;
  at<uint32_t>(kernel, 48) = 7, at<uint32_t>(kernel, 92) = correlation, at<const char *>(kernel, 104) = name;
  unflushed.append((char *)kernel, sizeof kernel);
}

void synchronize() {
  if (kinds.empty()) return;
  const uint64_t start = now();
  while (now() < busy_until) usleep(100);
  std::lock_guard<std::mutex> guard(lock);
  add_call(165, start);
}

void drop_records(size_t count) { dropped = count; }

// Replays the files `buffers` and `strings.tsv` so many times, each time after the last. Returns the number of records.
size_t replay(int rounds) {
  std::ifstream strings("strings.tsv"), file("buffers");
  std::map<uint64_t, const char *> names;
  std::string line;
  for (getline(strings, line); getline(strings, line);) names[std::stoull(line)] = strdup(&line[line.find('\t') + 1]);
  std::vector<std::string> buffers;
  for (uint64_t size; file.read((char *)&size, 8);) {
    std::string records(size, 0);
    file.read(&records[0], size);
    buffers.push_back(enabled_of(records));
  }
  size_t count = 0;
  for (int round = 0; round < rounds; round++) {
    for (auto &records : buffers) {
      for (size_t next = 0; next < records.size(); next += size_of(&records[next]), count++) {
        const void *record = &records[next];
        const uint32_t kind = at<uint32_t>(record, 0);
        const size_t start = kind == kKernel || kind == kCopy || kind == kFill ? 16 : 8;
        if (round > 0) at<uint64_t>(record, start) += 5000000000, at<uint64_t>(record, start + 8) += 5000000000;
        if (round > 0) at<uint32_t>(record, kind == kKernel ? 92 : kind == kWait ? 24 : start == 8 ? 32 : 44) += 100000;
        if (round == 0 && kind == kKernel) at<const char *>(record, 104) = names.at(at<uint64_t>(record, 104));
      }
      deliver(records);
    }
  }
  return count;
}
}
