// What the CUDA tests share: a device, emulated or real, copies to and from it, and comparisons.
#pragma once

#include "runtime/core/Program.h"
#include "runtime/cuda/OpenGpu.h"
#include "runtime/cuda/TrialKernels.h"
#include "support/base/Error.h"
#include "support/contract/Half.h"

#include <cuda_runtime_api.h>
#include <gmock/gmock.h>

#include <cmath>
#include <cstdlib>
#include <functional>
#include <random>
#include <vector>

namespace gptc::cuda {

template <typename T>
T toStored(float value) {
  if constexpr (std::is_same_v<T, float>)
    return value;
  else
    return {toHalf(value, elementTypeOf<T>)};
}

template <typename T>
float fromStored(T stored) {
  if constexpr (std::is_same_v<T, float>)
    return stored;
  else
    return fromHalf(stored.bits, elementTypeOf<T>);
}

/// The largest relative error of rounding to `T`.
template <typename T>
inline constexpr double roundingOf = roundingError(elementTypeOf<T>);

template <typename... Words>
auto failsWith(const Words &...words) {
  return testing::ThrowsMessage<RunError>(testing::AllOf(testing::HasSubstr(words)...));
}

class DeviceFixture : public testing::Test {
protected:
  // NOLINTNEXTLINE(bugprone-random-generator-seed): a test must draw the same inputs every time.
  DeviceFixture() { restart(0); }
  ~DeviceFixture() override {
    unsetenv("GPTC_EMULATOR_SEED");
    emulateSm(builtSm);
  }

  /// A fresh device, with no memory and no fault, that shuffles by `seed`.
  void restart(int seed) {
    device.reset();
#ifdef GPTC_EMULATED
    cudaDeviceReset();
#endif
    setenv("GPTC_EMULATOR_SEED", std::to_string(seed).c_str(), 1);
    device = openGpu(0, trialKernels());
  }

  /// Makes the emulator a GPU of this generation for the rest of the test.
  void emulate(int sm) {
    emulateSm(sm);
    restart(0);
  }

  template <typename T = float>
  T *allocate(int64_t count) {
    return static_cast<T *>(device->allocate(count * sizeof(T)));
  }

  /// The copy starts `offset` elements into its allocation, as a view may.
  template <typename T>
  T *upload(const std::vector<T> &values, int offset = 0) {
    T *copy = allocate<T>(values.size() + offset) + offset;
    device->upload(copy, values.data(), values.size() * sizeof(T));
    return copy;
  }

  template <typename T>
  std::vector<T> download(const T *source, int64_t count) {
    std::vector<T> values(count);
    device->download(values.data(), source, count * sizeof(T));
    return values;
  }

  /// The same two for elements of type `T`, which the host holds as floats.
  template <typename T>
  T *uploadAs(const std::vector<float> &values, int offset = 0) {
    std::vector<T> stored(values.size());
    std::ranges::transform(values, stored.begin(), toStored<T>);
    return upload(stored, offset);
  }
  template <typename T>
  std::vector<float> downloadFloats(const T *source, int64_t count) {
    std::vector<float> values(count);
    std::ranges::transform(download(source, count), values.begin(), fromStored<T>);
    return values;
  }

  void run(Kernel &kernel, int64_t rows, const std::vector<const void *> &inputs,
           const std::vector<void *> &outputs, int64_t workspaceBytes = 0,
           const std::vector<uint32_t> &immediates = {}) {
    const Call call{rows, inputs.data(), outputs.data(),
                    workspaceBytes > 0 ? device->allocate(workspaceBytes) : nullptr,
                    immediates.data()};
    kernel.prepare(call);
    kernel.run(call);
  }

  /// Runs `compute` under two orders of threads and blocks, expects equal results, and returns one.
  std::vector<float> underTwoSeeds(const std::function<std::vector<float>()> &compute) {
    restart(1);
    const std::vector<float> first = compute();
    restart(2);
    std::vector<float> second = compute();
    EXPECT_TRUE(first == second) << "the results depend on the order of threads or blocks";
    return second;
  }

  /// Uniform on [-1, 1], and exact in `T`.
  template <typename T = float>
  std::vector<float> randomFloats(int64_t count) {
    std::vector<float> values(count);
    for (float &value : values)
      value = fromStored(toStored<T>(std::uniform_real_distribution<float>(-1, 1)(generator)));
    return values;
  }

  std::unique_ptr<Device> device;
  std::mt19937 generator;
};

template <typename T>
std::vector<T> joined(std::initializer_list<std::vector<T>> parts) {
  std::vector<T> whole;
  for (const std::vector<T> &part : parts)
    whole.insert(whole.end(), part.begin(), part.end());
  return whole;
}

/// Each element must be within `tolerance` × (1 + its expected magnitude).
inline void expectClose(const std::vector<float> &actual, const std::vector<double> &expected,
                        double tolerance) {
  ASSERT_EQ(actual.size(), expected.size());
  for (size_t i = 0; i < actual.size(); ++i)
    ASSERT_NEAR(actual[i], expected[i], tolerance * (1 + std::abs(expected[i]))) << "element " << i;
}

} // namespace gptc::cuda
