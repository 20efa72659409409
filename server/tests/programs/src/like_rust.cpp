// What <tickscope.hpp> adds, and names from a std::string.
#include <chrono>
#include <mutex>
#include <shared_mutex>
#include <string>
#include <thread>
#include <tickscope.hpp>

struct Node {
  char name[8];
};

// It cannot be tried.
struct BasicLock {
  void lock() {}
  void unlock() {}
};

#ifndef TICKSCOPE_ENABLE
static_assert(sizeof(tickscope::lockable<std::mutex>) == sizeof(std::mutex), "it costs nothing");
#endif

static void run(const std::string &name) { TICKSCOPE_ZONE(name.c_str()); }
// To the type system, this name looks like a literal.
static void run(const Node &node) { TICKSCOPE_ZONE(node.name); }

int main() {
  for (const char *name : {"conv", "relu", "dense"}) run(name);
  for (const Node &node : {Node{"left"}, Node{"right"}}) run(node);

  TICKSCOPE_ZONE_AS(zone, "fields");
  TICKSCOPE_FIELD(zone, "int", -1);
  TICKSCOPE_FIELD(zone, "uint", sizeof(char));
  TICKSCOPE_FIELD(zone, "float", 0.5f);
  TICKSCOPE_FIELD(zone, "bool", true);
  TICKSCOPE_FIELD(zone, "literal", "a");
  TICKSCOPE_FIELD(zone, "string", std::string("b"));

  tickscope::lockable<BasicLock> basic{"basic"};
  { std::lock_guard<decltype(basic)> guard(basic); }
  tickscope::lockable<std::shared_timed_mutex> timed{"replaced"};
  timed.rename(std::string("timed").c_str());
  std::lock_guard<decltype(timed)> guard(timed);
  bool got_it = false;
  std::thread([&] {
    const std::chrono::milliseconds patience(1);
    got_it = timed.try_lock() || timed.try_lock_for(patience) || timed.try_lock_shared_for(patience);
  }).join();
  return got_it;
}
