// Uses NVIDIA's own header of NVTX, in C and in C++.
#include <nvtx3/nvToolsExt.h>
#include <unistd.h>

#include <cstdio>
#include <nvtx3/nvtx3.hpp>
#include <thread>

struct Library {
  static constexpr const char *name = "library";
};

static void load() { NVTX3_FUNC_RANGE_IN(Library); }

int main() {
  nvtxNameOsThreadA(gettid(), "trainer");
  const int outer = nvtxRangePushA("step"), inner = nvtxRangePushW(L"vorwärts");
  load(), load();
  { nvtx3::scoped_range range("scoped"); }
  nvtxMarkA("checkpoint");
  const nvtxRangeId_t copy = nvtxRangeStartA("prefetch");
  std::thread([copy] { nvtxRangeEnd(copy); }).join();
  const int first = nvtxRangePop(), second = nvtxRangePop();
  std::printf("%d %d %d %d %d\n", outer, inner, first, second, nvtxRangePop());
}
