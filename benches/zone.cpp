// C++ zones in the benchmark's irregular tree, and flat ones, in rounds beside rounds of two clock
// reads. With the argument `busy`, the tree has work in each function and fills two cores.
// Prints one JSON object. With TRACY_ENABLE it is written in Tracy's names, for our headers or Tracy's.

#include <unistd.h>
#include <x86intrin.h>

#include <chrono>
#include <cstdio>
#include <cstring>
#include <ctime>
#include <thread>
#include <utility>

#ifdef TRACY_ENABLE
#include <tracy/Tracy.hpp>
#define ZONE(name) ZoneScopedN(name)
#define FIELD(value) ZoneValue(value)
#define PLOT(name, value) TracyPlot(name, static_cast<int64_t>(value))
#else
#include <tickscope.h>
#define ZONE(name) TICKSCOPE_ZONE_AS(zone, name)
#define FIELD(value) TICKSCOPE_FIELD_UINT(zone, "entity", value)
#define PLOT(name, value) TICKSCOPE_PLOT(name, value)
#endif

static const int kRound = 100000, kBusyRound = 1000000, kFunctions = 64, kDepth = 9;

struct Walk {
  uint64_t state;
  int zones_left;
  int work;
  uint32_t random() { return (state = state * 6364136223846793005u + 1) >> 32; }
};

template <bool Records, bool Works = false, typename Numbers = std::make_integer_sequence<int, kFunctions>>
struct Tree;

template <bool Records, bool Works, int... Numbers>
struct Tree<Records, Works, std::integer_sequence<int, Numbers...>> {
  static void call(Walk &walk, int depth) {
    static void (*const functions[])(Walk &, int) = {function<Numbers>...};
    walk.zones_left--;
    functions[walk.random() % kFunctions](walk, depth + 1);
  }

  __attribute__((always_inline)) static void descend(Walk &walk, int depth) {
    for (int calls = depth < kDepth ? walk.random() % 4 : 0; calls > 0; calls--)
      if (walk.zones_left > 0) call(walk, depth);
  }

  template <int Number>
  static void function(Walk &walk, int depth) {
    // Without zones the functions would otherwise be one, with no jump to mispredict.
    asm volatile("" : : "r"(Number));
    // As in Rust's tree: a number on one zone in 8, and a plot sample for 64 zones.
    const bool has_field = Number % 8 == 0, has_plot = Number == 1;
    const uint32_t value = has_field ? walk.random() % 100000 : has_plot ? walk.random() % 1000 : 0;
    asm volatile("" : : "r"(value));
    for (int step = 0; Works && step < walk.work; step++) asm volatile("" : : "r"(walk.random()));
    if (!Records) return descend(walk, depth);
    ZONE("tree");
    if (has_field) FIELD(value);
    if (has_plot) PLOT("contacts", value);
    descend(walk, depth);
  }

  static void run() {
    static Walk walk = {1, 0, 0};
    for (walk.zones_left = kRound; walk.zones_left > 0;) call(walk, 0);
  }

  // The seconds that two threads take for `kBusyRound` zones.
  static double run_on_two_threads(int work) {
    const auto began = std::chrono::steady_clock::now();
    const auto half = [work] {
      for (Walk walk = {1, kBusyRound / 2, work}; walk.zones_left > 0;) call(walk, 0);
    };
    std::thread other(half);
    half();
    other.join();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - began).count();
  }
};

static void clock_reads() {
  for (int iteration = 0; iteration < kRound; iteration++)
    asm volatile("" : : "r"(__rdtsc()), "r"(__rdtsc()));
}

static void flat_zones() {
  for (int iteration = 0; iteration < kRound; iteration++) {
    ZONE("empty");
  }
}

static double nanoseconds(void (*round)()) {
  timespec before, after;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &before);
  round();
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &after);
  return ((after.tv_sec - before.tv_sec) * 1e9 + (after.tv_nsec - before.tv_nsec)) / kRound;
}

static void measure_one_thread() {
  const int rounds = 100;
  double floor = 0, tree = 0, flat = 0;
  Tree<true>::run();
  for (int round = 0; round < rounds; round++) {
    floor += nanoseconds(clock_reads) / rounds;
    tree += (nanoseconds(Tree<true>::run) - nanoseconds(Tree<false>::run)) / rounds;
    flat += nanoseconds(flat_zones) / rounds;
  }
  std::printf("{\"tree\": %f, \"flat\": %f, \"floor\": %f}\n", tree, flat, floor);
}

// As the Rust load `busy-tree`: the work is chosen for seven million zones a second with none recorded.
static void measure_busy_cores() {
  const int rounds = 10;
  double bare = 0, recorded = 0;
  int work = 200;
  for (int step = 0; step < 4; step++) work *= kBusyRound / 7e6 / Tree<false, true>::run_on_two_threads(work);
  for (int round = 0; round < rounds; round++) {
    bare += Tree<false, true>::run_on_two_threads(work);
    recorded += Tree<true, true>::run_on_two_threads(work);
    // What the profiler still has to do must not slow the next bare round.
    usleep(200000);
  }
  std::printf("{\"slowdown\": %f, \"rate\": %f}\n", recorded / bare - 1, rounds * kBusyRound / recorded);
}

int main(int, char **arguments) {
#ifdef TRACY_ENABLE
  for (int tries = 0; !TracyIsConnected; usleep(20000))
    if (++tries == 250) return 1;
#endif
  arguments[1] && !std::strcmp(arguments[1], "busy") ? measure_busy_cores() : measure_one_thread();
#ifndef TICKSCOPE_ENABLE
  // Tracy's exit would wait for an answer from its sink.
  std::fflush(stdout);
  _exit(0);
#endif
}
