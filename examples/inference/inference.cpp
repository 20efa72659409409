// A small inference server that knows only Tracy's names. Its workers start before the weights are
// loaded and wait for them, and one operator leaks its scratch memory. Usage: inference [REQUESTS]

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <mutex>
#include <numeric>
#include <shared_mutex>
#include <string>
#include <thread>
#include <tracy/Tracy.hpp>
#include <vector>

constexpr size_t kWidth = 256;
constexpr int kWorkers = 2;

static float *allocate_tensor() {
  float *values = new float[kWidth]();
  TracyAllocN(values, kWidth * sizeof(float), "tensors");
  return values;
}

static void free_tensor(float *values) {
  TracyFreeN(values, "tensors");
  delete[] values;
}

struct Operator {
  explicit Operator(std::string own_name) : name(std::move(own_name)) {}
  virtual ~Operator() = default;
  virtual void forward(float *values, const std::vector<float> &weights) const = 0;
  const std::string name;
};

struct Dense : Operator {
  using Operator::Operator;
  void forward(float *values, const std::vector<float> &weights) const override {
    ZoneScopedC(tracy::Color::SteelBlue);
    float *sums = allocate_tensor();
    for (size_t row = 0; row < kWidth; row++)
      sums[row] = std::inner_product(values, values + kWidth, &weights[row * kWidth], 0.0f);
    std::copy_n(sums, kWidth, values);
    free_tensor(sums);
  }
};

struct Normalize : Operator {
  using Operator::Operator;
  void forward(float *values, const std::vector<float> &) const override {
    ZoneScoped;
    // Nothing frees this.
    float *sorted = allocate_tensor();
    std::partial_sort_copy(values, values + kWidth, sorted, sorted + kWidth);
    std::for_each(values, values + kWidth, [&](float &value) { value /= 1 + sorted[kWidth - 1] - sorted[0]; });
  }
};

class Server {
 public:
  explicit Server(int requests) : requests_left_(requests) {
    graph_.push_back(std::make_unique<Dense>("encoder"));
    graph_.push_back(std::make_unique<Normalize>("norm"));
    graph_.push_back(std::make_unique<Dense>("decoder"));
  }

  float run() {
    std::vector<std::thread> workers;
    {
      ZoneScopedN("load weights");
      std::unique_lock<SharedLockableBase(std::shared_mutex)> loading(weights_lock_);
      for (int number = 0; number < kWorkers; number++) workers.emplace_back([this, number] { work(number); });
      while (started_ < kWorkers) std::this_thread::yield();
      std::this_thread::sleep_for(std::chrono::milliseconds(200));  // A slow disk.
      for (size_t at = 0; at < kWidth * kWidth; at++) weights_.push_back(static_cast<float>(at % 7) / 8 - 0.25f);
      TracyMessageL("the weights are loaded");
    }
    for (std::thread &worker : workers) worker.join();
    return best_;
  }

 private:
  void work(int number) {
    tracy::SetThreadName(("worker " + std::to_string(number)).c_str());
    {
      ZoneScopedN("start");
      started_++;
      std::shared_lock<SharedLockableBase(std::shared_mutex)> loaded(weights_lock_);
    }
    for (int request; (request = requests_left_--) > 0;) {
      const float score = infer(request);
      std::lock_guard<LockableBase(std::mutex)> guard(best_lock_);
      best_ = std::max(best_, score);
      TracyPlot("best score", best_);
      FrameMark;
    }
  }

  float infer(int request) {
    ZoneScoped;
    ZoneValue(static_cast<uint64_t>(request));
    std::shared_lock<SharedLockableBase(std::shared_mutex)> reading(weights_lock_);
    float *values = allocate_tensor();
    std::iota(values, values + kWidth, static_cast<float>(request));
    for (const auto &node : graph_) {
      ZoneScopedN("operator");
      ZoneName(node->name.data(), node->name.size());
      node->forward(values, weights_);
    }
    const float score = values[0];
    free_tensor(values);
    return score;
  }

  std::vector<std::unique_ptr<Operator>> graph_;
  std::atomic<int> started_{0}, requests_left_;
  TracySharedLockableN(std::shared_mutex, weights_lock_, "weights");
  std::vector<float> weights_;
  TracyLockable(std::mutex, best_lock_);
  float best_ = 0;
};

int main(int argc, char **argv) {
  tracy::SetThreadName("loader");
  std::printf("the best score is %.0f\n", static_cast<double>(Server(argc > 1 ? std::atoi(argv[1]) : 100).run()));
}
