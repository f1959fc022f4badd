// Offers a persistent grouped GEMM to the start-up trial, with gptc's own tiles as the fallback.
#include "runtime/cuda/GroupedMatmul.h"

#include "runtime/cuda/CudaDevice.h"
#include "support/base/Error.h"
#include "support/base/Format.h"

#include <cmath>
#include <map>
#include <numeric>

namespace gptc::cuda {
namespace {

class PersistentGrouped final : public Kernel {
public:
  PersistentGrouped(CudaDevice &device, const GroupedMatmulShape &shape,
                    const PersistentGroupedEntry &entry,
                    KernelEntry<GroupedMatmulArguments> addPieces)
      : device(device), shape(shape), entry(entry), adder(device, addPieces) {
    if (device.sm() != 90)
      throw RunError("it is built for sm_90");
    device.load(entry.address, entry.sharedBytes);
  }

  void run(const Call &call) override {
    OperandBytes operands;
    entry.bind(shape, call, operands);
    const GroupedMatmulArguments arguments = GroupedMatmulArguments::of(shape, call, entry.side);
    const auto rows = static_cast<int>(call.rows);
    const void *addresses[] = {&operands, &arguments, &rows};
    const int blocks =
        std::max(1, device.properties().multiProcessorCount / entry.cluster) * entry.cluster;
    device.launch(entry.address, {blocks, entry.threads, entry.sharedBytes}, addresses);
    adder.run(arguments, call.rows);
  }

  std::string describe() const override { return "grouped tiles by CUTLASS"; }

private:
  CudaDevice &device;
  GroupedMatmulShape shape;
  PersistentGroupedEntry entry;
  PieceAdder adder;
};

class PreferPersistent final : public ChoosingKernel {
public:
  PreferPersistent(CudaDevice &device, const GroupedMatmulShape &shape,
                   const GroupedMatmulEntries &entries, const PersistentGroupedEntry &persistent)
      : device(device), shape(shape), entries(entries), persistent(persistent),
        tiles(createGroupedMatmul(device, shape, entries)) {}

  std::optional<Trial> trialFor(const Call &call) override {
    if (!isAlignedForTensorCores(shape, call))
      return std::nullopt;
    Trial trial;
    trial.problem = problemOf(call);
    trial.candidates = {[&] { return makePersistent(); },
                        [&] {
                          auto own = createGroupedMatmul(device, shape, entries);
                          own->prepare(call);
                          return own;
                        }};
    trial.fallback = 1;
    trial.tolerance = 4 * roundingError(shape.type);
    addOperands(trial, call);
    return trial;
  }

  void prepare(const Call &call) override {
    const Verdict *verdict = device.trials && isAlignedForTensorCores(shape, call)
                                 ? device.trials->find(problemOf(call))
                                 : nullptr;
    if (verdict && verdict->choice == 0) {
      chosen[call.rows] = makePersistent();
      return;
    }
    tiles->prepare(call);
    usesTiles = true;
    if (verdict)
      remark = "; not CUTLASS: " + whyPassedOver(*verdict, 0);
  }

  void run(const Call &call) override {
    const auto found = chosen.find(call.rows);
    (found != chosen.end() && isAlignedForTensorCores(shape, call) ? found->second : tiles)
        ->run(call);
  }

  std::string describe() const override {
    return usesTiles || chosen.empty() ? tiles->describe() + remark
                                       : chosen.begin()->second->describe();
  }

private:
  std::unique_ptr<Kernel> makePersistent() const {
    return std::make_unique<PersistentGrouped>(device, shape, persistent, entries.addPieces);
  }

  std::string problemOf(const Call &call) const {
    return strFormat("{}: grouped form {} of {} {}{}{}, strides {}", device.properties().name,
                     static_cast<int>(shape.form),
                     formatShape({call.rows, shape.experts, shape.outputs, shape.inputs}),
                     nameOf(shape.type), shape.bias ? ", bias" : "",
                     shape.accumulate ? ", adding" : "",
                     formatShape({shape.strideX, shape.strideY}));
  }

  /// The experts have nearly even loads that end in mid-tile, but the last has the second's rows
  /// too.
  void addOperands(Trial &trial, const Call &call) const {
    using enum GroupedMatmulShape::Form;
    const auto matrix = [&](const void *data, int64_t rows, int64_t columns, int64_t stride) {
      return TrialMatrix{const_cast<void *>(data), rows, columns, stride, shape.type, 1};
    };
    const auto x = [&](const void *at) {
      return matrix(at, call.rows, shape.inputs, shape.strideX);
    };
    const auto y = [&](const void *at) {
      return matrix(at, call.rows, shape.outputs, shape.strideY);
    };
    const auto w = [&](const void *at) {
      return matrix(at, shape.experts * shape.outputs, shape.inputs, shape.inputs);
    };
    const bool ofWeights = shape.form == WeightGradient;
    std::vector inputs{shape.form == Forward ? x(call.inputs[0]) : y(call.inputs[0]),
                       ofWeights ? x(call.inputs[1]) : w(call.inputs[1])};
    if (shape.bias)
      inputs.push_back(matrix(call.inputs[3], shape.experts, shape.outputs, shape.outputs));
    void *output = call.outputs[0];
    TrialMatrix result = ofWeights ? w(output) : shape.form == Forward ? y(output) : x(output);
    result.type = ofWeights ? ElementType::F32 : shape.type;
    result.spread = shape.accumulate ? 1 : NAN;
    setOperands(trial, device, inputs, {result}, call, CudaRowPieces(shape, call.rows).bytes);

    const auto even = static_cast<int32_t>(call.rows / shape.experts);
    std::vector<int32_t> counts(shape.experts, even - std::min(even, 3));
    if (shape.experts > 2)
      counts[1] = 0;
    counts.back() += static_cast<int32_t>(call.rows) - std::reduce(counts.begin(), counts.end());
    trial.fillOperands = [this, counts, fill = trial.fillOperands, at = call.inputs[2]] {
      fill();
      device.upload(const_cast<void *>(at), counts.data(),
                    std::ssize(counts) * int64_t{sizeof(int32_t)});
    };
  }

  CudaDevice &device;
  GroupedMatmulShape shape;
  GroupedMatmulEntries entries;
  PersistentGroupedEntry persistent;
  std::unique_ptr<Kernel> tiles;
  std::map<int64_t, std::unique_ptr<Kernel>> chosen; ///< By the rows for which it won the trial.
  bool usesTiles = false;
  std::string remark;
};

} // namespace

std::unique_ptr<Kernel> preferPersistent(Device &device, const GroupedMatmulShape &shape,
                                         const GroupedMatmulEntries &entries,
                                         const PersistentGroupedEntry &persistent) {
  return std::make_unique<PreferPersistent>(CudaDevice::from(device), shape, entries, persistent);
}

} // namespace gptc::cuda
