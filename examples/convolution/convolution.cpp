// A small convolutional network, with a zone for each layer. Usage: convolution [IMAGES]

#include <tickscope.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <vector>

class Tensor {
 public:
  Tensor(int channel_count, int side)
      : channels(channel_count), size(side), values_(static_cast<size_t>(channels * size * size)) {
    TICKSCOPE_POOL_ALLOC("tensors", values_.data(), values_.size() * sizeof(float));
  }
  Tensor(Tensor &&) = default;
  ~Tensor() { TICKSCOPE_POOL_FREE("tensors", values_.data()); }

  float &at(int channel, int y, int x) { return values_[static_cast<size_t>((channel * size + y) * size + x)]; }
  std::vector<float> &values() { return values_; }

  const int channels, size;

 private:
  std::vector<float> values_;
};

// Rows [from, to) of a 3 by 3 convolution, followed by a rectifier.
static inline void convolve_rows(Tensor &in, Tensor &out, int from, int to) {
  for (int filter = 0; filter < out.channels; filter++)
    for (int y = from; y < to; y++)
      for (int x = 0; x < out.size; x++) {
        float sum = 0;
        for (int tap = 0; tap < in.channels * 9; tap++)
          sum += in.at(tap / 9, y + tap % 9 / 3, x + tap % 3) * static_cast<float>((tap + filter) % 7 - 2) / 32;
        out.at(filter, y, x) = std::max(sum, 0.0f);
      }
}

// These two have no zones. `collector run --sample` finds that they split the work 75 to 25.
[[gnu::noinline]] void convolve_upper(Tensor &in, Tensor &out) { convolve_rows(in, out, 0, out.size * 3 / 4); }
[[gnu::noinline]] void convolve_lower(Tensor &in, Tensor &out) { convolve_rows(in, out, out.size * 3 / 4, out.size); }

static Tensor convolve(Tensor in, int filters) {
  Tensor out(filters, in.size - 2);
  convolve_upper(in, out);
  convolve_lower(in, out);
  return out;
}

static Tensor first_layer(Tensor in) {
  TICKSCOPE_ZONE("conv1");
  return convolve(std::move(in), 8);
}

static Tensor pool(Tensor in) {
  TICKSCOPE_ZONE("pool");
  Tensor out(in.channels, in.size / 2);
  for (int channel = 0; channel < in.channels; channel++)
    for (int y = 0; y < in.size; y++)
      for (int x = 0; x < in.size; x++)
        out.at(channel, y / 2, x / 2) = std::max(out.at(channel, y / 2, x / 2), in.at(channel, y, x));
  return out;
}

static Tensor second_layer(Tensor in) {
  TICKSCOPE_ZONE_COLOR("conv2", 0xcc6600);
  return convolve(std::move(in), 16);
}

static float classify(int number) {
  TICKSCOPE_ZONE("classify");
  Tensor image(3, 70);
  int pixel = number;
  std::generate(image.values().begin(), image.values().end(), [&] { return static_cast<float>(pixel++ % 251) / 251; });
  Tensor features = second_layer(pool(first_layer(std::move(image))));

  TICKSCOPE_ZONE("dense");
  return std::accumulate(features.values().begin(), features.values().end(), 0.0f);
}

int main(int argc, char **argv) {
  const int images = argc > 1 ? std::atoi(argv[1]) : 50;
  TICKSCOPE_THREAD_NAME("inference");
  TICKSCOPE_PLOT_CONFIG("score", TICKSCOPE_UNIT_NUMBER, 1, 1, 0x33aaff);
  float best = 0;
  for (int number = 0; number < images; number++) {
    TICKSCOPE_FRAME();
    const float score = classify(number);
    TICKSCOPE_PLOT("score", score);
    best = std::max(best, score);
  }
  TICKSCOPE_MESSAGE("done");
  std::printf("the best score is %.0f\n", static_cast<double>(best));
}
