// Offers the start-up trial every form of a GEMM with an epilogue, and launches the chosen one.
#include "runtime/cuda/FusedMatmul.h"

#include "runtime/cuda/CudaDevice.h"
#include "support/base/Error.h"
#include "support/base/Format.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

namespace gptc::cuda {
namespace {

/// The operands of the epilogue as a kernel of its own, whose first input is the product.
class EpilogueCall {
public:
  EpilogueCall(const MatmulShape &shape, const RowKernelInfo &kernel, const Call &whole)
      : inputs{whole.outputs[0]} {
    const void *const *others = whole.inputs + 2 + shape.bias;
    inputs.insert(inputs.end(), others,
                  others + std::ranges::count(kernel.parameters, ParameterKind::Input) - 1);
    call = {shape.m, inputs.data(), whole.outputs + 1, whole.workspace, whole.immediates};
  }
  EpilogueCall(const EpilogueCall &) = delete;
  EpilogueCall &operator=(const EpilogueCall &) = delete;

  std::vector<const void *> inputs;
  Call call{};
};

class Unfused final : public Kernel {
public:
  Unfused(CudaDevice &device, const MatmulShape &shape, const FusedMatmulInfo &info,
          std::unique_ptr<Kernel> product)
      : shape(shape), info(info), product(std::move(product)),
        epilogue(createRowKernel(device, info.unfused, info.sums)) {}

  void run(const Call &call) override {
    product->run(call);
    epilogue->run(EpilogueCall(shape, info.unfused, call).call);
  }
  std::string describe() const override {
    return strFormat("{}, then the epilogue in {}", product->describe(), epilogue->describe());
  }

private:
  const MatmulShape &shape;
  const FusedMatmulInfo &info;
  std::unique_ptr<Kernel> product, epilogue;
};

class Fused final : public Kernel {
public:
  Fused(CudaDevice &device, const MatmulShape &shape, const FusedMatmulInfo &info,
        const FusedProduct &product)
      : device(device), shape(shape), info(info), product(product) {
    if (product.cluster && device.sm() != 90)
      throw RunError("it is built for sm_90");
    device.load(product.entry, product.sharedBytes);
    for (const void *entry : {info.checkGuesses, info.finishRows, info.unfused.addParts.address})
      if (entry)
        device.load(entry, finishingSharedBytes);
  }

  void run(const Call &call) override {
    const EpilogueCall own(shape, info.unfused, call);
    EpilogueArguments arguments = argumentsOf(call);
    FusedProduct::Operands operands;
    product.bind(shape, call, operands);
    std::vector<const void *> addresses{&operands, &arguments};
    void *const *totals = bindParameters(info.unfused.parameters, own.call, addresses);

    const int64_t records = ceilDiv(shape.m, CudaEpilogueWorkspace::rowsPerRecord);
    const auto finish = [&](const void *entry) {
      device.launch(entry, {records, FusedMatmulInfo::finishingThreads, finishingSharedBytes},
                    addresses.data() + 1);
    };
    const auto multiply = [&] {
      device.launch(product.entry, {blocksFor(arguments), product.threads, product.sharedBytes},
                    addresses.data());
    };
    multiply();
    if (info.checkGuesses) {
      finish(info.checkGuesses);
      arguments.again = true;
      multiply();
    }
    if (info.finishRows)
      finish(info.finishRows);
    addRecords(device, info.unfused.addParts, info.sums, arguments.records,
               static_cast<int>(records), totals);
  }

  std::string describe() const override {
    return strFormat("{} with the epilogue fused, {}", product.name, nameOf(shape.input));
  }

private:
  static constexpr int finishingSharedBytes = AddPartsArguments::threads * sizeof(float);

  EpilogueArguments argumentsOf(const Call &call) const {
    const int64_t recordFloats = recordFloatsOf(info.sums);
    const CudaEpilogueWorkspace layout(info.epilogue, shape.m, recordFloats);
    const auto floatsAt = [&](int64_t offset) {
      return reinterpret_cast<float *>(static_cast<char *>(call.workspace) + offset);
    };
    const char *band = std::getenv("BAND");
    return {.rows = shape.m,
            .depth = static_cast<int>(shape.k),
            .down = static_cast<int>(ceilDiv(shape.m, product.tileRows)),
            .across = static_cast<int>(ceilDiv(shape.n, product.tileColumns)),
            .band = band ? std::atoi(band) : 16,
            .product = call.outputs[0],
            .stride = shape.strideC,
            .bias = shape.bias ? call.inputs[2] : nullptr,
            .misguessed = static_cast<int32_t *>(call.workspace),
            .actuals = floatsAt(layout.actuals),
            .partials = floatsAt(layout.partials),
            .records = floatsAt(layout.records),
            .recordFloats = recordFloats,
            .again = false};
  }

  /// The second run nearly always returns at once, so it gets no more blocks than fill the GPU.
  int64_t blocksFor(const EpilogueArguments &arguments) const {
    const int64_t cluster = std::max(product.cluster, 1);
    const int64_t tiles = roundUp(arguments.down, cluster) * arguments.across;
    const int64_t multiprocessors = device.properties().multiProcessorCount;
    if (product.cluster)
      return std::min(tiles, multiprocessors / cluster * cluster);
    return arguments.again ? std::min(tiles, 2 * multiprocessors) : tiles;
  }

