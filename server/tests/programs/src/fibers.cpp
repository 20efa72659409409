// 100 fibers on 4 threads, each of which sleeps through five turns. Prints the nanoseconds that the program itself has
// measured for the zones `job` and `step`, and within them for running.
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <deque>
#include <mutex>
#include <string>
#include <thread>
#include <tracy/Tracy.hpp>
#include <vector>

struct Fiber {
  std::string name;
  ucontext_t own, *scheduler;
  std::vector<char> stack = std::vector<char>(256 << 10);
  bool is_done = false;
};

static std::vector<Fiber> fibers(100);
static std::atomic<long> jobs{0}, steps{0}, work{0};

struct Timed {
  std::atomic<long> &sum;
  long began = now();
  ~Timed() { sum += now() - began; }
  static long now() {
    timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000L + time.tv_nsec;
  }
};

static void job(int number) {
  Fiber &fiber = fibers[number];
  static const tracy::SourceLocationData place = {"fiber lock", "", "", 0, 0};
  {
    ZoneScopedN("job");
    Timed whole{jobs};
    ZoneValue(number);
    tracy::LockableCtx lock(&place);
    lock.AfterLock();
    for (int turn = 0; turn < 5; turn++) {
      ZoneScopedN("step");
      Timed step{steps};
      {
        ZoneScopedN("work");
        Timed running{work};
        usleep(1000);
      }
      swapcontext(&fiber.own, fiber.scheduler);
    }
    lock.AfterUnlock();
  }
  fiber.is_done = true;
  setcontext(fiber.scheduler);
}

int main() {
  std::mutex lock;
  std::deque<Fiber *> ready;
  for (int number = 0; number < 100; number++) {
    Fiber &fiber = fibers[number];
    fiber.name = "fiber " + std::to_string(number);
    getcontext(&fiber.own);
    fiber.own.uc_stack = {fiber.stack.data(), 0, fiber.stack.size()};
    makecontext(&fiber.own, reinterpret_cast<void (*)()>(job), 1, number);
    ready.push_back(&fiber);
  }
  const auto schedule = [&] {
    tracy::SetThreadName("scheduler");
    ZoneScopedN("schedule");
    for (std::unique_lock<std::mutex> guard(lock); !ready.empty();) {
      Fiber *fiber = ready.front();
      ready.pop_front();
      guard.unlock();
      ucontext_t here;
      fiber->scheduler = &here;
      TracyFiberEnter(fiber->name.c_str());
      swapcontext(&here, &fiber->own);
      TracyFiberLeave;
      guard.lock();
      if (!fiber->is_done) ready.push_back(fiber);
    }
  };
  std::thread threads[] = {std::thread(schedule), std::thread(schedule), std::thread(schedule), std::thread(schedule)};
  for (std::thread &thread : threads) thread.join();
  std::printf("%ld %ld %ld\n", jobs.load(), steps.load(), work.load());
}
