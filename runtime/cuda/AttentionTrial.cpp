// The trial has memory of its own, which it frees before the run starts.
#include "runtime/cuda/AttentionTrial.h"

#include "runtime/cuda/AttentionOperands.h"
#include "support/Error.h"
#include "support/Format.h"
#include "support/Half.h"
#include "support/Random.h"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace gptc::cuda {
namespace {

/// Random operands for a small problem. O and the statistics need not be those of Q, K and V: the
/// gradients are the same function of them in any implementation.
class Trial {
public:
  static constexpr int64_t sequences = 2, longest = 300;

  Trial(CudaDevice &device, const AttentionShape &shape)
      : device(device), operands(shape), rows(sequences * shape.sequence) {
    uint64_t draws = 0;
    for (size_t i = 0; i < operands.inputs; ++i) {
      const AttentionOperand &operand = operands.all[i];
      // With this spread of Q and K, the scaled scores have a deviation of 1.
      const double spread =
          i < 2 ? std::sqrt(3 / (shape.scale * std::sqrt(static_cast<double>(shape.headSize)))) : 1;
      std::vector<uint16_t> halves(operand.bytes(rows) / 2);
      for (uint16_t &half : halves)
        half =
            toHalf(static_cast<float>((2 * uniform(mix64(++draws), 0) - 1) * spread), shape.type);
      if (operand.type == ElementType::F32) {
        for (int64_t query = 0; query < rows * shape.heads; ++query) {
          const float logSum = std::log(static_cast<float>(query % shape.sequence + 1)) + 0.5F;
          std::memcpy(&halves[2 * query], &logSum, sizeof logSum);
        }
      }
      inputs.push_back(allocate(operand.bytes(rows)));
      device.upload(inputs.back(), halves.data(), operand.bytes(rows));
    }
  }
  Trial(const Trial &) = delete;
  Trial &operator=(const Trial &) = delete;
  ~Trial() { cudaStreamSynchronize(device.stream()); }

  std::vector<std::vector<float>> resultsOf(Kernel &kernel, int64_t workspaceBytes) {
    const std::span<const AttentionOperand> written =
        std::span(operands.all).subspan(operands.inputs);
    std::vector<void *> outputs;
    for (const AttentionOperand &operand : written)
      outputs.push_back(allocate(operand.bytes(rows)));
    kernel.run({rows, inputs.data(), outputs.data(), allocate(workspaceBytes + 1), nullptr});
    std::vector<std::vector<float>> results;
    results.reserve(outputs.size());
    for (size_t i = 0; i < outputs.size(); ++i)
      results.push_back(read(written[i], outputs[i]));
    return results;
  }

private:
  void *allocate(int64_t bytes) {
    return memory
        .emplace_back(createOwned<Owned<void *, cudaFree>>("allocate a trial", cudaMalloc, bytes))
        .get();
  }

  std::vector<float> read(const AttentionOperand &operand, const void *source) {
    std::vector<float> values(rows * operand.width);
    if (operand.type == ElementType::F32) {
      device.download(values.data(), source, operand.bytes(rows));
      return values;
    }
    std::vector<uint16_t> halves(rows * operand.stride);
    device.download(halves.data(), source, operand.bytes(rows));
    for (int64_t i = 0; i < rows * operand.width; ++i)
      values[i] =
          fromHalf(halves[i / operand.width * operand.stride + i % operand.width], operand.type);
    return values;
  }

  CudaDevice &device;
  AttentionOperands operands;
  int64_t rows;
  std::vector<Owned<void *, cudaFree>> memory;
  std::vector<void *> inputs;
};

void requireAgreement(const std::vector<float> &actual, const std::vector<float> &expected,
                      ElementType type) {
  double error = 0, size = 0;
  for (size_t i = 0; i < actual.size(); ++i) {
    error += std::pow(actual[i] - expected[i], 2);
    size += std::pow(expected[i], 2);
  }
  // Each side rounds its weights and its results, so they differ by about one unit of rounding.
  const double allowed = 4 * (type == ElementType::BF16 ? 0x1p-8 : 0x1p-11);
  if (!(std::sqrt(error) <= allowed * std::sqrt(size)))
    throw RunError(concat("it disagreed with the generated kernel by ", std::sqrt(error / size),
                          ", in relative L2"));
}

} // namespace

void requireSameAttention(CudaDevice &device, const AttentionShape &shape,
                          MakeGeneratedAttention makeGenerated, MakeLibraryAttention makeLibrary) {
  AttentionShape small = shape;
  small.sequence = std::min(shape.sequence, Trial::longest);
  const std::unique_ptr<LibraryKernel> library = makeLibrary(device, small, Trial::sequences);
  const std::unique_ptr<Kernel> reference = makeGenerated(device, small);
  small.cudnn = false;
  Trial trial(device, small);
  const auto expected =
      trial.resultsOf(*reference, cudaWorkspaceBytes(small, Trial::sequences * small.sequence));
  const auto actual = trial.resultsOf(*library, library->workspaceBytes());
  for (size_t i = 0; i < actual.size(); ++i)
    requireAgreement(actual[i], expected[i], shape.type);
}

} // namespace gptc::cuda
