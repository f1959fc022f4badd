// Runs a CPU kernel as the training loop would, on buffers that tests own.
#pragma once

#include "runtime/cpu/Kernels.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <random>
#include <vector>

namespace gptc::cpu::test {

/// Fills what a kernel must neither read nor write.
inline constexpr float poison = std::numeric_limits<float>::quiet_NaN();

/// Half of bf16's widest relative spacing: what one rounding may cost.
inline constexpr double oneRounding = 0x1p-8;

inline std::vector<float> randomFloats(int64_t count, unsigned seed) {
  std::mt19937 generator(seed);
  std::uniform_real_distribution<float> distribution(-1, 1);
  std::vector<float> values(count);
  for (float &value : values)
    value = distribution(generator);
  return values;
}

struct Launch {
  int64_t rows = 0;
  std::vector<const void *> inputs = {};
  std::vector<void *> outputs = {};
  std::vector<uint32_t> immediates = {};
  int64_t workspaceBytes = 0;
};

/// The workspace starts full of NaNs.
inline void run(Device &device, const std::unique_ptr<Kernel> &kernel, const Launch &launch) {
  void *workspace = nullptr;
  if (launch.workspaceBytes > 0)
    workspace = std::memset(device.allocate(launch.workspaceBytes), 0xFF, launch.workspaceBytes);
  const Call call{launch.rows, launch.inputs.data(), launch.outputs.data(), workspace,
                  launch.immediates.data()};
  kernel->prepare(call);
  kernel->run(call);
}

/// Where `expected` is poison, `actual` must be too.
inline testing::AssertionResult isNear(const std::vector<float> &actual,
                                       const std::vector<double> &expected, double tolerance,
                                       double relative = 0) {
  if (actual.size() != expected.size())
    return testing::AssertionFailure() << actual.size() << " elements, not " << expected.size();
  for (size_t i = 0; i < actual.size(); ++i)
    if (std::isnan(expected[i])
            ? !std::isnan(actual[i])
            : !(std::abs(actual[i] - expected[i]) <= tolerance + relative * std::abs(expected[i])))
      return testing::AssertionFailure()
             << "element " << i << " is " << actual[i] << ", not " << expected[i];
  return testing::AssertionSuccess();
}

inline bool haveSameBits(const std::vector<float> &a, const std::vector<float> &b) {
  return a.size() == b.size() && std::memcmp(a.data(), b.data(), a.size() * sizeof(float)) == 0;
}

/// The values as a kernel's buffer of `Element`s holds them, and back.
template <typename Element>
std::vector<Element> storedAs(const std::vector<float> &values) {
  std::vector<Element> stored(values.size());
  for (size_t i = 0; i < values.size(); ++i)
    storeScalar(&stored[i], values[i]);
  return stored;
}
template <typename Element>
std::vector<float> widened(const std::vector<Element> &stored) {
  std::vector<float> values(stored.size());
  for (size_t i = 0; i < stored.size(); ++i)
    values[i] = loadScalar(&stored[i]);
  return values;
}

/// A matrix with poison between its rows, and none after the last, where a sanitizer takes over.
struct Matrix {
  /// All poison.
  Matrix(int64_t rows, int64_t columns, int64_t gap)
      : rows(rows), columns(columns), stride(columns + gap), values(rows * stride - gap, poison) {}

  Matrix &randomize(unsigned seed, float scale = 1) {
    const std::vector<float> random = randomFloats(rows * columns, seed);
    for (int64_t i = 0; i < rows * columns; ++i)
      values[index(i / columns, i % columns)] = random[i] * scale;
    return *this;
  }

  template <typename Element>
  Matrix &roundTo() {
    values = widened(storedAs<Element>(values));
    return *this;
  }

  int64_t index(int64_t row, int64_t column) const { return row * stride + column; }
  double at(int64_t row, int64_t column) const { return values[index(row, column)]; }

  /// The same layout in doubles, with zeros for elements.
  std::vector<double> zeros() const {
    std::vector<double> result(values.size(), poison);
    for (int64_t row = 0; row < rows; ++row)
      std::fill_n(&result[index(row, 0)], columns, 0.0);
    return result;
  }

  int64_t rows, columns, stride;
  std::vector<float> values;
};

} // namespace gptc::cpu::test