  CudaDevice &device;
  const MatmulShape &shape;
  const FusedMatmulInfo &info;
  const FusedProduct &product;
};

class FusedMatmul final : public ChoosingKernel {
public:
  FusedMatmul(CudaDevice &device, const MatmulShape &shape, FusedMatmulInfo given)
      : device(device), shape(shape), info(std::move(given)),
        library(createMatmul(device, shape, info.addBias)) {}

  std::optional<Trial> trialFor(const Call &call) override {
    const Trial plain = *library->trialFor(call);
    Trial trial;
    trial.problem = strFormat("{}; epilogue {}", plain.problem, info.name);
    for (const Trial::Candidate &algorithm : plain.candidates)
      trial.candidates.emplace_back([this, algorithm] {
        return std::make_unique<Unfused>(device, shape, info, algorithm());
      });
    for (int i = 0; i < std::ssize(info.products); ++i) {
      trial.problem += strFormat(", {}", info.products[i].name);
      trial.candidates.emplace(
          i < info.preferred ? trial.candidates.begin() + trial.fallback++ : trial.candidates.end(),
          [this, i] { return std::make_unique<Fused>(device, shape, info, info.products[i]); });
    }
    trial.voted = true;
    trial.tolerance = plain.tolerance;
    addOperands(trial, call);
    return trial;
  }

  void prepare(const Call &call) override {
    const Trial trial = *trialFor(call);
    std::shared_ptr<Kernel> &form = byProblem[trial.problem];
    if (!form) {
      const Verdict *verdict = device.trials ? device.trials->find(trial.problem) : nullptr;
      if (verdict && verdict->choice >= std::ssize(trial.candidates))
        verdict = nullptr;
      form = trial.candidates[verdict ? verdict->choice : trial.fallback]();
      descriptions.insert(form->describe() + (verdict ? remarksOn(*verdict, trial) : ""));
    }
    byOperands[operandsOf(call)] = form;
  }

  void run(const Call &call) override { byOperands.at(operandsOf(call))->run(call); }

  std::string describe() const override {
    return join(std::vector(descriptions.begin(), descriptions.end()), "; ") + info.remark;
  }

private:
  /// The operands whose alignments decide which of cuBLASLt's algorithms are valid.
  using Operands = std::array<const void *, 4>;

  Operands operandsOf(const Call &call) const {
    return {call.inputs[0], call.inputs[1], shape.bias ? call.inputs[2] : nullptr, call.outputs[0]};
  }

  std::string remarksOn(const Verdict &verdict, const Trial &trial) const {
    std::string text = verdict.basis == Verdict::Basis::Saved    ? ", as saved"
                       : verdict.basis == Verdict::Basis::Timing ? ", chosen by timing"
                                                                 : "";
    const auto algorithms = std::ssize(trial.candidates) - std::ssize(info.products);
    for (const auto &[number, fault] : verdict.faults) {
      const int algorithm = number - trial.fallback;
      text +=
          algorithm >= 0 && algorithm < algorithms
              ? strFormat(", not algorithm {}: {}", algorithm, fault)
              : strFormat(", not {}: {}",
                          info.products[algorithm < 0 ? number : number - algorithms].name, fault);
    }
    return text;
  }

  /// The product is of the order of 1, as in training. An epilogue's operand is filled and compared
  /// as a whole, gaps between rows included, so outputs start as numbers and not as NaN.
  void addOperands(Trial &trial, const Call &call) const {
    std::vector<TrialMatrix> inputs = matmulInputsOf(shape, call), outputs;
    inputs[1].spread = 3 / std::sqrt(static_cast<float>(shape.k));
    if (info.epilogue.keepsProduct)
      outputs.push_back({call.outputs[0], shape.m, shape.n, shape.strideC, shape.output, NAN});
    const EpilogueCall own(shape, info.unfused, call);
    for (size_t i = 0, others = own.inputs.size() - 1; i < info.operands.size(); ++i) {
      const auto [elements, type] = info.operands[i];
      void *data =
          i < others ? const_cast<void *>(own.inputs[1 + i]) : own.call.outputs[i - others];
      const float spread = type == ElementType::I32 ? static_cast<float>(info.epilogue.columns) : 1;
      (i < others ? inputs : outputs).push_back({data, 1, elements, elements, type, spread});
    }
    const CudaEpilogueWorkspace fused(info.epilogue, shape.m, recordFloatsOf(info.sums));
    setOperands(trial, device, inputs, outputs, call,
                std::max(fused.bytes, cudaWorkspaceBytes(shape)));
  }

  CudaDevice &device;
  MatmulShape shape;
  FusedMatmulInfo info;
  std::unique_ptr<ChoosingKernel> library;
  std::map<std::string, std::shared_ptr<Kernel>> byProblem;
  std::map<Operands, std::shared_ptr<Kernel>> byOperands;
  std::set<std::string> descriptions;
};

} // namespace

std::unique_ptr<Kernel> createFusedMatmul(Device &device, const MatmulShape &shape,
                                          FusedMatmulInfo info) {
  return std::make_unique<FusedMatmul>(CudaDevice::from(device), shape, std::move(info));
}

} // namespace gptc::cuda
