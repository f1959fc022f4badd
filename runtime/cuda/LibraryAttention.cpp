// Offers cuDNN's attention to the start-up trial, with the generated kernel as the fallback.
#include "runtime/cuda/LibraryAttention.h"

#include "runtime/cuda/AttentionOperands.h"
#include "runtime/cuda/CudaDevice.h"
#include "runtime/cuda/SplitAttention.h"
#include "support/base/Format.h"
#include "support/contract/AttentionMask.h"
#include "support/contract/CudaWorkspace.h"

#include <cmath>

namespace gptc::cuda {
namespace {

constexpr int libraryCandidate = 0, generatedCandidate = 1;

class PreferLibrary final : public ChoosingKernel {
public:
  PreferLibrary(CudaDevice &device, const AttentionShape &shape,
                MakeGeneratedAttention makeGenerated, MakeLibraryAttention makeLibrary)
      : device(device), shape(shape), makeGenerated(makeGenerated), makeLibrary(makeLibrary),
        generated(makeGenerated(device, shape)) {
    if (const char *reason = cudnnObstacle(shape, device.sm()))
      obstacle = reason;
    else if (!makeLibrary)
      obstacle = "this program was built without it";
    else if (!shape.cudnn)
      obstacle = "'cuda.cudnn' is off, or the plan was for another GPU";
  }

  std::optional<Trial> trialFor(const Call &call) override {
    if (!obstacle.empty())
      return std::nullopt;
    Trial trial;
    trial.problem = problemOf(call);
    trial.candidates = {[&] { return makeSplitAttention(device, shape, call.rows, makeLibrary); },
                        [&] { return makeGenerated(device, shape); }};
    trial.fallback = generatedCandidate;
    // Both implementations round their softmax weights and their outputs to 16 bits, so they differ
    // by about one rounding error.
    trial.tolerance = 4 * roundingError(shape.type);
    trial.repeatable = !shape.atomic;
    addOperands(trial, call);
    return trial;
  }

  void prepare(const Call &call) override {
    if (!obstacle.empty() || library.contains(call.rows))
      return;
    const Verdict *verdict = device.trials ? device.trials->find(problemOf(call)) : nullptr;
    if (verdict && verdict->choice == libraryCandidate)
      library[call.rows] = makeSplitAttention(device, shape, call.rows, makeLibrary);
    if (call.rows < describedRows)
      return;
    describedRows = call.rows;
    description = library.contains(call.rows)
                      ? library[call.rows]->describe() + ", checked against the generated kernel"
                      : describeFallback(verdict ? whyPassedOver(*verdict, libraryCandidate)
                                                 : "it was not tried");
  }

  void run(const Call &call) override {
    const auto found = library.find(call.rows);
    (found == library.end() ? generated : found->second)->run(call);
  }

  std::string describe() const override {
    return obstacle.empty() ? description : describeFallback(obstacle);
  }

private:
  std::string describeFallback(const std::string &reason) const {
    return strFormat("{}; not cuDNN: {}", generated->describe(), reason);
  }

  std::string problemOf(const Call &call) const {
    std::vector<int64_t> strides;
    for (const AttentionOperand &operand : AttentionOperands(shape).all)
      strides.push_back(operand.stride);
    const std::string options =
        (shape.valueSize < shape.headSize ? strFormat(", values of {}", shape.valueSize) : "") +
        (shape.window ? strFormat(", a window of {}", shape.window) : "");
    return strFormat("{}: attention {}{}{}x{} tokens, {} and {} heads of {} {}{}, strides {}",
                     device.properties().name, shape.backward ? "backward" : "forward",
                     shape.atomic ? " with atomic sums, " : ", ", call.rows / shape.sequence,
                     shape.sequence, shape.heads, shape.keyHeads, shape.headSize,
                     nameOf(shape.type), options, formatShape(strides));
  }

  /// The backward pass's O and statistics need not come from a forward pass over this Q, K and V:
  /// every implementation computes the same function of these inputs.
  void addOperands(Trial &trial, const Call &call) const {
    const AttentionOperands operands(shape);
    // Q and K are uniform in ±`ofScores`, giving the scaled scores a standard deviation <= 1.
    const auto ofScores = static_cast<float>(
        std::sqrt(3 / std::max(1.0, std::abs(shape.scale) * std::sqrt(shape.headSize))));
    std::vector<TrialMatrix> inputs, outputs;
    for (size_t i = 0; i < operands.all.size(); ++i) {
      const AttentionOperand &operand = operands.all[i];
      const bool input = i < operands.inputs;
      (input ? inputs : outputs)
          .push_back({operands.addressIn(call, i), call.rows, operand.width, operand.stride,
                      operand.type,
                      !input  ? NAN
                      : i < 2 ? ofScores
                              : 1});
    }
    setOperands(trial, device, inputs, outputs, call, cudaWorkspaceBytes(shape, call.rows));
    if (!shape.backward)
      return;
    trial.fillOperands = [this, fill = trial.fillOperands,
                          statistics = inputs[AttentionOperands::statistics]] {
      fill();
      std::vector<float> logSums(statistics.rows * statistics.columns);
      for (int64_t i = 0; i < std::ssize(logSums); ++i) {
        const auto query = static_cast<int>(i % shape.sequence);
        const int keys = query + 1 - AttentionMask{.window = shape.window}.firstKeyOf(query);
        logSums[i] = std::log(static_cast<float>(keys)) + 0.5F;
      }
      device.upload(statistics.data, logSums.data(), std::ssize(logSums) * int64_t{sizeof(float)});
    };
  }

  CudaDevice &device;
  AttentionShape shape;
  MakeGeneratedAttention makeGenerated;
  MakeLibraryAttention makeLibrary;
  std::unique_ptr<Kernel> generated;
  std::string obstacle; ///< Why cuDNN cannot be tried; empty if it can.
  /// cuDNN's kernel for each row count at which the trial chose it.
  std::map<int64_t, std::unique_ptr<Kernel>> library;
  std::string description; ///< Describes the kernel chosen for the launch with the most rows.
  int64_t describedRows = 0;
};

} // namespace

std::unique_ptr<Kernel> preferLibrary(Device &device, const AttentionShape &shape,
                                      MakeGeneratedAttention generated,
                                      MakeLibraryAttention library) {
  if (!cudnnMayBeFaster(shape, CudaDevice::from(device).sm()))
    return generated(device, shape);
  return std::make_unique<PreferLibrary>(CudaDevice::from(device), shape, generated, library);
}

} // namespace gptc::cuda
