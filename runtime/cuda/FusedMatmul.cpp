// Offers the start-up trial every form of a GEMM with an epilogue, and launches the chosen one.
#include "runtime/cuda/FusedMatmul.h"

#include "runtime/cuda/MatmulProblem.h"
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

class LibraryGelu final : public Kernel {
public:
  LibraryGelu(CudaDevice &device, const MatmulShape &shape, const Call &call, bool keepsProduct)
      : outputs{call.outputs[1], call.outputs[0]},
        problem(device, shape, {call.rows, call.inputs, outputs.data(), nullptr, nullptr},
                shape.bias,
                keepsProduct ? MatmulProblem::Gelu::AndInput : MatmulProblem::Gelu::Alone),
        algorithms(problem.algorithms()), type(shape.input) {
    if (algorithms.empty())
      throw RunError("there is no algorithm with it");
  }

  void run(const Call &call) override {
    outputs = {call.outputs[1], call.outputs[0]};
    problem.run(algorithms.front(),
                {call.rows, call.inputs, outputs.data(), call.workspace, nullptr});
  }
  std::string describe() const override {
    return strFormat("{} with its own GELU fused, {}", blasVersion(), nameOf(type));
  }

private:
  std::array<void *, 2> outputs;
  MatmulProblem problem;
  std::vector<cublasLtMatmulAlgo_t> algorithms;
  ElementType type;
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
    OperandBytes operands;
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
    // A band's rows of A stay in the L2 cache while all of B passes by.
    constexpr int64_t bandBytes = 8 << 20, fewestInBand = 8, mostInBand = 32;
    const int64_t band = bandBytes / (product.tileRows * shape.k * elementBytes(shape.input));
    return {.rows = shape.m,
            .depth = static_cast<int>(shape.k),
            .down = static_cast<int>(ceilDiv(shape.m, product.tileRows)),
            .across = static_cast<int>(ceilDiv(shape.n, product.tileColumns)),
            .band = static_cast<int>(std::clamp(band, fewestInBand, mostInBand)),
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
    std::vector<std::string> names;
    const auto offer = [&](std::string name, Trial::Candidate candidate) {
      names.push_back(std::move(name));
      trial.candidates.push_back(std::move(candidate));
    };
    const auto offerFused = [&](std::span<const FusedProduct> products) {
      for (const FusedProduct &product : products) {
        trial.problem += strFormat(", {}", product.name);
        offer(product.name, [&] { return std::make_unique<Fused>(device, shape, info, product); });
      }
    };
    offerFused(std::span(info.products).first(info.preferred));
    trial.fallback = info.preferred;
    for (size_t i = 0; i < plain.candidates.size(); ++i)
      offer(strFormat("algorithm {}", i), [this, algorithm = plain.candidates[i]] {
        return std::make_unique<Unfused>(device, shape, info, algorithm());
      });
    if (info.epilogue.isTanhGelu)
      offer("cuBLASLt's GELU", [&] {
        return std::make_unique<LibraryGelu>(device, shape, call, info.epilogue.keepsProduct);
      });
    offerFused(std::span(info.products).subspan(info.preferred));
    namesOfCandidates[trial.problem] = std::move(names);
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
    const std::vector<std::string> &names = namesOfCandidates.at(trial.problem);
    for (int number = 0; number < std::ssize(names); ++number)
      if (verdict.faults.contains(number) || (number < info.preferred && number != verdict.choice))
        text += strFormat(", not {}: {}", names[number], whyPassedOver(verdict, number));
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
  std::map<std::string, std::vector<std::string>> namesOfCandidates; ///< By problem.
  std::set<std::string> descriptions;
};

} // namespace

std::unique_ptr<Kernel> createFusedMatmul(Device &device, const MatmulShape &shape,
                                          FusedMatmulInfo info) {
  return std::make_unique<FusedMatmul>(CudaDevice::from(device), shape, std::move(info));
}

} // namespace gptc::cuda
