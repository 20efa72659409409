// A CUDA program, as far as the stand-in goes. Its argument chooses what it does.
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <thread>

#include <tickscope.h>

extern "C" {
void start_cuda();
void launch(const char *name, uint64_t nanoseconds);
void synchronize();
void drop_records(size_t count);
size_t replay(int rounds);
int cuptiActivityRegisterCallbacks(void (*)(uint8_t **, size_t *, size_t *), void (*)(void *, uint32_t, uint8_t *, size_t, size_t));
}

static void step(int number) {
  TICKSCOPE_ZONE_AS(zone, "step");
  TICKSCOPE_FIELD_INT(zone, "number", number);
  {
    TICKSCOPE_ZONE("forward");
    launch("_Z4gemmPf", number == 7 ? 200000000 : 2000000);
  }
  {
    TICKSCOPE_ZONE("backward");
    launch("_Z4reluPf", 1000000);
  }
  synchronize();
}

int main(int, char **arguments) {
  const std::string what = arguments[1];
  start_cuda();
  if (what == "replay") std::printf("%zu\n", replay(std::atoi(arguments[2])));
  for (int number = 0; what == "steps" && number < 12; number++) step(number);
  if (what == "drops") launch("_Z4gemmPf", 1000), drop_records(5);
  if (what == "profiles") {
    launch("before", 1000);
    cuptiActivityRegisterCallbacks([](uint8_t **, size_t *, size_t *) { std::abort(); }, nullptr);
    launch("after", 1000);
  }
}
