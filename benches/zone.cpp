// Empty C++ zones, in rounds beside rounds of two clock reads. Prints one JSON object.

#include <tickscope.h>
#include <x86intrin.h>

#include <cstdio>
#include <ctime>

template <typename Work>
static double round_ns(Work work) {
  timespec before, after;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &before);
  for (int iteration = 0; iteration < 100000; iteration++) work();
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &after);
  return ((after.tv_sec - before.tv_sec) * 1e9 + (after.tv_nsec - before.tv_nsec)) / 100000;
}

int main() {
  const int rounds = 200;
  double floor = 0, cpu = 0;
  for (int round = -1; round < rounds; round++) {
    const double reads = round_ns([] { asm volatile("" : : "r"(__rdtsc()), "r"(__rdtsc())); });
    const double zones = round_ns([] { TICKSCOPE_ZONE("empty"); });
    if (round >= 0) floor += reads / rounds, cpu += zones / rounds;
  }
  std::printf("{\"cpu\": %f, \"floor\": %f}\n", cpu, floor);
}
