// A `main` for hand-written graphs.
//
//   PROBE gradients   compares each parameter's gradient with finite differences of the loss
//   PROBE logits      prints the logits of token 0 at position 0
#include "runtime/train/Executor.h"
#include "support/base/Error.h"
#include "support/base/Random.h"

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <string_view>

namespace gptc {
namespace {

class Probe {
public:
  Probe() : executor(compiledProgram(), /*separateBuffers=*/true) {
    for (const Entry entry : {Entry::Init, Entry::Refresh, Entry::Micro, Entry::Logits})
      executor.prepare(entry);
    RandomKey key{7, 0, 0, 0};
    executor.upload(executor.state(states::random), &key);
    executor.run(Entry::Init);
    executor.run(Entry::Refresh);
    key.step = 1;
    executor.upload(executor.state(states::random), &key);
  }

  int printLogits() {
    for (const char *name : {states::prompt, states::position})
      write(executor.state(name), read<int32_t>(executor.state(name), /*zeros=*/true));
    executor.run(Entry::Logits);
    for (const float logit : read<float>(executor.state(states::nextLogits)))
      std::printf("%.7g\n", logit);
    return 0;
  }

  int checkGradients() {
    loadBatch();
    loss();
    std::vector<std::pair<const StateInfo *, std::vector<float>>> gradients;
    for (const StateInfo &state : executor.manifest().state)
      if (state.kind == StateKind::Gradient)
        gradients.emplace_back(&executor.state(state.parameter), read<float>(state));

    // The differences' own error, from fp32 and from the step's size, stays below 1e-3.
    constexpr double tolerance = 2e-3;
    int status = 0;
    for (const auto &[parameter, gradient] : gradients) {
      const double error = relativeError(*parameter, gradient);
      std::printf("%s %s, relative error %.1e\n", parameter->name.c_str(),
                  error < tolerance ? "agrees" : "DIFFERS", error);
      status |= !(error < tolerance);
    }
    return status;
  }

private:
  template <typename T>
  std::vector<T> read(const StateInfo &state, bool zeros = false) {
    std::vector<T> values(storedBytes(state) / sizeof(T));
    if (!zeros)
      executor.download(state, values.data());
    return values;
  }

  template <typename T>
  void write(const StateInfo &state, const std::vector<T> &values) {
    executor.upload(state, values.data());
  }

  /// Ids below 5, with repeats, and one target that is not counted.
  void loadBatch() {
    std::vector<int32_t> ids = read<int32_t>(executor.state(states::tokens), /*zeros=*/true);
    for (size_t i = 0; i < ids.size(); ++i)
      ids[i] = static_cast<int32_t>((i * i + i / 2) % 5);
    write(executor.state(states::tokens), ids);
    std::ranges::reverse(ids);
    ids[1] = -1;
    write(executor.state(states::targets), ids);
    write(executor.state(states::targetCount), std::vector{1.0F});
  }

  /// `micro` is used, not `eval`, so that dropout is on.
  double loss() {
    const StateInfo &sum = executor.state("loss_sum");
    write(sum, std::vector{0.0F});
    executor.run(Entry::Micro);
    return read<float>(sum).front();
  }

  /// In the L2 norm, over every element. A gradient that is all zeros gives NaN, and fails.
  double relativeError(const StateInfo &parameter, const std::vector<float> &gradient) {
    std::vector<float> weights = read<float>(parameter);
    double error = 0;
    double norm = 0;
    for (size_t i = 0; i < weights.size(); ++i) {
      constexpr float step = 0x1p-5F;
      const float original = weights[i];
      const auto lossAt = [&](float steps) {
        weights[i] = original + steps * step;
        write(parameter, weights);
        return loss();
      };
      const double slope = (8 * (lossAt(1) - lossAt(-1)) - (lossAt(2) - lossAt(-2))) / (12 * step);
      weights[i] = original;
      error += (slope - gradient[i]) * (slope - gradient[i]);
      norm += slope * slope;
    }
    write(parameter, weights);
    return std::sqrt(error / norm);
  }

  Executor executor;
};

} // namespace
} // namespace gptc

int main(int argc, char **argv) {
  return gptc::runGuarded([&] {
    gptc::Probe probe;
    const bool logits = argc > 1 && std::string_view(argv[1]) == "logits";
    return logits ? probe.printLogits() : probe.checkGradients();
  });
}
