// C++ zones in the benchmark's irregular tree, and flat ones, in rounds beside rounds of two clock
// reads. Prints one JSON object. The C header has no fields, so this tree has none.

#include <tickscope.h>
#include <x86intrin.h>

#include <cstdio>
#include <ctime>
#include <utility>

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
    if (!Records) return descend(walk, depth);
    TICKSCOPE_ZONE("tree");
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
    TICKSCOPE_ZONE("empty");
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
  Tree<true>::run();
  for (int round = 0; round < rounds; round++) {
    floor += nanoseconds(clock_reads) / rounds;
    tree += (nanoseconds(Tree<true>::run) - nanoseconds(Tree<false>::run)) / rounds;
    flat += nanoseconds(flat_zones) / rounds;
  }
  std::printf("{\"tree\": %f, \"flat\": %f, \"floor\": %f}\n", tree, flat, floor);
}
