// The library must pass a rule, agree with the generated kernel on a small input, fit the planned
// workspace, and run once on the real operands. Whatever goes wrong before that is only a reason in
// the banner.
#include "runtime/cuda/LibraryAttention.h"

#include "runtime/cuda/CudaDevice.h"
#include "support/Error.h"
#include "support/Format.h"
#include "support/Half.h"
#include "support/Random.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <map>

namespace gptc::cuda {
namespace {

struct Operand {
  int64_t stride, width; ///< Of a token's row, in elements.
  ElementType type;

  int64_t bytes(int64_t rows) const { return rows * stride * elementBytes(type); }
};

/// The inputs and then the outputs. Statistics are dense, so any rows of `heads` span them.
struct Operands {
  explicit Operands(const AttentionShape &shape) : inputs(shape.backward ? 6 : 3) {
    const auto ofQueries = [&](int64_t stride) {
      return Operand{stride, shape.heads * shape.headSize, shape.type};
    };
    const auto ofKeys = [&](int64_t stride) {
      return Operand{stride, shape.keyHeads * shape.headSize, shape.type};
    };
    all = {ofQueries(shape.strideQ),
           ofKeys(shape.strideK),
           ofKeys(shape.strideV),
           ofQueries(shape.strideO),
           {shape.heads, shape.heads, ElementType::F32}};
    if (shape.backward)
      all.insert(all.end(), {ofQueries(shape.strideGradO), ofQueries(shape.strideGradQ),
                             ofKeys(shape.strideGradK), ofKeys(shape.strideGradV)});
  }

  size_t inputs;
  std::vector<Operand> all;
};

/// Random operands for a small problem. O and the statistics need not be those of Q, K and V: the
/// gradients are the same function of them in any implementation.
class Trial {
public:
  static constexpr int64_t sequences = 2, longest = 300;

  Trial(CudaDevice &device, const AttentionShape &shape)
      : device(device), operands(shape), rows(sequences * shape.sequence) {
    uint64_t draws = 0;
    for (size_t i = 0; i < operands.inputs; ++i) {
      const Operand &operand = operands.all[i];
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
    const std::span<const Operand> written = std::span(operands.all).subspan(operands.inputs);
    std::vector<void *> outputs;
    for (const Operand &operand : written)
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

  std::vector<float> read(const Operand &operand, const void *source) {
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
  Operands operands;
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

class PreferLibrary final : public Kernel {
public:
  PreferLibrary(CudaDevice &device, const AttentionShape &shape,
                MakeGeneratedAttention makeGenerated, MakeLibraryAttention makeLibrary)
      : device(device), shape(shape), operands(shape), makeGenerated(makeGenerated),
        makeLibrary(makeLibrary), generated(makeGenerated(device, shape)),
        obstacle(shape.dropout > 0 ? "it cannot draw gptc's dropout masks"
                 : !shape.cudnn    ? "'cuda.cudnn' is off, or the plan was for an older GPU"
                 : !makeLibrary    ? "this program was built without it"
                                   : "") {}

  void prepare(const Call &call) override {
    if (!obstacle.empty() || plans.contains(call.rows))
      return;
    try {
      if (plans.empty())
        compare();
      plans[call.rows] = planWithin(call.rows);
      run(call);
      device.finish();
    } catch (const std::exception &error) {
      obstacle = error.what();
      plans.clear();
      if (cudaStreamSynchronize(device.stream()) != cudaSuccess)
        throw RunError(concat("the GPU stopped while cuDNN was being tried: ", obstacle,
                              "; set 'cuda.cudnn' to false"));
    }
  }

  void run(const Call &call) override {
    if (plans.empty())
      return generated->run(call);
    const Plan &plan = plans.at(call.rows);
    std::array<void *, 9> pointers{};
    for (int64_t done = 0; done < call.rows; done += plan.rows) {
      for (size_t i = 0; i < operands.all.size(); ++i) {
        const void *start =
            i < operands.inputs ? call.inputs[i] : call.outputs[i - operands.inputs];
        pointers[i] = static_cast<char *>(const_cast<void *>(start)) + operands.all[i].bytes(done);
      }
      const int64_t rows = std::min(plan.rows, call.rows - done);
      (rows == plan.rows ? plan.kernel : plan.remainder)
          ->run(
              {rows, pointers.data(), pointers.data() + operands.inputs, call.workspace, nullptr});
    }
  }

  std::string describe() const override {
    if (plans.empty())
      return concat(generated->describe(), "; not cuDNN: ", obstacle);
    const auto &[rows, plan] = *plans.rbegin();
    return concat(
        plan.kernel->describe(), ", checked against the generated kernel",
        plan.rows < rows
            ? concat(", ", formatCount(plan.rows / shape.sequence, "sequence"), " at a time")
            : "");
  }

private:
  struct Plan {
    std::unique_ptr<LibraryKernel> kernel;
    int64_t rows = 0;                         ///< In one call of it.
    std::unique_ptr<LibraryKernel> remainder; ///< For a last call with fewer.
  };

  void compare() const {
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

  /// The most sequences at a time that fit the launch's workspace.
  Plan planWithin(int64_t rows) const {
    const int64_t all = rows / shape.sequence, cap = cudaWorkspaceBytes(shape, rows);
    for (int64_t sequences = all;;) {
      std::unique_ptr<LibraryKernel> kernel = makeLibrary(device, shape, sequences);
      std::unique_ptr<LibraryKernel> remainder =
          all % sequences ? makeLibrary(device, shape, all % sequences) : nullptr;
      const int64_t needed =
          std::max(kernel->workspaceBytes(), remainder ? remainder->workspaceBytes() : 0);
      if (needed <= cap)
        return {std::move(kernel), sequences * shape.sequence, std::move(remainder)};
      if (sequences == 1)
        throw RunError(concat("it needs ", formatBytes(needed), " of workspace, and the plan has ",
                              formatBytes(cap)));
      // As many calls as must be, of nearly equal sizes.
      sequences = ceilDiv(all, ceilDiv(all, std::max<int64_t>(1, sequences * cap / needed)));
    }
  }

  CudaDevice &device;
  AttentionShape shape;
  Operands operands;
  MakeGeneratedAttention makeGenerated;
  MakeLibraryAttention makeLibrary;
  std::unique_ptr<Kernel> generated;
  std::string obstacle;
  std::map<int64_t, Plan> plans; ///< By a launch's rows.
};

} // namespace

std::unique_ptr<Kernel> preferLibrary(Device &device, const AttentionShape &shape,
                                      MakeGeneratedAttention generated,
                                      MakeLibraryAttention library) {
  // Before Hopper, cuDNN has the same instructions to work with as the generated kernels.
  if (CudaDevice::from(device).sm() < cudnnOldestSm)
    return generated(device, shape);
  return std::make_unique<PreferLibrary>(CudaDevice::from(device), shape, generated, library);
}

} // namespace gptc::cuda
