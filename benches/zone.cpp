// C++ zones in the benchmark's irregular tree, and flat ones, in rounds beside rounds of two clock
// reads. Prints one JSON object. With TRACY_ENABLE it is written in Tracy's names, for our headers or Tracy's.

#include <unistd.h>
#include <x86intrin.h>

#include <cstdio>
#include <ctime>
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

static const int kRound = 100000, kFunctions = 64, kDepth = 9;

struct Walk {
  uint64_t state;
  int zones_left;
  uint32_t random() { return (state = state * 6364136223846793005u + 1) >> 32; }
};

template <bool Records, typename Numbers = std::make_integer_sequence<int, kFunctions>>
struct Tree;

template <bool Records, int... Numbers>
struct Tree<Records, std::integer_sequence<int, Numbers...>> {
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
    if (!Records) return descend(walk, depth);
    ZONE("tree");
    if (has_field) FIELD(value);
    if (has_plot) PLOT("contacts", value);
    descend(walk, depth);
  }

  static void run() {
    static Walk walk = {1, 0};
    for (walk.zones_left = kRound; walk.zones_left > 0;) call(walk, 0);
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

int main() {
  const int rounds = 100;
  double floor = 0, tree = 0, flat = 0;
#ifdef TRACY_ENABLE
  for (int tries = 0; !TracyIsConnected; usleep(20000))
    if (++tries == 250) return 1;
#endif
  Tree<true>::run();
  for (int round = 0; round < rounds; round++) {
    floor += nanoseconds(clock_reads) / rounds;
    tree += (nanoseconds(Tree<true>::run) - nanoseconds(Tree<false>::run)) / rounds;
    flat += nanoseconds(flat_zones) / rounds;
  }
  std::printf("{\"tree\": %f, \"flat\": %f, \"floor\": %f}\n", tree, flat, floor);
#ifndef TICKSCOPE_ENABLE
  // Tracy's exit would wait for an answer from its sink.
  std::fflush(stdout);
  _exit(0);
#endif
}
